"""The episodic policy's gated store and its credit through memory (Lu, Norman & Shohamy).

The paper has no numbered equations. See its paragraphs "EM policy" and "Credit assignment (CA) via
retrieved memory", and Figure 1b.
"""

from typing import NamedTuple

import torch
from torch import Tensor, nn

from mnemogym.errors import UsageError


class Episodes(NamedTuple):
    """The state of a `GatedStore`, with one row for each step so far, oldest first.

    Attributes:
        keys: Shape (..., steps, key_size).
        values: Shape (..., steps, value_size).
        encoded: Whether the step's row can be retrieved. Shape (..., steps).
    """

    keys: Tensor
    values: Tensor
    encoded: Tensor

    def forget(self, members: Tensor) -> "Episodes":
        """Return the state with an empty memory where `members`, of shape (...), is True."""
        return self._replace(encoded=self.encoded & ~members[..., None])


class GatedStore(nn.Module):
    """A memory that is written only on a decision to encode, and read only on one to retrieve.

    A read finds the latest key that equals the cue exactly. Gradients reach the stored values. The
    two decisions are discrete actions, which `add_memory_credit` helps to train.

    Args:
        key_size: The number of entries in a key.
        value_size: The number of entries in a value.
        capacity: The number of steps for which a memory is kept. By default there is no limit.
    """

    def __init__(self, key_size: int, value_size: int = 1, capacity: int | None = None):
        super().__init__()
        if capacity is not None and capacity < 1:
            raise UsageError(f"capacity={capacity} is out of range. It must be at least 1.")
        self.key_size, self.value_size, self.capacity = key_size, value_size, capacity

    def forward(
        self, cues: Tensor, retrieve: Tensor, episodes: Episodes | None = None
    ) -> tuple[Tensor, Tensor]:
        """Look up some cues. Call it before the step's `write`.

        Args:
            cues: Shape (..., queries, key_size).
            retrieve: True for the members that retrieve. Shape (...).
            episodes: What the last `write` returned. By default the memory is empty.

        Returns:
            The values, with shape (..., queries, value_size), and how many steps ago each was
            encoded, with shape (..., queries). They are 0 and -1 where nothing is found.
        """
        _check("cues", cues, (*retrieve.shape, None, self.key_size))
        if episodes is None:
            ago = torch.full(cues.shape[:-1], -1, device=cues.device)
            return cues.new_zeros(*ago.shape, self.value_size), ago
        keys, values, encoded = episodes
        _check("retrieve", retrieve, encoded.shape[:-1])
        gaps = cues.detach()[..., :, None, :] - keys.detach()[..., None, :, :]
        same = gaps.abs_().amax(dim=-1) == 0  # several times faster than == and `all`
        hits = same & (encoded & retrieve.bool()[..., None])[..., None, :]
        steps = keys.shape[-2]
        latest = torch.where(hits, torch.arange(steps, device=hits.device), -1).amax(dim=-1)
        found = latest >= 0
        recalled = values.take_along_dim(latest.clamp(min=0)[..., None], dim=-2)
        return torch.where(found[..., None], recalled, 0), torch.where(found, steps - latest, -1)

    def write(
        self, key: Tensor, value: Tensor, encode: Tensor, episodes: Episodes | None = None
    ) -> Episodes:
        """End a step, and return the new state. Call it on every step, since it counts them.

        Args:
            key: Shape (..., key_size).
            value: Shape (..., value_size).
            encode: True for the members that keep this key and value. Shape (...).
            episodes: What the last `write` returned. By default the memory is empty.
        """
        _check("key", key, (*encode.shape, self.key_size))
        _check("value", value, (*encode.shape, self.value_size))
        # Copies, because a caller may reuse its buffers.
        new = [part.unsqueeze(encode.dim()).clone() for part in (key, value, encode.bool())]
        if episodes is None:
            return Episodes(*new)
        steps = episodes.encoded.shape[-1]
        kept = steps if self.capacity is None else min(steps, self.capacity - 1)
        old = (part.narrow(encode.dim(), steps - kept, kept) for part in episodes)
        return Episodes(*(torch.cat(pair, encode.dim()) for pair in zip(old, new, strict=True)))


def add_memory_credit(
    returns: Tensor, rewards: Tensor, encoded_ago: Tensor, discount: float = 0.5
) -> Tensor:
    """Add gamma r to the step that encoded a memory, when retrieving it led to the reward r.

    The credit flows to no earlier step, so add it after discounting. An encoding from before the
    first step is out of reach, and gets none.

    Args:
        returns: Returns or advantages, with shape (..., steps).
        rewards: The same shape.
        encoded_ago: For each memory that a step retrieved, how many steps earlier it was encoded,
            or -1. Shape (..., steps, queries).
        discount: gamma.
    """
    _check("rewards", rewards, returns.shape)
    _check("encoded_ago", encoded_ago, (*returns.shape, None))
    encoding = torch.arange(returns.shape[-1], device=returns.device)[:, None] - encoded_ago
    reached = (encoded_ago >= 0) & (encoding >= 0)
    credit = torch.where(reached, discount * rewards[..., None], 0).to(returns.dtype)
    return returns.scatter_add(-1, (encoding * reached).flatten(-2), credit.flatten(-2))


def _check(name: str, tensor: Tensor, shape: tuple[int | None, ...]) -> None:
    """Refuse what would broadcast across members. None stands for any number of queries."""
    pairs = zip(tensor.shape, shape, strict=False)
    if tensor.dim() != len(shape) or any(wanted not in (None, size) for size, wanted in pairs):
        wanted = ", ".join("queries" if size is None else str(size) for size in shape)
        raise UsageError(f"{name} has shape {tuple(tensor.shape)}. It must have shape ({wanted}).")
