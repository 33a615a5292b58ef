"""The episodic store: cards with their values, found again by exact match."""

import numpy as np

from mnemogym.interface import Array


class Store:
    """One participant's memories. Each keeps the step that wrote it, to send credit there."""

    def __init__(self) -> None:
        self.memories: dict[bytes, tuple[float, int]] = {}

    def encode(self, feedback: Array, step: int) -> None:
        """Keep the card that was turned over, with its value."""
        self.memories[feedback[:-1].tobytes()] = float(feedback[-1]), step

    def retrieve(self, *cards: Array) -> tuple[Array, Array]:
        """Look up the cards on offer.

        Return 1 for each card that is found followed by 2v - 1 for each, all 0 without a hit, and
        the step that encoded each card, or -1.
        """
        recalled, encoded_at = nothing_recalled(n_options=len(cards))
        for side, card in enumerate(cards):
            if memory := self.memories.get(card.tobytes()):
                value, encoded_at[side] = memory
                recalled[side], recalled[len(cards) + side] = 1, 2 * value - 1
        return recalled, encoded_at


def nothing_recalled(*shape: int, n_options: int = 2) -> tuple[Array, Array]:
    return np.zeros((*shape, 2 * n_options), np.float32), np.full((*shape, n_options), -1)
