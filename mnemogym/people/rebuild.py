"""Reconstructing each participant's schedule, phases and correct answers from a table."""

from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cache, partial
from typing import TypeVar

import numpy as np
import pandas as pd

from mnemogym.envs.paradigm import MAX_STEPS, Column, Paradigm, Schedule
from mnemogym.envs.sessions import lay_out
from mnemogym.errors import NoColumnError, StepError, UsageError
from mnemogym.interface import Array
from mnemogym.people import cells
from mnemogym.people.cells import place, refuse
from mnemogym.people.layout import info_columns, stand_in_sources
from mnemogym.people.session import follow, rated
from mnemogym.runs.trials import SESSION

T = TypeVar("T")
_TOGETHER = 100_000  # steps, of the sessions that are followed side by side


@dataclass(frozen=True)
class Rebuilt:
    """The rows of a run, one for each of the trials.

    Attributes:
        unfit: Why no model can be fitted to them, if none can.
        stand_ins: The columns that the table lacked, and that hold stand-ins.
        ended: The `_session` numbers that an adaptive paradigm ended itself, as at a criterion.
    """

    table: pd.DataFrame
    unfit: str
    stand_ins: Sequence[str] = ()
    ended: Sequence[int] = ()


@dataclass(frozen=True)
class SessionRows:
    """One person's rows of the sorted trials."""

    condition: str
    participant: str
    rows: slice

    def __str__(self) -> str:
        return f"participant {self.participant!r} in {self.condition}"

    def checked(self, check: Callable[[Schedule], T], columns: Schedule, index: pd.Index) -> T:
        """Give `check` this session's part of the columns. A refusal then names the file's row."""
        try:
            return check({name: values[self.rows] for name, values in columns.items()})
        except StepError as error:
            row = place(index[self.rows.start + error.step])
            raise UsageError(f"Row {row}, of {self}: {error.problem}") from error
        except UsageError as error:
            raise UsageError(f"The rows of {self}: {error}") from error


def rebuild(trials: pd.DataFrame, paradigm: Paradigm, notes: list[str]) -> Rebuilt:
    """Complete the trials that `read_trials` returned."""
    stimuli = [name for name, column in paradigm.COLUMNS.items() if not column.derived]
    if "rating" in trials and "action" not in trials:
        rating = trials["rating"]
        trials = trials.assign(action=(rating > 0.5).astype(float).where(rating.notna()))
    if "phase" in trials:
        trials = trials.assign(phase=_phases(trials, paradigm, notes))
    elif len(phases := paradigm.COLUMNS["phase"].choices) == 1:
        trials = trials.assign(phase=phases[0])
    trials = counted_on(trials, paradigm, notes)
    stand_ins = _stand_ins(trials, paradigm)
    lacking = [
        source if isinstance(source := paradigm.COLUMNS[name].stand_in, str) else name
        for name in stimuli
        if name not in trials and name not in stand_ins
    ]
    lacking = [*dict.fromkeys(lacking), *["action"] * ("action" not in trials)]
    if not lacking:
        if stand_ins:
            unseen = [name for name in paradigm.DRAWN_FROM if name not in trials] or stand_ins
            notes.append(
                f"The table lacks {', '.join(unseen)}, which people did not see. A likelihood "
                "needs no such column, but no model can be simulated on these schedules, and only "
                "a column correct tells which answers were right."
            )
        rebuilt = _from_schedules(trials.assign(**stand_ins), paradigm, list(stand_ins))
    elif "phase" in trials and ("correct" in trials or "rating" in trials):
        unfit = f"The table has no column {', '.join(lacking)}."
        if unchecked := list(trials.filter(info_columns(paradigm))):
            notes.append(f"Left out, as no replay can check them: {', '.join(unchecked)}.")
        rebuilt = Rebuilt(_as_recorded(trials.drop(columns=unchecked), paradigm), unfit)
    else:
        short = [name for name in ("phase", "correct") if name not in trials]
        raise NoColumnError(
            f"The table has no column {' or '.join(short)}. Add {'them' if short[1:] else 'it'}, "
            f"or else {', '.join(lacking)}. If it has them under other headings, give those with "
            "`columns=`."
        )
    return replace(rebuilt, table=rated(rebuilt.table)) if "rating" in trials else rebuilt


def _stand_ins(trials: pd.DataFrame, paradigm: Paradigm) -> Schedule:
    """Return what replaces the columns that people never saw, such as what other options paid."""
    if "action" not in trials:
        return {}
    for name, column in stand_in_sources(paradigm).items():
        if name in trials:
            refuse(
                trials[name].isna() & trials["action"].notna(),
                f"has an action and no {name}. Fill it in, or translate empty cells with "
                "`recode=`.",
            )
            if column.choices:
                trials = trials.assign(**{name: trials[name].fillna(column.choices[0])})
    return paradigm.stand_ins(trials)


def sessions(trials: pd.DataFrame) -> list[SessionRows]:
    starts = np.flatnonzero(np.diff(trials["_session"], prepend=-1)).tolist()
    names = trials[SESSION].iloc[starts].to_numpy()
    return [
        SessionRows(condition, participant, slice(start, end))
        for (condition, participant), start, end in zip(
            names, starts, [*starts[1:], len(trials)], strict=True
        )
    ]


def schedule_columns(trials: pd.DataFrame, paradigm: Paradigm) -> Schedule:
    return {name: _array(trials[name]) for name in paradigm.COLUMNS if name in trials}


@cache
def usual_session(paradigm: Paradigm) -> pd.DataFrame:
    """Return a session as the paradigm itself lays it out."""
    script = lay_out(paradigm, paradigm.draw(np.random.default_rng(0)))
    flags = {name: script.seen[name] > 0 for name in ("asked", "feedback_shown")}
    return pd.DataFrame({**script.info, **flags})


@cache
def usual_counts(paradigm: Paradigm) -> tuple[int, int] | None:
    """Return the default numbers of all trials and test trials, if counting must find the test."""
    usual = usual_session(paradigm)
    if paradigm.responds or usual["asked"].equals(usual["phase"] == "test"):
        return None
    return _counts({name: usual[name].to_numpy() for name in usual}, paradigm)


def _counts(schedule: Mapping[str, Array], paradigm: Paradigm) -> tuple[int, int]:
    tested = schedule["phase"] == "test"
    if paradigm.TRIAL_COLUMN:
        tested = tested[np.unique(schedule[paradigm.TRIAL_COLUMN], return_index=True)[1]]
    return len(tested), int(tested.sum())


def _phases(trials: pd.DataFrame, paradigm: Paradigm, notes: list[str]) -> pd.Series:
    """Replace a lab's own words for training with the paradigm's."""
    known, usual = paradigm.COLUMNS["phase"].choices, usual_session(paradigm)
    own = sorted(set(trials["phase"].unique()) - set(known))
    training = usual[usual["phase"] != "test"]
    if not own or training.empty:
        return trials["phase"]
    notes.append(f"Phases counted as training: {', '.join(own[:10])}.")
    questioning = next(iter(training["phase"][training["asked"]]), training["phase"].iloc[0])
    answered = trials.filter(["action", "correct"]).notna().any(axis=1)
    ours = np.where(answered, questioning, training["phase"].iloc[0])
    return trials["phase"].where(trials["phase"].isin(known), ours)


def counted_on(trials: pd.DataFrame, paradigm: Paradigm, notes: list[str]) -> pd.DataFrame:
    """Renumber multi-step trials to keep rising, where their numbers restart within a session."""
    if not (name := paradigm.TRIAL_COLUMN) or name not in trials:
        return trials
    numbers, session = trials[name], trials["_session"]
    rise = numbers.groupby(session).diff()
    new_phase = trials["phase"] != trials["phase"].shift() if "phase" in trials else False
    again = (rise < 0) | ((rise == 0) & new_phase)
    if not again.any():
        return trials
    refuse(
        again & ~(new_phase | (numbers == numbers.min())),
        f"has a lower {name} than the row before it. Number each {name} in the order shown.",
    )
    notes.append(f"The numbers in {name} start again within a session, and are renumbered to rise.")
    added = (1 - rise).where(again, 0).groupby(session).cumsum().astype(np.int64)
    return trials.assign(**{name: numbers + added})


def _as_recorded(trials: pd.DataFrame, paradigm: Paradigm) -> pd.DataFrame:
    """Score the trials from the table's columns, without replaying the sessions."""
    parts, unscored = [], "rating" in trials and "correct_action" not in trials
    for condition, rows in trials.groupby("condition", sort=False):
        try:
            known = replace(paradigm, condition=condition).infer(schedule_columns(rows, paradigm))
        except UsageError:
            if unscored:
                raise
            known = {}  # the table has its own scores
        wanted = ("asked", "correct_action") if unscored else ("asked",)
        parts.append(rows.assign(**{k: known[k] for k in wanted if k in known and k not in rows}))
    table = pd.concat(parts)
    if "asked" not in table:
        usual = usual_session(paradigm)
        answered = table.filter(["action", "correct"]).notna().any(axis=1)
        table["asked"] = answered | table["phase"].isin(usual["phase"][usual["asked"]])
    asked = table["asked"] = table["asked"] > 0
    if "rating" in table:
        if "correct_action" not in table:
            raise UsageError("Ratings need a column correct_action: the better end of the scale.")
        best = table["correct_action"].where(asked, -1)
        right = (table["action"] == best).astype(float).where(best >= 0)
        if "correct" in table:
            refuse(
                ((table["correct"] - right).abs() > 0) & ((table["rating"] - 0.5).abs() > 0),
                "has a value of correct that its rating contradicts. Add a column correct_action "
                "with the better end of the scale, or give correct an empty heading in `columns=`.",
            )
        return table.assign(correct_action=best, correct=right)
    if "action" in table:
        missed = asked & table["action"].isna()
        refuse(missed & (table["correct"] == 1), "has no action, and yet is correct. Fix either.")
        table["correct"] = table["correct"].mask(missed, 0.0)
    return table


def _from_schedules(trials: pd.DataFrame, paradigm: Paradigm, stand_ins: list[str]) -> Rebuilt:
    given = schedule_columns(trials, paradigm)
    everyone = sessions(trials)
    columns, lengths = _followed(everyone, paradigm, given, trials)
    ended = _ended(everyone, lengths, columns["asked"], trials) if paradigm.responds else []
    for name in trials.filter(info_columns(paradigm)):
        _check_info(trials[name], columns[name])
    if stand_ins:  # the paradigm judged the answers by values that are made up
        columns["correct_action"] = np.full(len(trials), -1)
        columns["correct"] = np.asarray(trials.get("correct", np.full(len(trials), np.nan)))
    for name, values in given.items():
        if (odd := np.flatnonzero(columns[name] != values)).size:
            who = next(session for session in everyone if odd[0] < session.rows.stop)
            raise UsageError(
                f"Row {place(trials.index[odd[0]])} has {name} {values[odd[0]]}, but the earlier "
                f"choices of {who} make it {columns[name][odd[0]]}. Correct the row, or those "
                "choices."
            )
    usual, unfit = usual_session(paradigm), ""
    derived = [name for name in paradigm.COLUMNS if name in columns and name not in given]
    unknown = [name for name in derived if np.all(columns[name] == -1)]
    only_asked = [session for session in everyone if columns["asked"][session.rows].all()]
    if only_asked and (usual["feedback_shown"] & ~usual["asked"]).any():
        unfit = (
            f"Participant {only_asked[0].participant!r} has only rows with a question, and a model "
            "also needs the rows that they merely watched."
        )
        unknown += [name for name in derived if paradigm.COLUMNS[name].counted]
    columns = {name: values for name, values in columns.items() if name not in unknown}
    kept = trials.filter([*SESSION, "_session", "trial", "rating", "response_time"])
    # The table's own labels are the same, and pandas is slow to take in NumPy's strings.
    labels = {name: trials[name].array for name in given if given[name].dtype.kind == "U"}
    table = kept.assign(**columns | labels)
    if "correct" in trials and "rating" not in trials:
        refuse(
            (table["correct"] - trials["correct"]).abs() > 0,
            "has a value of correct that its stimulus and action contradict. Check which response "
            f"is action 1{', and your design in `options=`' * paradigm.responds}, or give correct "
            "an empty heading in `columns=`.",
        )
    if not unfit and not all(
        _is_valid(columns[k], paradigm.COLUMNS[k]) for k in columns.keys() & derived
    ):
        try:  # as a fit will: what was worked out must be valid too
            for session in everyone:
                session.checked(_in(paradigm, session.condition).checked, columns, trials.index)
        except UsageError as error:
            unfit = str(error)
    return Rebuilt(table, unfit, stand_ins, ended)


def _check_info(recorded: pd.Series, replayed: Array) -> None:
    """Refuse a recorded state, such as a staircase's level, that the replay contradicts."""
    if replayed.dtype.kind == "U":
        ours = cells.convert(pd.Series(replayed, recorded.index), cells.key)
        odd = (cells.convert(recorded, cells.key) != ours).to_numpy()
    else:
        column = Column("", 0, 1) if replayed.dtype.kind == "b" else Column("", whole=False)
        values = cells.convert(recorded, partial(cells.number, column=column, blank=np.nan))
        # A lab may have rounded them.
        digits = next((n for n in range(6) if values.round(n).equals(values)), 6)
        odd = ~np.isclose(values.to_numpy(float), replayed, rtol=1e-6, atol=0.501 / 10**digits)
    if (odd := odd & ~cells.blank(recorded)).any():
        t, name = odd.argmax(), recorded.name
        raise UsageError(
            f"Row {place(recorded.index[t])} has {name} {recorded.iloc[t]}, but a replay of the "
            f"choices makes it {replayed[t]}. Describe your design with `options=`, or translate "
            f"the values with `recode=`. If your {name} means something else, give it an empty "
            "heading in `columns=`."
        )


def _is_valid(values: Array, column: Column) -> bool:
    if column.choices:
        return bool(np.isin(values, column.choices).all())
    return bool(column.low <= values.min() and values.max() <= column.high)


def _ended(
    everyone: list[SessionRows], lengths: Mapping[int, int], asked: Array, trials: pd.DataFrame
) -> list[int]:
    """Return the sessions that the paradigm itself ended, and refuse impossible rows."""
    fix = "Describe your design with `options=`, and check the actions and that no row is missing."
    ended, numbers = [], trials["_session"].to_numpy()
    for session in everyone:
        end = session.rows.start + lengths[session.rows.start]
        if end < session.rows.stop:
            raise UsageError(
                f"Row {place(trials.index[end])} comes after the choices of {session} have ended "
                f"the session. {fix}"
            )
        if end == session.rows.stop:
            ended.append(int(numbers[end - 1]))
    # A simulated run has an action on every step, and says which of them were asked for.
    meant = trials["asked"] > 0 if "asked" in trials else True
    chosen = (trials["action"] > 0) & meant
    refuse(chosen & ~asked, f"has an action on a step that asks nothing. {fix}")
    return ended


def _array(column: pd.Series) -> Array:
    if pd.api.types.is_numeric_dtype(column):
        return column.to_numpy()
    codes, labels = column.factorize()
    return np.array(labels, str).take(codes)


@cache
def _in(paradigm: Paradigm, condition: str) -> Paradigm:
    return replace(paradigm, condition=condition)


def _followed(
    everyone: list[SessionRows], design: Paradigm, given: Schedule, trials: pd.DataFrame
) -> tuple[dict[str, Array], dict[int, int]]:
    """Return the sessions' columns in the order of the trials, and their lengths by first row."""
    alike = defaultdict(list)
    for session in everyone:
        alike[session.condition, session.rows.stop - session.rows.start].append(session)
    actions, parts, order = trials["action"].to_numpy(), [], []
    lengths: dict[int, int] = {}
    for (condition, steps), group in alike.items():
        paradigm = _in(design, condition)
        if steps > MAX_STEPS:
            raise UsageError(
                f"The session of {group[0]} has {steps:,} rows, and the limit is {MAX_STEPS:,}. "
                "Check the column participant."
            )
        size = max(1, _TOGETHER // steps)
        for batch in (group[start : start + size] for start in range(0, len(group), size)):
            recorded = [partial(_recorded, paradigm, actions[each.rows]) for each in batch]
            schedules = [
                each.checked(check, given, trials.index)
                for each, check in zip(batch, recorded, strict=True)
            ]
            if "phase" not in given:
                for session, schedule in zip(batch, schedules, strict=True):
                    _check_countable(session, paradigm, schedule)
            rows = np.add.outer([session.rows.start for session in batch], np.arange(steps))
            columns, lasted = follow(paradigm, schedules, actions[rows])
            lengths.update(zip(rows[:, 0].tolist(), lasted.tolist(), strict=True))
            parts.append(columns)
            order.append(rows.ravel())
    back = np.concatenate(order).argsort(kind="stable") if len(alike) > 1 else slice(None)
    columns = {name: np.concatenate([p[name].ravel() for p in parts])[back] for name in parts[0]}
    return columns, lengths


def _recorded(paradigm: Paradigm, actions: Array, given: Schedule) -> Schedule:
    schedule = paradigm.complete(given)  # the cells are checked already
    try:
        paradigm.check_recorded(schedule, actions)
    except StepError as error:
        way = "If your design really differs, import it as a variant that overrides check_recorded."
        raise StepError(error.step, f"{error.problem} {way}") from None
    return schedule


def _check_countable(session: SessionRows, paradigm: Paradigm, schedule: Schedule) -> None:
    found, expected = _counts(schedule, paradigm), usual_counts(paradigm)
    if expected and found != expected:
        raise UsageError(
            f"By counting, {session} has {found[0]:,} trials with {found[1]:,} in the test, and a "
            f"session has {expected[0]:,} with {expected[1]:,}. Add a column phase, describe your "
            "design with `options=`, or leave out unfinished sessions with `exclude_dropouts=`."
        )
