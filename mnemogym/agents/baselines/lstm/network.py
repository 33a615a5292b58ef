"""The LSTM in PyTorch, for a whole cohort: the definition to read and to change."""

import torch
from torch import Tensor
from torch.nn import functional

from mnemogym.agents.baselines.lstm.config import Stretch
from mnemogym.interface import Array

DECAYS, EPSILON = (0.9, 0.999), 1e-8  # Adam's, as PyTorch has them


class Network:
    """Adam is written out, because each participant has their own rate and count of updates."""

    def __init__(self, layer: Array, readout: Array, softmax: bool, device: str):
        self.softmax = softmax
        self.device = device
        self.weights = [self._tensor(values).requires_grad_() for values in (layer, readout)]
        self.moments = [(torch.zeros_like(w), torch.zeros_like(w)) for w in self.weights]
        self.updates = self._tensor([0] * len(layer))

    @torch.no_grad()
    def step(self, inputs: Array, state: Array) -> tuple[Array, Array]:
        """Return the logits and the new state."""
        logits, following = self._forward(self._tensor(inputs), self._tensor(state))
        return logits.cpu().numpy(), following.cpu().numpy()

    def update(self, window: Stretch, due: Array, rates: Array) -> Array:
        """Take one Adam step on each due participant's mean loss, and return that loss."""
        state, inputs, targets, taught, _ = map(self._tensor, window)
        steps = []
        for t in range(window.length.max()):
            logits, state = self._forward(inputs[:, t], state)
            steps.append((taught[:, t] * self._losses(logits, targets[:, t])).sum(dim=1))
        loss = torch.stack(steps).sum(dim=0) / taught.amax(dim=2).sum(dim=1).clamp(min=1)
        gradients = torch.autograd.grad(loss.sum(), self.weights)
        self._adam(gradients, self._tensor(due), self._tensor(rates))
        return loss.detach().cpu().numpy()

    def _forward(self, inputs: Tensor, state: Tensor) -> tuple[Tensor, Tensor]:
        (layer, readout), (output, cell) = self.weights, state.unbind(dim=1)
        i, f, g, o = _affine(torch.cat([inputs, output], dim=1), layer).chunk(4, dim=1)
        cell = f.sigmoid() * cell + i.sigmoid() * g.tanh()
        output = o.sigmoid() * cell.tanh()
        return _affine(output, readout), torch.stack([output, cell], dim=1)

    def _losses(self, logits: Tensor, targets: Tensor) -> Tensor:
        if self.softmax:
            return -targets * logits.log_softmax(dim=1)
        return functional.binary_cross_entropy_with_logits(logits, targets, reduction="none")

    @torch.no_grad()
    def _adam(self, gradients: tuple[Tensor, ...], due: Tensor, rates: Tensor) -> None:
        self.updates += due
        count, due, rates = (v[:, None, None] for v in (self.updates.clamp(min=1), due, rates))
        for weight, gradient, moments in zip(self.weights, gradients, self.moments, strict=True):
            mean, square = moments
            mean.lerp_(gradient, due * (1 - DECAYS[0]))
            square.lerp_(gradient.square(), due * (1 - DECAYS[1]))
            spread = (square / (1 - DECAYS[1] ** count)).sqrt() + EPSILON
            weight -= due * rates / (1 - DECAYS[0] ** count) * mean / spread

    def _tensor(self, values: object) -> Tensor:
        return torch.as_tensor(values, dtype=torch.float64, device=self.device)


def _affine(inputs: Tensor, weights: Tensor) -> Tensor:
    """The last row of `weights` is the bias."""
    return (functional.pad(inputs, (0, 1), value=1.0)[:, None] @ weights)[:, 0]
