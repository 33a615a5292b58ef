"""Estimates with 95% intervals, from samples that are indexed by their independent unit."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, field, replace
from typing import Any, Self

import numpy as np
import pandas as pd
from scipy.special import stdtrit

RESAMPLES = 1000
MOST_INDIVIDUALS = 100  # beyond this, the dots of a figure hide each other
_ROUNDING = 1e-12  # a standard error below this is none
_resampling = ContextVar("resampling", default=True)


class Missing(Exception):
    """A measure or figure does not apply. The message says what the data lack."""


class NotPlayed(Missing):
    """A measure of a paper needs one of its runs that was left out."""

    def __init__(self, name: str):
        super().__init__(f"The run {name} was not played.")


@dataclass(frozen=True)
class Estimate:
    """A value with its standard error and 95% interval. One unit gives neither.

    Attributes:
        n: The number of independent units behind it.
        individuals: For a mean, the values of its first hundred units, which figures show.
    """

    value: float
    error: float | None
    interval: tuple[float, float] | None
    n: int
    individuals: tuple[float, ...] = field(default=(), repr=False, compare=False)

    @classmethod
    def from_error(cls, value: float, error: float, n: int, freedom: float | None = None) -> Self:
        """Give a standard error its t interval, with n - 1 degrees of freedom unless told."""
        freedom = n - 1 if freedom is None else freedom
        if not np.isfinite(value):
            raise Missing("The measure is undefined on these trials.")
        if freedom < 1 or not np.isfinite(error):
            return cls(float(value), None, None, n)
        half = stdtrit(freedom, 0.975) * error
        return cls(float(value), float(error), (float(value - half), float(value + half)), n)

    @property
    def sd(self) -> float | None:
        """For a mean, the standard deviation between its units."""
        return None if self.error is None else self.error * self.n**0.5

    @property
    def has_no_spread(self) -> bool:
        """Whether the interval is a single point, because all units agree."""
        return self.interval is not None and self.interval[1] - self.interval[0] < _ROUNDING

    def of(self, people: bool) -> Self:
        """Drop an interval of no width if it is people's. Only a model can be without noise."""
        return replace(self, error=None, interval=None) if people and self.has_no_spread else self

    def clipped(self, low: float = 0.0, high: float = 1.0) -> Self:
        """Cut the interval to the values that the measure can take."""
        if self.interval is None:
            return self
        return replace(self, interval=(max(self.interval[0], low), min(self.interval[1], high)))


def mean(sample: pd.Series) -> Estimate:
    """Return the mean over units. Rows that share a unit are averaged first."""
    values = by_unit(sample)
    estimate = Estimate.from_error(values.mean(), values.sem(), len(values))
    return replace(estimate, individuals=tuple(values.iloc[:MOST_INDIVIDUALS].tolist()))


def proportion(sample: pd.Series, people: bool = False) -> Estimate:
    """Return the mean of accuracies or other proportions, with an interval within 0 to 1.

    If the units are `people` and all have one value, their spread is unknown. The interval then
    allows for the share of others, of any value, whom so small a sample could have missed.
    """
    estimate = mean(sample)
    if people and estimate.has_no_spread:
        value, missed = estimate.value, 1 - 0.025 ** (1 / estimate.n)  # Clopper and Pearson's bound
        return replace(estimate, interval=(value * (1 - missed), value + (1 - value) * missed))
    return estimate.clipped()


def difference(first: pd.Series, second: pd.Series) -> Estimate:
    """Return the mean of `first` minus that of `second`, paired where they share units."""
    first, second = by_unit(first), by_unit(second)
    if first.index.equals(second.index):
        return mean(first - second)
    return bootstrap(lambda a, b: a.mean() - b.mean(), first, second)


def bootstrap(statistic: Callable[..., Any], *samples: pd.Series | pd.DataFrame) -> Estimate:
    """Estimate a statistic that takes one array for each sample, with a row for each unit.

    A unit in several samples is redrawn in all of them together. The interval is a t interval on
    the bootstrap's standard error, because percentiles are too narrow with few units.
    """
    tables = [by_unit(sample) for sample in samples]
    arrays = [table.to_numpy(float) for table in tables]
    units = pd.Index(np.concatenate([table.index for table in tables])).unique()
    with np.errstate(all="ignore"):
        value, smallest = statistic(*arrays), min(map(len, arrays))
    if not _resampling.get():
        return Estimate.from_error(value, np.nan, len(units))
    rows = np.stack([table.index.get_indexer(units) for table in tables])  # -1 where absent
    _, stratum = np.unique(rows >= 0, axis=1, return_inverse=True)
    strata = [np.flatnonzero(stratum.ravel() == each) for each in np.unique(stratum)]
    rng = np.random.default_rng(0)
    draws = np.empty(RESAMPLES)
    with np.errstate(all="ignore"):
        for i in range(RESAMPLES):
            drawn = rows[:, np.concatenate([s[rng.integers(len(s), size=len(s))] for s in strata])]
            draws[i] = statistic(*(a[r[r >= 0]] for a, r in zip(arrays, drawn, strict=True)))
        error = draws.std(ddof=1) * np.sqrt(smallest / max(smallest - 1, 1))
    return Estimate.from_error(value, error, len(units), smallest - 1)


@contextmanager
def without_intervals() -> Iterator[None]:
    """Let `bootstrap` return its value alone, for a search that measures many candidates."""
    token = _resampling.set(False)
    try:
        yield
    finally:
        _resampling.reset(token)


def by_unit(sample: Any) -> Any:
    """Return one row for each unit that has a value."""
    values = sample.groupby(level=0).mean().dropna(how="all")
    if values.empty:
        raise Missing("No participant has the trials that it needs.")
    return values
