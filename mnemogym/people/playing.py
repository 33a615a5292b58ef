"""One person at this machine. Their table of trials is written anew after each answer."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from itertools import count
from pathlib import Path
from threading import Event
from typing import Any
from zlib import crc32

import pandas as pd
from filelock import Timeout

from mnemogym.envs import make_paradigm
from mnemogym.errors import UsageError
from mnemogym.files import folder_name
from mnemogym.people.cells import Unfit, label
from mnemogym.people.importer import people_record
from mnemogym.people.recording import Recording, Response, given_options, usual_record
from mnemogym.people.session import as_stored
from mnemogym.records import check_same, lock, versions, write_record
from mnemogym.runs.job import check_whole
from mnemogym.runs.seeds import participant_stream
from mnemogym.runs.store import write_trials


class Player:
    """A `Host` of one session, in a folder that may hold other people's. Making one writes nothing.

    Args:
        participant: Their label; the first free `player-N` if left out. A session that this label
            has begun goes on after its last answer.
        short: Take the paradigm's version of a few minutes.
        seed: With the label, it decides the schedule.

    Attributes:
        over: Set once they have finished or stopped.
    """

    def __init__(
        self,
        env: str,
        folder: Path,
        participant: str | None = None,
        condition: str = "",
        options: Mapping[str, Any] | None = None,
        short: bool = False,
        seed: int = 0,
    ):
        check_whole("seed", seed, 0, 2**63 - 1)
        given = given_options(env, options, short)
        self.paradigm = make_paradigm(env, {"condition": condition} | given)
        self.paradigm.check_playable()
        given.pop("condition", None)
        self.folder = folder
        self._record = people_record(env, self.paradigm, given)
        self._record.update(seed=seed, played=True)
        # A folder keeps the form in which it began, and one without this entry took choices.
        held = self._held()
        self._record["ratings"] = held.get("ratings", False) if held else self.paradigm.RATED
        self.participant = self._label(participant)
        name = f"{self.paradigm.condition}.{folder_name(self.participant)}"
        self._file = folder / "trials" / f"{name}.parquet"
        self.recording = self._stored()
        self.over = Event()

    @contextmanager
    def alone(self) -> Iterator[None]:
        """Keep other commands away from this session."""
        try:
            with lock(self.folder, self._file.stem).acquire(timeout=0):
                self.recording = self._stored()  # one of them may have gone on since we looked
                yield
        except Timeout:
            raise UsageError(
                f"{self.participant!r} is playing in another command. Give another `participant=`."
            ) from None

    def find(self, link: object) -> Recording:
        return self.recording

    def admit(self, link: object) -> Recording:
        return self.recording

    def store(self, recording: Recording, response: Response) -> None:
        recording.take(response)
        if recording.step > 0 and (response.answer is not None or recording.finished):
            try:
                self._save()
            except OSError:
                self.recording = self._stored()  # an answer that is not on disk is asked again
                raise
        if recording.finished:
            self.over.set()

    def leave(self, recording: Recording, stopped: bool) -> None:
        if stopped:
            self.over.set()

    def _save(self) -> None:
        with lock(self.folder, "run"):
            held = self._held()
            played = {*held.get("conditions", ()), self.paradigm.condition}
            conditions = [name for name in self.paradigm.conditions() if name in played]
            if conditions != held.get("conditions"):
                record = held or self._record | {"versions": versions()}
                write_record(self.folder, "run", record | {"conditions": conditions})
            write_trials(self._file, as_stored(self.recording.table()))

    def _held(self) -> dict[str, Any]:
        identity = {name: self._record[name] for name in ("env", "played", "options", "seed")}
        return check_same(self.folder, "run", identity, usual_record(self._record["env"]))

    def _label(self, participant: str | None) -> str:
        if participant is None:
            names = (f"player-{number}" for number in count(1))
            return next(n for n in names if not any(self.folder.glob(f"trials/*.{n}.parquet")))
        try:
            return label(participant)
        except Unfit as fault:
            raise UsageError(f"Cannot use `participant=` {participant[:200]!r}{fault}") from None

    def _stored(self) -> Recording:
        """Return the session as far as its file goes."""
        paradigm, ratings, begun = self.paradigm, self._record["ratings"], self._file.exists()
        number = crc32(self.participant.encode())
        rng = participant_stream(self._record["seed"], paradigm, number, "schedule")
        recording = Recording(paradigm, paradigm.draw(rng), self.participant, ratings, not begun)
        if not begun:
            return recording
        try:
            stored = pd.read_parquet(self._file)
        except ValueError as error:
            raise UsageError(f"{self._file} is damaged. Give another `participant=`.") from error
        if len(stored) >= recording.steps:
            raise UsageError(
                f"{self.participant!r} has finished {paradigm.condition} in {self.folder}. "
                "Give another `participant=` or `condition=`."
            )
        answer = "p_action_1" if ratings else "action"
        rows = stored.reindex(columns=[answer, "response_time", "lost_focus", "paused"])
        for row in rows.astype(object).where(rows.notna(), None).itertuples(index=False):
            recording.take(Response(*row))
        design = list(paradigm.COLUMNS)
        if not (recording.table()[design].to_numpy() == stored[design].to_numpy()).all():
            raise UsageError(
                f"The session in {self._file} was drawn by another version, and cannot go on. "
                "Give another `participant=`."
            )
        return recording
