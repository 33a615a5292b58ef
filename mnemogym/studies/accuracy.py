"""Test accuracy by condition, which every paradigm has: as a measure, findings and a figure."""

from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass
from itertools import combinations

import matplotlib.figure

from mnemogym.studies import find_study, plot
from mnemogym.studies.estimate import Estimate, Missing, difference, proportion
from mnemogym.studies.finding import Finding, ability, above
from mnemogym.studies.measures import ABOVE_CHANCE, Runs, accuracy, available, tabulate
from mnemogym.studies.trials import Trials, lineage, paradigm_of

_MOST_CONTRASTS = 15


@dataclass(frozen=True)
class FinalAccuracy:
    """The measure of test accuracy in one condition, or of its lead over another."""

    condition: str
    minus: str | None = None

    def __call__(self, run: Trials) -> Estimate:
        scores = accuracy(run, condition=self.condition, phase="test")
        if self.minus is None:
            return proportion(scores, run.people)
        return difference(scores, accuracy(run, condition=self.minus, phase="test")).clipped(-1, 1)


def learns(condition: str) -> Finding:
    """Return the ability that a claim about test accuracy in a condition requires."""
    claim = f"Test accuracy after the {condition} curriculum is above chance."
    return ability(claim, FinalAccuracy(condition), above(ABOVE_CHANCE))


def own_contrasts(data: Trials) -> list[Finding]:
    """Return findings that compare each of a user's custom conditions with every other one.

    If that would make too many, each condition is compared only with the first.
    """
    has_own = data.options.get("curriculum") or data.record["schedule"]
    usual = paradigm_of(lineage(data)[-1], {}) if has_own else None
    if usual is None:
        return []
    names = sorted(data.conditions, key=lambda name: name in usual.CONDITIONS)
    pairs = [pair for pair in combinations(names, 2) if pair[0] not in usual.CONDITIONS]
    if len(pairs) > _MOST_CONTRASTS:
        pairs = [pair for pair in pairs if pair[0] == names[0]]
    figures = (each.id for each in find_study(data).figures if each.id.endswith("-accuracy"))
    figure, name = next(figures, ""), accuracy_name(data)
    return [
        Finding(
            f"{first}-beats-{second}",
            f"{name} is higher after {first} than after {second}.",
            "user",
            "Your own design",
            FinalAccuracy(first, minus=second),
            above(0),
            figure=figure,
            note="The order of the two is that of the run. A verdict of fails means the reverse.",
        )
        for first, second in pairs
    ]


def accuracy_name(run: Trials | str) -> str:
    """Return what `by_condition` is called. An experiment of one phase has no separate test."""
    paradigm = paradigm_of(run, {})
    whole = paradigm and paradigm.COLUMNS["phase"].choices == ("test",)
    return "Accuracy" if whole else "Test accuracy"


def by_condition(run: Trials) -> dict[str, Estimate]:
    """Return test accuracy in the conditions that have one, which may be none."""
    with suppress(Missing):
        return available(lambda condition: FinalAccuracy(condition)(run), run.conditions)
    return {}


def draw_accuracy(
    runs: Runs, people: Mapping[str, Estimate] | None = None
) -> matplotlib.figure.Figure:
    series = tabulate(lambda run, condition: FinalAccuracy(condition)(run), runs)
    shown = [e for estimates in series.values() for e in estimates.values()]
    lowest = min(min((estimate.value, *estimate.individuals)) for estimate in shown)
    chance = min(run.chance for run in runs.values())
    ylim = (0.4 if lowest > 0.42 and chance == 0.5 else 0, 1.02)
    return plot.bar_chart(series, accuracy_name(next(iter(runs.values()))), people, chance, ylim)
