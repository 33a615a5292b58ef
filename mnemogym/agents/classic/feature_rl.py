"""Reinforcement learning over features, with decay of the unchosen ones (Niv et al. 2015)."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from mnemogym.agents.choice import choose, leads_of
from mnemogym.agents.model import ELSEWHERE, Model, Preset
from mnemogym.errors import UsageError
from mnemogym.interface import Array, Observation, Setup, Task
from mnemogym.settings import Settings, each, setting


@dataclass(frozen=True)
class FeatureRLConfig(Settings):
    """The defaults are the means of Niv et al.'s fits, to other people on a related task."""

    learning_rate: float = setting(
        0.122, "The learning rate of the chosen features' weights, eta.", low=0, high=1
    )
    decay: float = setting(
        0.466, "The rate at which the unchosen features' weights decay to 0, d.", low=0, high=1
    )
    temperature: float = setting(
        0.0968, "The softmax temperature of the choice in points, 1 / beta.", low=0
    )


class FeatureRL:
    """Value a card by the sum of its features' weights, which are (features, participants)."""

    def __init__(self, configs: Sequence[FeatureRLConfig], setup: Setup):
        self.learning_rate, self.decay = each(configs, "learning_rate"), each(configs, "decay")
        self.temperature = each(configs, "temperature")
        self.option_keys = setup.task.option_keys
        self.weights = np.zeros((setup.task.size("option_0"), len(configs)))  # W

    def act(self, observation: Observation) -> Array:
        self.weights[:, np.flatnonzero(observation["start"])] = 0
        values = np.array([self._value(observation[key].T) for key in self.option_keys])  # V
        return choose(leads_of(values.T), self.temperature)

    def learn(self, observation: Observation, action: Array, after: Observation) -> None:
        told = after["feedback_shown"][:, 0] > 0  # not after a missed response
        feedback = np.ascontiguousarray(after["feedback"].T, np.float64)
        chosen, reward = feedback[:-1], feedback[-1]

        value = self._value(chosen)
        error = reward - value  # delta
        self.weights *= 1 - told * self.decay * (1 - chosen)
        self.weights += told * self.learning_rate * error * chosen

        self._told, self._latent = told, {"value": value, "prediction_error": error}

    def columns(self) -> dict[str, Array]:
        latent = {name: np.where(self._told, x, np.nan) for name, x in self._latent.items()}
        return latent | {f"weight_{i}": weight.copy() for i, weight in enumerate(self.weights)}

    def _value(self, card: Array) -> Array:
        return np.einsum("fp,fp->p", self.weights, card)


def _check(config: FeatureRLConfig, task: Task) -> None:
    if task.goal != "earn" or task.size("stimulus") > 1 or len(task.shape("option_0")) != 1:
        raise UsageError(
            "feature-rl learns which features of the options pay, where nothing but the options "
            "is shown, and this task is not of that kind. Use it on Classic-HiddenFeature-v0."
        )


_PRESET = Preset("printed", knows="It is not told when the hidden feature changes.")

MODEL = Model(
    "",
    FeatureRLConfig,
    FeatureRL,
    {"Classic-HiddenFeature-v0": {"reference": _PRESET}, ELSEWHERE: {"default": _PRESET}},
    _check,
    chunk=100,
    search={"learning_rate": (0.05, 0.122, 0.3), "decay": (0.2, 0.466, 0.8)},
)
