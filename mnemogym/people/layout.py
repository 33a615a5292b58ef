"""Mapping a lab's table to our columns, selecting its trials, and finding their participants."""

import re
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import pandas as pd

from mnemogym.envs.paradigm import Column, Paradigm
from mnemogym.errors import NoColumnError, UsageError, unknown
from mnemogym.interface import Array
from mnemogym.people import cells
from mnemogym.people.cells import Confidential, key
from mnemogym.people.sheet import CLUE, KIND, LIST, WHO, Reading, Wanted
from mnemogym.runs.trials import SESSION, evident_unit

OPTIONAL = ("action", "correct", "asked", "response_time")
_SELDOM = 0.1  # the share of fixations on which a key may be pressed
_MOST_KINDS = 20  # of row; a column with more values names stimuli
_TIMEOUT = re.compile(r"time(limit|d?out)")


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
    pseudonyms: bool = False
    between: bool = False
    exclude_dropouts: bool = False
    allow_missed: bool = False

    def headings(self, paradigm: Paradigm) -> dict[str, Sequence[str]]:
        """Return the headings under which each of our columns is looked for."""
        names = [*SESSION, "trial", *paradigm.COLUMNS, *OPTIONAL]
        names += [name for name in stand_in_sources(paradigm) if name not in names]
        names += info_columns(paradigm)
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
        silent: Groups of rows that rarely have a response, such as fixations, with descriptions.
        missed: A mask of such rows that the user's filters keep, which count as missed responses.
    """

    ours: pd.DataFrame
    covariates: pd.DataFrame
    silent: list[tuple[pd.Index, str]]
    missed: pd.Index


def stand_in_sources(paradigm: Paradigm) -> dict[str, Column]:
    """Map each recorded column that is a `stand_in` to a hidden column that it replaces."""
    columns = paradigm.COLUMNS.values()
    return {column.stand_in: column for column in columns if isinstance(column.stand_in, str)}


def info_columns(paradigm: Paradigm) -> list[str]:
    """Return the names in `Step.info`. A lab's columns of these names must match the replay."""
    if not paradigm.responds:
        return []
    whole = replace(paradigm)  # a reader of a lab's own form has other COLUMNS
    first = next(whole.play(whole.draw(np.random.default_rng(0))))
    read = {*paradigm.COLUMNS, *stand_in_sources(paradigm)}
    return [name for name in first.info if name not in read]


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
    parts = _parts(table)
    if LIST in table and "participant" in ours:
        parts = _joined(parts, ours["participant"], empty)
    for name in ours.keys() & SESSION:
        ours[name] = _spread(ours[name], parts, empty)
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
    if "participant" not in ours and _lists_are_people(table[~empty], ours):
        numbers = pd.factorize(parts[~empty])[0] + 1
        ours["participant"] = pd.Series(numbers, table.index[~empty]).reindex(table.index)
        notes.append(
            f"The table has no column participant, so its {numbers.max():,} lists of trials are "
            "taken for as many people. If a person has several lists, put an ID in each."
        )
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
    if LIST in table and "participant" not in layout.recode:
        cells.refuse(
            cells.convert(frame["participant"], str.strip) == "",
            "has participant '', and the rows around it do not settle whose it is. Put the ID in "
            "every list of trials, or save each person's lists in a file of their own. IDs on "
            "lines of their own must each have equally many lists, all after them or all before.",
        )
    for name, own in layout.columns.items():
        if name.startswith("response_time") and own[1:] and not layout.time_unit:
            _check_one_unit(table[list(own)])
    taken = {key(heading) for own in headings.values() for heading in own}
    fields = [name for name in layout.name_fields if key(name) not in taken]
    covariates = {n: cells.covariate(_column(table, n, "keep")) for n in (*fields, *layout.keep)}
    silent, missed = _silent_kinds(table, clues(table, KIND, taken), frame, layout)
    return Selection(frame, pd.DataFrame(covariates, table.index), silent, table.index[missed])


def clues(
    table: pd.DataFrame, pattern: re.Pattern[str], taken: Collection[str] = ()
) -> dict[str, pd.Series]:
    """Return the extra columns whose headings match `pattern`, except the `taken` keys."""
    found = [name for name in table if name.startswith(CLUE) and pattern.fullmatch(key(name))]
    return {name.removeprefix(CLUE): table[name] for name in found if key(name) not in taken}


def _check_one_unit(columns: pd.DataFrame) -> None:
    times = {name: cells.measurements(own)[0].to_numpy() for name, own in columns.items()}
    medians = {name: np.median(own[own > 0]) for name, own in times.items() if (own > 0).any()}
    if len({evident_unit(times[name]) for name in medians}) > 1:
        each = " and ".join(f"{median:,g} in {name}" for name, median in medians.items())
        raise UsageError(
            f"The median response time is {each}. Convert them to one unit, or give `time_unit=` "
            "if they have one."
        )


def _no_column(name: str, heading: str) -> UsageError:
    return NoColumnError(
        f"The table has no column {heading}. Give the heading of {name} with `columns=`, take it "
        "from the files' names with `name=`, or set it with `constant=`."
    )


def _column(table: pd.DataFrame, name: str, argument: str) -> pd.Series:
    if name not in table:
        raise NoColumnError(f"The table has no column {name}, which `{argument}=` names.")
    return table[name]


def _empty(ours: Mapping[str, pd.Series], paradigm: Paradigm, rows: int) -> Array:
    """Return the rows with no phase, stimulus or response, if every trial must have one of them."""
    vital = [name for name, column in paradigm.COLUMNS.items() if name in ours and column.low != -1]
    empty = np.full(rows, bool(vital))
    anywhere = (*SESSION, "trial", "response_time", *info_columns(paradigm))
    for name in dict.fromkeys([*vital, *ours]):
        if name not in anywhere and empty.any():
            empty[empty] = cells.blank(ours[name] if empty.all() else ours[name][empty])
    return empty


def _parts(table: pd.DataFrame) -> Array:
    """Number the files from 0, and within a JSON file the lists of trials."""
    lists = table[LIST].fillna(0).to_numpy(int) if LIST in table else 0
    return pd.factorize((table.index.codes[0].astype(np.int64) << 32) + lists)[0]


def _joined(parts: Array, who: pd.Series, empty: Array) -> Array:
    """Attach JSON lists that lack an ID to the line that has it, if their order is unambiguous."""
    ids = cells.convert(who, str.strip).mask(cells.blank(who)).groupby(parts).first()
    files = pd.Series(who.index.codes[0]).groupby(parts).first()
    has_trials = np.bincount(parts, ~empty) > 0
    nameless = ids.isna() & has_trials
    alone = ids.index.to_series().where(ids.notna() & ~has_trials).groupby(files)
    for owners in (alone.ffill(), alone.bfill()) if nameless.any() else ():
        # Uneven counts mean that someone's ID or trials are missing, or that people are mixed.
        counts = nameless.groupby([files, owners.map(ids)]).sum()
        if owners[nameless].notna().all() and counts.groupby(level=0).nunique().max() == 1:
            return np.where(nameless, owners, ids.index).astype(int)[parts]
    return parts


def _spread(labels: pd.Series, parts: Array, empty: Array) -> pd.Series:
    """Copy a label that is stated once, as on a row of instructions, to its whole file or list."""
    lacking = cells.blank(labels)
    if not lacking.any():
        return labels
    labels = cells.convert(labels, str.strip)
    stated = labels.mask(lacking).groupby(parts)
    in_trials = np.bincount(parts, ~lacking & ~empty)[parts]
    once = (stated.transform("nunique") == 1) & (in_trials <= 1)
    return labels.mask(once, stated.transform("first"))


def _lists_are_people(table: pd.DataFrame, ours: Mapping[str, pd.Series]) -> bool:
    """Whether each JSON list is a session, as JATOS saves them, and no column may name people."""
    if LIST not in table or not table[LIST].min() >= 1 or table[LIST].nunique() == 1:
        return False
    parts = _parts(table)
    # A study may also save a list for each trial, phase or block, and those begin differently.
    marks = [ours[name][table.index] for name in ours.keys() & {"phase", "trial"}]
    marks += [c for c in clues(table, KIND).values() if c.groupby(parts).nunique().max() == 1]
    alike = all(mark.groupby(parts).first().nunique() <= 1 for mark in marks)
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
    table: pd.DataFrame, columns: Mapping[str, pd.Series], ours: pd.DataFrame, layout: Layout
) -> tuple[list[tuple[pd.Index, str]], Array]:
    """Return a selection's `silent` kinds of row, such as fixations, and its `missed` rows."""
    name = next((name for name in ("action", "rating", "correct") if name in ours), "")
    none = np.zeros(len(table), bool)
    if not (name and columns):
        return [], none
    responses = cells.recoded(ours[name], layout.recode.get(name, {}), False, "recode", [])
    answered = ~cells.blank(responses)
    if name == "correct":  # Gorilla writes 0 on every row that is no right answer
        answered &= ~cells.convert(responses, cells.is_zero).to_numpy(bool)

    def seldom(column: pd.Series) -> dict[str, Array]:
        codes, kinds = cells.convert(column, str.strip).factorize()
        rare = np.bincount(codes, answered) < _SELDOM * np.bincount(codes)
        if len(kinds) > _MOST_KINDS or rare.all():
            return {}
        return {kinds[code]: codes == code for code in np.flatnonzero(rare)}

    missed = [
        rows
        for heading in table.filter([*layout.where, *layout.exclude])
        for kind, rows in seldom(table[heading]).items()
        if heading in layout.where or _TIMEOUT.search(key(kind))
    ]
    silent = []
    for heading, column in columns.items():
        found = seldom(column).items()
        if kinds := {k: rows for k, rows in found if not any((rows == m).all() for m in missed)}:
            index = table.index[np.any([*kinds.values()], axis=0)]
            values = " or ".join(repr(kind) if kind else "empty" for kind in kinds)
            words = f"{len(index):,} where {heading} is {values} (from row {cells.place(index[0])})"
            silent.append((index, words))
    return silent, np.any([none, *missed], axis=0)
