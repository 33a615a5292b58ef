"""Steps a second through `gym.make`, resets included, and through the native vector environment."""

from collections.abc import Callable
from functools import partial
from typing import Any

import gymnasium as gym
import numpy as np
import popgym  # noqa: F401

from benchmarks.ratio import Ratio, cpu_seconds
from mnemogym.envs import EXPERIMENTS

STEPS, MEMBERS, TOGETHER, ROUNDS = 30_000, 256, 1024, 5
ONE_SEQUENCE = {"sequences": 1, "block_trials": 200}
CASES = [(env, {}) for env in EXPERIMENTS if env != "WiNN-WCST-v0"] + [
    ("WiNN-WCST-v0", ONE_SEQUENCE | {"observation": "factors"}),
    ("WiNN-WCST-v0", ONE_SEQUENCE | {"observation": "pixels"}),
    ("EGO-Flesch-v0", {"observation": "pixels"}),
]
LONG = ("EGO-Beukers-v0", "EGO-Flesch-v0", "Sparsity-GraphDistance-v0")
RESPONDING = "Classic-CardSort-v0"


def _single(env: gym.Env) -> int:
    actions, steps = np.random.default_rng(0).integers(env.action_space.n, size=1000).tolist(), 0
    while steps < STEPS:
        env.reset()
        ended = truncated = False
        while not (ended or truncated):
            _, _, ended, truncated, _ = env.step(actions[steps % 1000])
            steps += 1
    return steps


def _vector(envs: gym.vector.VectorEnv, actions: np.ndarray, steps: int) -> int:
    envs.reset()
    for step in range(steps):
        envs.step(actions[step % len(actions)])
    return steps * envs.num_envs


def _beside_cartpole(env_id: str, members: int, **options: Any) -> Ratio:
    """Time one whole session of every member, with its reset."""
    actions = np.random.default_rng(0).integers(2, size=(100, members))
    ours, theirs = gym.make_vec(env_id, members, **options), gym.make_vec("CartPole-v1", members)
    steps = ours.unwrapped.paradigm.n_steps()
    rate, base = _rates(
        partial(_vector, ours, actions, steps), partial(_vector, theirs, actions, 300)
    )
    what = f"{env_id}, {members:,} members{' drawn together' if 'draw' in options else ''}"
    return Ratio(what, "CartPole-v1's vector environment", rate / base, _k(rate, base))


def _responding(members: int) -> Ratio:
    """With a criterion of 2, guessers finish too, so that members end at different times."""
    rng, steps = np.random.default_rng(0), STEPS // members
    ours = gym.make_vec(RESPONDING, members, criterion=2)
    theirs = gym.make_vec("CartPole-v1", members, vectorization_mode="sync")
    rate, base = _rates(
        partial(_vector, ours, rng.integers(4, size=(steps, members)), steps),
        partial(_vector, theirs, rng.integers(2, size=(steps, members)), steps),
    )
    what = f"{RESPONDING}, {members:,} members"
    return Ratio(what, "SyncVectorEnv of CartPole-v1", rate / base, _k(rate, base))


def _rates(*players: Callable[[], int]) -> list[float]:
    """Take turns, so that a change in the machine's load meets all of them alike."""
    steps = [play() for play in players]
    seconds = np.array([[cpu_seconds(play) for play in players] for _ in range(ROUNDS)])
    return list(steps / seconds.min(axis=0))


def measure() -> list[Ratio]:
    cartpole = partial(_single, gym.make("CartPole-v1"))
    base, pop = _rates(cartpole, partial(_single, gym.make("popgym-RepeatPreviousEasy-v0")))
    singles = [Ratio("POPGym RepeatPreviousEasy", "CartPole-v1", pop / base, _k(pop, base))]
    vectors = []
    for env_id, options in CASES:
        env = gym.make(env_id, **options)
        name = f"{env_id} {options.get('observation', '')}".strip()
        pixels = env.unwrapped.task.pixels
        base, one = _rates(cartpole, partial(_single, env))
        singles.append(Ratio(name, "CartPole-v1", one / base, _k(one, base)))
        if not pixels:
            vectors.append(_beside_cartpole(env_id, MEMBERS, **options))
    base, one = _rates(cartpole, partial(_single, gym.make(RESPONDING)))
    singles.append(Ratio(RESPONDING, "CartPole-v1", one / base, _k(one, base)))
    vectors += [_responding(members) for members in (8, MEMBERS)]
    together = [_beside_cartpole(env_id, TOGETHER, draw="together") for env_id in LONG]
    return singles + vectors + together


def _k(ours: float, theirs: float) -> str:
    return f"{ours / 1000:,.0f}k against {theirs / 1000:,.0f}k steps a second"
