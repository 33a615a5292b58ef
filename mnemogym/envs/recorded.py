"""Helpers for the paradigms' checks of schedules and recorded sessions."""

from collections.abc import Callable

import numpy as np

from mnemogym.errors import StepError
from mnemogym.interface import Array


def previous(*keys: Array, among: Array | None = None) -> Array:
    """Return each row's latest earlier row with the same keys, or -1 if there is none.

    If the mask `among` is given, only its rows count.
    """
    rows = np.lexsort(keys)  # a stable sort
    if among is not None:
        rows = rows[among[rows]]
    earlier = np.full(len(keys[0]), -1)
    earlier[rows[1:]] = rows[:-1]
    for key in keys:
        earlier[key != key[earlier]] = -1
    return earlier


def changed(values: Array, earlier: Array) -> Array:
    """Return which rows differ from the earlier rows that `previous` found for them."""
    return (earlier >= 0) & (values != values[earlier])


def refuse(bad: Array, problem: str | Callable[[int], str]) -> None:
    """Raise a `StepError` for the first bad step. `problem` may be a function of that step."""
    if np.count_nonzero(bad):  # quicker than `any`, and an import has thousands of sessions
        step = int(bad.argmax())
        raise StepError(step, problem if isinstance(problem, str) else problem(step))
