"""Helpers for the paradigms' checks of recorded sessions."""

from collections.abc import Callable

import numpy as np

from mnemogym.errors import UsageError
from mnemogym.interface import Array


def previous(*keys: Array, among: Array | None = None) -> Array:
    """Return each row's latest earlier row with the same keys, or -1 if there is none.

    If the mask `among` is given, only its rows count.
    """
    rows = np.arange(len(keys[0])) if among is None else np.flatnonzero(among)
    rows = rows[np.lexsort([key[rows] for key in keys])]  # a stable sort
    same = np.all([key[rows[1:]] == key[rows[:-1]] for key in keys], axis=0)
    earlier = np.full(len(keys[0]), -1)
    earlier[rows[1:][same]] = rows[:-1][same]
    return earlier


def changed(values: Array, earlier: Array) -> Array:
    """Return which rows differ from the earlier rows that `previous` found for them."""
    return (earlier >= 0) & (values != values[earlier])


def refuse(bad: Array, problem: str | Callable[[int], str]) -> None:
    """Raise a `UsageError` for the first bad step. `problem` may be a function of that step."""
    if bad.any():
        step = int(bad.argmax())
        text = problem if isinstance(problem, str) else problem(step)
        raise UsageError(f"On step {step}, {text}")
