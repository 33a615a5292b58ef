"""Chance level: a uniform guess on every question."""

from collections.abc import Sequence

import numpy as np

from mnemogym.agents.model import Model
from mnemogym.interface import Array, Observation, Setup
from mnemogym.settings import Settings


class Guessing:
    """Give every action the same probability, and learn nothing."""

    def __init__(self, configs: Sequence[Settings], setup: Setup):
        self.shape = len(configs), setup.task.n_options

    def act(self, observation: Observation) -> Array:
        return np.full(self.shape, 1 / self.shape[1])

    def learn(self, observation: Observation, action: Array, after: Observation) -> None:
        pass


MODEL = Model("", Settings, Guessing)
