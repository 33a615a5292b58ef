"""The penalty that makes representations sparse or distributed (Noh, Zhou et al. 2026)."""

from collections.abc import Iterable

import torch
from torch import Tensor, nn

from mnemogym.errors import UsageError


class SparsityPenalty(nn.Module):
    """The elastic net of Eqs. 1 and 2: lambda (alpha sum |w| + (1 - alpha) sum w^2).

    Args:
        alpha: The share that is L1, from 0 (distributed codes) to 1 (sparse codes).
        strength: lambda. The paper prints none, which reads as 1.
    """

    def __init__(self, alpha: float = 0.1, strength: float = 0.01):
        super().__init__()
        if not 0 <= alpha <= 1:
            raise UsageError(f"alpha={alpha} is out of range. It must be from 0 to 1.")
        if not strength >= 0:
            raise UsageError(f"strength={strength} is out of range. It must be at least 0.")
        self.alpha, self.strength = alpha, strength

    def forward(self, weights: Iterable[Tensor] | Tensor) -> Tensor:
        """Return the penalty, to be added to a loss.

        Args:
            weights: Tensors such as `network.parameters()`, which give one number. A single tensor
                of shape (..., entries) gives a penalty for each row, with shape (...).
        """
        w = weights if isinstance(weights, Tensor) else torch.cat([p.flatten() for p in weights])
        l1, l2 = w.abs().sum(dim=-1), w.square().sum(dim=-1)
        return self.strength * (self.alpha * l1 + (1 - self.alpha) * l2)
