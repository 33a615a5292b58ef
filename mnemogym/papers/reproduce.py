"""Playing a paper's arms into a folder, and reading them back."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from os import PathLike
from pathlib import Path

from mnemogym.errors import UsageError, unknown
from mnemogym.papers import PAPERS
from mnemogym.records import check_same, read_record, write_record
from mnemogym.runs.grid import Grid, play
from mnemogym.runs.job import Job
from mnemogym.runs.run import Run
from mnemogym.runs.sweep import Sweep
from mnemogym.runs.workers import Workers
from mnemogym.studies.estimate import Missing
from mnemogym.studies.result import Result, judge, judge_one
from mnemogym.studies.study import Paper


class Arms:
    """A paper's folder. Asking for an arm that was not played raises `Missing`."""

    def __init__(self, folder: str | PathLike[str]):
        self.folder = Path(folder)
        self.record = read_record(self.folder, "paper")
        self.paper: Paper = PAPERS.load(self.record["paper"])
        self.full: bool = self.record["full"]
        self._runs: dict[str, Run] = {}
        self._grids: dict[str, Grid] = {}

    def __contains__(self, name: str) -> bool:
        return name in self.record["arms"]

    def run(self, name: str) -> Run:
        if name not in self._runs:
            self._runs[name] = Run(self._folder(name))
        return self._runs[name]

    def grid(self, name: str) -> Grid:
        if name not in self._grids:
            self._grids[name] = Grid(self._folder(name))
        return self._grids[name]

    def results(self) -> list[Result]:
        """Return the judged arms' verdicts on their studies, then the paper's own."""
        runs = [self.run(name) for name in self.paper.judged if name in self]
        # Findings about another version of the experiment have arms of their own.
        results = [
            r
            for run in runs
            for r in judge(run)
            if r.finding.options.items() <= run.options.items()
        ]
        planned = {**self.paper.arms(True), **self.paper.arms(self.full)}
        for finding in self.paper.findings:
            arm = planned[finding.arm]
            if finding.arm not in self:
                job = arm.job if isinstance(arm, Sweep) else arm
                lack = f"The arm {finding.arm} was not played."
                results.append(
                    Result(finding, job.env, job.agent, job.agent, None, "not-applicable", lack)
                )
            elif isinstance(arm, Sweep):
                run = self.grid(finding.arm).first()
                label = f"{run.agent} ({run.record['preset']}, sweep)"
                results.append(judge_one(finding, self, run, label))
            else:
                run = self.run(finding.arm)
                results.append(judge_one(finding, self, run, run.label))
        provisional = bool(self.paper.provisional) and not self.full
        return [replace(result, provisional=provisional) for result in results]

    def _folder(self, name: str) -> Path:
        if name not in self:
            raise Missing(f"The arm {name} was not played.")
        return self.folder / "arms" / name


def reproduce(
    name: str,
    folder: Path,
    workers: Workers,
    full: bool = False,
    only: Sequence[str] = (),
    seed: int = 0,
    announce: Callable[[], object] = tuple,
) -> bool:
    """Play a paper's arms, or `only` some, and return whether all of those are finished."""
    arms = PAPERS.load(name).arms(full)
    for arm in only:
        if arm not in arms:
            raise unknown("arm", arm, arms)
    record = {"paper": name, "full": full, "seed": seed}
    played = list(only or arms)
    if (folder / "paper.json").is_file():
        held = read_record(folder, "paper")
        if changed := [key for key in record if held[key] != record[key]]:
            raise UsageError(
                f"{folder} holds a different reproduction: its {changed[0]} is "
                f"{held[changed[0]]!r}. Give another --out, or delete that folder."
            )
        played += held["arms"]
    else:
        check_same(folder, "paper", {})

    def begin() -> None:
        announce()
        write_record(folder, "paper", record | {"arms": [arm for arm in arms if arm in played]})

    work = {folder / "arms" / arm: _reseeded(arms[arm], seed) for arm in only or arms}
    return play(work, workers, begin)


def _reseeded(arm: Job | Sweep, seed: int) -> Job | Sweep:
    """Move an arm's own seed, which keeps it apart from other arms, to a range of its own."""
    if isinstance(arm, Sweep):
        return replace(arm, job=replace(arm.job, seed=arm.job.seed + (seed << 16)))
    return replace(arm, seed=arm.seed + (seed << 16))
