"""How a model describes itself to the runner."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal

import gymnasium as gym
import numpy as np

from mnemogym.errors import UsageError, unknown
from mnemogym.interface import Cohort, Log, Script, Setup, Task, Tensors
from mnemogym.settings import Settings

ELSEWHERE = "*"  # the key in `Model.presets` for every paradigm that has no entry


@dataclass(frozen=True)
class Preset:
    """Agent settings and environment options for one agent on one paradigm.

    Attributes:
        origin: Where the values come from.
        settings: What differs from the defaults of the model's settings.
        options: Environment options that belong with them. A user's own take precedence.
        tuned_on: The ids of the findings that the values were tuned on.
        knows: Any knowledge of the task that is built in, or the adaptation made, in a sentence.
        train_options: Options of pretraining alone, such as shorter sessions. A user's own options
            take precedence, and none may change the observations.
        train_condition: The condition of pretraining, if not the paradigm's default.
        steps: The budget of pretraining, if not the model's default.
    """

    origin: Literal["printed", "authors' code", "our reconstruction", "our fit"]
    settings: Mapping[str, Any] = field(default_factory=dict)
    options: Mapping[str, Any] = field(default_factory=dict)
    tuned_on: tuple[str, ...] = ()
    knows: str = ""
    train_options: Mapping[str, Any] = field(default_factory=dict)
    train_condition: str | None = None
    steps: int | None = None


def _outside_a_run(*arguments: Any) -> Any:
    raise NotImplementedError("This Training was made by hand, without that function.")


def _no_scores(weights: Tensors) -> dict[str, float]:
    return {}


def _as_asked(config: Any, steps: int) -> int:
    return steps


@dataclass(frozen=True)
class Training:
    """What the runner hands to a model that trains before the experiment.

    Attributes:
        task: The spaces and the instruction.
        make_env: Returns a new environment in the training condition.
        draw_script: Returns a whole new session in that condition. A paradigm whose sessions
            respond has no script: use `make_env`, `make_vec` or `draw_sessions`.
        steps: The budget, in environment steps.
        seed: This model's own seed. Derive all chance from it and the step, so that resuming
            gives the weights of unbroken training.
        resume: The latest checkpoint, as (step, tensors), if training was stopped, or if a run is
            continued with more `steps`.
        device: The PyTorch device.
        log: TensorBoard.
        draw_scripts: Returns what so many calls of `draw_script` would, in less time.
        make_vec: Returns a native vector environment of so many members, as `make_env` does one.
        side_by_side: Returns the core that steps some scripts together.
        normalize: Turns a session's return into one with chance at 0 and the oracle at 1.
        draw_sessions: Returns so many new sessions of any paradigm, to be stepped together.
        held_out: Takes a checkpoint's tensors, and returns their scores by TensorBoard tag, on
            fresh sessions of the design that the run tests.
        held_out_every: The fewest training steps between two calls of `held_out` at which those
            stay a small part of the cost.
    """

    task: Task
    make_env: Callable[[], gym.Env]
    draw_script: Callable[[np.random.Generator], Script]
    steps: int
    seed: int
    resume: tuple[int, Tensors] | None
    device: str
    log: Log
    draw_scripts: Callable[[np.random.Generator, int], list[Script]] = _outside_a_run
    make_vec: Callable[[int], gym.vector.VectorEnv] = _outside_a_run
    side_by_side: Callable[[Sequence[Script]], Any] = _outside_a_run
    normalize: Callable[[float], float] = _outside_a_run
    draw_sessions: Callable[[np.random.Generator, int], Any] = _outside_a_run
    held_out: Callable[[Tensors], dict[str, float]] = _no_scores
    held_out_every: int = 1


@dataclass(frozen=True)
class Pretraining:
    """Training over many sessions, after which the weights are frozen.

    Attributes:
        train: Takes (settings, `Training`) and yields checkpoints as (step, tensors). The last is
            the trained model, which reaches the cohort as `Setup.weights`.
        steps: The default budget.
        models: The default number of independently trained models.
        rounded: Takes (settings, budget) and returns the steps that will really be trained, where
            those come in whole rollouts. The run records them.
    """

    train: Callable[[Any, Training], Iterator[tuple[int, Tensors]]]
    steps: int
    models: int
    rounded: Callable[[Any, int], int] = _as_asked


def _accept(config: Any, task: Task) -> None:
    """Any task will do."""


def _as_given(config: Any) -> Any:
    return config


def _python(config: Any, task: Task, device: str) -> str:
    return "python"


def _little(config: Any, task: Task, steps: int) -> float:
    return 0


@dataclass(frozen=True)
class Model:
    """An entry of the agent registry.

    Attributes:
        summary: One line for `mnemogym list`.
        config: The frozen dataclass of its settings.
        build: Takes one config a participant and a `Setup`, and returns the cohort. `float`
            settings may differ between participants; all others are the same.
        presets: By environment id, then by name. The first name is the default.
        check: Takes (settings, task) and raises `UsageError` if the pair makes no sense.
        chunk: Participants in one unit of work, which should take seconds.
        participants: The default number in each condition.
        pretraining: For a model that trains before the experiment.
        search: A few values for each setting that is worth tuning on a new paradigm.
        graded: The columns or representations that findings may read, by role, as in
            `{"preference": "lead"}`. A column that is not declared here enters no finding.
        backend: Takes (settings, task, device) and names what will compute, for the run's record.
        memory: Takes (settings, task, steps) and returns the bytes that one participant needs,
            where that grows with the session. The runner sizes its chunks by it.
        seconds: The same for CPU time, so that a run that would take days is refused.
        largest_chunk: How far `chunk` may grow in a large run of short sessions, where that spreads
            the runner's own cost.
        pin: Takes settings and returns them with whatever could change later made exact, such as
            the revision of a download. A run records those, and is extended only under the same.
        cautions: By column, what a run's reader is told if that column is ever above 0. Settings
            may stand in the sentence, as in `{context}`.
        two_options_because: Why the model takes only tasks with two options, as a clause such as
            "it has one output unit". Leave it empty if the model takes any number.
    """

    summary: str
    config: type[Settings]
    build: Callable[[Sequence[Any], Setup], Cohort]
    presets: Mapping[str, Mapping[str, Preset]] = field(default_factory=dict)
    check: Callable[[Any, Task], None] = _accept
    chunk: int = 25
    participants: int = 100
    pretraining: Pretraining | None = None
    search: Mapping[str, Sequence[Any]] = field(default_factory=dict)
    graded: Mapping[str, str] = field(default_factory=dict)
    backend: Callable[[Any, Task, str], str] = _python
    memory: Callable[[Any, Task, int], float] = _little
    seconds: Callable[[Any, Task, int], float] = _little
    largest_chunk: int = 0
    pin: Callable[[Any], Any] = _as_given
    cautions: Mapping[str, str] = field(default_factory=dict)
    two_options_because: str = ""

    def check_task(self, name: str, config: Any, task: Task) -> None:
        """Raise `UsageError` if the agent `name` cannot play a task with these settings."""
        if self.two_options_because and task.n_options > 2:
            raise UsageError(
                f"This task has {task.n_options} options, and {name} takes only two, because "
                f"{self.two_options_because}. Choose an agent that takes any number, such as "
                "lstm, ego or episodic-schema."
            )
        self.check(config, task)

    def preset(self, env_ids: str | Sequence[str], name: str | None) -> tuple[str, Preset]:
        """Return the named preset for a paradigm, or its default, with the name.

        Given a variant's lineage, the presets are those of the first id that has any.
        """
        ids = [env_ids] if isinstance(env_ids, str) else env_ids
        presets = next(
            (self.presets[key] for key in (*ids, ELSEWHERE) if self.presets.get(key)),
            {"default": Preset("our reconstruction")},
        )
        name = name or next(iter(presets))
        if name not in presets:
            raise unknown(f"preset on {ids[0]}:", name, presets)
        return name, presets[name]
