"""What the PyTorch network and the compiled one share, so that they start alike."""

from dataclasses import dataclass
from typing import Protocol

import numpy as np

from mnemogym.interface import Array, Tensors


@dataclass(frozen=True)
class Design:
    """WiNN, or with `context_size` 0 a plain CNN.

    Attributes:
        backbone: As the setting of that name.
        shape: The input's height, width and channels.
        trained: The parts that a weight step moves: `backbone`, `attention`, `readout`.
        learning_rate: Of a weight step.
        context_size: Numbers in the context.
        context_rate: Of a context step.
        context_decay: Times the context, added to its gradient.
    """

    backbone: str
    shape: tuple[int, ...]
    trained: tuple[str, ...]
    learning_rate: float
    context_size: int = 0
    context_rate: float = 0.0
    context_decay: float = 0.0

    @property
    def swapped(self) -> bool:
        """Whether the backbone is a user's PyTorch module."""
        return ":" in self.backbone and not self.backbone.endswith(".safetensors")


class Network(Protocol):
    """One participant's network, looking at one input at a time."""

    @property
    def context(self) -> Array:
        """The context, c."""

    def see(self, image: Array) -> None:
        """Take a float32 input in the design's shape."""

    def respond(self) -> float:
        """Return the logit of action 1 minus that of action 0. Each step needs a new response."""

    def step_context(self, label: int) -> None:
        """Take one Adam step on the context."""

    def step_weights(self, label: int) -> None:
        """Take one Adam step on the trained parts."""

    def state(self) -> Tensors:
        """Return all that learning changes."""

    def restore(self, state: Tensors) -> None:
        """Take up a saved state."""


def linear(inputs: int, outputs: int, rng: np.random.Generator) -> Array:
    """Return a linear layer as PyTorch starts it: a row for each input, then the bias."""
    bound = max(inputs, 1) ** -0.5
    return rng.uniform(-bound, bound, (inputs + 1, outputs)).astype(np.float32)
