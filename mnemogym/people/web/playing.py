"""A study for one person at this machine, whose run includes sessions that are unfinished."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from itertools import count
from pathlib import Path
from threading import Event
from typing import Any
from zlib import crc32

from mnemogym.core.design import Design
from mnemogym.envs.paradigm import MAX_STEPS
from mnemogym.errors import UsageError
from mnemogym.people.cells import Unfit, label
from mnemogym.people.recording import Recording, Response
from mnemogym.people.web.links import Link
from mnemogym.people.web.pooling import Texts
from mnemogym.people.web.roster import Roster
from mnemogym.people.web.store import Arrival, Person
from mnemogym.people.web.upgrade import played_people


class SoloRoster(Roster):
    """Takes every link for one person, in a folder that may hold other people's sessions.

    Args:
        participant: Their label; the first free `player-N` if left out. A session that this label
            has begun goes on after its last answer.

    Attributes:
        over: Set once they have finished or stopped.
    """

    kind, max_steps = "played", MAX_STEPS

    def __init__(
        self, design: Design, identity: Mapping[str, Any], folder: Path, participant: str | None
    ):
        try:
            self.participant = "" if participant is None else label(participant)
        except Unfit as fault:
            raise UsageError(f"Cannot use `participant=` {participant!r:.200}{fault}") from None
        super().__init__(design, identity, folder, lambda line: None, Texts(), keep_labels=True)
        # A folder keeps the form in which it began, and one without this entry took choices.
        self.identity = {**identity, "ratings": self.store.record.get("ratings", False)}
        self.over = Event()

    @contextmanager
    def opened(self, **entries: Any) -> Iterator[None]:
        with super().opened(**entries):
            names = (f"player-{number}" for number in count(1))
            self.participant = self.participant or next(n for n in names if n not in self._by_id)
            if (person := self.person()) and person.finished:
                raise UsageError(
                    f"{self.participant!r} has finished {person.condition} in {self._folder}. "
                    "Give another `participant=` or `condition=`."
                )
            try:
                yield
            finally:
                if (person := self.person()) and not self._included(person):
                    self._by_id[person.id].remove(person)
                    self.store.private.unlist(person.pseudonym)
                    self.store.forget(self.store.people.pop(person.pseudonym))

    def person(self, link: Link | None = None) -> Person | None:
        sessions = self._by_id.get(self.participant, ())
        return next((p for p in sessions if p.condition in self.design.conditions), None)

    def offer(self, link: Link) -> tuple[str, str]:
        return self.design.conditions[0], ""

    def admit(self, link: Link, ticket: str = "") -> Person:
        return super().admit(Link(self.participant, labelled=True))

    def take(self, person: Person, response: Response) -> None:
        super().take(person, response)
        if person.finished:
            self.over.set()

    def leave(self, link: Link, stopped: bool = False) -> None:
        self._publish()
        if stopped:
            self.over.set()

    def _earlier(self) -> Sequence[Arrival]:
        def begin(condition: str, name: str) -> tuple[int, Recording]:
            number, ratings = self._number(Link(name), condition), self.identity["ratings"]
            schedule = self.design.schedule(condition, number)
            return number, Recording(self.design.paradigm(condition), schedule, ratings, False)

        return played_people(self.store, begin)

    def _included(self, person: Person) -> bool:
        responses = self.store.responses(person).items()
        return any(step >= 0 and response.answer is not None for step, response in responses)

    def _number(self, link: Link, condition: str) -> int:
        return crc32(link.id.encode())

    def _fixed(self) -> Mapping[str, Any]:
        return {name: self.identity[name] for name in ("env", "played", "options", "seed")}
