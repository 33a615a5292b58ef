"""`mnemogym.reproduce`."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING

from mnemogym.api import PathArgument, listed, out_folder
from mnemogym.papers import PAPERS

if TYPE_CHECKING:
    from mnemogym.report.report import Report


def reproduce(
    paper: str,
    *,
    full: bool = False,
    arms: str | Sequence[str] = (),
    participants: int | None = None,
    seed: int = 0,
    out: PathArgument | None = None,
    jobs: int | None = None,
    scheduler: str | None = None,
    shard: str | None = None,
    progress: bool = True,
) -> Report | None:
    """Rerun a paper's simulations, and report which of its results hold.

    Repeating the same call resumes interrupted work.

    Args:
        paper: `ego`, `episodic-policy`, `sparsity`, `winn`, or a paper that a plugin adds.
        full: Whether to use the paper's full sizes, instead of the quicker defaults.
        arms: Simulate only these of the paper's named runs (arms); `mnemogym list PAPER` lists
            them.
        participants: An upper limit on the participants per condition in each run, to save time.
        seed: Random seed. Another seed repeats the simulations with new participants.
        out: The folder for the runs and the report; a temporary one if left out.
        jobs: Number of local worker processes. Default: one per CPU core.
        scheduler: The address of a Dask scheduler, to run on a cluster. Its workers must share your
            file system.
        shard: Split the work into n parts and do only part i, written `i/n` with i from 0 to n-1.
        progress: Show the expected duration and the progress.

    Returns:
        The report, or None if `shard` is given. When all shards have finished, repeat the call
        without `shard` to get the report.
    """
    PAPERS.path(paper)  # refuses a misspelt name before the slow imports

    from mnemogym.core.design import MAX_PARTICIPANTS
    from mnemogym.papers import reproduce as papers
    from mnemogym.report.evaluate import evaluate
    from mnemogym.runs.workers import Workers
    from mnemogym.settings import check_whole

    check_whole("seed", seed, 0, 2**31)
    if participants is not None:
        check_whole("participants", participants, 1, MAX_PARTICIPANTS)
    workers, folder = Workers(jobs, scheduler, shard, progress), out_folder(out)
    finished = papers.reproduce(paper, folder, workers, full, listed(arms), seed, participants)
    return evaluate(folder) if finished and shard is None else None
