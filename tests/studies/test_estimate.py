import numpy as np
import pandas as pd
import pytest
from scipy import stats

from mnemogym.studies.estimate import (
    Estimate,
    Missing,
    bootstrap,
    difference,
    mean,
    without_intervals,
)
from mnemogym.studies.finding import above, below, within

RNG = np.random.default_rng(0)
FIRST = pd.Series(RNG.normal(1, 1, 30))
SECOND = FIRST + RNG.normal(0, 0.2, 30)


def test_a_mean_has_the_t_interval_over_units_not_rows():
    repeated = pd.concat([FIRST] * 50)
    expected = stats.ttest_1samp(FIRST, 0).confidence_interval()
    assert mean(repeated).interval == pytest.approx(tuple(expected))
    assert mean(repeated).n == 30


def test_shared_units_are_paired():
    expected = stats.ttest_rel(FIRST, SECOND).confidence_interval()
    assert difference(FIRST, SECOND).interval == pytest.approx(tuple(expected))
    resampled = bootstrap(lambda a, b: a.mean() - b.mean(), FIRST, SECOND)
    assert resampled.error == pytest.approx((FIRST - SECOND).sem(), rel=0.08)


def test_separate_units_are_not():
    apart = difference(FIRST, SECOND.set_axis(range(100, 130)))
    assert apart.error == pytest.approx(np.hypot(FIRST.sem(), SECOND.sem()), rel=0.08)
    assert apart.n == 60


def test_one_unit_gives_no_interval_and_none_gives_no_estimate():
    assert above(0).verdict(mean(pd.Series([5.0, 6.0], index=[0, 0]))) == "undecided"
    with pytest.raises(Missing):
        mean(pd.Series([np.nan]))


@pytest.mark.parametrize(
    ("rule", "interval", "verdict"),
    [
        (above(0.05), (0.06, 0.3), "holds"),
        (above(0.05), (0.009, 0.011), "fails"),  # real, but trivial
        (above(0.05), (0.01, 0.3), "undecided"),
        (below(-0.1), (-0.3, -0.2), "holds"),
        (within(0.1), (-0.05, 0.05), "holds"),
        (within(0.1), (-0.5, 0.5), "undecided"),  # too wide to show that there is no effect
        (within(0.1, of=0.9), (0.5, 0.79), "fails"),
    ],
)
def test_verdicts(rule, interval, verdict):
    assert rule.verdict(Estimate(sum(interval) / 2, 0.1, interval, 10)) == verdict


def test_the_bootstrap_takes_its_degrees_of_freedom_from_the_smallest_group():
    estimate = difference(FIRST.iloc[:3], SECOND.set_axis(range(100, 130)))
    low, high = estimate.interval
    assert (high - low) / 2 / estimate.error == pytest.approx(4.303, abs=1e-3)  # t with 2, by table
    assert estimate.error == pytest.approx(np.hypot(FIRST.iloc[:3].sem(), SECOND.sem()), rel=0.1)


def test_intervals_cover_the_truth_about_95_times_in_100(monkeypatch):
    monkeypatch.setattr("mnemogym.studies.estimate.RESAMPLES", 60)
    rng, covered = np.random.default_rng(1), []
    for _ in range(300):
        few, many = pd.Series(rng.normal(1, 2, 4)), pd.Series(rng.normal(0, 1, 12), range(10, 22))
        intervals = (mean(few).interval, difference(few, many).interval)
        covered.append([low < 1 < high for low, high in intervals])
    assert np.mean(covered, axis=0) == pytest.approx([0.95, 0.95], abs=0.03)


def test_a_search_can_skip_the_resampling():
    with without_intervals():
        estimate = bootstrap(np.median, FIRST)
    assert (estimate.value, estimate.interval) == (FIRST.median(), None)
    assert bootstrap(np.median, FIRST).interval
