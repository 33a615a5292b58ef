"""People's group statistics, and the findings whose rules follow from them.

Each CSV file here holds one dataset's statistics, under its citation and the command that computes
them. No person's trials are kept.
"""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import cached_property
from math import ceil, hypot
from pathlib import Path
from typing import Any

import matplotlib.figure
import numpy as np
import pandas as pd

from mnemogym.envs.curriculum import CurriculumParadigm
from mnemogym.studies import plot
from mnemogym.studies.accuracy import FinalAccuracy, learns
from mnemogym.studies.estimate import Estimate, Missing, bootstrap
from mnemogym.studies.finding import Finding, Rule, below, within
from mnemogym.studies.measures import Runs, tabulate
from mnemogym.studies.trials import Trials, paradigm_of, summary

Curve = Callable[[Trials, str], pd.DataFrame]
"""Gives a condition's accuracy with a row for each unit, and a column for the start of each bin."""

_MOST_BOUNDARIES = 20  # in a panel


def margin(error: float) -> float:
    """Return three of people's standard errors, rounded up: their own interval lies within it."""
    return ceil(300 * error) / 100


def least(effect: float) -> float:
    """Return the least effect that counts, which is a fifth of people's."""
    return round(effect / 5, 3)


@summary("correct")
def chosen_accuracy(rows: pd.DataFrame) -> pd.Series:
    """Return each participant's share of right choices at test, indexed by unit.

    A model's probabilities would lack the noise of choosing, which people's spread includes.
    """
    test = rows[rows["phase"] == "test"]
    return (
        test.groupby(["unit", "participant"])["correct"].mean().dropna().droplevel(1).astype(float)
    )


def spread(data: Trials, condition: str) -> Estimate:
    """Return the standard deviation of `chosen_accuracy` between participants."""
    return deviation(chosen_accuracy(data, condition))


def deviation(scores: pd.Series) -> Estimate:
    """Return the standard deviation of a sample that has a row for each participant."""
    if len(scores) < 2:
        raise Missing("A spread needs two participants or more.")
    unbiased = len(scores) / (len(scores) - 1)

    def of(moments: np.ndarray) -> float:
        first, second = moments.mean(axis=0)
        return np.sqrt(max(second - first**2, 0) * unbiased)

    return bootstrap(of, pd.concat([scores, scores**2], axis=1)).clipped()


def _no_curve(data: Trials, condition: str) -> pd.DataFrame:
    return pd.DataFrame()


@dataclass(frozen=True)
class People:
    """One dataset's statistics by curriculum, and the findings that hold an agent to them.

    Attributes:
        dataset: Its name, and that of its file.
        name: What the ids of its findings begin with.
        figures: What the ids of their figures begin with.
        curve: The learning curve, in bins that are `bin_width` wide.
    """

    dataset: str
    name: str
    figures: str
    citation: str
    curve: Curve = _no_curve
    bin_width: int = 1

    @cached_property
    def table(self) -> pd.DataFrame:
        """By measure and condition: the `mean`, its `sem`, the `sd` between people, and `n`."""
        file = Path(__file__).with_name(f"{self.dataset}.csv")
        return pd.read_csv(file, comment="#", index_col=["measure", "condition"])

    def estimates(self, measure: str = "test_accuracy") -> dict[str, Estimate]:
        rows = self.table.xs(measure).iterrows()
        return {name: Estimate.from_error(r["mean"], r["sem"], int(r["n"])) for name, r in rows}

    def curves(self) -> dict[str, pd.DataFrame]:
        """Return each condition's statistics, indexed by the start of a bin."""
        rows = self.table.reset_index()
        rows = rows[rows["measure"].str.startswith("accuracy_from_")]
        starts = rows["measure"].str.removeprefix("accuracy_from_").astype(int)
        return dict(iter(rows.set_index(starts).groupby("condition")))

    def published(self, measure: str, condition: str, minus: str = "") -> dict[str, float]:
        """Return the fields of a finding that hold people's value, or a difference of two."""
        first = self.table.loc[measure, condition]
        value, error, sd = first["mean"], first["sem"], first["sd"]
        if minus:  # other people took that condition
            second = self.table.loc[measure, minus]
            value, error = value - second["mean"], hypot(error, second["sem"])
            sd = hypot(sd, second["sd"]) / 2**0.5
        fields = {"published": value, "published_error": error, "published_sd": sd}
        return {name: round(float(number), 4) for name, number in fields.items()}

    def finding(
        self, name: str, claim: str, measure: Any, rule: Rule, figure: str, **more: Any
    ) -> Finding:
        id, figure = f"{self.name}-{name}", f"{self.figures}-{figure}"
        return Finding(id, claim, "people", self.citation, measure, rule, figure=figure, **more)

    def near(
        self,
        name: str,
        claim: str,
        measure: Any,
        figure: str,
        published: Mapping[str, float],
        tolerance: float | None = None,
        **more: Any,
    ) -> Finding:
        """A measure is within a tolerance of people's value, by default their `margin`."""
        rule = within(tolerance or margin(published["published_error"]), of=published["published"])
        return self.finding(name, claim, measure, rule, figure, **published, **more)

    def lead(self, better: str, worse: str, claim: str, rule: Rule, **more: Any) -> Finding:
        """One condition beats another at test."""
        return self.finding(
            f"{better}-beats-{worse}",
            claim,
            FinalAccuracy(better, minus=worse),
            rule,
            "accuracy",
            requires=[learns(better)],
            derived=True,
            **self.published("test_accuracy", better, worse),
            **more,
        )

    def level(self, condition: str, tolerance: float | None = None, **more: Any) -> Finding:
        return self.near(
            f"{condition}-accuracy",
            f"Test accuracy after the {condition} curriculum is near people's.",
            FinalAccuracy(condition),
            "accuracy",
            self.published("test_accuracy", condition),
            tolerance,
            **more,
        )

    def spread(self, condition: str, note: str = "") -> Finding:
        return self.near(
            f"{condition}-spread",
            f"After the {condition} curriculum, the SD of test accuracy between participants is "
            "near people's.",
            lambda data: spread(data, condition),
            "spread",
            self.published("test_spread", condition),
            note=f"Models are scored by their sampled choices, as people are. {note}".strip(),
        )

    def whole_curve(self, condition: str, note: str = "") -> Finding:
        """The root-mean-square gap between two mean learning curves is small."""
        people = self.curves()[condition]
        error, sd = np.sqrt((people[["sem", "sd"]] ** 2).mean())
        target = people["mean"].to_numpy()

        def gap(table: np.ndarray) -> float:
            means = np.nansum(table, axis=0) / np.isfinite(table).sum(axis=0)
            return np.sqrt(np.mean((means - target) ** 2))

        def measure(data: Trials) -> Estimate:
            table = self.curve(data, condition).reindex(columns=people.index)
            if table.isna().all().any():
                raise Missing("The trials do not cover the whole session.")
            return bootstrap(gap, table).clipped()

        return self.finding(
            f"{condition}-curve",
            f"The learning curve of the {condition} curriculum is near people's (root-mean-square "
            "difference in accuracy).",
            measure,
            below(margin(error)),
            "learning",
            published=0.0,
            published_sd=round(float(sd), 4),
            note=f"The curve has {len(people)} bins. {note}".strip(),
        )

    def draw_curves(
        self, runs: Runs, xlabel: str, lengths: Callable[[Trials, str], pd.Series]
    ) -> matplotlib.figure.Figure:
        """Draw a point in the middle of each bin. Sessions' `lengths` may cut the last short."""

        def rows(data: Trials, condition: str) -> pd.DataFrame:
            table = self.curve(data, condition).rename_axis(columns="start")
            table = table.melt(value_name="score", ignore_index=False)
            ends = np.minimum(table["start"] + self.bin_width, lengths(data, condition).max())
            return table.assign(middle=(table["start"] + ends) / 2)

        series = tabulate(rows, runs)
        middle = self.bin_width / 2
        people = {name: each.set_axis(each.index + middle) for name, each in self.curves().items()}
        marks = {c: boundaries(runs[label], c) for label in series for c in series[label]}
        return plot.curve_chart(series, "middle", xlabel, people, boundaries=marks)

    def draw_spread(self, runs: Runs) -> matplotlib.figure.Figure:
        ylabel = "Standard deviation of test accuracy"
        return plot.bar_chart(tabulate(spread, runs), ylabel, self.estimates("test_spread"), 0)


def boundaries(data: Trials, condition: str) -> list[int]:
    """Return the trials at which the blocks end, or only the last if the blocks are many."""
    paradigm = paradigm_of(data, {**data.options, "condition": condition})
    if not isinstance(paradigm, CurriculumParadigm) or data.record["schedule"]:
        return []
    ends = np.cumsum([count for _, count in paradigm.blocks()]).tolist()
    return ends if len(ends) <= _MOST_BOUNDARIES else ends[-1:]
