"""From a graded decision value to the probabilities of the two actions."""

import numpy as np

from mnemogym.interface import Array


def choose(value: Array, temperature: Array | float) -> Array:
    """Return (participants, 2) probabilities, given how much each favours action 1.

    The rule is logistic. Temperature 0 is the hard rule, which splits a tie evenly.
    """
    with np.errstate(divide="ignore", invalid="ignore", over="ignore"):
        scaled = np.where(value == 0, 0.0, np.asarray(value, np.float64) / temperature)
    probabilities = np.empty((len(scaled), 2))
    probabilities[:, 1] = 0.5 + 0.5 * np.tanh(scaled / 2)
    probabilities[:, 0] = 1 - probabilities[:, 1]
    return probabilities
