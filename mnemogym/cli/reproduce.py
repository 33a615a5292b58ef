from functools import partial
from pathlib import Path

from mnemogym.cli.flags import LOCAL, UNFINISHED, names
from mnemogym.errors import UsageError
from mnemogym.papers import PAPERS
from mnemogym.papers.reproduce import reproduce
from mnemogym.report.evaluate import evaluate
from mnemogym.report.scorecard import show
from mnemogym.runs.job import check_whole
from mnemogym.runs.workers import Workers


def main(
    paper: str | None = None,
    /,
    *,
    out: Path,
    full: bool = False,
    arm: tuple[str, ...] = (),
    seed: int = 0,
    workers: Workers = LOCAL,
) -> None:
    """Run a paper from end to end, and write its report. The same command resumes it.

    Args:
        paper: ego, episodic-policy, sparsity or winn. Without one, each gets a folder under --out.
        out: The folder for the runs and the report.
        full: Run at the paper's size.
        arm: Play only this one of the runs that `mnemogym list PAPER` shows; repeat for more.
        seed: Another seed repeats the paper on other participants.
    """
    check_whole("seed", seed, 0, 2**31)
    if arm and not paper:
        raise UsageError("--arm belongs to one paper. Name the paper.")
    folders = {paper: out} if paper else {name: out / name for name in PAPERS.names()}
    for name, folder in folders.items():
        minutes = PAPERS.load(name).minutes[full]
        estimate = f"All of {name} takes about {minutes:,.0f} CPU-minutes, shared by the workers."
        announce = partial(print, estimate, flush=True)
        finished = reproduce(name, folder, workers, full, names(arm), seed, announce)
        if finished and workers.shard is None:
            show(evaluate(folder), folder)
        else:
            print(UNFINISHED)
