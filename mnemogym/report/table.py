"""A table of text, and the numbers in it: as people read them, as CSV and as LaTeX."""

from __future__ import annotations

import re
import unicodedata
from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Self

if TYPE_CHECKING:
    import pandas as pd

    from mnemogym.studies.estimate import Estimate

NONE = "–"
_PLAIN_NUMBER = re.compile(r"[−-]?(0|[1-9]\d*|[1-9]\d{0,2}(,\d{3})+)(\.\d+)?(e[-+]\d+)?")
_LONG_CELL = 45  # letters; a column with a longer cell wraps in LaTeX
_LATEX = {sign: "\\" + sign for sign in "&%$#_{}"} | {
    "\\": r"\textbackslash{}",
    "~": r"\textasciitilde{}",
    "^": r"\textasciicircum{}",
    "<": r"\textless{}",
    ">": r"\textgreater{}",
    "|": r"\textbar{}",
    "`": "",
    "\n": " ",
    # After a row's \\, these two would be read as its arguments.
    "[": "{[}",
    "*": "{*}",
    "−": "$-$",
    "±": r"$\pm$",
    "×": r"$\times$",
    "→": r"$\rightarrow$",
    "†": r"\dag{}",
    "≥": r"$\geq$",
    "≤": r"$\leq$",
    NONE: "--",
}
_LATEX |= {
    letter: "$\\{}$".format(unicodedata.name(letter).split()[-1].lower().replace("lam", "lamb"))
    for letter in "αβγδεζηθικλμνξπρστυφχψω"
}


class Rounded(str):
    """The text of a measure. It keeps the exact numbers, which a table's CSV gives in its place."""

    exact: dict[str, float | None]

    @classmethod
    def of(cls, text: str, **exact: float | None) -> Self:
        rounded = cls(text)
        rounded.exact = {name: value for name, value in exact.items() if value is not None}
        return rounded


@dataclass(frozen=True)
class Table:
    """A table of a report.

    Attributes:
        title: It also names the table's files, unless there is an `id`.
        rows: Text. Write measures with `number` and `interval`.
        note: What a reader needs to understand the columns.
    """

    title: str
    header: Sequence[str]
    rows: Sequence[Sequence[str]]
    note: str = ""
    id: str = ""

    @property
    def name(self) -> str:
        return self.id or re.sub(r"\W+", "-", self.title.lower()).strip("-")[:60] or "table"

    def frame(self) -> pd.DataFrame:
        """Return the table with exact numbers, and errors and intervals in their own columns."""
        import pandas as pd

        columns = []
        for index, heading in enumerate(self.header):
            parts = pd.DataFrame([_parts(row[index]) for row in self.rows], dtype=object)
            name = heading.replace(" [95%]", "")
            columns += [
                parts[part].rename(name if part == "value" else f"{name} ({part})")
                for part in ("value", "error", "low", "high")
                if part in parts
            ] or [pd.Series(name=name, dtype=object)]
        return pd.concat(columns, axis=1)

    def latex(self) -> str:
        """Return a tabular for `\\input`, inside a float of the reader's own."""
        longest = [max(map(len, column)) for column in zip(self.header, *self.rows, strict=True)]
        wide = sum(length > _LONG_CELL for length in longest)
        kinds = [rf"p{{{0.4 / wide:.2f}\linewidth}}" if n > _LONG_CELL else "l" for n in longest]
        head, *body = (" & ".join(map(_latex, row)) + r" \\" for row in (self.header, *self.rows))
        lines = [
            f"% {_latex(self.title)}. It needs \\usepackage{{booktabs}}.",
            rf"\begin{{tabular}}{{{''.join(kinds)}}}",
            *(r"\toprule", head, r"\midrule", *body, r"\bottomrule", r"\end{tabular}"),
        ]
        return "\n".join(lines) + "\n"


def number(value: float | None, error: float | None = None) -> str:
    """Write a value, with ± its standard error."""
    if value is None:
        return NONE
    text = _rounded(value, like=value)
    text += "" if error is None else f" ± {_rounded(error, like=value)}"
    return Rounded.of(text, value=value, error=error)


def interval(estimate: Estimate | None) -> str:
    """Write a value, with its 95% interval in brackets."""
    if estimate is None or estimate.interval is None:
        return number(estimate.value if estimate else None)
    value, (low, high) = estimate.value, estimate.interval
    text = f"{number(value)} [{_rounded(low, like=value)}, {_rounded(high, like=value)}]"
    return Rounded.of(text, value=value, low=low, high=high)


def _rounded(value: float, like: float) -> str:
    digits = 3 if abs(like) < 1.5 else 2 if abs(like) < 20 else 1
    return f"{value:z.{digits}f}".replace("-", "−")


def _parts(cell: str) -> dict[str, Any]:
    if isinstance(cell, Rounded):
        return cell.exact
    if _PLAIN_NUMBER.fullmatch(cell):
        text = cell.replace("−", "-").replace(",", "")
        return {"value": int(text) if text.lstrip("-").isdigit() else float(text)}
    return {"value": None if cell == NONE else cell}


def _latex(text: str) -> str:
    return text.translate(str.maketrans(_LATEX))
