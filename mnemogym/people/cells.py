"""Parsing and validating a table's cells. Every error names the row.

A table is indexed by (file, row). The file name is empty if there is only one file.
"""

import math
import re
import unicodedata
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from typing import Any, Self

import numpy as np
import pandas as pd

from mnemogym.envs.paradigm import Column
from mnemogym.errors import UsageError
from mnemogym.interface import Array

MAX_LABEL = 200  # characters
_BLANK = ("", "na", "n/a", "#n/a", "nan", "null", "none", "undefined", ".")
_TRUTH = {"true": 1.0, "yes": 1.0, "false": 0.0, "no": 0.0}
_NUMBER = re.compile(r"[-+]?(?:[0-9]+[.,]?[0-9]*|[.,][0-9]+)(?:e[-+]?[0-9]+)?")
_GROUPED = re.compile(r"-?[1-9]\d{0,2}[.,]\d{3}")


class Unfit(ValueError):
    """An invalid cell. The message completes a sentence that begins by naming the cell."""


class RowError(UsageError):
    """A fault in one row of a table."""

    def __init__(self, row: tuple[str, int], problem: str):
        super().__init__(row, problem)
        self.row, self.problem = row, problem

    def __str__(self) -> str:
        return f"Row {place(self.row)} {self.problem}"


class Confidential(str):
    """A note that names files or cells. The run stores `public`, which has only their count."""

    public: str

    def __new__(cls, subject: str, names: Collection[object]) -> Self:
        note = super().__new__(cls, f"{subject}: {listing(names)}.")
        note.public = f"{subject}: {len(names):,}."
        return note


def key(name: object) -> str:
    """Normalise a name for matching: lower case, without spaces or punctuation."""
    return re.sub(r"[\W_]+", "", unicodedata.normalize("NFKC", str(name)).casefold())


def plain(cell: str) -> str:
    return unicodedata.normalize("NFKC", cell).strip().casefold().replace("−", "-")


def as_text(value: Any) -> str:
    """Return a value as a spreadsheet shows it."""
    if value is None or value is pd.NA or value != value:
        return ""
    whole = isinstance(value, float | np.floating) and value.is_integer()
    return str(int(value) if whole else value)


def listing(names: Iterable[object], most: int = 20) -> str:
    words = [repr(str(name)[:MAX_LABEL]) for name in names]
    more = f" and {len(words) - most:,} more" if len(words) > most else ""
    return ", ".join(words[:most]) + more


def place(where: tuple[str, int]) -> str:
    """Format a row's position for a message, as in "3 of data.csv"."""
    file, row = where
    return f"{row} of {file}" if file else str(row)


def refuse(bad: pd.Series, problem: str) -> None:
    """Raise an error for the first row that has the problem, if any."""
    if bad.any():
        raise RowError(bad.idxmax(), problem)


def convert(cells: pd.Series, read: Callable[[str], Any]) -> pd.Series:
    """Read each distinct cell of a column once."""
    codes, distinct = cells.factorize(use_na_sentinel=False)
    values = []
    for code, cell in enumerate(map(as_text, distinct)):
        try:
            values.append(read(cell))
        except Unfit as fault:
            refuse(
                pd.Series(codes == code, cells.index),
                f"has {cells.name} {cell.strip()[:MAX_LABEL]!r}{fault}",
            )
    return pd.Series(pd.Index(values).take(codes), cells.index, name=cells.name)


def blank(cells: pd.Series) -> Array:
    """Return where a column is empty, or has a word for that, such as NA or None."""
    if not any(plain(as_text(cell)) in _BLANK for cell in cells.unique()):
        return np.zeros(len(cells), bool)
    return convert(cells, lambda cell: plain(cell) in _BLANK).to_numpy(bool)


def is_zero(cell: str) -> bool:
    return _TRUTH.get(plain(cell)) == 0 or bool(re.fullmatch(r"0+([.,]0*)?", plain(cell)))


def merged(columns: pd.DataFrame) -> tuple[pd.Series, pd.Series]:
    """Return the one value that each row has in these columns, and where it has several."""
    values, several = columns.iloc[:, 0], pd.Series(False, columns.index)
    for place in range(1, columns.shape[1]):
        values, other = (convert(each, str.strip) for each in (values, columns.iloc[:, place]))
        filled = ~blank(other)
        several |= filled & ~blank(values) & (values != other)
        values = values.mask(filled | (values == ""), other)  # None may be recoded as a response
    return values, several


def recoded(
    cells: pd.Series, new: Mapping[Any, Any], labels: bool, argument: str, notes: list[str]
) -> pd.Series:
    """Replace the values that a user named in `argument`, and note those that no cell has.

    A number matches however it is written, as 0 does 0.0, except among labels: 7 is not 007.
    """
    if not new:
        return cells

    def meaning(cell: str) -> str | float:
        text = plain(cell)
        return text if labels or not _NUMBER.fullmatch(text) else float(text.replace(",", "."))

    replacements: dict[str | float, str] = {}
    for old, value in new.items():
        first = replacements.setdefault(meaning(as_text(old)), as_text(value))
        if meaning(first) != meaning(as_text(value)):
            raise UsageError(
                f"`{argument}=` makes {cells.name} {old!r} both {first} and {value}, as values "
                "match in any case and however a number is written. Give it once."
            )
    held = dict.fromkeys(map(as_text, cells.unique()))
    met = set(map(meaning, held))
    if unused := [old for old in new if meaning(as_text(old)) not in met]:
        never = Confidential(f"Values in `{argument}=` that no cell of {cells.name} has", unused)
        if len(unused) == len(new):
            raise UsageError(f"{never} It holds {listing(held, 10)}.")
        notes.append(never)
    return convert(cells, lambda cell: replacements.get(meaning(cell), cell))


def number(cell: str, column: Column, blank: float | None) -> float:
    """Read a number with a decimal point or comma. An empty cell is `blank`, if that is allowed."""
    text = plain(cell)
    if text in _BLANK:
        if blank is None:
            raise Unfit(f", and needs a value. {_wanted(column)}.")
        return blank
    if text in _TRUTH and (column.low, column.high) == (0, 1):
        return _TRUTH[text]
    if not _NUMBER.fullmatch(text):
        raise Unfit(f". {_wanted(column)}, or translate it with `recode=`.")
    if column.whole and _GROUPED.fullmatch(text) and column.high >= 1000:
        raise Unfit(", which may be thousands or a fraction. Write it with digits alone.")
    value = float(text.replace(",", "."))
    inside = column.low <= value <= column.high and abs(value) < 2**53
    if not inside or (column.whole and value != math.floor(value)):
        raise Unfit(f". {_wanted(column)}{', or translate it with `recode=`' * column.whole}.")
    return value


def measurements(cells: pd.Series) -> tuple[pd.Series, pd.Series]:
    """Read a column in which most cells differ. Return its numbers, and where it has other text."""
    if pd.api.types.is_numeric_dtype(cells):
        return cells.astype(float), pd.Series(False, cells.index)
    text = cells.astype("string[pyarrow]").fillna("")
    numeric = text.str.fullmatch(_NUMBER.pattern).to_numpy(bool)
    other = np.zeros(len(text), bool)
    if (odd := ~numeric & (text != "").to_numpy(bool)).any():
        text = text.copy()
        text[odd] = convert(text[odd], plain).to_numpy()
        numeric = text.str.fullmatch(_NUMBER.pattern).to_numpy(bool)
        other = ~numeric & ~text.isin(_BLANK).to_numpy()
    if (commas := numeric & text.str.contains(",", regex=False).to_numpy(bool)).any():
        if text[commas].str.fullmatch(_GROUPED.pattern).all():  # thousands, or fractions?
            numeric, other = numeric & ~commas, other | commas
        text = text.str.replace(",", ".")
    values = text.where(numeric).astype("float64[pyarrow]").to_numpy(float, na_value=np.nan)
    return pd.Series(values, cells.index), pd.Series(other, cells.index)


def covariate(cells: pd.Series) -> pd.Series:
    """Return a lab's own column as numbers if it holds nothing else, and otherwise as text."""
    if pd.api.types.is_numeric_dtype(cells):
        return cells
    text = convert(cells, str.strip)
    values, other = measurements(text)
    if other.any() or text.str.match(r"0\d").any():
        return text.where(text != "")
    return values


def choice(cell: str, choices: Sequence[str], fix: str = "`recode=`") -> str:
    """Return the choice that a cell spells, in any case and with any punctuation."""
    matches = [name for name in choices if key(name) == key(cell)]
    if not matches:
        raise Unfit(f". Use one of {', '.join(choices)}, or translate it with {fix}.")
    return plain(cell) if plain(cell) in matches else matches[0]


def label(cell: str) -> str:
    """Return a participant's label as it was typed, so that 007 stays 007."""
    text = unicodedata.normalize("NFC", " ".join(cell.split()))
    if not 0 < len(text) <= MAX_LABEL or re.search(r"[\x00-\x1f\x7f-\x9f\ud800-\udfff]", text):
        raise Unfit(f". Use a label of 1 to {MAX_LABEL} printable characters.")
    # An export guards what a spreadsheet would take for a formula with a quote.
    return text[1:] if re.match(r"'[=+@-]", text) else text


def thing(cell: str) -> str:
    """Normalise a stimulus label. An empty cell or a negative number gives ""."""
    text = plain(cell)
    if _NUMBER.fullmatch(text):
        value = float(text.replace(",", "."))
        return "" if value < 0 else as_text(value)
    return "" if text in _BLANK else text


def _wanted(column: Column) -> str:
    low = f" from {column.low:g}" if column.low > -(2**31) else ""
    high = f" to {column.high:g}" if np.isfinite(column.high) else ""
    return f"Use a {'whole ' if column.whole else ''}number{low}{high}"
