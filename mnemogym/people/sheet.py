"""Finds the table of trials in a file, and returns its cells as text."""

import csv
import gzip
import io
import math
import re
import unicodedata
import zlib
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import islice
from pathlib import Path
from typing import Any
from xml.etree.ElementTree import ParseError
from zipfile import BadZipFile

import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
from charset_normalizer import CharsetMatch, from_bytes

from mnemogym.errors import UsageError, unknown

MAX_BYTES = 200_000_000
MAX_ROWS = 2_000_000
_HEADER_WITHIN = 100  # rows
_ENCODINGS = ["utf_8", "utf_16", "cp1252"]  # what spreadsheets write
_SEPARATORS = ",;\t|"
_DAMAGE = (BadZipFile, EOFError, gzip.BadGzipFile, pa.ArrowException, ParseError, zlib.error)

Rows = Callable[[], Iterator[Sequence[str]]]


@dataclass(frozen=True)
class Sheet:
    """The cells of the wanted columns, indexed by the row numbers that a spreadsheet shows.

    Attributes:
        notes: What was assumed or left out.
    """

    cells: pd.DataFrame
    notes: list[str]


def key(text: str) -> str:
    """Return what is left of a name without its case, spaces and punctuation."""
    return re.sub(r"[\W_]+", "", unicodedata.normalize("NFKC", text).casefold())


def read_sheet(
    path: Path, wanted: Mapping[str, str], encoding: str | None = None, sheet: str | None = None
) -> Sheet:
    """Read a table. `wanted` gives our name for each heading's `key`.

    The header is the row that has most of those headings, which also settles the separator of a
    text file and the sheet of a workbook.
    """
    suffix, notes = path.suffix.lower(), []
    if sheet is not None and suffix != ".xlsx":
        raise UsageError(f"{path} is no .xlsx workbook. Leave out --sheet.")
    try:
        data = _bytes(path)
        readings: list[Rows]
        if suffix == ".parquet":
            readings = [partial(_parquet_rows, pq.ParquetFile(io.BytesIO(data)))]
        elif suffix == ".xlsx":
            readings = _sheets(data, wanted, sheet)
        else:
            text = _decoded(data, encoding, path)
            readings = [partial(_text_rows, str(text), separator) for separator in _SEPARATORS]
            if text.encoding == "cp1252" and not encoding:
                notes.append(
                    "The file is read as Windows-1252. If labels look wrong, give --encoding."
                )
        cells, unused = _collect(max(readings, key=lambda rows: _header(rows, wanted)[0]), wanted)
    except _DAMAGE as error:
        raise UsageError(
            f"{path} is damaged, or no {suffix} file ({error}). Save it again."
        ) from error
    if unused:
        notes.append(f"Columns left out: {', '.join(map(repr, unused))}.")
    return Sheet(cells, notes)


def _bytes(path: Path) -> bytes:
    if not path.is_file():
        raise UsageError(f"There is no file {path}. Check the path.")
    suffix = path.suffix.lower()
    if suffix in (".xls", ".ods", ".mat", ".sav", ".zip", ".json"):
        raise UsageError(f"Cannot read {suffix} files. Save the table as CSV, xlsx or Parquet.")
    with gzip.open(path) if suffix == ".gz" else path.open("rb") as file:
        data = file.read(MAX_BYTES + 1)
    if len(data) > MAX_BYTES:
        raise UsageError(f"{path} holds over {MAX_BYTES // 10**6} MB. Leave out unused columns.")
    return data


def _decoded(data: bytes, encoding: str | None, path: Path) -> CharsetMatch:
    encodings = [encoding] if encoding else _ENCODINGS
    matches = from_bytes(data, cp_isolation=encodings, threshold=math.inf)
    if not matches:
        raise UsageError(
            f"{path} is not text in {' or '.join(encodings)}. Save it as UTF-8, or name its "
            "--encoding."
        )
    # The library ranks by how much text looks like prose, which says nothing about a table.
    return min(matches, key=lambda match: match.encoding == "cp1252")


def _text_rows(text: str, separator: str) -> Iterator[Sequence[str]]:
    lines = (line.rstrip(" \n") + "\n" for line in io.StringIO(text, newline=None))
    # Strict, or one stray quote would swallow the rows after it.
    return csv.reader(lines, delimiter=separator, skipinitialspace=True, strict=True)


def _workbook_rows(page: Any) -> Iterator[Sequence[str]]:
    page.reset_dimensions()  # some programs store a wrong size
    return map(_as_text, page.iter_rows(values_only=True))


def _parquet_rows(file: pq.ParquetFile) -> Iterator[Sequence[str]]:
    _check_rows(file.metadata.num_rows)
    yield file.schema_arrow.names
    for batch in file.iter_batches(4096):
        yield from map(_as_text, zip(*(column.to_pylist() for column in batch), strict=True))


def _as_text(values: Iterable[Any]) -> list[str]:
    return [
        "" if v is None else str(int(v) if isinstance(v, float) and v.is_integer() else v)
        for v in values
    ]


def _sheets(data: bytes, wanted: Mapping[str, str], name: str | None) -> list[Rows]:
    import openpyxl

    try:
        book = openpyxl.load_workbook(io.BytesIO(data), read_only=True, data_only=True)
    except KeyError as error:  # an archive of something else
        raise BadZipFile(error) from error
    sheets = {page.title: partial(_workbook_rows, page) for page in book.worksheets}
    if name is not None:
        if name not in sheets:
            raise unknown("sheet", name, sheets)
        return [sheets[name]]
    tables = [title for title, rows in sheets.items() if _header(rows, wanted)[0] >= 3]
    if len(tables) > 1:
        raise UsageError(
            f"The sheets {', '.join(map(repr, tables))} all look like tables of trials. "
            "Name one with --sheet, or join them."
        )
    return list(sheets.values())


def _header(rows: Rows, wanted: Mapping[str, str]) -> tuple[int, int]:
    """Return how many wanted headings the best row has, and its number."""
    counts = [0]
    try:
        for row in islice(rows(), _HEADER_WITHIN):
            counts.append(len(wanted.keys() & set(map(key, row))))
    except csv.Error:
        pass  # a wrong separator; with the right one, `_collect` reports the row
    return max(counts), counts.index(max(counts))


def _collect(rows: Rows, wanted: Mapping[str, str]) -> tuple[pd.DataFrame, list[str]]:
    """Return the wanted columns, and the headings of the others."""
    found, number = _header(rows, wanted)
    if not found:
        raise UsageError(
            f"None of the first {_HEADER_WITHIN} rows names a column such as participant or "
            "trial. Add a header, or say what yours are called, as in --column participant=subject."
        )
    remaining = islice(rows(), number - 1, None)
    header = list(next(remaining))
    names = {place: wanted[key(cell)] for place, cell in enumerate(header) if key(cell) in wanted}
    if twice := [name for name in names.values() if list(names.values()).count(name) > 1]:
        raise UsageError(f"Row {number} has two columns for {twice[0]}. Rename or delete one.")
    numbers, kept = [], []
    try:
        for row in remaining:
            number += 1
            _check_rows(number)
            if row == header or not "".join(row).strip():  # joined files repeat their header
                continue
            if "".join(row[len(header) :]).strip():
                raise UsageError(
                    f"Row {number} has more cells than the header. Put quotes around any value "
                    "that holds the separator, such as a decimal comma."
                )
            numbers.append(number)
            kept.append([row[place] if place < len(row) else "" for place in names])
    except csv.Error as error:
        raise UsageError(f"Cannot read row {number + 1} ({error}). Check its quotes.") from error
    if not kept:
        raise UsageError("The table has a header and no trials. Check the file.")
    unused = [cell.strip() for i, cell in enumerate(header) if i not in names and cell.strip()]
    return pd.DataFrame(kept, numbers, list(names.values()), dtype=object), unused


def _check_rows(count: int) -> None:
    if count > MAX_ROWS:
        raise UsageError(f"The table has over {MAX_ROWS:,} rows. Import fewer participants.")
