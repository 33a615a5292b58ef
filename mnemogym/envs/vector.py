"""Many sessions of any paradigm as a native Gymnasium vector environment."""

from collections.abc import Sequence
from typing import Any

import gymnasium as gym
import numpy as np
from gymnasium.utils.seeding import np_random
from gymnasium.vector import AutoresetMode, VectorEnv
from gymnasium.vector.utils import batch_space

from mnemogym.envs.paradigm import Paradigm
from mnemogym.envs.sessions import Sessions
from mnemogym.envs.single import next_schedule, open_paradigm
from mnemogym.errors import UsageError
from mnemogym.interface import Array, Observation


class SessionVectorEnv(VectorEnv):
    """Equal, step for step, to `SyncVectorEnv` over single environments with the same seeds.

    All members end together, and the step after the end starts their next sessions. It does not
    render; for frames, pass `vectorization_mode="sync"` to `gym.make_vec`.
    """

    metadata = {"render_modes": [], "autoreset_mode": AutoresetMode.NEXT_STEP}  # noqa: RUF012

    def __init__(self, paradigm: str | Paradigm, num_envs: int = 1, **options: Any):
        self.paradigm = open_paradigm(paradigm, options)
        self.task = self.paradigm.task()
        self.num_envs = num_envs
        self.single_observation_space = self.task.observation_space
        self.single_action_space = gym.spaces.Discrete(2)
        self.observation_space = batch_space(self.single_observation_space, num_envs)
        self.action_space = batch_space(self.single_action_space, num_envs)
        self._rngs: list[np.random.Generator] = []
        self._sessions: Sessions | None = None

    def reset(
        self, *, seed: int | Sequence[int] | None = None, options: dict[str, Any] | None = None
    ) -> tuple[Observation, dict[str, Any]]:
        if isinstance(seed, int):
            seed = range(seed, seed + self.num_envs)  # Gymnasium's rule
        if seed is not None and len(seed) != self.num_envs:
            raise UsageError(f"Got {len(seed)} seeds. Give one, or {self.num_envs}.")
        if seed is not None or not self._rngs:
            self._rngs = [np_random(seed[i] if seed else None)[0] for i in range(self.num_envs)]
        schedules = [next_schedule(self.paradigm, rng, options) for rng in self._rngs]
        self._sessions = Sessions(self.paradigm, [self.paradigm.script(s) for s in schedules])
        return self._sessions.observe(), _with_masks(self._sessions)

    def step(self, actions: Any) -> tuple[Observation, Array, Array, Array, dict[str, Any]]:
        sessions = self._sessions
        if sessions is None:
            raise gym.error.ResetNeeded("No session is under way. Call reset() to start one.")
        actions = np.asarray(actions)
        if (
            actions.shape != (self.num_envs,)
            or actions.dtype.kind not in "iu"
            or (actions >> 1).any()
        ):
            raise UsageError(f"Give {self.num_envs} actions, each the integer 0 or 1.")
        never = np.zeros(self.num_envs, bool)
        if sessions.t == sessions.steps:
            observation, info = self.reset()
            return observation, np.zeros(self.num_envs), never.copy(), never, info
        rewards = sessions.advance(actions).astype(np.float64)
        ended = never | (sessions.t == sessions.steps)
        return sessions.observe(), rewards, ended, never, _with_masks(sessions)


def _with_masks(sessions: Sessions) -> dict[str, Array]:
    """Gymnasium pairs each key of a vector `info` with a mask of the members that have it."""
    info = sessions.info()
    masks = np.ones((len(info), len(sessions)), bool)
    return info | {f"_{key}": mask for key, mask in zip(info, masks, strict=True)}
