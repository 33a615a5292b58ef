"""Testing findings on a run, and counting the verdicts."""

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from math import hypot
from typing import Any, Literal

from mnemogym.studies import VERSION, find_study
from mnemogym.studies.accuracy import own_contrasts
from mnemogym.studies.estimate import Estimate, Missing, NotPlayed
from mnemogym.studies.finding import Finding, Verdict
from mnemogym.studies.measures import at_chance
from mnemogym.studies.trials import Trials, is_tier, paradigm_of

Cause = Literal["", "design", "experiment", "chance", "ability", "missing", "not-played"]
_EXPERIMENTS = ("experiment", "rules")  # options of which each value has findings of its own


@dataclass(frozen=True)
class Result:
    """The outcome of testing one finding on one run: the measured value and the verdict.

    Attributes:
        finding: The finding that was tested.
        label: The run's name in the report.
        estimate: The measured value; None if it could not be measured.
        verdict: `holds`, `fails`, `undecided` or `not-applicable`.
        reason: If there is no verdict, a sentence that says why.
        fitted: Whether the agent was tuned on this finding. Tallies count such results separately.
        provisional: Whether the run used a shortened protocol.
        cause: Why the verdict is `not-applicable`: `design` (the run departs from the source
            study), `experiment` (the finding is about another experiment of the paradigm), `chance`
            (accuracy is at chance), `ability` (a prerequisite fails), `missing` (trials or columns
            are missing), or `not-played` (a paper's run was not simulated).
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
    cause: Cause = ""

    @property
    def counted(self) -> bool:
        """Whether tallies count it: a verdict on a published claim that was not tuned on."""
        return not (
            self.verdict == "not-applicable" or self.fitted or self.finding.source == "user"
        )

    @property
    def marks(self) -> tuple[str, ...]:
        """The qualifiers that are shown beside the verdict, such as `tuned`."""
        marks = {
            "tuned": self.fitted,
            "provisional": self.provisional and self.verdict != "not-applicable",
            "other design": self.cause == "design",
        }
        return tuple(word for word, applies in marks.items() if applies)

    @property
    def distance(self) -> float | None:
        """The absolute difference from the published value, in SDs between human participants."""
        gap, sd = self.gap(), self.finding.published_sd
        if gap is None or not sd or self.cause in ("design", "experiment"):
            return None
        return abs(gap[0]) / sd

    def gap(self) -> tuple[float, float | None] | None:
        """Return measured minus published, with its standard error if both values have one."""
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
            "distance": self.distance,
            "verdict": self.verdict,
            "reason": self.reason,
            "cause": self.cause,
            "counted": self.counted,
            "fitted": self.fitted,
            "provisional": self.provisional,
            "figure": finding.figure,
            "note": finding.note,
            "version": VERSION,
        }


@dataclass(frozen=True)
class Tally:
    """The number of results with each verdict.

    Results on findings that the agent was tuned on are counted only in `tuned`, whatever their
    verdict.
    """

    holds: int
    fails: int
    undecided: int
    tuned: int
    not_applicable: int

    @property
    def total(self) -> int:
        """The number of counted results: those that hold, fail or are undecided."""
        return self.holds + self.fails + self.undecided

    def __str__(self) -> str:
        counts = {
            "holds": self.holds,
            "fails": self.fails,
            "undecided": self.undecided,
            "not-applicable": self.not_applicable,
            "tuned": self.tuned,
        }
        return ", ".join(f"{name} {count}" for name, count in counts.items() if count)


def tally(results: Iterable[Result]) -> Tally:
    """Count the verdicts on published claims."""
    counts = Counter(
        result.verdict if result.counted else "tuned" if result.fitted else "not-applicable"
        for result in results
        if result.finding.source != "user"
    )
    return Tally(*(counts[k] for k in ("holds", "fails", "undecided", "tuned", "not-applicable")))


def judge(
    run: Trials, label: str | None = None, findings: Sequence[Finding] | None = None
) -> list[Result]:
    """Test a run, or other `Trials`, against its environment's findings, or against `findings`.

    Returns one `Result` per finding. `label` names the run in the results.
    """
    if findings is None:
        findings = [*own_contrasts(run), *find_study(run).findings]
    chance = at_chance(run)
    return [judge_one(finding, run, run, label or run.label, chance) for finding in findings]


def judge_one(finding: Finding, data: Any, run: Trials, label: str, chance: bool = False) -> Result:
    """Measure a finding on `data`. `run` is the one that the result is about."""
    unjudged = Result(finding, run.env, run.agent, label, None, "not-applicable")
    differing = _differing(finding, run, run.options)
    if reason := departure(finding, run, run.options) or _other_trials(finding, run):
        # A measure is written for its own design, and may not work at all on another.
        with suppress(Exception):
            unjudged = replace(unjudged, estimate=finding.measure(data).of(run.people))
        another = any(name in differing for name in _EXPERIMENTS)
        return replace(unjudged, reason=reason, cause="experiment" if another else "design")
    try:
        estimate = finding.measure(data).of(run.people)
    except Missing as lack:
        cause: Cause = "not-played" if isinstance(lack, NotPlayed) else "missing"
        return replace(unjudged, reason=str(lack), cause=cause)
    unjudged = replace(unjudged, estimate=estimate)
    if chance and finding.pattern:
        return replace(unjudged, reason="Accuracy is at chance.", cause="chance")

    verdict, reason = finding.rule.verdict(estimate), ""
    if estimate.interval is None:
        reason = "The participants or trained models are too few, or too alike, for an interval."
    # A missing ability takes a success away. It never hides a failure.
    for required in finding.requires if verdict == "holds" else ():
        shown = judge_one(required, data, run, label).verdict
        if shown != "holds":
            state = "is undecided" if shown == "undecided" else "does not hold"
            reason = f'A prerequisite {state}: "{required.claim}"'
            if shown != "undecided":
                return replace(unjudged, reason=reason, cause="ability")
            verdict = "undecided"
    fitted = finding.id in run.record["tuned_on"]
    return replace(
        unjudged, verdict=verdict, reason=reason, fitted=fitted, provisional=bool(differing)
    )


def departure(finding: Finding, env: Trials | str, options: Mapping[str, Any]) -> str:
    """Say why a finding gives no verdict under a paradigm's options; empty if it gives one."""
    differing = _differing(finding, env, options)
    if differing and differing != finding.shortened:
        needed = ", ".join(f"{name}={_shown(finding.options[name])}" for name in differing)
        found = ", ".join(f"{name}={value!s:.60}" for name, value in differing.items())
        return f"It needs the option{'s' * (len(differing) > 1)} {needed}, and the run has {found}."
    if finding.source == "people" and is_tier(env):
        return "An easy or hard tier is not the experiment that people took."
    return ""


def like_people(runs: Iterable[Trials], figure: str) -> bool:
    """Whether any run has the design of the human data that a figure would show."""
    for run in runs:
        bound = [f for f in find_study(run).findings if f.options or f.design]
        taken = [
            finding
            for finding in bound
            if finding.source == "people"
            and not _differing(finding, run, run.options).keys() & _EXPERIMENTS
        ]
        shown = [finding for finding in taken if finding.figure == figure] or taken
        reasons = (departure(f, run, run.options) or _other_trials(f, run) for f in shown)
        if not (bound and all(reasons)):
            return True
    return False


def _other_trials(finding: Finding, run: Trials) -> str:
    if run.record["schedule"] and (finding.options or finding.design):
        return "The run follows a schedule of its own, not the source study's."
    return finding.design(run) if finding.design else ""


def _differing(finding: Finding, env: Trials | str, options: Mapping[str, Any]) -> dict[str, Any]:
    """Return the options whose values are not the finding's. One left out has its default."""
    defaults = paradigm_of(env, {}) if finding.options.keys() - options else None
    differing = {}
    for name, needed in finding.options.items():
        value = options.get(name, getattr(defaults, name, None))
        if value not in (list(needed) if isinstance(needed, set | frozenset) else [needed]):
            differing[name] = value
    return differing


def _shown(needed: Any) -> str:
    if isinstance(needed, set | frozenset):
        return " or ".join(sorted(str(value) for value in needed if value is not None))
    return str(needed)
