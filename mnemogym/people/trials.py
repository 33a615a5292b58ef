"""From a table's cells to checked trials in order, for an import and for a hand-made schedule."""

from functools import partial

import numpy as np
import pandas as pd

from mnemogym.envs.paradigm import Column, Paradigm
from mnemogym.errors import UsageError
from mnemogym.people import cells
from mnemogym.people.cells import key
from mnemogym.people.layout import OPTIONAL, Layout, info_columns, stand_in_sources
from mnemogym.runs.trials import MEDIANS, PER_SECOND, SESSION, evident_unit

_TRIAL = Column("Any numbering that rises.")
_BETTER_SIDE = Column("The end of the rating scale that is now better.", -1, 1)
_FLAG = Column("0 or 1.", 0, 1)


class Label(Column):
    """A lab's column that names things in its own words or numbers."""


class Flag(Column):
    """A lab's column of 1 or 0, in which an empty cell or a negative number is none: -1."""


class Seconds(Column):
    """A lab's further column of response times."""


def read_trials(
    ours: pd.DataFrame, paradigm: Paradigm, layout: Layout, notes: list[str]
) -> pd.DataFrame:
    """Return the trials in order, from the cells of our columns. Assumptions go into `notes`.

    The trials have a column `_session`, which rises with each condition and participant.
    """
    # A row that is no trial, such as one of totals, shows best in its condition.
    names = dict.fromkeys([*SESSION, *sorted(ours, key=lambda name: (name != "trial", name))])
    trials = pd.DataFrame(
        {name: read_column(ours[name], paradigm, layout, notes) for name in names}
    )
    _check_labels(trials["participant"])
    if layout.between:
        trials["participant"] = trials["condition"] + "/" + trials["participant"]
    return in_order(trials, paradigm, notes)


def per_second(trials: pd.DataFrame, unit: str | None, notes: list[str]) -> int:
    """Return what the response times must be divided by, to give seconds."""
    if unit or "response_time" not in trials:
        return PER_SECOND[unit or "s"]
    times = trials["response_time"].to_numpy()
    if not (unit := evident_unit(times)):
        raise UsageError(
            f"The median response time is {np.median(times[times > 0]):,g}, which leaves its unit "
            "open. Give `time_unit=`: s or ms."
        )
    # A held key can give a whole session of 15 ms, so only a gross difference is another unit.
    odd = times >= MEDIANS["ms"][0] if unit == "s" else (times > 0) & (times < 5)
    if odd.any():
        session = trials["_session"].to_numpy()
        counts, measured = np.bincount(session, odd), np.bincount(session, times > 0)
        cells.refuse(
            pd.Series(odd & ((counts > 0.9 * measured) & (counts > 1))[session], trials.index),
            f"begins a session whose response times are not in {unit}, as most are. Convert them "
            "to one unit, or give `time_unit=` if they have one.",
        )
    if unit == "ms":
        notes.append("Response times are read as milliseconds, and stored in seconds.")
    return PER_SECOND[unit]


def read_column(
    column: pd.Series, paradigm: Paradigm, layout: Layout, notes: list[str]
) -> pd.Series:
    name = str(column.name)
    recode, argument = layout.recode.get(name, {}), "recode"
    if name == "condition" and layout.conditions:
        recode, argument = {**recode, **layout.conditions}, "conditions"
    column = cells.recoded(column, recode, name == "participant", argument, notes)
    convert = partial(cells.convert, column)
    if name == "participant":
        return convert(cells.label)
    if name == "condition":
        return convert(partial(cells.choice, choices=paradigm.conditions(), fix="`conditions=`"))
    if name == "phase":
        return convert(partial(_phase, known=paradigm.COLUMNS["phase"].choices))
    if name == "rating":
        return _rating(column, *layout.rating_scale)
    if name == "correct_action":
        return convert(partial(cells.number, column=_BETTER_SIDE, blank=-1)).astype(np.int64)
    if isinstance(paradigm.COLUMNS.get(name), Label):
        return convert(cells.thing)
    if isinstance(paradigm.COLUMNS.get(name), Flag):
        flags = convert(lambda cell: cells.number(cell, _FLAG, -1) if cells.thing(cell) else -1)
        return flags.astype(np.int64)
    if name == "response_time" or isinstance(paradigm.COLUMNS.get(name), Seconds):
        times, other = cells.measurements(column)
        if other.any():
            notes.append(
                f"Response times that are no plain number, and are left empty: {other.sum():,}, "
                f"the first in row {cells.place(other.idxmax())}."
            )
        return times
    if name == "action":
        actions = Column("", 0, paradigm.task().n_options - 1)
        return convert(partial(cells.number, column=actions, blank=np.nan)).astype(float)
    if name in OPTIONAL:
        blank = None if name == "asked" else np.nan
        return convert(partial(cells.number, column=_FLAG, blank=blank)).astype(float)
    if name not in paradigm.COLUMNS and (unseen := stand_in_sources(paradigm).get(name)):
        return _outcome(column, unseen)
    if name not in paradigm.COLUMNS and name in info_columns(paradigm):
        return convert(str.strip)  # only the replay tells what kind of value it holds
    ours = _TRIAL if name == "trial" else paradigm.COLUMNS[name]
    if ours.choices:
        return convert(partial(cells.choice, choices=ours.choices))
    values = convert(partial(cells.number, column=ours, blank=-1 if ours.low == -1 else None))
    return values.astype(np.int64 if ours.whole else float)


def _outcome(column: pd.Series, unseen: Column) -> pd.Series:
    """Read what followed each choice. It is missing where nothing did."""
    if unseen.choices:
        given = column[~cells.blank(column)]
        labels = cells.convert(given, partial(cells.choice, choices=unseen.choices))
        return labels.reindex(column.index)
    blank = -1 if unseen.low == -1 and column.name != "reward" else np.nan
    return cells.convert(column, partial(cells.number, column=unseen, blank=blank)).astype(float)


def _phase(cell: str, known: tuple[str, ...]) -> str:
    """Return one of the paradigm's phases, or else the lab's own word for a part of training."""
    if known == ("test",) and key(cell) != "test":
        raise cells.Unfit(
            ". This experiment has only the phase test, and every row counts. Leave out practice "
            "with `exclude=`, and translate your word for the other trials with `recode=`."
        )
    if not key(cell):
        raise cells.Unfit(". Write test, or any other word for training.")
    return next((name for name in known if key(name) == key(cell)), key(cell))


def _rating(column: pd.Series, first: float, last: float) -> pd.Series:
    if first == last or not np.isfinite(last - first):
        raise UsageError("`rating_scale=` needs two different numbers, such as 0 and 100.")

    scale = Column("", min(first, last), max(first, last), whole=False)

    def read(cell: str) -> float:
        try:
            return cells.number(cell, scale, np.nan)
        except cells.Unfit as fault:
            raise cells.Unfit(f"{fault} For another scale, give `rating_scale=`.") from None

    return (cells.convert(column, read).astype(float) - first) / (last - first)


def _check_labels(labels: pd.Series) -> None:
    spellings: dict[str, str] = {}
    for label in labels.unique():
        if (other := spellings.setdefault(cells.plain(label).rstrip("."), label)) != label:
            cells.refuse(
                labels == label,
                f"has participant {label!r}, and earlier rows have {other!r}. Spell them alike "
                "if they are one person, and more differently if they are two.",
            )


def in_order(trials: pd.DataFrame, paradigm: Paradigm, notes: list[str]) -> pd.DataFrame:
    """Sort rows by session and trial, refusing a trial that comes twice. It adds `_session`."""
    if "trial" not in trials:
        files = trials.index.get_level_values(0)
        trials = trials.assign(trial=trials.groupby([files, *SESSION]).cumcount())
        notes.append("The table has no column trial, so trials are numbered in the rows' order.")
    trials = trials.assign(_session=trials.groupby(SESSION).ngroup())
    if "phase" in trials and _restarts(trials):
        _check_unique(trials, ["_session", "phase", "trial"])
        trials = _count_on(trials, paradigm.COLUMNS["phase"].choices)
        notes.append("Trial numbers restart in each phase, so the phases take their usual order.")
    trials = trials.iloc[np.lexsort((trials["trial"], trials["_session"]))]
    if not (np.diff(trials["_session"]) | np.diff(trials["trial"])).all():
        _check_unique(trials, ["_session", "trial"])
    return trials


def _restarts(trials: pd.DataFrame) -> bool:
    """Whether the numbering begins anew in each phase of every session."""
    starts = trials.groupby(["_session", "phase"])["trial"].min()
    return starts.nunique() == 1 and starts.groupby(level="_session").size().max() > 1


def _count_on(trials: pd.DataFrame, phases: tuple[str, ...]) -> pd.DataFrame:
    """Number each phase's trials on from those of the phase before it."""
    own = sorted(set(trials["phase"].unique()) - set(phases))
    if own and trials["phase"].nunique() > 2:
        raise UsageError(
            f"Trial numbers restart in each phase, and the place of the phase {own[0]!r} is "
            "unknown. Number the trials through the whole session, or have them numbered in the "
            "rows' order, by giving trial an empty heading in `columns=`."
        )
    place = trials["phase"].map({name: i for i, name in enumerate([*own, *phases])})
    trials = trials.assign(_place=place).sort_values(["_session", "_place", "trial"])
    count = trials.groupby("_session").cumcount() + trials["trial"].min()
    return trials.assign(trial=count).drop(columns="_place")


def _check_unique(trials: pd.DataFrame, columns: list[str]) -> None:
    again = trials.duplicated(columns)
    if again.any():
        twin = trials.iloc[int(again.argmax())]
        first = (trials[columns] == twin[columns]).all(axis=1).idxmax()
        cells.refuse(
            again,
            f"is a duplicate of row {cells.place(first)}: trial {twin['trial']} of participant "
            f"{twin['participant']!r} in {twin['condition']}. Delete one, number the trials "
            "through the whole session, or tell the sessions apart in the column participant.",
        )
