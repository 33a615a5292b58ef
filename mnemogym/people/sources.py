"""A lab's files and folders as one table, with the columns that the files' names give."""

import re
from collections.abc import Sequence
from os import PathLike
from pathlib import Path
from typing import TypeAlias

import pandas as pd

from mnemogym.errors import UsageError
from mnemogym.people.cells import Confidential, key, listing
from mnemogym.people.layout import Layout
from mnemogym.people.sheet import CLUE, LIST, Sheet, Wanted, check_rows, from_frame, read_sheet

Source: TypeAlias = pd.DataFrame | str | PathLike[str] | Sequence[str | PathLike[str]]

_TABLES = re.compile(r".*\.(csv|tsv|txt|jsonl?|xlsx|parquet)(\.gz)?", re.IGNORECASE)
# What browsers and file managers add to the name of a second copy.
_COPY = re.compile(r"( ?\(\d+\)|[ _-]+\(?copy\)?( \(?\d+\)?)?)(?=\.|$)", re.IGNORECASE)


def read_source(source: Source, wanted: Wanted, layout: Layout) -> Sheet:
    """Return the wanted columns of all the tables, indexed by file and row."""
    notes: list[str] = []
    if isinstance(source, pd.DataFrame):
        if given := [name for name in ("name", "sheet", "encoding") if getattr(layout, name)]:
            raise UsageError(f"`{given[0]}=` is for files, and the trials are a DataFrame.")
        sheets = {"": from_frame(source, wanted)}
    else:
        paths = [source] if isinstance(source, str | PathLike) else source
        if not isinstance(paths, Sequence):
            paths = sorted(paths)  # such as the result of Path.glob
        sheets = _read_files(paths, wanted, layout, notes)
    notes += dict.fromkeys(note for sheet in sheets.values() for note in sheet.notes)
    tables = {file: sheet.cells for file, sheet in sheets.items() if len(sheet.cells)}
    if not tables:
        raise UsageError("The table has no trials under a header. Check the file.")
    if empty := [file for file in sheets if file not in tables]:
        notes.append(Confidential("Files without a trial", empty))
    cells = pd.concat(tables)
    check_rows(len(cells))
    for name in (name for name in cells if not name.startswith((CLUE, LIST))):
        if lacking := [file for file, table in tables.items() if name not in table]:
            notes.append(Confidential(f"Files without the column {name}, taken as empty", lacking))
    unused = dict.fromkeys(heading for sheet in sheets.values() for heading in sheet.unused)
    return Sheet(cells, list(unused), notes)


def _read_files(
    paths: Sequence[str | PathLike[str]], wanted: Wanted, layout: Layout, notes: list[str]
) -> dict[str, Sheet]:
    pattern = _pattern(layout.name) if layout.name else None
    files: dict[Path, Path] = {}
    for path in paths:
        if not isinstance(path, str | PathLike):
            raise UsageError(
                f"Cannot import a {type(path).__name__}. Give a DataFrame, or paths of files and "
                "folders."
            )
        files |= {file.resolve(): file for file in _files(Path(path).expanduser(), pattern, notes)}
    if not files:
        raise UsageError("There is nothing to import. Give a file or a folder.")
    sheets, rows = {}, 0
    for file in files.values():
        first = file.with_name(_COPY.sub("", file.name) or file.name)
        if layout.name_fields and first != file and first.resolve() in files:
            raise UsageError(
                f"{file} looks like a second copy of {first}, and would count as another session. "
                "Move one away, or rename it if it is someone else's."
            )
        try:
            sheet = read_sheet(file, wanted, layout.encoding, layout.sheet)
        except UsageError as error:
            raise error if str(file) in str(error) else UsageError(f"{file}: {error}") from None
        if pattern and (match := pattern.search(file.absolute().as_posix())):
            for name, value in zip(layout.name_fields, match.groups(), strict=True):
                if name in sheet.cells:
                    sheet.notes.append(f"The files' names give {name}, in place of their column.")
                for spelling in wanted.by_key[key(name)]:
                    sheet.cells[spelling] = value
        check_rows(rows := rows + len(sheet.cells))
        sheets[str(file) if len(files) > 1 else ""] = sheet
    return sheets


def _files(path: Path, pattern: re.Pattern[str] | None, notes: list[str]) -> list[Path]:
    """Return a file, or a folder's tables. With a pattern for names, look in subfolders too."""

    def fits(file: Path) -> bool:
        if pattern:
            return bool(pattern.search(file.absolute().as_posix()))
        return file.is_file() and bool(_TABLES.fullmatch(file.name))

    if not path.exists():
        raise UsageError(f"There is no file {path}. Check the path.")
    if not path.is_dir():
        if pattern and not fits(path):
            raise UsageError(f"{path} does not fit the pattern in `name=`. Change either.")
        return [path]
    entries = [p for p in path.rglob("*") if p.is_file()] if pattern else list(path.iterdir())
    # Hidden files, and those that Excel keeps beside an open workbook.
    shown = sorted(
        entry
        for entry in entries
        if not any(part.startswith((".", "~$")) for part in entry.relative_to(path).parts)
    )
    others = [entry.relative_to(path).as_posix() for entry in shown if not fits(entry)]
    if len(others) == len(shown):
        wanted = "file that fits the pattern in `name=`" if pattern else "table of its own"
        holds = f"It holds {listing(others, 5)}." if others else "It is empty."
        raise UsageError(f"{path} has no {wanted}. {holds}")
    if others:
        notes.append(Confidential("Files that were passed over", others))
    return list(filter(fits, shown))


def _pattern(name: str) -> re.Pattern[str]:
    """Return what matches the end of a path, with a group for each {column} of `name`."""
    words = {"*": "[^/]*"}
    parts = re.split(r"(\{[^{}]+\}|\*)", name.replace("\\", "/"))
    regex = "".join(
        words.get(part, "([^/]+?)") if place % 2 else re.escape(part)
        for place, part in enumerate(parts)
    )
    return re.compile(f"/{regex}$", re.IGNORECASE)
