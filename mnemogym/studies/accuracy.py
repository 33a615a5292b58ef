"""Test accuracy by condition, which every paradigm has: as a measure, a finding and a figure."""

from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass

import matplotlib.figure

from mnemogym.runs.run import Run
from mnemogym.studies import plot
from mnemogym.studies.estimate import Estimate, Missing, difference, mean
from mnemogym.studies.measures import accuracy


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


def by_condition(run: Run) -> dict[str, Estimate]:
    estimates = {}
    for condition in run.conditions:
        with suppress(Missing):
            estimates[condition] = FinalAccuracy(condition)(run)
    return estimates


def draw_accuracy(
    runs: Mapping[str, Run], people: Mapping[str, Estimate] | None = None
) -> matplotlib.figure.Figure:
    """Draw test accuracy by condition, with people's published values first."""
    series = {label: by_condition(run) for label, run in runs.items()}
    groups = list(dict.fromkeys(name for estimates in series.values() for name in estimates))
    if not groups:
        raise Missing("No run has test trials with a right answer.")
    figure, (axes,) = plot.panels(size=(7.2, 3.3 + 0.08 * len(series)))
    plot.bars(axes, groups, {"people (published)": people, **series} if people else series)
    lowest = min(e.value for estimates in series.values() for e in estimates.values())
    axes.set(ylabel="Test accuracy", ylim=(0.4 if lowest > 0.45 else 0, 1.02))
    plot.chance_line(axes)
    plot.legend(figure, 3 if max(map(len, series)) < 30 else 2)
    return figure
