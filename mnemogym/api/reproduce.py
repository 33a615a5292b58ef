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
    """Run a paper from end to end, and write its report. The same call resumes it.

    Args:
        paper: `ego`, `episodic-policy`, `sparsity`, `winn`, or one that a package adds.
        full: Whether to run at the paper's size.
        arms: Only these of the paper's named runs, which `mnemogym list PAPER` shows.
        participants: At most so many in each condition of each run, to save time.
        seed: Another seed repeats the paper on other participants.
        out: The folder for the runs and the report; a temporary one if left out.
        jobs: Local processes; one for each core if left out.
        scheduler: The address of a Dask scheduler, whose workers see the same files.
        shard: `i/n`, to do only the i-th of n parts of the work, counted from 0.
        progress: Show the expected time and the progress.

    Returns:
        The report; None from a shard. Once all shards are played, the same call without `shard=`
        gives it.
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
