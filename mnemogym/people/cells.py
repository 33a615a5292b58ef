"""From cells of text to checked values. Every refusal names its row."""

import math
import re
import unicodedata
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd

from mnemogym.envs.paradigm import Column
from mnemogym.errors import UsageError
from mnemogym.people.sheet import key

MAX_LABEL = 200  # characters
_BLANK = ("", "na", "n/a", "#n/a", "nan", "null", "none", ".")
_TRUTH = {"true": 1.0, "yes": 1.0, "false": 0.0, "no": 0.0}
_NUMBER = re.compile(r"[-+]?(\d+[.,]?\d*|[.,]\d+)(e[-+]?\d+)?", re.ASCII)
_GROUPED = re.compile(r"-?[1-9]\d{0,2}[.,]\d{3}")


class Unfit(ValueError):
    """A cell's fault, as the end of a sentence that names the cell."""


def refuse(bad: pd.Series, problem: str) -> None:
    """Stop at the first row, in the file's order, that has a problem."""
    if bad.any():
        raise UsageError(f"Row {bad.index[bad].min()} {problem}")


def convert(cells: pd.Series, read: Callable[[str], Any], recode: Mapping[str, str]) -> pd.Series:
    """Read each distinct cell of a column once, after replacing those that `recode` names."""
    replacements = {plain(old): new for old, new in recode.items()}
    values = {}
    for cell in cells.unique():
        try:
            values[cell] = read(replacements.get(plain(cell), cell))
        except Unfit as fault:
            refuse(cells == cell, f"has {cells.name} {cell.strip()[:MAX_LABEL]!r}{fault}")
    return cells.map(values)


def number(cell: str, column: Column, blank: float | None) -> float:
    """Read a number with a decimal point or comma. An empty cell is `blank`, if that is allowed."""
    text = plain(cell)
    span = f" from {column.low:g} to {column.high:g}" if np.isfinite(column.high) else ""
    wanted = f"Use a {'whole ' * column.whole}number{span or _floor(column)}"
    if text in _BLANK:
        if blank is None:
            raise Unfit(f", and needs a value. {wanted}.")
        return blank
    if text in _TRUTH and (column.low, column.high) == (0, 1):
        return _TRUTH[text]
    if not _NUMBER.fullmatch(text):
        raise Unfit(f". {wanted}, or translate it with --recode.")
    if column.whole and _GROUPED.fullmatch(text) and column.high >= 1000:
        raise Unfit(", which may be thousands or a fraction. Write it with digits alone.")
    value = float(text.replace(",", "."))
    inside = column.low <= value <= column.high and abs(value) < 2**53
    if not inside or (column.whole and value != math.floor(value)):
        raise Unfit(f". {wanted}.")
    return value


def choice(cell: str, choices: Sequence[str], fix: str = "--recode") -> str:
    """Return the choice that a cell spells, in any case and with any punctuation."""
    matches = [name for name in choices if key(name) == key(cell)]
    if not matches:
        raise Unfit(f". Use one of {', '.join(choices)}, or translate it with {fix}.")
    return plain(cell) if plain(cell) in matches else matches[0]


def label(cell: str) -> str:
    """Return a participant's label as it was typed, so that 007 stays 007."""
    text = unicodedata.normalize("NFC", " ".join(cell.split()))
    if not 0 < len(text) <= MAX_LABEL or any(unicodedata.category(c) in ("Cc", "Cs") for c in text):
        raise Unfit(f". Use a label of 1 to {MAX_LABEL} printable characters.")
    # An export guards what a spreadsheet would take for a formula with a quote.
    return text[1:] if re.match(r"'[=+@-]", text) else text


def plain(cell: str) -> str:
    return unicodedata.normalize("NFKC", cell).strip().casefold().replace("−", "-")


def _floor(column: Column) -> str:
    return f" from {column.low:g}" if column.low > -(2**31) else ""
