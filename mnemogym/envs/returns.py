"""One score for every environment: a return on the scale from chance to the oracle."""

from collections.abc import Sequence
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from mnemogym.envs import make_paradigm
from mnemogym.envs.batch import OneStream
from mnemogym.envs.paradigm import Paradigm
from mnemogym.envs.sessions import Sessions
from mnemogym.envs.single import check_conditions
from mnemogym.errors import UsageError
from mnemogym.interface import Array

_PRECISION = 0.005  # the standard error at which sampling stops, as a share of the scale
_BATCH_STEPS, _MOST_STEPS, _MOST_SESSIONS = 30_000, 300_000, 5_000
# Arguments of `gym.make` and `gym.make_vec` on which no return depends.
_OF_THE_ENVIRONMENT = (
    "render_mode",
    "numeric_info",
    "disable_env_checker",
    "num_envs",
    "vectorization_mode",
    "autoreset_mode",
    "draw",
)


class Levels(NamedTuple):
    """Mean returns a session: of a fair coin, and of an oracle that plays `correct_action`."""

    chance: float
    oracle: float


def normalized_return(env: str, returns: ArrayLike, **options: Any) -> Any:
    """Return a session's return on the scale on which chance is 0 and the oracle is 1.

    Args:
        env: The environment's ID.
        returns: One return, or an array of them.
        **options: As they were given to `gym.make`, `condition` and `conditions` included.
    """
    for name in _OF_THE_ENVIRONMENT:
        options.pop(name, None)
    conditions = options.pop("conditions", None)
    check_conditions(options, conditions)
    chance, oracle = reference_returns(make_paradigm(env, options), conditions)
    if oracle <= chance:
        raise UsageError(
            f"With these options the oracle earns no more than chance in {env}, so there is no "
            "scale. Use options under which some answer pays more than the other."
        )
    scaled = (np.asarray(returns, float) - chance) / (oracle - chance)
    return scaled if scaled.ndim else float(scaled)


def reference_returns(paradigm: Paradigm, conditions: str | Sequence[str] | None = None) -> Levels:
    """Return both levels, for the paradigm's condition or for an even mixture of `conditions`.

    They are means over seeded sessions, and exact where all sessions pay alike.
    """
    levels = [_levels(each) for each in paradigm.mixture(conditions)]
    return Levels(*np.mean(levels, axis=0).tolist())


@lru_cache(256)
def _levels(paradigm: Paradigm) -> Levels:
    paradigm.check_playable()
    rng, steps = np.random.default_rng(0), paradigm.n_steps()
    size = max(_BATCH_STEPS // steps, 2)
    chance: list[float] = []
    oracle: list[float] = []
    while len(chance) * steps < _MOST_STEPS and len(chance) < _MOST_SESSIONS:
        for oracle_plays, totals in enumerate((chance, oracle)):
            sessions = Sessions.drawn(paradigm, OneStream(rng, size))
            totals.extend(_expected(sessions, bool(oracle_plays), rng))
        error = max(np.std(chance), np.std(oracle)) / np.sqrt(len(chance))
        if error <= _PRECISION * (np.mean(oracle) - np.mean(chance)):
            break
    return Levels(float(np.mean(chance)), float(np.mean(oracle)))


def _expected(sessions: Sessions, oracle: bool, rng: np.random.Generator) -> Array:
    """Return each session's return. A guess counts as the mean of both rewards, not as its luck."""
    while sessions.forks and sessions.t < sessions.steps:  # choices shape the later steps
        guess = rng.integers(2, size=len(sessions)) * sessions.asked()
        best = sessions.info()["correct_action"]
        sessions.advance(np.where(best >= 0, best, guess) if oracle else guess)
    history = sessions.history()
    rewards, best = sessions.paradigm.expected_rewards(history), history["correct_action"]
    if rewards is None:
        rewards = sessions.column("rewards").astype(float)
    earned = rewards.mean(axis=2)
    if oracle:
        earned = np.select([best == 0, best == 1], [rewards[..., 0], rewards[..., 1]], earned)
    return earned.sum(axis=1)
