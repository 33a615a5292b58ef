"""The best temperature and lapse for answers that a model has already given.

With the choices forced, neither changes what a model learns, so neither needs a replay.
"""

from collections.abc import Sequence

import numpy as np
from scipy.optimize import minimize
from scipy.special import logit

from mnemogym.fitting.likelihood import SMALLEST
from mnemogym.interface import Array

Bounds = tuple[float, float]


def log_odds(p: Array) -> Array:
    return logit(np.clip(p, 1e-16, 1 - 1e-16))


class ChoiceRule:
    """P(action 1) = lapse / 2 + (1 - lapse) * sigmoid(value / temperature).

    Args:
        responses: Those of each session.
        temperature: Its bounds, which are equal if it is fixed.
        lapse: Likewise.
    """

    def __init__(self, responses: Sequence[Array], temperature: Bounds, lapse: Bounds):
        self.sizes = np.array([len(each) for each in responses])
        self.starts = self.sizes.cumsum() - self.sizes
        joined = np.concatenate(responses)
        # Turning each value towards its response leaves one logarithm to take for a choice.
        self.side = np.where(joined < 0.5, -1.0, 1.0)
        self.against = np.minimum(joined, 1 - joined)  # above 0 only for ratings
        self.bounds = np.array([np.log(temperature), lapse])

    def best(self, values: Sequence[Array]) -> tuple[float, float, float]:
        """Return the highest log-likelihood with its temperature and lapse.

        `values` has an array of (draws, responses) for each session.
        """
        halves = np.hstack(values) * (self.side / 2)
        start = np.clip([np.log(np.abs(halves).mean() + SMALLEST), 0.1], *self.bounds.T)
        found = minimize(
            self._loss,
            start,
            (halves,),
            "L-BFGS-B",
            jac=True,
            bounds=self.bounds,
            options={"ftol": 1e-7},
        )
        return float(-found.fun * len(self.side)), float(np.exp(found.x[0])), float(found.x[1])

    def _loss(self, point: Array, halves: Array) -> tuple[float, Array]:
        """Return minus the log-likelihood of a response on average, and its gradient."""
        log_temperature, lapse = point
        scaled = halves * np.exp(-log_temperature)
        lean = np.tanh(scaled)
        p = np.maximum(0.5 + (1 - lapse) / 2 * lean, SMALLEST)
        logs, slope = np.log(p), 1 / p
        if self.against.any():
            other = np.maximum(1 - p, SMALLEST)
            logs += self.against * (np.log(other) - logs)
            slope -= self.against * (1 / other + slope)
        terms = logs, slope * (1 - lean * lean) * scaled, slope * lean
        sums, *slopes = (np.add.reduceat(term, self.starts, axis=1) for term in terms)
        top = sums.max(axis=0)
        weights = np.exp(sums - top)
        total = (top + np.log(weights.mean(axis=0))).sum()
        weights /= weights.sum(axis=0)
        gradient = np.array(
            [(1 - lapse) * (weights * slopes[0]).sum(), (weights * slopes[1]).sum()]
        )
        return -total / len(self.side), gradient / 2 / len(self.side)
