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
import pyarrow.parquet as pq

from mnemogym.errors import UsageError, unknown
from mnemogym.people.cells import as_text, key

MAX_BYTES = 200_000_000  # of a file
MAX_ROWS = 2_000_000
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
            return _collect(_as_lists(rows()), *_header(rows, wanted), wanted)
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
        rows = _split(data, separator) or _as_lists(_text_rows(data, separator))
    return _collect(rows, *headers[separator], wanted)


def _split(data: bytes, separator: str) -> pa.ListArray | None:
    """Return the rows, several times faster than `csv`, unless quotes do more than wrap a cell."""
    if data.count(b"\n") > MAX_ROWS:
        return None  # these may be line breaks within cells, which `csv` can tell from rows
    lines = pc.split_pattern(pa.array([data], pa.binary()).view(pa.string()), "\n").values
    rows = pc.split_pattern(lines, separator)
    if b'"' in data:
        cells = rows.values
        wrapped = pc.and_(pc.starts_with(cells, '"'), pc.ends_with(cells, '"'))
        wrapped = pc.and_(wrapped, pc.greater(pc.binary_length(cells), 1))
        if 2 * wrapped.true_count != data.count(b'"'):
            return None
        rows = pa.ListArray.from_arrays(rows.offsets, pc.ascii_trim(cells, '"'))
    spaced = b" " in data or (b"\t" in data and separator != "\t") or not data.isascii()
    return _trimmed(rows) if spaced else rows


def _trimmed(rows: pa.ListArray) -> pa.ListArray:
    return pa.ListArray.from_arrays(rows.offsets, pc.utf8_trim_whitespace(rows.values))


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
    with suppress(csv.Error):  # a wrong separator; with the right one, `_as_lists` names the row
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


def _as_lists(rows: Iterator[Sequence[str]]) -> pa.ListArray:
    batches, count = [], 0
    while True:
        batch: list[Sequence[str]] = []
        try:
            batch.extend(islice(rows, _BATCH))
        except csv.Error as error:
            number = count + len(batch) + 1
            raise UsageError(f"Cannot read row {number} ({error}). Check its quotes.") from error
        batches.append(pa.array(batch, pa.list_(pa.string())))
        check_rows(count := count + len(batch))
        if len(batch) < _BATCH:
            return _trimmed(pa.concat_arrays(batches))


def _collect(rows: pa.ListArray, found: int, number: int, wanted: Wanted) -> Sheet:
    """Take the rows under the header that `_header` found.

    Files that were joined end to end repeat their header, with its columns in any order.
    """
    offsets, cells = rows.offsets.to_numpy(), rows.values
    lengths, sizes = np.diff(offsets), pc.binary_length(cells).to_numpy()
    if not sizes.any():
        return Sheet(pd.DataFrame(), [])
    if not found:
        raise UsageError(
            f"None of the first {_HEADER_WITHIN} rows names a column such as participant or "
            "trial. Add a header, or say what yours are called with `columns=`."
        )

    def row(index: int) -> list[str]:
        return cells[offsets[index] : offsets[index + 1]].to_pylist()

    before = np.zeros(len(sizes) + 1, np.int32)  # the bytes of all the cells before each
    sizes.cumsum(out=before[1:])
    headings = pa.array([cell for cell in row(number - 1) if key(cell) in wanted.by_key])
    long_enough = np.flatnonzero(sizes >= min(len(cell.as_py()) for cell in headings))
    known = long_enough[np.asarray(pc.is_in(cells.take(long_enough), headings))]
    known_in_row = np.bincount(offsets.searchsorted(known, "right") - 1)
    later = np.flatnonzero(known_in_row[number:] >= max(2, found / 2)) + number
    titles = [row(index) for index in range(number - 1)]
    parts, unused = [], []
    for start, end in zip([number - 1, *later], [*later, len(rows)], strict=True):
        header = row(start)
        places, others = _places(header, wanted, f"Row {start + 1}")
        while end - 1 > start and row(end - 1) in titles:  # those of the next file
            end -= 1
        body = np.arange(start + 1, end)
        body = body[before[offsets[body + 1]] > before[offsets[body]]]
        beyond = offsets[body] + np.minimum(lengths[body], len(header))
        if (long := body[before[offsets[body + 1]] > before[beyond]]).size:
            raise UsageError(
                f"Row {long[0] + 1} has more cells than the header. Put quotes around any value "
                "that holds the separator, such as a decimal comma."
            )
        first, counts = offsets[body], lengths[body]
        columns = {
            name: cells.take(pa.array(first + place, mask=counts <= place))
            for name, place in places.items()
        }
        parts.append(pa.table(columns | {"_row": body + 1}))
        unused += others
    table = pa.concat_tables(parts, promote_options="default").to_pandas()
    return Sheet(table.set_index("_row"), list(dict.fromkeys(unused)))
