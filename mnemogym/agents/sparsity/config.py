"""The settings of the sparsity networks, and what both back ends take and return."""

from dataclasses import dataclass
from typing import Literal

from mnemogym.agents.backend import BACKEND_HELP
from mnemogym.interface import Array
from mnemogym.settings import Settings, setting

INITIAL_BIAS = 0.01
EMBEDDING_LAYER = 2  # of the five hidden layers, from 0

Response = tuple[Array, Array]
"""The embedding and the raw output, with one row an item."""


@dataclass(frozen=True)
class SparsityConfig(Settings):
    capacity: int = setting(
        32, "The width of the outer hidden layers, h. The inner two have h/2.", low=2, high=1024
    )
    embedding: int = setting(18, "The width of the middle layer, e.", low=1, high=256)
    alpha: float = setting(
        0.1, "The elastic net's L1 ratio: 1 is pure L1, and 0 pure L2.", low=0, high=1
    )
    penalty: float = setting(
        0.01,
        "The scale of the penalty, lambda. The paper's formula has no scale, which amounts to 1.",
        low=0,
    )
    dropout: float = setting(0.3, "The dropout probability of a hidden unit.", low=0, high=0.99)
    learning_rate: float = setting(
        0.001, "AdamW's learning rate at the start of each phase.", low=0, high=1
    )
    weight_decay: float = setting(0.001, "AdamW's weight decay.", low=0, high=1)
    patience: int = setting(
        20, "The learning rate halves after more epochs than this without improvement.", low=0
    )
    lowest_rate: float = setting(1e-5, "The lower bound on the learning rate.", low=0)
    batch_size: int = setting(
        32, "The number of consecutive pairs in one update.", low=2, high=4096
    )
    pretraining_epochs: int = setting(
        100,
        "The number of full-batch updates of autoencoder pretraining on the items.",
        low=0,
        high=10_000,
    )
    epochs: int = setting(
        125,
        "The number of passes over the pairs seen before the first question.",
        low=1,
        high=10_000,
    )
    later_epochs: int = setting(
        1, "The number of passes over pairs that arrive between questions.", low=0, high=10_000
    )
    choice: Literal["similarity", "retrieval"] = setting(
        "similarity",
        "Compare cue and option by the cosine similarity of their embeddings, as the paper does, "
        "or by the probability that either retrieves the other. `earn` tasks always use "
        "retrieval.",
    )
    temperature: float = setting(
        0.0, "The softmax temperature of the choice, in units of cosine or probability.", low=0
    )
    backend: Literal["auto", "torch"] = setting("auto", BACKEND_HELP)
    module: str = setting(
        "", "Your own subclass of `PairNetwork`, as `package.module:Class`. It runs in PyTorch."
    )

    def widths(self, items: int) -> tuple[int, ...]:
        """Return the widths of the input, the five hidden layers and the output."""
        outer, inner = self.capacity, self.capacity // 2
        return items, outer, inner, self.embedding, inner, outer, items


@dataclass(frozen=True)
class Epoch:
    """A list of pairs, cut into batches.

    Attributes:
        inputs: The first item of each pair.
        targets: What followed it, as one row of probabilities.
        bounds: Where each batch begins, and where the last ends.
        reconstruct: Whether the loss is the squared error of pretraining, not cross-entropy.
    """

    inputs: Array
    targets: Array
    bounds: Array
    reconstruct: bool
