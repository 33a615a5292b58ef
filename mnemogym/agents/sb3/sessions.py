"""The `VecEnv` that an algorithm trains on."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from stable_baselines3.common.vec_env import VecEnv

from mnemogym.agents.model import Training
from mnemogym.agents.sb3.view import View
from mnemogym.interface import Array, Observation


def seed_of(seed: int, *key: int) -> int:
    return int(np.random.SeedSequence(seed, spawn_key=key).generate_state(1, np.uint64)[0])


def stack(seen: Sequence[Observation]) -> Observation:
    return {key: np.array([observation[key] for observation in seen]) for key in seen[0]}


class TrainingSessions(VecEnv):
    """Equally long sessions that end together and start anew within their last step.

    It equals a `DummyVecEnv` of wrapped environments at a fraction of the cost, but has no `info`.

    Attributes:
        scale: The largest reward of a session. The algorithm gets rewards divided by it.
        round: How many sessions each member has finished.
        actions: Those of the present sessions. With `round`, they restore the state.
        returns: Of finished sessions, unscaled, until someone takes them.
    """

    def __init__(self, training: Training, history: int, members: int):
        self._training, self._history = training, history
        self._envs = [training.make_env() for _ in range(members)]
        rewards = training.draw_script(np.random.default_rng(training.seed)).rewards
        self.scale = float(np.abs(rewards).max()) or 1.0
        self.round = 0
        self.actions: list[Array] = []
        self.returns: list[float] = []
        space = View(training.task, history, members).space
        super().__init__(members, space, self._envs[0].action_space)

    def reset(self) -> Any:
        seed = self._training.seed
        self._observation = stack(
            [env.reset(seed=seed_of(seed, self.round, i))[0] for i, env in enumerate(self._envs)]
        )
        self.actions, self._earned = [], np.zeros(self.num_envs)
        self._view = View(self._training.task, self._history, self.num_envs)
        return self._view.see(self._observation)

    def step_async(self, actions: Array) -> None:
        self.actions.append(actions)

    def step_wait(self) -> Any:
        actions = self.actions[-1]
        steps = [env.step(a) for env, a in zip(self._envs, actions.tolist(), strict=True)]
        seen, rewards, ended, *_ = zip(*steps, strict=True)
        self._earned += rewards
        if ended[0]:
            self.round += 1
            self.returns += self._earned.tolist()
            shown = self.reset()
        else:
            self._view.note(self._observation, actions)
            self._observation = stack(seen)
            shown = self._view.see(self._observation)
        return shown, np.array(rewards) / self.scale, np.array(ended), [{} for _ in steps]

    def get_attr(self, attr_name: str, indices: Any = None) -> list[Any]:
        return [getattr(self._envs[i], attr_name) for i in self._get_indices(indices)]

    def _unused(self, *args: Any, **kwargs: Any) -> Any:
        raise NotImplementedError("VecEnv declares this method, and training never calls it.")

    close = set_attr = env_method = env_is_wrapped = _unused
