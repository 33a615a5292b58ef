"""One person taking a session. Each answer is stored as it is given."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from itertools import count
from os import PathLike
from pathlib import Path
from typing import Any, Protocol
from zlib import crc32

import numpy as np
import pandas as pd
from filelock import Timeout

from mnemogym.envs import make_paradigm
from mnemogym.envs.paradigm import View
from mnemogym.envs.sessions import Sessions
from mnemogym.errors import UsageError
from mnemogym.files import folder_name
from mnemogym.people.cells import Unfit, label
from mnemogym.people.importer import people_record
from mnemogym.people.session import as_stored, scored
from mnemogym.records import check_same, lock, read_record, versions, write_record
from mnemogym.runs.job import check_whole
from mnemogym.runs.seeds import participant_stream
from mnemogym.runs.store import write_trials


class Quit(Exception):
    """The person has closed the window."""


class Screen(Protocol):
    """Where a person sees the steps. `done` is the share of the session that is over."""

    def instruct(self, title: str, text: str) -> None:
        """Show a page until they go on."""

    def ask(self, view: View, done: float) -> tuple[int, float]:
        """Return their action, and its response time in seconds."""

    def show(self, view: View, done: float, action: int | None) -> None:
        """Show a step with what follows it, for a moment. `action` is None if nothing was asked."""


class Recording:
    """A session in a run folder that may hold other people's. Making one writes nothing.

    Args:
        participant: Their label; the first free `player-N` if left out. A session that this label
            has begun goes on after its last answer.
        short: Take the paradigm's version of a few minutes.
        seed: With the label, it decides the schedule.
    """

    def __init__(
        self,
        env: str,
        folder: str | PathLike[str],
        participant: str | None = None,
        condition: str = "",
        options: Mapping[str, Any] | None = None,
        short: bool = False,
        seed: int = 0,
    ):
        check_whole("seed", seed, 0, 2**63 - 1)
        given = {**(make_paradigm(env, {}).SHORT if short else {}), **(options or {})}
        self.paradigm = make_paradigm(env, {"condition": condition} | given)
        given.pop("condition", None)
        self.folder = Path(folder)
        self.record = people_record(env, self.paradigm, given) | {"seed": seed, "played": True}
        self._held_conditions()
        self.participant = self._label(participant)
        name = f"{self.paradigm.condition}.{folder_name(self.participant)}"
        self.file = self.folder / "trials" / f"{name}.parquet"
        rng = participant_stream(seed, self.paradigm, crc32(self.participant.encode()), "schedule")
        self.sessions = Sessions(self.paradigm, [self.paradigm.script(self.paradigm.draw(rng))])
        self.actions, self.times, self.rewards = np.full((3, self.sessions.steps), np.nan)
        self._catch_up()

    def take(self, screen: Screen) -> bool:
        """Run the session, and return whether the person finished it."""
        sessions = self.sessions
        with self._alone():
            try:
                title = "Welcome back" if sessions.t else "Instructions"
                screen.instruct(title, self.paradigm.INSTRUCTIONS)
                while (t := sessions.t) < sessions.steps:
                    done, action = t / sessions.steps, None
                    if sessions.asked()[0]:
                        action, self.times[t] = screen.ask(self._view(t), done)
                        self.actions[t] = action
                    self._advance()
                    if action is not None or sessions.t == sessions.steps:
                        self._save()
                    screen.show(self._view(t), done, action)
                screen.instruct("Thank you", "That was all, and your answers are saved.")
            except Quit:
                pass
        return sessions.t == sessions.steps

    def table(self) -> pd.DataFrame:
        """Return the steps so far."""
        t, history = self.sessions.t, self.sessions.history()
        seen = {name: rows[0, :t] for name, rows in history.items()}
        return pd.DataFrame(scored(seen, self.actions[:t], self.rewards[:t])).assign(
            condition=self.paradigm.condition,
            participant=self.participant,
            trial=np.arange(t),
            response_time=self.times[:t],
        )

    def _view(self, t: int) -> View:
        history = self.sessions.history()
        return self.paradigm.view({name: rows[0, t].item() for name, rows in history.items()})

    def _advance(self) -> None:
        t = self.sessions.t
        self.rewards[t] = self.sessions.advance((self.actions[t, None] == 1).astype(int))[0]

    def _save(self) -> None:
        with lock(self.folder, "run"):
            held = self._held_conditions()
            if self.paradigm.condition not in held:
                played = {*held, self.paradigm.condition}
                conditions = [name for name in self.paradigm.conditions() if name in played]
                record = self.record | {"conditions": conditions, "versions": versions()}
                write_record(self.folder, "run", record)
            write_trials(self.file, as_stored(self.table()))

    def _held_conditions(self) -> list[str]:
        """Return the conditions that the folder has, if it is this experiment's."""
        check_same(self.folder, "run", {})
        if not (self.folder / "run.json").is_file():
            return []
        held = read_record(self.folder, "run")
        if any(
            held.get(name) != self.record[name] for name in ("env", "options", "seed", "played")
        ):
            raise UsageError(
                f"{self.folder} holds a different run, or the experiment with other options. "
                "Give another --out."
            )
        return held["conditions"]

    def _label(self, participant: str | None) -> str:
        if participant is None:
            names = (f"player-{number}" for number in count(1))
            return next(n for n in names if not any(self.folder.glob(f"trials/*.{n}.parquet")))
        try:
            return label(participant)
        except Unfit as fault:
            raise UsageError(f"Cannot use --participant {participant[:200]!r}{fault}") from None

    def _catch_up(self) -> None:
        """Take up the answers that are stored."""
        if not self.file.exists():
            return
        try:
            stored = pd.read_parquet(self.file)
        except ValueError as error:
            raise UsageError(f"{self.file} is damaged. Give another --participant.") from error
        if len(stored) >= self.sessions.steps:
            raise UsageError(
                f"{self.participant!r} has finished {self.paradigm.condition} in {self.folder}. "
                "Give another --participant or --condition."
            )
        self.actions[: len(stored)] = stored["action"]
        self.times[: len(stored)] = stored["response_time"]
        while self.sessions.t < len(stored):
            self._advance()
        design = list(self.paradigm.COLUMNS)
        if not (self.table()[design].to_numpy() == stored[design].to_numpy()).all():
            raise UsageError(
                f"The session in {self.file} was drawn by another version, and cannot go on. "
                "Give another --participant."
            )

    @contextmanager
    def _alone(self) -> Iterator[None]:
        try:
            with lock(self.folder, self.file.stem).acquire(timeout=0):
                self._catch_up()  # another window may have gone on since we looked
                yield
        except Timeout:
            raise UsageError(
                f"{self.participant!r} is playing in another window. Give another --participant."
            ) from None
