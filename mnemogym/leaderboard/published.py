"""The published rows, which stand beside a user's without being played again.

`python -m mnemogym.leaderboard.published FOLDER` writes them from a leaderboard.
"""

import json
import sys
from collections.abc import Mapping, Sequence
from dataclasses import asdict
from pathlib import Path
from typing import Any
from zlib import crc32

from mnemogym import studies
from mnemogym.files import write_text
from mnemogym.leaderboard import VERSION
from mnemogym.leaderboard.rows import Fitted, Outcome, Row
from mnemogym.leaderboard.ties import Score
from mnemogym.records import read_result
from mnemogym.studies.finding import Finding

FILE = Path(__file__).with_name("published.json")

Findings = Mapping[str, Sequence[Finding]]  # about people, by environment ID
People = Mapping[str, Mapping[str, Any]]  # what a leaderboard's record says of each, by label


def read(findings: Findings, people: People) -> dict[str, Row]:
    """Return the rows, with only those experiments and people that are the same as the given."""
    stored = read_result(FILE)
    if not stored or stored["versions"] != [VERSION, studies.VERSION]:
        return {}
    envs = {env for env, own in findings.items() if stored["findings"].get(env) == _checksum(own)}
    names = {trials: name for name, trials in stored["people"].items()}
    labels = {label: names.get(about["trials"]) for label, about in people.items()}
    rows = {}
    for agent, row in stored["rows"].items():
        outcomes = {env: Outcome(**_scored(o)) for env, o in row["outcomes"].items() if env in envs}
        fits = {k: Fitted(**_scored(row["fits"][v])) for k, v in labels.items() if v in row["fits"]}
        if any(not outcome.excuse for outcome in outcomes.values()):
            rows[agent] = Row(outcomes, fits, row["reference"], published=True)
    return rows


def write(rows: Mapping[str, Row], findings: Findings, people: People) -> None:
    """Store rows, one a line. Held-out people have a place in a list, and no label."""
    about = {
        "versions": [VERSION, studies.VERSION],
        "findings": {env: _checksum(own) for env, own in findings.items()},
        "people": {label: each["trials"] for label, each in people.items()},
    }
    lines = [
        f"{json.dumps(agent)}:{json.dumps(_rounded(asdict(row)), separators=(',', ':'))}"
        for agent, row in rows.items()
    ]
    write_text(FILE, json.dumps(about)[:-1] + ', "rows": {\n' + ",\n".join(lines) + "\n}}\n")


def _checksum(findings: Sequence[Finding]) -> int:
    """A user may have registered further findings, which the published rows have not met."""
    return crc32(" ".join(finding.id for finding in findings).encode())


def _scored(fields: Mapping[str, Any]) -> dict[str, Any]:
    return {name: Score(**own) if isinstance(own, dict) else own for name, own in fields.items()}


def _rounded(value: Any) -> Any:
    if isinstance(value, dict):
        return {name: _rounded(each) for name, each in value.items()}
    if isinstance(value, list | tuple):
        return [*map(_rounded, value)]
    return round(value, 4) if isinstance(value, float) else value


if __name__ == "__main__":
    from mnemogym.leaderboard.ranking import Leaderboard

    board = Leaderboard(Path(sys.argv[1]))
    if not board.is_current:
        sys.exit(f"{board.folder} is not of version {VERSION}. Play it again.")
    write(board.played, board.about_people, board.people)
    print(f"Wrote {len(board.played)} rows to {FILE}.")
