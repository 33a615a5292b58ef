from dataclasses import asdict
from pathlib import Path

from mnemogym.api.reproduce import reproduce
from mnemogym.cli.flags import LOCAL, UNFINISHED, names
from mnemogym.errors import UsageError
from mnemogym.papers import PAPERS
from mnemogym.report.scorecard import show
from mnemogym.runs.workers import Workers


def main(
    paper: str | None = None,
    /,
    *,
    out: Path,
    full: bool = False,
    arm: tuple[str, ...] = (),
    participants: int | None = None,
    seed: int = 0,
    workers: Workers = LOCAL,
) -> None:
    """Run a paper from end to end, and write its report. The same command resumes it.

    Args:
        paper: ego, episodic-policy, sparsity or winn. Without one, each gets a folder under --out.
        out: The folder for the runs and the report.
        full: Run at the paper's size.
        arm: Play only this one of the runs that `mnemogym list PAPER` shows; repeat for more.
        participants: At most so many in each condition of each run, to save time.
        seed: Another seed repeats the paper on other participants.
    """
    if arm and not paper:
        raise UsageError("--arm belongs to one paper. Name the paper.")
    folders = {paper: out} if paper else {name: out / name for name in PAPERS.names()}
    for name, folder in folders.items():
        report = reproduce(
            name,
            full=full,
            arms=names(arm),
            participants=participants,
            seed=seed,
            out=folder,
            **asdict(workers),
        )
        if report is None:
            print(UNFINISHED)
        else:
            show(report)
