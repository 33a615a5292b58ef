"""Deletes a person from a run, from its private place and from its key file."""

import re
import warnings
from pathlib import Path

from mnemogym.errors import UsageError
from mnemogym.people.cells import listing
from mnemogym.people.web.store import Person, Store, alone, delete
from mnemogym.people.web.upgrade import served_people
from mnemogym.records import read_record


def remove(folder: Path, name: str, key: Path | None) -> str:
    """Delete whoever has this label, pseudonym or recruitment ID, and return their label."""
    if not read_record(folder, "run").get("served"):
        raise UsageError(f"{folder} is not a run of `serve`. Name one that is.")
    with alone(folder):
        if key and not key.expanduser().is_file():
            raise UsageError(f"There is no key file {key}. Check the path.")
        store = Store(folder, read_record(folder, "run"), key)
        if store.private.entries and not store.private.key.path.exists():
            warnings.warn(
                f"{store.private.key.path} is missing, and is written anew. If you have moved that "
                "list, delete the person's row from it yourself.",
                stacklevel=3,
            )
        with store.opened(served_people(store)):
            store.write_key()  # rows of format 1 do not yet say that they are this run's
            people = [p for p in store.people.values() if name in (p.id, p.pseudonym)]
            if not people:
                raise UsageError(
                    f"Nobody in {folder} has the label or recruitment ID {name[:200]!r}. "
                    f"Look them up in {store.private.key.path}. If a spreadsheet has changed "
                    "their ID, it is now restored."
                )
            _check_other_files(store, people)
            # The database goes last, so that the same call finishes what an interruption leaves.
            for person in people:
                store.private.unlist(store.people.pop(person.pseudonym).pseudonym)
            store.write_record(list(filter(store.is_published, store.people.values())))
            store.write_key()
            delete(store.leftovers())
            for person in people:
                delete(store.trial_files(person))
                store.forget(person)
    return store.label(people[0])


def _check_other_files(store: Store, people: list[Person]) -> None:
    """Refuse while the run has files of the experimenter's that may hold these people."""
    folder = store.folder
    ours = {file for person in store.people.values() for file in store.trial_files(person)}
    ours |= {folder / "run.json", *store.leftovers()}
    names = (re.escape(name.encode()) for p in people for name in (p.id, p.pseudonym))
    mention = re.compile(rb"(?<![a-zA-Z0-9])(%b)(?![a-zA-Z0-9])" % b"|".join(names))

    def may_hold(file: Path) -> bool:
        content = file.read_bytes()  # a zero byte marks what is no text, and cannot be searched
        return bool(mention.search(content)) or (b"\0" in content and file.name[0] != ".")

    others = (path for path in sorted(folder.rglob("*")) if path.is_file() and path not in ours)
    if found := [file.relative_to(folder) for file in others if may_hold(file)]:
        raise UsageError(
            f"{folder} has other files that may hold this person: {listing(found, 5)}. Delete "
            "them, or move them out of the run, and withdraw again."
        )
