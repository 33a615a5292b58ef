"""From a table of people's trials to a run folder."""

import hashlib
import json
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import asdict
from pathlib import Path
from typing import Any

import pandas as pd
import pyarrow.compute as pc

from mnemogym.envs import lineage, make_paradigm
from mnemogym.envs.paradigm import Paradigm
from mnemogym.envs.variants import changes
from mnemogym.errors import NoColumnError, UsageError
from mnemogym.interface import MAX_OPTIONS
from mnemogym.people import screening
from mnemogym.people.cells import Confidential, RowError, key
from mnemogym.people.layout import Layout, select
from mnemogym.people.pseudonyms import Secrets, private_place, pseudonyms
from mnemogym.people.rebuild import rebuild, schedule_columns, usual_session
from mnemogym.people.session import RESPONSES, as_stored
from mnemogym.people.sheet import Source, read_source
from mnemogym.people.trials import per_second, read_trials
from mnemogym.people.trialwise import form_of
from mnemogym.records import Folder
from mnemogym.runs.report_folder import report_files
from mnemogym.runs.run import Run
from mnemogym.runs.store import write_trials
from mnemogym.runs.trials import PEOPLE, SESSION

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
    layout = form.layout(layout, paradigm) if form else layout
    reader = form.reader(paradigm) if form else paradigm
    unused = [Confidential("Columns left out", sheet.unused)] if sheet.unused else []
    notes = [*sheet.notes, *unused]
    left_out: list[str] = []
    with _naming_unused(unused):
        selected = select(sheet.cells, reader, layout, notes)
        with _naming_silent(selected.silent):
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
    screening.check_silent(rebuilt.table, selected, layout.allow_missed or published is not None)
    table = _with_covariates(rebuilt.table, covariates, paradigm, notes)
    if published is None:
        screening.check_copies(table, paradigm, list(table)[rebuilt.table.shape[1] :], notes)
        table = screening.name_dropouts(
            table, screening.dropouts(rebuilt, paradigm, notes), layout, notes, left_out
        )
        notes += left_out + screening.on_responses(table)
    divisor, table = per_second(table, layout.time_unit, notes), table.drop(columns="_session")
    labels = pseudonyms(everyone, layout)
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
    if outdated := _is_format_1_of(held, as_given):  # the same table brings it up to date
        others["trials_hash"] = identity.pop("trials_hash")
    usual = people_record(env, make_paradigm(env, {}), {})
    target.check(identity, usual)
    hidden = published is None and (labels or others["notes"] != notes or "private" in held)
    if private := private_place(folder, held.get("private")) if hidden else None:
        others["private"] = private.token
    if outdated and table is not as_given:
        _clear(folder)
    # The record lists the files, so a stopped import is never read as a smaller one.
    with target.locked(identity, usual):
        target.write({**identity, **others})
    if private:
        secrets.save(private, notes)
    for name in conditions:  # the rows are in order of condition
        part = stored.slice(pc.index(stored["condition"], name).as_py(), rows[name])
        write_trials(folder / "trials" / f"{name}.people.parquet", part)
    return Run(folder)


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
def _naming_unused(unused: Sequence[str]) -> Iterator[None]:
    """Add the table's unused headings to an error about a missing column."""
    try:
        yield
    except NoColumnError as error:
        raise UsageError(" ".join([str(error), *unused])) from None


@contextmanager
def _naming_silent(silent: Sequence[tuple[pd.Index, str]]) -> Iterator[None]:
    """Add to an error a hint about rows that may not be trials, which are often its cause."""
    try:
        yield
    except UsageError as error:
        if not silent or isinstance(error, NoColumnError):
            raise
        hint = screening.no_trials(silent)
        if isinstance(error, RowError) and any(error.row in rows for rows, _ in silent):
            raise UsageError(f"{hint} If they are trials: {error}") from None
        raise UsageError(f"{error} {hint}") from None


def _is_format_1_of(held: Mapping[str, Any], as_given: pd.DataFrame) -> bool:
    """Whether a run holds these trials in format 1, which kept labels and times as they came."""
    return held.get("format") == 1 and held.get("trials_hash") == _digest(as_given)


def _clear(folder: Path) -> None:
    """Delete a run's trials, and the report that was made from them."""
    for stale in (*report_files(folder), *folder.glob("trials/*")):
        stale.unlink(missing_ok=True)


def _digest(table: pd.DataFrame) -> str:
    hashes = pd.util.hash_pandas_object(table[sorted(table)], index=False).to_numpy()
    return hashlib.sha256(hashes.tobytes()).hexdigest()[:16]


def _with_evident(
    options: Mapping[str, Any], trials: pd.DataFrame, paradigm: Paradigm, notes: list[str]
) -> dict[str, Any]:
    """Add the options that the trials imply, such as other rules. Refuse a conflict."""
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
