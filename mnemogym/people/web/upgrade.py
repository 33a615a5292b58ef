"""The people of a run in format 1, which had no private place."""

import json
import sqlite3
from collections.abc import Callable, Iterator
from contextlib import closing
from pathlib import Path
from typing import Any

import pandas as pd

from mnemogym.errors import UsageError
from mnemogym.people.cells import label
from mnemogym.people.private import PSEUDONYM, pseudonym
from mnemogym.people.recording import Recording, Response
from mnemogym.people.web.store import FORMAT_1, Arrival, Person, Store, packed

_PEOPLE = """
SELECT participant, condition, number, started, coalesce(max(received), started),
    coalesce(max(step) + 1, 0), steps, schedule, consent
FROM people LEFT JOIN responses USING (participant) GROUP BY participant ORDER BY started
"""
_RESPONSES = """
SELECT step, answer, response_time, lost_focus, paused, received
FROM responses WHERE participant = ?
"""


def served_people(store: Store) -> list[Arrival]:
    """Return those in a served run's own database, with the IDs that only its key file has."""
    if not (path := store.folder / FORMAT_1).exists():
        return []
    keys = {row.get("participant", "").strip(): row for row in store.private.key.rows()}
    arrivals = []
    for name, condition, number, started, heard, taken, steps, schedule, consent in _query(
        path, _PEOPLE
    ):
        code, link, labelled = pseudonym(), {}, not PSEUDONYM.fullmatch(name)
        if not labelled:
            if not (row := keys.get(name, {})).get("id", "").strip():
                raise UsageError(
                    f"{store.private.key.path} lacks {name}, a participant of the run, who would "
                    "count as new if they came back. Restore it, or name it as `key=`."
                )
            code, name = name, label(row["id"])
            link = {column: row.get(column, "") for column in ("study_id", "session_id")}
        person = Person(
            code,
            name,
            labelled,
            json.dumps(link),
            condition,
            number,
            started,
            heard,
            finished=heard if taken == steps else None,
            steps=max(taken, 0),
            earned=None,
            pages=_release(store),
        )
        responses = _query(path, _RESPONSES, name if labelled else code)
        arrivals.append(Arrival(person, schedule, consent, responses))
    return arrivals


def played_people(
    store: Store, begin: Callable[[str, str], tuple[int, Recording]]
) -> list[Arrival]:
    """Return those whose trials a played run holds, if its private place does not know them.

    Args:
        begin: Returns the number of the schedule and a new session, for a condition and a label.
    """
    if store.database.exists() and "files" in store.record:
        return []
    arrivals = []
    for file in sorted(store.folder.glob("trials/*.parquet")):
        try:
            stored = pd.read_parquet(file)
        except ValueError as error:
            raise UsageError(f"{file} is damaged. Restore it, or give another `out=`.") from error
        condition, name = stored[["condition", "participant"]].iloc[0]
        number, recording = begin(condition, name)
        answer = "p_action_1" if recording.ratings else "action"
        rows = stored.reindex(columns=[answer, "response_time", "lost_focus", "paused"])
        given = rows.astype(object).where(rows.notna(), None).to_numpy().tolist()
        for row in given[: recording.steps]:
            recording.take(Response(*row))
        design = list(recording.paradigm.COLUMNS)
        if recording.table()[design].to_numpy().tolist() != stored[design].to_numpy().tolist():
            raise UsageError(
                f"The session in {file} was drawn by another version. Give another `out=`."
            )
        time = file.stat().st_mtime
        person = Person(
            pseudonym(),
            name,
            True,
            "{}",
            condition,
            number,
            time,
            time,
            finished=time if recording.finished else None,
            steps=len(given),
            earned=recording.earned,
            pages=_release(store),
        )
        responses = [(step, *row, None) for step, row in enumerate(given)]
        arrivals.append(Arrival(person, packed(recording.schedule), "", responses))
    return arrivals


def _release(store: Store) -> str:
    return store.record.get("versions", {}).get("mnemogym", "")


def _query(path: Path, query: str, *values: str) -> Iterator[Any]:
    try:
        with closing(sqlite3.connect(path)) as database:
            yield from database.execute(query, values)
    except sqlite3.DatabaseError as error:
        raise UsageError(f"{path} is damaged ({error}). Restore it.") from error
