"""Files that are either whole or absent, and the record that says what a folder holds."""

import json
import os
import re
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any
from uuid import uuid4
from zlib import crc32

from mnemogym.errors import UsageError

FORMAT = 1  # of everything that we store


@contextmanager
def atomic(path: Path) -> Iterator[Path]:
    """Yield a scratch path to write, which takes the place of `path` if no error is raised."""
    path.parent.mkdir(parents=True, exist_ok=True)
    scratch = path.with_name(f".{path.name}.{uuid4().hex}.part")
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
        raise UsageError(f"{path} exists. Give another --out, or delete it.")
    write_text(path, text)


def folder_name(text: str) -> str:
    """Return a name that every file system takes. Different texts keep different names."""
    safe = re.sub(r"[^a-z0-9_=,.-]", "_", text.lower())[:80]
    return safe if safe == text else f"{safe}-{crc32(json.dumps(text).encode()):08x}"


def write_record(folder: Path, kind: str, record: dict[str, Any]) -> None:
    """Write `<kind>.json`, the file that says what a folder holds."""
    write_text(folder / f"{kind}.json", json.dumps({"format": FORMAT} | record, indent=2) + "\n")


def read_record(folder: Path, kind: str) -> dict[str, Any]:
    path = folder / f"{kind}.json"
    if not path.is_file():
        raise UsageError(f"{folder} holds no {kind}: it has no {path.name}. Check the path.")
    try:
        record = json.loads(path.read_bytes())
        newer = record["format"] > FORMAT
    except (ValueError, KeyError, TypeError) as error:
        raise UsageError(f"{path} is damaged ({error}). Restore it, or start anew.") from error
    if newer:
        raise UsageError(
            f"{folder} is in format {record['format']}, and this version of mnemogym reads up to "
            f"format {FORMAT}. Upgrade mnemogym."
        )
    return record


def check_free(folder: Path, kind: str) -> None:
    """Refuse to put a new `kind` of result among other files."""
    if any(path.is_file() for path in (folder, *folder.parents)):
        raise UsageError(f"{folder} is a file, or lies under one. Give a folder as --out.")
    # The record is looked for last, as another command may be writing the same thing just now.
    if any(folder.glob("[!.]*")) and not (folder / f"{kind}.json").is_file():
        raise UsageError(f"{folder} holds other files, and no {kind}. Give a new folder as --out.")
