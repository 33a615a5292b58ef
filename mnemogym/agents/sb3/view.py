"""What a policy is shown, in training and at test alike."""

import numpy as np
from gymnasium import spaces

from mnemogym.interface import Array, Observation, Task
from mnemogym.wrappers.flatten import flat_space, flatten
from mnemogym.wrappers.history import blank, history_space, push

_ANSWERS = np.eye(2, dtype=np.float32)


class View:
    """`Flatten(History(env))` for a whole cohort at once. Images are left unflattened."""

    def __init__(self, task: Task, history: int, members: int):
        recent = history_space(task.observation_space, history)
        self.space: spaces.Space = recent if task.pixels else flat_space(recent)
        self._pixels, self._members = task.pixels, members
        self._recent = blank(recent, members)
        self._answer = np.zeros((members, 2), np.float32)

    def see(self, observation: Observation) -> Observation | Array:
        self._recent = push(self._recent, observation, self._answer)
        self._answer = np.zeros_like(self._answer)  # a frozen probe never tells the action
        return dict(self._recent) if self._pixels else flatten(self._recent, self._members)

    def note(self, observation: Observation, action: Array) -> None:
        self._answer = _ANSWERS[action] * observation["asked"]
