import numpy as np
import pytest

from mnemogym.fitting import search


@pytest.mark.parametrize("seed", range(5))
def test_a_search_that_steps_over_the_peak_beside_its_start_comes_back(seed):
    def score(points):
        peak = 30 - 500 * np.linalg.norm(np.subtract(points, [0.23, 0.2]), axis=1)
        hill = 10 - 10 * np.linalg.norm(np.subtract(points, 0.9), axis=1)
        return np.maximum(peak, hill)[:, None].tolist()

    start, rng = [np.array([0.21, 0.2])], np.random.default_rng(seed)
    point, *_ = search.maximise(score, start, rng, 0.2, None, 100, 0.02, print)
    assert point == pytest.approx([0.23, 0.2], abs=0.005)


def test_slopes_stay_inside_the_cube_and_skip_what_has_no_value():
    def function(points):
        assert np.min(points) >= 0 and np.max(points) <= 1
        return [None if z > 0.5 else np.array([3 * x - y, np.nan]) for x, y, z in points]

    slopes = search.differences(function, np.array([0.2, 1.0, 0.5]), 0.1, 2)
    np.testing.assert_allclose(slopes, [[3, 0], [-1, 0], [0, 0]])


def climbed(steps, error=0.0, peak=0.8):
    """Maximise -50 |x - peak|² - 50 (x0 + x1 - 1)² over 20 settings, given slopes with an error."""
    rng, scores = np.random.default_rng(0), []

    def cost(estimates):
        return 50 * (estimates[0] - 1) ** 2

    def score(x):
        scores.append(-50 * ((x - peak) ** 2).sum() - cost([x[0] + x[1]]))
        return scores[-1], np.array([x[0] + x[1]])

    def slopes(x, step):
        jacobian = (np.arange(20) < 2)[:, None] + error * rng.standard_normal((20, 1))
        return search.Slopes(-100 * (x - peak), 100 * np.eye(20), jacobian)

    point, gain = search.climb(score, slopes, cost, np.full(20, 0.1), 0.2, steps, 1e-4, print)
    assert score(point)[0] == max(scores)
    return point, gain


def test_newton_steps_reach_the_best_trade_between_likelihood_and_penalty():
    point, gain = climbed(10)
    assert point == pytest.approx([0.6] * 2 + [0.8] * 18, abs=0.002)  # (x - 0.8) + (2x - 1) = 0
    assert gain == 0 and climbed(1)[1] > 1


def test_newton_steps_keep_only_gains_and_stay_inside_the_bounds():
    point, _ = climbed(10, error=0.3, peak=1.4)
    assert point == pytest.approx([0.8] * 2 + [1] * 18, abs=0.1) and point.max() <= 1
