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
        """It holds if the whole interval is inside the region, and fails if none of it is."""
        if estimate.interval is None:
            return "undecided"
        low, high = estimate.interval
        if self.low < low and high < self.high:
            return "holds"
        return "fails" if high <= self.low or low >= self.high else "undecided"


def above(smallest: float) -> Rule:
    """The claim of an effect: `smallest` is the least that counts."""
    return Rule(smallest, float("inf"), f"above {smallest:g}")


def below(largest: float) -> Rule:
    """The claim of a negative effect, or of a value under a limit."""
    return Rule(-float("inf"), largest, f"below {largest:g}")


def within(margin: float, of: float = 0.0) -> Rule:
    """The claim of no effect, or of a match with a published value."""
    return Rule(of - margin, of + margin, f"within {margin:g} of {of:.3g}")


@dataclass(frozen=True)
class Finding:
    """One published claim, computed in the same way for a model and for people.

    Attributes:
        id: Unique and fixed, such as `beukers-blocked-beats-interleaved`.
        claim: One sentence.
        source: Whose result it is: people's, or that of the paper's model. `user` marks the
            contrasts of a user's own curricula, which no tally counts.
        citation: Where it was published.
        measure: Takes `Trials`, such as a `Run` (in a paper, its `Arms`), and raises `Missing` if
            it cannot apply.
        rule: The region in which the measure must lie. Set it from the source's numbers, and say in
            `note` if the finding or its rule was chosen after seeing a model's results.
        published: The source's value on the measure's scale; None if it gives only a direction.
        published_error: Its standard error.
        paper: For a finding about people, the value of the paper's model.
        pattern: Whether it is a pattern in behaviour, on which an agent at chance gets no verdict.
        options: The environment options that it depends on, each with its value in the source
            study, or a set of such values. Under others it is measured, and gets no verdict.
        figure: The id of the figure that shows it.
        note: What a reader must know, such as that a value is second-hand, or why it fails.
        arm: In a paper, the arm whose agent and environment it is about.
        published_sd: People's standard deviation between participants, on the measure's scale.
        requires: Findings on the abilities behind it. It holds only where these hold.
        design: Takes the run, and says how its trials depart from the source study's, if they do.
        shortened: Options of a shortened protocol, under which its verdict is provisional.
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
    """Return a finding that serves only as what another `requires`."""
    return Finding("ability", claim, "people", "", measure, rule, pattern=False)


def depending_on(
    options: Mapping[str, Any], findings: Iterable[Finding], **fields: Any
) -> list[Finding]:
    """Add the options that a study's findings all depend on, and any other fields they share."""
    return [replace(each, options={**each.options, **options}, **fields) for each in findings]
