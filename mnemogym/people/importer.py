"""From a table of people's trials to a run folder."""

import hashlib
import json
from collections.abc import Mapping
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any

import pandas as pd
import pyarrow.compute as pc

from mnemogym.envs import lineage, make_paradigm
from mnemogym.envs.paradigm import Paradigm
from mnemogym.errors import UsageError
from mnemogym.people.cells import convert, key, label, listing
from mnemogym.people.layout import SESSION, Layout, read_column, read_trials
from mnemogym.people.rebuild import rebuild, schedule_columns, usual_counts, usual_session
from mnemogym.people.session import RESPONSES, as_stored
from mnemogym.people.sources import Source, read_source
from mnemogym.records import check_same, claim
from mnemogym.runs.run import PEOPLE, Run
from mnemogym.runs.store import write_trials

# Besides a paradigm's own: what runs, sweeps and measures call their columns.
_RESERVED = (
    *(*SESSION, "trial", *RESPONSES, "rating", "response_time"),
    *("probe", "score", "unit", "cell", "preference"),
)


def import_table(
    source: Source,
    env: str,
    folder: Path,
    layout: Layout,
    options: Mapping[str, Any],
    published: Mapping[str, Any] | None = None,
) -> Run:
    """Store trials as a run, whose record has `notes` on what was assumed or left out.

    Those that name people who are not in the run are its `left_out` too, which reports show.

    Args:
        options: Those of the paradigm, as people took it.
        published: A public dataset's entries for the record, in place of the notes.
    """
    if "condition" in options:
        raise UsageError("The condition is no option here. Give it with `conditions=`.")
    paradigm = make_paradigm(env, options)
    check_same(folder, "run", {})
    sheet = read_source(source, layout.wanted(paradigm), layout)
    unused = [f"Columns left out: {listing(sheet.unused, 40)}."] if sheet.unused else []
    notes = [*sheet.notes, *unused]
    left_out: list[str] = []
    try:
        trials, covariates = read_trials(sheet.cells, paradigm, layout, notes)
        options = _with_evident(options, trials, paradigm, notes)
        paradigm = make_paradigm(env, options)
        trials = _who_answered(trials, left_out)
        if layout.exclude_dropouts and "phase" not in trials:
            trials = _countable(trials, paradigm, left_out)
        rebuilt = rebuild(trials, paradigm, notes)
    except UsageError as error:
        if unused and "has no column" in str(error):  # it may be among those
            raise UsageError(f"{error} {unused[0]}") from None
        raise
    table = _with_covariates(rebuilt.table, covariates, paradigm, notes)
    if published is None:
        table = _name_dropouts(table, layout.exclude_dropouts, notes, left_out)
        published = {"notes": notes + left_out + _on_responses(table)}
    table = table.drop(columns="_session")
    hashes = pd.util.hash_pandas_object(table[sorted(table)], index=False).to_numpy()
    identity = people_record(env, paradigm, options)
    identity["trials_hash"] = hashlib.sha256(hashes.tobytes()).hexdigest()[:16]
    rows, stored = table["condition"].value_counts(), as_stored(table)
    conditions = [name for name in paradigm.conditions() if name in rows]
    others = {
        "conditions": conditions,
        "files": {f"{name}.people.parquet": int(rows[name]) for name in conditions},
        "unfit": rebuilt.unfit,
        "left_out": left_out,
        **published,
    }
    # The record lists the files, so a stopped import is never read as a smaller one.
    claim(folder, "run", identity, others, people_record(env, make_paradigm(env, {}), {}))
    for name in conditions:  # the rows are in order of condition
        part = stored.slice(pc.index(stored["condition"], name).as_py(), rows[name])
        write_trials(folder / "trials" / f"{name}.people.parquet", part)
    return Run(folder)


def read_schedule(source: Source, paradigm: Paradigm) -> pd.DataFrame:
    """Return a hand-made design's columns, read as people's trials are.

    `condition`, `participant` and `trial` come too, where the table has them.
    """
    names = {key(name): name for name in (*SESSION, "trial", *paradigm.COLUMNS)}
    table = read_source(source, names, Layout()).cells.rename(columns=names)
    columns = {
        name: convert(cells, label)
        if name in SESSION
        else read_column(cells, paradigm, Layout(), [])
        for name, cells in table.items()
    }
    return pd.DataFrame(columns).reset_index(drop=True)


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


def _sessions(rows: pd.DataFrame) -> pd.DataFrame:
    """Return the condition and participant of each `_session`."""
    return rows[["_session", *SESSION]].drop_duplicates("_session").set_index("_session")


def _names(rows: pd.DataFrame) -> str:
    pairs = _sessions(rows).to_numpy()
    return ", ".join(f"{participant!r} in {condition}" for condition, participant in pairs)


def _who_answered(trials: pd.DataFrame, left_out: list[str]) -> pd.DataFrame:
    """Leave out the sessions that have no response, which would score 0 in their group."""
    responses = trials.filter(["action", "rating", "correct"])
    if responses.columns.empty:
        return trials
    if responses.isna().all(axis=None):
        raise UsageError("No row has a response. Give the responses' heading with `columns=`.")
    # An export has all three columns, whichever of them it knows.
    trials = trials.drop(columns=responses.columns[responses.isna().all()])
    chosen = trials.filter(["action", "rating"])
    given = (trials[["correct"]] if chosen.columns.empty else chosen).notna().any(axis=1)
    answered = given.groupby(trials["_session"]).transform("any")
    if answered.all():
        return trials
    left_out.append(f"Left out, for giving no response: {_names(trials[~answered])}.")
    return trials[answered]


def _countable(trials: pd.DataFrame, paradigm: Paradigm, left_out: list[str]) -> pd.DataFrame:
    """Leave out the sessions that are too short for their test to be found by counting."""
    numbers = trials.get(paradigm.TRIAL_COLUMN, trials["trial"])
    needed = {
        name: (usual_counts(replace(paradigm, condition=name)) or (0, 0))[0]
        for name in trials["condition"].unique()
    }
    found = numbers.groupby(trials["_session"]).transform("nunique")
    short = found < trials["condition"].map(needed)
    if short.all() or not short.any():
        return trials
    left_out.append(f"Dropouts, who are left out: {_names(trials[short])}.")
    return trials[~short]


def _name_dropouts(
    table: pd.DataFrame, exclude: bool, notes: list[str], left_out: list[str]
) -> pd.DataFrame:
    """Name those who answered nothing in the test, or got less far in it than is usual."""
    tested = table["asked"] & (table["phase"] == "test")
    if not tested.any():
        notes.append("No question has the phase test, so there is no test accuracy.")
        tested = table["asked"]
    answered = tested & table["action" if "action" in table else "correct"].notna()
    asked, answers = (flags.groupby(table["_session"]).sum() for flags in (tested, answered))
    condition = _sessions(table)["condition"]
    usual = asked.groupby(condition).transform("quantile", 0.5, interpolation="higher")
    # Where the number of questions is itself drawn, only a clear shortfall counts.
    fixed = (asked == usual).groupby(condition).transform("mean") >= 0.5
    dropped = (answers == 0) | (asked < usual.where(fixed, 0.75 * usual))
    if not dropped.any():
        return table
    rows = table["_session"].map(dropped)
    if exclude and not dropped.all():
        left_out.append(f"Dropouts, who are left out: {_names(table[rows])}.")
        return table[~rows]
    notes.append(
        f"Dropouts, with no test or part of one, who still count: {_names(table[rows])}. "
        "Leave them out with `exclude_dropouts=`."
    )
    return table


def _with_covariates(
    table: pd.DataFrame, covariates: pd.DataFrame, paradigm: Paradigm, notes: list[str]
) -> pd.DataFrame:
    """Add a lab's own columns, under names that no measure reads."""
    if covariates.columns.empty:
        return table
    ours = {key(name) for name in (*_RESERVED, *paradigm.COLUMNS, *usual_session(paradigm))}
    names = {name: f"own_{name}" for name in covariates if key(name) in ours or name in table}
    notes += [f"The name {old} is ours, so yours is kept as {new}." for old, new in names.items()]
    if len(covariates) > len(table):
        covariates = covariates[covariates.index.isin(table.index)]
    return pd.concat([table, covariates.rename(columns=names).set_axis(table.index)], axis=1)


def _on_responses(table: pd.DataFrame) -> list[str]:
    notes, asked = [], table["asked"]
    if "action" in table and (missed := (asked & table["action"].isna()).sum()):
        fate = "are left out" if "p_action_1" in table else "count as errors"
        notes.append(f"Missed responses, which {fate}: {missed:,}.")
    if unscored := (asked & table["correct"].isna()).sum():
        notes.append(f"Questions without a score, which accuracy leaves out: {unscored:,}.")
    sessions, lengths = _sessions(table), table["_session"].value_counts()
    if (lengths.groupby(sessions["condition"]).nunique() > 1).any():
        notes.append(f"Sessions differ in length: {lengths.min():,} to {lengths.max():,} rows.")
    if shared := (sessions["participant"].value_counts() > 1).sum():
        notes.append(
            f"Labels in several conditions, each taken as one person: {shared:,}. "
            "If they are different people, import with `between=`."
        )
    return notes
