"""A finding is data: a claim, a published value, a measure and the rule for a verdict."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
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
        source: Whose result it is: people's, or that of the paper's model.
        citation: Where it was published.
        measure: Takes a `Run` (in a paper, its `Arms`), and raises `Missing` if it cannot apply.
        rule: Written before any agent runs.
        published: The source's value on the measure's scale; None if it gives only a direction.
        published_error: Its standard error.
        paper: For a finding about people, the value of the paper's model.
        pattern: Whether it is a pattern in behaviour, on which an agent at chance gets no verdict.
        options: The environment options under which it applies.
        figure: The id of the figure that shows it.
        note: What a reader must know, such as that a value is second-hand, or why it fails.
        arm: In a paper, the arm whose agent and environment it is about.
    """

    id: str
    claim: str
    source: Literal["people", "model"]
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
