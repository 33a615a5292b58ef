"""Writing a run folder: checking that it holds the same run, and adding files atomically."""

import json
import re
from dataclasses import MISSING, asdict, fields, replace
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from mnemogym import __version__
from mnemogym.core.play import Played, cohort_size
from mnemogym.envs import lineage
from mnemogym.envs.variants import changes
from mnemogym.errors import OtherWorkError, UsageError
from mnemogym.files import atomic
from mnemogym.interface import Array, Tensors
from mnemogym.records import Folder, as_json, difference
from mnemogym.registry import is_importable
from mnemogym.runs.continued import SIZES, earlier_budgets, is_resized, retag_held_out, set_aside
from mnemogym.runs.job import Job, options_of
from mnemogym.runs.run import Chunk, Run
from mnemogym.runs.source import Source
from mnemogym.tensors import joined, save_tensors

# Two records that agree on these give the same participants the same trials, unless the code or
# its files have changed.
_IDENTITY = (
    *("env", "agent", "preset", "seed", "settings", "options", "individuals", "pretraining"),
    *("device", "schedule"),
)
# A release may rewrite or rename without changing behaviour. Between releases, the replay decides.
_WITHIN_A_RELEASE = ("source_hash", "graded", "backend")


def record_of(job: Job) -> dict[str, Any]:
    """Return the full configuration, as `run.json` holds it."""
    player, design, paradigm = job.player, job.design, job.design.base
    model, preset, settings = player.model, player.preset, asdict(player.config)
    asked = replace(
        job,
        settings={name: settings[name] for name in job.settings},
        options={name: getattr(paradigm, name) for name in job.options},
        schedule=None,
    )
    record = {
        "env": job.env.removeprefix("mnemogym:"),
        "lineage": lineage(job.env),
        "changes": changes(job.env, paradigm),
        "n_options": paradigm.task().n_options,
        "agent": job.agent,
        "importable": is_importable(job.agent),
        "preset": player.preset_name,
        "conditions": design.conditions,
        "participants": design.participants,
        "seed": job.seed,
        "settings": settings,
        "options": options_of(paradigm),
        "individuals": job.individuals,
        "pretraining": job.training,
        "device": job.device,
        "backend": model.backend(player.config, paradigm.task(), job.device),
        "graded": model.graded,
        "cautions": {column: text.format(**settings) for column, text in model.cautions.items()},
        "chunk": cohort_size(player, design),
        "schedule": job.schedule and job.schedule.digest,
        "drawn": bool(job.schedule and job.schedule.drawn),
        "paired": paradigm.PAIRED,
        "source_hash": Source(job).hash(),
        "origin": preset.origin,
        "knows": preset.knows,
        "tuned_on": [*preset.tuned_on, *job.tuned_on],
        "job": asdict(asked),
    }
    return as_json(record)


def _defaults(job: Job) -> dict[str, Any]:
    """Return the default settings and options, for those that an older record lacks."""
    kinds = {"settings": job.player.config, "options": job.design.base}
    defaults = {
        kind: {f.name: f.default for f in fields(values) if f.default is not MISSING}
        for kind, values in kinds.items()
    }
    return as_json(defaults | {"pretraining": job.training and {"options": defaults["options"]}})


def check_claim(run: Run, job: Job, continues: bool = False) -> Run | None:
    """Return the stored version of this run, or None if there is none. Refuse a different run.

    With `continues`, the stored run may have fewer training steps or models.
    """
    if not (folder := Folder(run.folder, "run")).check():
        return None
    held = Run(run.folder)
    stored = (run.folder / name for name in ("trials", "weights", "checkpoints"))
    if held.error() and not any(any(each.glob("[!.]*")) for each in stored):
        return None  # the agent failed at once, and there is nothing to lose
    identity = {name: run.record.get(name) for name in _IDENTITY}
    if resized := continues and is_resized(held, run):
        identity["pretraining"] = run.training | {name: held.training[name] for name in SIZES}
    folder.check(identity, _defaults(job))
    then = {"release": held.release, "source_hash": held.record.get("source_hash")}
    folder.check_code(run.agent, then, {**run.record, "release": __version__})
    if held.release == __version__:
        folder.check({name: run.record.get(name) for name in _WITHIN_A_RELEASE})
    if reason := held.record["unrepeatable"] or run.record["unrepeatable"]:
        raise OtherWorkError(
            f"{run.folder} can be neither resumed nor extended, as its agent cannot be repeated. "
            f"{reason}"
        )
    if held.finished and not _covers(run, held):
        raise UsageError(
            f"{run.folder} holds a larger run: {held.record['participants']} participants in "
            f"{', '.join(held.conditions)}. Ask for at least those, or give another `out=`."
        )
    run.record["chunk"] = held.record["chunk"]
    if budgets := earlier_budgets(held, run) if resized else held.record["earlier_budgets"]:
        run.record["earlier_budgets"] = budgets
    return held


def claim(run: Run, job: Job, continues: bool = False) -> Path | None:
    """Write `run.json`. A finished run keeps its old one until `finish`, and so stays readable.

    If training is continued, the earlier run is copied to another folder, which is returned.
    """
    with (folder := Folder(run.folder, "run")).locked():
        held, kept = check_claim(run, job, continues), None
        run.error_file.unlink(missing_ok=True)
        if held:
            retag_held_out(held)
        if held and is_resized(held, run):
            kept = set_aside(held, run)
            held = None
        if not (held and held.finished):
            folder.write(run.record)
        return kept


def finish(run: Run) -> bool:
    """Replace the record of a run that has been extended, and return whether it had been."""
    with (folder := Folder(run.folder, "run")).locked():
        held = check_held(run)
        grown = not _covers(held, run)
        if grown:
            for stale in ("findings.json", "report.html"):
                (run.folder / stale).unlink(missing_ok=True)
            folder.write(run.record)
        if _covers(run, held):
            _drop_replaced(run)
        return grown


def is_finished(folder: Path) -> bool:
    return (folder / "run.json").is_file() and Run(folder).finished


def _covers(run: Run, other: Run) -> bool:
    enough = run.record["participants"] >= other.record["participants"]
    return enough and set(run.conditions) >= set(other.conditions)


def _drop_replaced(run: Run) -> None:
    """Delete the partial chunks that an extension has replaced with larger ones."""
    last = {chunk.name.rpartition("-")[0]: chunk.participants[-1] for chunk in run.chunks()}
    for folder in ("trials", "schedules", "representations", "checkpoints"):
        for file in (run.folder / folder).glob("*"):
            match = re.fullmatch(r"(.+)-(\d{6})\.(parquet|safetensors)", file.name)
            if match and int(match[2]) < last.get(match[1], 0):
                file.unlink()


def store_chunk(run: Run, chunk: Chunk, columns: Tensors, played: Played) -> None:
    """Write a chunk's files. The trials go last, as they mark it done."""
    table, tensors = _table(columns), played.representations
    check_held(run)
    if played.paradigm.responds:  # a session may have ended before its schedule did
        rows = [
            {"condition": np.full(steps, each.condition)}
            | {"participant": np.full(steps, each.participant), "trial": np.arange(steps)}
            | each.schedule
            for each in played.sessions
            for steps in [len(each.schedule["phase"])]
        ]
        write_trials(schedule_file(run.trial_file(chunk)), _table(joined(rows)))
    if tensors:
        save_tensors(run.representation_file(chunk), tensors)
    marks = {"representations": json.dumps(bool(tensors))}
    write_trials(run.trial_file(chunk), table.replace_schema_metadata(marks))


def check_held(run: Run) -> Run:
    """Return the run that the folder holds now. Refuse if another command has replaced it."""
    held = Run(run.folder)
    names = (*_IDENTITY, *_WITHIN_A_RELEASE) if held.release == __version__ else ("agent", "seed")
    ours = {name: run.record.get(name) for name in names}
    if difference(held.record, ours, ours):
        raise UsageError(f"Another command has put a different run in {run.folder}.")
    return held


def write_trials(path: Path, table: pa.Table) -> None:
    with atomic(path) as scratch, scratch.open("wb") as file:
        pq.write_table(table, file, compression="zstd", write_page_checksum=True)


def schedule_file(trial_file: Path) -> Path:
    """Return the file of full schedules that goes with the trials of an adaptive paradigm."""
    return trial_file.parent.with_name("schedules") / trial_file.name


def _table(columns: Tensors) -> pa.Table:
    return pa.table({name: _column(values) for name, values in columns.items()})


def _column(values: Array) -> pa.Array:
    # One width for all whole numbers that fit it, with room for a user's arithmetic.
    if values.dtype.kind in "iu" and (values.dtype.itemsize < 8 or np.abs(values).max() < 2**31):
        values = values.astype(np.int32)
    return pa.array(values, from_pandas=True)
