"""Test accuracy by condition, which every paradigm has: as a measure, findings and a figure."""

from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from math import hypot
from typing import Any

import matplotlib.figure

from mnemogym.runs.run import Run
from mnemogym.studies import plot
from mnemogym.studies.estimate import Estimate, Missing, difference, mean
from mnemogym.studies.finding import Finding, Rule, within
from mnemogym.studies.measures import Runs, accuracy, available, tabulate


@dataclass(frozen=True)
class FinalAccuracy:
    """The measure of test accuracy in one condition, or of its lead over another."""

    condition: str
    minus: str | None = None

    def __call__(self, run: Run) -> Estimate:
        scores = accuracy(run, condition=self.condition, phase="test")
        if self.minus is None:
            return mean(scores)
        return difference(scores, accuracy(run, condition=self.minus, phase="test"))


@dataclass(frozen=True)
class PublishedAccuracy:
    """People's test accuracy by condition, and the findings that hold an agent to it.

    Attributes:
        name: The paradigm's short name. The findings point to the figure `NAME-accuracy`.
        options: The environment options under which people took the experiment.
    """

    name: str
    citation: str
    people: Mapping[str, Estimate]
    options: Mapping[str, Any] = field(default_factory=dict)

    def lead(self, better: str, worse: str, claim: str, rule: Rule, **more: Any) -> Finding:
        """One condition beats another, which other people took."""
        first, second = self.people[better], self.people[worse]
        error = first.error and second.error and round(hypot(first.error, second.error), 4)
        return self._finding(
            f"{better}-beats-{worse}",
            claim,
            measure=FinalAccuracy(better, minus=worse),
            rule=rule,
            published=round(first.value - second.value, 4),
            published_error=error,
            **more,
        )

    def level(self, condition: str, margin: float, **more: Any) -> Finding:
        people = self.people[condition]
        return self._finding(
            f"{condition}-accuracy",
            f"Test accuracy after the {condition} curriculum is near people's.",
            measure=FinalAccuracy(condition),
            rule=within(margin, of=people.value),
            published=people.value,
            published_error=people.error,
            **more,
        )

    def _finding(self, name: str, claim: str, **fields: Any) -> Finding:
        return Finding(
            f"{self.name}-{name}",
            claim,
            source="people",
            citation=self.citation,
            options=self.options,
            figure=f"{self.name}-accuracy",
            **fields,
        )


def by_condition(run: Run) -> dict[str, Estimate]:
    """Return test accuracy in the conditions that have one, which may be none."""
    with suppress(Missing):
        return available(lambda condition: FinalAccuracy(condition)(run), run.conditions)
    return {}


def draw_accuracy(
    runs: Runs, people: Mapping[str, Estimate] | None = None
) -> matplotlib.figure.Figure:
    series = tabulate(lambda run, condition: FinalAccuracy(condition)(run), runs)
    lowest = min(e.value for estimates in series.values() for e in estimates.values())
    return plot.bar_chart(series, "Test accuracy", people, ylim=(0.4 if lowest > 0.45 else 0, 1.02))
