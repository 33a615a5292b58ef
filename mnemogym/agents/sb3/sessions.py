"""The `VecEnv` that an algorithm trains on."""

from typing import Any

import numpy as np

from mnemogym.agents.model import Training
from mnemogym.agents.sb3.config import Config, flat
from mnemogym.interface import Array, Tensors
from mnemogym.wrappers.flatten import VectorFlatten
from mnemogym.wrappers.history import VectorHistory
from mnemogym.wrappers.sb3_vec_env import SB3VecEnv


def seed_of(seed: int, *key: int) -> int:
    return int(np.random.SeedSequence(seed, spawn_key=key).generate_state(1, np.uint64)[0])


class TrainingSessions(SB3VecEnv):
    """Sessions that each have a seed of their own, so that their actions restore them. No `info`.

    Attributes:
        scale: The largest reward of a session. The algorithm gets rewards divided by it.
        returns: Of finished sessions, unscaled, until someone takes them.
    """

    def __init__(self, training: Training, config: Config, members: int):
        envs = VectorHistory(training.make_vec(members), config.history)
        super().__init__(VectorFlatten(envs) if flat(config, training.task) else envs, info=False)
        rewards = training.draw_script(np.random.default_rng(training.seed)).rewards
        self.scale = float(np.abs(rewards).max()) or 1.0
        self.returns: list[float] = []
        self._seed = training.seed
        self._begun = np.zeros(members, int)  # sessions of each member
        self._taken: list[Array] = []  # actions, since the oldest present session began

    def step_wait(self) -> Any:
        self._taken.append(self._actions)
        observation, rewards, ended, infos = super().step_wait()
        if np.count_nonzero(ended):
            self.returns += [infos[i]["episode"]["r"] for i in np.flatnonzero(ended)]
        return observation, rewards / self.scale, ended, infos

    def state(self) -> Tensors:
        actions = np.array(self._taken, np.int8).reshape(-1, self.num_envs)
        return {"sessions": self._begun.copy(), "ages": self._lengths.copy(), "actions": actions}

    def restore(self, state: Tensors) -> Any:
        """Replay the present sessions, and return the observation that they have reached."""
        observation, actions = self.reset(), state["actions"]
        for t in range(len(actions) + 1):
            if (starting := state["ages"] == len(actions) - t).any():
                self._begun[starting] = state["sessions"][starting] - 1
                observation = self._begin(starting)
            if t < len(actions):
                observation = self.step(actions[t])[0]
        self.returns.clear()
        return observation

    def _begin(self, members: Array) -> Any:
        for i in np.flatnonzero(members).tolist():
            self._seeds[i] = seed_of(self._seed, int(self._begun[i]), i)
        self._begun += members
        observation = super()._begin(members)
        del self._taken[: len(self._taken) - self._lengths.max()]
        return observation
