"""The choice rule, which turns a model's answer into the probabilities of a participant's actions.

P = lapse / N + (1 - lapse) * softmax(log(answer) / temperature), for N options on the last axis.
"""

import numpy as np

from mnemogym.agents.choice import choose, leads_of
from mnemogym.interface import Array


def softmax(log_odds: Array, temperature: Array | float) -> Array:
    """Return the probabilities of all actions, given each later one's log-odds against action 0."""
    *leading, others = log_odds.shape
    each = np.broadcast_to(temperature, leading).ravel()
    return choose(log_odds.reshape(-1, others), each).reshape(*leading, -1)


def with_lapse(p: Array, lapse: Array | float) -> Array:
    return p + np.asarray(lapse)[..., None] * (1 / p.shape[-1] - p)


def log_odds(p: Array) -> Array:
    """Return the log-odds of each later action against action 0. They are finite."""
    return leads_of(np.log(normalised(np.clip(p, 1e-16, 1 - 1e-16))))


def normalised(answer: Array) -> Array:
    """Return probabilities that sum to 1. Of two, the second decides, as tables store only it."""
    if answer.shape[-1] > 2:
        return answer / answer.sum(axis=-1, keepdims=True)
    second = np.minimum(answer[..., 1], 1.0)
    return np.stack([1 - second, second], axis=-1)
