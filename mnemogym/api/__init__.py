"""The public functions, one for each command. The package exports each as `mnemogym.NAME`."""

from __future__ import annotations

import atexit
import shutil
import tempfile
from collections.abc import Iterable
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, Any

from mnemogym.errors import UsageError

if TYPE_CHECKING:
    from mnemogym.runs.run import Run

PathArgument = str | PathLike[str]


def listed(given: Any) -> list[Any]:
    """Return None, one value or several as a list. A string or a table counts as one value."""
    if given is None:
        return []
    several = isinstance(given, Iterable) and getattr(given, "ndim", 1) == 1
    return list(given) if several and not isinstance(given, str) else [given]


def as_run(run: PathArgument) -> Run:
    from mnemogym.runs.run import Run

    if not isinstance(run, str | PathLike):
        raise UsageError(
            f"A {type(run).__name__} is no run. Give a run or its folder here; "
            "`mnemogym.import_trials` makes one from a table."
        )
    return Run(run)


def out_folder(out: PathArgument | None) -> Path:
    """Return the folder that a user named, or a temporary one that lasts until Python exits."""
    if out is not None:
        return Path(out).expanduser()
    folder = Path(tempfile.mkdtemp(prefix="mnemogym-"))
    atexit.register(shutil.rmtree, folder, ignore_errors=True)
    return folder
