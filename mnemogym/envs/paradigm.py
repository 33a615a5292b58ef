"""What a paradigm must say about itself. The environments in this folder play any of them."""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np
from gymnasium import spaces

from mnemogym.errors import UsageError, unknown
from mnemogym.interface import Array, Script, Task
from mnemogym.interface import Tile as Tile  # a paradigm imports all that it needs from here
from mnemogym.interface import View as View
from mnemogym.settings import Settings, setting

MAX_STEPS = 1_000_000  # a session; the longest published one has 96,000

Schedule = dict[str, Array]
"""One session's design as a table: columns of equal length, one row a step."""


@dataclass(frozen=True)
class Column:
    """One column of a paradigm's schedule.

    Attributes:
        doc: Its line in the manual.
        low: The smallest valid number; -1 stands for "none on this step".
        high: The largest valid number.
        choices: The valid labels, for a column of text.
        derived: Whether `Paradigm.complete` can work it out from the others.
        whole: Whether its numbers are whole.
    """

    doc: str
    low: float = -np.inf
    high: float = np.inf
    choices: tuple[str, ...] = ()
    derived: bool = False
    whole: bool = True


@dataclass(frozen=True)
class Probe:
    """A side session, played on a copy of the agent after `after` steps of the real one.

    The copy has its slow learning off. If `frozen`, it is not asked to learn at all. Probes of
    one condition come at the same steps and are equally long, and name their own `phase`.
    """

    after: int
    schedule: Schedule
    frozen: bool = True


@dataclass(frozen=True)
class Paradigm(Settings, ABC):
    """An experiment. Its fields are the options of `gym.make`; its docstring is its manual page."""

    CONDITIONS: ClassVar[tuple[str, ...]]  # the first is the default
    COLUMNS: ClassVar[Mapping[str, Column]]  # of a schedule, `phase` included
    INSTRUCTIONS: ClassVar[str]  # for a person who takes the experiment
    SHORT: ClassVar[Mapping[str, Any]]  # options for a session of a few minutes
    TRAIN_CONDITION: ClassVar[str | None] = None  # for pretraining, if not the default
    PAIRED: ClassVar[bool] = False  # whether participant i has the same seeds in all conditions
    RATED: ClassVar[bool] = False  # whether people gave a graded preference, not a choice

    condition: str = setting("", "The condition; the first one if left out.")
    shuffle_roles: bool = setting(
        True, "Draw anew for each session which stimulus plays which role, and which side is right."
    )

    def __post_init__(self) -> None:
        super().__post_init__()
        object.__setattr__(self, "condition", self.condition or self.conditions()[0])
        if self.condition not in self.conditions():
            raise unknown("condition", self.condition, self.conditions())

    def conditions(self) -> tuple[str, ...]:
        """Return the conditions that exist under these options."""
        return self.CONDITIONS

    def studied_conditions(self) -> tuple[str, ...]:
        """Return the conditions that a run plays unless it names its own."""
        return self.conditions()

    @abstractmethod
    def task(self) -> Task:
        """Return what a participant knows beforehand. It is the same in every condition."""

    @abstractmethod
    def draw(self, rng: np.random.Generator) -> Schedule:
        """Draw a session's schedule, with all of `COLUMNS`."""

    @abstractmethod
    def script(self, schedule: Schedule) -> Script:
        """Lay out a schedule of any length. A pure function: all chance was in `draw`."""

    @abstractmethod
    def view(self, info: Mapping[str, Any]) -> View:
        """Return the screen for one row of `Script.info`."""

    def complete(self, schedule: Schedule) -> Schedule:
        """Add the derived columns that a recorded schedule lacks."""
        return schedule

    def picture(self, code: Array) -> Array:
        """Draw a new image for one row of a script's stimulus, where the task has pixels."""
        raise NotImplementedError

    def probes(self, schedule: Schedule, rng: np.random.Generator) -> Sequence[Probe]:
        """Return the session's probes, in order. `rng` is theirs alone."""
        return ()

    def catalogue(self, schedule: Schedule) -> Array | None:
        """Return the stimuli whose representations the analyses compare, in order of role."""
        return None

    def curve_bin(self) -> int:
        """Return how many steps make one point of a live TensorBoard curve."""
        return 50

    def checked(self, recorded: Mapping[str, Any]) -> Schedule:
        """Return a user's schedule, such as a DataFrame, as a complete and valid one."""
        missing = [k for k, column in self.COLUMNS.items() if not (k in recorded or column.derived)]
        if missing:
            raise UsageError(f"The schedule lacks the columns {', '.join(missing)}. Add them.")
        schedule = {
            name: _checked_column(name, recorded[name], column)
            for name, column in self.COLUMNS.items()
            if name in recorded
        }
        lengths = sorted({len(values) for values in schedule.values()})
        if len(lengths) != 1 or not 0 < lengths[0] <= MAX_STEPS:
            raise UsageError(
                f"The schedule's columns have {lengths} rows. "
                f"Give them one length, from 1 to {MAX_STEPS:,}."
            )
        return self.complete(schedule)


def _checked_column(name: str, recorded: Any, column: Column) -> Array:
    if column.choices:
        values = np.array(recorded, dtype=str)
        bad, allowed = ~np.isin(values, column.choices), f"one of {', '.join(column.choices)}"
    else:
        values = np.array(recorded)
        if values.dtype.kind not in "biuf":
            raise UsageError(f"The schedule's column {name} must hold numbers.")
        bad = ~((values >= column.low) & (values <= column.high))
        bad |= column.whole & (values != np.floor(values, dtype=float))
        allowed = f"a {'whole ' * column.whole}number from {column.low:g} to {column.high:g}"
    if bad.any():
        step = int(bad.argmax())
        raise UsageError(f"The schedule has {name}={values[step]} on step {step}. Use {allowed}.")
    return values.astype(np.int64) if column.whole and values.dtype.kind == "f" else values


def observation_space(
    stimulus: spaces.Box, option: spaces.Box, feedback: spaces.Box
) -> spaces.Dict:
    """Return the seven keys that every paradigm has. Each Box must admit all zeros."""
    flags = {key: vector(1) for key in ("asked", "start", "feedback_shown")}
    return spaces.Dict(
        {
            "stimulus": stimulus,
            "option_0": option,
            "option_1": option,
            "feedback": feedback,
            **flags,
        }
    )


def vector(size: int, low: float = 0.0, high: float = 1.0) -> spaces.Box:
    return spaces.Box(low, high, (size,), np.float32)


def one_hot(items: Array, size: int) -> Array:
    """Return a row for each item; -1 gives zeros."""
    return np.eye(size + 1, size, dtype=np.float32).take(items, axis=0)


def one_if_right(correct_action: Array) -> Array:
    """Return the rewards of a task that pays 1 for a right answer."""
    return one_hot(correct_action, 2)
