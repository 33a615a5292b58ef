"""Figure 1a in PyTorch: the definition to read and to change.

The gated store and the credit through memory are in `mnemogym.nn.episodic_policy`.
"""

from collections.abc import Sequence
from functools import partial

import numpy as np
import torch
from torch import Tensor, nn

from mnemogym.agents.episodic_a2c.config import EpisodicConfig
from mnemogym.interface import Array, Setup, Tensors
from mnemogym.memory.familiarity import AutoencoderKind
from mnemogym.nn.episodic_policy import Episodes, GatedStore


class Autoencoders:
    """x' = U tanh(W x), with one W and one U, transposed, for each participant."""

    def __init__(self, encoder: Array, decoder: Array, rate: Array, device: str):
        self.encoder = torch.tensor(encoder, device=device, requires_grad=True)
        self.decoder = torch.tensor(decoder, device=device, requires_grad=True)
        self.rate = torch.tensor(rate, device=device)

    def read(self, stimuli: Array, shown: Array) -> Array:
        xs, masks = (torch.as_tensor(a, device=self.rate.device) for a in (stimuli, shown))
        errors = []
        for x, mask in zip(xs.unbind(dim=1), masks.unbind(dim=1), strict=True):
            hidden = torch.tanh(torch.einsum("phf,pf->ph", self.encoder, x))
            error = mask * (torch.einsum("phf,ph->pf", self.decoder, hidden) - x).square().mean(1)
            changes = torch.autograd.grad(error @ self.rate, (self.encoder, self.decoder))
            with torch.no_grad():
                self.encoder -= changes[0]
                self.decoder -= changes[1]
            errors.append(error.detach())
        return torch.stack(errors, dim=1).numpy(force=True)


def autoencoders(device: str) -> AutoencoderKind:
    return partial(Autoencoders, device=device)


class Stores:
    """A cohort's `GatedStore` of cards with their payoffs, from arrays to arrays."""

    def __init__(self, participants: int, setup: Setup):
        self.store, self.step = GatedStore(setup.task.size("option_0")), 0
        self.episodes: Episodes | None = None
        self.tensor = partial(torch.as_tensor, device=setup.device)

    def retrieve(self, cards: Sequence[Array], who: Array) -> tuple[Array, Array]:
        """Return each card's payoff and the step that encoded it, or 0 and -1."""
        found = self.store(self.tensor(np.stack(cards, axis=1)), self.tensor(who), self.episodes)
        payoffs, ago = (part.numpy(force=True) for part in found)
        return payoffs[..., 0], np.where(ago >= 0, self.step - ago, -1)

    def encode(self, feedback: Array, who: Array) -> None:
        """End a step, on which `who` keep the card that was turned over."""
        card, payoff, encode = map(self.tensor, (feedback[:, :-1], feedback[:, -1:], who))
        self.episodes = self.store.write(card, payoff, encode, self.episodes)
        self.step += 1


class MemoryPolicy(nn.Module):
    """Reads the scene's familiarity and then the cards', and decides whether to retrieve."""

    def __init__(self, units: int):
        super().__init__()
        self.cell = nn.GRUCell(2, units)
        self.head = nn.Linear(units, 2)

    def forward(self, state: Tensor, familiarity: Tensor) -> tuple[Tensor, Tensor]:
        """Return the next state, and (the logit of retrieving, the critic's value)."""
        for is_cards, signal in enumerate(familiarity.unbind(dim=-1)):
            state = self.cell(torch.stack([signal, torch.full_like(signal, is_cards)], -1), state)
        return state, self.head(state)


class ActorCritics(nn.Module):
    """What reinforcement learning trains.

    `decision` maps what was recalled and the two colour averages to (the logit of action 1, the
    critic's value). It gets no familiarity, so a scene reaches a choice only through memory.
    """

    def __init__(self, config: EpisodicConfig):
        super().__init__()
        units = config.decision_units
        self.policy = MemoryPolicy(config.policy_units)
        self.decision = nn.Sequential(nn.Linear(6, units), nn.Tanh(), nn.Linear(units, 2))

    def tensors(self) -> Tensors:
        return {name: w.numpy(force=True).copy() for name, w in self.state_dict().items()}

    def restore(self, weights: Tensors) -> None:
        self.load_state_dict({name: torch.tensor(weights[name]) for name in self.state_dict()})


class Network:
    """`ActorCritics` with given weights, from arrays to arrays."""

    def __init__(self, config: EpisodicConfig, weights: Tensors, device: str):
        with torch.device("meta"):  # initialising would draw from the global generator
            module = ActorCritics(config)
        self.module = module.to_empty(device=device).requires_grad_(False)
        self.module.restore(weights)
        self.device = device

    def policy(self, state: Array, familiarity: Array) -> tuple[Array, Array]:
        after, output = self.module.policy(self._tensor(state), self._tensor(familiarity))
        return after.numpy(force=True), output[:, 0].numpy(force=True)

    def decision(self, evidence: Array) -> Array:
        return self.module.decision(self._tensor(evidence))[:, 0].numpy(force=True)

    def _tensor(self, values: Array) -> Tensor:
        return torch.as_tensor(values, device=self.device)
