"""The reference level of likeness: one half of the people, held to the other half.

`python -m mnemogym.leaderboard.halves RUN...` prints `halves.csv` from the runs of datasets.
"""

import sys
from collections.abc import Iterator
from dataclasses import replace
from functools import cache
from math import isfinite, pi, sqrt
from pathlib import Path

import numpy as np
import pandas as pd

from mnemogym.leaderboard.scores import shown_findings
from mnemogym.runs.run import Run
from mnemogym.studies.estimate import Estimate, without_intervals
from mnemogym.studies.finding import Finding
from mnemogym.studies.result import judge
from mnemogym.studies.trials import Trials, questions

HALVES = "one half of the people against the other"
SPLITS = 20


def distance(finding: Finding) -> float | None:
    """Return the expected gap between two halves, in people's standard deviations.

    Without their trials it follows from the published standard error: the gap is normal, with
    twice that as its standard deviation.
    """
    if not finding.published_sd:
        return None
    if finding.id in stored().index:
        return float(stored()["gap"][finding.id]) / finding.published_sd
    error = finding.published_error
    return None if error is None else sqrt(2 / pi) * 2 * error / finding.published_sd


@cache
def stored() -> pd.DataFrame:
    """By finding: the mean `gap`, and the shares of splits in which it `holds` and `fails`."""
    return pd.read_csv(Path(__file__).with_name("halves.csv"), comment="#", index_col="finding")


def between_halves(run: Run, splits: int = SPLITS) -> pd.DataFrame:
    """Return the rows of `stored` for a run of people, from random splits of each condition."""
    rng, findings, rows = np.random.default_rng(0), shown_findings(run), []
    for _ in range(splits):
        first, second = _split(run, rng)
        with without_intervals():
            others = judge(second, findings=findings)
        for one, other in zip(judge(first, findings=findings), others, strict=True):
            if one.estimate and other.estimate and one.finding.published is not None:
                gap, verdict = _against(one.finding, one.estimate, other.estimate.value)
                rows.append((one.finding.id, gap, verdict == "holds", verdict == "fails"))
    table = pd.DataFrame(rows, columns=["finding", "gap", "holds", "fails"])
    return table.groupby("finding", sort=False).mean().round(4)


def _split(run: Run, rng: np.random.Generator) -> Iterator[Trials]:
    rows = questions(run)
    conditions = rows.groupby("participant", observed=True)["condition"].first()
    shuffled = conditions.iloc[rng.permutation(len(conditions))]
    half = shuffled.groupby(shuffled, observed=True).cumcount() % 2
    for each in (0, 1):
        yield Trials(rows[rows["participant"].map(half) == each], run.env, run.options)


def _against(finding: Finding, one: Estimate, other: float) -> tuple[float, str]:
    """Return the gap, and the first half's verdict where the second gives the published value."""
    published, rule = finding.published or 0.0, finding.rule
    if finding.published_error is None and published == 0:
        # A curve's measure is already a gap, to everyone's mean, which lies between the halves.
        gap, shift = one.value + other, other
    else:
        about_a_value = isfinite(rule.low) and isfinite(rule.high)
        gap, shift = abs(one.value - other), published - other if about_a_value else 0.0
    ends = one.interval and (one.interval[0] + shift, one.interval[1] + shift)
    return gap, rule.verdict(replace(one, interval=ends))


if __name__ == "__main__":
    runs = [Run(folder) for folder in sys.argv[1:]]
    names = " ".join(run.record["dataset"] for run in runs)
    print(f"# Means over {SPLITS} random splits. `mnemogym dataset NAME` prints each one's credit.")
    print(f"# python -m mnemogym.leaderboard.halves {names}")
    print(pd.concat(map(between_halves, runs)).to_csv(), end="")
