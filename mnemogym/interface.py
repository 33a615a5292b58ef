"""The types and protocols that paradigms, agents and the runner share."""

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
    """A `Log` that discards its values."""


@dataclass(frozen=True)
class Task:
    """What an agent is told before the first trial: the observation space and the kind of task.

    Attributes:
        observation_space: The shapes and bounds of an observation.
        goal: The kind of task. In a `match` task, the agent picks the option that goes with the
            stimulus, and feedback has the shape of an option. In an `earn` task, it picks the
            option that leads to the higher payoff. Feedback is then an item in the shape of an
            option, with one more entry for the payoff, scaled to at most 1.
    """

    observation_space: spaces.Dict
    goal: Literal["match", "earn"]

    def shape(self, key: str) -> tuple[int, ...]:
        return tuple(self.observation_space[key].shape or ())

    def size(self, key: str) -> int:
        return int(np.prod(self.shape(key)))

    @property
    def n_options(self) -> int:
        """The number of response options, which is the number of actions."""
        return sum(key.startswith("option_") for key in self.observation_space.spaces)

    @property
    def option_keys(self) -> tuple[str, ...]:
        """The observation keys of the options, in action order (the space sorts 10 before 2)."""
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
    """The interface of a model that simulates one participant. It needs only these two methods."""

    def act(self, observation: Observation) -> ArrayLike:
        """Return the probability of each action. The caller samples the action.

        It is called on every step, including steps that ask for no response. It may update an
        activation state, such as a recurrent context, but must leave learning to `learn`.
        """

    def learn(self, observation: Observation, action: int, after: Observation) -> None:
        """Learn from one step. `after` is the next observation, which contains the feedback."""


class Cohort(Protocol):
    """A vectorised `Agent`: it simulates several participants in lockstep.

    Every array has a leading participant axis.
    """

    def act(self, observation: Observation) -> Array:
        """Return the action probabilities, with shape (participants, options)."""

    def learn(self, observation: Observation, action: Array, after: Observation) -> None:
        """Learn from one step. `action` is 0 for participants who were not asked to respond."""


@runtime_checkable
class Reports(Protocol):
    """Optional method of a cohort: record latent variables as columns of the table of trials."""

    def columns(self) -> Mapping[str, Array]:
        """Return one value per participant for each column, with the same names on every step."""


@runtime_checkable
class Times(Protocol):
    """Optional method of a cohort: predict response times."""

    def response_time(self, action: Array) -> Any:
        """Return the distribution of this step's response time in seconds, given the action.

        Any object with `logpdf(seconds)` works, such as a SciPy distribution whose parameters have
        one entry per participant. `mnemogym.replay` calls this between `act` and `learn`.
        """


@runtime_checkable
class Represents(Protocol):
    """Optional method of a cohort: expose internal representations, for RSA and decoding."""

    def representations(self, catalogue: Array | None) -> Tensors:
        """Return named arrays with a leading participant axis, at the end of a session or probe.

        `catalogue` has the stimuli that the paradigm's analyses compare, with shape (participants,
        stimuli, ...), or is None. By convention, the array named `hidden` is the model's activity
        in response to each of those stimuli.
        """


@runtime_checkable
class Freezes(Protocol):
    """Optional method of a cohort: turn off weight updates for a probe (a mid-session test)."""

    def freeze(self) -> None:
        """Stop updating weights. Activation states, such as a context, still change."""


@runtime_checkable
class Misses(Protocol):
    """Optional method of a cohort: be told of missed responses in people's recorded trials."""

    def miss(self, missed: Array) -> None:
        """Receive a mask of the participants who did not respond. `learn` follows with action 0."""


@runtime_checkable
class Finishes(Protocol):
    """Optional method of a cohort: be told when some sessions end before the others."""

    def finish(self, finished: Array) -> None:
        """Receive a mask of the participants who have just taken their last step.

        From then on their observations are zeros, and their action probabilities are ignored.
        """


@runtime_checkable
class Resumes(Protocol):
    """Optional methods of a cohort: save and restore its state, to checkpoint long sessions."""

    def state(self) -> Tensors:
        """Return everything that has changed since the cohort was built."""

    def restore(self, state: Tensors) -> None:
        """Load a saved state, so that later steps equal those of an uninterrupted session."""


@dataclass(frozen=True)
class Setup:
    """Everything that is needed to build a cohort, other than its settings.

    Attributes:
        task: The observation space and the kind of task.
        rngs: One random generator per participant. Use it for all of that participant's randomness.
        weights: The pretrained weights, if the model has any.
        device: The PyTorch device.
        log: Logs a scalar to TensorBoard. Use it for curves that are not columns of the table of
            trials, such as the loss per epoch.
        latents: True in `mnemogym.replay`. The cohort may then report latent variables that are too
            slow to compute in a run or a fit.
    """

    task: Task
    rngs: Sequence[np.random.Generator]
    weights: Tensors = field(default_factory=dict)
    device: str = "cpu"
    log: Log = no_log
    latents: bool = False


@dataclass(frozen=True)
class Tile:
    """One item on the screen: a short text, and optionally an RGB image."""

    text: str
    image: Array | None = None


@dataclass(frozen=True)
class View:
    """What a person sees on one step. It is used for the browser, rendering and transcripts.

    Attributes:
        prompt: The question or instruction.
        stimulus: The stimulus, if one is shown.
        options: The response options, in action order; None if the step asks for no response.
        feedback: The outcome that is shown after the step.
        notice: Text that announces this part of the session, such as the test. It is shown on a
            separate page whenever it differs from the previous step's notice.
        symbol: The sign between the stimulus and its feedback, when both are on the screen.
    """

    prompt: str
    stimulus: Tile | None = None
    options: tuple[Tile, ...] | None = None
    feedback: Tile | None = None
    notice: str = ""
    symbol: str = "→"


@runtime_checkable
class Reads(Protocol):
    """Optional methods of a cohort: receive the session as text, as a language model needs it.

    Each argument has one entry per participant.
    """

    def read_instructions(self, texts: Sequence[str], keys: Sequence[tuple[str, ...]]) -> None:
        """Receive the instructions before the first step. `keys` are the actions' letters."""

    def read_step(self, texts: Sequence[str], views: Sequence[View]) -> None:
        """Receive the last step's feedback and the next step's text, just before `act`."""


@runtime_checkable
class Defers(Protocol):
    """Optional method of a cohort: compute all choice probabilities at once, after the last step.

    It is used when recorded choices are scored, and can be faster than stepping. `act` is then
    never called, and the other methods are called as usual.
    """

    def score(self) -> Array:
        """Return what `act` would have returned, shaped (participants, steps so far, options)."""


CUE = "You press <<"
"""What stands before each key in a transcript, as in Psych-101 (Binz et al. 2025)."""


def answer_line(key: str | None) -> str:
    """Return the line that follows a question in a transcript. None is a missed response."""
    return "You do not answer.\n" if key is None else f"{CUE}{key}>>.\n"


@dataclass(frozen=True)
class Fork:
    """How one action changes the rows of a `Script`, which is written as if action 0 were taken.

    If the participant takes `action` on step `t`, then in each column named in `values`, row
    `target[t]` of the script is replaced by the same row of `values`.

    Attributes:
        target: For each step `t`, the row that changes: `t` or later, or -1 for none.
        values: The replacement for each column, keyed as in `Script.columns`. In place of an array,
            give the name of a column in `Script.spare` to copy its current value.
        action: The action that triggers the change.
    """

    target: Array
    values: Mapping[str, Array | str]
    action: int = 1


@dataclass(frozen=True)
class Script:
    """A whole session, precomputed as arrays with one row per step.

    Attributes:
        seen: One array for each observation key. Row `t` of `feedback` and `feedback_shown` is the
            outcome of step `t`, which the participant gets in the next observation. Flags such as
            `asked` have shape (steps,). If the stimulus is an image, each row is an integer code
            that `Paradigm.picture` draws.
        rewards: The reward of each action, with shape (steps, options).
        info: Columns for the analysis, which agents never see: `phase`, `correct_action` and the
            schedule's columns.
        forks: How choices change the script, if they do.
        spare: Hidden working columns. One fork writes to them and another copies from them, so that
            a row can depend on two choices.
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
    """One step of an adaptive session, as the generator `Paradigm.play` yields it.

    Attributes:
        stimulus: The stimulus; zeros by default. If the stimulus is an image, give the integer code
            that `Paradigm.picture` draws.
        options: The response options, one per action. A step without options asks for no response.
        feedback: The feedback for each action or, on a step without options, a single feedback.
            None is shown if this is left out, or if the participant misses the response.
        rewards: The reward of each action; 0 by default.
        correct_action: The best action, or -1 if there is none.
        start: Whether a story, block or trajectory begins on this step.
        info: Extra columns for `Paradigm.view` and the analysis, each a number or a string. Use the
            same names on every step. Agents never see them.
        row: The row of the schedule that this step presents. Give it if earlier rows were skipped.
    """

    stimulus: ArrayLike | None = None
    options: Sequence[ArrayLike] | Array | None = None
    feedback: Sequence[ArrayLike] | Array | None = None
    rewards: Sequence[float] | Array | None = None
    correct_action: int = -1
    start: bool = False
    info: dict[str, Any] = field(default_factory=dict)
    row: int | None = None
