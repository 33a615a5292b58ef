"""The base class of experiments (paradigms), and helpers for writing one."""

from abc import ABC, abstractmethod
from collections import namedtuple
from collections.abc import Callable, Generator, Iterator, Mapping, Sequence
from dataclasses import dataclass, fields, replace
from functools import cached_property, lru_cache, partial
from typing import Any, ClassVar, Self

import numpy as np
from gymnasium import spaces
from numpy.typing import ArrayLike

from mnemogym.envs.recorded import refuse
from mnemogym.errors import UsageError, unknown
from mnemogym.interface import MAX_OPTIONS, Array, Script, observation_keys, option_keys
from mnemogym.interface import Step as Step  # a paradigm imports all that it needs from here
from mnemogym.interface import Task as Task
from mnemogym.interface import Tile as Tile
from mnemogym.interface import View as View
from mnemogym.settings import Settings, setting

MAX_STEPS = 1_000_000  # a session; the longest published one has 96,000
MAX_BYTES = 250_000_000  # to play one session; that longest one takes a third of it
_ABSENT = {"U": "", "b": False, "u": 0, "f": -1.0}  # by the kind of a dtype

Schedule = dict[str, Array]
"""One session's design as a table: columns of equal length, one row a step."""

Play = Generator[Step, int | None, None]
"""What `Paradigm.play` returns: it yields steps, and is sent actions."""


class UnknownOptionError(UsageError, TypeError):
    """Worded as Python's own error, by which libraries such as TorchRL probe for keywords."""


class LazyTile(Tile):
    """A `Tile` whose image is drawn when it is first looked at, so that text costs no drawing."""

    _draw: Callable[[], Array]

    def __init__(self, text: str, draw: Callable[[], Array]):
        vars(self).update(text=text, _draw=draw)

    @cached_property
    def image(self) -> Array:
        return self._draw()


@dataclass(frozen=True)
class Column:
    """One column of a paradigm's schedule.

    Attributes:
        doc: The column's description, for the manual and `mnemogym list`.
        low: The smallest valid number; -1 stands for "none on this step".
        high: The largest valid number.
        choices: The valid labels, for a column of text.
        derived: Whether `Paradigm.complete` can work it out from the others.
        whole: Whether its numbers must be integers.
        counted: Whether it is derived by counting rows. That is impossible in a table that has
            only the questions, and omits the steps that participants watched.
        stand_in: For a column that participants never see, such as what each option would pay:
            the recorded column (`reward`, say) or the number that replaces it when a lab's table
            lacks it. It must not change anything that the participant saw. Such a table can be
            fitted, but simulating on its schedules also needs `Paradigm.draw_unseen`.
    """

    doc: str
    low: float = -np.inf
    high: float = np.inf
    choices: tuple[str, ...] = ()
    derived: bool = False
    whole: bool = True
    counted: bool = False
    stand_in: str | float | None = None


@dataclass(frozen=True)
class Probe:
    """A test in mid-session, given to a copy of the agent so that the session is unaffected.

    All sessions of a condition must have probes of the same lengths after the same steps.

    Attributes:
        after: The number of the session's steps that precede the probe.
        schedule: The probe's steps, whose `phase` must name the probe.
        frozen: If true, the copy's `learn` is never called. Otherwise it is called, with the
            agent's slow learning (such as weight updates) turned off.
    """

    after: int
    schedule: Schedule
    frozen: bool = True


@dataclass(frozen=True)
class Paradigm(Settings, ABC):
    """An experiment. Its fields are the options of `gym.make`; its docstring is its manual page.

    A subclass defines `task`, `draw` and `view`, and either `play` or `script`.
    """

    CONDITIONS: ClassVar[tuple[str, ...]]  # the first is the default
    COLUMNS: ClassVar[Mapping[str, Column]]  # of a schedule, `phase` included
    INSTRUCTIONS: ClassVar[str]  # for a person who takes the experiment
    SHORT: ClassVar[Mapping[str, Any]]  # options for a session of a few minutes
    LENGTH_OPTIONS: ClassVar[tuple[str, ...]] = ()  # those that make a session longer
    TRIAL_COLUMN: ClassVar[str | None] = None  # numbers the trials, if one takes several steps
    DRAWN_FROM: ClassVar[tuple[str, ...]] = ()  # the columns that `draw_unseen` needs
    TRAIN_CONDITION: ClassVar[str | None] = None  # for pretraining, if not the default
    PAIRED: ClassVar[bool] = False  # whether participant i has the same seeds in all conditions
    RATED: ClassVar[bool] = False  # whether people gave a rating instead of a choice
    # Set by a subclass that only encodes the same observations differently, to keep its verdicts.
    ENCODING_ONLY: ClassVar[bool] = False

    condition: str = setting(
        "", "The experimental condition. The default is the first in the list."
    )
    shuffle_roles: bool = setting(
        True,
        "Randomise, for each session, which stimulus has which role in the design and on which "
        "side the correct answer is.",
    )

    def __post_init__(self) -> None:
        super().__post_init__()
        object.__setattr__(self, "condition", self.condition or self.conditions()[0])
        if self.condition not in self.conditions():
            raise unknown("condition", self.condition, self.conditions())

    @classmethod
    def of(cls, values: Mapping[str, Any], kind: str = "option") -> Self:
        """Build from a user's options, refusing an unknown name or an invalid `task`."""
        names = [spec.name for spec in fields(cls)]
        for name in values:
            if name not in names:
                raise UnknownOptionError(
                    f"{unknown(kind, name, names)} "
                    f"({cls.__name__}() got an unexpected keyword argument {name!r}.)"
                )
        paradigm = cls(**values)
        if not cls.task.__module__.startswith(f"{__package__}."):  # ours may need a file
            check_task(paradigm.task())
        return paradigm

    def conditions(self) -> tuple[str, ...]:
        """Return the conditions that exist under these options."""
        return self.CONDITIONS

    def instructions(self) -> str:
        """Return what a person is told beforehand, in this condition and under these options."""
        return self.INSTRUCTIONS

    def studied_conditions(self) -> tuple[str, ...]:
        """Return the conditions that a run includes by default."""
        return self.conditions()

    def mixture(self, conditions: str | Sequence[str] | None) -> list[Self]:
        """Return the paradigm in each of `conditions`: a list, `"a,b"`, `"all"` or None."""
        if conditions is None:
            return [self]
        if conditions == "all" and "all" not in self.conditions():
            conditions = self.conditions()
        names = conditions.split(",") if isinstance(conditions, str) else list(conditions)
        if not names or not all(names):
            raise UsageError(f"Name the conditions to mix, from: {', '.join(self.conditions())}.")
        return [replace(self, condition=str(name).strip()) for name in names]

    @abstractmethod
    def task(self) -> Task:
        """Return the goal and the observation space, which are the same in every condition."""

    @abstractmethod
    def draw(self, rng: np.random.Generator) -> Schedule:
        """Sample a session's schedule: all of `COLUMNS`, with a row for every possible step."""

    def play(self, schedule: Schedule) -> Play:
        """Yield a session's steps, and receive each action: `action = yield Step(...)`.

        The action is None if the response was missed or nothing was asked. The session ends when
        the generator returns, or after one step for each row of the schedule, which may have any
        length. The steps depend only on the schedule and the actions: `draw` holds all randomness.
        """
        raise NotImplementedError

    def script(self, schedule: Schedule) -> Script:
        """Compute all of a session's steps at once, as arrays, which is faster than `play`.

        The schedule may have any length. Use no randomness here: it all belongs in `draw`.
        """
        name = type(self).__name__
        raise UsageError(
            f"The steps of {name} depend on the choices, so it has no script. Play its sessions."
            if self.responds
            else f"{name} defines neither `play` nor `script`. Add one of them."
        )

    @property
    def responds(self) -> bool:
        """Whether the paradigm defines `play`, so that later steps may depend on choices."""
        return type(self).play is not Paradigm.play

    @abstractmethod
    def view(self, info: Mapping[str, Any]) -> View:
        """Return what a person sees on one step, given that step's `info`.

        If the paradigm defines `play`, `info` also has the step's `action` and `reward`. Before
        the participant answers, the action is -1 and the view's feedback is hidden.

        Get the names of stimuli from `name_of`, so that they are shuffled for each session that is
        presented as text, such as a transcript for a language model.
        """

    def draw_each(self, rngs: Sequence[np.random.Generator]) -> list[Schedule]:
        """Return what `draw` gives for each generator."""
        return [self.draw(rng) for rng in rngs]

    def script_each(self, schedules: Sequence[Schedule]) -> list[Script]:
        """Return what `script` gives for each of some equally long schedules."""
        return [self.script(schedule) for schedule in schedules]

    def expected_rewards(self, history: Mapping[str, Array]) -> Array | None:
        """Return each action's expected reward on each step, or None if rewards are not random.

        Averaging these instead of sampled rewards gives `normalized_return` more precise random
        and oracle returns. `history` has the `info` of every step of a played session.
        """
        return None

    def n_steps(self) -> int:
        """Return the most steps that a session can have. Override it to avoid a `draw`."""
        schedule = self.draw(np.random.default_rng(0))
        if not isinstance(schedule, Mapping) or "phase" not in schedule:
            raise UsageError(
                "`draw` must return a dict of columns that includes phase. If the session has one "
                'part, add "phase": Column("Always test.", choices=("test",), derived=True) to '
                "COLUMNS, and return `self.complete(columns)`."
            )
        return len(schedule["phase"])

    def session_bytes(self) -> int:
        """Estimate the memory that one session takes while it is played, without the agent."""
        task = self.task()
        seen = sum(task.size(key) for key in task.keys if key != "stimulus" or not task.pixels)
        # A script, and the copy of it that choices change.
        return 2 * self.n_steps() * (4 * seen + 16 * len(self.COLUMNS))

    def check_playable(self) -> None:
        """Refuse an invalid `task`, or a session that exceeds `MAX_STEPS` or `MAX_BYTES`."""
        check_task(self.task())
        steps, size = self.n_steps(), self.session_bytes()
        if steps > MAX_STEPS or size > MAX_BYTES:
            most = min(MAX_STEPS, steps * MAX_BYTES // size)
            raise UsageError(
                f"A session of {self.condition!r} would have {steps:,} steps and take about "
                f"{size / 1e6:,.0f} MB for each participant. The limits are {MAX_STEPS:,} steps "
                f"and {MAX_BYTES / 1e6:,.0f} MB. Shorten it to {most:,} steps or fewer, with "
                f"its options ({', '.join(self.LENGTH_OPTIONS) or 'see `mnemogym list`'})."
            )

    def complete(self, schedule: Schedule) -> Schedule:
        """Add the derived columns that a recorded schedule lacks.

        By default, those that have only one possible label are filled with it.
        """
        steps = len(next(iter(schedule.values()), ()))
        return schedule | {
            name: np.full(steps, column.choices[0])
            for name, column in self.COLUMNS.items()
            if name not in schedule and column.derived and len(column.choices) == 1
        }

    def stand_ins(self, recorded: Mapping[str, Any]) -> Schedule:
        """Return the columns that a lab's table lacks, and that `Column.stand_in` can replace."""
        found, steps = {}, len(recorded[next(iter(recorded))])
        for name, column in self.COLUMNS.items():
            source = column.stand_in
            if name in recorded or source is None:
                continue
            if not isinstance(source, str):
                found[name] = np.full(steps, source)
            elif source in recorded:
                values = np.asarray(recorded[source], str if column.choices else float)
                if not column.choices:  # nothing followed a missed response
                    values = np.nan_to_num(values, nan=np.clip(0, column.low, column.high))
                found[name] = _checked_column(name, values, column)
        return found

    def draw_unseen(self, schedule: Schedule, rng: np.random.Generator) -> Schedule:
        """Sample the hidden columns that an imported session lacks, such as unchosen payoffs.

        A model needs them to make its own choices on that session. These are the columns with a
        `stand_in`. Return an empty dict if the other columns do not determine their distribution.
        """
        return {}

    def infer(self, recorded: Mapping[str, Array]) -> dict[str, Array]:
        """Derive `asked` and `correct_action` from an imported table, omitting any that it cannot.

        The rows may be from many people, all in this condition, and always have `phase`.
        """
        return {"asked": recorded["left"] >= 0} if "left" in recorded else {}

    def check_recorded(self, schedule: Schedule, actions: Array) -> None:
        """Refuse an imported session that the experiment cannot produce.

        `mnemogym.envs.recorded.refuse` names the first bad row. In `actions`, NaN is no response.
        """
        return

    def evident_options(self, recorded: Mapping[str, Array]) -> dict[str, Any]:
        """Return the environment options that can be inferred from imported rows."""
        return self.needed_options(recorded)

    def needed_options(self, recorded: Mapping[str, Array]) -> dict[str, Any]:
        """Return the environment options without which imported rows cannot be replayed."""
        return {}

    def picture(self, code: Array) -> Array:
        """Render one step's image from its row of the script's `stimulus`, in a pixel task."""
        raise NotImplementedError

    def probes(self, schedule: Schedule, rng: np.random.Generator) -> Sequence[Probe]:
        """Return the session's probes, in order. `rng` is separate from that of `draw`."""
        return ()

    def catalogue(self, schedule: Schedule) -> Array | None:
        """Return the stimuli whose representations are analysed, sorted by role in the design."""
        return None

    def trial_types(self, schedule: Schedule) -> Array | None:
        """Label each step with a row of numbers, equal for steps of the same trial type.

        A fit's baselines estimate one response rate per type. With None, the type is the step's
        phase, the tenth of the session that it is in, and whether it has a correct answer.
        """
        return None

    def common_steps(self, schedule: Schedule) -> Array:
        """Return which steps of a recorded schedule were presented whatever the answers.

        A forecast leaves out the others, such as the trials that a lab added until a criterion.
        """
        return np.ones(len(schedule["phase"]), bool)

    def relabelled(self, schedule: Schedule, rng: np.random.Generator) -> Schedule:
        """Return a recorded schedule with its arbitrary codes shuffled, and the same right actions.

        A forecast uses it, so that a model cannot know by heart what everyone had to learn.
        """
        return schedule

    def curve_bin(self) -> int:
        """Return how many steps make one point of a live TensorBoard curve."""
        return 50

    def set_columns(self, **columns: Column) -> None:
        """Replace some of `COLUMNS` for these options alone. Call it in `__post_init__`."""
        object.__setattr__(self, "COLUMNS", {**self.COLUMNS, **columns})

    def checked(self, recorded: Mapping[str, Any]) -> Schedule:
        """Return a user's schedule, such as a DataFrame, as a complete and valid one."""
        missing = [k for k, column in self.COLUMNS.items() if not (k in recorded or column.derived)]
        if missing:
            unseen = all(self.COLUMNS[name].stand_in is not None for name in missing)
            why = "A simulation needs what other choices would have brought. " * unseen
            fix = "Add them."
            if unseen and (sources := [k for k in self.DRAWN_FROM if k not in recorded]):
                fix = f"Import the trials again with {', '.join(sources)}, to have them drawn."
            raise UsageError(f"The schedule lacks the columns {', '.join(missing)}. {why}{fix}")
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
        if column.whole and values.dtype.kind == "f":
            bad |= values != np.floor(values)
        kind = "a whole number" if column.whole else "a number"
        allowed = f"{kind} from {column.low:g} to {column.high:g}"
    refuse(bad, lambda step: f"the schedule has {name}={values[step]}. Use {allowed}.")
    return values.astype(np.int64) if column.whole and values.dtype.kind == "f" else values


def check_task(task: Task) -> None:
    _check_options(task.n_options)
    _check_keys("observation space", task.observation_space.spaces, task.n_options)


def check_script(script: Script, options: int) -> None:
    """Refuse a script whose keys, rewards or actions do not fit the number of options."""
    _check_keys("script", script.seen, options)
    if np.shape(script.rewards)[1:] != (options,):
        shape = np.shape(script.rewards)
        raise UsageError(
            f"The script's rewards have shape {shape}, not (steps, {options}). {declared(options)}"
        )
    best = script.info.get("correct_action")
    if best is not None and not -1 <= best.min() <= best.max() < options:
        raise UsageError(
            f"The script's correct_action must be from 0 to {options - 1}, or -1 for none. "
            f"{declared(options)}"
        )
    if any(fork.action not in range(1, options) for fork in script.forks):
        raise UsageError(f"A Fork's action must be from 1 to {options - 1}. {declared(options)}")


def declared(options: int) -> str:
    """Return the end of an error about the number of options."""
    return f"The task has {options} options. To change that, give `observation_space` options=N."


def _check_options(count: int) -> None:
    if not (isinstance(count, int | np.integer) and 2 <= count <= MAX_OPTIONS):
        raise UsageError(
            f"A question can have 2 to {MAX_OPTIONS} options, not {count!r}. Ask a choice among "
            "more as two questions, such as the row and then the column."
        )


def _check_keys(what: str, keys: Mapping[str, Any], options: int) -> None:
    wanted = observation_keys(options)
    if extra := sorted(key for key in keys if key not in wanted):
        fix = declared(options) if "option" in extra[0] else "Put it in `stimulus`."
        raise UsageError(
            f"The paradigm's {what} has the key {extra[0]!r}, which no agent reads. {fix}"
        )
    if missing := [key for key in wanted if key not in keys]:
        raise UsageError(
            f"The paradigm's {what} lacks {', '.join(missing)}. Add it, as zeros if need be."
        )


def rows(schedule: Schedule) -> Iterator[Any]:
    """Iterate over a schedule's rows in `play`, as named tuples of plain values."""
    columns = [column.tolist() for column in schedule.values()]
    return map(_row_maker(tuple(schedule)), zip(*columns, strict=True))


@lru_cache(64)
def _row_maker(names: tuple[str, ...]) -> Any:
    return partial(tuple.__new__, namedtuple("Row", names, rename=True))  # quicker than `_make`


def outcomes(options: Sequence[ArrayLike] | Array, payoffs: ArrayLike) -> Array:
    """Return `Step.feedback` for the goal `earn`: each option, followed by its payoff."""
    items = np.asarray(options)
    feedback = np.empty((len(items), items.shape[1] + 1), np.float32)  # quicker than stacking
    feedback[:, :-1], feedback[:, -1] = items, payoffs
    return feedback


def name_of(item: int, names: Sequence[str], info: Mapping[str, Any]) -> str:
    """Return the name of item number `item`, for use in `Paradigm.view`.

    If the session is presented as text, `info["names"]` is a seed that shuffles the names. If there
    are more items than names, the names repeat with a number, as in "fox 2".
    """
    lap, place = divmod(item, len(names))
    if "names" in info:
        place = _dealt(len(names), info["names"])[place]
    return f"{names[place]} {lap + 1}" if lap > 0 else names[place]


@lru_cache(4096)
def _dealt(count: int, seed: int) -> list[int]:
    return np.random.default_rng([count, seed]).permutation(count).tolist()


def observation_space(
    stimulus: spaces.Box, option: spaces.Box, feedback: spaces.Box, options: int = 2
) -> spaces.Dict:
    """Return the space of a task whose questions have `options` answers, each like `option`.

    Each Box must admit all zeros.
    """
    _check_options(options)
    answers = dict.fromkeys(option_keys(options), option)
    flags = {key: vector(1) for key in ("asked", "start", "feedback_shown")}
    return spaces.Dict({"stimulus": stimulus, **answers, "feedback": feedback, **flags})


def vector(size: int, low: float = 0.0, high: float = 1.0) -> spaces.Box:
    return spaces.Box(low, high, (size,), np.float32)


def one_hot(items: Array, size: int) -> Array:
    """Return a one-hot row of length `size` for each item; -1 gives zeros."""
    return one_hot_table(size).take(items, axis=0)


@lru_cache(64)
def one_hot_table(size: int) -> Array:
    return np.eye(size + 1, size, dtype=np.float32)


def absent(dtype: np.dtype) -> Any:
    """Return what a column of `info` holds once the session is over."""
    return _ABSENT.get(dtype.kind, -1)
