"""The network in PyTorch: the definition to read and to change."""

from collections.abc import Sequence
from itertools import pairwise

import torch
from torch import Tensor, nn
from torch.nn import functional

from mnemogym.agents.sparsity.config import EMBEDDING_LAYER, INITIAL_BIAS, Epoch, SparsityConfig
from mnemogym.interface import Array
from mnemogym.nn.sparsity import SparsityPenalty
from mnemogym.registry import locate


class PairNetwork(nn.Module):
    """Five hidden layers, of which the third is the embedding (Noh, Zhou et al., Figure 1C).

    Initial weights and dropout come from outside, so that a participant's generator fixes them.
    """

    def __init__(self, config: SparsityConfig, weights: Sequence[Array]):
        super().__init__()
        self.config = config
        self.linears = nn.ModuleList(_linear(weight) for weight in weights)
        self.widths = [weight.shape[1] for weight in weights[:-1]]
        self.norms = nn.ModuleList(nn.BatchNorm1d(width) for width in self.widths)
        self.elastic_net = SparsityPenalty(config.alpha, config.penalty)

    def forward(self, items: Tensor, kept: Tensor | None = None) -> tuple[Tensor, Tensor]:
        """Return the embedding and the raw output. `kept` marks the units that escape dropout."""
        x, activities = items, []
        for layer, norm in enumerate(self.norms):
            x = self.linears[layer](x)
            x = self.activate(norm(x.reshape(-1, x.shape[-1])).view_as(x))  # over all batch axes
            activities.append(x)
            if kept is not None:
                x = x * kept.split(self.widths, dim=-1)[layer] / (1 - self.config.dropout)
        return activities[EMBEDDING_LAYER], self.linears[-1](x)

    def activate(self, x: Tensor) -> Tensor:
        return functional.relu(x)

    def penalty(self) -> Tensor:
        """The elastic net of Eqs. 1 and 2, over every parameter as in the authors' code."""
        return self.elastic_net(self.parameters())


def _linear(weight: Array) -> nn.Linear:
    n_in, n_out = weight.shape
    linear = nn.Linear(n_in, n_out, device="meta")  # which leaves the global generator alone
    linear.weight = nn.Parameter(torch.tensor(weight.T.copy()))
    linear.bias = nn.Parameter(torch.full((n_out,), INITIAL_BIAS))
    return linear


class Network:
    """A `PairNetwork` with its optimiser."""

    def __init__(self, config: SparsityConfig, weights: Sequence[Array], device: str):
        self.config, self.device = config, device
        definition = locate(config.module) if config.module else PairNetwork
        self.module = definition(config, weights).to(device)
        self.items = torch.eye(len(weights[0]), device=device)
        self.restart()

    def restart(self) -> None:
        """Forget the optimiser's state."""
        decay = self.config.weight_decay
        self.optimiser = torch.optim.AdamW(self.module.parameters(), weight_decay=decay)

    def train(self, epoch: Epoch, kept: Array, rate: float) -> tuple[float, float]:
        """Return the loss, summed over batches, and the share of right outputs.

        `kept` says which hidden units escape dropout, with one row a pair.
        """
        inputs, targets, masks = (
            torch.as_tensor(array, device=self.device)
            for array in (epoch.inputs, epoch.targets, kept)
        )
        error = functional.mse_loss if epoch.reconstruct else functional.cross_entropy
        self.optimiser.param_groups[0]["lr"] = rate
        self.module.train()
        total = right = 0.0
        for start, stop in pairwise(epoch.bounds):
            _, output = self.module(self.items[inputs[start:stop]], masks[start:stop])
            loss = error(output, targets[start:stop]) + self.module.penalty()
            self.optimiser.zero_grad()
            loss.backward()
            self.optimiser.step()
            total += loss.item()
            right += (targets[start:stop].gather(1, output.argmax(1, True)) > 0.5).sum().item()
        return total, right / len(inputs)

    @torch.no_grad()
    def respond(self) -> tuple[Array, Array]:
        """Respond to every item, without dropout."""
        embedding, output = self.module.eval()(self.items)
        return embedding.cpu().numpy(), output.cpu().numpy()
