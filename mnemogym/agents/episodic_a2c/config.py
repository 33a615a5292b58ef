"""The model's settings. The paper gives no values, so all of these are ours."""

from dataclasses import dataclass
from typing import Literal

from mnemogym.memory.colours import ColourConfig
from mnemogym.memory.familiarity import FamiliarityConfig
from mnemogym.settings import setting


@dataclass(frozen=True)
class EpisodicConfig(ColourConfig, FamiliarityConfig):
    policy_units: int = setting(16, "Units of the memory policy's GRU.", low=1, high=1024)
    decision_units: int = setting(16, "Hidden units of the decision network.", low=1, high=1024)
    memory_credit: bool = setting(True, "Credit an encoding with the payoff of its retrieval.")
    discount: float = setting(0.5, "gamma, per trial, for the memory policy.", low=0, high=1)
    memory_entropy: float = setting(0.0, "beta, the memory policy's entropy bonus.", low=0)
    decision_entropy: float = setting(0.01, "The decision network's entropy bonus.", low=0)
    learning_rate: float = setting(0.01, "Of Adam.", low=0, high=1)
    sessions_per_update: int = setting(16, "Fresh sessions for a gradient step.", low=1, high=1024)
    backprop_steps: int = setting(5, "Steps that a gradient flows back.", low=1, high=10_000)
    temperature: float = setting(1.0, "Of the choice of card at test; training uses 1.", low=0)
    backend: Literal["auto", "torch"] = setting(
        "auto", "`torch` runs every network in PyTorch and steps through the environment."
    )

    def torch_device(self, device: str) -> str | None:
        """Return where PyTorch runs the networks, or None if the kernels do."""
        return None if self.backend == "auto" and device == "cpu" else device
