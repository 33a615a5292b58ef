"""A finding, measured on a run."""

from collections.abc import Sequence
from dataclasses import dataclass
from math import hypot
from typing import Any

from mnemogym.runs.run import Run
from mnemogym.studies import find_study
from mnemogym.studies.estimate import Estimate, Missing
from mnemogym.studies.finding import Finding, Verdict
from mnemogym.studies.measures import at_chance


@dataclass(frozen=True)
class Result:
    """A verdict with the size behind it.

    Attributes:
        label: The run, as the report names it.
        reason: Why there is no verdict, where there is none.
        fitted: Whether the agent was tuned on this finding. Tallies leave such results out.
    """

    finding: Finding
    env: str
    agent: str
    label: str
    estimate: Estimate | None
    verdict: Verdict
    reason: str = ""
    fitted: bool = False
    provisional: bool = False

    def gap(self) -> tuple[float, float | None] | None:
        """Return measured minus published, with an error where both sides have one."""
        if self.estimate is None or self.finding.published is None:
            return None
        ours, theirs = self.estimate.error, self.finding.published_error
        error = None if ours is None or theirs is None else hypot(ours, theirs)
        return self.estimate.value - self.finding.published, error

    def record(self) -> dict[str, Any]:
        """Return the entry of `findings.json`."""
        finding, estimate, gap = self.finding, self.estimate, self.gap()
        return {
            "id": finding.id,
            "env": self.env,
            "agent": self.agent,
            "label": self.label,
            "claim": finding.claim,
            "source": finding.source,
            "citation": finding.citation,
            "published": finding.published,
            "published_error": finding.published_error,
            "paper": finding.paper,
            "rule": finding.rule.text,
            "measured": estimate and estimate.value,
            "error": estimate and estimate.error,
            "interval": estimate and estimate.interval,
            "n": estimate and estimate.n,
            "difference": gap and gap[0],
            "difference_error": gap and gap[1],
            "verdict": self.verdict,
            "reason": self.reason,
            "fitted": self.fitted,
            "provisional": self.provisional,
            "figure": finding.figure,
            "note": finding.note,
        }


def judge(
    run: Run, label: str | None = None, findings: Sequence[Finding] | None = None
) -> list[Result]:
    """Hold a run to the findings of its paradigm, or to the given ones."""
    chance = at_chance(run)
    return [
        judge_one(finding, run, run, label or run.label, chance)
        for finding in (find_study(run.env).findings if findings is None else findings)
    ]


def judge_one(finding: Finding, data: Any, run: Run, label: str, chance: bool = False) -> Result:
    """Measure a finding on `data`. `run` is the one that the result is about."""
    about = (finding, run.env, run.agent, label)
    fitted = finding.id in run.record.get("tuned_on", ())
    try:
        for name, value in finding.options.items():
            if run.options.get(name) != value:
                raise Missing(f"It needs the option {name}={value}.")
        estimate = finding.measure(data)
    except Missing as lack:
        return Result(*about, None, "not-applicable", str(lack))
    if chance and finding.pattern:
        return Result(*about, estimate, "not-applicable", "Accuracy is at chance.")
    reason = "" if estimate.interval else "There are too few independent units for an interval."
    return Result(*about, estimate, finding.rule.verdict(estimate), reason, fitted)
