"""One network's two phases of training, whichever back end does the arithmetic."""

from dataclasses import dataclass, field
from itertools import pairwise
from typing import TYPE_CHECKING

import numpy as np

from mnemogym.agents.sparsity.config import Epoch, Response, SparsityConfig
from mnemogym.interface import Array

if TYPE_CHECKING:
    from mnemogym.agents.sparsity.network import Network

SNAPSHOT_EVERY = 5  # epochs


def initial_weights(widths: tuple[int, ...], rng: np.random.Generator) -> list[Array]:
    """Return Xavier-uniform weights of shape (inputs, outputs) for each layer."""
    return [
        (2 * rng.random(shape, np.float32) - 1) * np.float32(np.sqrt(6 / sum(shape)))
        for shape in pairwise(widths)
    ]


def batch_bounds(pairs: int, batch_size: int) -> Array:
    """Batch norm needs two pairs, so a last batch of one joins the batch before it."""
    return np.array([*range(0, pairs - 1, batch_size), pairs])


@dataclass
class Plateau:
    """PyTorch's `ReduceLROnPlateau` with factor 0.5, so that the kernel need not load PyTorch."""

    rate: float
    patience: int
    lowest: float
    best: float = np.inf
    waited: int = 0

    def step(self, loss: float) -> None:
        self.waited += 1
        if loss < self.best * (1 - 1e-4):
            self.best, self.waited = loss, 0
        if self.waited > self.patience:
            self.rate, self.waited = min(self.rate, max(self.rate / 2, self.lowest)), 0


@dataclass
class LearningCurves:
    """What the first training left: (loss, accuracy) by epoch, and responses along the way."""

    pretraining: list[tuple[float, float]] = field(default_factory=list)
    training: list[tuple[float, float]] = field(default_factory=list)
    before: Array = field(default_factory=lambda: np.empty(0))  # the embedding after pretraining
    snapshots: list[Response] = field(default_factory=list)


class Trainer:
    """Pretrains a network on the first pairs' items, then trains it on them and later pairs."""

    def __init__(self, config: SparsityConfig, network: "Network", rng: np.random.Generator):
        self.config, self.network, self.rng = config, network, rng
        self.plateau = Plateau(config.learning_rate, config.patience, config.lowest_rate)
        self.history = LearningCurves()
        self._units = sum(config.widths(0))

    def study(self, inputs: Array, targets: Array) -> None:
        pairs = Epoch(inputs, targets, batch_bounds(len(inputs), self.config.batch_size), False)
        if self.history.training:
            # The losses of different lists cannot be compared, so the rate stays where it is.
            for _ in range(self.config.later_epochs):
                self._pass(pairs)
            return
        self._pretrain(np.union1d(inputs, np.flatnonzero(targets.any(axis=0))), targets.shape[1])
        for epoch in range(self.config.epochs):
            self.history.training.append(self._pass(pairs))
            self.plateau.step(self.history.training[-1][0])
            if epoch % SNAPSHOT_EVERY == 0:
                self.history.snapshots.append(self.network.respond())

    def _pretrain(self, items: Array, width: int) -> None:
        if len(items) > 1:
            copies = np.eye(width, dtype=np.float32)[items]
            epoch = Epoch(items, copies, np.array([0, len(items)]), True)
            for _ in range(self.config.pretraining_epochs):
                self.history.pretraining.append(self._pass(epoch))
        self.history.before = self.network.respond()[0]
        self.network.restart()

    def _pass(self, epoch: Epoch) -> tuple[float, float]:
        # Sixteen bits a unit are enough, and four times cheaper than a float each.
        count = len(epoch.inputs) * self._units
        draws = self.rng.bit_generator.random_raw(count // 4 + 1).view(np.uint16)[:count]
        kept = draws.reshape(-1, self._units) >= round(self.config.dropout * 2**16)
        return self.network.train(epoch, kept, self.plateau.rate)
