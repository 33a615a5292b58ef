"""How every Numba kernel is compiled, and the arithmetic that kernels share."""

from collections.abc import Callable
from pathlib import Path
from typing import Any
from zlib import crc32

import numba
import numpy as np
from numba.extending import is_jitted

# Reordering sums lets loops vectorise. NaN and infinity keep their meaning, so that a
# diverging model is reported.
_FAST_MATH = {"reassoc", "contract", "arcp", "nsz", "afn"}


def kernel(function: Callable[..., Any]) -> Any:
    """Compile a function on first use, and cache it wherever that is possible."""
    options: dict[str, Any] = {"fastmath": _FAST_MATH, "error_model": "numpy", "nogil": True}
    # Numba names a cache after the function, and renews it only if the function's own file changes.
    function.__qualname__ += f"_{_borrowed(function):08x}"
    try:
        return numba.njit(cache=True, **options)(function)
    except RuntimeError:  # neither the install nor the user's cache is writable
        return numba.njit(**options)(function)


def _borrowed(function: Callable[..., Any]) -> int:
    """Return a checksum of what compiling may take from other files: constants and kernels."""
    parts, files = [], {__file__}
    for name, value in function.__globals__.items():
        if isinstance(value, int | float | tuple | np.generic | np.ndarray):
            parts.append(f"{name}={value.tolist() if isinstance(value, np.ndarray) else value}")
        elif is_jitted(value) and value.__module__ != function.__module__:
            parts.append(value.__qualname__)
            files.add(value.py_func.__code__.co_filename)
    return crc32("".join(parts).encode() + b"".join(Path(f).read_bytes() for f in sorted(files)))


@kernel
def tanh32(x: float) -> float:
    """tanh in single precision, within 3e-7 of the library's, which cannot be vectorised.

    It is Lambert's continued fraction for tanh(x / 4), with the angle then doubled twice.
    """
    one, two, flat = np.float32(1), np.float32(2), np.float32(9)  # from 9 on, tanh is 1
    y = (flat if x > flat else -flat if x < -flat else x) * np.float32(0.25)
    z = y * y
    above = ((z + np.float32(378)) * z + np.float32(17325)) * z + np.float32(135135)
    below = ((np.float32(28) * z + np.float32(3150)) * z + np.float32(62370)) * z
    t = y * above / (below + np.float32(135135))
    t = two * t / (one + t * t)
    return two * t / (one + t * t)
