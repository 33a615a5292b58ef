"""Chooses between a model's PyTorch definition and its Numba kernel.

A model's folder has the definition in `network.py` and the kernel in `kernel.py`, with the same
classes in both. The kernel runs only while it computes what the definition does.
"""

import logging
import sys
import warnings
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from importlib import import_module
from pathlib import Path
from types import ModuleType
from typing import Any
from zlib import crc32

import numpy as np

from mnemogym.interface import Array, Cohort, Observation, Setup, Task, Tensors

STEPS = 30  # of the comparison
_MEMBERS = 3  # the most participants in it, where a cohort's settings differ
_ITEMS = 5  # so few that they recur
_PACKAGE = Path(__file__).parents[1]

BACKEND_HELP = (
    "`auto` runs the fast Numba implementation, or the PyTorch one if you edit the model's source "
    "so that the two disagree. `torch` always runs the PyTorch one."
)


@dataclass(frozen=True, eq=False)
class Backends:
    """A model's two implementations. Its `Model` takes `build` and `name` from here.

    Attributes:
        package: The model's package.
        cohort: Takes the configs, a `Setup` and the module that does the arithmetic.
        tested: The `checksum` of the files on which the tests compared the two. While the files
            have it, a run skips the comparison, and so need not load PyTorch.
        tolerance: The relative and absolute difference that rounding explains.
        stock: Whether the settings name only parts that the kernel has.
        limits: The most that these settings may be in the comparison, which keeps it short.
        one_hot: Whether the model needs one-hot items.
        mirrored: Other files of the package whose logic the kernel repeats, such as those of `nn`.
    """

    package: str
    cohort: Callable[[Sequence[Any], Setup, Any], Cohort]
    tested: str
    tolerance: float
    stock: Callable[[Any], bool] = lambda config: True
    limits: Mapping[str, int] = field(default_factory=dict)
    one_hot: bool = False
    mirrored: Sequence[str] = ()
    _differences: dict[object, str] = field(default_factory=dict, repr=False)

    def build(self, configs: Sequence[Any], setup: Setup) -> Cohort:
        return self.cohort(configs, setup, self.load(configs, setup.task, setup.device))

    def name(self, config: Any, task: Task, device: str) -> str:
        """Return the back end that `build` will use."""
        return "numba" if self._compiled([config], task, device) else "torch"

    def load(self, configs: Sequence[Any], task: Task, device: str) -> ModuleType:
        """Import and return the module that is to run."""
        return self._module("kernel" if self._compiled(configs, task, device) else "network")

    def checksum(self) -> str:
        files = [self._file("network"), self._file("kernel")]
        files += [_PACKAGE / name for name in ("jit.py", *self.mirrored)]
        return f"{crc32(''.join(file.read_text('utf-8') for file in files).encode()):08x}"

    def difference(self, configs: Sequence[Any], task: Task) -> str:
        """Play a few steps on both back ends. Return how they differ, or "" if they agree."""
        short = [
            replace(c, temperature=1, **{k: min(getattr(c, k), v) for k, v in self.limits.items()})
            for c in configs
        ]
        try:
            ours, theirs = (
                [np.array(values, float) for values in self.trace(self._module(name), short, task)]
                for name in ("kernel", "network")
            )
            pairs = list(zip(ours, theirs, strict=True))
            close = [np.allclose(a, b, self.tolerance, self.tolerance, True) for a, b in pairs]
        except Exception as error:  # an error of the definition's own comes again when it runs
            return f"the comparison raised {type(error).__name__}: {error}"
        return "" if all(close) else f"they differ within {STEPS} steps"

    def trace(
        self, backend: Any, configs: Sequence[Any], task: Task, weights: Tensors | None = None
    ) -> Iterator[Any]:
        """Play made-up sessions, and yield every number that the cohort shows or holds."""
        logged: list[float] = []
        rngs = np.random.default_rng(0).spawn(len(configs))
        setup = Setup(task, rngs, weights or {}, log=lambda tag, value, step: logged.append(value))
        cohort: Any = self.cohort(configs, setup, backend)
        sessions = MadeUpSessions(task, len(configs), self.one_hot)
        for step in range(STEPS):
            if step == STEPS - 3 and hasattr(cohort, "freeze"):
                cohort.freeze()
            observation = sessions.observe()
            yield cohort.act(observation)
            action = (observation["asked"][:, 0] * (step % task.n_options)).astype(np.int64)
            sessions.advance(action)
            cohort.learn(observation, action, sessions.observe())
            yield from cohort.columns().values() if hasattr(cohort, "columns") else ()
            yield from (held for held in vars(cohort).values() if isinstance(held, np.ndarray))
        if hasattr(cohort, "representations"):
            yield from cohort.representations(np.stack([sessions.stimuli] * len(configs))).values()
        yield logged

    def _compiled(self, configs: Sequence[Any], task: Task, device: str) -> bool:
        if configs[0].backend == "torch" or device != "cpu" or not self.stock(configs[0]):
            return False
        if (checksum := self.checksum()) == self.tested:
            return True
        members = list(dict.fromkeys(configs))[:_MEMBERS]
        # Reloading a module makes new classes, which have yet to be compared.
        classes = self._module("kernel").Network, self._module("network").Network
        key = checksum, *classes, *members, repr(task)
        if key not in self._differences:
            self._differences[key] = self.difference(members, task)
            self._report(self._differences[key], first=len(self._differences) == 1)
        return not self._differences[key]

    def _report(self, difference: str, first: bool) -> None:
        definition = self._file("network")
        if difference:
            warnings.warn(
                f"The kernel no longer agrees with the PyTorch definition in {definition}: "
                f"{difference}. The definition runs in its place, which is slower.",
                stacklevel=1,
            )
        elif first:
            logging.getLogger("mnemogym").warning(
                f"The model in {definition.parent} was edited. Its kernel still agrees with its "
                f"definition over {STEPS} steps, so the kernel runs. If your change shows only "
                "later in a session, set backend=torch."
            )

    def _module(self, name: str) -> ModuleType:
        return import_module(f"{self.package}.{name}")

    def _file(self, name: str) -> Path:
        return Path(sys.modules[self.package].__path__[0]) / f"{name}.py"


class MadeUpSessions:
    """Random steps in a task's shapes, with and without questions and feedback."""

    steps = STEPS

    def __init__(self, task: Task, members: int, one_hot: bool = False):
        self.rng, self.members, self.earns = np.random.default_rng(1), members, task.goal == "earn"
        self.keys = task.option_keys
        self.stimuli, self.options = (
            self._items(task.shape(key), one_hot) for key in ("stimulus", "option_0")
        )
        if task.pixels:
            self.stimuli = (255 * self.stimuli).astype(np.uint8)
        self.t = 0
        self._show(np.zeros((members, *task.shape("feedback"))), shown=False)

    @property
    def over(self) -> bool:
        return self.t == self.steps

    def observe(self) -> Observation:
        return self.observation

    def advance(self, actions: Array) -> None:
        members = np.arange(self.members)
        if self.earns:  # the chosen option and its payoff
            feedback = np.column_stack(
                [self.offered[actions, members], self.rng.random(self.members)]
            )
        else:
            feedback = self.offered[self.rng.integers(len(self.keys), size=self.members), members]
        self.t += 1
        self._show(feedback, shown=self.t % 7 > 0)

    def _show(self, feedback: Array, shown: bool) -> None:
        asked = self.t > 5 and self.t % 5 > 0
        self.offered = self.rng.choice(self.options, (len(self.keys), self.members))
        self.observation = {
            "stimulus": self.rng.choice(self.stimuli, self.members),
            **dict(zip(self.keys, self.offered * asked, strict=True)),
            "feedback": feedback.astype(np.float32) * shown,
        }
        for flag, on in (("asked", asked), ("start", self.t % 5 == 0), ("feedback_shown", shown)):
            self.observation[flag] = np.full((self.members, 1), on, np.float32)

    def _items(self, shape: tuple[int, ...], one_hot: bool) -> Array:
        if one_hot:
            return np.eye(shape[0], dtype=np.float32)[np.arange(_ITEMS) % shape[0]]
        return self.rng.random((_ITEMS, *shape), np.float32)
