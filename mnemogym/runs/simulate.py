"""Simulated participants, chunk by chunk: into a run's files, or into memory."""

from __future__ import annotations

import time
from collections.abc import Sequence
from contextlib import ExitStack
from dataclasses import replace
from typing import TYPE_CHECKING, Any

import numpy as np

from mnemogym.core.play import WIDER, Played, cohort_size, play
from mnemogym.errors import UsageError
from mnemogym.interface import Tensors, no_log
from mnemogym.records import difference, lock
from mnemogym.runs.curves import Events
from mnemogym.runs.job import Job
from mnemogym.runs.pretrain import load_weights
from mnemogym.runs.run import Chunk, Run, divide, in_order
from mnemogym.runs.store import store_chunk
from mnemogym.tensors import is_whole, joined, load_tensors, save_tensors

if TYPE_CHECKING:
    import pandas as pd

CHECKPOINT_SECONDS = 60.0


def simulate(job: Job, run: Run, chunk: Chunk) -> None:
    with lock(run.folder, chunk.name), ExitStack() as stack:
        if run.is_done(chunk):  # by another command, while we waited
            return
        job, checkpoint = job.checked(), run.checkpoint_file(chunk)
        if found := difference(run.settings, job.player.pinned, {}):
            raise UsageError(f"{job.agent} has changed during the run: {found}. Restore it.")
        saved, events = load_tensors(checkpoint) if is_whole(checkpoint) else {}, None
        if chunk.participants[0] == 0:  # the first chunk of a condition draws the live curves
            folder, kept = run.curve_folder(chunk.condition), int(saved.get("events", 0))
            events = stack.enter_context(Events(folder, "live", kept))
        saved_at = time.monotonic()

        def save(played: Played) -> None:
            nonlocal saved_at
            if time.monotonic() - saved_at >= CHECKPOINT_SECONDS and (state := played.state()):
                save_tensors(
                    checkpoint, state | {"events": np.array(events.size() if events else 0)}
                )
                saved_at = time.monotonic()

        log = events.scalar if events else no_log
        played = play_chunk(job, run, chunk, log=log, saved=saved, pause=save)
        store_chunk(run, chunk, with_model(played.table(), job, chunk), played)
        checkpoint.unlink(missing_ok=True)


def play_chunk(job: Job, run: Run, chunk: Chunk, **keywords: Any) -> Played:
    weights = load_weights(run, chunk.model, job.checkpoint) if run.pretrained else {}
    sessions = job.design.sessions(chunk.condition, chunk.participants)
    return play(job.player, sessions, weights=weights, **keywords)


def with_model(table: Tensors, job: Job, chunk: Chunk) -> Tensors:
    """Add the column that says which trained model played, if the agent is pretrained."""
    first = {name: table[name] for name in ("condition", "participant", "trial")}
    model = {"model": np.full(len(table["trial"]), chunk.model)} if job.training else {}
    return first | model | {name: values for name, values in table.items() if name not in model}


def in_memory(
    job: Job, weights: Sequence[Tensors] = (), copies: int = 1
) -> list[tuple[pd.DataFrame, dict[str, Tensors]]]:
    """Return a job's trials and each condition's representations, as a run would hold them.

    Args:
        weights: The weights of each pretrained model.
        copies: Number of results. All have the same participants and seeds, and copy i uses entry i
            of the job's `individuals`.
    """
    import pandas as pd

    job = job.checked()
    design, size = job.design, cohort_size(job.player, job.design, min(copies, WIDER)) // copies
    results: list[tuple[list[pd.DataFrame], dict[str, Tensors]]] = [([], {}) for _ in range(copies)]
    own = [slice(copy, None, copies) for copy in range(copies)]
    for condition in design.conditions:
        chunks = divide([condition], design.participants, len(weights) or 1, max(1, size))
        parts, shown = [], []
        for chunk in chunks:
            sessions = design.sessions(condition, chunk.participants)
            if copies > 1:
                sessions = [replace(s, individual=i) for s in sessions for i in range(copies)]
            played = play(job.player, sessions, weights=weights[chunk.model] if weights else {})
            parts.append([with_model(played.table(members), job, chunk) for members in own])
            shown.append(played.representations)
        for copy, (tables, representations) in enumerate(results):
            table = joined([part[copy] for part in parts])
            order = table["participant"].argsort(kind="stable") if weights[1:] else slice(None)
            tables.append(pd.DataFrame({name: rows[order] for name, rows in table.items()}))
            each = [{name: rows[own[copy]] for name, rows in part.items()} for part in shown]
            representations[condition] = in_order(chunks, each)
    return [(pd.concat(tables, ignore_index=True), shown) for tables, shown in results]
