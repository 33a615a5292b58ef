"""What a lab's table calls things, and the checked, sorted trials that follow from it."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from mnemogym.envs.paradigm import Column, Paradigm
from mnemogym.errors import UsageError, unknown
from mnemogym.people import cells
from mnemogym.people.cells import key, listing

SESSION = ["condition", "participant"]
_TRIAL = Column("Any numbering that rises.")
_BETTER_SIDE = Column("The end of the rating scale that is now better.", -1, 1)
_FLAG = Column("0 or 1.", 0, 1)
_OPTIONAL = ("action", "correct", "asked", "response_time")


@dataclass(frozen=True)
class Layout:
    """How a table differs from our names and values. `mnemogym.import_trials` has the details."""

    columns: Mapping[str, str] = field(default_factory=dict)
    conditions: Mapping[Any, str] = field(default_factory=dict)
    recode: Mapping[str, Mapping[Any, Any]] = field(default_factory=dict)
    constant: Mapping[str, Any] = field(default_factory=dict)
    where: Mapping[str, Sequence[Any]] = field(default_factory=dict)
    exclude: Mapping[str, Sequence[Any]] = field(default_factory=dict)
    keep: Sequence[str] = ()
    name: str | None = None
    rating_scale: tuple[float, float] = (0.0, 1.0)
    between: bool = False
    exclude_dropouts: bool = False
    encoding: str | None = None
    sheet: str | None = None

    @property
    def name_fields(self) -> list[str]:
        return re.findall(r"\{([^{}]+)\}", self.name or "")

    def headings(self, paradigm: Paradigm) -> dict[str, str]:
        """Return the key of the heading under which each of our columns is looked for."""
        names = [*SESSION, "trial", *paradigm.COLUMNS, *_OPTIONAL]
        if paradigm.RATED:
            names += ["rating", "correct_action"]
        for name in (*self.columns, *self.recode, *self.constant):
            if name not in names:
                raise unknown("column", name, names)
        for condition in self.conditions.values():
            if condition not in paradigm.conditions():
                raise unknown("condition", condition, paradigm.conditions())
        given = {name: key(heading) for name, heading in self.columns.items() if heading}
        free = [n for n in names if n not in self.columns and key(n) not in given.values()]
        return {name: key(name) for name in free} | given

    def wanted(self, paradigm: Paradigm) -> set[str]:
        """Return the keys of all the headings that are read."""
        headings = self.headings(paradigm)
        filtered = [name for name in (*self.where, *self.exclude) if name not in headings]
        exported = ["p_action_1"] if headings.get("rating") == "rating" else []
        return {*headings.values(), *map(key, (*filtered, *self.keep, *exported))}


def read_trials(
    table: pd.DataFrame, paradigm: Paradigm, layout: Layout, notes: list[str]
) -> tuple[pd.DataFrame, pd.DataFrame]:
    """Return the trials in order, and the covariates of their rows. Assumptions go into `notes`.

    The trials have a column `_session`, which rises with each condition and participant.

    Args:
        table: Cells of any type, headed by the `key` of each heading.
    """
    headings = layout.headings(paradigm)
    if headings.get("rating") == "rating" and "rating" not in table:
        headings["rating"] = key("p_action_1")  # as an export calls it
    table = _filtered(table, headings, layout, notes)
    ours = {name: table[old].rename(name) for name, old in headings.items() if old in table}
    for name, value in layout.constant.items():
        if name in ours:
            raise UsageError(
                f"The table has a {name} column. Translate its values, with "
                f"`{'conditions' if name == 'condition' else 'recode'}=`, or leave it out by "
                "giving it an empty heading in `columns=`."
            )
        ours[name] = pd.Series(value, table.index, name=name)
    named = [name for name, heading in layout.columns.items() if heading]
    for name in (*named, "participant", "condition", *layout.recode):
        if name not in ours:
            raise UsageError(
                f"The table has no column {layout.columns.get(name) or name}. Give the heading of "
                f"{name} with `columns=`, take it from the files' names with `name=`, or set it "
                "with `constant=`."
            )
    # A row that is no trial, such as one of totals, shows best in its condition.
    names = dict.fromkeys([*SESSION, *sorted(ours, key=lambda name: (name != "trial", name))])
    trials = pd.DataFrame(
        {name: read_column(ours[name], paradigm, layout, notes) for name in names}
    )
    _check_labels(trials["participant"])
    if layout.between:
        trials["participant"] = trials["condition"] + "/" + trials["participant"]
    if "trial" not in trials:
        files = trials.index.get_level_values(0)
        trials["trial"] = trials.groupby([files, *SESSION]).cumcount()
        notes.append("The table has no column trial, so trials are numbered in the rows' order.")
    own = [name for name in layout.name_fields if key(name) not in headings.values()]
    covariates = {
        name: cells.covariate(_column(table, name, key(name), "keep"))
        for name in (*own, *layout.keep)
    }
    trials = _in_order(trials.assign(_row=np.arange(len(trials))), paradigm)
    return trials.drop(columns="_row"), pd.DataFrame(covariates, table.index).iloc[trials["_row"]]


def _column(table: pd.DataFrame, name: str, heading: str, argument: str) -> pd.Series:
    if heading not in table:
        raise UsageError(f"The table has no column {name}, which `{argument}=` names.")
    return table[heading].rename(name)


def _filtered(
    table: pd.DataFrame, headings: Mapping[str, str], layout: Layout, notes: list[str]
) -> pd.DataFrame:
    kept = np.ones(len(table), bool)
    for argument, filters in (("where", layout.where), ("exclude", layout.exclude)):
        for name, values in filters.items():
            heading = headings.get(name, key(name))
            column = _column(table, name, heading, argument)
            marks = dict.fromkeys(values, "\0")
            labels = heading == headings.get("participant")
            named = _replaced(column, marks, labels, argument, notes) == "\0"
            kept &= (named == (argument == "where")).to_numpy()
    if not kept.any():
        raise UsageError("No row is left by `where=` and `exclude=` together. Loosen either.")
    if kept.all():
        return table
    notes.append(f"Rows filtered out: {(~kept).sum():,} of {len(kept):,}.")
    if headings.get("participant") in table:
        who = table[headings["participant"]]
        everyone, left = ({*map(cells.as_text, rows.unique())} for rows in (who, who[kept]))
        if gone := sorted(everyone - left - {""}):
            notes.append(f"Participants with no row left: {cells.listing(gone)}.")
    return table[kept]


def _replaced(
    column: pd.Series, new: Mapping[Any, Any], labels: bool, argument: str, notes: list[str]
) -> pd.Series:
    """Replace values that a user named, and say which of them the column never has."""
    if not new:
        return column
    changed, unused = cells.replaced(column, new, labels)
    never = f"`{argument}=` names {listing(unused)}, which no cell of {column.name} has."
    if len(unused) == len(new):
        held = listing(dict.fromkeys(map(cells.as_text, column.unique())), 10)
        raise UsageError(f"{never} It holds {held}.")
    if unused:
        notes.append(never)
    return changed


def read_column(
    column: pd.Series, paradigm: Paradigm, layout: Layout, notes: list[str]
) -> pd.Series:
    name = str(column.name)
    recode, argument = layout.recode.get(name, {}), "recode"
    if name == "condition" and layout.conditions:
        recode, argument = {**recode, **layout.conditions}, "conditions"
    column = _replaced(column, recode, name == "participant", argument, notes)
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
    if name == "response_time":
        times, other = cells.measurements(column)
        if other.any():
            notes.append(
                f"Response times that are no plain number, and are left empty: {other.sum():,}, "
                f"the first in row {cells.place(other.idxmax())}."
            )
        return times
    if name in _OPTIONAL:
        blank = None if name == "asked" else np.nan
        return convert(partial(cells.number, column=_FLAG, blank=blank)).astype(float)
    ours = _TRIAL if name == "trial" else paradigm.COLUMNS[name]
    if ours.choices:
        return convert(partial(cells.choice, choices=ours.choices))
    values = convert(partial(cells.number, column=ours, blank=-1 if ours.low == -1 else None))
    return values.astype(np.int64 if ours.whole else float)


def _phase(cell: str, known: tuple[str, ...]) -> str:
    """Return one of the paradigm's phases, or else the lab's own word for a part of training."""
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


def _in_order(trials: pd.DataFrame, paradigm: Paradigm) -> pd.DataFrame:
    trials = trials.assign(_session=trials.groupby(SESSION).ngroup())
    if "phase" in trials and _restarts(trials):
        _check_unique(trials, ["_session", "phase", "trial"])
        trials = _count_on(trials, paradigm.COLUMNS["phase"].choices)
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
            f"{twin['participant']!r} in {twin['condition']}. Delete one, or number the trials "
            "through the whole session.",
        )
