"""A run as one file: its trials as CSV, or its sessions as transcripts in JSON Lines.

Trials are read a batch at a time, so memory does not grow with the number of participants.
"""

import filecmp
import json
import shutil
import tempfile
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq

from mnemogym.envs.paradigm import Paradigm
from mnemogym.envs.text import Narrator
from mnemogym.errors import UsageError
from mnemogym.files import as_csv, atomic
from mnemogym.interface import answer_line
from mnemogym.people.session import follow
from mnemogym.runs.grid import Grid
from mnemogym.runs.run import Run
from mnemogym.runs.trials import SESSION, without_probes

_BATCH = 16_384  # rows
Cells = list[tuple[Run, dict[str, Any]]]  # each run, and what a sweep adds to its rows


def export(folder: Path, out: Path, questions: bool) -> int:
    """Write a run or a sweep to a new file, and return the number of rows or transcripts."""
    transcripts = out.suffix.lower() == ".jsonl"
    if transcripts and questions:
        raise UsageError("A transcript needs every step. Leave out `questions=`.")
    cells, columns = _cells(folder)
    if transcripts and (unfit := cells[0][0].record.get("unfit")):
        raise UsageError(f"{folder} cannot be replayed, so it has no transcripts. {unfit}")
    with atomic(out) as scratch:
        with scratch.open("wb") as file:
            if transcripts:
                count = _write_transcripts(cells, file)
            else:
                count = _write_csv(cells, columns, questions, file, out.parent)
        if out.exists() and not filecmp.cmp(scratch, out, shallow=False):
            raise UsageError(f"{out} exists. Give another `out=`, or delete it.")
    return count


def transcript(
    paradigm: Paradigm, rows: pd.DataFrame, rng: np.random.Generator
) -> tuple[str, tuple[str, ...]]:
    """Return a recorded session in words, as in Psych-101 (Binz et al. 2025), and its keys."""
    actions = rows["action"].to_numpy(float)
    history, _ = follow(paradigm, [paradigm.checked(rows)], actions[None])
    steps = zip(*(values[0].tolist() for values in history.values()), strict=True)
    narrator, before, missed = Narrator(paradigm, rng), None, False
    parts = [narrator.instructions]
    for row in (dict(zip(history, step, strict=True)) for step in steps):
        due = row | {"action": -1 if row["asked"] else 0, "reward": 0.0}  # not yet answered
        parts.append(narrator.text(due, before, missed))
        missed = row["asked"] and np.isnan(row["action"])
        before = row | {"action": due["action"] if np.isnan(row["action"]) else int(row["action"])}
        if row["asked"]:
            parts.append(answer_line(None if missed else narrator.keys[int(row["action"])]))
    return "".join([*parts, narrator.text(None, before, missed)]), narrator.keys


def _cells(folder: Path) -> tuple[Cells, list[str]]:
    """Return the runs in a folder, and the names of all their columns."""
    grid = Grid(folder) if (folder / "sweep.json").is_file() else None
    runs = [run for _, run in grid] if grid else [Run(folder)]
    files = [file for run in runs for file in run.trial_files()]
    columns = list(dict.fromkeys(name for file in files for name in _open(file).schema_arrow.names))
    if grid is None:
        made_up = runs[0].record["stand_ins"]
        return [(runs[0], {})], [name for name in columns if name not in made_up]
    names = grid.column_names(columns)
    cells = [
        (run, dict(zip(names, [cell, *map(values.get, grid.axes)], strict=True)))
        for cell, (values, run) in enumerate(grid)
    ]
    return cells, columns + names


def _open(path: Path) -> pq.ParquetFile:
    try:
        return pq.ParquetFile(
            path, buffer_size=2**16, pre_buffer=False, page_checksum_verification=True
        )
    except (OSError, pa.ArrowInvalid) as error:
        raise _damaged(path, error) from error


def _damaged(path: Path, error: Exception) -> UsageError:
    return UsageError(f"{path} is damaged ({error}). Delete it and repeat the run's command.")


def _batches(run: Run) -> Iterator[pd.DataFrame]:
    if not (divisor := run.per_second()):
        raise UsageError(
            f"The response times in {run.folder} have no evident unit. Import its table into it "
            "again, and state their unit."
        )
    for path in run.trial_files():
        with _open(path) as file:
            try:
                for batch in file.iter_batches(_BATCH, use_threads=False):
                    rows = batch.to_pandas(use_threads=False, ignore_metadata=True)
                    if divisor > 1:
                        rows["response_time"] /= divisor
                    yield rows
            except (OSError, pa.ArrowInvalid) as error:
                raise _damaged(path, error) from error


def _write_csv(
    cells: Cells, columns: list[str], questions: bool, file: BinaryIO, scratch: Path
) -> int:
    header = as_csv(pd.DataFrame(columns=columns))
    count, ascii_only = 0, header.isascii()
    with tempfile.TemporaryFile(dir=scratch) as body:
        for run, added in cells:
            plain = {k: str(v) if isinstance(v, list | dict) else v for k, v in added.items()}
            for batch in _batches(run):
                rows = batch[batch["asked"]] if questions else batch
                text = as_csv(rows.assign(**plain).reindex(columns=columns))
                body.write(text.removeprefix(header).encode())
                count, ascii_only = count + len(rows), ascii_only and text.isascii()
        # Without a byte-order mark, Excel garbles labels such as Zoë.
        file.write(header.encode("ascii" if ascii_only else "utf-8-sig"))
        body.seek(0)
        shutil.copyfileobj(body, file)
    return count


def _sessions(run: Run) -> Iterator[pd.DataFrame]:
    """Yield each session's rows, without its probes. A session may span batches."""
    held: list[pd.DataFrame] = []
    current = None
    for batch in _batches(run):
        for session, rows in without_probes(batch).groupby(SESSION, sort=False):
            if held and session != current:
                yield pd.concat(held)
                held = []
            held.append(rows)
            current = session
    if held:
        yield pd.concat(held)


def _write_transcripts(cells: Cells, file: BinaryIO) -> int:
    count = 0
    for run, added in cells:
        for rows in _sessions(run):
            file.write(json.dumps(_line(run, rows, added)).encode() + b"\n")
            count += 1
    return count


def _line(run: Run, rows: pd.DataFrame, added: Mapping[str, Any]) -> dict[str, Any]:
    condition, participant = rows["condition"].iloc[0], rows["participant"].tolist()[0]
    paradigm = run.paradigm(condition)
    text, keys = transcript(paradigm, rows, run.names_rng(condition, participant))
    agent = run.record["simulated"] or run.agent  # a model may take the page of `serve`
    line = {"text": text, "experiment": run.env, "agent": agent, "condition": condition}
    line |= {"participant": participant, "keys": keys}
    choices = rows[rows["asked"] & rows["action"].notna()]
    for name, column in (("response_times", "response_time"), ("ratings", "p_action_1")):
        if run.people and column in choices and choices[column].notna().any():
            line[name] = choices[column].astype(object).replace(np.nan, None).tolist()
    if "response_times" in line:
        line["time_unit"] = "s"
    return line | ({"varied": added} if added else {})
