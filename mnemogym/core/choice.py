"""The choice rule: it applies a temperature and a lapse rate to a model's action probabilities.

P = lapse / N + (1 - lapse) * softmax(log(answer) / temperature), for N options on the last axis.
"""

import numpy as np

from mnemogym.agents.choice import choose, leads_of
from mnemogym.interface import Array


def softmax(log_odds: Array, temperature: Array | float) -> Array:
    """Return action probabilities, from the log-odds of actions 1, 2, ... against action 0."""
    *leading, others = log_odds.shape
    each = np.broadcast_to(temperature, leading).ravel()
    return choose(log_odds.reshape(-1, others), each).reshape(*leading, -1)


def with_lapse(p: Array, lapse: Array | float) -> Array:
    return p + np.asarray(lapse)[..., None] * (1 / p.shape[-1] - p)


def log_odds(p: Array) -> Array:
    """Return the log-odds of actions 1, 2, ... against action 0, clipped to be finite."""
    return leads_of(np.log(normalised(np.clip(p, 1e-16, 1 - 1e-16))))


def normalised(answer: Array) -> Array:
    """Return probabilities that sum to 1. With two options, keep P(1), which tables store."""
    if answer.shape[-1] > 2:
        return answer / answer.sum(axis=-1, keepdims=True)
    second = np.minimum(answer[..., 1], 1.0)
    return np.stack([1 - second, second], axis=-1)
