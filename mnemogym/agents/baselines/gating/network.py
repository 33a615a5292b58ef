"""The network and its two learning rules, in PyTorch: the definition to read and to change."""

import torch
from torch import Tensor

from mnemogym.agents.baselines.gating.config import HIDDEN_BIAS
from mnemogym.interface import Array


class Network:
    """out = v . relu(V'x + HIDDEN_BIAS) + v0, with a leading participant axis on every weight."""

    def __init__(
        self, first: Array, second: Array, learning_rate: Array, hebbian_rate: Array, device: str
    ):
        self.device = device
        self.inputs = first.shape[1]
        self.first = self._tensor(first).requires_grad_()  # V: (participants, inputs, units)
        self.second = self._tensor(second).requires_grad_()  # v: (participants, units)
        self.bias = torch.zeros(len(first), device=device, requires_grad=True)  # v0
        self.learning_rate = self._tensor(learning_rate)
        self.hebbian_rate = self._tensor(hebbian_rate)

    def __getstate__(self) -> dict[str, object]:
        return vars(self) | {"out": None}  # a graph cannot be copied

    def hidden(self, x: Array) -> Array:
        return self._hidden(self._tensor(x)).numpy(force=True)

    def respond(self, x: Array) -> Array:
        self.x = self._tensor(x)
        self.out = (self.second * self._hidden(self.x)).sum(dim=1) + self.bias
        return self.out.numpy(force=True)

    def learn(self, gain: Array, taught: Array) -> None:
        """Raise the expected gain of the last response, then apply Oja's rule."""
        mask = self._tensor(taught)
        loss = -self._tensor(gain) * torch.sigmoid(self.out)
        weights = (self.first, self.second, self.bias)
        steps = torch.autograd.grad((mask * self.learning_rate * loss).sum(), weights)
        with torch.no_grad():
            for weight, step in zip(weights, steps, strict=True):
                weight -= step
            drive = self._drive(self.x)[:, None]
            rate = (mask * self.hebbian_rate)[:, None, None]
            self.first += rate * drive * (self.x[..., None] - drive * self.first)

    def _drive(self, x: Tensor) -> Tensor:
        return torch.einsum("pi,piu->pu", x, self.first)

    def _hidden(self, x: Tensor) -> Tensor:
        return torch.relu(self._drive(x) + HIDDEN_BIAS)

    def _tensor(self, values: Array) -> Tensor:
        return torch.tensor(values, dtype=torch.float32, device=self.device)
