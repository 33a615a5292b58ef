"""From a model's decision values to the probabilities of the actions, and from those to one."""

import numpy as np

from mnemogym.interface import Array


def choose(value: Array, temperature: Array | float) -> Array:
    """Return the softmax probabilities of N actions, with shape (participants, N).

    Args:
        value: For each participant, the value of action 1 minus that of action 0. With more than
            two options, its shape is (participants, N - 1): each later action's value minus that
            of action 0.
        temperature: One number, or one per participant. At 0 the choice is greedy, and tied
            actions are equally probable.
    """
    leads = np.asarray(value, np.float64).reshape(len(value), -1)
    if leads.shape[1] == 1:  # the logistic function is the same rule, in half the time
        probabilities = np.empty((len(leads), 2))
        probabilities[:, 1] = 0.5 + 0.5 * np.tanh(_scaled(leads[:, 0], temperature) / 2)
        probabilities[:, 0] = 1 - probabilities[:, 1]
        return probabilities
    values = np.column_stack([np.zeros(len(leads)), leads])
    below_best = values - values.max(axis=1, keepdims=True)
    weights = np.exp(_scaled(below_best, np.reshape(temperature, (-1, 1))))
    return weights / weights.sum(axis=1, keepdims=True)


def leads_of(values: Array) -> Array:
    """Return what `choose` takes, given the value of every action along the last axis."""
    return values[..., 1:] - values[..., :1]


def draw(probabilities: Array, uniform: Array) -> Array:
    """Return the actions that uniform draws pick: the number of tail sums that exceed each."""
    tail = probabilities[..., -1]  # on so short an axis, a loop is faster than `cumsum`
    actions = (uniform < tail).astype(np.int64)
    for action in range(probabilities.shape[-1] - 2, 0, -1):
        tail = tail + probabilities[..., action]
        actions += uniform < tail
    return actions


def _scaled(value: Array, temperature: Array | float) -> Array:
    with np.errstate(divide="ignore", invalid="ignore", over="ignore"):
        return np.where(value == 0, 0.0, value / temperature)
