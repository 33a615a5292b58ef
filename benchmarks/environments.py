"""Steps a second through `gym.make`, resets included, and through the native vector environment."""

from collections.abc import Callable
from functools import partial

import gymnasium as gym
import numpy as np
import popgym  # noqa: F401

from benchmarks.ratio import Ratio, cpu_seconds
from mnemogym.envs import PARADIGMS

STEPS, MEMBERS, ROUNDS = 30_000, 256, 5
ONE_SEQUENCE = {"sequences": 1, "block_trials": 200}
CASES = [(env, {}) for env in PARADIGMS.paths if env != "WiNN-WCST-v0"] + [
    ("WiNN-WCST-v0", ONE_SEQUENCE | {"observation": "factors"}),
    ("WiNN-WCST-v0", ONE_SEQUENCE | {"observation": "pixels"}),
    ("EGO-Flesch-v0", {"observation": "pixels"}),
]


def _single(env: gym.Env) -> int:
    actions, steps = np.random.default_rng(0).integers(2, size=1000).tolist(), 0
    while steps < STEPS:
        env.reset()
        ended = truncated = False
        while not (ended or truncated):
            _, _, ended, truncated, _ = env.step(actions[steps % 1000])
            steps += 1
    return steps


def _vector(envs: gym.vector.VectorEnv) -> int:
    actions, steps = np.random.default_rng(0).integers(2, size=(1000, MEMBERS)), 1
    envs.reset()
    while not envs.step(actions[steps % 1000])[2][0]:
        steps += 1
    return steps * MEMBERS


def _rates(*players: Callable[[], int]) -> list[float]:
    """Take turns, so that a change in the machine's load meets all of them alike."""
    steps = [play() for play in players]
    seconds = np.array([[cpu_seconds(play) for play in players] for _ in range(ROUNDS)])
    return list(steps / seconds.min(axis=0))


def measure() -> list[Ratio]:
    cartpole = partial(_single, gym.make("CartPole-v1"))
    base, pop = _rates(cartpole, partial(_single, gym.make("popgym-RepeatPreviousEasy-v0")))
    singles = [Ratio("POPGym RepeatPreviousEasy", "CartPole-v1", pop / base, None, _k(pop, base))]
    vectors = []
    for env_id, options in CASES:
        env = gym.make(env_id, **options)
        env.reset(seed=0)
        name = f"{env_id} {options.get('observation', '')}".strip()
        players, pixels = [cartpole, partial(_single, env)], env.unwrapped.task.pixels
        if not pixels:
            players.append(partial(_vector, gym.make_vec(env_id, MEMBERS, **options)))
        base, one, *many = _rates(*players)
        length = len(env.unwrapped.schedule["phase"])
        floor = 0.15 if pixels else 1.5 if length >= 999 else 1
        singles.append(Ratio(name, "CartPole-v1", one / base, floor, _k(one, base)))
        for rate in many:
            # Gymnasium's own loop over single environments is too slow to repeat.
            looped = partial(_vector, gym.make_vec(env_id, MEMBERS, "sync", **options))
            sync = MEMBERS * length / cpu_seconds(looped)
            detail = f"{_k(rate, one)}; {rate / sync:.0f}× SyncVectorEnv"
            vectors.append(Ratio(f"{name}, {MEMBERS} members", "one", rate / one, 10, detail))
    return singles + vectors


def _k(ours: float, theirs: float) -> str:
    return f"{ours / 1000:,.0f}k against {theirs / 1000:,.0f}k steps a second"
