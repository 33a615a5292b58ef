"""The distance to people: the mean gap on an experiment's measures, in people's SDs."""

from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from math import copysign, sqrt

import numpy as np

from mnemogym.leaderboard.ties import Score
from mnemogym.studies.estimate import Estimate, Missing, without_intervals
from mnemogym.studies.finding import Finding
from mnemogym.studies.measures import at_chance
from mnemogym.studies.result import Result, judge_one
from mnemogym.studies.trials import Trials


@dataclass(frozen=True)
class Gap:
    """One measure of an agent minus people's, in standard deviations between people.

    Attributes:
        margin: Half of its 95% interval, if it has one.
        earned: Whether the agent shows the abilities behind the measure. Otherwise it may be near
            people by accident, as one that repeats itself varies as much as they do.
    """

    value: float
    margin: float | None
    earned: bool


def counted(findings: Iterable[Finding]) -> list[Finding]:
    """Return the findings that have people's value and spread, with each measure once."""
    known = (f for f in findings if f.published is not None and f.published_sd)
    return [finding for finding in known if finding.source == "people" and not finding.derived]


def gaps(data: Trials, results: Iterable[Result], skill: Estimate | None) -> dict[str, Gap]:
    """Return the gap on each counted measure that is defined on these trials."""
    learns = not (skill and (skill.interval or (0,))[0] <= 0) and not at_chance(data)
    found = {}
    for result in results:
        if counted([finding := result.finding]) and result.estimate and result.distance is not None:
            value, ends, sd = result.estimate.value, result.estimate.interval, _sd(finding)
            able = all(judge_one(f, data, data, "").verdict == "holds" for f in finding.requires)
            found[finding.id] = Gap(
                (value - (finding.published or 0)) / sd,
                ends and max(value - ends[0], ends[1] - value) / sd,
                able and (learns or not finding.pattern),
            )
    return found


def distance(
    findings: Sequence[Finding], own: Mapping[str, Gap], guessing: Mapping[str, Gap]
) -> Score | None:
    """Return the mean absolute gap, or None if any measure is undefined.

    A gap that is not earned is never smaller than that of guessing. The interval holds however the
    measures of one experiment are correlated.
    """
    if not findings or any(finding.id not in own for finding in findings):
        return None
    taken = []
    for finding in findings:
        gap = own[finding.id]
        floor = gap if gap.earned else guessing.get(finding.id, gap)
        taken.append(max(gap, floor, key=lambda each: abs(each.value)))
    margins = [gap.margin for gap in taken if gap.margin is not None]
    # A curve has no standard error of its own, and is of the same people as the other measures.
    errors = [f.published_error and f.published_error / _sd(f) for f in findings]
    usual = float(np.mean([error for error in errors if error] or [0]))
    shared = [
        copysign(1.96 * (error or usual) / sqrt(len(findings)), gap.value)
        for error, gap in zip(errors, taken, strict=True)
    ]
    margin = float(np.mean(margins)) if len(margins) == len(taken) else None
    return Score(float(np.mean([abs(gap.value) for gap in taken])), margin, shared)


def plain_distance(data: Trials, findings: Sequence[Finding]) -> float:
    """Return the mean absolute gap alone, for a search."""
    with without_intervals(), suppress(Missing):
        own = [abs(f.measure(data).value - (f.published or 0)) / _sd(f) for f in findings]
        return float(np.mean(own))
    return np.inf


def _sd(finding: Finding) -> float:
    return finding.published_sd or 1.0
