"""A finding is data: a claim, a published value, a measure and the rule for a verdict."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Literal

from mnemogym.studies.estimate import Estimate

Verdict = Literal["holds", "fails", "undecided", "not-applicable"]


@dataclass(frozen=True)
class Rule:
    """The region in which a measure must lie. Write one with `above`, `below` or `within`."""

    low: float
    high: float
    text: str

    def verdict(self, estimate: Estimate) -> Verdict:
        """Return `holds` if the whole interval is in the region, and `fails` if none of it is."""
        if estimate.interval is None:
            return "undecided"
        low, high = estimate.interval
        if self.low < low and high < self.high:
            return "holds"
        return "fails" if high <= self.low or low >= self.high else "undecided"


def above(smallest: float) -> Rule:
    """Return the rule that a measure is above `smallest`, the smallest effect size of interest."""
    return Rule(smallest, float("inf"), f"above {smallest:g}")


def below(largest: float) -> Rule:
    """Return the rule that a measure is below `largest`, as for a negative effect."""
    return Rule(-float("inf"), largest, f"below {largest:g}")


def within(margin: float, of: float = 0.0) -> Rule:
    """Return the rule that a measure is within `margin` of `of`: an equivalence test.

    Use it to claim no effect, or a match with a published value.
    """
    return Rule(of - margin, of + margin, f"within {margin:g} of {of:.3g}")


@dataclass(frozen=True)
class Finding:
    """One published claim, computed in the same way for a model and for people.

    Attributes:
        id: A unique, permanent name, such as `beukers-blocked-beats-interleaved`.
        claim: The claim, in one sentence.
        source: Whose result it is: `people`, or `model` for the paper's model. `user` marks a
            contrast between a user's custom conditions, which tallies do not count.
        citation: The publication that reports it.
        measure: A function from `Trials`, such as a `Run`, to an `Estimate`. It raises `Missing` if
            the trials lack what it needs. In a `Paper`, it takes the paper's `Arms` instead.
        rule: The region in which the measure's 95% interval must lie, from `above`, `below` or
            `within`. Base it on the source's numbers. If the finding or its rule was chosen after
            seeing a model's results, say so in `note`.
        published: The published value of the measure; None if the source gives only a direction.
        published_error: The standard error of `published`.
        paper: For a finding about people, the value that the paper reports for its model.
        pattern: Whether the finding describes a pattern of behaviour, and not a level of skill. If
            so, an agent whose accuracy is at chance gets no verdict.
        options: The environment options that the finding depends on, each with its value in the
            source study, or a set of allowed values. A run with other values is measured, but gets
            no verdict.
        figure: The ID of the figure that shows the finding.
        note: A caveat for the reader, such as that the published value is second-hand.
        arm: In a `Paper`, the name of the run (arm) that the finding is about.
        published_sd: The standard deviation of the measure between human participants.
        requires: Prerequisite findings, such as learning the task at all. This finding can hold
            only if they do.
        design: A function from the run to a sentence on how its trials depart from the source
            study's design, or to "" if they do not. A run that departs gets no verdict.
        shortened: The options of a shortened protocol, under which the verdict is marked
            provisional.
        derived: Whether its value follows from those of other findings, as a difference does. The
            leaderboard's distance leaves it out, so that each measure counts once.
    """

    id: str
    claim: str
    source: Literal["people", "model", "user"]
    citation: str
    measure: Callable[[Any], Estimate]
    rule: Rule
    published: float | None = None
    published_error: float | None = None
    paper: float | None = None
    pattern: bool = True
    options: Mapping[str, Any] = field(default_factory=dict)
    figure: str = ""
    note: str = ""
    arm: str = ""
    published_sd: float | None = None
    requires: Sequence["Finding"] = ()
    design: Callable[[Any], str] | None = None
    shortened: Mapping[str, Any] = field(default_factory=dict)
    derived: bool = False


def ability(claim: str, measure: Callable[[Any], Estimate], rule: Rule) -> Finding:
    """Return a prerequisite for another finding's `requires`, such as accuracy above chance."""
    return Finding("ability", claim, "people", "", measure, rule, pattern=False)


def depending_on(
    options: Mapping[str, Any], findings: Iterable[Finding], **fields: Any
) -> list[Finding]:
    """Add the options that a study's findings all depend on, and any other fields they share."""
    return [replace(each, options={**each.options, **options}, **fields) for each in findings]
