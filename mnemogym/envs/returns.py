"""One score for every environment: a return on the scale from chance to the oracle."""

from collections.abc import Mapping, Sequence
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
_TRIED = 24  # sessions, on which mistakes must not pay
# Arguments of `gym.make` and `gym.make_vec` on which no return depends.
_OF_THE_ENVIRONMENT = (
    "render_mode",
    "numeric_info",
    "defer_rewards",
    "disable_env_checker",
    "num_envs",
    "vectorization_mode",
    "autoreset_mode",
    "draw",
)


class Levels(NamedTuple):
    """Mean returns a session: of uniform guessing, and of an oracle that plays `correct_action`."""

    chance: float
    oracle: float


def normalized_return(env: str, returns: ArrayLike, **options: Any) -> Any:
    """Return a session's return on the scale on which chance is 0 and the oracle is 1.

    Args:
        env: The environment's ID.
        returns: One return, or an array of them.
        **options: As they were given to `gym.make`, `condition` and `conditions` included.
    """
    chance, oracle = reference_returns(*scored_paradigm(env, options))
    if oracle <= chance:
        raise UsageError(
            f"With these options the oracle earns no more than chance in {env}, so there is no "
            "scale. Use options under which some answer pays more than another, and is the "
            "correct_action."
        )
    scaled = (np.asarray(returns, float) - chance) / (oracle - chance)
    return scaled if scaled.ndim else float(scaled)


def scored_paradigm(
    env: str, arguments: Mapping[str, Any]
) -> tuple[Paradigm, str | Sequence[str] | None]:
    """Return the paradigm and the `conditions` that some arguments of `gym.make` stand for."""
    options = {name: value for name, value in arguments.items() if name not in _OF_THE_ENVIRONMENT}
    conditions, limit = options.pop("conditions", None), options.pop("max_episode_steps", None)
    check_conditions(options, conditions)
    paradigm = make_paradigm(env, options)
    if limit not in (None, -1):  # Gymnasium's two ways to say that there is none
        longest = max(each.n_steps() for each in paradigm.mixture(conditions))
        if limit < longest:
            raise UsageError(
                f"max_episode_steps={limit} cuts sessions of up to {longest} steps short, and the "
                f"scale is that of whole sessions. Shorten them with the options of {env} instead."
            )
    return paradigm, conditions


def reference_returns(paradigm: Paradigm, conditions: str | Sequence[str] | None = None) -> Levels:
    """Return both levels, for the paradigm's condition or for an even mixture of `conditions`.

    They are means over seeded sessions, and exact where all sessions pay alike.
    """
    levels = [_levels(each) for each in paradigm.mixture(conditions)]
    return Levels(*np.mean(levels, axis=0).tolist())


@lru_cache(256)
def _levels(paradigm: Paradigm) -> Levels:
    paradigm.check_playable()
    if paradigm.responds:
        check_early_finish(paradigm)
    rng, steps = np.random.default_rng(0), paradigm.n_steps()
    size = max(_BATCH_STEPS // steps, 2)
    chance: list[float] = []
    oracle: list[float] = []
    while len(chance) * steps < _MOST_STEPS and len(chance) < _MOST_SESSIONS:
        for lapse, totals in ((1, chance), (0, oracle)):
            sessions = Sessions.drawn(paradigm, OneStream(rng, size))
            totals.extend(_expected(sessions, lapse, rng))
        if len(chance) == size and sessions.column("correct_action").max() < 0:
            return Levels(*[float(np.mean(chance))] * 2)  # the oracle only guesses too
        error = max(np.std(chance), np.std(oracle)) / np.sqrt(len(chance))
        if error <= _PRECISION * (np.mean(oracle) - np.mean(chance)):
            break
    return Levels(float(np.mean(chance)), float(np.mean(oracle)))


def check_early_finish(paradigm: Paradigm) -> None:
    """Refuse rewards under which mistakes pay, because they make the session longer."""
    schedules = paradigm.draw_each(np.random.default_rng(0).spawn(_TRIED))

    def played(lapse: float) -> tuple[Array, Array]:
        sessions = Sessions.of(paradigm, schedules)
        return _expected(sessions, lapse, np.random.default_rng(0)), sessions.lengths

    best, shortest = played(0)
    for lapse in (0.1, 0.3, 1):
        returns, lengths = played(lapse)
        gain = returns - best
        if lengths.mean() > shortest.mean() and gain.mean() > 4 * gain.std() / np.sqrt(_TRIED):
            raise UsageError(
                f"Finishing early earns less: always right earns {best.mean():.4g}, and guessing "
                f"on {lapse:.0%} of the steps earns {returns.mean():.4g} in longer sessions. Make "
                "errors cost, such as with the reward 0 for right and -1 for wrong."
            )


def _expected(sessions: Sessions, lapse: float, rng: np.random.Generator) -> Array:
    """Return each session's return, for an oracle that guesses on a share `lapse` of the steps.

    A guess counts as the mean of all rewards, and not as its luck.
    """
    paradigm, count = sessions.paradigm, sessions.task.n_options
    # Choices shape the later steps.
    while (sessions.forks or paradigm.responds) and not sessions.over:
        guess = rng.integers(count, size=len(sessions)) * sessions.asked()
        best = sessions.info()["correct_action"]
        lapses = rng.random(len(sessions)) < lapse if 0 < lapse < 1 else bool(lapse)
        sessions.advance(np.where((best < 0) | lapses, guess, best))
    history = sessions.history()
    rewards, best = paradigm.expected_rewards(history), history["correct_action"]
    if rewards is None:
        rewards = sessions.column("rewards").astype(float)
    guessed = rewards.mean(axis=2)
    right = np.take_along_axis(rewards, best[..., None].astype(int), axis=2)[..., 0]
    earned = np.where(best < 0, guessed, lapse * guessed + (1 - lapse) * right)
    return np.where(np.arange(sessions.steps) < sessions.lengths[:, None], earned, 0).sum(axis=1)
