"""The recurrence of `torch.nn.GRU` with its gradient, for the CPU.

PyTorch records a dozen operations for each step there, which costs four times their arithmetic.
"""

from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.autograd.function import once_differentiable


class Recurrence(torch.autograd.Function):
    """Returns the hidden states, (time, batch, size).

    It takes the input's drive of the three gates, (time, batch, 3 * size), the first state, the
    recurrent weights and bias, and (time, batch, 1) that is 0 where the state is first emptied.
    """

    @staticmethod
    def forward(
        ctx: Any, drive: Tensor, first: Tensor, weight: Tensor, bias: Tensor, keep: Tensor
    ) -> Tensor:
        steps, batch, size = len(drive), *first.shape
        # By gate, so that each operation is on one block: (time, gate, batch, size).
        driven = drive.unflatten(2, (3, size)).transpose(1, 2).contiguous().numpy(force=True)
        weights = weight.view(3, size, size).mT.contiguous().numpy(force=True)
        biases, kept = bias.view(3, 1, size).numpy(force=True), keep.numpy()
        gates = np.empty_like(driven)  # reset, update, and the candidate's recurrent input
        before, candidate, after = np.empty((3, steps, batch, size), driven.dtype)
        hidden, half = first.numpy(force=True), driven.dtype.type(0.5)
        for t in range(steps):
            hidden, own, new = np.multiply(hidden, kept[t], before[t]), gates[t], candidate[t]
            np.matmul(hidden, weights, own)
            own += biases
            both = own[:2]
            both += driven[t, :2]
            both *= half  # the logistic function, by the faster tanh
            np.tanh(both, both)
            both *= half
            both += half
            np.tanh(own[0] * own[2] + driven[t, 2], new)
            hidden = np.add(new, own[1] * (hidden - new), after[t])
        ctx.save_for_backward(weight, keep, *map(torch.from_numpy, (gates, before, candidate)))
        return torch.from_numpy(after)

    @staticmethod
    @once_differentiable
    def backward(ctx: Any, outer: Tensor) -> tuple[Tensor | None, ...]:
        weight, keep, gates, before, candidate = ctx.saved_tensors
        reset, update, recurrent = gates.unbind(1)
        steps, batch, size = before.shape
        # The slopes of the new state in the candidate's drive, and in the three recurrent inputs.
        by_drive = (1 - update) * (1 - candidate * candidate)
        by_third = by_drive * reset
        by_second = (before - candidate) * update * (1 - update)
        inner = torch.stack([by_third * recurrent * (1 - reset), by_second, by_third], 2)
        total = outer.clone(memory_format=torch.contiguous_format)
        slopes, totals, weights = inner.numpy(), total.numpy(), weight.numpy(force=True)
        updates, kept, carried = update.numpy(), keep.numpy(), np.zeros_like(totals[0])
        for t in reversed(range(steps)):
            here, own = totals[t], slopes[t]
            here += carried
            own *= here[:, None]
            carried = (own.reshape(batch, -1) @ weights + here * updates[t]) * kept[t]
        rows = inner.view(steps * batch, 3 * size)
        of_weight, of_bias = rows.T @ before.view(-1, size), rows.sum(0)
        inner[:, :, 2] = total * by_drive
        return inner.flatten(2), torch.from_numpy(carried), of_weight, of_bias, None
