"""The log-likelihood of recorded choices, averaged over Monte Carlo samples (draws) of a model."""

from collections.abc import Iterator, Sequence
from copy import copy
from dataclasses import dataclass, replace
from os import PathLike
from typing import Any, Self

import numpy as np
import pandas as pd
from scipy.optimize import minimize
from scipy.special import logsumexp, softmax

from mnemogym.core.seeds import derived_seed
from mnemogym.fitting.models import ModelLike, ModelSpec
from mnemogym.fitting.replay import Draws, Recorded, Values, Watched, predict, read_sessions
from mnemogym.interface import Array
from mnemogym.runs.run import Run
from mnemogym.settings import check_whole

MAX_DRAWS, MAX_BUDGET = 1_000, 20_000  # at first, and in the end
BUDGET = 16  # times the first draws, unless the user says otherwise
ENOUGH = 10  # effective draws, below which a score is only a lower bound
_AGREEING = 128  # draws, after which a model's random numbers are taken to have no effect
SMALLEST = 1e-12  # a probability; without a lapse, a hard rule's one miss would be infinite
SESSIONS_AT_ONCE = 16
_FAR = 1e100  # behind the others lies an option that a session does not have

Bounds = tuple[float, float]


def log_likelihood(
    folder: str | PathLike[str],
    agent: ModelLike,
    draws: int = 32,
    seed: int = 0,
    max_draws: int | None = None,
    **settings: Any,
) -> pd.DataFrame:
    """Return the log-likelihood of each response in a run under one model, without fitting.

    Args:
        folder: The run's folder.
        agent: The model: `AGENT`, `AGENT@PRESET`, a class, or the folder of a simulated run.
        draws: Initial number of Monte Carlo samples of a stochastic model.
        seed: Random seed of the Monte Carlo samples.
        max_draws: Maximum number of samples for a session whose effective sample size is low.
            Default: 16 times `draws`.
        **settings: Agent settings, including `temperature` and `lapse`.

    Returns:
        A table with one row per response. `session_error` is the Monte Carlo error of the sum of
        `log_likelihood` over that row's session. `lower_bound` marks sessions whose effective
        sample size was still too low at `max_draws`, so that the sum is probably an underestimate.
    """
    check_whole("draws", draws, 2, MAX_DRAWS)
    if max_draws is not None:
        check_whole("max_draws", max_draws, draws, MAX_BUDGET)
    run = Run(folder)
    model = ModelSpec.named(agent).fixing(settings).for_run(run)
    sessions = read_sessions(run)
    found = settled([model], sessions, {}, Draws(draws, seed), max_draws or BUDGET * draws)
    parts = [
        pd.DataFrame(
            {
                "condition": session.condition,
                "participant": session.participant,
                "trial": session.trials[session.answered],
                "log_likelihood": likelihood.by_choice(),
                "session_error": likelihood.total()[1],
                "lower_bound": likelihood.effective() < ENOUGH,
            }
        )
        for session, likelihood in zip(sessions, found, strict=True)
    ]
    return pd.concat(parts, ignore_index=True)


@dataclass(frozen=True)
class Likelihood:
    """One session under one set of settings.

    Attributes:
        logs: The log-probability of each response under each draw, as (draws, responses).
        diverged: Whether a draw stopped giving numbers. It counts as guessing from then on.
        exact: Whether the model is deterministic, so that more draws would change nothing.
    """

    logs: Array
    diverged: bool = False
    exact: bool = False

    def by_choice(self) -> Array:
        """Return each response's log-likelihood, given those before it.

        They add up to the log of the session's mean likelihood over draws.
        """
        return np.diff(_log_mean(self.logs.cumsum(axis=1)), prepend=0)

    def total(self, given: Array | None = None) -> tuple[float, float]:
        """Return the log-likelihood of the responses, and its Monte Carlo error.

        `given` marks responses that are not scored, and on which the others are conditional. The
        error is the jackknife's, over draws. It is 0 with one draw.
        """
        ends = self._ends(given)
        value, draws = float(np.diff(_log_mean(ends))[0]), len(ends)
        if draws == 1:
            return value, 0.0
        edge = np.full((1, 2), -np.inf)
        before = np.logaddexp.accumulate(np.vstack([edge, ends[:-1]]))
        after = np.logaddexp.accumulate(np.vstack([edge, ends[:0:-1]]))[::-1]
        return value, float(np.sqrt((draws - 1) * np.diff(np.logaddexp(before, after)).var()))

    def effective(self, given: Array | None = None) -> float:
        """Return the effective sample size behind `total`: 1 if one draw has all the weight."""
        shares = softmax(self._ends(given), axis=0)
        return np.inf if self.exact else float(1 / (shares**2).sum(axis=0).max())

    @property
    def alike(self) -> bool:
        """Whether all draws gave the same likelihood."""
        return bool((self.logs == self.logs[0]).all())

    def _ends(self, given: Array | None) -> Array:
        known = self.logs[:, slice(0) if given is None else given]
        return np.stack([known.sum(axis=1), self.logs.sum(axis=1)], axis=1)


def settled(
    models: Sequence[ModelSpec],
    sessions: Sequence[Recorded],
    values: Values,
    draws: Draws,
    budget: int,
    given: Sequence[Array | None] = (),
) -> Iterator[Likelihood]:
    """Yield each session's likelihood, doubling its draws while the effective sample size is low.

    With few effective draws, the log of their mean is underestimated by more than their spread
    shows. Draws are also doubled while all those of a stochastic model agree, which would give an
    error of 0.

    Args:
        budget: The maximum number of draws for one session.
        given: For each session, the argument `given` of `Likelihood.total`.
    """
    given = given or [None] * len(sessions)
    for start in range(0, len(sessions), SESSIONS_AT_ONCE):
        weak = [*range(len(sessions))][start : start + SESSIONS_AT_ONCE]
        first = likelihoods(models, [sessions[i] for i in weak], values, draws)
        found, count = dict(zip(weak, first, strict=True)), draws.count
        while count < budget and (weak := [i for i in weak if _wants_more(found[i], given[i])]):
            seed, size = derived_seed(draws.seed, f"after {count}"), min(count, MAX_DRAWS)
            more = replace(draws, count=min(size, budget - count), seed=seed)
            added = likelihoods(models, [sessions[i] for i in weak], values, more)
            for i, each in zip(weak, added, strict=True):
                logs = np.vstack([found[i].logs, each.logs])
                found[i] = Likelihood(logs, found[i].diverged or each.diverged)
            count += more.count
        yield from found.values()


def _wants_more(found: Likelihood, given: Array | None) -> bool:
    unvaried = found.alike and len(found.logs) < _AGREEING
    return not found.exact and (unvaried or found.effective(given) < ENOUGH)


def likelihoods(
    models: Sequence[ModelSpec], sessions: Sequence[Recorded], values: Values, draws: Draws
) -> Iterator[Likelihood]:
    """Yield each session's likelihood under these values of the free settings."""
    for start in range(0, len(sessions), SESSIONS_AT_ONCE):
        some, watched = sessions[start : start + SESSIONS_AT_ONCE], Watched(draws)
        for session, (p,) in zip(some, predict(models, some, [values], watched), strict=True):
            logs = log_probability(np.nan_to_num(p, nan=1 / p.shape[-1]), session.choices)
            found = Likelihood(logs, bool(np.isnan(p).any()))
            # Draws also differ if the model has a generator that cannot be watched.
            stochastic = watched.stochastic(models[session.run], session) or not found.alike
            yield replace(found, exact=not stochastic)


def log_probability(p: Array, responses: Array) -> Array:
    """Score actions, or ratings: a rating of 0.8 counts as 0.8 of action 1 and 0.2 of action 0.

    The last two axes of `p` are the responses and the options.
    """
    if (responses == (actions := responses.astype(int))).all():
        return np.log(np.maximum(p[..., np.arange(len(actions)), actions], SMALLEST))
    return (as_shares(responses, p.shape[-1]) * np.log(np.maximum(p, SMALLEST))).sum(axis=-1)


def as_shares(responses: Array, n_options: int) -> Array:
    """Return a row for each response: one-hot for an action, and split in two for a rating."""
    return np.maximum(1 - np.abs(responses[:, None] - np.arange(n_options)), 0)


class RuleFit:
    """Finds the temperature and lapse of `core.choice` that explain some responses best.

    With the choices forced, neither setting changes what a model learns, so their best values
    need no further replay.

    Args:
        responses: The recorded responses of each session.
        temperature: The bounds of the temperature, which are equal if it is fixed.
        lapse: The bounds of the lapse rate, which are equal if it is fixed.
        weights: The weight of each session's log-likelihood in the total.
    """

    def __init__(
        self,
        responses: Sequence[Array],
        temperature: Bounds,
        lapse: Bounds,
        weights: Array | float = 1.0,
    ):
        self.sizes = np.array([len(each) for each in responses])
        self.starts = self.sizes.cumsum() - self.sizes
        self.groups = self.starts  # of the responses whose joint probability is averaged over draws
        self.weights, self.size = weights, (weights * self.sizes).sum()
        joined = np.concatenate(responses)
        self.chosen = np.floor(joined + 0.5).astype(int)
        self.against = np.abs(joined - self.chosen)  # above 0 only for ratings
        self.bounds = np.array([np.log(temperature), lapse])

    def response_by_response(self) -> Self:
        """Return the fit in which each response's probability is averaged over draws by itself."""
        other = copy(self)
        other.groups = np.arange(len(self.chosen))
        other.weights = np.broadcast_to(self.weights, self.sizes.shape).repeat(self.sizes)
        return other

    def best(self, log_odds: Sequence[Array]) -> tuple[float, float, float]:
        """Return the highest log-likelihood with its temperature and lapse.

        `log_odds` has an array of (draws, responses, options - 1) for each session.
        """
        options = np.array([each.shape[-1] + 1 for each in log_odds])
        values = np.full((options.max(), len(log_odds[0]), len(self.chosen)), -_FAR)
        values[0] = 0
        for own, start, size, count in zip(log_odds, self.starts, self.sizes, options, strict=True):
            values[1:count, :, start : start + size] = own.transpose(2, 0, 1)
        scale = np.abs(values[1:]).mean(where=values[1:] > -_FAR) / 2
        # Each other option's lead over the chosen one leaves one logarithm to take for a choice.
        values -= np.take_along_axis(values, self.chosen[None, None], axis=0)
        rivals = np.where(
            np.arange(len(values) - 1)[:, None, None] < self.chosen, values[:-1], values[1:]
        )
        found = minimize(
            self._loss,
            np.clip([np.log(scale + SMALLEST), 0.1], *self.bounds.T),
            (rivals, 1 / options.repeat(self.sizes)),
            "L-BFGS-B",
            jac=True,
            bounds=self.bounds,
            options={"ftol": 1e-7},
        )
        return float(-found.fun * self.size), float(np.exp(found.x[0])), float(found.x[1])

    def _loss(self, point: Array, rivals: Array, guess: Array) -> tuple[float, Array]:
        """Return minus the log-likelihood of a response on average, and its gradient."""
        log_temperature, lapse = point
        scaled = np.clip(rivals * np.exp(-log_temperature), -200, 200)
        odds = np.exp(scaled)
        unlapsed = 1 / sum(odds, 1)
        gain = guess - unlapsed  # from a lapse
        p = np.maximum(unlapsed + lapse * gain, SMALLEST)
        logs, slope = np.log(p), 1 / p
        if self.against.any():
            other = np.maximum(1 - p, SMALLEST)
            logs += self.against * (np.log(other) - logs)
            slope -= self.against * (1 / other + slope)
        terms = logs, slope * unlapsed**2 * np.einsum("i...,i...", odds, scaled), slope * gain
        sums, *slopes = (np.add.reduceat(term, self.groups, axis=1) for term in terms)
        means = _log_mean(sums)
        shares = self.weights * np.exp(sums - means) / len(sums)  # of each draw, in its session
        gradient = np.array([(1 - lapse) * (shares * slopes[0]).sum(), (shares * slopes[1]).sum()])
        return -(self.weights * means).sum() / self.size, -gradient / self.size


def _log_mean(logs: Array) -> Array:
    return logsumexp(logs, axis=0) - np.log(len(logs))
