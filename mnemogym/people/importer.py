"""From a table of people's trials to a run folder."""

import hashlib
import json
import shutil
from collections.abc import Mapping
from dataclasses import asdict, dataclass
from os import PathLike
from pathlib import Path
from typing import Any

import pandas as pd

from mnemogym.envs import make_paradigm
from mnemogym.envs.paradigm import Paradigm
from mnemogym.errors import UsageError
from mnemogym.people.layout import SESSION, Layout, read_trials
from mnemogym.people.rebuild import rebuild
from mnemogym.people.session import as_stored
from mnemogym.records import check_same, lock, read_record, versions, write_record
from mnemogym.runs.run import PEOPLE, Run
from mnemogym.runs.store import write_trials


@dataclass(frozen=True)
class Imported:
    """The new run, and what was assumed on the way to it."""

    run: Run
    notes: list[str]


def import_trials(
    file: str | PathLike[str],
    env: str,
    folder: str | PathLike[str],
    layout: Layout | None = None,
    options: Mapping[str, Any] | None = None,
) -> Imported:
    """Store a table as a run. `options` are those of the paradigm, as people took it."""
    folder, options = Path(folder), dict(options or {})
    if "condition" in options:
        raise UsageError("The condition is no option here. Give it as --condition.")
    paradigm = make_paradigm(env, options)
    check_same(folder, "run", {})
    trials, notes = read_trials(Path(file), paradigm, layout or Layout())
    rebuilt = rebuild(trials, paradigm)
    table = rebuilt.table
    hashes = pd.util.hash_pandas_object(table[sorted(table)], index=False).to_numpy()
    record = people_record(env, paradigm, options) | {
        "conditions": [name for name in paradigm.conditions() if name in set(table["condition"])],
        "unfit": rebuilt.unfit,
        "trials_hash": hashlib.sha256(hashes.tobytes()).hexdigest()[:16],
    }
    _store(folder, record, table)
    return Imported(Run(folder), notes + _notes(trials, table, paradigm))


def people_record(env: str, paradigm: Paradigm, given: Mapping[str, Any]) -> dict[str, Any]:
    """Return what `run.json` says of any people's run.

    A fit keeps the `given_options`, and lets a model's preset choose the others.
    """
    plain = json.loads(json.dumps(asdict(paradigm)))
    del plain["condition"]
    return {
        "env": env.removeprefix("mnemogym:"),
        "agent": PEOPLE,
        "options": plain,
        "given_options": {name: plain[name] for name in given},
    }


def _store(folder: Path, record: dict[str, Any], table: pd.DataFrame) -> None:
    with lock(folder, "run"):
        if (folder / "run.json").is_file():
            held = read_record(folder, "run")
            if any(held.get(name) != value for name, value in record.items()):
                raise UsageError(
                    f"{folder} holds a different run. Give another --out, or delete that folder."
                )
        else:
            write_record(folder, "run", record | {"versions": versions()})
        # All conditions appear at once, so that a stopped import is never read as a smaller one.
        whole = (folder / "trials").exists()
        target = folder / ("trials" if whole else ".trials.part")
        if not whole:
            shutil.rmtree(target, ignore_errors=True)
        for condition, rows in table.groupby("condition"):
            write_trials(target / f"{condition}.people.parquet", as_stored(rows))
        if not whole:
            target.rename(folder / "trials")


def _notes(trials: pd.DataFrame, table: pd.DataFrame, paradigm: Paradigm) -> list[str]:
    notes = []
    if own := sorted(set(trials.get("phase", ())) - set(paradigm.COLUMNS["phase"].choices)):
        notes.append(f"Phases counted as training: {', '.join(own[:10])}.")
    questions = table[table["asked"]]
    if not (questions["phase"] == "test").any():
        notes.append("No question has the phase test, so there is no test accuracy.")
    if "action" in table and (missed := questions["action"].isna().sum()):
        fate = "are left out" if "rating" in trials else "count as errors"
        notes.append(f"Missed responses, which {fate}: {missed:,}.")
    if unscored := questions["correct"].isna().sum():
        notes.append(f"Questions without a score, which accuracy leaves out: {unscored:,}.")
    lengths = table.groupby(SESSION).size()
    if (lengths.groupby(level="condition").nunique() > 1).any():
        notes.append(f"Sessions differ in length: {lengths.min():,} to {lengths.max():,} rows.")
    if shared := (lengths.groupby(level="participant").size() > 1).sum():
        notes.append(
            f"Labels in several conditions, each taken as one person: {shared:,}. "
            "If they are different people, import with --between."
        )
    return notes
