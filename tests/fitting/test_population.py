"""The population's estimator, on normal likelihoods whose answers are known in closed form."""

import numpy as np
import pytest
from scipy.stats import norm, t

from mnemogym.fitting.population import MIXED, SETTLED, Prior, estimate

FLAT = Prior(np.zeros(2), np.ones(2))


def fitted(seen, noise, predictors=None, prior=FLAT, seed=0, **more):
    """Fit people of whose settings one measurement each is known."""

    def likelihood(people, points):
        return norm.logpdf(seen[people, None], points, noise).sum(axis=2)

    predictors = np.ones((len(seen), 1)) if predictors is None else predictors
    more = {"draws": 32, "rounds": 20} | more
    return estimate(likelihood, predictors, prior, np.random.default_rng(seed), **more)


def measured(people, noise, seed=0):
    rng = np.random.default_rng(seed)
    return rng.normal([0.5, -1], [0.6, 0.3], (people, 2)) + rng.normal(0, noise, (people, 2))


def test_a_normal_population_of_normal_measurements_has_its_closed_form():
    noise = np.array([0.4, 0.05])
    seen = measured(300, noise)
    found = fitted(seen, noise, fitted=np.arange(300) < 200)
    mean, total = seen[:200].mean(axis=0), seen[:200].var(axis=0)
    means = found.populations.coefficients[:, 0]
    assert means.mean(axis=0) == pytest.approx(mean, abs=0.015)
    assert means.std(axis=0) == pytest.approx(np.sqrt(total / 200), rel=0.15)
    spread = found.populations.spread.mean(axis=0)
    assert spread == pytest.approx(np.sqrt(total - noise**2), rel=0.05)

    reliability = 1 - noise**2 / total
    shrunk, sd = mean + reliability * (seen - mean), np.sqrt(reliability) * noise
    assert np.abs((found.people.mean - shrunk) / sd).mean() < 0.12
    widths = (found.people.high - found.people.low).mean(axis=0)
    assert widths == pytest.approx(2 * 1.96 * sd, rel=0.05)
    missed = found.people.evidence - norm.logpdf(seen, mean, np.sqrt(total)).sum(axis=1)
    assert abs(missed[200:].mean()) < 0.04 and missed[200:].std() < 0.15
    assert (found.drift < SETTLED).all() and (found.r_hat < MIXED).all()


def test_few_people_leave_the_mean_as_unsure_as_a_t_interval_does():
    seen = measured(16, 0.01)
    means = fitted(seen, 0.01).populations.coefficients[:, 0]
    widths = np.ptp(np.quantile(means, (0.025, 0.975), axis=0), axis=0)
    assert widths == pytest.approx(2 * t.ppf(0.975, 15) * seen.std(axis=0, ddof=1) / 4, rel=0.15)


def test_a_predictor_shifts_the_mean_as_in_a_regression():
    x = np.column_stack([np.ones(100), np.linspace(-1.7, 1.7, 100)])
    seen = measured(100, 0.3) + x[:, 1:] * [0.4, 0]
    slopes = fitted(seen, 0.3, x).populations.coefficients[:, 1]
    by_least_squares, residuals, *_ = np.linalg.lstsq(x, seen)
    assert slopes.mean(axis=0) == pytest.approx(by_least_squares[1], abs=0.02)
    errors = np.sqrt(residuals / 98 / (x[:, 1] ** 2).sum())
    assert slopes.std(axis=0) == pytest.approx(errors, rel=0.15)


def test_a_prior_is_weighed_against_the_data_by_its_precision():
    seen = measured(100, 0.1)
    error = seen[:, 0].std() / 10
    prior = Prior(np.array([seen[:, 0].mean() + 2 * error, 0]), np.array([error, 1]))
    means = fitted(seen, 0.1, prior=prior).populations.coefficients[:, 0, 0]
    assert (means.mean() - seen[:, 0].mean()) / error == pytest.approx(1, abs=0.2)


def test_a_fold_is_scored_under_a_population_that_never_saw_it():
    seen = measured(60, 0.1)
    seen[:30, 0] += 1
    found = fitted(seen, 0.1, folds=[np.arange(30)], extra_draws=256)
    rest = seen[30:]
    expected = t.logpdf(seen[:30], 29, rest.mean(axis=0), rest.std(axis=0, ddof=1) * 1.016)
    assert found.folds[0].evidence.mean() == pytest.approx(expected.sum(axis=1).mean(), abs=0.25)
    assert found.people.evidence[:30].mean() > found.folds[0].evidence.mean() + 0.5


def test_too_few_rounds_do_not_count_as_converged():
    assert (fitted(measured(50, 0.001), 0.001, rounds=4).drift > SETTLED).any()


def test_a_population_that_rests_on_few_effective_draws_says_so():
    rng = np.random.default_rng(0)

    def noise(people, points):
        return rng.normal(0, 10, points.shape[:2])

    assert estimate(noise, np.ones((10, 1)), FLAT, rng, draws=16, rounds=4).thin


def test_draws_are_added_only_where_a_noisy_likelihood_leaves_few_effective():
    seen, rng = measured(20, 0.3), np.random.default_rng(0)

    def likelihood(people, points):
        # The factor has mean 1, as a stochastic model's likelihood has around its true value.
        factor = np.where(people[:, None] < 5, 4.0 * (rng.random(points.shape[:2]) < 0.25), 1)
        with np.errstate(divide="ignore"):
            return norm.logpdf(seen[people, None], points, 0.3).sum(axis=2) + np.log(factor)

    found = estimate(likelihood, np.ones((20, 1)), FLAT, rng, draws=32, rounds=10, extra_draws=2048)
    assert found.people.draws[:5].min() > found.people.draws[5:].max() and not found.thin
    assert found.people.evidence == pytest.approx(fitted(seen, 0.3).people.evidence, abs=0.45)
