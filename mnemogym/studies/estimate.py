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
    """Raised when the data lack what a measure or figure needs. The message says what."""


class NotPlayed(Missing):
    """A measure of a paper needs one of its runs that was left out."""

    def __init__(self, name: str):
        super().__init__(f"The run {name} was not played.")


@dataclass(frozen=True)
class Estimate:
    """A value with its standard error and 95% confidence interval.

    Attributes:
        value: The point estimate.
        error: The standard error; None if there is only one unit.
        interval: The 95% confidence interval; None if there is only one unit.
        n: The number of independent units: participants, or trained models.
        individuals: For a mean, the values of the first 100 units, which figures show as dots.
    """

    value: float
    error: float | None
    interval: tuple[float, float] | None
    n: int
    individuals: tuple[float, ...] = field(default=(), repr=False, compare=False)

    @classmethod
    def from_error(cls, value: float, error: float, n: int, freedom: float | None = None) -> Self:
        """Create an estimate with a t interval, on `freedom` degrees of freedom or else n - 1."""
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
        """For human data, drop an interval of zero width: only a model can be noiseless."""
        return replace(self, error=None, interval=None) if people and self.has_no_spread else self

    def clipped(self, low: float = 0.0, high: float = 1.0) -> Self:
        """Clip the interval to the range that the measure can take."""
        if self.interval is None:
            return self
        return replace(self, interval=(max(self.interval[0], low), min(self.interval[1], high)))


def mean(sample: pd.Series) -> Estimate:
    """Return the mean over units, with its t interval.

    `sample` is indexed by unit: a participant, or a trained model. Rows of the same unit are
    averaged first.
    """
    values = by_unit(sample)
    estimate = Estimate.from_error(values.mean(), values.sem(), len(values))
    return replace(estimate, individuals=tuple(values.iloc[:MOST_INDIVIDUALS].tolist()))


def proportion(sample: pd.Series, people: bool = False) -> Estimate:
    """Return the mean over units of a proportion such as accuracy, with its interval in [0, 1].

    If `people` is true and all units have the same value, the t interval would have no width. The
    interval then uses the Clopper-Pearson bound on the fraction of the population who could differ
    without appearing in a sample of this size.
    """
    estimate = mean(sample)
    if people and estimate.has_no_spread:
        value, missed = estimate.value, 1 - 0.025 ** (1 / estimate.n)  # Clopper and Pearson's bound
        return replace(estimate, interval=(value * (1 - missed), value + (1 - value) * missed))
    return estimate.clipped()


def difference(first: pd.Series, second: pd.Series) -> Estimate:
    """Return the mean of `first` minus the mean of `second`, with its 95% interval.

    Both are indexed by unit. The comparison is paired for units that appear in both.
    """
    first, second = by_unit(first), by_unit(second)
    if first.index.equals(second.index):
        return mean(first - second)
    return bootstrap(lambda a, b: a.mean() - b.mean(), first, second)


def bootstrap(statistic: Callable[..., Any], *samples: pd.Series | pd.DataFrame) -> Estimate:
    """Estimate any statistic of some samples, with a bootstrap interval over units.

    Each sample is indexed by unit. `statistic` gets one array per sample, with one row per unit. A
    unit that appears in several samples is resampled in all of them together, which keeps the
    pairing. The interval is a t interval on the bootstrap standard error, because percentile
    intervals are too narrow with few units.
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
