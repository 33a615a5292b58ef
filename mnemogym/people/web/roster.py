"""Assigning participants to conditions and schedules, and tracking their sessions."""

import hmac
import secrets
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from itertools import count
from json import dumps
from pathlib import Path
from typing import Any

from mnemogym.core.design import Design
from mnemogym.core.seeds import derived_seed
from mnemogym.errors import OtherWorkError, UsageError
from mnemogym.people.importer import people_facts
from mnemogym.people.private import PSEUDONYM, pseudonym
from mnemogym.people.recording import Recording, Response, usual_record
from mnemogym.people.web.links import Link
from mnemogym.people.web.pooling import AS_BEFORE, Presented, Texts
from mnemogym.people.web.screens import screen
from mnemogym.people.web.store import Arrival, Person, Store, alone, delete, packed
from mnemogym.people.web.upgrade import served_people
from mnemogym.records import Folder, versions

MAX_PEOPLE = 10_000  # who begin, whether or not they finish
MAX_STEPS = 20_000  # a session: about seven hours
SILENCE = 300  # seconds after which someone counts as gone, and their place is free again
READING = 900  # seconds for which a place is held for someone who has not yet begun


class Full(UsageError):
    """The study has no place for a newcomer."""


class Roster:
    """The people of a study. Making one writes nothing. One thread uses it at a time.

    The message of a `UsageError` from a method that takes a link is meant for that person.

    Args:
        design: The conditions for newcomers, how many are to finish each, and the schedules.
        identity: The entries of `run.json` that must stay as they are, `ratings` and `practice`
            among them.
        say: Takes a line for the experimenter, such as that someone has started.
        key: The key file, if it is not the usual one.
        keep_labels: Whether the run shows labels as they arrived, in place of pseudonyms.
    """

    kind, max_steps = "served", MAX_STEPS

    def __init__(
        self,
        design: Design,
        identity: Mapping[str, Any],
        folder: Path,
        say: Callable[[str], None],
        texts: Texts,
        key: Path | None = None,
        keep_labels: bool = False,
    ):
        self.design, self.identity, self.texts, self.say = design, identity, texts, say
        self._folder, self._key, self._keep_labels = folder, key, keep_labels
        self.store = self._store()
        self._by_id: dict[str, list[Person]] = {}
        self._recordings: dict[str, Recording] = {}  # of those who are here, by pseudonym
        self._offers: dict[str, tuple[str, float]] = {}  # by ID: a condition, and until when
        for name in design.conditions:
            design.paradigm(name).check_playable()
            trial = Recording(design.paradigm(name), design.schedule(name, 0), False, False)
            if trial.steps > self.max_steps:
                raise UsageError(
                    f"A session of {name} has {trial.steps:,} steps, and the limit "
                    f"is {self.max_steps:,}. Shorten it with `short=` or `options=`."
                )
            screen(trial)  # a paradigm that cannot be shown fails here, and not before a person
        presented = self.presented = Presented(design, texts)
        if self.store.is_empty():
            presented.check_repeatable()

    @contextmanager
    def opened(self, **entries: Any) -> Iterator[None]:
        """Take over the folder, and keep its run up to date with the stored responses.

        `entries` are added to `run.json`.
        """
        with alone(self._folder):
            store = self.store = self._store()  # another command may have gone on since we looked
            earlier = self._earlier()
            latest = {arrival.person.condition: arrival for arrival in earlier}
            self.presented.check_unchanged(store, [*latest.values()])  # before anything is moved
            with store.opened(earlier):
                last = {person.condition: person for person in store.people.values()}
                self.presented.check_unchanged(store, [*map(store.arrival, last.values())])
                store.record |= self.presented.entries(store) | entries
                secret = store.private.entries.get("secret") or secrets.token_hex(16)
                store.private.save(secret=secret)
                for person in store.people.values():
                    self._by_id.setdefault(person.id, []).append(person)
                    if person.earned is None:
                        store.update(person, {"earned": self._rebuilt(person).earned})
                self._settle_files()
                try:
                    yield
                finally:
                    self._publish()

    def person(self, link: Link) -> Person | None:
        # Format 1 knew people by `id` whatever else their link had, and told a label from a
        # recruitment ID with the same letters.
        early = [p for p in self._by_id.get(link.others.get("id", ""), ()) if "0.2.0" in p.pages]
        namesakes = self._by_id.get(link.id, early)
        return max(namesakes, key=lambda person: person.labelled == link.labelled, default=None)

    def recording(self, person: Person) -> Recording:
        """Return the session of someone who is here."""
        person.heard = time.time()
        if person.pseudonym not in self._recordings:
            self._recordings[person.pseudonym] = self._rebuilt(person)
        if person.finished and not self.store.is_published(person):  # the disk was full
            self._publish(f"{self.store.label(person)} finished {person.condition}")
        return self._recordings[person.pseudonym]

    def offer(self, link: Link) -> tuple[str, str]:
        """Hold a place for a newcomer, in memory alone. Return its condition, and their ticket.

        The ticket admits them however long they read, even after a restart of the server.
        """
        if PSEUDONYM.fullmatch(link.id):  # as a kept label, it could take another person's file
            raise UsageError("This link is not valid. Please use the one that you were given.")
        self._offers = {id: held for id, held in self._offers.items() if held[1] > time.time()}
        condition = self._offers[link.id][0] if link.id in self._offers else self._open_condition()
        self._offers[link.id] = condition, time.time() + READING
        return condition, self._ticket(link, condition)

    def admit(self, link: Link, ticket: str = "") -> Person:
        """Return the person whom a link names, and store them if they are new."""
        if person := self.person(link):
            return person
        offered = [name for name in self.design.conditions if self._ticket(link, name) == ticket]
        if ticket and not offered:
            raise UsageError("This study has changed since you opened it. Please load it again.")
        if len(self.store.people) >= MAX_PEOPLE or not offered:
            offered = [self.offer(link)[0]]
        condition = offered[0]
        number = self._number(link, condition)
        schedule = self.design.schedule(condition, number)
        person = Person(pseudonym(), link.id, link.labelled, dumps(link.others), condition, number)
        self.store.add(Arrival(person, packed(schedule), self.texts.consent))
        self._by_id.setdefault(link.id, []).append(person)
        self._offers.pop(link.id, None)
        people = self.store.people
        self._recordings = {k: v for k, v in self._recordings.items() if _present(people[k])}
        self._publish(f"{self.store.label(person)} started {condition}")
        return person

    def take(self, person: Person, response: Response) -> None:
        """Store the response to the step that is due, and move the session on."""
        recording = self._recordings.pop(person.pseudonym)  # after a fault, it is built anew
        step = recording.step
        recording.take(response)
        self.store.add_response(person, step, response, recording)
        self._recordings[person.pseudonym] = recording
        self.recording(person)

    def leave(self, link: Link, stopped: bool = False) -> None:
        """Note that someone has declined, closed or reloaded the page, or `stopped` with Escape."""
        self._offers.pop(link.id, None)
        if person := self.person(link):
            person.heard = 0

    def summary(self) -> str:
        """Say how many have finished each condition, and how many have not."""
        people = list(self.store.people.values())
        conditions = dict.fromkeys([*self.design.conditions, *(p.condition for p in people)])
        done = [person.condition for person in people if person.finished]
        counts = ", ".join(f"{name} {done.count(name)}" for name in conditions)
        return f"Finished: {counts}. Unfinished: {len(people) - len(done)}."

    def _earlier(self) -> Sequence[Arrival]:
        return served_people(self.store)

    def _included(self, person: Person) -> bool:
        """Whether a person's trials belong in the run."""
        return bool(person.finished)

    def _number(self, link: Link, condition: str) -> int:
        """Return the first free schedule's number. Reusing dropouts' keeps the design complete."""
        taken = {person.number for person in self._holders(condition)}
        return next(n for n in count() if n not in taken)

    def _holders(self, condition: str) -> list[Person]:
        people = self.store.people.values()
        return [p for p in people if p.condition == condition and (p.finished or _present(p))]

    def _open_condition(self) -> str:
        """Return the condition with the fewest who have finished it or still may."""
        arrivals, offered = len(self.store.people), [name for name, _ in self._offers.values()]

        def load(condition: str) -> tuple[int, int, int]:
            holders = self._holders(condition)
            lot = derived_seed(self.identity["seed"], f"{condition} {arrivals}")
            finished = sum(bool(person.finished) for person in holders)
            return len(holders) + offered.count(condition), finished, lot

        condition = min(self.design.conditions, key=load)
        if load(condition)[0] >= self.design.participants or arrivals + len(offered) >= MAX_PEOPLE:
            raise Full("All places in this study are taken.")
        return condition

    def _ticket(self, link: Link, condition: str) -> str:
        told = dumps(
            [link.id, condition, self.texts.consent, self.presented.instructions(condition)]
        )
        secret = self.store.private.entries["secret"]
        return hmac.new(secret.encode(), told.encode(), "sha256").hexdigest()

    def _rebuilt(self, person: Person) -> Recording:
        responses = self.store.responses(person)
        practice = min(responses) < 0 if responses else self.identity["practice"]
        paradigm, schedule = (
            self.design.paradigm(person.condition),
            self.store.arrival(person).unpacked(),
        )
        recording = Recording(paradigm, schedule, self.identity["ratings"], practice)
        for response in responses.values():
            recording.take(response)
        return recording

    def _publish(self, event: str = "") -> None:
        """Bring the run and the key file up to date."""
        store = self.store
        included = list(filter(self._included, store.people.values()))
        for person in included:
            if not store.is_published(person):
                recording = self._recordings.get(person.pseudonym) or self._rebuilt(person)
                store.write_trials(person, recording)
        store.write_record(included, self.design.conditions)
        if event:
            self.say(f"{time.strftime('%H:%M:%S')}  {event}.  {self.summary()}")
        try:
            store.write_key()
        except (OSError, UsageError) as error:  # on Windows, while a spreadsheet has it open
            self.say(f"The key file is out of date until it can be written. {error}")

    def _settle_files(self) -> None:
        """Write the trials that are missing, or that have another label than they should now."""
        store = self.store
        labelled = any(person.labelled for person in store.people.values())
        relabelled = labelled and store.record["keep_labels"] != self._keep_labels
        if relabelled:
            delete(store.leftovers())
        present = {path.name for path in store.folder.glob("trials/*")}
        files = {k: v for k, v in store.record.get("files", {}).items() if k in present}
        store.record |= {"keep_labels": self._keep_labels, "files": files}
        self._publish()
        for person in store.people.values():
            delete(store.trial_files(person, but=store.label(person)))
            store.backdate(person)
        if relabelled and not self._keep_labels:
            self.say(
                "The run now has pseudonyms in place of the labels in people's links, which "
                f"{store.private.key.path} lists. To have the labels back, as earlier fits need "
                "them, give `keep_labels=`."
            )

    def _store(self) -> Store:
        folder, private = Folder(self._folder, "run"), None
        if held := folder.check():
            store = Store(self._folder, held, self._key)
            if not (held.get(self.kind) and store.is_empty()):
                try:
                    folder.check(self._fixed(), usual_record(self.identity["env"]))
                except OtherWorkError as error:  # whose usual advice is to delete the folder
                    raise OtherWorkError(error.reason, AS_BEFORE) from None
                return store
            private = held["private"]  # until somebody has begun, anything may change
        empty = {"growing": True, "conditions": [], "files": {}, "pages": {}}
        facts = people_facts(self.design.env, self.design.base)
        own = {"private": private, "versions": versions()}
        return Store(self._folder, {**self.identity, **facts, **empty, **own}, self._key)

    def _fixed(self) -> Mapping[str, Any]:
        """Return the entries that a restart must repeat."""
        return self.identity


def _present(person: Person) -> bool:
    return not person.finished and time.time() - person.heard < SILENCE
