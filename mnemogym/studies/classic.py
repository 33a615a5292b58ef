"""What the studies of the classic experiments share: findings and figures from named samples.

Every rule follows from people's statistics alone. An effect must reach a fifth of people's, and a
match must lie within three of people's standard errors.
"""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from typing import Any

import matplotlib.figure
import pandas as pd

from mnemogym.studies import plot
from mnemogym.studies.estimate import Estimate, mean
from mnemogym.studies.finding import Finding, above
from mnemogym.studies.human import People, deviation, least
from mnemogym.studies.measures import Runs, available, other_length, tabulate
from mnemogym.studies.trials import Trials

STANDARD = "standard"
Sample = Callable[[Trials, str], pd.Series]
"""Gives a condition's values, indexed by unit."""


@dataclass(frozen=True)
class Classic:
    """One experiment's samples, and people's statistics of them.

    Attributes:
        samples: By the name that they have in the file of people's statistics.
        spread: The sample whose standard deviation between participants is compared. It counts
            choices, also for a model, because people's spread includes the noise of choosing.
        design: The options under which people's results can be expected.
    """

    people: People
    samples: Mapping[str, Sample]
    spread: Sample
    design: Mapping[str, Any]

    def measure(self, sample: str) -> Callable[..., Estimate]:
        return lambda data, condition=STANDARD: mean(self.samples[sample](data, condition))

    def effect(self, sample: str, claim: str, figure: str, note: str = "", **more: Any) -> Finding:
        published = self.people.published(sample, STANDARD)
        rule, name = above(least(published["published"])), sample.replace("_", "-")
        more = {"note": note, "options": self.design, **published, **more}
        return self.people.finding(name, claim, self.measure(sample), rule, figure, **more)

    def whole_curve(self, name: str, claim: str, note: str) -> Finding:
        return replace(
            self.people.whole_curve(STANDARD, note),
            id=f"{self.people.name}-{name}",
            claim=claim,
            options=self.design,
            design=other_length,
        )

    def level(self, sample: str, claim: str, figure: str, **more: Any) -> Finding:
        return self._near(sample, claim, self.measure(sample), figure, **more)

    def differences(self, quantity: str, **more: Any) -> Finding:
        claim = f"The SD of {quantity} between participants is near people's."
        return self._near("spread", claim, self._deviation, "spread", **more)

    def _near(self, name: str, claim: str, measure: Any, figure: str, **more: Any) -> Finding:
        published = self.people.published(name, STANDARD)
        more |= {"options": self.design, "design": other_length}
        return self.people.near(name.replace("_", "-"), claim, measure, figure, published, **more)

    def _deviation(self, data: Trials) -> Estimate:
        return deviation(self.spread(data, STANDARD))

    def draw_bars(
        self, groups: Mapping[str, str], ylabel: str, runs: Runs
    ) -> matplotlib.figure.Figure:
        """Draw some samples that are shares, each under a label."""
        series = tabulate(lambda data, group: self.measure(groups[group])(data), runs, groups)
        people = {label: self.people.estimates(name)[STANDARD] for label, name in groups.items()}
        chance = min(run.chance for run in runs.values())
        return plot.bar_chart(series, ylabel, people, chance, (0, 1.02))

    def draw_spread(self, what: str, runs: Runs) -> matplotlib.figure.Figure:
        series = available(lambda data: {what: self._deviation(data)}, runs)
        people = {what: self.people.estimates("spread")[STANDARD]}
        return plot.bar_chart(series, "Standard deviation between participants", people, 0)


def by_participant(rows: pd.DataFrame, values: pd.Series) -> pd.Series:
    """Return each participant's mean of some values, one for each row, indexed by unit."""
    keys = [rows.index, rows["participant"].to_numpy()]
    return values.astype(float).groupby(keys).mean().dropna().droplevel(1)
