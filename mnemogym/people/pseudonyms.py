"""Keeping identifying labels and file names out of an imported run."""

import hashlib
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

import pandas as pd

from mnemogym.people.cells import Confidential, convert, key
from mnemogym.people.layout import Layout
from mnemogym.people.private import PSEUDONYM, Private, token_of
from mnemogym.records import read_record
from mnemogym.runs.trials import SESSION

# We list what a plain label looks like, because no list of recruitment IDs would be complete.
_NUMBERED = re.compile(  # s01, 007, sub-12
    r"([a-z]{1,3}|subj|subject|participant|person|pilot|player)?[-_ ]?\d{1,4}",
    re.IGNORECASE,
)
_PIECE = r"(?:[^\W\d_]{0,12}(?:\d{1,4}[a-z]?)?|(?:[a-z]{1,3}\d{1,2}){2})"
_WORDED = re.compile(rf"{_PIECE}(?:[-_ /]{_PIECE}){{0,3}}", re.IGNORECASE)  # pilot, exp2_s01
# Headings, by their `key`, under which even a plain label such as 4217 is a platform's ID.
_PLATFORM = re.compile(r"(?<!per)sona|surveycode|prolific|worker|mturk|mail|user|publicid")


def pseudonyms(trials: pd.DataFrame, layout: Layout) -> dict[str, str]:
    """Return a pseudonym for each label that could identify someone.

    It is a digest of the person's trials, which the run shows anyway. So it says nothing of the
    label, and every import of those trials gives the same run and the same fits.
    """
    given = {label: _as_given(label, layout.between) for label in trials["participant"].unique()}
    hidden = [label for label, own in given.items() if not PSEUDONYM.fullmatch(own)]
    headings = layout.columns.get("participant", ())
    if not (layout.pseudonyms or any(_PLATFORM.search(key(heading)) for heading in headings)):
        hidden = [label for label in hidden if not _NUMBERED.fullmatch(given[label])]
        # A random ID can look like a word, but those beside it give it away.
        if all(_is_worded(given[label]) for label in hidden):
            return {}
    if layout.keep_labels:
        return {}
    content = trials[sorted({*trials} - {"participant", "_session"})]
    hashes = pd.util.hash_pandas_object(content, index=False).to_numpy()
    rows, taken, new = trials.groupby("participant").indices, set(given), {}
    for label in hidden:
        digest = hashlib.sha256(hashes[rows[label]].tobytes())
        # In decimal digits, as a fit holds out the odd-numbered people by the last one.
        while (name := f"p-{int(digest.hexdigest(), 16) % 10**10:010}") in taken:
            digest.update(b"another person with the same trials")
        taken.add(name)
        new[label] = name
    return new


def _as_given(label: str, between: bool) -> str:
    return label.partition("/")[2] if between else label


def _is_worded(label: str) -> bool:
    """Whether it is one word, or a few with a small number. A full name or a date is not."""
    digits = sum(character.isdigit() for character in label)
    small = 0 < digits <= 6 and len(label) <= 40
    return (label.isalpha() or small) and bool(_WORDED.fullmatch(label))


@dataclass(frozen=True)
class Secrets:
    """An import's pseudonyms by label, and the files that it read."""

    labels: Mapping[str, str]
    files: Sequence[str]
    between: bool

    def table(self, table: pd.DataFrame) -> pd.DataFrame:
        """Return the rows under their pseudonyms, in an order that does not follow the labels."""
        if not self.labels:
            return table
        names = convert(table["participant"], lambda label: self.labels.get(label, label))
        return table.assign(participant=names).sort_values(SESSION, kind="stable")

    def public(self, note: str) -> str:
        """Return a note as the run may hold it."""
        if isinstance(note, Confidential):
            return note.public
        for file in sorted(filter(None, self.files), key=len, reverse=True):
            note = note.replace(f" of {file}", " of a file")
        for label, name in self.labels.items():
            note = note.replace(repr(label), repr(name))
        return note

    def save(self, private: Private, notes: Sequence[str]) -> None:
        # An earlier import's people stay in the key, as its run may live on elsewhere.
        people = private.entries.get("imported", {})
        people |= {name: _as_given(label, self.between) for label, name in self.labels.items()}
        keyed = (
            f"Labels that could identify someone, and now have pseudonyms: {len(self.labels):,}. "
            f"The key is {private.key.path}. To keep the labels, give `keep_labels=`."
        )
        private.save(imported=people, notes=[*notes, *[keyed] * bool(self.labels)])
        private.key.save({name: {"participant": name, "id": own} for name, own in people.items()})


def private_place(run: Path, token: str | None) -> Private:
    """Return a run's private place. An import takes over that of one that was deleted."""
    run = run.resolve()
    left = token_of(place := run.with_name(f"{run.name}.private"), "private")
    if left and not token and "imported" in read_record(place, "private"):
        renamed = any(token_of(other, "run") == left for other in run.parent.iterdir())
        token = None if renamed else left
    return Private(run, token)
