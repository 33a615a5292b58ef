"""A Gymnasium vector environment, as Stable-Baselines3 expects one."""

from copy import deepcopy
from typing import Any

import numpy as np
from gymnasium.utils.env_checker import data_equivalence
from gymnasium.vector import AsyncVectorEnv, AutoresetMode, SyncVectorEnv, VectorEnv
from gymnasium.wrappers.vector import DictInfoToList
from stable_baselines3.common.vec_env import VecEnv

from mnemogym.errors import UsageError
from mnemogym.interface import Array

_TRIAL_STEPS = 8  # more than one, as a first step may leave the observation as it was


class SB3VecEnv(VecEnv):
    """Adapt a Gymnasium vector environment to the `VecEnv` interface of Stable-Baselines3.

    It gives the same steps as `make_vec_env` over single environments, but much faster. A
    sub-environment is reset within the step that ends its episode. That step's `info` has
    `terminal_observation`, and `episode` with the return `r` and the length `l`, from which
    Stable-Baselines3 logs `ep_rew_mean`.

    Args:
        envs: The result of `gym.make_vec`, with any vector wrappers around it. It must support
            the reset option `reset_mask`. Gymnasium's native CartPole does not, so make that with
            `vectorization_mode="sync"`.
        info: Whether to pass on the environment's `info`. Training is faster without it.
    """

    def __init__(self, envs: VectorEnv, info: bool = True):
        if not isinstance(envs, VectorEnv):
            raise UsageError(
                f"SB3VecEnv needs the result of gym.make_vec, not a {type(envs).__name__}. "
                "Stable-Baselines3 takes a single environment as it is."
            )
        if envs.metadata.get("autoreset_mode") == AutoresetMode.SAME_STEP:
            raise UsageError("SB3VecEnv resets members itself. Use AutoresetMode.NEXT_STEP.")
        _check_reset_mask(envs.unwrapped)  # a wrapper such as History would hide a restart
        self._info = info
        self.vector_env: Any = DictInfoToList(envs) if info else envs
        self._returns, self._lengths = np.zeros(envs.num_envs), np.zeros(envs.num_envs, int)
        super().__init__(envs.num_envs, envs.single_observation_space, envs.single_action_space)

    def reset(self) -> Any:
        return self._begin(np.ones(self.num_envs, bool))

    def step_async(self, actions: Array) -> None:
        self._actions = actions

    def step_wait(self) -> Any:
        observation, rewards, terminated, truncated, infos = self.vector_env.step(self._actions)
        infos = infos if self._info else [{} for _ in range(self.num_envs)]
        ended = terminated | truncated
        self._returns += rewards
        self._lengths += 1
        if np.count_nonzero(ended):
            for i in np.flatnonzero(ended).tolist():
                infos[i] |= {
                    "terminal_observation": _member(observation, i),
                    "TimeLimit.truncated": bool(truncated[i] and not terminated[i]),
                    "episode": {"r": float(self._returns[i]), "l": int(self._lengths[i])},
                }
            observation = self._begin(ended)
        return observation, rewards.astype(np.float32), ended, infos

    def get_images(self) -> list[Array]:
        return list(self.vector_env.render())

    def close(self) -> None:
        self.vector_env.close()

    def get_attr(self, attr_name: str, indices: Any = None) -> list[Any]:
        """Return the vector environment's attribute, once for each requested sub-environment."""
        return [getattr(self.vector_env.unwrapped, attr_name) for _ in self._get_indices(indices)]

    def set_attr(self, attr_name: str, value: Any, indices: Any = None) -> None:
        self._refuse_some(indices)
        setattr(self.vector_env.unwrapped, attr_name, value)

    def env_method(
        self, method_name: str, *args: Any, indices: Any = None, **kwargs: Any
    ) -> list[Any]:
        self._refuse_some(indices)
        return [getattr(self.vector_env.unwrapped, method_name)(*args, **kwargs)] * self.num_envs

    def env_is_wrapped(self, wrapper_class: type, indices: Any = None) -> list[bool]:
        """Return True only for `Monitor`, whose episode statistics this class provides."""
        return [wrapper_class.__name__ == "Monitor" for _ in self._get_indices(indices)]

    def _begin(self, members: Array) -> Any:
        """Reset the sub-environments in a mask, with any seeds and options set for them."""
        shared = self._options[0]
        if any(options is not shared and (options or shared) for options in self._options):
            raise UsageError("The members share their options. Give set_options one dict.")
        options = shared if members.all() else shared | {"reset_mask": members.copy()}
        first = self._seeds[0]
        # One seed stands for those that count up from it, and suits `draw="together"` too.
        usual = [None if first is None else first + i for i in range(self.num_envs)]
        seed = first if self._seeds == usual else self._seeds
        observation, infos = self.vector_env.reset(seed=seed, options=options or None)
        self._reset_seeds()
        self._reset_options()
        self._returns[members] = self._lengths[members] = 0
        for i in np.flatnonzero(members) if self._info else ():
            self.reset_infos[i] = infos[i]
        return observation

    def _refuse_some(self, indices: Any) -> None:
        if indices is not None:
            raise UsageError("The members are one object. Leave out `indices=`.")


def _check_reset_mask(envs: VectorEnv) -> None:
    """Try out another library's vector environment, and refuse it if it ignores `reset_mask`."""
    ours = type(envs).__module__.startswith("mnemogym.")
    if ours or isinstance(envs, SyncVectorEnv | AsyncVectorEnv) or envs.num_envs == 1:
        return
    envs.reset()
    for _ in range(_TRIAL_STEPS):
        before, _, terminated, truncated, _ = deepcopy(envs.step(envs.action_space.sample()))
        mask = np.asarray(terminated | truncated) | (np.arange(envs.num_envs) == 0)
        after, _ = envs.reset(options={"reset_mask": mask.copy()})
        if not data_equivalence(_member(before, ~mask), _member(after, ~mask), exact=True):
            raise UsageError(
                f"{type(envs).__name__} ignores `reset_mask`, so the end of one episode restarts "
                'all. Give gym.make_vec vectorization_mode="sync".'
            )


def _member(observation: Any, index: int | Array) -> Any:
    if isinstance(observation, dict):
        return {key: _member(part, index) for key, part in observation.items()}
    if isinstance(observation, tuple):
        return tuple(_member(part, index) for part in observation)
    return observation[index].copy()
