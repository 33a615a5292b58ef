"""How the paper's claims become findings. F1 to F15 number them in the order of its results."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from mnemogym.papers.reproduce import Arms
from mnemogym.papers.sparsity.regressions import Fit
from mnemogym.studies.estimate import Estimate
from mnemogym.studies.finding import Finding, Rule, above, below

CITATION = "Noh, Zhou et al. (2026), Neuropsychologia, doi 10.1016/j.neuropsychologia.2026.109396"
LEAST_LEAD = 0.01  # in cosine, probability or accuracy
LEAST_COEFFICIENT = 0.05  # in standard deviations, or as a correlation


def claim(
    name: str,
    text: str,
    measure: Callable[[Arms], Estimate],
    rule: Rule,
    figure: str,
    arm: str = "triads-hybrid",
    **more: Any,
) -> Finding:
    figure = f"sparsity-{figure}"
    return Finding(
        f"sparsity-{name}", text, "model", CITATION, measure, rule, figure=figure, arm=arm, **more
    )


def same_sign(published: float) -> Rule:
    """The paper's direction, by the least coefficient, or by half of a smaller printed one."""
    least = min(LEAST_COEFFICIENT, abs(published) / 2)
    return above(least) if published > 0 else below(-least)


@dataclass(frozen=True)
class Term:
    """A printed coefficient. Without a rule of its own, it must have the same sign."""

    name: str
    published: float
    text: str
    note: str = ""
    rule: Rule | None = None


@dataclass(frozen=True)
class Regression:
    """One of the paper's regressions, with its printed coefficients by term and its R squared."""

    name: str
    title: str
    fit: Callable[[Arms], Fit]
    explained: float
    figure: str
    terms: Mapping[str, Term]
    arm: str = "triads-hybrid"

    def findings(self) -> Sequence[Finding]:
        return [self._finding(variables, term) for variables, term in self.terms.items()]

    def _finding(self, variables: str, term: Term) -> Finding:
        return claim(
            f"{self.name}-{term.name}",
            f"{term.text} (β).",
            lambda arms: self.fit(arms)[variables],
            term.rule or same_sign(term.published),
            self.figure,
            self.arm,
            published=term.published,
            note=term.note,
        )
