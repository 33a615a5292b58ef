"""A whole observation as one vector."""

from typing import Any

import gymnasium as gym
import numpy as np
from gymnasium import spaces
from gymnasium.vector import VectorEnv, VectorObservationWrapper
from gymnasium.vector.utils import batch_space

from mnemogym.errors import UsageError
from mnemogym.interface import Array, Observation
from mnemogym.wrappers.calls import PassesCalls


class Flatten(gym.ObservationWrapper, gym.utils.RecordConstructorArgs):
    """Concatenate a `Dict` of `Box`es into one float32 `Box`, in alphabetical order of the keys.

    Unlike Gymnasium's `FlattenObservation`, it scales pixels to the range 0 to 1, and its layout
    does not depend on how the `Dict` was built. For a vector environment, a `VectorFlatten` is
    returned.

    Attributes:
        slices: The slice of the flat vector that each key occupies.
    """

    def __new__(cls, env: Any = None, *args: Any, **kwargs: Any) -> Any:
        return VectorFlatten(env) if isinstance(env, VectorEnv) else super().__new__(cls)

    def __init__(self, env: gym.Env):
        gym.utils.RecordConstructorArgs.__init__(self)
        gym.ObservationWrapper.__init__(self, env)
        self.observation_space = flat_space(env.observation_space)
        self.slices = _slices(env.observation_space)

    def observation(self, observation: Observation) -> Array:
        return flatten(observation)


class VectorFlatten(PassesCalls, VectorObservationWrapper):
    """`Flatten` for a vector environment, with one row per sub-environment."""

    def __init__(self, env: VectorEnv):
        super().__init__(env)
        self.single_observation_space = flat_space(env.single_observation_space)
        self.observation_space = batch_space(self.single_observation_space, self.num_envs)
        self.slices = _slices(env.single_observation_space)

    def observations(self, observations: Observation) -> Array:
        return flatten(observations, self.num_envs)


def flat_space(space: gym.Space) -> spaces.Box:
    """Return the observation space of `Flatten`, given the wrapped environment's `space`."""
    boxes = _boxes(space)
    low = flatten({key: box.low for key, box in boxes.items()})
    high = flatten({key: box.high for key, box in boxes.items()})
    return spaces.Box(low, high, dtype=np.float32)


def flatten(observation: Observation, *members: int) -> Array:
    """Flatten one observation into a vector. For a batch, pass its size as `members`."""
    values = [observation[key] for key in sorted(observation)]
    scaled = [value / np.float32(255) if value.dtype.char == "B" else value for value in values]
    return np.concatenate([v.reshape(*members, -1) for v in scaled], axis=-1, dtype=np.float32)


def _slices(space: gym.Space) -> dict[str, slice]:
    slices, start = {}, 0
    for key, box in sorted(_boxes(space).items()):
        slices[key] = slice(start, start + box.low.size)
        start += box.low.size
    return slices


def _boxes(space: gym.Space) -> dict[str, spaces.Box]:
    parts = space.spaces if isinstance(space, spaces.Dict) else {}
    boxes = {key: part for key, part in parts.items() if isinstance(part, spaces.Box)}
    if not boxes or len(boxes) < len(parts):
        raise UsageError(
            f"Flatten needs a flat Dict of Boxes, and this {type(space).__name__} is none. "
            "For other spaces, use gymnasium.wrappers.FlattenObservation."
        )
    return boxes
