"""Tables as CSV that is safe to open in a spreadsheet."""

from typing import Any

import pandas as pd

_FORMULA_STARTS = ("=", "+", "-", "@", "\t", "\r")


def as_csv(table: pd.DataFrame) -> str:
    """Return CSV in which text that a spreadsheet would run as a formula has a leading quote."""
    text = [name for name in table if not pd.api.types.is_numeric_dtype(table[name])]
    safe = table.assign(**{name: table[name].map(inert) for name in text})
    return safe.rename(columns=inert).to_csv(index=False, lineterminator="\n")


def inert(value: Any) -> Any:
    return f"'{value}" if isinstance(value, str) and value.startswith(_FORMULA_STARTS) else value
