"""Helpers and base classes that `Familiarity`, `ColourAverages` and `EpisodicMemory` share."""

from copy import copy
from typing import Any, Literal

import gymnasium as gym
import numpy as np
from gymnasium import spaces
from gymnasium.vector import AutoresetMode, VectorEnv, VectorWrapper
from gymnasium.vector.utils import batch_space, iterate

from mnemogym.errors import UsageError
from mnemogym.interface import Array, Observation, option_keys
from mnemogym.wrappers.calls import PassesCalls

_KEYS = {"stimulus", "option_0", "option_1", "asked", "feedback", "feedback_shown"}


def goal_of(space: gym.Space) -> Literal["earn", "match"] | None:
    """Return the goal of a mnemogym task, or None for any other observations."""
    parts = getattr(space, "spaces", None)
    if not (isinstance(parts, dict) and parts.keys() >= _KEYS and parts["asked"].shape == (1,)):
        return None
    return "earn" if parts["feedback"].shape == (parts["option_0"].shape[0] + 1,) else "match"


def options_of(parts: dict[str, Any]) -> tuple[str, ...]:
    return option_keys(sum(key.startswith("option_") for key in parts))


def card_spaces(env: gym.Env, wrapper: str) -> tuple[dict[str, spaces.Box], tuple[str, ...]]:
    """Return the observation's spaces and its options' keys, if the task's goal is to earn."""
    space: Any = env.observation_space
    if (goal := goal_of(space)) is None:
        raise UsageError(
            f"{wrapper} needs a mnemogym environment's own observations. Put it inside any "
            "wrapper that flattens them, such as EpisodicMemory."
        )
    if goal != "earn" or len(space["stimulus"].shape) > 1:
        raise UsageError(
            f"{wrapper} needs vectors as stimuli, and feedback that shows an option with its "
            "payoff. Use it on a task whose goal is 'earn', such as an EpisodicPolicy one."
        )
    return dict(space.spaces), options_of(space.spaces)


def autoreset_mode(env: VectorEnv) -> AutoresetMode:
    return AutoresetMode(env.metadata.get("autoreset_mode", AutoresetMode.NEXT_STEP))


def reset_mask(env: VectorEnv, options: dict[str, Any] | None) -> Array:
    """Return which sub-environments a reset affects. Call it before Gymnasium pops the option."""
    return (options or {}).get("reset_mask", np.ones(env.num_envs, bool))


class Annotating(gym.ObservationWrapper):
    """Adds keys to the observation, from a state that lasts one session.

    A vector environment gives a `VectorAnnotating`.
    """

    def __new__(cls, env: Any = None, *args: Any, **kwargs: Any) -> Any:
        if not isinstance(env, VectorEnv):
            return super().__new__(cls)
        member: gym.Env = gym.Env()
        member.observation_space = env.single_observation_space
        return VectorAnnotating(env, cls(member, *args, **kwargs))

    def begin(self) -> None:
        """Replace the state with that of a new session."""
        raise NotImplementedError

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[Observation, dict[str, Any]]:
        self.begin()
        return super().reset(seed=seed, options=options)


class VectorAnnotating(PassesCalls, VectorWrapper):
    """A copy of one `Annotating` wrapper for each member of a vector environment."""

    def __init__(self, env: VectorEnv, wrapper: Annotating):
        super().__init__(env)
        self.single_observation_space = wrapper.observation_space
        self.observation_space = batch_space(wrapper.observation_space, self.num_envs)
        self._wrappers = [copy(wrapper) for _ in range(self.num_envs)]
        self._seen: list[Any] = [None] * self.num_envs
        self._ended = np.zeros(self.num_envs, bool)
        self._same_step = autoreset_mode(env) is AutoresetMode.SAME_STEP

    def reset(
        self, *, seed: Any = None, options: dict[str, Any] | None = None
    ) -> tuple[Observation, dict[str, Any]]:
        fresh = reset_mask(self, options)
        observation, info = self.env.reset(seed=seed, options=options)
        self._ended &= ~fresh
        return self._annotated(observation, fresh, fresh), info

    def step(self, actions: Any) -> tuple[Observation, Any, Any, Any, dict[str, Any]]:
        observation, rewards, terminated, truncated, info = self.env.step(actions)
        fresh, self._ended = self._ended, terminated | truncated
        if self._same_step:
            fresh = self._ended
            for i in np.flatnonzero(fresh):
                info["final_obs"][i] = self._wrappers[i].observation(info["final_obs"][i])
        observation = self._annotated(observation, fresh, np.ones_like(fresh))
        return observation, rewards, terminated, truncated, info

    def _annotated(self, observation: Observation, fresh: Array, moved: Array) -> Observation:
        for i, seen in enumerate(iterate(self.env.observation_space, observation)):
            if fresh[i]:
                self._wrappers[i].begin()
            if moved[i]:
                self._seen[i] = self._wrappers[i].observation(seen)
        added = [key for key in self._seen[0] if key not in observation]
        return observation | {key: np.stack([seen[key] for seen in self._seen]) for key in added}
