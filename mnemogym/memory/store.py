"""The episodic store as a hash table, for code that runs without PyTorch.

`mnemogym.nn.GatedStore` is its definition.
"""

from collections.abc import Hashable, Iterable
from typing import Any

import numpy as np

from mnemogym.interface import Array


class Store:
    """One participant's memories. Each keeps the step that wrote it, to send credit there."""

    def __init__(self) -> None:
        self.memories: dict[Hashable, tuple[Any, int]] = {}

    def encode(self, key: Hashable, value: Any, step: int) -> None:
        self.memories[key] = value, step

    def retrieve(self, cues: Iterable[Hashable], values: Array, encoded_at: Array) -> None:
        """Fill in the value and the step of each cue that is found, and leave the other rows."""
        for row, cue in enumerate(cues):
            if memory := self.memories.get(cue):
                values[row], encoded_at[row] = memory


def recalled_payoffs(found: Array, payoffs: Array) -> Array:
    """Return 1 for each option that was found, followed by 2v - 1 for each. A miss gives 0."""
    return np.concatenate([found, np.where(found, 2 * payoffs - 1, 0)], -1, dtype=np.float32)
