"""The log-likelihood of recorded choices, averaged over a model's own chance."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from os import PathLike
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import logsumexp

from mnemogym.fitting.contender import LAPSE, Contender
from mnemogym.fitting.recorded import Recorded, given_options, read_sessions
from mnemogym.fitting.replay import Replayer
from mnemogym.interface import Array
from mnemogym.runs.job import check_whole
from mnemogym.runs.run import Run

MAX_DRAWS = 1_000
SMALLEST = 1e-12  # a probability; without a lapse, a hard rule's one miss would be infinite
_SESSIONS_AT_ONCE = 16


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
    replayer: Replayer, sessions: Sequence[Recorded], values: Mapping[str, float], draws: int
) -> Iterator[Likelihood]:
    """Yield each session's likelihood under these settings, of which `lapse` may be one."""
    settings = dict(values)
    lapse = settings.pop(LAPSE, replayer.contender.lapse)
    for start in range(0, len(sessions), _SESSIONS_AT_ONCE):
        some = sessions[start : start + _SESSIONS_AT_ONCE]
        predicted = replayer.predict(some, [replayer.config(settings)], draws)
        for session, (p,) in zip(some, predicted, strict=True):
            guessing = np.nan_to_num(p, nan=0.5)
            logs = log_probability(
                guessing + lapse * (0.5 - guessing), session.responses[session.answered]
            )
            yield Likelihood(logs, bool(np.isnan(p).any()))


def log_probability(p_action_1: Array, responses: Array) -> Array:
    """Score actions, or ratings: a rating of 0.8 counts as 0.8 of action 1 and 0.2 of action 0."""
    ones, zeros = (np.log(np.maximum(p, SMALLEST)) for p in (p_action_1, 1 - p_action_1))
    return responses * ones + (1 - responses) * zeros


def log_likelihood(
    folder: str | PathLike[str], agent: str, draws: int = 32, seed: int = 0, **settings: Any
) -> pd.DataFrame:
    """Score a run's responses under one model, with a row for each response.

    `agent` is named as for a fit, and `settings` may include `lapse`. `session_error` is the Monte
    Carlo error of the sum of `log_likelihood` over that row's session.
    """
    check_whole("draws", draws, 2, MAX_DRAWS)
    run = Run(folder)
    contender = Contender.named(agent, run.record["env"], given_options(run)).fixing(settings)
    sessions = read_sessions(run)
    found = likelihoods(Replayer(contender, seed), sessions, {}, draws)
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


def _log_mean(logs: Array) -> Array:
    return logsumexp(logs, axis=0) - np.log(len(logs))
