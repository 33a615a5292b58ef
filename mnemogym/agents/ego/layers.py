"""EGO's parts in PyTorch, each written for one participant.

A context layer is built as `Layer(stimulus_size, context_size)` and maps (stimulus, state) to
(context, new state). Its state starts as zeros: `state_size` of them if it has that attribute,
otherwise as many as the stimulus has entries.
"""

import torch
from torch import Tensor, nn
from torch.nn import functional


class GatedContext(nn.Module):
    """The paper's minimal gated unit, with the frozen weights of the authors' code.

    Those are the identity on the stimulus and zero elsewhere, which makes the gate a constant.
    """

    gate_bias: Tensor

    def __init__(self, stimulus_size: int, context_size: int):
        super().__init__()
        self.weight = nn.Parameter(torch.eye(context_size, stimulus_size))  # W
        self.bias = nn.Parameter(torch.zeros(context_size))  # b
        self.register_buffer("gate_bias", torch.tensor(1.0))  # b_z

    def forward(self, stimulus: Tensor, state: Tensor) -> tuple[Tensor, Tensor]:
        gate = torch.sigmoid(self.gate_bias)
        state = gate * state + (1 - gate) * torch.tanh(stimulus)
        return self.weight @ state + self.bias, state


class SimpleContext(nn.Module):
    """A simple recurrent network with frozen recurrent weights, in place of the gate."""

    recurrent: Tensor

    def __init__(self, stimulus_size: int, context_size: int):
        super().__init__()
        self.weight = nn.Parameter(torch.eye(context_size, stimulus_size))  # W
        self.bias = nn.Parameter(torch.zeros(context_size))  # b
        self.register_buffer("recurrent", torch.zeros(stimulus_size, stimulus_size))  # R

    def forward(self, stimulus: Tensor, state: Tensor) -> tuple[Tensor, Tensor]:
        state = torch.tanh(stimulus + self.recurrent @ state)
        return self.weight @ state + self.bias, state


class Semantic(nn.Module):
    """The semantic pathway: from state and context to (output, hidden units)."""

    def __init__(self, input_size: int, units: int, output_size: int):
        super().__init__()
        self.hidden = nn.Linear(input_size, units)  # A, a
        self.output = nn.Linear(units, output_size)  # B, beta

    def forward(self, state_and_context: Tensor) -> tuple[Tensor, Tensor]:
        hidden = torch.sigmoid(self.hidden(state_and_context))
        return torch.sigmoid(self.output(hidden)), hidden


def match(cue: Tensor, keys: Tensor, weight: Tensor | float) -> Tensor:
    """Return the weighted cosine of a cue with each stored key; keys are columns of length 1."""
    return (weight * functional.normalize(cue, dim=-1)) @ keys


def read(similarity: Tensor, outcomes: Tensor, offset: Tensor | float) -> Tensor:
    """Return the mean of the stored outcomes, weighted by the softmax of their similarity."""
    return (torch.softmax(similarity, dim=-1) - offset) @ outcomes.mT


def squared_error(prediction: Tensor, target: Tensor) -> Tensor:
    return (prediction - target).square().mean(dim=-1)


def cross_entropy(prediction: Tensor, target: Tensor) -> Tensor:
    errors = functional.binary_cross_entropy(prediction.clamp(0, 1), target, reduction="none")
    return errors.mean(dim=-1)
