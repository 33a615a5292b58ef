"""Who a link stands for, and the key file that keeps recruitment IDs out of the run."""

import os
import re
import secrets
from collections.abc import Collection, Mapping
from dataclasses import dataclass
from pathlib import Path

import pandas as pd

from mnemogym.errors import UsageError
from mnemogym.files import atomic
from mnemogym.people.cells import Unfit, label
from mnemogym.runs.spreadsheet import as_csv

_PROLIFIC_ID = re.compile(r"[0-9a-f]{24}")
_PSEUDONYM = re.compile(r"p-[0-9a-f]{10}")
_COLUMNS = ["participant", "id", "study_id", "session_id", "finished"]


@dataclass(frozen=True)
class Link:
    """The person whom an address names.

    Attributes:
        name: Their label or, if `recruited`, their recruitment ID.
    """

    name: str
    recruited: bool = False
    study_id: str = ""
    session_id: str = ""


def read_link(query: Mapping[str, str]) -> Link | None:
    """Return the person in an address's parameters, if it names one."""
    given = {name.lower(): value for name, value in query.items()}
    parameter = next((name for name in ("prolific_pid", "id", "participant") if name in given), "")
    if not parameter:
        return None
    name = _checked(given[parameter])
    if parameter == "participant" and _PSEUDONYM.fullmatch(name):
        # Pseudonyms are shared with the run, so they must not open anyone's session.
        raise UsageError("This link is not valid. Please use the one that you were given.")
    recruited = parameter != "participant" or bool(_PROLIFIC_ID.fullmatch(name))
    others = (given.get(key, "").strip() for key in ("study_id", "session_id"))
    return Link(name, recruited, *(value and _checked(value) for value in others))


def _checked(value: str) -> str:
    try:
        if re.search(r"\{\{|\$\{|%\w+%", value):  # everyone would share this one session
            raise Unfit(", a placeholder that was not filled in.")
        return label(value)
    except Unfit as fault:
        raise UsageError(
            f"This link has the ID {value[:50]!r}{fault} Please open it again from where you "
            "were invited."
        ) from None


class KeyFile:
    """The table from recruitment IDs to pseudonyms. It is written once someone has such an ID."""

    def __init__(self, path: Path):
        self.path = path
        self._rows: dict[str, list[str]] = {}  # by ID, without `finished`
        above = next(parent for parent in path.resolve().parents if parent.exists())
        if not (above.is_dir() and os.access(above, os.W_OK)):
            raise UsageError(f"Cannot write the key file {path}. Give another `key=`.")
        if not path.exists():
            return
        try:
            table = pd.read_csv(path, dtype=str, keep_default_na=False)[_COLUMNS[:-1]]
            self._rows = {label(row[1]): row for row in table.to_numpy().tolist()}
        except (ValueError, KeyError) as error:
            raise UsageError(
                f"{path} is no key file as mnemogym wrote it: it needs the columns "
                f"{', '.join(_COLUMNS)}, with commas between. Restore it, or give another `key=`."
            ) from error

    def participant(self, link: Link) -> str | None:
        """Return a person's label in the run, unless they are recruited and new."""
        if not link.recruited:
            return link.name
        return self._rows[link.name][0] if link.name in self._rows else None

    def add(self, link: Link) -> str:
        """Give a recruited person a pseudonym, which says nothing of their ID. `save` keeps it."""
        row = [f"p-{secrets.token_hex(5)}", link.name, link.study_id, link.session_id]
        return self._rows.setdefault(link.name, row)[0]

    def drop(self, name: str) -> str | None:
        """Forget whoever has this ID or pseudonym, and return the latter. `save` keeps that."""
        found = next((key for key, row in self._rows.items() if name in (key, row[0])), None)
        return None if found is None else self._rows.pop(found)[0]

    def check_covers(self, participants: Collection[str]) -> None:
        known = {row[0] for row in self._rows.values()}
        if lost := [p for p in participants if _PSEUDONYM.fullmatch(p) and p not in known]:
            raise UsageError(
                f"{self.path} lacks {len(lost):,} of the run's participants, such as {lost[0]}, "
                "who would count as new if they came back. Restore it, or name it as `key=`."
            )

    def save(self, finished: Collection[str]) -> None:
        if not (self._rows or self.path.exists()):
            return
        rows = [[*row, "yes" if row[0] in finished else "no"] for row in self._rows.values()]
        with atomic(self.path) as scratch:
            scratch.touch(mode=0o600)
            scratch.write_text(as_csv(pd.DataFrame(rows, columns=_COLUMNS)), "utf-8", newline="")
