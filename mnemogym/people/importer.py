"""From a table of people's trials to a run folder."""

import hashlib
import json
import re
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import asdict
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import pyarrow.compute as pc

from mnemogym.core.design import UNNAMED
from mnemogym.envs import lineage, make_paradigm
from mnemogym.envs.paradigm import Paradigm, Schedule
from mnemogym.envs.variants import changes
from mnemogym.errors import UsageError
from mnemogym.interface import MAX_OPTIONS
from mnemogym.people import screening
from mnemogym.people.cells import convert, key, label, listing, refuse
from mnemogym.people.layout import SESSION, Layout, clues, select
from mnemogym.people.pseudonyms import Secrets, private_place, pseudonyms
from mnemogym.people.rebuild import (
    counted_on,
    rebuild,
    schedule_columns,
    sessions,
    usual_session,
)
from mnemogym.people.session import RESPONSES, as_stored
from mnemogym.people.sheet import WHO, Source, Wanted, read_source
from mnemogym.people.trials import in_order, per_second, read_column, read_trials
from mnemogym.people.trialwise import form_of
from mnemogym.records import Folder
from mnemogym.runs.run import PEOPLE, Run
from mnemogym.runs.store import write_trials

# Besides a paradigm's own: what runs, sweeps and measures call their columns.
_RESERVED = (
    *(*SESSION, "trial", *RESPONSES, "rating", "response_time"),
    *("probe", "score", "unit", "cell", "preference"),
    *(f"p_action_{n}" for n in range(MAX_OPTIONS)),
)


def import_table(
    source: Source,
    env: str,
    folder: Path,
    layout: Layout,
    options: Mapping[str, Any],
    published: Mapping[str, Any] | None = None,
    seed: int = 0,
) -> Run:
    """Store trials as a run, whose record has `notes` on what was assumed or left out.

    Those that name people who are not in the run are its `left_out` too, which reports show.
    The notes in full, with files' names and labels as they came, go into the private place.

    Args:
        options: Those of the paradigm, as people took it.
        published: A public dataset's entries for the record, in place of the notes.
        seed: For what a classic experiment's unchosen options would have paid.
    """
    if "condition" in options:
        raise UsageError("The condition is no option here. Give it with `conditions=`.")
    paradigm = make_paradigm(env, options)
    held = (target := Folder(folder, "run")).check()
    form = form_of(paradigm)
    sheet = read_source(
        source, layout.wanted(form.reader(paradigm, True) if form else paradigm), layout
    )
    if form and not form.fits(sheet.cells, layout):
        form = None
    reader = form.reader(paradigm) if form else paradigm
    unused = [f"Columns left out: {listing(sheet.unused, 40)}."] if sheet.unused else []
    notes = [*sheet.notes, *unused]
    left_out: list[str] = []
    with _hinting("has no column", unused):  # it may be among those
        selected = select(sheet.cells, reader, layout, notes)
        with _hinting("Row |By counting", [words for _, words in selected.silent]):
            trials = everyone = read_trials(selected.ours, reader, layout, notes)
            covariates = selected.covariates
            if form:
                trials, covariates = form.steps(trials, covariates, paradigm, seed, notes)
            options = _with_evident(options, trials, paradigm, notes)
            paradigm = make_paradigm(env, options)
            trials = screening.who_answered(trials, left_out)
            if layout.exclude_dropouts and "phase" not in trials:
                trials = screening.countable(trials, paradigm, left_out)
            rebuilt = rebuild(trials, paradigm, notes)
    screening.check_silent(rebuilt.table, selected.silent)
    table = _with_covariates(rebuilt.table, covariates, paradigm, notes)
    if published is None:
        screening.check_copies(table, paradigm, list(table)[rebuilt.table.shape[1] :], notes)
        table = screening.name_dropouts(
            table, screening.dropouts(rebuilt, paradigm, notes), layout, notes, left_out
        )
        notes += left_out + screening.on_responses(table)
    divisor, table = per_second(table, layout.time_unit, notes), table.drop(columns="_session")
    labels = {} if layout.keep_labels else pseudonyms(everyone, layout.between)
    secrets = Secrets(labels, list(sheet.cells.index.levels[0]), layout.between)
    as_given, table = table, secrets.table(table)
    if divisor > 1 and "response_time" in table:
        table = table.assign(response_time=table["response_time"] / divisor)

    identity = people_record(env, paradigm, options) | {"trials_hash": _digest(table)}
    rows, stored = table["condition"].value_counts(), as_stored(table)
    conditions = [name for name in paradigm.conditions() if name in rows]
    others = {
        **people_facts(env, paradigm),
        "conditions": conditions,
        "files": {f"{name}.people.parquet": int(rows[name]) for name in conditions},
        "unfit": secrets.public(rebuilt.unfit),
        "stand_ins": list(rebuilt.stand_ins),
        "left_out": list(map(secrets.public, left_out)),
        **(published or {"notes": list(map(secrets.public, notes))}),
    }
    # Format 1 kept labels and times as they came. The same table now brings it up to date.
    outdated = held.get("format") == 1 and held.get("trials_hash") == _digest(as_given)
    if outdated:
        others["trials_hash"] = identity.pop("trials_hash")
    usual = people_record(env, make_paradigm(env, {}), {})
    target.check(identity, usual)
    hidden = published is None and (labels or others["notes"] != notes or "private" in held)
    if private := private_place(folder, held.get("private")) if hidden else None:
        others["private"] = private.token
    if outdated and table is not as_given:
        for stale in (folder / "report.html", folder / "findings.json", *folder.glob("trials/*")):
            stale.unlink(missing_ok=True)
    # The record lists the files, so a stopped import is never read as a smaller one.
    with target.locked(identity, usual):
        target.write({**identity, **others})
    if private:
        secrets.save(private, notes)
    for name in conditions:  # the rows are in order of condition
        part = stored.slice(pc.index(stored["condition"], name).as_py(), rows[name])
        write_trials(folder / "trials" / f"{name}.people.parquet", part)
    return Run(folder)


def read_schedule(
    source: Source, paradigm: Paradigm, condition: str | None = None
) -> dict[str, list[Schedule]]:
    """Return a hand-made design's sessions by condition, read as people's trials are.

    Args:
        condition: That of every row, whatever the table says.
    """
    names = [*SESSION, "trial", *paradigm.COLUMNS]
    sheet = read_source(source, Wanted(names), Layout())
    table = pd.DataFrame(
        {
            name: convert(cells, label)
            if name in SESSION
            else read_column(cells, paradigm, Layout(), [])
            for name, cells in sheet.cells.filter(names).items()
        }
    )
    if "participant" not in table:
        _check_one_session(table, clues(sheet.cells, WHO), sheet.unused)
        table["participant"] = "0"
    if condition or "condition" not in table:
        table["condition"] = condition or UNNAMED
    table["condition"] = table["condition"].str.strip().str.lower()
    table["_row"] = np.arange(len(table))
    table = counted_on(in_order(table, paradigm, []), paradigm, [])
    columns, rows = schedule_columns(table, paradigm), table["_row"].to_numpy()
    design = defaultdict(list)
    for session in sorted(sessions(table), key=lambda session: rows[session.rows].min()):
        design[session.condition].append(session.checked(paradigm.checked, columns, table.index))
    return dict(design)


def people_record(env: str, paradigm: Paradigm, given: Mapping[str, Any]) -> dict[str, Any]:
    """Return what `run.json` says of any people's run.

    A fit keeps the `given_options`, and lets a model's preset choose the others.
    """
    plain = json.loads(json.dumps(asdict(paradigm)))
    del plain["condition"]
    return {
        "env": env.removeprefix("mnemogym:"),
        "lineage": lineage(env),
        "agent": PEOPLE,
        "options": plain,
        "given_options": {name: plain[name] for name in given},
    }


def people_facts(env: str, paradigm: Paradigm) -> dict[str, Any]:
    """Return what else `run.json` says of any people's run. An older run need not have it."""
    return {"changes": changes(env, paradigm), "n_options": paradigm.task().n_options}


@contextmanager
def _hinting(pattern: str, hints: Sequence[str]) -> Iterator[None]:
    """Add the first hint to a refusal that has the pattern."""
    try:
        yield
    except UsageError as error:
        if hints and re.search(pattern, str(error)):
            raise UsageError(f"{error} {hints[0]}") from None
        raise


def _digest(table: pd.DataFrame) -> str:
    hashes = pd.util.hash_pandas_object(table[sorted(table)], index=False).to_numpy()
    return hashlib.sha256(hashes.tobytes()).hexdigest()[:16]


def _check_one_session(
    table: pd.DataFrame, people: Mapping[str, pd.Series], unused: Sequence[str]
) -> None:
    """Refuse a schedule without `participant` in which another column may tell sessions apart."""
    within = table.get("condition", pd.Series("", table.index))
    fix = "Give the heading participant or condition to the column that tells sessions apart."
    for heading, cells in people.items():
        codes = pd.Series(cells.factorize()[0], table.index).groupby(within)
        if (codes.nunique().between(2, codes.size() / 2)).any():
            raise UsageError(f"The schedule has several values of {heading} in one session. {fix}")
    if unused and "phase" in table and "trial" not in table:
        tested = table["phase"] == "test"
        refuse(
            ~tested & tested.groupby(within).shift(fill_value=False),
            f"follows a test, and may begin another session. {fix} If they are one, number its "
            "steps in a column trial.",
        )


def _with_evident(
    options: Mapping[str, Any], trials: pd.DataFrame, paradigm: Paradigm, notes: list[str]
) -> dict[str, Any]:
    """Add the options in which the trials show that they are not of the design that was named."""
    evident = paradigm.evident_options(schedule_columns(trials, paradigm))
    other = {name: value for name, value in evident.items() if getattr(paradigm, name) != value}
    for name, value in other.items():
        if name in options:
            raise UsageError(
                f"The trials are those of {name}={value}, and `options=` says {options[name]}. "
                "Leave that option out, or check the columns."
            )
        notes.append(
            f"The trials are those of {name}={value}, not {getattr(paradigm, name)}, and the run "
            "has that option."
        )
    return {**options, **other}


def _with_covariates(
    table: pd.DataFrame, covariates: pd.DataFrame, paradigm: Paradigm, notes: list[str]
) -> pd.DataFrame:
    """Add a lab's own columns, under names that no measure reads."""
    if covariates.columns.empty:
        return table
    ours = {key(name) for name in (*_RESERVED, *paradigm.COLUMNS, *usual_session(paradigm))}
    names = {name: f"own_{name}" for name in covariates if key(name) in ours or name in table}
    notes += [f"The name {old} is ours, so yours is kept as {new}." for old, new in names.items()]
    return pd.concat([table, covariates.rename(columns=names).reindex(table.index)], axis=1)
