"""The private folder beside a run of people, and the key file that is generated from it.

Everything that could identify someone is stored in `RUN.private/`, so that the run can be published
as it is. The run and its private folder hold the same random token, which pairs them.
"""

import csv
import hashlib
import io
import os
import re
import secrets
from collections.abc import Collection, Iterator, Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

from mnemogym.errors import UsageError
from mnemogym.files import atomic, inert
from mnemogym.records import lock, read_record, write_record

Rows = Mapping[str, Mapping[str, Any]]
"""The cells of the key file by heading, for each person's pseudonym."""

PSEUDONYM = re.compile(r"p-[0-9a-f]{10}")
_RECORD = "record"  # the key file's column that names a row's run and person


def pseudonym() -> str:
    """Return a new label, which says nothing about the person."""
    return f"p-{secrets.token_hex(5)}"


class Private:
    """A run's private place. Making one checks it, and writes nothing.

    Args:
        run: The run's folder.
        token: The entry `private` of its `run.json`; None for a run that has none yet.
        key: The key file. If left out: the one that was last used, or `RUN.key.csv`.

    Attributes:
        token: What `run.json` must hold as `private`. Write that before you call `save`.
        entries: What `save` has stored.
    """

    def __init__(self, run: Path, token: str | None, key: Path | None = None):
        run = run.resolve()
        self.token = token or f"run-{secrets.token_hex(6)}"
        self.folder = _beside(run, ".private")
        if token_of(self.folder, "private") != token:
            self.folder = self._follow(run, token)
        self.entries: dict[str, Any] = {}
        if (self.folder / "private.json").exists():
            self.entries = read_record(self.folder, "private")
            del self.entries["format"]
        self._run, path = run, key.expanduser().resolve() if key else None
        if path and path.is_relative_to(run):
            raise UsageError(
                f"The key file {key} lies in the run, and would be shared with it. "
                "Give a `key=` outside it."
            )
        found = self._find_key()
        if path and found and path != found:
            raise UsageError(
                f"The people of {run} are listed in {found}, and a second list would go out of "
                f"date. Leave out `key=`, or move that file to {key}."
            )
        last = self.entries.get("key") or [_beside(run, ".key.csv")]
        self.key = KeyFile(path or found or (run.parent / last[0]).resolve(), self.token)
        self.key.withdrawn = self.entries.get("withdrawn", [])

    def save(self, **entries: Any) -> None:
        """Make the place, readable by this user alone, and add these entries to it."""
        # Either the whole project may move, or the run without a key file that lies elsewhere.
        places = [str(self.key.path)]
        with suppress(ValueError):  # on another drive
            places.insert(0, os.path.relpath(self.key.path, self._run.parent))
        usual = self.key.path == _beside(self._run, ".key.csv")
        self.entries |= entries | {"private": self.token, "key": None if usual else places}
        self.folder.mkdir(0o700, parents=True, exist_ok=True)
        write_record(self.folder, "private", self.entries)

    def unlist(self, person: str) -> None:
        """Drop a pseudonym's row from the key file, now and if a stale copy is ever saved."""
        self.key.withdrawn = [*self.key.withdrawn, _digest(person)]
        self.save(withdrawn=self.key.withdrawn)

    def _find_key(self) -> Path | None:
        """Return the file that lists this run's people, even if only one of the two was renamed."""
        if not self.entries:
            return None
        parent = self._run.parent
        last = [parent / place for place in self.entries["key"] or ()]
        for path in (*last, _beside(self._run, ".key.csv"), *sorted(parent.glob("*.key.csv"))):
            with suppress(OSError):
                if f"{self.token}/" in _decoded(path.read_bytes())[0]:
                    return path.resolve()
        return None

    def _follow(self, run: Path, token: str | None) -> Path:
        """Find the place of a run that was renamed without it, and refuse another run's."""
        for place in run.parent.glob("*.private") if token else ():
            if token_of(place, "private") == token:
                if token_of(first := place.with_suffix(""), "run") == token:
                    raise UsageError(f"{run} is a copy of {first}. Name that one instead.")
                return place
        if held := token_of(self.folder, "private"):
            moved = next(
                (path for path in run.parent.iterdir() if token_of(path, "run") == held), None
            )
            key = _beside(run, ".key.csv").name
            raise UsageError(
                f"{self.folder} and {key} hold the people of another run, which "
                + (
                    f"is now {moved}. Rename them to {moved.name}.private and {moved.name}.key.csv"
                    if moved
                    else "was moved or deleted. They have its responses and whom to pay, so move "
                    "them beside that run, or delete them once you need neither"
                )
                + ", or give another `out=`."
            )
        return self.folder


class KeyFile:
    """The list of people that the experimenter opens, and may edit and save in a spreadsheet.

    Our cells are written anew each time. All other columns, rows and titles stay as they are.

    Attributes:
        withdrawn: Digests of the pseudonyms whose rows are to go.
    """

    def __init__(self, path: Path, token: str):
        self.path, self._prefix = path, f"{token}/"
        self.withdrawn: Collection[str] = ()
        above = next(parent for parent in path.parents if parent.exists())
        if path.is_dir() or not (above.is_dir() and os.access(above, os.W_OK)):
            raise UsageError(f"Cannot write the key file {path}. Give another `key=`.")
        self._read()

    def rows(self) -> list[dict[str, str]]:
        """Return the cells of each row, under its heading in small letters."""
        *_, header, body = self._read()
        return [dict(zip(_names(header), row, strict=False)) for row in body]

    def save(self, rows: Rows) -> None:
        """Bring the list up to date. Other people's rows stay: a restored backup may lack them."""
        if not (rows or self.path.exists()):
            return
        with lock(self.path.parent, self.path.name):  # runs may share one key file
            encoding, separator, titles, header, body = self._read()
            ours = [*next(iter(rows.values()), ()), _RECORD]
            header += [""] * (max(map(len, body), default=0) - len(header))
            header += [name for name in ours if name not in _names(header)]
            table = [*titles, header, *self._merged(_names(header), body, rows)]
            csv.writer(text := io.StringIO(), delimiter=separator, lineterminator="\n").writerows(
                table
            )
            with atomic(self.path) as scratch:
                scratch.touch(mode=0o600)
                # Without a byte-order mark, Excel misreads UTF-8 that is not ASCII.
                content = text.getvalue()
                encoding = "utf-8" if content.isascii() else encoding
                scratch.write_text(content, encoding, "replace", newline="")

    def _merged(self, names: list[str], body: list[list[str]], rows: Rows) -> Iterator[list[str]]:
        def filled(row: list[str], person: str) -> list[str]:
            for name, value in {**rows[person], _RECORD: self._prefix + person}.items():
                row[names.index(name)] = inert(value)
            return row

        unlisted = dict.fromkeys(rows)
        for row in body:
            row += [""] * (len(names) - len(row))
            record, label = (row[names.index(name)].strip() for name in (_RECORD, "participant"))
            person = record.removeprefix(self._prefix) if record else label
            if person in rows:
                unlisted.pop(person, None)
                yield filled(row, person)
            elif _digest(person) not in self.withdrawn:
                yield row
        yield from (filled([""] * len(names), person) for person in unlisted)

    def _read(self) -> tuple[str, str, list[list[str]], list[str], list[list[str]]]:
        """Return the encoding, the separator, and the rows: above the header, it, and below it."""
        text, encoding = _decoded(self.path.read_bytes() if self.path.exists() else b"")
        if not text.strip():
            return encoding, ",", [], ["participant"], []
        for separator in ",;\t|":
            with suppress(csv.Error):
                table = list(csv.reader(io.StringIO(text, None), delimiter=separator))
                for place, row in enumerate(table):
                    if "participant" in _names(row) and {"id", _RECORD} & {*_names(row)}:
                        return encoding, separator, table[:place], row, table[place + 1 :]
        raise UsageError(
            f"{self.path} is no key file: it has no header with the columns participant and id. "
            "Restore those, or move the file away, or give another `key=`."
        )


def _decoded(data: bytes) -> tuple[str, str]:
    """Return a file's text, and the encoding in which it is written again.

    Latin-1 takes any byte and gives it back, so cells in any Windows encoding stay as they are.
    """
    from bs4 import UnicodeDammit

    found = UnicodeDammit(data or b" ", user_encodings=["utf-8", "latin-1"])
    return (
        found.unicode_markup or "",
        "latin-1" if found.original_encoding == "latin-1" else "utf-8-sig",
    )


def _digest(person: str) -> str:
    return hashlib.sha256(person.encode()).hexdigest()[:16]


def _names(header: list[str]) -> list[str]:
    return [heading.strip().lower() for heading in header]


def _beside(run: Path, suffix: str) -> Path:
    return run.with_name(run.name + suffix)


def token_of(folder: Path, kind: str) -> str | None:
    with suppress(UsageError, OSError):
        return read_record(folder, kind).get("private")
    return None
