"""Writing files: either whole or absent, and as CSV that is safe to open in a spreadsheet."""

import json
import os
import re
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Any
from uuid import uuid4
from zlib import crc32

from mnemogym.errors import UsageError

if TYPE_CHECKING:
    from pandas import DataFrame

_FORMULA_STARTS = ("=", "+", "-", "@", "\t", "\r")


@contextmanager
def atomic(path: Path) -> Iterator[Path]:
    """Yield a scratch path to write, which takes the place of `path` if no error is raised.

    It is absolute, so that no library reads a name such as `lr:0.1` as an address.
    """
    path.parent.mkdir(parents=True, exist_ok=True)
    scratch = path.absolute().with_name(f".{path.name}.{uuid4().hex}.part")
    try:
        yield scratch
        with scratch.open("rb+") as file:
            os.fsync(file.fileno())
        scratch.replace(path)
    finally:
        scratch.unlink(missing_ok=True)


def write_text(path: Path, text: str) -> None:
    with atomic(path) as scratch:
        scratch.write_text(text, encoding="utf-8", newline="")


def write_new(path: Path, text: str) -> None:
    """Write a file that a user named, unless that would replace another."""
    if path.exists() and not (path.is_file() and path.read_bytes() == text.encode()):
        raise UsageError(f"{path} exists. Give another `out=`, or delete it.")
    write_text(path, text)


def as_folder(path: Path) -> Path:
    if any(each.is_file() for each in (path, *path.parents)):
        raise UsageError(f"{path} is a file, or lies under one. Give a folder in its place.")
    return path


def folder_name(text: str) -> str:
    """Return a name that every file system takes. Different texts keep different names."""
    safe = re.sub(r"[^a-z0-9_=,.-]", "_", text.lower())[:80]
    return safe if safe == text else f"{safe}-{crc32(json.dumps(text).encode()):08x}"


def as_csv(table: "DataFrame") -> str:
    """Return CSV in which text that a spreadsheet would run as a formula has a leading quote."""
    text = [name for name in table if table[name].dtype.kind not in "biufc"]
    safe = table.assign(**{name: table[name].map(inert) for name in text})
    return safe.rename(columns=inert).to_csv(index=False, lineterminator="\n")


def inert(value: Any) -> Any:
    return f"'{value}" if isinstance(value, str) and value.startswith(_FORMULA_STARTS) else value
