"""A whole observation as one vector."""

import gymnasium as gym
import numpy as np
from gymnasium import spaces

from mnemogym.errors import UsageError
from mnemogym.interface import Array, Observation


class Flatten(gym.ObservationWrapper, gym.utils.RecordConstructorArgs):
    """Join a `Dict` of `Box`es into one float32 `Box`, in alphabetical order of the keys.

    Unlike Gymnasium's `FlattenObservation`, it scales pixels to run from 0 to 1, and its layout
    does not depend on how the `Dict` was built.

    Attributes:
        slices: Where each key lies in the vector.
    """

    def __init__(self, env: gym.Env):
        gym.utils.RecordConstructorArgs.__init__(self)
        gym.ObservationWrapper.__init__(self, env)
        self.observation_space = flat_space(env.observation_space)
        self.slices, start = {}, 0
        for key, box in sorted(_boxes(env.observation_space).items()):
            self.slices[key] = slice(start, start + box.low.size)
            start += box.low.size

    def observation(self, observation: Observation) -> Array:
        return flatten(observation)


def flat_space(space: gym.Space) -> spaces.Box:
    """Return the observation space that `Flatten` makes of another."""
    boxes = _boxes(space)
    low = flatten({key: box.low for key, box in boxes.items()})
    high = flatten({key: box.high for key, box in boxes.items()})
    return spaces.Box(low, high, dtype=np.float32)


def flatten(observation: Observation, *members: int) -> Array:
    """Return one vector, or a row for each of `members` if the values have that leading axis."""
    values = [observation[key] for key in sorted(observation)]
    scaled = [value / np.float32(255) if value.dtype.char == "B" else value for value in values]
    return np.concatenate([v.reshape(*members, -1) for v in scaled], axis=-1, dtype=np.float32)


def _boxes(space: gym.Space) -> dict[str, spaces.Box]:
    parts = space.spaces if isinstance(space, spaces.Dict) else {}
    boxes = {key: part for key, part in parts.items() if isinstance(part, spaces.Box)}
    if not boxes or len(boxes) < len(parts):
        raise UsageError(
            f"Flatten needs a flat Dict of Boxes, and this {type(space).__name__} is none. "
            "For other spaces, use gymnasium.wrappers.FlattenObservation."
        )
    return boxes
