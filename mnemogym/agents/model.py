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
        settings: The settings that differ from the model's defaults.
        options: The environment options that go with those settings. Options given by the user take
            precedence.
        tuned_on: The IDs of the findings that the values were tuned on.
        knows: One sentence on any knowledge of the task that is built into the preset, or on how
            the model was adapted to the task.
        train_options: Environment options for pretraining only, such as shorter sessions. They must
            not change the observations. Options given by the user take precedence.
        train_condition: The condition of pretraining, if not the paradigm's default.
        steps: Environment steps of pretraining, if not the model's default.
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
        task: The observation and action spaces, and the goal.
        make_env: Returns a new environment in the training condition.
        draw_script: Samples a new session in the training condition. A paradigm whose trials depend
            on the agent's choices has no script: use `make_env`, `make_vec` or `draw_sessions`.
        steps: The budget, in environment steps.
        seed: This model's random seed. Derive all randomness from it and the step number, so that
            resumed training ends with the same weights as uninterrupted training.
        resume: The latest checkpoint, as (step, tensors), if training was stopped, or if a run is
            continued with more `steps`.
        device: The PyTorch device.
        log: Writes to TensorBoard.
        draw_scripts: Takes (rng, n) and samples n sessions, faster than n calls of `draw_script`.
        make_vec: Takes n and returns a native vector environment of n copies of `make_env`.
        side_by_side: Takes scripts and returns an object that steps them in parallel.
        normalize: Converts a session's return to the scale on which chance is 0 and the oracle is
            1.
        draw_sessions: Takes (rng, n) and returns n new sessions, to be stepped in parallel. It
            works for every paradigm.
        held_out: Takes a checkpoint's tensors and returns its scores by TensorBoard tag, measured
            on new sessions with the options of the run's test.
        held_out_every: The fewest training steps between calls of `held_out` that keep evaluation a
            small part of the total cost.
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
        steps: The default budget, in environment steps.
        models: The default number of independently trained models.
        rounded: Takes (settings, budget) and returns the number of steps that will be trained, if
            training rounds the budget to whole rollouts. The run records that number.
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
        build: Takes one config per participant and a `Setup`, and returns the cohort. Only `float`
            settings may differ between participants.
        presets: The presets by environment ID, then by name. The first name is the default.
        check: Takes (settings, task) and raises `UsageError` if the model cannot play the task.
        chunk: Participants in one unit of work for a worker, which should take seconds.
        participants: The default number of participants in each condition.
        pretraining: How to train the model before the experiment, if it needs that.
        search: A few values for each setting that is worth tuning on a new paradigm.
        graded: The model's columns or representations that findings may read. It maps the name that
            a finding asks for to the model's name, as in `{"preference": "lead"}`. No finding reads
            an undeclared column.
        backend: Takes (settings, task, device) and returns the name of the implementation that will
            run, for the run's record.
        memory: Takes (settings, task, steps) and returns the bytes that one participant needs, if
            that grows with the session. The runner uses it to size its chunks.
        seconds: Takes the same arguments and returns one participant's CPU seconds, so that a run
            that would take days is refused.
        largest_chunk: The size to which `chunk` may grow in a large run of short sessions, to
            spread the runner's overhead.
        pin: Takes settings and returns them with any changeable reference resolved, such as the
            revision of a download. A run records the resolved settings, and can be extended only
            with the same ones.
        cautions: Warnings by column name, shown to a run's reader if that column is ever above 0. A
            warning may include settings, as in `{context}`.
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
