"""Frame stacking with past actions, for a policy that has no memory."""

from typing import Any

import gymnasium as gym
import numpy as np
from gymnasium import spaces
from gymnasium.vector import AutoresetMode, VectorEnv, VectorWrapper
from gymnasium.vector.utils import batch_space

from mnemogym.errors import UsageError
from mnemogym.interface import Array, Observation
from mnemogym.wrappers.calls import PassesCalls

MAX_STEPS = 1000
ACTION = "previous_action"


class History(gym.Wrapper, gym.utils.RecordConstructorArgs):
    """Stack the last `steps` observations, each with the action that led to it (frame stacking).

    Each key is concatenated along its last axis, oldest first, so a vector stays a vector and an
    image gains channels. Steps before the last reset are zeros. The new key `previous_action` is
    one-hot, or all zeros after a step that asked for no response. A plain `Box` observation is put
    under the key `observation`.

    Args:
        env: An environment with `Discrete` actions, whose observation is a `Box` or a flat `Dict`
            of them. For a vector environment, a `VectorHistory` is returned.
        steps: Number of observations to stack, including the current one. With 1, the wrapper only
            adds the previous action.
    """

    def __new__(cls, env: Any = None, *args: Any, **kwargs: Any) -> Any:
        if isinstance(env, VectorEnv):
            return VectorHistory(env, *args, **kwargs)
        return super().__new__(cls)

    def __init__(self, env: gym.Env, steps: int = 8):
        gym.utils.RecordConstructorArgs.__init__(self, steps=steps)
        gym.Wrapper.__init__(self, env)
        self._answers = _answers(env.action_space, steps)
        self._plain = isinstance(env.observation_space, spaces.Box)
        self._no_answer = np.zeros_like(self._answers[0])
        self._space = history_space(env.observation_space, steps, len(self._answers))
        self.observation_space = self._space

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[Observation, dict[str, Any]]:
        observation, info = self.env.reset(seed=seed, options=options)
        self._recent = blank(self._space)
        return self._see(observation, self._no_answer), info

    def step(self, action: Any) -> tuple[Observation, Any, bool, bool, dict[str, Any]]:
        observation, reward, terminated, truncated, info = self.env.step(action)
        answer = self._answers[int(action)] if self._asked else self._no_answer
        return self._see(observation, answer), reward, terminated, truncated, info

    def _see(self, observation: Any, answer: Array) -> Observation:
        observation = {"observation": observation} if self._plain else observation
        self._asked = "asked" not in observation or observation["asked"][0] > 0
        self._recent = push(self._recent, observation, answer)
        # Copies, because the caller may write into them.
        return {key: value.copy() for key, value in self._recent.items()}


class VectorHistory(PassesCalls, VectorWrapper):
    """`History` for a vector environment. A sub-environment's history is cleared when it resets."""

    def __init__(self, env: VectorEnv, steps: int = 8):
        super().__init__(env)
        if env.metadata.get("autoreset_mode") == AutoresetMode.SAME_STEP:
            raise UsageError(
                "History needs to see each episode's last observation, which SAME_STEP hides. "
                "Use AutoresetMode.NEXT_STEP, or put History around each member."
            )
        self._answers = _answers(env.single_action_space, steps)
        self._plain = isinstance(env.single_observation_space, spaces.Box)
        space = history_space(env.single_observation_space, steps, len(self._answers))
        self.single_observation_space = space
        self.observation_space = batch_space(space, self.num_envs)
        self._recent = blank(space, self.num_envs)
        self._ended = np.zeros(self.num_envs, bool)

    def reset(
        self, *, seed: Any = None, options: dict[str, Any] | None = None
    ) -> tuple[Observation, dict[str, Any]]:
        fresh = (options or {}).get("reset_mask", np.ones(self.num_envs, bool))
        observation, info = self.env.reset(seed=seed, options=options)
        before = self._recent
        self._push(observation, np.zeros((self.num_envs, len(self._answers)), np.float32), fresh)
        for key, value in self._recent.items():
            value[~fresh] = before[key][~fresh]
        self._ended &= ~fresh
        return self._copy(), info

    def step(self, actions: Any) -> tuple[Observation, Any, Any, Any, dict[str, Any]]:
        observation, rewards, terminated, truncated, info = self.env.step(actions)
        answers = self._answers.take(actions, axis=0)
        if "asked" in self._recent:
            answers *= self._recent["asked"][:, -1:] > 0
        self._push(observation, answers, self._ended)
        self._ended = terminated | truncated
        return self._copy(), rewards, terminated, truncated, info

    def _push(self, observation: Any, answers: Array, fresh: Array) -> None:
        if np.count_nonzero(fresh):
            answers[fresh] = 0
            for value in self._recent.values():
                value[fresh] = 0
        observation = {"observation": observation} if self._plain else observation
        self._recent = push(self._recent, observation, answers)

    def _copy(self) -> Observation:
        return {key: value.copy() for key, value in self._recent.items()}


def _answers(actions: gym.Space, steps: int) -> Array:
    """Check the arguments of a history, and return each action's one-hot code."""
    if not (isinstance(steps, int | np.integer) and 1 <= steps <= MAX_STEPS):
        raise UsageError(f"steps={steps!r} must be a whole number from 1 to {MAX_STEPS:,}.")
    if not isinstance(actions, spaces.Discrete) or actions.start:
        raise UsageError(f"History needs Discrete actions from 0, not {actions}.")
    return np.eye(actions.n, dtype=np.float32)


def history_space(space: gym.Space, steps: int, actions: int = 2) -> spaces.Dict:
    """Return the observation space of `History`, given the wrapped environment's `space`."""
    parts = dict(space.spaces) if isinstance(space, spaces.Dict) else {"observation": space}
    if ACTION in parts:
        raise UsageError(f"The observation already has {ACTION}. Wrap it in History only once.")
    parts[ACTION] = spaces.Box(0, 1, (actions,), np.float32)
    joined: dict[str, gym.Space] = {}
    for key, box in parts.items():
        if not (isinstance(box, spaces.Box) and box.shape):
            raise UsageError(
                f"History needs arrays, and {key} is {box}. "
                "Apply gymnasium.wrappers.FlattenObservation first."
            )
        low, high = np.minimum(box.low, 0), np.maximum(box.high, 0)
        joined[key] = spaces.Box(np.tile(low, steps), np.tile(high, steps), dtype=low.dtype.type)
    return spaces.Dict(joined)


def blank(space: spaces.Dict, *members: int) -> Observation:
    """Return an all-zero history for a `history_space`. `members` is an optional batch size."""
    return {key: np.zeros(members + (box.shape or ()), box.dtype) for key, box in space.items()}


def push(recent: Observation, observation: Observation, answer: Array) -> Observation:
    """Return the history `recent` with a new observation and one-hot `answer` appended.

    The oldest step is dropped. The arrays may have a leading batch axis.
    """
    return {
        key: np.concatenate((recent[key][..., new.shape[-1] :], new), axis=-1)
        for key, new in (observation | {ACTION: answer}).items()
    }
