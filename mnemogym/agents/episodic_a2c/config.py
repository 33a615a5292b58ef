"""The model's settings. The paper gives no values, so all of these are ours."""

from dataclasses import dataclass
from typing import Literal

from mnemogym.agents.backend import BACKEND_HELP
from mnemogym.memory.colours import ColourConfig
from mnemogym.memory.familiarity import FamiliarityConfig
from mnemogym.settings import setting


@dataclass(frozen=True)
class EpisodicConfig(ColourConfig, FamiliarityConfig):
    policy_units: int = setting(
        16, "The number of units in the memory policy's GRU.", low=1, high=1024
    )
    decision_units: int = setting(
        16, "The number of hidden units in the decision network.", low=1, high=1024
    )
    memory_credit: bool = setting(
        True,
        "Whether an encoding is credited with the payoff of the trial on which it is retrieved.",
    )
    discount: float = setting(0.5, "The memory policy's discount per trial, gamma.", low=0, high=1)
    memory_entropy: float = setting(0.0, "The memory policy's entropy bonus, beta.", low=0)
    decision_entropy: float = setting(0.01, "The decision network's entropy bonus.", low=0)
    learning_rate: float = setting(0.01, "Adam's learning rate.", low=0, high=1)
    sessions_per_update: int = setting(
        16, "The number of new sessions in each gradient step.", low=1, high=1024
    )
    backprop_steps: int = setting(
        5, "The length of truncated backpropagation through time, in steps.", low=1, high=10_000
    )
    temperature: float = setting(
        1.0, "The softmax temperature of the choice of card at test. Training uses 1.", low=0
    )
    backend: Literal["auto", "torch"] = setting("auto", BACKEND_HELP)
