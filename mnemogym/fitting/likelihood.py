"""The log-likelihood of recorded choices, averaged over a model's own chance."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from os import PathLike
from typing import Any

import numpy as np
import pandas as pd
from scipy.optimize import minimize
from scipy.special import logit, logsumexp

from mnemogym.fitting.models import ModelLike, ModelSpec
from mnemogym.fitting.replay import Recorded, Replayer, Values, read_sessions
from mnemogym.interface import Array
from mnemogym.runs.job import check_whole
from mnemogym.runs.run import Run

MAX_DRAWS = 1_000
SMALLEST = 1e-12  # a probability; without a lapse, a hard rule's one miss would be infinite
_SESSIONS_AT_ONCE = 16

Bounds = tuple[float, float]


def log_likelihood(
    folder: str | PathLike[str],
    agent: ModelLike,
    draws: int = 32,
    seed: int = 0,
    **settings: Any,
) -> pd.DataFrame:
    """Score a run's responses under one model, with a row for each response.

    `agent` is named as for a fit, and `settings` may include `temperature` and `lapse`.
    `session_error` is the Monte Carlo error of the sum of `log_likelihood` over that row's session.
    """
    check_whole("draws", draws, 2, MAX_DRAWS)
    run = Run(folder)
    model = ModelSpec.named(agent).fixing(settings).for_run(run)
    sessions = read_sessions(run)
    found = likelihoods(Replayer([model], seed), sessions, {}, draws)
    parts = [
        pd.DataFrame(
            {
                "condition": session.condition,
                "participant": session.participant,
                "trial": session.trials[session.answered],
                "log_likelihood": likelihood.by_choice(),
                "session_error": likelihood.total()[1],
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
    """

    logs: Array
    diverged: bool = False

    def by_choice(self) -> Array:
        """Return each response's log-likelihood, given those before it.

        They add up to the log of the session's mean likelihood over draws.
        """
        return np.diff(_log_mean(self.logs.cumsum(axis=1)), prepend=0)

    def total(self, start: int = 0) -> tuple[float, float]:
        """Return the sum of `by_choice` from a response on, and its Monte Carlo error.

        The error is the jackknife's, over draws. It is 0 with one draw.
        """
        ends = np.stack([self.logs[:, :start].sum(axis=1), self.logs.sum(axis=1)], axis=1)
        value, draws = float(np.diff(_log_mean(ends))[0]), len(ends)
        if draws == 1:
            return value, 0.0
        without = np.where(np.eye(draws, dtype=bool)[..., None], -np.inf, ends[:, None])
        return value, float(np.sqrt((draws - 1) * np.diff(_log_mean(without)).var()))


def likelihoods(
    replayer: Replayer, sessions: Sequence[Recorded], values: Values, draws: int
) -> Iterator[Likelihood]:
    """Yield each session's likelihood under these values of the free settings."""
    for start in range(0, len(sessions), _SESSIONS_AT_ONCE):
        some = sessions[start : start + _SESSIONS_AT_ONCE]
        for session, (p,) in zip(some, replayer.predict(some, [values], draws), strict=True):
            logs = log_probability(np.nan_to_num(p, nan=0.5), session.choices)
            yield Likelihood(logs, bool(np.isnan(p).any()))


def log_probability(p_action_1: Array, responses: Array) -> Array:
    """Score actions, or ratings: a rating of 0.8 counts as 0.8 of action 1 and 0.2 of action 0."""
    ones, zeros = (np.log(np.maximum(p, SMALLEST)) for p in (p_action_1, 1 - p_action_1))
    return responses * ones + (1 - responses) * zeros


def log_odds(p: Array) -> Array:
    return logit(np.clip(p, 1e-16, 1 - 1e-16))


class ChoiceRule:
    """P(action 1) = lapse / 2 + (1 - lapse) * sigmoid(value / temperature).

    With the choices forced, neither setting changes what a model learns, so their best values
    need no further replay.

    Args:
        responses: Those of each session.
        temperature: Its bounds, which are equal if it is fixed.
        lapse: Likewise.
        weights: Of each session's log-likelihood in the total.
    """

    def __init__(
        self,
        responses: Sequence[Array],
        temperature: Bounds,
        lapse: Bounds,
        weights: Array | float = 1.0,
    ):
        sizes = np.array([len(each) for each in responses])
        self.starts = sizes.cumsum() - sizes
        self.weights, self.size = weights, (weights * sizes).sum()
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
        return float(-found.fun * self.size), float(np.exp(found.x[0])), float(found.x[1])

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
        means = _log_mean(sums)
        shares = self.weights * np.exp(sums - means) / len(sums)  # of each draw, in its session
        gradient = np.array([(1 - lapse) * (shares * slopes[0]).sum(), (shares * slopes[1]).sum()])
        return -(self.weights * means).sum() / self.size, gradient / 2 / self.size


def _log_mean(logs: Array) -> Array:
    return logsumexp(logs, axis=0) - np.log(len(logs))
