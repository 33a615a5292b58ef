"""Playing a paper's named runs into a folder, reading them back, and holding them to findings.

Each named run or sweep is an "arm" of the reproduction, as in a clinical trial.
"""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from functools import partial
from math import ceil
from os import PathLike
from pathlib import Path
from typing import Any

from mnemogym.errors import unknown
from mnemogym.papers import PAPERS
from mnemogym.records import Folder, read_record
from mnemogym.runs.grid import Grid, play
from mnemogym.runs.job import Job
from mnemogym.runs.run import Run
from mnemogym.runs.sweep import Sweep
from mnemogym.runs.workers import Workers
from mnemogym.studies.estimate import Estimate, NotPlayed
from mnemogym.studies.finding import Finding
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
        results = [result for run in runs for result in judge(run) if result.cause != "experiment"]
        planned = {**self.paper.arms(True), **self.paper.arms(self.full)}
        for finding in self.paper.findings:
            arm = planned[finding.arm]
            if finding.arm not in self:
                job = arm.job if isinstance(arm, Sweep) else arm
                about = (finding, job.env, job.agent, job.agent, None)
                reason = str(NotPlayed(finding.arm))
                results.append(Result(*about, "not-applicable", reason, cause="not-played"))
            elif isinstance(arm, Sweep):
                grid = self.grid(finding.arm)
                run, varied = grid.first(), " × ".join(grid.axes)
                label = f"{run.agent} ({run.record['preset']}, sweep over {varied})"
                results.append(judge_one(finding, self, run, label))
            else:
                run = self.run(finding.arm)
                results.append(judge_one(finding, self, run, run.label))
        if self.paper.provisional and not self.full:
            return [replace(result, provisional=True) for result in results]
        return results

    def _folder(self, name: str) -> Path:
        if name not in self:
            raise NotPlayed(name)
        return self.folder / "arms" / name


def reproduce(
    name: str,
    folder: Path,
    workers: Workers,
    full: bool = False,
    only: Sequence[str] = (),
    seed: int = 0,
    participants: int | None = None,
) -> bool:
    """Play a paper's arms, or `only` some, and return whether all of those are finished.

    `participants` caps those of every arm. A later call without the cap extends the arms.
    """
    paper = PAPERS.load(name)
    arms = paper.arms(full)
    for arm in only:
        if arm not in arms:
            raise unknown("arm", arm, arms)
    identity = {"paper": name, "full": full, "seed": seed}
    is_new = not (place := Folder(folder, "paper")).check(identity)

    def record() -> None:
        with place.locked(identity) as held:
            played = {*(only or arms), *held.get("arms", ())}
            others = {"arms": [arm for arm in arms if arm in played], "participants": participants}
            place.write(identity | others)

    def begin() -> None:
        minutes = paper.minutes[full]
        workers.say(f"All of {name} takes about {minutes:,.0f} CPU-minutes, shared by the workers.")
        if is_new:
            record()

    def as_asked(arm: Job | Sweep) -> Job | Sweep:
        if isinstance(arm, Sweep):
            return replace(arm, job=_as_asked(arm.job, seed, participants))
        return _as_asked(arm, seed, participants)

    work = {folder / "arms" / arm: as_asked(arms[arm]) for arm in only or arms}
    # Further arms are recorded once they are finished, so that the earlier ones stay readable.
    if finished := play(work, workers, begin):
        record()
    return finished


def _as_asked(job: Job, seed: int, most: int | None) -> Job:
    """Cap an arm's participants. Its own seed, which sets it apart, moves to a range of its own."""
    job = replace(job, seed=job.seed + (seed << 16))
    if most is None:
        return job
    models = job.models and min(job.models, most)
    return replace(job, participants=min(job.checked().design.participants, most), models=models)


def read_sweep(file: Path, divisor: int, **changes: Any) -> Sweep:
    """Read a sweep, make `changes` to its job, and divide its participants by `divisor`."""
    sweep = Sweep.read(file)
    job = replace(sweep.job, **changes)
    return replace(sweep, job=replace(job, participants=ceil((job.participants or 0) / divisor)))


def on_runs(arms: Iterable[str], *findings: Finding) -> list[Finding]:
    """Apply findings whose measures take a run to each of some arms."""
    return _on(Arms.run, arms, findings)


def on_grids(arms: Iterable[str], *findings: Finding) -> list[Finding]:
    """Apply findings whose measures take a grid to each of some arms."""
    return _on(Arms.grid, arms, findings)


def _on(read: Callable, names: Iterable[str], findings: Iterable[Finding]) -> list[Finding]:
    def measure(finding: Finding, name: str, arms: Arms) -> Estimate:
        return finding.measure(read(arms, name))

    return [
        replace(
            finding,
            measure=partial(measure, finding, name),
            requires=_on(read, [name], finding.requires),
            arm=name,
        )
        for name in names
        for finding in findings
    ]
