"""What the memories share: their interface, a cache of past steps, and who may attend to what."""

from dataclasses import dataclass
from typing import Any, NamedTuple

import torch
from torch import Tensor, nn

from mnemogym.errors import UsageError

WINDOW = 2048
_BLOCK = 256  # steps that attend at once, so that a pass without gradients needs bounded memory
_HIDDEN = -1e9


class Memory(nn.Module):
    """The base of the memories: `y, state = memory(x, state=None, start=None)`.

    `x` is (..., time, input_size), and `y` is (..., time, output_size). `state` is what the last
    call returned, or None for an empty memory; a call leaves the given state valid. `start` is
    (..., time), and true on the first step of an episode, before which the memory is emptied.
    One call on a sequence equals one call for each step. `detach` cuts a state's gradients.

    Attributes:
        input_size: Features of one step of `x`.
        output_size: Features of one step of `y`.
    """

    def __init__(self, input_size: int, output_size: int):
        super().__init__()
        self.input_size, self.output_size = input_size, output_size

    def forward(
        self, x: Tensor, state: Any = None, start: Tensor | None = None
    ) -> tuple[Tensor, Any]:
        shape = x.shape
        if x.ndim < 2 or shape[-1] != self.input_size or not shape[-2]:
            raise UsageError(
                f"x has shape {tuple(shape)}, and must be (batch, time, {self.input_size}). "
                "For one step, pass x[:, None]."
            )
        if x.ndim != 3:
            x = x.reshape(-1, *shape[-2:])
        if state is not None and (held := _batch_size(state)) != len(x):
            raise UsageError(
                f"The state is of {held} sequences, and x is of {len(x)}. Pass state=None to "
                "begin another batch."
            )
        if start is not None:
            start = torch.as_tensor(start)
            if start.shape != shape[:-1]:
                raise UsageError(
                    f"start has shape {tuple(start.shape)}, and must be {tuple(shape[:-1])}: one "
                    "flag for each step of x."
                )
            start = start.reshape(x.shape[:2]).bool().cpu()
            if start[:, 0].all():
                state = None
            if not start[:, int(state is None) :].any():
                start = None
        y, state = self._run(x, state, start)
        return y if len(shape) == 3 else y.reshape(*shape[:-1], -1), state

    def _run(self, x: Tensor, state: Any, start: Tensor | None) -> tuple[Tensor, Any]:
        """Here `x` has one batch axis, and `start` is on the CPU, or None if it changes nothing."""
        raise NotImplementedError


class Span(NamedTuple):
    """The stored steps to which each step of a block may attend.

    Attributes:
        kept: How many steps from before the block.
        age: (time, kept + time). Steps since the stored step.
        mask: What to add to logits of shape (batch, heads, time, kept + time), if anything.
    """

    kept: int
    age: Tensor
    mask: Tensor | None

    def masked(self, logits: Tensor) -> Tensor:
        return logits if self.mask is None else logits + self.mask


class AttentionMemory(Memory):
    """A memory that attends to the last `window` steps of the present episode."""

    def __init__(self, input_size: int, output_size: int, window: int):
        if window < 1:
            raise UsageError(f"window={window} must be at least 1.")
        super().__init__(input_size, output_size)
        self.window = window

    def _run(self, x: Tensor, state: Any, start: Tensor | None) -> tuple[Tensor, Any]:
        # `elapsed` counts the episode's steps: one number for as long as all episodes agree.
        elapsed, held = state or (0, None)
        outputs = []
        for at in range(0, x.shape[1], _BLOCK):
            block = x if x.shape[1] <= _BLOCK else x[:, at : at + _BLOCK]
            starts = None if start is None else start[:, at : at + _BLOCK]
            span, elapsed = self._span(elapsed, starts, block)
            y, held = self._attend(block, held, starts, span)
            outputs.append(y)
        return torch.cat(outputs, 1) if len(outputs) > 1 else y, (elapsed, held)

    def _attend(self, x: Tensor, held: Any, start: Tensor | None, span: Span) -> tuple[Tensor, Any]:
        raise NotImplementedError

    def _span(self, elapsed: Any, start: Tensor | None, x: Tensor) -> tuple[Span, Any]:
        steps, together = x.shape[1], isinstance(elapsed, int)
        kept = min(elapsed if together else int(elapsed.max()), self.window - 1)
        exact = torch.promote_types(x.dtype, torch.float32)  # bfloat16 rounds counts over 256
        age = torch.arange(kept, -steps, -1, device=x.device, dtype=exact)[None]
        if steps > 1:
            age = age + torch.arange(steps, device=x.device)[:, None]
        reach: Any = self.window - 1
        if together and start is None:
            if steps == 1:
                return Span(kept, age.to(x.dtype), None), elapsed + 1
            elapsed += steps
        else:
            time = torch.arange(steps)
            began = -torch.as_tensor(elapsed).view(-1, 1)
            if start is not None:
                began = torch.where(start, time, began).cummax(1).values
            since = time - began
            elapsed, reach = since[:, -1] + 1, since.clamp(max=reach).to(x.device)[:, None, :, None]
        hidden = (age < 0) | (age > reach)
        return Span(kept, age.clamp(min=0).to(x.dtype), hidden.to(x.dtype) * _HIDDEN), elapsed


@dataclass(slots=True)
class Cache:
    """Rows for the past steps, along axis -2 of buffers that have room for more.

    A step writes into that room, and the next cache takes it over. An older cache stays valid,
    because its own rows are never overwritten: it copies them if it is extended again.
    """

    buffers: tuple[Tensor, ...]
    end: int
    room: int = 0


def extend(cache: Cache | None, kept: int, *new: Tensor) -> tuple[Any, Cache]:
    """Return a cache's last `kept` rows followed by the new ones, and the cache that holds them."""
    steps, recording = new[0].shape[-2], torch.is_grad_enabled()
    if cache is None:
        # A caller who acts may write the next input into the same tensor.
        return new, Cache(new if recording else tuple(rows.clone() for rows in new), steps)
    end = cache.end
    writable = torch.is_inference_mode_enabled() or not cache.buffers[0].is_inference()
    if cache.room >= steps and writable and not recording:
        for buffer, rows in zip(cache.buffers, new, strict=True):
            buffer.narrow(-2, end, steps).copy_(rows)
        longer, cache.room = Cache(cache.buffers, end + steps, cache.room - steps), 0
    else:
        room = 0 if recording else max(kept // 2, 32)  # in proportion, so copying stays linear
        buffers = []
        for buffer, rows in zip(cache.buffers, new, strict=True):
            spare = rows.new_empty(*rows.shape[:-2], room, rows.shape[-1])
            buffers.append(torch.cat([buffer.narrow(-2, end - kept, kept), rows, spare], -2))
        longer = Cache(tuple(buffers), kept + steps, room)
    first = longer.end - kept - steps
    return [buffer.narrow(-2, first, kept + steps) for buffer in longer.buffers], longer


def detach(state: Any) -> Any:
    """Return a memory's state without its gradients, for truncated backpropagation through time."""
    if isinstance(state, Tensor):
        return state.detach()
    if isinstance(state, Cache):
        return Cache(detach(state.buffers), state.end)  # the room stays with the original
    if isinstance(state, tuple | list):
        return getattr(state, "_make", type(state))(map(detach, state))
    return state


def _batch_size(state: Any) -> int | None:
    """Return the length of a state's first tensor."""
    if isinstance(state, Tensor):
        return state.shape[0]
    parts = state.buffers if isinstance(state, Cache) else state
    for part in parts if isinstance(parts, tuple | list) else ():
        if (size := _batch_size(part)) is not None:
            return size
    return None


def shifted(x: Tensor, last: Tensor | None, start: Tensor | None) -> Tensor:
    """Return for each step the one before it, or zeros at an episode's start."""
    last = torch.zeros_like(x[:, :1]) if last is None else last
    before = last if x.shape[1] == 1 else torch.cat([last, x[:, :-1]], 1)
    return before if start is None else before.masked_fill(start.to(x.device)[..., None], 0)
