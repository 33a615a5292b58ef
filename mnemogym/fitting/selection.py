"""Random-effects model selection: people may differ in which model explains them.

The frequencies are those of Stephan, Penny, Daunizeau, Moran & Friston (2009), and the protection
against differences that arise by accident is that of Rigoux, Stephan, Friston & Daunizeau (2014).
"""

from typing import NamedTuple

import numpy as np
from scipy.integrate import quad
from scipy.special import digamma, expit, gammainc, gammaincinv, gammaln, logsumexp, softmax

from mnemogym.interface import Array

_MOST_ITERATIONS, _TOLERANCE = 10_000, 1e-8


class Selection(NamedTuple):
    """The result, with an entry for each model.

    Attributes:
        frequency: The expected share of the population that the model explains.
        exceedance: The probability that no other model is more frequent.
        protected: The same, allowing for the possibility that all are equally frequent.
        omnibus_risk: The probability of that possibility.
    """

    frequency: Array
    exceedance: Array
    protected: Array
    omnibus_risk: float


def select(evidence: Array) -> Selection:
    """Compare models by their log marginal likelihoods, shaped (people, models)."""
    models = evidence.shape[1]
    counts = np.ones(models)  # alpha, of a Dirichlet distribution that starts flat
    for _ in range(_MOST_ITERATIONS):
        before, counts = counts, 1 + softmax(evidence + digamma(counts), axis=1).sum(axis=0)
        if np.abs(counts - before).max() < _TOLERANCE:
            break
    log_shares = digamma(counts) - digamma(counts.sum())
    divergence = gammaln(counts.sum()) - gammaln(counts).sum() - gammaln(models)
    divergence += (counts - 1) @ log_shares
    free_energy = logsumexp(evidence + log_shares, axis=1).sum() - divergence
    if_equal = (logsumexp(evidence, axis=1) - np.log(models)).sum()
    risk = float(expit(if_equal - free_energy))
    exceedance = np.array([_exceedance(counts, model) for model in range(models)])
    exceedance /= exceedance.sum()
    protected = (1 - risk) * exceedance + risk / models
    return Selection(counts / counts.sum(), exceedance, protected, risk)


def _exceedance(counts: Array, model: int) -> float:
    """A Dirichlet's shares are independent gamma variables, divided by their sum."""
    others = np.delete(counts, model)

    def all_below(quantile: float) -> float:
        return gammainc(others, gammaincinv(counts[model], quantile)).prod()

    return quad(all_below, 0, 1, epsabs=1e-6, epsrel=1e-6)[0]
