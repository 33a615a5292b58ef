"""Named arrays: on disk as safetensors, and compared with what was stored."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
from numpy.typing import ArrayLike
from safetensors import SafetensorError, safe_open
from safetensors.numpy import load_file, save

from mnemogym.errors import UsageError
from mnemogym.files import atomic
from mnemogym.interface import Tensors

_TOLERANCE = 1e-5  # lets another processor round in its own way


def agree(first: ArrayLike, second: ArrayLike) -> bool:
    """Whether two samples or columns are the same but for rounding."""
    a, b = np.asarray(first), np.asarray(second)
    if a.shape != b.shape or not {a.dtype.kind, b.dtype.kind} <= set("biuf"):
        return a.tolist() == b.tolist()
    return np.allclose(a, b, rtol=_TOLERANCE, atol=_TOLERANCE, equal_nan=True)


def save_tensors(path: Path, tensors: Tensors) -> None:
    # safetensors writes an array's buffer as it lies, so a view must be copied first.
    data = save({name: np.array(values, order="C") for name, values in tensors.items()})
    with atomic(path) as scratch:
        scratch.write_bytes(data)


def load_tensors(path: Path) -> Tensors:
    if not is_whole(path):
        raise UsageError(f"{path} is missing or damaged. Repeat the run's command to restore it.")
    return load_file(path)


def is_whole(path: Path) -> bool:
    try:
        with safe_open(path, "np"):
            return True
    except (SafetensorError, FileNotFoundError):
        return False


def joined(parts: Sequence[Tensors]) -> Tensors:
    """Join arrays along their first axis. Zeros fill up those of shorter sessions."""
    found = {}
    for name in parts[0]:
        arrays = [part[name] for part in parts]
        most = np.max([each.shape for each in arrays], axis=0)
        if any(each.shape[1:] != tuple(most[1:]) for each in arrays):
            arrays = [np.pad(a, [(0, 0), *((0, n) for n in (most - a.shape)[1:])]) for a in arrays]
        found[name] = np.concatenate(arrays)
    return found


def nest(prefix: str, tensors: Tensors) -> Tensors:
    return {f"{prefix}/{name}": values for name, values in tensors.items()}


def unnest(prefix: str, tensors: Tensors) -> Tensors:
    start = f"{prefix}/"
    return {name[len(start) :]: v for name, v in tensors.items() if name.startswith(start)}
