"""A run folder, for writing: claiming it, and adding whole files to it."""

import json
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from mnemogym.errors import UsageError
from mnemogym.files import atomic
from mnemogym.interface import Array, Tensors
from mnemogym.records import check_same, lock, read_record, versions, write_record
from mnemogym.runs.run import Chunk, Run
from mnemogym.runs.tensors import save_tensors

# Two records that agree on these give the same participants the same trials.
_IDENTITY = (
    *("env", "agent", "preset", "seed", "settings", "options", "individuals", "pretraining"),
    *("device", "chunk", "source_hash"),
)


def check_claim(run: Run) -> None:
    """Refuse a folder that holds anything but this run, or a smaller version of it."""
    if not (run.folder / "run.json").is_file():
        check_same(run.folder, "run", {})
        return
    held = Run(run.folder)
    differences = _differences(held.record, run.record)
    has_results = held.people or any(
        [*run.folder.rglob("*.parquet"), *run.folder.rglob("*.safetensors")]
    )
    if not has_results and held.error():
        return  # the agent failed at once, and there is nothing to lose
    if [name for name, *_ in differences] == ["source_hash"]:
        raise UsageError(
            f"The agent's code has changed since {run.folder} was started, so its trials cannot "
            "be mixed with new ones. Give another --out, or delete that folder."
        )
    if differences:
        name, old, new = differences[0]
        raise UsageError(
            f"{run.folder} holds a different run: its {name} is {old!r}, not {new!r}. "
            "Give another --out, or delete that folder."
        )
    for chunk in held.chunks():
        kept = chunk.participants[-1] < run.record["participants"]
        if not (kept and chunk.condition in run.conditions) and held.trial_file(chunk).exists():
            raise UsageError(
                f"{run.folder} holds a larger run: {held.record['participants']} participants in "
                f"{', '.join(held.conditions)}. Ask for at least those, or give another --out."
            )


def claim(run: Run) -> None:
    """Write `run.json`, unless it is up to date."""
    with lock(run.folder, "run"):
        check_claim(run)
        run.error_file.unlink(missing_ok=True)
        held = read_record(run.folder, "run") if (run.folder / "run.json").is_file() else {}
        if any(held.get(key) != value for key, value in run.record.items()):
            for stale in ("findings.json", "report.html"):
                (run.folder / stale).unlink(missing_ok=True)
            write_record(run.folder, "run", run.record | {"versions": versions()})


def store_chunk(run: Run, chunk: Chunk, columns: Mapping[str, Array], tensors: Tensors) -> None:
    """Write a chunk's files. The trials go last, as they mark it done."""
    table = pa.table({name: _column(values) for name, values in columns.items()})
    with lock(run.folder, "run"):
        check_held(run)
        if tensors:
            save_tensors(run.representation_file(chunk), tensors)
        marks = {"representations": json.dumps(bool(tensors))}
        write_trials(run.trial_file(chunk), table.replace_schema_metadata(marks))
        # An extension replaces a chunk that was not full.
        first, _, last = chunk.name.rpartition("-")
        for file in run.folder.glob(f"*/{first}-*"):
            if file.stem.rpartition("-")[2] < last:
                file.unlink()


def check_held(run: Run) -> None:
    if _differences(read_record(run.folder, "run"), run.record):
        raise UsageError(f"Another command has put a different run in {run.folder}.")


def write_trials(path: Path, table: pa.Table) -> None:
    with atomic(path) as scratch:
        pq.write_table(table, scratch, compression="zstd", write_page_checksum=True)


def _column(values: Array) -> pa.Array:
    values = values.ravel()
    # One width for all whole numbers that fit it, with room for a user's arithmetic.
    if values.dtype.kind in "iu" and (values.dtype.itemsize < 8 or np.abs(values).max() < 2**31):
        values = values.astype(np.int32)
    return pa.array(values, from_pandas=True)


def _differences(held: Mapping[str, Any], new: Mapping[str, Any]) -> list[tuple[str, Any, Any]]:
    found = []
    for key in _IDENTITY:
        old, now = held.get(key), new.get(key)
        if isinstance(old, dict) and isinstance(now, dict):
            found += [(k, old.get(k), now.get(k)) for k in old | now if old.get(k) != now.get(k)]
        elif old != now:
            found.append((key, old, now))
    return found
