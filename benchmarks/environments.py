"""Steps a second through `gym.make`, resets included, and through the native vector environment.

Where an environment is slower than CartPole, parts of its work are timed alone, as bounds.
"""

from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import gymnasium as gym
import numpy as np
import popgym  # noqa: F401

from benchmarks.ratio import Ratio, cpu_seconds
from mnemogym.envs import EXPERIMENTS, tier_id
from mnemogym.envs.batch import OneStream
from mnemogym.envs.stimuli import scenes
from mnemogym.envs.wcst import CardSorting

STEPS, SIZES, ROUNDS = 10_000, (256, 1024), 7
SORTING, RESPONDING = "WiNN-WCST-v0", "Classic-CardSort-v0"
ONE_SEQUENCE = {"sequences": 1, "block_trials": 200}
VECTORS = [(env, {}) for env in EXPERIMENTS if env != SORTING] + [
    (SORTING, ONE_SEQUENCE | {"observation": "factors"}),
    ("Classic-RLWM-v0", {}),
    ("Classic-HiddenFeature-v0", {}),
]
HARD = [tier_id(env, "Hard") for env in EXPERIMENTS]

Player = Callable[[], int]
"""Does some work, and returns the number of steps that it stands for."""


class _StoredFrames(CardSorting):
    """Card sorting that draws nothing: it copies one of 1,500 frames."""

    FRAMES = np.ones((1500, scenes.SIZE, scenes.SIZE, 3), np.uint8)

    def picture(self, code: np.ndarray) -> np.ndarray:
        return self.FRAMES[int(code) % len(self.FRAMES)].copy()


class _Recorder:
    """A generator that keeps its calls, so that they can be timed alone."""

    def __init__(self) -> None:
        self.rng, self.calls = np.random.default_rng(0), []

    def __getattr__(self, name: str) -> Callable[..., Any]:
        def record(*args: Any, **kwargs: Any) -> Any:
            self.calls.append(partial(getattr(self.rng, name), *args, **kwargs))
            return self.calls[-1]()

        return record


def _single(env: gym.Env) -> int:
    actions, steps = np.random.default_rng(0).integers(env.action_space.n, size=1000).tolist(), 0
    while steps < STEPS:
        env.reset()
        ended = truncated = False
        while not (ended or truncated):
            _, _, ended, truncated, _ = env.step(actions[steps % 1000])
            steps += 1
    return steps


def _vector(envs: gym.vector.VectorEnv, steps: int = 0) -> Player:
    """Play a reset and so many steps: by default, one whole session of every member."""
    actions = np.random.default_rng(0).integers(
        envs.single_action_space.n, size=(100, envs.num_envs)
    )
    steps = steps or envs.unwrapped.paradigm.n_steps()

    def play() -> int:
        envs.reset()
        for step in range(steps):
            envs.step(actions[step % len(actions)])
        return steps * envs.num_envs

    return play


def _bounds(envs: gym.vector.VectorEnv) -> dict[str, Player]:
    paradigm, members, recorder = envs.unwrapped.paradigm, envs.num_envs, _Recorder()
    steps, (observation, info) = paradigm.n_steps(), envs.reset()
    arrays = [*observation.values(), *info.values()]
    paradigm.draw_batch(OneStream(recorder, members))

    def unavoidable() -> int:
        for call in recorder.calls + [array.copy for array in arrays] * steps:
            call()
        return steps * members

    def schedules() -> int:
        paradigm.draw_batch(OneStream(recorder.rng, members))
        return steps * members

    return {"only copies and random numbers": unavoidable, "only the schedules": schedules}


def _beside(baseline: str, theirs: Player, what: str, ours: dict[str, Player]) -> list[Ratio]:
    """Take turns, so that a change in the machine's load meets all of them alike."""
    players = [theirs, *ours.values()]
    steps = [play() for play in players]
    seconds = np.array([[cpu_seconds(play) for play in players] for _ in range(ROUNDS)])
    base, *rates = steps / seconds.min(axis=0)
    detail = "{:,.0f}k against {:,.0f}k steps a second"
    return [
        Ratio(f"{what}, {way}", baseline, rate / base, detail.format(rate / 1000, base / 1000))
        for way, rate in zip(ours, rates, strict=True)
    ]


def _singles() -> Iterator[Ratio]:
    cartpole = partial(_single, gym.make("CartPole-v1"))

    def beside(env_id: str, options: dict[str, Any], **ways: Any) -> list[Ratio]:
        envs = {"gym.make": {}} | ways
        ours = {way: partial(_single, gym.make(env_id, **options, **envs[way])) for way in envs}
        what = f"{env_id} {options.get('observation', '')}".strip()
        return _beside("CartPole-v1", cartpole, what, ours)

    pixels = {"observation": "pixels"}
    for cached in vars(scenes).values():
        getattr(cached, "cache_clear", lambda: None)()
    play = partial(_single, gym.make(SORTING, **ONE_SEQUENCE))
    cold, warm = cpu_seconds(play), cpu_seconds(play, ROUNDS)
    detail = f"filling the caches takes {cold - warm:.2f} s"
    yield Ratio(f"{SORTING} pixels, first 12,800 steps", "later steps", warm / cold, detail)
    yield from beside(SORTING, ONE_SEQUENCE | pixels, stored_frames={"paradigm": _StoredFrames()})
    yield from beside("EGO-Flesch-v0", pixels)
    for env_id, options in [*VECTORS, (RESPONDING, {}), ("popgym-RepeatPreviousEasy-v0", {})]:
        yield from beside(env_id, options)
    for env_id in HARD:
        yield from beside(env_id, {}, defer_rewards={"defer_rewards": True})


def _vectors() -> Iterator[Ratio]:
    def beside(env_id: str, members: int, ours: dict[str, Player]) -> list[Ratio]:
        cartpole = _vector(gym.make_vec("CartPole-v1", members), 300)
        what = f"{env_id}, {members:,} members"
        return _beside("CartPole-v1's vector environment", cartpole, what, ours)

    for env_id, options in VECTORS:
        for members in SIZES:
            envs = gym.make_vec(env_id, members, draw="together", **options)
            ours = {"together": _vector(envs)}
            if members == SIZES[0]:
                ours["apart"] = _vector(gym.make_vec(env_id, members, **options))
            yield from (ratios := beside(env_id, members, ours))
            if ratios[0].value < 1:
                yield from beside(env_id, members, _bounds(envs))
    for env_id in HARD:
        for members in (8, SIZES[-1]):
            make = partial(gym.make_vec, env_id, members, draw="together")
            ours = {"together": _vector(make()), "defer_rewards": _vector(make(defer_rewards=True))}
            yield from beside(env_id, members, ours)
    # With a criterion of 2, guessers finish too, so that members end at different times.
    for members in (8, SIZES[0]):
        steps = STEPS // members
        theirs = _vector(gym.make_vec("CartPole-v1", members, vectorization_mode="sync"), steps)
        ours = {"apart": _vector(gym.make_vec(RESPONDING, members, criterion=2), steps)}
        what = f"{RESPONDING}, {members:,} members"
        yield from _beside("SyncVectorEnv of CartPole-v1", theirs, what, ours)


def measure() -> list[Ratio]:
    return [*_singles(), *_vectors()]
