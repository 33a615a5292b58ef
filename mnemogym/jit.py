"""How every Numba kernel is compiled: on first use, and cached wherever that is possible."""

from collections.abc import Callable
from typing import Any

import numba

# Reordering sums lets loops vectorise. NaN and infinity keep their meaning, so that a
# diverging model is reported.
_FAST_MATH = {"reassoc", "contract", "arcp", "nsz", "afn"}


def kernel(function: Callable[..., Any]) -> Any:
    """Compile a function. Kernels that call each other share a file, or the cache goes stale."""
    options: dict[str, Any] = {"fastmath": _FAST_MATH, "error_model": "numpy", "nogil": True}
    try:
        return numba.njit(cache=True, **options)(function)
    except RuntimeError:  # neither the install nor the user's cache is writable
        return numba.njit(**options)(function)
