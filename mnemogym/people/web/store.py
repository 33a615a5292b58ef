"""What a study keeps: people and responses in the private place, and the run that they make.

SQLite holds each step as it comes. The run and the key file are both written from it.
"""

import io
import json
import os
import sqlite3
import time
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, closing, contextmanager, suppress
from dataclasses import astuple, dataclass, field, fields
from datetime import UTC, datetime
from glob import escape
from pathlib import Path
from typing import Any
from urllib.parse import urlencode

import numpy as np
import pandas as pd
import pyarrow as pa
from filelock import Timeout

from mnemogym import __version__
from mnemogym.envs.paradigm import Schedule
from mnemogym.errors import UsageError
from mnemogym.files import folder_name
from mnemogym.people.private import Private
from mnemogym.people.recording import Recording, Response
from mnemogym.people.session import as_stored
from mnemogym.records import lock, write_record
from mnemogym.runs.report_folder import report_files
from mnemogym.runs.store import write_trials

FORMAT_1 = "responses.sqlite"  # the database of that format, which lay within the run
_TABLES = """
PRAGMA journal_mode = WAL;
PRAGMA synchronous = FULL;
CREATE TABLE IF NOT EXISTS people (
    pseudonym TEXT PRIMARY KEY, id TEXT, labelled INTEGER, link TEXT, condition TEXT,
    number INTEGER, started REAL, heard REAL, finished REAL, steps INTEGER, earned REAL,
    pages TEXT, consent TEXT, schedule BLOB
);
CREATE TABLE IF NOT EXISTS responses (
    pseudonym TEXT, step INTEGER, answer REAL, response_time REAL, lost_focus INTEGER,
    paused INTEGER, received REAL, PRIMARY KEY (pseudonym, step)
) WITHOUT ROWID;
"""


@dataclass
class Person:
    """A row of the table `people`. Times are those of `time.time`.

    Attributes:
        id: The recruitment ID or label, as it arrived.
        labelled: Whether it arrived as a label.
        link: The other parameters of their link, as JSON.
        number: That of their place and schedule in the condition.
        heard: When they last sent anything.
        steps: How many they have taken, without the practice.
        earned: The sum of their rewards. None until it is worked out for a study of format 1.
        pages: The releases whose page they have met, with spaces between.
    """

    pseudonym: str
    id: str
    labelled: bool
    link: str
    condition: str
    number: int
    started: float = field(default_factory=time.time)
    heard: float = field(default_factory=time.time)
    finished: float | None = None
    steps: int = 0
    earned: float | None = 0.0
    pages: str = __version__

    def file(self, label: str) -> str:
        return f"{self.condition}.{folder_name(label)}.parquet"

    def labels(self) -> list[str]:
        """Return what a run may call them."""
        return [self.pseudonym, self.id] if self.labelled else [self.pseudonym]


@dataclass(frozen=True)
class Arrival:
    """Someone who is to be stored.

    Attributes:
        schedule: As `packed` returns it.
        consent: The text to which they agreed.
        responses: Their rows of that table so far, without the pseudonym.
    """

    person: Person
    schedule: bytes
    consent: str = ""
    responses: Iterable[tuple[Any, ...]] = ()

    def unpacked(self) -> Schedule:
        return dict(np.load(io.BytesIO(self.schedule)))


_COLUMNS = ", ".join(spec.name for spec in fields(Person))


class Store:
    """A run of people with its private place. Making one writes nothing.

    Args:
        record: The content of `run.json`, or what a new run's is to be.
        key: The key file, if it is not the usual one.
    """

    def __init__(self, folder: Path, record: Mapping[str, Any], key: Path | None = None):
        self.folder = folder.absolute()  # a notebook may change its working folder meanwhile
        self.private = Private(folder, record.get("private"), key)
        self.record = {**record, "private": self.private.token}
        self.record.pop("format", None)
        self.record.setdefault("keep_labels", True)  # as format 1 did
        self.database = self.private.folder / "people.sqlite"
        self.people: dict[str, Person] = {}

    def is_empty(self) -> bool:
        """Whether nobody has begun. After a kill, the database may know more than `run.json`."""
        if self.record.get("pages") != {} or not self.database.exists():
            return self.record.get("pages") == {}
        with closing(sqlite3.connect(self.database)) as database, suppress(sqlite3.Error):
            return not database.execute("SELECT 1 FROM people").fetchone()
        return True

    @contextmanager
    def opened(self, earlier: Sequence[Arrival] = ()) -> Iterator[None]:
        """Open the database, and refuse one that knows less than `run.json` does.

        `earlier` are the people whom format 1 kept within the run. They move into the database.
        """
        path = self.database
        listed = {*self.record.get("files", ()), *self.record.get("unfinished", ())}
        if listed and not (earlier or path.exists()):
            raise UsageError(
                f"{self.private.folder} is missing or damaged, and only it knows who the people of "
                f"{self.folder} are. Put it back beside the run, or give another `out=`."
            )
        write_record(self.folder, "run", self.record)  # first: the place must not lack its run
        self.private.save(began=self.private.entries.get("began", time.time()))
        self._database = sqlite3.connect(path, isolation_level=None, check_same_thread=False)
        with closing(self._database):
            try:
                self._database.executescript(_TABLES)
                rows = self._database.execute(f"SELECT {_COLUMNS} FROM people ORDER BY started")
                self.people = {row[0]: Person(*row) for row in rows}
                held = {(p.id, p.labelled, p.condition) for p in self.people.values()}
                for arrival in earlier:
                    if ((p := arrival.person).id, p.labelled, p.condition) not in held:
                        self.add(arrival)
                labels = [(p, label) for p in self.people.values() for label in p.labels()]
                if listed - {name for p, label in labels for name in (label, p.file(label))}:
                    raise sqlite3.DatabaseError("it lacks people who are in the run")
            except sqlite3.DatabaseError as error:
                raise UsageError(
                    f"{path} is missing or damaged ({error}). Restore it, or give another `out=`."
                ) from error
            delete(sorted(self.folder.glob(f"{FORMAT_1}*")))
            yield

    @contextmanager
    def _transaction(self) -> Iterator[sqlite3.Connection]:
        with self._database:
            self._database.execute("BEGIN IMMEDIATE")
            yield self._database

    def label(self, person: Person) -> str:
        """Return what the run calls a person."""
        kept = person.labelled and self.record.get("keep_labels")
        return person.id if kept else person.pseudonym

    def add(self, arrival: Arrival) -> None:
        person = arrival.person
        row = (*astuple(person), arrival.consent, arrival.schedule)
        with self._transaction() as database:
            database.execute(f"INSERT INTO people VALUES ({', '.join('?' * len(row))})", row)
            self._insert(person, arrival.responses)
        self.people[person.pseudonym] = person

    def add_response(self, person: Person, step: int, response: Response, after: Recording) -> None:
        """Store the response to a step, with the state in which it has left the session."""
        now, pages = time.time(), dict.fromkeys([*person.pages.split(), __version__])
        state = {"heard": now, "steps": max(after.step, 0), "earned": after.earned}
        changes = state | {"finished": now if after.finished else None, "pages": " ".join(pages)}
        self.update(person, changes, [(step, *astuple(response), now)])

    def update(
        self, person: Person, changes: Mapping[str, Any], responses: Iterable[tuple[Any, ...]] = ()
    ) -> None:
        with self._transaction() as database:
            self._insert(person, responses)
            database.execute(
                f"UPDATE people SET {' = ?, '.join(changes)} = ? WHERE pseudonym = ?",
                [*changes.values(), person.pseudonym],
            )
        vars(person).update(changes)

    def forget(self, person: Person) -> None:
        with self._transaction() as database:
            for table in ("responses", "people"):
                database.execute(f"DELETE FROM {table} WHERE pseudonym = ?", [person.pseudonym])
        self._database.execute("VACUUM")  # or the deleted rows stay in the file's free pages

    def arrival(self, person: Person) -> Arrival:
        query = "SELECT schedule, consent FROM people WHERE pseudonym = ?"
        return Arrival(person, *self._database.execute(query, [person.pseudonym]).fetchone())

    def responses(self, person: Person) -> dict[int, Response]:
        rows = self._database.execute(
            "SELECT step, answer, response_time, lost_focus, paused FROM responses "
            "WHERE pseudonym = ? ORDER BY step",
            [person.pseudonym],
        )
        return {step: Response(*row) for step, *row in rows}

    def is_published(self, person: Person) -> bool:
        """Whether the run has all of a person's steps so far, under their present label."""
        return self.record.get("files", {}).get(person.file(self.label(person))) == person.steps

    def write_trials(self, person: Person, recording: Recording) -> None:
        """Write someone's trials and, if a simulation may outlast them, their whole schedule."""
        who = {"condition": person.condition, "participant": self.label(person)}
        tables = {"trials": as_stored(recording.table().assign(**who))}
        if recording.paradigm.responds:
            rows = pd.DataFrame(who | recording.schedule).rename_axis("trial").reset_index()
            tables["schedules"] = pa.Table.from_pandas(rows, preserve_index=False)
        for kind, table in tables.items():
            write_trials(self.folder / kind / person.file(self.label(person)), table)
        self.backdate(person)

    def backdate(self, person: Person) -> None:
        """Set a person's files to the study's start time: real times could identify the person."""
        for path in filter(Path.exists, self.trial_files(person)):
            os.utime(path, (self.private.entries["began"],) * 2)

    def trial_files(self, person: Person, but: str = "") -> list[Path]:
        """Return the files that a person can have in the run, except those under one label."""
        names = [person.file(label) for label in person.labels() if label != but]
        return [self.folder / kind / name for kind in ("trials", "schedules") for name in names]

    def leftovers(self) -> list[Path]:
        """Return what a killed command left of its unfinished writes, and the run's report."""
        key = self.private.key.path
        return [
            *self.folder.rglob(".*.part"),
            *self.private.folder.glob(".*.part"),
            *key.parent.glob(f".{escape(key.name)}.*.part"),
            *report_files(self.folder),
        ]

    def write_record(self, included: Collection[Person], order: Iterable[str] = ()) -> None:
        """Write `run.json` for the people whose trials are written.

        It lists a file only once that is whole, so the run can be read at any time. People are
        sorted by label, as the order of their arrival would help to identify them.
        """
        files = {person.file(self.label(person)): person.steps for person in included}
        pages = {self.label(person): person.pages.split() for person in self.people.values()}
        conditions = {person.condition for person in included}
        known = dict.fromkeys([*order, *self.record.get("conditions", ()), *sorted(conditions)])
        record = self.record | {
            "growing": True,
            "conditions": [name for name in known if name in conditions],
            "files": dict(sorted(files.items())),
            "unfinished": sorted(pages.keys() - set(map(self.label, included))),
            "pages": dict(sorted(pages.items())),
        }
        write_record(self.folder, "run", record)
        self.record = record

    def write_key(self) -> None:
        self.private.key.save({name: self._row(person) for name, person in self.people.items()})

    def _row(self, person: Person) -> dict[str, Any]:
        link = json.loads(person.link)
        return {
            "participant": self.label(person),
            "id": person.id,
            "study_id": link.pop("study_id", ""),
            "session_id": link.pop("session_id", ""),
            "finished": "yes" if person.finished else "no",
            "condition": person.condition,
            "started_at": _clock(person.started),
            "finished_at": _clock(person.finished),
            "steps": person.steps,
            "earned": person.earned and float(f"{person.earned:.6f}"),
            "page": person.pages,
            "link": urlencode(link),
        }

    def _insert(self, person: Person, responses: Iterable[tuple[Any, ...]]) -> None:
        rows = [(person.pseudonym, *row) for row in responses]
        self._database.executemany("INSERT INTO responses VALUES (?, ?, ?, ?, ?, ?, ?)", rows)


def delete(files: Iterable[Path]) -> None:
    for file in files:
        file.unlink(missing_ok=True)


def packed(schedule: Mapping[str, Any]) -> bytes:
    np.savez_compressed(content := io.BytesIO(), **schedule)
    return content.getvalue()


def alone(folder: Path) -> AbstractContextManager[object]:
    """Keep other servers and withdrawals out of a run."""
    try:
        return lock(folder, "server").acquire(timeout=0)
    except Timeout:
        raise UsageError(f"Another command is serving {folder}. Stop it first.") from None


def _clock(seconds: float | None) -> str:
    return f"{datetime.fromtimestamp(seconds, UTC):%Y-%m-%d %H:%M:%S} UTC" if seconds else ""
