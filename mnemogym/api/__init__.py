"""One function a command, with plain values. The package exports each under its own name."""

import atexit
import shutil
import tempfile
from collections.abc import Iterable
from os import PathLike
from pathlib import Path

PathArgument = str | PathLike[str]


def listed(names: str | Iterable[str] | None) -> list[str]:
    """Take one name where several may stand."""
    return [names] if isinstance(names, str) else list(() if names is None else names)


def out_folder(out: PathArgument | None) -> Path:
    """Return the folder that a user named, or a temporary one that lasts until Python exits."""
    if out is not None:
        return Path(out).expanduser()
    folder = Path(tempfile.mkdtemp(prefix="mnemogym-"))
    atexit.register(shutil.rmtree, folder, ignore_errors=True)
    return folder
