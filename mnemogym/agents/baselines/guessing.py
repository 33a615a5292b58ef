"""Chance level: a fair coin on every question."""

from collections.abc import Sequence

import numpy as np

from mnemogym.agents.model import Model
from mnemogym.interface import Array, Observation, Setup
from mnemogym.settings import Settings


class Guessing:
    """Give both actions the same probability, and learn nothing."""

    def __init__(self, configs: Sequence[Settings], setup: Setup):
        self.size = len(configs)

    def act(self, observation: Observation) -> Array:
        return np.full((self.size, 2), 0.5)

    def learn(self, observation: Observation, action: Array, after: Observation) -> None:
        pass


MODEL = Model("", Settings, Guessing)
