"""All that paradigms, agents and the runner share."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal, Protocol, runtime_checkable

import numpy as np
from gymnasium import spaces
from numpy.typing import ArrayLike, NDArray

Array = NDArray[Any]

Observation = dict[str, Array]
"""What a participant sees on one step. In a cohort each value has a leading participant axis.

`stimulus`, `option_0`, `option_1` and so on (the answers; zero when nothing is asked), `asked`
(1 if an answer is wanted), `start` (1 where a story or trajectory begins), `feedback` (what
followed the previous step) and `feedback_shown` (1 if anything did). The flags have shape (1,).
"""

MAX_OPTIONS = 16


def option_keys(count: int) -> tuple[str, ...]:
    return tuple(f"option_{action}" for action in range(count))


def observation_keys(options: int) -> tuple[str, ...]:
    return ("stimulus", *option_keys(options), "asked", "start", "feedback", "feedback_shown")


KEYS = observation_keys(2)

Tensors = dict[str, Array]
"""Named arrays, as a safetensors file holds them."""

Log = Callable[[str, float, int], None]
"""Sends (tag, value, step) to TensorBoard."""


def no_log(tag: str, value: float, step: int) -> None:
    """The `Log` of a cohort that nobody watches."""


@dataclass(frozen=True)
class Task:
    """What a participant knows before the first trial.

    Attributes:
        observation_space: The shapes and bounds of an observation.
        goal: The instruction. `match`: pick the option that goes with the stimulus; options have
            the shape of feedback. `earn`: pick the option that leads to more; feedback is an item
            in the shape of an option, followed by one entry, the payoff, scaled to at most 1.
    """

    observation_space: spaces.Dict
    goal: Literal["match", "earn"]

    def shape(self, key: str) -> tuple[int, ...]:
        return tuple(self.observation_space[key].shape or ())

    def size(self, key: str) -> int:
        return int(np.prod(self.shape(key)))

    @property
    def n_options(self) -> int:
        """The number of options of a question, and so of actions."""
        return sum(key.startswith("option_") for key in self.observation_space.spaces)

    @property
    def option_keys(self) -> tuple[str, ...]:
        """The options' keys in the order of their actions. The space sorts 10 before 2."""
        return option_keys(self.n_options)

    @property
    def keys(self) -> tuple[str, ...]:
        """All keys of an observation."""
        return observation_keys(self.n_options)

    @property
    def pixels(self) -> bool:
        """Whether the stimulus is an image: uint8, height x width x 3."""
        return len(self.shape("stimulus")) == 3


class Agent(Protocol):
    """One participant."""

    def act(self, observation: Observation) -> ArrayLike:
        """Return the probability of each action. Called on every step, asked or not.

        It may move an activity state, but learns nothing from the present trial.
        """

    def learn(self, observation: Observation, action: int, after: Observation) -> None:
        """Learn from a step. `after` is the next observation, which carries the feedback."""


class Cohort(Protocol):
    """Participants in step with each other: `Agent` with a leading participant axis."""

    def act(self, observation: Observation) -> Array:
        """Return probabilities of shape (participants, options)."""

    def learn(self, observation: Observation, action: Array, after: Observation) -> None:
        """Learn from a step. `action` is 0 for those who were asked nothing."""


@runtime_checkable
class Reports(Protocol):
    """A cohort that adds columns to the table of trials."""

    def columns(self) -> Mapping[str, Array]:
        """Return one number a participant under each name, the same names after every step."""


@runtime_checkable
class Times(Protocol):
    """A cohort that predicts how long its responses take."""

    def response_time(self, action: Array) -> Any:
        """Return the distribution of this step's response time in seconds, given the action.

        Any object with `logpdf(seconds)` will do, such as a SciPy distribution whose parameters
        have an entry a participant. A replay calls this between `act` and `learn`.
        """


@runtime_checkable
class Represents(Protocol):
    """A cohort that shows its representations, for RSA and decoding."""

    def representations(self, catalogue: Array | None) -> Tensors:
        """Return arrays with a leading participant axis, at the end of a session or probe.

        `catalogue` holds the stimuli that the paradigm's analyses compare, with shape
        (participants, stimuli, ...), if it has any. By convention `hidden` is the response to them.
        """


@runtime_checkable
class Freezes(Protocol):
    """A cohort whose slow learning can be turned off for a probe."""

    def freeze(self) -> None:
        """Stop changing weights. Fast states, such as a context, still move."""


@runtime_checkable
class Misses(Protocol):
    """A cohort that wants to know when the person whom it follows gave no response."""

    def miss(self, missed: Array) -> None:
        """Take note of who was asked and did not answer. `learn` follows, with action 0."""


@runtime_checkable
class Finishes(Protocol):
    """A cohort that wants to know when some members' sessions end before the others'."""

    def finish(self, finished: Array) -> None:
        """Take note of who has just taken their last step.

        From now on their observations are zeros, and their answers are ignored.
        """


@runtime_checkable
class Resumes(Protocol):
    """A cohort whose long sessions can go on from a checkpoint."""

    def state(self) -> Tensors:
        """Return everything that has changed since the cohort was built."""

    def restore(self, state: Tensors) -> None:
        """Take up a saved state, so that later steps equal those of an unbroken session."""


@dataclass(frozen=True)
class Setup:
    """What a cohort is built from, beside its settings.

    Attributes:
        task: The spaces and the instruction.
        rngs: One generator a participant. All of a participant's chance comes from their own.
        weights: What pretraining left, for a pretrained model.
        device: The PyTorch device.
        log: For curves that are no column of the table, such as the loss by epoch.
        latents: True in `mnemogym.replay`. A cohort may then add columns that would slow down a
            run or a fit.
    """

    task: Task
    rngs: Sequence[np.random.Generator]
    weights: Tensors = field(default_factory=dict)
    device: str = "cpu"
    log: Log = no_log
    latents: bool = False


@dataclass(frozen=True)
class Tile:
    """One thing on the screen: a few words, and an RGB image where there is one."""

    text: str
    image: Array | None = None


@dataclass(frozen=True)
class View:
    """One step as a person sees it.

    Attributes:
        feedback: What follows the step.
        notice: Announces the part of the session that this step belongs to, such as the test. It
            is shown on a page of its own before each step whose notice differs from the last one.
        symbol: Stands between the stimulus and its feedback, where both are on the screen.
    """

    prompt: str
    stimulus: Tile | None = None
    options: tuple[Tile, ...] | None = None
    feedback: Tile | None = None
    notice: str = ""
    symbol: str = "→"


@runtime_checkable
class Reads(Protocol):
    """A cohort that takes its sessions in words too. Each argument has an entry a participant."""

    def read_instructions(self, texts: Sequence[str], keys: Sequence[tuple[str, ...]]) -> None:
        """Read what comes before the first step. `keys` stand for the actions in all text."""

    def read_step(self, texts: Sequence[str], views: Sequence[View]) -> None:
        """Read the step on which `act` is called next, after the feedback on the step before."""


@runtime_checkable
class Defers(Protocol):
    """A cohort that is faster on recorded choices if it gives all its probabilities at the end.

    When every choice is known in advance, `act` is not called. All else goes on as usual.
    """

    def score(self) -> Array:
        """Return what `act` would have given, shaped (participants, steps so far, options)."""


CUE = "You press <<"
"""What stands before each key in a transcript, as in Psych-101 (Binz et al. 2025)."""


def answer_line(key: str | None) -> str:
    """Return the line that follows a question in a transcript. None is a missed response."""
    return "You do not answer.\n" if key is None else f"{CUE}{key}>>.\n"


@dataclass(frozen=True)
class Fork:
    """How a choice changes a script, which is written for action 0.

    Taking `action` on step `t` replaces row `target[t]` (-1 for none, otherwise `t` or later) of
    each named column with that row of `values`. Names are those of `Script.columns`.
    In place of an array, `values` may name one of `Script.spare`, as earlier choices left it.
    """

    target: Array
    values: Mapping[str, Array | str]
    action: int = 1


@dataclass(frozen=True)
class Script:
    """A whole session laid out in advance, one row a step.

    Attributes:
        seen: The keys of an observation. Row `t` of `feedback` and `feedback_shown` is what follows
            step `t`; it reaches the participant in the next observation. Flags have shape (steps,).
            Where the stimulus is an image, its rows are codes for `Paradigm.picture`.
        rewards: What each action pays, with shape (steps, options).
        info: What only the analysis sees: `phase`, `correct_action` and the schedule's columns.
        forks: The consequences of choices, if they have any.
        spare: Columns that nobody sees. One fork changes them and another copies from them, so
            that a row can depend on two choices.
    """

    seen: Mapping[str, Array]
    rewards: Array
    info: Mapping[str, Array]
    forks: Sequence[Fork] = ()
    spare: Mapping[str, Array] = field(default_factory=dict)

    def __len__(self) -> int:
        return len(self.rewards)

    def columns(self) -> dict[str, Array]:
        return {**self.seen, "rewards": self.rewards, **self.info, **self.spare}


@dataclass(slots=True, kw_only=True)
class Step:
    """One step of a session that responds, as `Paradigm.play` yields it.

    Attributes:
        stimulus: What is shown; zeros if left out. Where the stimulus is an image, it is a whole
            number, the code for `Paradigm.picture`.
        options: The answers, one for each action. A step without them asks nothing.
        feedback: What follows each action, or the one thing that follows a step without options.
            Nothing is shown if it is left out, or if the response is missed.
        rewards: What each action pays; 0 if left out.
        correct_action: The best action, or -1 for none.
        start: Whether a story, block or trajectory begins here.
        info: More columns for `Paradigm.view` and the analysis: a number or a word under each
            name, and the same names on every step. Agents never see them.
        row: The row of the schedule that this step shows, if earlier rows were skipped.
    """

    stimulus: ArrayLike | None = None
    options: Sequence[ArrayLike] | Array | None = None
    feedback: Sequence[ArrayLike] | Array | None = None
    rewards: Sequence[float] | Array | None = None
    correct_action: int = -1
    start: bool = False
    info: dict[str, Any] = field(default_factory=dict)
    row: int | None = None
