"""Reads the wanted columns of a lab's files and folders, or of a DataFrame, as one table."""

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
from os import PathLike
from pathlib import Path
from typing import Any, TypeAlias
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
from mnemogym.people.cells import Confidential, as_text, key, listing

MAX_BYTES = 200_000_000  # of a file
MAX_ROWS = 2_000_000
_MAX_CELLS = 200_000_000  # of a file, if its short rows are filled up
_HEADER_WITHIN = 100  # rows
_BATCH = 512  # rows; a few at a time keep Python's garbage collector idle
_ENCODINGS = ["utf-8", "cp1252"]  # after UTF-16, which is known by its byte-order mark
_SEPARATORS = ",;\t|"
_DAMAGE = (BadZipFile, EOFError, gzip.BadGzipFile, pa.ArrowException, ParseError, zlib.error)
_TABLES = re.compile(r".*\.(csv|tsv|txt|jsonl?|xlsx|parquet)(\.gz)?", re.IGNORECASE)
# What browsers and file managers add to the name of a second copy.
_COPY = re.compile(r"( ?\(\d+\)|[ _-]+\(?copy\)?( \(?\d+\)?)?)(?=\.|$)", re.IGNORECASE)

# Headings that tell what is wrong with a table, by their `key`: of people, and of kinds of row.
WHO = re.compile(
    r"(sub|subj|subject|participant|ppt?|person|user|worker|prolific|session|run)"
    r"((private|public)?p?id|no|nr|num|number|code|name|index)?|p?id|group|cond|list"
)
KIND = re.compile(
    r"(zone|response|trial|test|event|screen|stim|stimulus|row)?(type|kind|part|label)|"
    r"(zone|screen|component|object|display|sender|task|event|routine)(name)?"
)
CLUE = "\t"  # precedes such a heading among a sheet's cells
LIST = "\n"  # the column that tells a JSON file's lists apart, and below 0 objects beside them

Source: TypeAlias = pd.DataFrame | str | PathLike[str] | Sequence[str | PathLike[str]]
Rows = Callable[[], Iterator[Sequence[str]]]
Grid = tuple[list[pa.ChunkedArray], Array]  # columns of text, and how many cells each row had


@dataclass(frozen=True)
class Reading:
    """How files are named and saved. `mnemogym.import_trials` has the details."""

    name: str | None = None
    encoding: str | None = None
    sheet: str | None = None

    @property
    def name_fields(self) -> list[str]:
        return re.findall(r"\{([^{}]+)\}", self.name or "")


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


def read_source(source: Source, wanted: Wanted, how: Reading) -> Sheet:
    """Return the wanted columns of all the tables, indexed by file and row."""
    notes: list[str] = []
    if isinstance(source, pd.DataFrame):
        if given := [name for name in ("name", "sheet", "encoding") if getattr(how, name)]:
            raise UsageError(f"`{given[0]}=` is for files, and the trials are a DataFrame.")
        sheets = {"": _from_frame(source, wanted)}
    else:
        paths = [source] if isinstance(source, str | PathLike) else source
        if not isinstance(paths, Sequence):
            paths = sorted(paths)  # such as the result of Path.glob
        sheets = _read_files(paths, wanted, how, notes)
    notes += dict.fromkeys(note for sheet in sheets.values() for note in sheet.notes)
    tables = {file: sheet.cells for file, sheet in sheets.items() if len(sheet.cells)}
    if not tables:
        raise UsageError("The table has no trials under a header. Check the file.")
    if empty := [file for file in sheets if file not in tables]:
        notes.append(Confidential("Files without a trial", empty))
    cells = pd.concat(tables)
    _check_rows(len(cells))
    for name in (name for name in cells if not name.startswith((CLUE, LIST))):
        if lacking := [file for file, table in tables.items() if name not in table]:
            notes.append(Confidential(f"Files without the column {name}, taken as empty", lacking))
    unused = dict.fromkeys(heading for sheet in sheets.values() for heading in sheet.unused)
    return Sheet(cells, list(unused), notes)


def _read_files(
    paths: Sequence[str | PathLike[str]], wanted: Wanted, how: Reading, notes: list[str]
) -> dict[str, Sheet]:
    pattern = _pattern(how.name) if how.name else None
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
        if how.name_fields and first != file and first.resolve() in files:
            raise UsageError(
                f"{file} looks like a second copy of {first}, and would count as another session. "
                "Move one away, or rename it if it is someone else's."
            )
        try:
            sheet = _read_sheet(file, wanted, how.encoding, how.sheet)
        except UsageError as error:
            raise error if str(file) in str(error) else UsageError(f"{file}: {error}") from None
        if pattern and (match := pattern.search(file.absolute().as_posix())):
            for name, value in zip(how.name_fields, match.groups(), strict=True):
                if name in sheet.cells:
                    sheet.notes.append(f"The files' names give {name}, in place of their column.")
                for spelling in wanted.by_key[key(name)]:
                    sheet.cells[spelling] = value
        _check_rows(rows := rows + len(sheet.cells))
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


def _from_frame(frame: pd.DataFrame, wanted: Wanted) -> Sheet:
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


def _read_sheet(path: Path, wanted: Wanted, encoding: str | None, sheet: str | None) -> Sheet:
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
            _check_rows(file.metadata.num_rows)
            frame = file.read().to_pandas(ignore_metadata=True)
            return _from_frame(frame.set_axis(frame.index + 2), wanted)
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


def _check_rows(count: int) -> None:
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
        lists += [start + 1] * len(value) if isinstance(value, list) else [-start - 1]
        records += value if isinstance(value, list) else [value]
    _check_rows(len(records))
    if not all(isinstance(record, dict) for record in records):
        raise UsageError("The JSON is no list of trials. Save one object a trial, as jsPsych does.")
    sheet = _from_frame(pd.DataFrame(records, range(1, len(records) + 1), dtype=object), wanted)
    numbers = np.take(lists, sheet.cells.index - 1) if max(lists, default=0) > 0 else 0
    return Sheet(sheet.cells.assign(**{LIST: numbers}), sheet.unused)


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
        _check_rows(count := count + len(batch))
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
        cells, self.codes = column.combine_chunks(), np.arange(len(column))
        if len(cells[:1000].unique()) < 900 or len(cells) < 1000:  # not so for response times
            encoded = cells.dictionary_encode()
            cells, self.codes = encoded.dictionary, encoded.indices.to_numpy()
        self.cells = pc.utf8_trim_whitespace(cells)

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
    known: Any = np.sum([column.among(headings) for column in columns], axis=0, dtype=np.int16)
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
