"""EGO's gated context and episodic read (Giallanza, Campbell & Cohen 2024).

The equations are those of the paper's Supplementary Information, which names its sections and
does not number them.
"""

from collections.abc import Sequence

import torch
from torch import Tensor, nn
from torch.nn import functional

from mnemogym.errors import UsageError


class GatedContext(nn.Module):
    """EGO's context: a learned linear readout of a state, which is a leaky average of the input.

    This is the EGO paper's "Recurrent Context Layer". As in its authors' code, only the readout
    learns. The frozen weights are the identity on the input and zero elsewhere, which makes the
    gate a constant.

    Args:
        input_size: The number of entries in the input, and so in the state.
        context_size: The number of entries in the context.
        gate_bias: b_z. Each step keeps sigmoid(b_z) of the state.
    """

    gate_bias: Tensor

    def __init__(self, input_size: int, context_size: int, gate_bias: float = 1.0):
        super().__init__()
        self.weight = nn.Parameter(torch.eye(context_size, input_size))  # W_hc
        self.bias = nn.Parameter(torch.zeros(context_size))  # the authors' code has one
        self.register_buffer("gate_bias", torch.tensor(float(gate_bias)))

    def forward(self, stimulus: Tensor, state: Tensor | None = None) -> tuple[Tensor, Tensor]:
        """Take one step, and return the context and the new state.

        Args:
            stimulus: Shape (..., input_size).
            state: The same shape. Zeros by default.
        """
        state = torch.zeros_like(stimulus) if state is None else state
        gate = torch.sigmoid(self.gate_bias)  # z_t
        state = gate * state + (1 - gate) * torch.tanh(stimulus)  # h_t
        return times(self.weight, state) + self.bias, state  # c_t = W_hc h_t


class EpisodicRead(nn.Module):
    """Attention over stored episodes, by a weighted sum of the cosines of several fields.

    In the EGO paper, this is p_retrieve of "Memory Structure and Retrieval" and the weighted mean
    of "Memory Retrieval". It has no parameters. Gradients reach the cues, keys and values; detach
    the last two to train as the paper does.

    Args:
        weights: omega, one for each field. The paper's fields are the state and the context.
        temperature: T, of the softmax over episodes.
        offset: What is taken off each episode's share. The authors' code has 1e-6.
    """

    def __init__(
        self, weights: Sequence[float] = (0.5, 0.5), temperature: float = 0.05, offset: float = 0.0
    ):
        super().__init__()
        if not temperature > 0:
            raise UsageError(f"temperature={temperature} is out of range. It must be above 0.")
        self.weights, self.temperature, self.offset = tuple(weights), temperature, offset

    def forward(
        self,
        cues: Sequence[Tensor],
        keys: Sequence[Tensor],
        values: Tensor,
        mask: Tensor | None = None,
    ) -> Tensor:
        """Return what each query retrieves, with shape (..., queries, value_size).

        Args:
            cues: For each field, a tensor of shape (..., queries, features).
            keys: For each field, a tensor of shape (..., episodes, features).
            values: Shape (..., episodes, value_size).
            mask: True where a query may read an episode. It broadcasts to (..., queries,
                episodes). A query with nothing to read gets zeros.
        """
        self._check(cues, keys, values)
        matches = [
            match(cue, unit(key).mT, weight / self.temperature)
            for cue, key, weight in zip(cues, keys, self.weights, strict=True)
        ]
        return read(sum(matches[1:], matches[0]), values.mT, self.offset, mask)

    def _check(self, cues: Sequence[Tensor], keys: Sequence[Tensor], values: Tensor) -> None:
        for name, fields in (("cues", cues), ("keys", keys)):
            if isinstance(fields, Tensor) or len(fields) != len(self.weights):
                raise UsageError(
                    f"With weights={self.weights}, {name} must be a list of {len(self.weights)} "
                    "tensors, one for each field."
                )
        # Broadcasting would take a batch of cues for the queries of every memory in the batch.
        if any(each.dim() != values.dim() for each in (*cues, *keys)) or values.dim() < 2:
            raise UsageError(
                "Cues, keys and values need the same number of axes, and their shapes are "
                f"{[tuple(each.shape) for each in (*cues, *keys, values)]}. For one query a "
                "memory, pass cue.unsqueeze(-2)."
            )


def times(matrix: Tensor, vectors: Tensor) -> Tensor:
    """Multiply one matrix with each vector along the last axis."""
    return (matrix @ vectors.unsqueeze(-1)).squeeze(-1)


def unit(vectors: Tensor) -> Tensor:
    """Scale to length 1 along the last axis. Zero stays zero, in half precision too."""
    return functional.normalize(vectors, dim=-1, eps=max(1e-12, torch.finfo(vectors.dtype).tiny))


def match(cue: Tensor, keys: Tensor, weight: Tensor | float) -> Tensor:
    """Return omega / T times the cosine of a cue with each key, a column of length 1."""
    return (weight * unit(cue)) @ keys


def read(
    similarity: Tensor, values: Tensor, offset: Tensor | float, mask: Tensor | None = None
) -> Tensor:
    """Return the mean of the columns of `values`, weighted by p_retrieve = softmax(similarity)."""
    if mask is not None:
        similarity = torch.where(mask, similarity, torch.finfo(similarity.dtype).min)
    shares = torch.softmax(similarity, dim=-1) - offset
    return (shares if mask is None else shares * mask) @ values.mT
