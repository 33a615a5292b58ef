"""Latent causes: the posterior over them, and the schema that each has learnt."""

import math

import numpy as np

from mnemogym.interface import Array
from mnemogym.jit import kernel, subroutine

SLOTS = 9  # eight causes, and a blank slot that stands for a new one
NOW, LAGGING = range(2)  # the two beliefs
_LEAST_BELIEF = 1e-100  # so that no evidence rules a cause out for good
_NEGLIGIBLE = 1e-9  # a belief that adds nothing to a prediction

# The first `used` slots are in play. `steps` have been learnt from.
_TALLY = np.dtype([("used", "i8"), ("blank", "i8"), ("steps", "i8"), ("likeliest", "i8")])


class Causes:
    """Each participant's causes."""

    def __init__(self, settings: Array, stimulus: int, cue: int, item: int):
        members = len(settings)
        self.settings = settings
        self.tally = np.zeros(members, _TALLY)
        self.tally["used"] = 1
        self.beliefs = np.zeros((members, 2, SLOTS))  # b and b̄
        self.beliefs[:, :, 0] = 1
        self.counts = np.zeros((members, SLOTS))  # n
        self.last_learnt = np.zeros((members, SLOTS), np.int64)
        self.seen = np.zeros((members, SLOTS + 1, stimulus))  # U of each slot, then of all
        self.weights = np.zeros((members, SLOTS, cue, item))  # W
        self.variances = np.tile(settings["prior"][:, None, None], (1, SLOTS, cue))  # P

    def observe(self, start: Array, scaled: Array) -> None:
        """Let the cause change where an event starts, and weigh the causes by the stimulus."""
        _observe(self.settings, start, scaled, self.tally, self.beliefs, self.counts, self.seen)

    def predict(self, cues: Array) -> Array:
        """Return Σ b a W under each belief, given (members, 1 or 2, cue size) salient cues."""
        return _predict(cues, self.tally, self.beliefs, self.weights)

    def weigh(self, who: Array, cue: Array, outcome: Array) -> None:
        """Weigh the causes by how well their schemas predicted an outcome."""
        state = self.tally, self.beliefs, self.weights, self.variances
        _weigh(self.settings, who, cue, outcome, *state)

    def learn(self, who: Array, scaled: Array, cue: Array, outcome: Array) -> None:
        """Teach the likeliest cause, and no other."""
        schemas = self.weights, self.variances
        _teach(self.settings, who, cue, outcome, self.tally, *schemas)
        history = self.counts, self.last_learnt, self.seen
        _count(self.settings, who, scaled, self.tally, self.beliefs, *history, *schemas)

    def follow(self) -> None:
        """Move the lagging belief towards the present one (Eq. 4)."""
        _follow(self.settings, self.tally, self.beliefs)


@subroutine
def _reweigh(beliefs: Array, n: int, evidence: Array, used: int) -> int:
    """Apply Bayes' rule, given log evidence, and return the likeliest slot. 0 stays 0."""
    top, total, likeliest = -np.inf, 0.0, 0
    for k in range(used):
        if beliefs[n, NOW, k] > 0:
            top = max(top, evidence[k])
    for k in range(used):
        if beliefs[n, NOW, k] > 0:
            beliefs[n, NOW, k] *= math.exp(max(evidence[k] - top, -400.0))
            total += beliefs[n, NOW, k]
    for k in range(used):
        if beliefs[n, NOW, k] > 0:
            beliefs[n, NOW, k] = max(beliefs[n, NOW, k] / total, _LEAST_BELIEF)
        if beliefs[n, NOW, k] > beliefs[n, NOW, likeliest]:
            likeliest = k
    return likeliest


@kernel
def _observe(
    settings: Array,
    start: Array,
    u: Array,
    tally: Array,
    beliefs: Array,
    counts: Array,
    seen: Array,
) -> None:
    evidence, average = np.zeros(SLOTS), np.empty(u.shape[1])
    for n in range(len(u)):
        p, own = settings[n], tally[n]
        if start[n] and own.steps:  # Eq. 1: a sticky Chinese restaurant process
            beliefs[n, NOW, own.blank] = 0.0
            total = p.fresh
            for k in range(own.used):
                total += counts[n, k]
            for k in range(own.used):
                share = (p.fresh if k == own.blank else counts[n, k]) / total
                kept = max(beliefs[n, NOW, k], _LEAST_BELIEF) if counts[n, k] else 0.0
                beliefs[n, NOW, k] = (1 - p.switch) * kept + p.switch * share
        for i in range(len(average)):
            average[i] = (seen[n, SLOTS, i] + 1) / (own.steps + 2)
        for k in range(own.used):  # Eq. 2: each entry is a coin, whose bias the cause has learnt
            logs, product, scale = 0.0, 1.0, 1 / (counts[n, k] + p.cue_prior)
            for i in range(len(average) if beliefs[n, NOW, k] else 0):
                bias = (seen[n, k, i] + p.cue_prior * average[i]) * scale
                product *= u[n, i] * bias + (1 - u[n, i]) * (1 - bias)
                if product < 1e-200:  # logarithms are slow, so take as few as will do
                    logs, product = logs + math.log(product), 1.0
            evidence[k] = p.cue_weight * (logs + math.log(product))
        own.likeliest = _reweigh(beliefs, n, evidence, own.used)


@kernel
def _predict(cues: Array, tally: Array, beliefs: Array, weights: Array) -> Array:
    members, chains, size = cues.shape
    predicted = np.zeros((members, 2, weights.shape[3]))
    for n in range(members):
        for b in range(2):
            for k in range(tally[n].used):
                belief = beliefs[n, b, k]
                if belief < _NEGLIGIBLE or k == tally[n].blank:
                    continue
                for i in range(size):
                    share = belief * cues[n, b % chains, i]
                    if share != 0:
                        for j in range(weights.shape[3]):
                            predicted[n, b, j] += share * weights[n, k, i, j]
    return predicted


@subroutine
def _error(
    a: Array, y: Array, weights: Array, variances: Array, n: int, k: int, error: Array
) -> tuple[float, float]:
    """Put E = y - a W in `error`, and return |E|² with S, the variance of the prediction."""
    variance, squared = 1.0, 0.0
    for j in range(len(error)):
        error[j] = y[n, j]
    for i in range(a.shape[1]):
        entry = a[n, i]
        if entry != 0:
            variance += variances[n, k, i] * entry**2
            for j in range(len(error)):
                error[j] -= entry * weights[n, k, i, j]
    for j in range(len(error)):
        squared += error[j] ** 2
    return squared, variance


@kernel
def _weigh(
    settings: Array,
    who: Array,
    a: Array,
    y: Array,
    tally: Array,
    beliefs: Array,
    weights: Array,
    variances: Array,
) -> None:
    evidence, error = np.zeros(SLOTS), np.empty(y.shape[1])
    for n in range(len(who)):
        p, own = settings[n], tally[n]
        if not who[n] or (own.used == 2 and not beliefs[n, NOW, own.blank]):  # a lone cause
            continue
        for k in range(own.used):  # Eq. 3
            squared, variance = _error(a, y, weights, variances, n, k, error)
            evidence[k] = -p.sensitivity * (math.log(variance) + squared / (p.noise * variance))
        own.likeliest = _reweigh(beliefs, n, evidence, own.used)


@kernel
def _teach(
    settings: Array, who: Array, a: Array, y: Array, tally: Array, weights: Array, variances: Array
) -> None:
    error = np.empty(y.shape[1])
    for n in range(len(who)):
        if not who[n]:
            continue
        p, k = settings[n], tally[n].likeliest
        _, variance = _error(a, y, weights, variances, n, k, error)
        for i in range(a.shape[1]):  # Eq. 5: a Kalman filter with a diagonal covariance
            entry = a[n, i]
            if entry != 0:
                gain = variances[n, k, i] * entry / variance
                for j in range(len(error)):
                    weights[n, k, i, j] += gain * error[j]
                variances[n, k, i] = variances[n, k, i] * (1 - gain * entry) + p.drift * entry**2


@kernel
def _count(
    settings: Array,
    who: Array,
    u: Array,
    tally: Array,
    beliefs: Array,
    counts: Array,
    last_learnt: Array,
    seen: Array,
    weights: Array,
    variances: Array,
) -> None:
    """Credit the step to the likeliest cause. If that was the blank slot, blank another."""
    for n in range(len(who)):
        if not who[n]:
            continue
        own = tally[n]
        k = own.likeliest
        own.steps += 1
        counts[n, k] += 1
        last_learnt[n, k] = own.steps
        for i in range(u.shape[1]):
            seen[n, k, i] += u[n, i]
            seen[n, SLOTS, i] += u[n, i]
        if k != own.blank:
            continue
        own.used = min(own.used + 1, SLOTS)
        for slot in range(own.used):  # an unused one, or else the one that learnt longest ago
            if last_learnt[n, slot] < last_learnt[n, own.blank]:
                own.blank = slot
        k = own.blank
        if counts[n, k]:
            seen[n, k], weights[n, k], variances[n, k] = 0.0, 0.0, settings[n].prior
        counts[n, k] = beliefs[n, NOW, k] = beliefs[n, LAGGING, k] = 0.0


@kernel
def _follow(settings: Array, tally: Array, beliefs: Array) -> None:
    for n in range(len(tally)):
        for k in range(tally[n].used):
            beliefs[n, LAGGING, k] += settings[n].follow * (
                beliefs[n, NOW, k] - beliefs[n, LAGGING, k]
            )
