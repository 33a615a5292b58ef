"""The settings of the two networks."""

from dataclasses import dataclass
from typing import Any, ClassVar, Literal

from mnemogym.agents.backend import BACKEND_HELP
from mnemogym.settings import Settings, setting

HIDDEN_BIAS = 0.1  # fixed


def _learning_rate(default: float) -> Any:
    return setting(default, "The learning rate of gradient descent, eta.", low=0, high=1)


def _cue_gain(default: float) -> Any:
    return setting(default, "The gain that multiplies the context cue, kappa.", low=0, high=8)


def _temperature(default: float) -> Any:
    return setting(default, "The softmax temperature of the choice, T, in log odds.", low=0)


def _centred(default: bool) -> Any:
    return setting(default, "Whether inputs are centred on their running mean.")


@dataclass(frozen=True)
class NetworkConfig(Settings):
    """The defaults are those of the plain network."""

    learning_rate: float = _learning_rate(0.2)
    cue_gain: float = _cue_gain(2.0)
    temperature: float = _temperature(1.0)
    centred: bool = _centred(False)
    hidden_size: int = setting(100, "The number of hidden units.", low=1, high=10_000)
    cue_size: int = setting(2, "How many entries at the end of the stimulus are the cue.", low=0)
    sees_options: bool = setting(False, "Whether the input includes option 1 minus option 0.")
    backend: Literal["auto", "torch"] = setting("auto", BACKEND_HELP)


@dataclass(frozen=True)
class MLPConfig(NetworkConfig):
    hebbian_rate: ClassVar[float] = 0.0
    cue_rate: ClassVar[float] = 1.0


@dataclass(frozen=True)
class HebbianConfig(NetworkConfig):
    learning_rate: float = _learning_rate(0.0906)
    cue_gain: float = _cue_gain(3.0)
    temperature: float = _temperature(0.681)
    centred: bool = _centred(True)
    hebbian_rate: float = setting(
        0.00258, "The learning rate of Oja's rule, eta_H.", low=0, high=0.005
    )
    cue_rate: float = setting(
        0.57,
        "The update rate of the sluggish cue, an exponential moving average, a. 1 is no lag.",
        low=0,
        high=1,
    )
