"""Swap EGO's context layer for your own.

From the folder that holds this file:

    mnemogym train --env EGO-Beukers-v0 --agent ego --preset paper --participants 20 \
        --set context=custom_context:LearntGate --out runs/learnt-gate

Write the layer for one participant. Each gets their own copy, and every parameter that requires a
gradient learns at `learning_rate`. The memory, the loss and the choice stay as they are.
"""

import torch
from torch import Tensor, nn


class LearntGate(nn.Module):
    """The paper's gated unit in full, with a gate that learns when to hold on to its state."""

    def __init__(self, stimulus_size: int, context_size: int):
        super().__init__()
        self.state_size = stimulus_size
        self.gate = nn.Linear(stimulus_size + self.state_size, self.state_size)
        self.readout = nn.Linear(self.state_size, context_size, bias=False)
        nn.init.ones_(self.gate.bias)
        nn.init.eye_(self.readout.weight)

    def forward(self, stimulus: Tensor, state: Tensor) -> tuple[Tensor, Tensor]:
        """Return the context and the new state. The first state is zeros."""
        kept = torch.sigmoid(self.gate(torch.cat([stimulus, state], dim=-1)))
        state = kept * state + (1 - kept) * torch.tanh(stimulus)
        return self.readout(state), state
