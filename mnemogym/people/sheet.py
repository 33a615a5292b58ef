"""Finds the table of trials in one file, or takes a DataFrame, and returns the wanted columns."""

import csv
import gzip
import io
import json
import re
import zlib
from collections.abc import Callable, Collection, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from functools import cached_property, partial
from itertools import islice
from pathlib import Path
from typing import Any
from xml.etree.ElementTree import ParseError
from zipfile import BadZipFile

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv
import pyarrow.parquet as pq

from mnemogym.errors import UsageError, unknown
from mnemogym.interface import Array
from mnemogym.people.cells import as_text, key

MAX_BYTES = 200_000_000  # of a file
MAX_ROWS = 2_000_000
_MAX_CELLS = 200_000_000  # of a file, if its short rows are filled up
_HEADER_WITHIN = 100  # rows
_BATCH = 512  # rows; a few at a time keep Python's garbage collector idle
_ENCODINGS = ["utf-8", "cp1252"]  # after UTF-16, which is known by its byte-order mark
_SEPARATORS = ",;\t|"
_DAMAGE = (BadZipFile, EOFError, gzip.BadGzipFile, pa.ArrowException, ParseError, zlib.error)

# Headings that tell what is wrong with a table, by their `key`: of people, and of kinds of row.
WHO = re.compile(
    r"(sub|subj|subject|participant|ppt?|person|user|worker|prolific|session|run)"
    r"((private|public)?p?id|no|nr|num|number|code|name|index)?|p?id|group|cond"
)
KIND = re.compile(
    r"(zone|response|trial|event|screen)type|(zone|screen|component|object)name|"
    r"(trial|test)part|screen|display|sender|task|event"
)
CLUE = "\t"  # precedes such a heading among a sheet's cells
LIST = "\n"  # the column that numbers a JSON file's lists of trials

Rows = Callable[[], Iterator[Sequence[str]]]
Grid = tuple[list[pa.ChunkedArray], Array]  # columns of text, and how many cells each row had


@dataclass(frozen=True)
class Wanted:
    """The headings to read. They match in any case and with any punctuation.

    Attributes:
        ours: Those that we look for unasked.
        named: Those that the user typed. Of several headings that match, the exact one is taken.
    """

    ours: Collection[str]
    named: Collection[str] = ()

    @cached_property
    def by_key(self) -> dict[str, list[str]]:
        names: dict[str, list[str]] = {}
        for name in dict.fromkeys([*self.ours, *self.named]):
            names.setdefault(key(name), []).append(name)
        return names


@dataclass(frozen=True)
class Sheet:
    """A table's wanted columns.

    Attributes:
        cells: Headed as `Wanted` spells them, and indexed by the row numbers that a spreadsheet
            shows. `LIST` and the columns that begin with `CLUE` come too.
        unused: The other headings.
        notes: What was assumed.
    """

    cells: pd.DataFrame
    unused: list[str]
    notes: list[str] = field(default_factory=list)


def from_frame(frame: pd.DataFrame, wanted: Wanted) -> Sheet:
    """Take a DataFrame's columns, and the named levels of its index."""
    if named := [name for name in frame.index.names if name is not None and name not in frame]:
        frame = frame.reset_index(named)
    if not (pd.api.types.is_integer_dtype(frame.index) and frame.index.is_unique):
        frame = frame.reset_index(drop=True)
    places, unused = _places(list(frame), wanted, "The table")
    cells = frame.iloc[:, list(places.values())].set_axis(list(places), axis=1)
    for name in cells.columns[cells.dtypes == "object"]:
        if pd.api.types.infer_dtype(cells[name]) == "mixed":  # such as a list in a cell
            cells[name] = cells[name].map(lambda v: str(v) if np.ndim(v) else as_text(v))
    return Sheet(cells[frame.notna().any(axis=1)], unused)


def read_sheet(
    path: Path, wanted: Wanted, encoding: str | None = None, sheet: str | None = None
) -> Sheet:
    """Read a file.

    The header is the row that has most wanted headings, which also settles the separator of a
    text file and the sheet of a workbook.
    """
    suffix = Path(path.name.lower().removesuffix(".gz")).suffix
    if sheet is not None and suffix != ".xlsx":
        raise UsageError(f"{path} is no .xlsx workbook. Leave out `sheet=`.")
    if suffix in (".xls", ".ods", ".mat", ".sav", ".zip"):
        raise UsageError(f"Cannot read {suffix} files. Save the table as CSV, xlsx or Parquet.")
    try:
        data = read_bytes(path)
        if suffix == ".parquet":
            file = pq.ParquetFile(pa.BufferReader(data))
            check_rows(file.metadata.num_rows)
            frame = file.read().to_pandas(ignore_metadata=True)
            return from_frame(frame.set_axis(frame.index + 2), wanted)
        if suffix == ".xlsx":
            rows = max(_sheets(data, wanted, sheet), key=lambda rows: _header(rows, wanted)[0])
            return _collect(_columns(rows()), *_header(rows, wanted), wanted)
        text, notes = _decoded(data, encoding, path)
        is_json = re.match(r'\s*(\[\s*[{\]]|\{\s*")', text)
        found = _records(text, wanted) if is_json else _delimited(text, wanted)
        return Sheet(found.cells, found.unused, notes)
    except _DAMAGE as error:
        raise UsageError(
            f"{path} is damaged, or no {path.suffix} file ({error}). Save it again."
        ) from error


def read_bytes(path: Path) -> bytes:
    """Return a file's content, unpacked if it is gzipped."""
    with gzip.open(path) if path.suffix.lower() == ".gz" else path.open("rb") as file:
        data = file.read(MAX_BYTES + 1)
    if len(data) > MAX_BYTES:
        raise UsageError(f"{path} holds over {MAX_BYTES // 10**6} MB. Leave out unused columns.")
    return data


def check_rows(count: int) -> None:
    if count > MAX_ROWS:
        raise UsageError(f"The table has over {MAX_ROWS:,} rows. Import fewer participants.")


def _decoded(data: bytes, encoding: str | None, path: Path) -> tuple[str, list[str]]:
    from bs4 import UnicodeDammit

    if not data:
        return "", []
    encodings = [encoding.lower()] if encoding else _ENCODINGS
    text = UnicodeDammit(data, user_encodings=encodings)
    if text.original_encoding not in (*encodings, text.detector.sniffed_encoding):
        raise UsageError(
            f"{path} is not text in {encoding or 'UTF-8, UTF-16 or Windows-1252'}. Save it as "
            "UTF-8, or name its `encoding=`."
        )
    assumed = text.original_encoding == "cp1252" and not encoding
    note = "Text is read as Windows-1252. If labels look wrong, give `encoding=`."
    # Files that were joined end to end have a byte-order mark each.
    return (text.unicode_markup or "").replace("\ufeff", ""), [note] if assumed else []


def _records(text: str, wanted: Wanted) -> Sheet:
    """Read JSON as jsPsych writes it: lists of trials, one after another, or a trial a line."""
    decoder, space = json.JSONDecoder(), re.compile(r"\s*")
    records: list[Any] = []
    lists: list[int] = []
    end = 0
    while (start := space.match(text, end).end()) < len(text):  # type: ignore[union-attr]
        try:
            value, end = decoder.raw_decode(text, start)
        except (ValueError, RecursionError) as error:
            raise UsageError(f"The JSON is damaged ({error}). Save it again.") from error
        if isinstance(value, dict) and isinstance(value.get("trials"), list):
            shared = {name: each for name, each in value.items() if name != "trials"}
            value = [shared | row if isinstance(row, dict) else row for row in value["trials"]]
        last = lists[-1] if lists else 0
        lists += [last + 1] * len(value) if isinstance(value, list) else [last]
        records += value if isinstance(value, list) else [value]
    check_rows(len(records))
    if not all(isinstance(record, dict) for record in records):
        raise UsageError("The JSON is no list of trials. Save one object a trial, as jsPsych does.")
    sheet = from_frame(pd.DataFrame(records, range(1, len(records) + 1), dtype=object), wanted)
    return Sheet(sheet.cells.assign(**{LIST: np.take(lists, sheet.cells.index - 1)}), sheet.unused)


@contextmanager
def _long_cells() -> Iterator[None]:
    """Lift the limit on a cell, which an image or a page of HTML in an unused column passes."""
    before = csv.field_size_limit(MAX_BYTES)
    try:
        yield
    finally:
        csv.field_size_limit(before)


def _delimited(text: str, wanted: Wanted) -> Sheet:
    data = text.encode()
    if b"\r" in data:
        data = data.replace(b"\r\n", b"\n").replace(b"\r", b"\n")
    with _long_cells():
        headers = {mark: _header(partial(_text_rows, data, mark), wanted) for mark in _SEPARATORS}
        separator = max(headers, key=lambda mark: headers[mark][0])
        columns = _regular(data, separator) or _columns(_text_rows(data, separator))
    return _collect(columns, *headers[separator], wanted)


def _regular(data: bytes, separator: str) -> Grid | None:
    """Return the columns of text whose lines are rows of one length, which PyArrow reads fastest.

    It takes no other shape, and would let one stray quote swallow the rows after it.
    """
    lines = data.count(b"\n") + (not data.endswith(b"\n"))
    if lines > MAX_ROWS or (b'"' in data and f'{separator} "'.encode() in data):
        return None
    width = data[: data.find(b"\n") + 1 or None].count(separator.encode()) + 1
    try:
        table = pyarrow.csv.read_csv(
            pa.BufferReader(data),
            pyarrow.csv.ReadOptions(use_threads=False, autogenerate_column_names=True),
            pyarrow.csv.ParseOptions(delimiter=separator, ignore_empty_lines=False),
            pyarrow.csv.ConvertOptions(column_types={f"f{i}": pa.string() for i in range(width)}),
        )
    except pa.ArrowInvalid:
        return None
    return (table.columns, np.full(lines, table.num_columns)) if len(table) == lines else None


def _text_rows(data: bytes, separator: str) -> Iterator[Sequence[str]]:
    lines = (line.decode().rstrip(" \n") + "\n" for line in io.BytesIO(data))
    # Strict, or one stray quote would swallow the rows after it.
    return csv.reader(lines, delimiter=separator, skipinitialspace=True, strict=True)


def _workbook_rows(page: Any) -> Iterator[Sequence[str]]:
    page.reset_dimensions()  # some programs store a wrong size
    return (list(map(as_text, row)) for row in page.iter_rows(values_only=True))


def _sheets(data: bytes, wanted: Wanted, name: str | None) -> list[Rows]:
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
            "Name one with `sheet=`, or join them."
        )
    return list(sheets.values())


def _header(rows: Rows, wanted: Wanted) -> tuple[int, int]:
    """Return how many wanted headings the best row has, and its number."""
    counts = [0]
    with suppress(csv.Error):  # a wrong separator; with the right one, `_columns` names the row
        for row in islice(rows(), _HEADER_WITHIN):
            counts.append(len({key(cell[:200]) for cell in row}.intersection(wanted.by_key)))
            if counts[-2] >= 3 and not counts[-1]:  # a header, and then a trial
                break
    return max(counts), counts.index(max(counts))


def _places(
    header: Sequence[object], wanted: Wanted, what: str
) -> tuple[dict[str, int], list[str]]:
    """Return the place of each wanted heading and of each clue, and the unwanted headings."""
    headings = [str(heading).strip() for heading in header]
    matches: dict[str, list[int]] = {}
    clues = {}
    for place, heading in enumerate(headings):
        for name in wanted.by_key.get(spelt := key(heading), ()):
            matches.setdefault(name, []).append(place)
        if WHO.fullmatch(spelt) or KIND.fullmatch(spelt):
            clues[CLUE + heading] = place
    places = {}
    for name, found in matches.items():
        exact = [place for place in found if headings[place] == name and name not in wanted.ours]
        places[name], *others = exact or found
        if others:
            first, second = headings[places[name]], headings[others[0]]
            fix = "Rename or delete one" + (", or name it in `columns=`" * (first != second))
            raise UsageError(f"{what} has two columns for {name}: {first!r} and {second!r}. {fix}.")
    unused = [name for place, name in enumerate(headings) if name and place not in places.values()]
    own = {place for name, place in places.items() if name in wanted.ours}
    return places | {name: place for name, place in clues.items() if place not in own}, unused


def _columns(rows: Iterator[Sequence[str]]) -> Grid:
    """Return the columns of rows of any lengths."""
    batches, count, width = [], 0, 1
    while True:
        batch: list[Sequence[str]] = []
        try:
            batch.extend(islice(rows, _BATCH))
        except csv.Error as error:
            number = count + len(batch) + 1
            raise UsageError(f"Cannot read row {number} ({error}). Check its quotes.") from error
        batches.append(pa.array(batch, pa.list_(pa.string())))
        check_rows(count := count + len(batch))
        if count * (width := max([width, *map(len, batch)])) > _MAX_CELLS:
            raise UsageError(f"A row has {width:,} cells. Leave out unused columns.")
        if len(batch) < _BATCH:
            break
    lists = pa.concat_arrays(batches)
    starts, lengths = lists.offsets.to_numpy()[:-1], np.diff(lists.offsets)
    columns = (lists.values.take(pa.array(starts + i, mask=lengths <= i)) for i in range(width))
    return [pa.chunked_array([column.fill_null("")]) for column in columns], lengths


class _Coded:
    """A column as its distinct cells, so that each is trimmed and looked at once."""

    def __init__(self, column: pa.ChunkedArray):
        encoded = column.combine_chunks().dictionary_encode()
        self.codes = encoded.indices.to_numpy()
        self.cells = pc.utf8_trim_whitespace(encoded.dictionary)

    def among(self, texts: Sequence[str]) -> Array:
        found = np.asarray(pc.is_in(self.cells, pa.array(texts, pa.string())))
        return found.take(self.codes)

    def rows(self, numbers: Array) -> pa.Array:
        codes = self.codes.take(numbers)
        if len(codes) < max(_BATCH, len(self.cells)) * 10:
            return self.cells.take(codes)
        distinct = self.cells.dictionary_encode()  # categories spare `convert` its search for them
        codes = distinct.indices.to_numpy().take(codes)
        return pa.DictionaryArray.from_arrays(codes, distinct.dictionary)


def _collect(grid: Grid, found: int, number: int, wanted: Wanted) -> Sheet:
    """Take the rows under the header that `_header` found.

    Files that were joined end to end repeat their header, with its columns in any order.
    """
    columns, lengths = list(map(_Coded, grid[0])), grid[1]
    filled = ~np.array([column.among([""]) for column in columns])
    if not filled.any():
        return Sheet(pd.DataFrame(), [])
    if not found:
        raise UsageError(
            f"None of the first {_HEADER_WITHIN} rows names a column such as participant or "
            "trial. Add a header, or say what yours are called with `columns=`."
        )

    def row(index: int) -> list[str]:
        return [column.cells[column.codes[index]].as_py() for column in columns]

    headings = [cell for cell in row(number - 1) if key(cell) in wanted.by_key]
    known = np.sum([column.among(headings) for column in columns], axis=0, dtype=np.int16)
    later = np.flatnonzero(known[number:] >= max(2, found / 2)) + number
    titles = [row(index) for index in range(number - 1)]
    parts, unused = [], []
    for start, end in zip([number - 1, *later], [*later, filled.shape[1]], strict=True):
        header = row(start)
        places, others = _places(header, wanted, f"Row {start + 1}")
        while end - 1 > start and row(end - 1) in titles:  # those of the next file
            end -= 1
        body = np.flatnonzero(filled[:, start + 1 : end].any(axis=0)) + start + 1
        if (long := body[filled[lengths[start] :, body].any(axis=0)]).size:
            raise UsageError(
                f"Row {long[0] + 1} has more cells than the header. Put quotes around any value "
                "that holds the separator, such as a decimal comma."
            )
        cells = {name: columns[place].rows(body) for name, place in places.items()}
        parts.append(pa.table(cells | {"_row": body + 1}).to_pandas(use_threads=False))
        unused += others
    return Sheet(pd.concat(parts).set_index("_row"), list(dict.fromkeys(unused)))
