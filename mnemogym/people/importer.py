"""From a table of people's trials to a run folder."""

import hashlib
import json
import re
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import pyarrow.compute as pc

from mnemogym.envs import lineage, make_paradigm
from mnemogym.envs.paradigm import Paradigm, Schedule
from mnemogym.envs.variants import changes
from mnemogym.errors import UsageError
from mnemogym.people.cells import convert, key, label, listing, place, refuse
from mnemogym.people.layout import SESSION, Layout, clues, select
from mnemogym.people.pseudonyms import Secrets, private_place, pseudonyms
from mnemogym.people.rebuild import (
    Session,
    counted_on,
    rebuild,
    schedule_columns,
    sessions,
    usual_counts,
    usual_session,
)
from mnemogym.people.session import RESPONSES, as_stored
from mnemogym.people.sheet import WHO, Wanted
from mnemogym.people.sources import Source, read_source
from mnemogym.people.trials import in_order, per_second, read_column, read_trials
from mnemogym.records import check_same, claim
from mnemogym.runs.run import PEOPLE, Run
from mnemogym.runs.schedules import UNNAMED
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
    The notes in full, with files' names and labels as they came, go into the private place.

    Args:
        options: Those of the paradigm, as people took it.
        published: A public dataset's entries for the record, in place of the notes.
    """
    if "condition" in options:
        raise UsageError("The condition is no option here. Give it with `conditions=`.")
    paradigm = make_paradigm(env, options)
    held = check_same(folder, "run", {})
    sheet = read_source(source, layout.wanted(paradigm), layout)
    unused = [f"Columns left out: {listing(sheet.unused, 40)}."] if sheet.unused else []
    notes = [*sheet.notes, *unused]
    left_out: list[str] = []
    with _hinting("has no column", unused):  # it may be among those
        selected = select(sheet.cells, paradigm, layout, notes)
        with _hinting("Row |By counting", [words for _, words in selected.silent]):
            trials = everyone = read_trials(selected.ours, paradigm, layout, notes)
            options = _with_evident(options, trials, paradigm, notes)
            paradigm = make_paradigm(env, options)
            trials = _who_answered(trials, left_out)
            if layout.exclude_dropouts and "phase" not in trials:
                trials = _countable(trials, paradigm, left_out)
            rebuilt = rebuild(trials, paradigm, notes)
    _check_silent(rebuilt.table, selected.silent)
    table = _with_covariates(rebuilt.table, selected.covariates, paradigm, notes)
    if published is None:
        _check_copies(table, paradigm, list(table)[rebuilt.table.shape[1] :], notes)
        table = _name_dropouts(table, layout.exclude_dropouts, notes, left_out)
        notes += left_out + _on_responses(table)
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
        "changes": changes(env, paradigm),
        "conditions": conditions,
        "files": {f"{name}.people.parquet": int(rows[name]) for name in conditions},
        "unfit": secrets.public(rebuilt.unfit),
        "left_out": list(map(secrets.public, left_out)),
        **(published or {"notes": list(map(secrets.public, notes))}),
    }
    # Format 1 kept labels and times as they came. The same table now brings it up to date.
    outdated = held.get("format") == 1 and held.get("trials_hash") == _digest(as_given)
    if outdated:
        others["trials_hash"] = identity.pop("trials_hash")
    usual = people_record(env, make_paradigm(env, {}), {})
    check_same(folder, "run", identity, usual)
    hidden = published is None and (labels or others["notes"] != notes or "private" in held)
    if private := private_place(folder, held.get("private")) if hidden else None:
        others["private"] = private.token
    if outdated and table is not as_given:
        for stale in (folder / "report.html", folder / "findings.json", *folder.glob("trials/*")):
            stale.unlink(missing_ok=True)
    # The record lists the files, so a stopped import is never read as a smaller one.
    claim(folder, "run", identity, others, usual)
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


def _check_silent(table: pd.DataFrame, silent: Sequence[tuple[pd.Index, str]]) -> None:
    """Refuse rows such as fixations, if they would count as questions that were got wrong."""
    for rows, words in silent:
        counted = table["asked"] & (table["correct"].notna() | ("action" in table))
        if counted[table.index.isin(rows)].any():
            raise UsageError(words)


def _check_copies(
    table: pd.DataFrame, paradigm: Paradigm, covariates: Sequence[str], notes: list[str]
) -> None:
    """Refuse a session that is there twice, or name it where the likeness may be coincidence."""
    responses = table.filter(["action", "correct", "response_time"]).to_numpy(float)
    alike = defaultdict(list)
    for session in sessions(table):
        start, stop = session.rows.start, session.rows.stop
        middle = (start + stop) // 2
        halves = [slice(start, middle), slice(middle, stop)]  # a file that was joined to itself
        doubled = responses[halves[0]].tobytes() == responses[halves[1]].tobytes()
        for rows in halves if doubled else [session.rows]:
            alike[responses[rows].tobytes()].append(replace(session, rows=rows))
    shown = [name for name, column in paradigm.COLUMNS.items() if not column.derived]
    compared = table.filter(dict.fromkeys(["phase", *shown, "p_action_1", *covariates]))
    answered, twins = table["correct"].notna().to_numpy(), []
    for group in alike.values():
        if len(group) < 2 or answered[group[0].rows].sum() < 5:
            continue
        firsts: dict[bytes, Session] = {}
        for session in group:
            hashes = pd.util.hash_pandas_object(compared.iloc[session.rows], index=False)
            first = firsts.setdefault(hashes.to_numpy().tobytes(), session)
            if first is session:
                continue
            if _beyond_coincidence(table.iloc[session.rows]):
                rows = [place(table.index[each.rows.start]) for each in (session, first)]
                raise UsageError(
                    f"From row {rows[0]}, {session} repeats all that {first} did from row "
                    f"{rows[1]}. Delete the copy. If it is none, `keep=` a column in which they "
                    "differ."
                )
            if answered[session.rows].sum() >= 20 and first.participant != session.participant:
                twins.append(f"{session.participant!r} and {first.participant!r}")
    if twins:
        notes.append(f"Identical sessions, which may be copies: {', '.join(twins[:20])}.")


def _beyond_coincidence(rows: pd.DataFrame) -> bool:
    """Whether no two people give these responses. Two may be always right, or press one key."""
    if "response_time" in rows and rows["response_time"].nunique() >= 5:
        return True
    varied = rows.filter(["action", "correct"]).dropna().diff().abs().sum()
    return bool(varied.min() >= 20)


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
    return pd.concat([table, covariates.rename(columns=names).reindex(table.index)], axis=1)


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
