"""One function a command, with plain values. The package exports each under its own name."""

import atexit
import shutil
import tempfile
from os import PathLike
from pathlib import Path

PathArgument = str | PathLike[str]


def out_folder(out: PathArgument | None) -> Path:
    """Return the folder that a user named, or a temporary one that lasts until Python exits."""
    if out is not None:
        return Path(out).expanduser()
    folder = Path(tempfile.mkdtemp(prefix="mnemogym-"))
    atexit.register(shutil.rmtree, folder, ignore_errors=True)
    return folder
