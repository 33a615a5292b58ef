"""Everyone who takes a served experiment: their places, their responses and the run that they make.

SQLite holds each step as it comes. A person enters the run's trials when they finish.
"""

import io
import sqlite3
import time
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import AbstractContextManager, closing, contextmanager
from dataclasses import astuple, dataclass
from itertools import count
from pathlib import Path
from typing import Any

import numpy as np
from filelock import Timeout

from mnemogym.envs.paradigm import Schedule
from mnemogym.errors import UsageError
from mnemogym.files import folder_name
from mnemogym.people.recording import Recording, Response, usual_record
from mnemogym.people.session import as_stored
from mnemogym.people.web.app import screen
from mnemogym.people.web.links import KeyFile, Link
from mnemogym.records import check_same, lock, read_record, versions, write_record
from mnemogym.runs.job import Plan
from mnemogym.runs.seeds import derived_seed
from mnemogym.runs.store import write_trials

MAX_PEOPLE = 10_000  # who begin, whether or not they finish
MAX_STEPS = 20_000  # a session: about seven hours
SILENCE = 300  # seconds after which someone counts as gone, and their place is free again

_TABLES = """
PRAGMA journal_mode = WAL;
PRAGMA synchronous = FULL;
CREATE TABLE IF NOT EXISTS people (
    participant TEXT PRIMARY KEY, condition TEXT, number INTEGER, steps INTEGER, started REAL,
    consent TEXT, schedule BLOB
);
CREATE TABLE IF NOT EXISTS responses (
    participant TEXT, step INTEGER, answer REAL, response_time REAL, lost_focus INTEGER,
    paused INTEGER, received REAL, PRIMARY KEY (participant, step)
) WITHOUT ROWID;
"""
_PEOPLE = """
SELECT participant, condition, number, steps, coalesce(max(received), started), max(step)
FROM people LEFT JOIN responses USING (participant) GROUP BY participant ORDER BY started
"""


@dataclass
class Person:
    participant: str
    condition: str
    number: int  # of their schedule
    steps: int
    heard: float  # when they last sent anything, as `time.time`
    finished: bool = False
    recording: Recording | None = None  # kept while they are here

    @property
    def present(self) -> bool:
        return not self.finished and time.time() - self.heard < SILENCE

    @property
    def file(self) -> str:
        return f"{self.condition}.{folder_name(self.participant)}.parquet"


class Roster:
    """The `Host` of a served experiment. Making one writes nothing. One thread uses it at a time.

    Args:
        plan: The conditions to which new people go, how many are to finish each, and the schedules.
        identity: The entries of `run.json` that must stay as they are, `ratings` and `practice`
            among them.
        consent: The text to which people agree.
        key: The file of recruitment IDs.
        say: Takes a line for the experimenter whenever someone starts or finishes.
    """

    def __init__(
        self,
        plan: Plan,
        identity: Mapping[str, Any],
        consent: str,
        folder: Path,
        key: Path,
        say: Callable[[str], None],
    ):
        # Absolute, as a notebook may change its working folder while this serves.
        self.plan, self.identity, self.folder = plan, identity, folder.absolute()
        self._consent, self._say = consent, say
        if key.resolve().is_relative_to(folder.resolve()):
            raise UsageError(
                f"The key file {key} lies in the run, and would be shared with it. "
                "Give a `key=` outside it."
            )
        self._held()
        self._keys = KeyFile(key.absolute())
        self.people: dict[str, Person] = {}
        for name in plan.conditions:
            plan.paradigm(name).check_playable()
            trial = Recording(plan.paradigm(name), plan.schedule(name, 0), "", False, False)
            if trial.steps > MAX_STEPS:
                raise UsageError(
                    f"A session of {name} has {trial.steps:,} steps, and the limit "
                    f"is {MAX_STEPS:,}. Shorten it with `short=` or `options=`."
                )
            screen(trial)  # a paradigm that cannot be shown fails here, and not before a person

    @contextmanager
    def opened(self) -> Iterator[None]:
        """Take over the folder, and bring its run up to date with the stored responses."""
        with _alone(self.folder):
            held = self._held()
            self._record = held or {**self.identity, "versions": versions()}
            if not held:
                self._publish()  # first, as a folder with other files and no record is refused
            self._database, self.people = _opened(self.folder, held)
            with closing(self._database):
                self._keys.check_covers(self.people)
                for person in self.people.values():
                    if person.finished and not (self.folder / "trials" / person.file).exists():
                        self._write(person, self._recording(person))
                self._publish()
                yield

    def find(self, link: Link) -> Recording | None:
        person = self.people.get(self._keys.participant(link) or "")
        if person is None:
            self._open_condition()  # so that nobody reads the consent form in vain
            return None
        person.heard = time.time()
        recording = self._recording(person)
        self._finish(person, recording)
        return recording

    def admit(self, link: Link) -> Recording:
        if recording := self.find(link):
            return recording
        condition = self._open_condition()
        participant = self._keys.add(link) if link.recruited else link.name
        if link.recruited:
            self._keys.save(self.finished)
        # Someone who has left hands on their schedule, so that finishers cover all of a design.
        taken = {person.number for person in self._holders(condition)}
        number = next(n for n in count() if n not in taken)
        schedule = self.plan.schedule(condition, number)
        recording = self._begin(condition, schedule, participant)
        arrays: dict[str, Any] = schedule
        np.savez_compressed(packed := io.BytesIO(), **arrays)
        row = (participant, condition, number, recording.steps, time.time())
        self._database.execute(
            "INSERT INTO people VALUES (?, ?, ?, ?, ?, ?, ?)",
            (*row, self._consent, packed.getvalue()),
        )
        for other in self.people.values():
            if not other.present:
                other.recording = None
        self.people[participant] = Person(*row, recording=recording)
        self._publish(keys=False)
        self._announce(participant, f"started {condition}")
        return recording

    def store(self, recording: Recording, response: Response) -> None:
        self._database.execute(
            "INSERT INTO responses VALUES (?, ?, ?, ?, ?, ?, ?)",
            (recording.participant, recording.step, *astuple(response), time.time()),
        )
        recording.take(response)
        self._finish(self.people[recording.participant], recording)

    def leave(self, recording: Recording, stopped: bool) -> None:
        self.people[recording.participant].heard = 0

    @property
    def finished(self) -> set[str]:
        return {name for name, person in self.people.items() if person.finished}

    def summary(self) -> str:
        """Say how many have finished each condition, and how many have not."""
        people = list(self.people.values())
        conditions = dict.fromkeys([*self.plan.conditions, *(p.condition for p in people)])
        done = [person.condition for person in people if person.finished]
        counts = ", ".join(f"{name} {done.count(name)}" for name in conditions)
        return f"Finished: {counts}. Unfinished: {len(people) - len(done)}."

    def _holders(self, condition: str) -> list[Person]:
        people = self.people.values()
        return [p for p in people if p.condition == condition and (p.finished or p.present)]

    def _open_condition(self) -> str:
        """Return the condition with the fewest who have finished it or still may."""

        def load(condition: str) -> tuple[int, int, int]:
            holders = self._holders(condition)
            lot = derived_seed(self.plan.job.seed, f"{condition} {len(self.people)}")
            return len(holders), sum(person.finished for person in holders), lot

        condition = min(self.plan.conditions, key=load)
        if load(condition)[0] >= self.plan.participants or len(self.people) >= MAX_PEOPLE:
            raise UsageError("All places in this study are taken. Thank you for your interest.")
        return condition

    def _begin(self, condition: str, schedule: Schedule, participant: str) -> Recording:
        paradigm, identity = self.plan.paradigm(condition), self.identity
        return Recording(paradigm, schedule, participant, identity["ratings"], identity["practice"])

    def _recording(self, person: Person) -> Recording:
        if person.recording is None:
            ask, who = self._database.execute, [person.participant]
            (packed,) = ask("SELECT schedule FROM people WHERE participant = ?", who).fetchone()
            schedule = dict(np.load(io.BytesIO(packed)))
            recording = self._begin(person.condition, schedule, person.participant)
            columns = "answer, response_time, lost_focus, paused"
            for row in ask(
                f"SELECT {columns} FROM responses WHERE participant = ? ORDER BY step", who
            ):
                recording.take(Response(*row))
            person.recording = recording
        return person.recording

    def _finish(self, person: Person, recording: Recording) -> None:
        if not recording.finished or person.finished:
            return
        self._write(person, recording)
        person.finished = True
        try:
            self._publish()
        except OSError:
            person.finished = False  # the page asks again
            raise
        self._announce(person.participant, f"finished {person.condition}")

    def _write(self, person: Person, recording: Recording) -> None:
        table = recording.table().assign(condition=person.condition)
        write_trials(self.folder / "trials" / person.file, as_stored(table))
        person.recording = None

    def _publish(self, keys: bool = True) -> None:
        """Write `run.json`. It lists a file only once that is whole, so it can be read any time."""
        state = _state(self.people, self.plan.conditions)
        write_record(self.folder, "run", self._record | state)
        if keys:
            self._keys.save(self.finished)

    def _held(self) -> dict[str, Any]:
        return check_same(self.folder, "run", self.identity, usual_record(self.identity["env"]))

    def _announce(self, participant: str, event: str) -> None:
        self._say(f"{time.strftime('%H:%M:%S')}  {participant} {event}.  {self.summary()}")


def remove(folder: Path, name: str, key: Path) -> str:
    """Delete a person, named by their label or recruitment ID, and return their label."""
    if not read_record(folder, "run").get("served"):
        raise UsageError(f"{folder} is not a run of `serve`. Name one that is.")
    with _alone(folder):
        record, keys = read_record(folder, "run"), KeyFile(key)
        database, people = _opened(folder, record)
        with closing(database):
            keys.check_covers(people)
            pseudonym = keys.drop(name)
            if (participant := pseudonym or name) not in people and not pseudonym:
                raise UsageError(
                    f"Nobody in {folder} has the label or recruitment ID {name[:200]!r}. "
                    f"Look them up in {key}, or in the run."
                )
            # In this order, what an interruption leaves is whole, and the same call finishes it.
            if person := people.pop(participant, None):
                write_record(folder, "run", record | _state(people, record["conditions"]))
                (folder / "trials" / person.file).unlink(missing_ok=True)
            database.execute("BEGIN")
            for table in ("responses", "people"):
                database.execute(f"DELETE FROM {table} WHERE participant = ?", [participant])
            database.execute("COMMIT")
            database.execute("VACUUM")  # or the deleted rows stay in the file's free pages
        keys.save({label for label, person in people.items() if person.finished})
    return participant


def _state(people: Mapping[str, Person], order: Iterable[str]) -> dict[str, Any]:
    """Return the entries of `run.json` that change as people come."""
    done = [person for person in people.values() if person.finished]
    conditions = {person.condition for person in done}
    known = dict.fromkeys([*order, *sorted(conditions)])
    return {
        "growing": True,
        "conditions": [name for name in known if name in conditions],
        "files": {person.file: person.steps for person in done},
        "unfinished": [name for name, person in people.items() if not person.finished],
    }


def _alone(folder: Path) -> AbstractContextManager[object]:
    try:
        return lock(folder, "server").acquire(timeout=0)
    except Timeout:
        raise UsageError(f"Another command is serving {folder}. Stop it first.") from None


def _opened(folder: Path, held: Mapping[str, Any]) -> tuple[sqlite3.Connection, dict[str, Person]]:
    """Open the database, and refuse one that knows less than `run.json` does."""
    path = folder / "responses.sqlite"
    database = sqlite3.connect(path, isolation_level=None, check_same_thread=False)
    try:
        database.executescript(_TABLES)
        people = {
            name: Person(name, condition, number, steps, heard, last == steps - 1)
            for name, condition, number, steps, heard, last in database.execute(_PEOPLE)
        }
        files = {person.file for person in people.values() if person.finished}
        if {*held.get("files", ())} - files or {*held.get("unfinished", ())} - {*people}:
            raise sqlite3.DatabaseError("it lacks people who are in the run")
    except sqlite3.DatabaseError as error:
        database.close()
        raise UsageError(
            f"{path} is missing or damaged ({error}). Restore it, or serve into another folder."
        ) from error
    return database, people
