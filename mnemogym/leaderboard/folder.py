"""A leaderboard's folder: which agents it holds, and where their runs are."""

from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any

from mnemogym.envs import plain_id
from mnemogym.files import folder_name
from mnemogym.leaderboard import VERSION
from mnemogym.leaderboard.protocol import Budget
from mnemogym.records import Folder, read_record

KIND = "matrix"  # the stored name of a leaderboard's record
DEFAULT, WINNER = "default", "tuned"  # and those of an entry's runs
_STORED = {"agent": "row", "own_preset": "home", "searched": "tuned"}  # and of its fields


@dataclass(frozen=True)
class Entry:
    """One agent on one paradigm.

    Attributes:
        own_preset: Whether the agent has a named preset for the paradigm.
        refusal: Why it was not played, if it was not.
        searched: The settings that won the search; empty if the defaults did, and None without one.
        fit: For a fitted model, the fit's folder and the model's name there.
        code: The agent itself, where `agent` also names its settings or its fit.
        settings: Those that the user gave.
    """

    agent: str
    env: str
    own_preset: bool = False
    refusal: str = ""
    searched: Mapping[str, Any] | None = None
    fit: Sequence[str] = ()
    code: str = ""
    settings: Mapping[str, Any] = field(default_factory=dict)

    def folder(self, root: Path, name: str = DEFAULT) -> Path:
        return agent_folder(root, self.agent) / plain_id(self.env) / name


def agent_folder(root: Path, agent: str) -> Path:
    return root / "runs" / folder_name(agent)


def read_entries(folder: Path) -> list[Entry]:
    """Return the finished entries. An agent whose runs were deleted has left the leaderboard."""
    names = {stored: name for name, stored in _STORED.items()}
    entries = [
        Entry(**{names.get(key, key): value for key, value in each.items()})
        for each in read_record(folder, KIND)["pairs"]
    ]
    played = {entry.agent for entry in entries if not entry.refusal}
    gone = {agent for agent in played if not agent_folder(folder, agent).is_dir()}
    return [entry for entry in entries if entry.agent not in gone]


def check_folder(folder: Path, budget: Budget) -> list[Entry]:
    """Refuse a folder whose scores could not be compared with new ones, and return its entries."""
    if not (held := Folder(folder, KIND).check()):
        return []
    # Each run records its own participants, so a slow agent may join with fewer.
    same = asdict(budget) | {"participants": held["budget"]["participants"]}
    Folder(folder, KIND).check({"version": VERSION, "budget": same}, {"version": 1})
    return read_entries(folder)


def store(
    folder: Path, budget: Budget, entries: Sequence[Entry] = (), people: Sequence[Any] = ()
) -> None:
    """Add finished entries, and descriptions of the people who are predicted, to the record."""
    with (place := Folder(folder, KIND)).locked() as held:
        earlier = check_folder(folder, budget)
        merged = {(entry.agent, plain_id(entry.env)): entry for entry in (*earlier, *entries)}
        record = {
            "version": VERSION,
            "budget": held.get("budget", asdict(budget)),
            "pairs": [
                {_STORED.get(name, name): value for name, value in asdict(entry).items()}
                for entry in merged.values()
            ],
            "participants": held.get("participants", {})
            | {entry.agent: budget.participants for entry in entries},
            "people": list({p["label"]: p for p in (*held.get("people", ()), *people)}.values()),
        }
        place.write(record)
