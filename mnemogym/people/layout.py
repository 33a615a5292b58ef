"""What a lab's table calls things, and the checked, sorted trials that follow from it."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd

from mnemogym.envs.paradigm import Column, Paradigm
from mnemogym.errors import UsageError, unknown
from mnemogym.people import cells
from mnemogym.people.sheet import key, read_sheet

SESSION = ["condition", "participant"]
_TRIAL = Column("Any numbering that rises.")
_BETTER_SIDE = Column("The end of the rating scale that is now better.", -1, 1)
_OPTIONAL = {
    "action": Column("The response; empty if it was missed.", 0, 1),
    "correct": Column("Whether it was right; empty where no answer is better.", 0, 1),
    "asked": Column("0 on a row without a question.", 0, 1),
    "response_time": Column("In any unit.", whole=False),
}


@dataclass(frozen=True)
class Layout:
    """How a table differs from our names and values.

    Attributes:
        columns: The table's heading for each of our columns. An empty one leaves the column out.
        conditions: Our condition for each of the table's labels.
        condition: The condition of every row, for a table without that column.
        recode: By column, our value for each of the table's.
        rating_scale: The ratings that mean a sure action 0 and a sure action 1.
        between: Whether one label in two conditions stands for two people.
        encoding: Of a text file that is not in UTF-8, UTF-16 or Windows-1252.
        sheet: Of a workbook in which several look like tables of trials.
    """

    columns: Mapping[str, str] = field(default_factory=dict)
    conditions: Mapping[str, str] = field(default_factory=dict)
    condition: str | None = None
    recode: Mapping[str, Mapping[str, str]] = field(default_factory=dict)
    rating_scale: tuple[float, float] = (0.0, 1.0)
    between: bool = False
    encoding: str | None = None
    sheet: str | None = None


def read_trials(path: Path, paradigm: Paradigm, layout: Layout) -> tuple[pd.DataFrame, list[str]]:
    """Return the trials in order, indexed by their rows in the file, and notes on the file."""
    sheet = read_sheet(path, _headings(paradigm, layout), layout.encoding, layout.sheet)
    text = sheet.cells
    if layout.condition is not None:
        if "condition" in text:
            raise UsageError("The table has a condition column. Write --condition LABEL=NAME.")
        text = text.assign(condition=layout.condition)
    named = [name for name, heading in layout.columns.items() if heading]
    for name in (*named, "participant", "condition", "trial", *layout.recode):
        if name not in text:
            missing = (
                f"The table has no column {layout.columns.get(name) or name}. Add it, or say which "
                f"it is with --column {name}=HEADING."
            )
            raise UsageError(" ".join([missing, *sheet.notes]))
    # A row that is no trial, such as one of totals, shows best in its condition.
    names = dict.fromkeys([*SESSION, "trial", *sorted(text)])
    trials = pd.DataFrame({name: _values(text[name], paradigm, layout) for name in names})
    _check_labels(trials["participant"])
    if layout.between:
        trials["participant"] = trials["condition"] + "/" + trials["participant"]
    return _in_order(trials, paradigm), sheet.notes


def _headings(paradigm: Paradigm, layout: Layout) -> dict[str, str]:
    names = [*SESSION, "trial", *paradigm.COLUMNS, *_OPTIONAL]
    aliases = {}
    if paradigm.RATED:
        names += ["rating", "correct_action"]
        aliases = {"p_action_1": "rating"}  # as an export calls it
    for name in (*layout.columns, *layout.recode):
        if name not in names:
            raise unknown("column", name, names)
    for condition in (*layout.conditions.values(), layout.condition):
        if condition is not None and condition not in paradigm.conditions():
            raise unknown("condition", condition, paradigm.conditions())
    usual = {name: name for name in names} | aliases
    headings = {key(old): name for old, name in usual.items() if name not in layout.columns}
    return headings | {key(old): name for name, old in layout.columns.items() if old}


def _values(text: pd.Series, paradigm: Paradigm, layout: Layout) -> pd.Series:
    name = str(text.name)
    convert = partial(cells.convert, text, recode=layout.recode.get(name, {}))
    if name == "participant":
        return convert(cells.label)
    if name == "condition":
        read = partial(cells.choice, choices=paradigm.conditions(), fix="--condition LABEL=NAME")
        return convert(read, recode={**layout.recode.get(name, {}), **layout.conditions})
    if name == "phase":
        return convert(partial(_phase, known=paradigm.COLUMNS["phase"].choices))
    if name == "rating":
        return _rating(convert, *layout.rating_scale)
    if name == "correct_action":
        return convert(partial(cells.number, column=_BETTER_SIDE, blank=-1)).astype(np.int64)
    if name in _OPTIONAL:
        blank = None if name == "asked" else np.nan
        return convert(partial(cells.number, column=_OPTIONAL[name], blank=blank)).astype(float)
    column = _TRIAL if name == "trial" else paradigm.COLUMNS[name]
    if column.choices:
        return convert(partial(cells.choice, choices=column.choices))
    values = convert(partial(cells.number, column=column, blank=-1 if column.low == -1 else None))
    return values.astype(np.int64 if column.whole else float)


def _phase(cell: str, known: tuple[str, ...]) -> str:
    """Return one of the paradigm's phases, or else the lab's own word for a part of training."""
    if not key(cell):
        raise cells.Unfit(". Write test, or any other word for training.")
    return next((name for name in known if key(name) == key(cell)), key(cell))


def _rating(convert: partial[pd.Series], first: float, last: float) -> pd.Series:
    if first == last or not np.isfinite(last - first):
        raise UsageError("--rating-scale needs two different numbers, as in --rating-scale 0:100.")

    scale = Column("", min(first, last), max(first, last), whole=False)

    def read(cell: str) -> float:
        try:
            return cells.number(cell, scale, np.nan)
        except cells.Unfit as fault:
            raise cells.Unfit(f"{fault} For another scale, give --rating-scale.") from None

    return (convert(read).astype(float) - first) / (last - first)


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
    if "phase" in trials and _restarts(trials):
        _check_unique(trials, [*SESSION, "phase", "trial"])
        trials = _count_on(trials, paradigm.COLUMNS["phase"].choices)
    _check_unique(trials, [*SESSION, "trial"])
    return trials.sort_values([*SESSION, "trial"])


def _restarts(trials: pd.DataFrame) -> bool:
    """Whether the numbering begins anew in each phase of every session."""
    starts = trials.groupby([*SESSION, "phase"])["trial"].min()
    return starts.nunique() == 1 and starts.groupby(level=SESSION).size().max() > 1


def _count_on(trials: pd.DataFrame, phases: tuple[str, ...]) -> pd.DataFrame:
    """Number each phase's trials on from those of the phase before it."""
    own = sorted(set(trials["phase"]) - set(phases))
    if own and trials["phase"].nunique() > 2:
        raise UsageError(
            f"Trial numbers restart in each phase, and the place of the phase {own[0]!r} is "
            "unknown. Number the trials through the whole session."
        )
    place = trials["phase"].map({name: i for i, name in enumerate([*own, *phases])})
    trials = trials.assign(place=place).sort_values([*SESSION, "place", "trial"])
    count = trials.groupby(SESSION).cumcount() + trials["trial"].min()
    return trials.assign(trial=count).drop(columns="place")


def _check_unique(trials: pd.DataFrame, columns: list[str]) -> None:
    again = trials.duplicated(columns)
    if again.any():
        twin = trials.loc[again.idxmax()]
        first = (trials[columns] == twin[columns]).all(axis=1).idxmax()
        cells.refuse(
            again,
            f"is a duplicate of row {first}: trial {twin['trial']} of participant "
            f"{twin['participant']!r} in {twin['condition']}. Delete one, or number the trials "
            "through the whole session.",
        )
