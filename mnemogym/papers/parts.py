"""What the papers share: reading their sweeps, and holding their arms to findings."""

from collections.abc import Callable, Iterable
from dataclasses import replace
from functools import partial
from math import ceil
from pathlib import Path
from typing import Any

from mnemogym.papers.reproduce import Arms
from mnemogym.runs.sweep import Sweep
from mnemogym.studies.estimate import Estimate
from mnemogym.studies.finding import Finding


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
        replace(finding, measure=partial(measure, finding, name), arm=name)
        for name in names
        for finding in findings
    ]
