"""The reference level of distance: one half of the people, held to the other half.

`python -m mnemogym.leaderboard.halves RUN...` prints `halves.csv` from the runs of datasets.
"""

import sys
from collections.abc import Iterator, Sequence
from functools import cache
from math import pi, sqrt
from pathlib import Path

import numpy as np
import pandas as pd

from mnemogym.leaderboard.distance import counted
from mnemogym.leaderboard.scores import shown_findings
from mnemogym.runs.run import Run
from mnemogym.studies.estimate import without_intervals
from mnemogym.studies.finding import Finding
from mnemogym.studies.trials import Trials, questions

HALVES = "one half of the people against the other"
SPLITS = 20


def distance(findings: Sequence[Finding]) -> float | None:
    """Return the expected gap between two halves, in standard deviations between people.

    Without their trials it follows from the published standard error: the gap is normal, with
    twice that as its standard deviation.
    """
    gaps = [
        stored().get(f.id, sqrt(2 / pi) * 2 * (f.published_error or np.nan)) / (f.published_sd or 1)
        for f in findings
    ]
    return None if np.isnan(gaps).any() else float(np.mean(gaps))


@cache
def stored() -> pd.Series:
    """The mean gap by finding."""
    return pd.read_csv(Path(__file__).with_name("halves.csv"), comment="#", index_col=0)["gap"]


def between_halves(run: Run, splits: int = SPLITS) -> pd.Series:
    """Return the entries of `stored` for a run of people, from random splits of each condition."""
    rng, findings = np.random.default_rng(0), counted(shown_findings(run))
    with without_intervals():
        pairs = ([*_split(run, rng)] for _ in range(splits))
        gaps = [{finding.id: _gap(finding, *pair) for finding in findings} for pair in pairs]
    return pd.DataFrame(gaps).mean().round(4).rename("gap").rename_axis("finding")


def _split(run: Run, rng: np.random.Generator) -> Iterator[Trials]:
    rows = questions(run)
    conditions = rows.groupby("participant", observed=True)["condition"].first()
    shuffled = conditions.iloc[rng.permutation(len(conditions))]
    half = shuffled.groupby(shuffled, observed=True).cumcount() % 2
    for each in (0, 1):
        yield Trials(rows[rows["participant"].map(half) == each], run.env, run.options)


def _gap(finding: Finding, first: Trials, second: Trials) -> float:
    one, other = finding.measure(first).value, finding.measure(second).value
    # A curve's measure is already a gap, to everyone's mean, which lies between the halves.
    is_curve = finding.published_error is None and finding.published == 0
    return one + other if is_curve else abs(one - other)


if __name__ == "__main__":
    runs = [Run(folder) for folder in sys.argv[1:]]
    names = " ".join(run.record["dataset"] for run in runs)
    print(f"# Means over {SPLITS} random splits. `mnemogym dataset NAME` prints each one's credit.")
    print(f"# python -m mnemogym.leaderboard.halves {names}")
    print(pd.concat(map(between_halves, runs)).to_csv(), end="")
