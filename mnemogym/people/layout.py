"""What a lab's table calls things, which of its rows are trials, and whose they are."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pandas as pd

from mnemogym.envs.paradigm import Column, Paradigm
from mnemogym.errors import UsageError, unknown
from mnemogym.interface import Array
from mnemogym.people import cells
from mnemogym.people.cells import Confidential, key
from mnemogym.people.sheet import CLUE, KIND, LIST, WHO, Reading, Wanted

SESSION = ["condition", "participant"]
OPTIONAL = ("action", "correct", "asked", "response_time")


@dataclass(frozen=True)
class Layout(Reading):
    """How a table differs from our names and values. `mnemogym.import_trials` has the details."""

    columns: Mapping[str, Sequence[str]] = field(default_factory=dict)
    conditions: Mapping[Any, str] = field(default_factory=dict)
    recode: Mapping[str, Mapping[Any, Any]] = field(default_factory=dict)
    constant: Mapping[str, Any] = field(default_factory=dict)
    where: Mapping[str, Sequence[Any]] = field(default_factory=dict)
    exclude: Mapping[str, Sequence[Any]] = field(default_factory=dict)
    keep: Sequence[str] = ()
    rating_scale: tuple[float, float] = (0.0, 1.0)
    time_unit: str | None = None
    keep_labels: bool = False
    between: bool = False
    exclude_dropouts: bool = False

    def headings(self, paradigm: Paradigm) -> dict[str, Sequence[str]]:
        """Return the headings under which each of our columns is looked for."""
        names = [*SESSION, "trial", *paradigm.COLUMNS, *OPTIONAL]
        names += [name for name in stand_in_sources(paradigm) if name not in names]
        if paradigm.RATED:
            names += ["rating", "correct_action"]
        for name in (*self.columns, *self.recode, *self.constant):
            if name not in names:
                raise unknown("column", name, names)
        for condition in self.conditions.values():
            if condition not in paradigm.conditions():
                raise unknown("condition", condition, paradigm.conditions())
        given = {name: own for name, own in self.columns.items() if own}
        taken = {key(heading) for own in given.values() for heading in own}
        free = [name for name in names if name not in self.columns and key(name) not in taken]
        return {name: [name] for name in free} | given

    def wanted(self, paradigm: Paradigm) -> Wanted:
        headings = self.headings(paradigm)
        ours = [name for name in headings if name not in self.columns]
        given = [heading for own in self.columns.values() for heading in own]
        filtered = [name for name in (*self.where, *self.exclude) if name not in headings]
        exported = ["p_action_1"] if "rating" in ours else []
        return Wanted([*ours, *exported], [*given, *filtered, *self.keep, *self.name_fields])


@dataclass(frozen=True)
class Selection:
    """The rows of a table that are taken for trials.

    Attributes:
        ours: Their cells in our columns.
        covariates: Their values in the lab's columns that are kept.
        silent: For each kind of row that never has a response, its rows and the words for them.
    """

    ours: pd.DataFrame
    covariates: pd.DataFrame
    silent: list[tuple[pd.Index, str]]


def stand_in_sources(paradigm: Paradigm) -> dict[str, Column]:
    """Return the recorded columns that can replace unseen ones, each with one that it replaces."""
    columns = paradigm.COLUMNS.values()
    return {column.stand_in: column for column in columns if isinstance(column.stand_in, str)}


def select(table: pd.DataFrame, paradigm: Paradigm, layout: Layout, notes: list[str]) -> Selection:
    """Apply a layout to a sheet's cells. Assumptions go into `notes`."""
    headings = layout.headings(paradigm)
    if "rating" not in layout.columns and "rating" not in table:
        headings["rating"] = ["p_action_1"]  # as an export calls it
    for source in stand_in_sources(paradigm).keys() - paradigm.COLUMNS.keys():
        unseen = [name for name, column in paradigm.COLUMNS.items() if column.stand_in == source]
        if all(name in headings and headings[name][0] in table for name in unseen):
            headings.pop(source, None)  # it follows from them
    for name, own in layout.columns.items():
        if lacking := [heading for heading in own if heading not in table]:
            raise _no_column(name, lacking[0])
    ours, several = {}, {}
    for name, own in headings.items():
        if own[0] in table:
            ours[name], several[name] = cells.merged(table[list(own)])
    empty = _empty(ours, paradigm, len(table))
    for name in ours.keys() & SESSION:
        ours[name] = _spread(ours[name], table, empty)
    for name, value in layout.constant.items():
        if name in ours:
            raise UsageError(
                f"The table has a {name} column. Translate its values, with "
                f"`{'conditions' if name == 'condition' else 'recode'}=`, or leave it out by "
                "giving it an empty heading in `columns=`."
            )
        ours[name] = pd.Series(value, table.index)
    if "condition" not in ours and len(paradigm.conditions()) == 1:
        ours["condition"] = pd.Series(paradigm.condition, table.index)
    if "participant" not in ours and _lists_are_people(table[~empty], ours.get("phase")):
        ours["participant"] = pd.Series(_parts(table) + 1, table.index)
        notes.append("The table has no column participant, so each list of trials is one person.")
    for name in ("participant", "condition", *layout.recode):
        if name not in ours:
            raise _no_column(name, name)
    frame = pd.DataFrame(ours)
    kept = _kept(table, frame, empty, layout, notes)
    for name, rows in several.items():
        words = " and ".join(headings[name])
        cells.refuse(rows & kept, f"has different values of {name} in {words}. Keep one.")
    if not kept.all():
        table, frame = table[kept], frame[kept]
    taken = {key(heading) for own in headings.values() for heading in own}
    fields = [name for name in layout.name_fields if key(name) not in taken]
    covariates = {n: cells.covariate(_column(table, n, "keep")) for n in (*fields, *layout.keep)}
    silent = _silent_kinds(table.drop(columns=_clues(table, taken)), frame, layout)
    return Selection(frame, pd.DataFrame(covariates, table.index), silent)


def clues(table: pd.DataFrame, pattern: re.Pattern[str]) -> dict[str, pd.Series]:
    """Return a sheet's columns whose headings fit `WHO` or `KIND`."""
    found = [name for name in table if name.startswith(CLUE) and pattern.fullmatch(key(name))]
    return {name.removeprefix(CLUE): table[name] for name in found}


def _clues(table: pd.DataFrame, keys: set[str]) -> list[str]:
    return [name for name in table if name.startswith(CLUE) and key(name) in keys]


def _no_column(name: str, heading: str) -> UsageError:
    return UsageError(
        f"The table has no column {heading}. Give the heading of {name} with `columns=`, take it "
        "from the files' names with `name=`, or set it with `constant=`."
    )


def _column(table: pd.DataFrame, name: str, argument: str) -> pd.Series:
    if name not in table:
        raise UsageError(f"The table has no column {name}, which `{argument}=` names.")
    return table[name]


def _empty(ours: Mapping[str, pd.Series], paradigm: Paradigm, rows: int) -> Array:
    """Return the rows with no phase, stimulus or response, if every trial must have one of them."""
    vital = [name for name, column in paradigm.COLUMNS.items() if name in ours and column.low != -1]
    empty = np.full(rows, bool(vital))
    for name in dict.fromkeys([*vital, *ours]):
        if name not in (*SESSION, "trial", "response_time") and empty.any():
            empty[empty] = cells.blank(ours[name] if empty.all() else ours[name][empty])
    return empty


def _parts(table: pd.DataFrame) -> Array:
    """Number the files from 0, and within a JSON file the lists of trials."""
    lists = table[LIST].fillna(0).to_numpy(int) if LIST in table else 0
    return pd.factorize((table.index.codes[0].astype(np.int64) << 32) + lists)[0]


def _spread(labels: pd.Series, table: pd.DataFrame, empty: Array) -> pd.Series:
    """Give all of a file or list the label that it states once, as on a row of instructions."""
    lacking = cells.blank(labels)
    if not lacking.any():
        return labels
    parts, labels = _parts(table), cells.convert(labels, str.strip)
    stated = labels.mask(lacking).groupby(parts)
    in_trials = np.bincount(parts, ~lacking & ~empty)[parts]
    once = (stated.transform("nunique") == 1) & (in_trials <= 1)
    return labels.mask(once, stated.transform("first"))


def _lists_are_people(table: pd.DataFrame, phase: pd.Series | None) -> bool:
    """Whether each JSON list is a session, as JATOS saves them, and no column may name people."""
    if LIST not in table or not table[LIST].min() >= 1 or table[LIST].max() == 1:
        return False
    parts = _parts(table)
    # A study may also save a list for each trial, or for each phase.
    alike = phase is None or phase[table.index].groupby(parts).first().nunique() == 1
    return alike and parts.max() + 1 < len(table) and not clues(table, WHO)


def _kept(
    table: pd.DataFrame, ours: pd.DataFrame, empty: Array, layout: Layout, notes: list[str]
) -> Array:
    """Return the rows that pass the user's filters, and are not empty."""
    kept = np.ones(len(table), bool)
    people = {key(name) for name in ("participant", *layout.columns.get("participant", ()))}
    for argument, filters in (("where", layout.where), ("exclude", layout.exclude)):
        for name, values in filters.items():
            column = ours[name] if name in ours else _column(table, name, argument)
            if labels := key(name) in people:
                column = ours["participant"]
            named = cells.recoded(column, dict.fromkeys(values, "\0"), labels, argument, notes)
            kept &= ((named == "\0") == (argument == "where")).to_numpy()
    if not kept.any():
        raise UsageError("No row is left by `where=` and `exclude=` together. Loosen either.")
    if not kept.all():
        notes.append(f"Rows filtered out: {(~kept).sum():,} of {len(kept):,}.")
    if (empty := empty & kept).any():
        if (empty == kept).all():
            raise UsageError("No row has a phase, a stimulus or a response. Check `columns=`.")
        notes.append(
            f"Rows without a phase, stimulus or response, which are left out: {empty.sum():,}, "
            f"the first in row {cells.place(table.index[empty.argmax()])}."
        )
    if not (kept := kept & ~empty).all():
        who = ours["participant"]
        everyone, left = ({*map(cells.as_text, rows.unique())} for rows in (who, who[kept]))
        if gone := sorted(everyone - left - {""}):
            notes.append(Confidential("Participants with no row left", gone))
    return kept


def _silent_kinds(
    table: pd.DataFrame, ours: pd.DataFrame, layout: Layout
) -> list[tuple[pd.Index, str]]:
    """Find the kinds of row, such as fixations, on which nobody ever responded."""
    name = next((name for name in ("action", "rating", "correct") if name in ours), "")
    if not (name and (columns := clues(table, KIND))):
        return []
    responses = cells.recoded(ours[name], layout.recode.get(name, {}), False, "recode", [])
    answered = ~cells.blank(responses)
    if name == "correct":  # Gorilla writes 0 on every row that is no right answer
        answered &= ~cells.convert(responses, cells.is_zero).to_numpy(bool)
    chosen = {key(heading) for heading in layout.where}
    silent = []
    for heading, column in columns.items():
        kinds = cells.convert(column, str.strip)
        never = ~kinds.isin(kinds[answered].unique())
        if answered.any() and never.any() and key(heading) not in chosen:
            words = (
                f"The rows whose {heading} is {cells.listing(kinds[never].unique(), 10)} never "
                f"have a {'right answer' if name == 'correct' else 'response'}: {never.sum():,}, "
                f"the first in row {cells.place(never.idxmax())}. If they are no trials, leave "
                f"them out: name the trials' values of {heading} in `where=`, with any that "
                "stands for a missed response."
            )
            silent.append((kinds.index[never], words))
    return silent
