"""How every Numba kernel is compiled, and the arithmetic that kernels share."""

import logging
import math
from collections.abc import Callable
from pathlib import Path
from typing import Any
from zlib import crc32

import numba
import numpy as np
from numba.core import event
from numba.extending import register_jitable

_OPTIONS: dict[str, Any] = {
    # Reordering sums lets loops vectorise. NaN and infinity keep their meaning, so that a
    # diverging model is reported.
    "fastmath": {"reassoc", "contract", "arcp", "nsz", "afn"},
    "error_model": "numpy",
    "no_cfunc_wrapper": True,
}


def kernel(function: Callable[..., Any], **options: Any) -> Any:
    """Compile a function that Python calls, on first use, and cache it wherever possible."""
    # Numba names a cache after the function, and renews it only if the function's own file changes.
    function.__qualname__ += f"_{_stamp(function):08x}"
    try:
        return numba.njit(cache=True, nogil=True, **_OPTIONS, **options)(function)
    except RuntimeError:  # neither the install nor the user's cache is writable
        return numba.njit(nogil=True, **_OPTIONS, **options)(function)


def in_place_kernel(function: Callable[..., Any]) -> Any:
    """Compile a kernel that creates no array, and so need not count references to its views."""
    # The option is private to Numba. Without it, the results are the same and a little slower.
    return kernel(function, _nrt=False)


def subroutine(function: Callable[..., Any]) -> Any:
    """Let kernels call a function. With no way in from Python, it compiles much sooner."""
    _stamp(function)
    # Left as a call, it would run as one copy in the process that compiles and as another from the
    # cache, and the two may round differently.
    return register_jitable(forceinline=True, **_OPTIONS)(function)


def _stamp(function: Any) -> int:
    """Mark a function with a checksum of its file and of what that takes from other files."""
    parts = [Path(file).read_bytes() for file in (__file__, function.__code__.co_filename)]
    for name, value in function.__globals__.items():
        if isinstance(value, int | float | tuple | np.generic | np.ndarray):
            parts.append(f"{name}={value.tolist() if hasattr(value, 'tolist') else value}".encode())
        elif hasattr(callee := getattr(value, "py_func", value), "kernel_checksum"):
            parts.append(b"%d" % callee.kernel_checksum)
    function.kernel_checksum = crc32(b"".join(parts))
    return function.kernel_checksum


class _Announcer(event.Listener):
    """Explains the wait. Numba reports a compilation only when its cache has nothing."""

    announced = False

    def on_start(self, started: event.Event) -> None:
        if not self.announced and hasattr(started.data["dispatcher"].py_func, "kernel_checksum"):
            self.announced = True
            logging.getLogger("mnemogym").warning(
                "Compiling kernels for this machine. That takes some seconds, on first use only."
            )

    def on_end(self, ended: event.Event) -> None:
        pass


event.register("numba:compile", _Announcer())


def aligned_zeros(*shape: int) -> np.ndarray:
    """Return float32 zeros that start on a cache line, on which loops are up to a fifth faster."""
    size = math.prod(shape)
    room = np.zeros(size + 16, np.float32)
    return room[-room.ctypes.data % 64 // 4 :][:size].reshape(shape)


# The C library's exp and tanh cannot be vectorised, and these can.
_TAYLOR = tuple(math.log(2) ** power / math.factorial(power) for power in range(11, -1, -1))


@subroutine
def exp(x: float) -> float:
    """Return exp to 14 digits, for |x| up to 700."""
    twos = x * math.log2(math.e)
    whole, result = np.rint(twos), _TAYLOR[0]
    for coefficient in _TAYLOR[1:]:
        result = result * (twos - whole) + coefficient
    # Adding 2**52 leaves a whole number in the last bits, from where it is shifted to the exponent.
    bits = np.float64(whole + (2**52 + 1023)).view(np.int64)
    return result * np.int64(bits << 52).view(np.float64)


@subroutine
def sigmoid(x: float) -> float:
    return 1 / (1 + exp(700.0 if x < -700 else -700.0 if x > 700 else -x))


@subroutine
def tanh(x: float) -> float:
    return 2 * sigmoid(2 * x) - 1


@subroutine
def tanh32(x: Any) -> Any:
    """Return tanh in single precision, to within 3e-7.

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


@subroutine
def sigmoid32(x: Any) -> Any:
    return np.float32(0.5) + np.float32(0.5) * tanh32(np.float32(0.5) * x)


_BETA_1, _BETA_2, _EPSILON = 0.9, 0.999, 1e-8  # PyTorch's defaults
# Far below epsilon, these keep idle moments from decaying into denormal numbers, which are slow.
_LEAST_MEAN, _LEAST_SQUARE = np.float32(1e-22), np.float32(1e-30)


@subroutine
def adam_factors(rate: float, step: int, real: Any) -> tuple[float, ...]:
    """Return what `adam` needs for its `step`-th step, as the type `real`.

    Both bias corrections are folded into the step size and epsilon (Kingma & Ba 2015, Section 2).
    """
    root = math.sqrt(1 - _BETA_2 ** float(step))
    size, epsilon = real(rate * root / (1 - _BETA_1 ** float(step))), real(_EPSILON * root)
    return real(_BETA_1), real(1 - _BETA_1), real(_BETA_2), real(1 - _BETA_2), size, epsilon


@subroutine
def adam(gradient: float, mean: float, square: float, factors: Any) -> tuple[float, float, float]:
    """Return what to take off one parameter, and its gradient's new mean and mean square."""
    keep_1, take_1, keep_2, take_2, size, epsilon = factors
    mean = keep_1 * mean + (take_1 * gradient + _LEAST_MEAN)
    square = keep_2 * square + (take_2 * gradient * gradient + _LEAST_SQUARE)
    return size * mean / (np.sqrt(square) + epsilon), mean, square
