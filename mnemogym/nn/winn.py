"""WiNN's attention, and the inner loop that infers its context (Sommers et al., Figure 1B).

The paper prints no equations, so the form of the gains is our reconstruction.
"""

import math
from collections.abc import Callable, Sequence

import torch
from torch import Tensor, nn
from torch.nn import functional

from mnemogym.errors import UsageError


class ContextAttention(nn.Linear):
    """Turns a context c into a gain on every neuron of some layers: g = 1 + W c + b.

    Multiply each layer's activity by its gains.

    Args:
        context_size: The number of entries in the context.
        shapes: The shape of each layer's activity, without batch axes.
    """

    def __init__(self, context_size: int, shapes: Sequence[int | Sequence[int]]):
        layers = [(shape,) if isinstance(shape, int) else tuple(shape) for shape in shapes]
        sizes = [math.prod(shape) for shape in layers]
        super().__init__(context_size, sum(sizes))
        self.shapes, self.sizes = layers, sizes

    def forward(self, context: Tensor) -> list[Tensor]:  # type: ignore[override]
        """Return each layer's gains, with shape (..., *shape), for contexts (..., context_size)."""
        gains = (1 + super().forward(context)).split(self.sizes, dim=-1)
        return [gain.unflatten(-1, shape) for gain, shape in zip(gains, self.shapes, strict=True)]


class InnerLoop(nn.Module):
    """A context that takes Adam steps on the cross-entropy until the answer is right.

    The context and Adam's moments carry over from one call to the next. They are buffers, so an
    optimiser of the network's parameters leaves them alone.

    Args:
        context_size: The number of entries in the context, which start at 1.
        batch_shape: Each member of this batch has a context, and stops when it is right. By default
            there is one context.
        learning_rate: Adam's.
        weight_decay: This times the context is added to its gradient.
        max_steps: The most steps in one call.

    Attributes:
        context: Shape (*batch_shape, context_size).
    """

    context: Tensor
    moments: Tensor
    steps: Tensor

    def __init__(
        self,
        context_size: int = 100,
        batch_shape: int | Sequence[int] = (),
        learning_rate: float = 0.01,
        weight_decay: float = 1e-4,
        max_steps: int = 100,
    ):
        super().__init__()
        batch = (batch_shape,) if isinstance(batch_shape, int) else tuple(batch_shape)
        self.register_buffer("context", torch.ones(*batch, context_size))
        self.register_buffer("moments", torch.zeros(*batch, 2, context_size))
        self.register_buffer("steps", torch.zeros(batch, dtype=torch.int64))
        self.learning_rate, self.weight_decay = learning_rate, weight_decay
        self.max_steps = max_steps

    @torch.enable_grad()
    def forward(self, respond: Callable[[Tensor], Tensor], labels: Tensor) -> tuple[Tensor, Tensor]:
        """Adapt the context to some labels. No other tensor's `grad` changes.

        Args:
            respond: Maps the context to logits of shape (..., classes).
            labels: Shape (...), which begins with `batch_shape`. Samples along any further axes
                share a context, which moves until all of them are right.

        Returns:
            The last logits, through which the slow weights can be trained, and the number of steps
            that each context took.
        """
        shape, dtype = self.context.shape, self.context.dtype
        if labels.shape[: len(shape) - 1] != shape[:-1]:
            raise UsageError(
                f"labels has shape {tuple(labels.shape)}, which must begin with "
                f"batch_shape={tuple(shape[:-1])}."
            )
        # Adam's epsilon and squared gradients would round to zero in half precision.
        exact = torch.promote_types(dtype, torch.float32)
        rows = self.context.detach().reshape(-1, shape[-1]).to(exact)
        contexts = [row.clone().requires_grad_() for row in rows]
        moments = self.moments.reshape(-1, 2, shape[-1]).to(exact, copy=True)
        optimiser = torch.optim.Adam(
            [{"params": [context]} for context in contexts],
            self.learning_rate,
            weight_decay=self.weight_decay,
        )
        counts = self.steps.flatten().to("cpu", torch.float64)  # where Adam keeps them
        for context, count, (mean, square) in zip(contexts, counts, moments, strict=True):
            optimiser.state[context] = {"step": count, "exp_avg": mean, "exp_avg_sq": square}

        def stacked() -> Tensor:
            return torch.stack(contexts).view(shape).to(dtype)

        logits, taken = inner_loop(lambda: respond(stacked()), labels, optimiser, self.max_steps)
        steps = self.steps.new_tensor(taken).view(shape[:-1])
        self.context, self.steps = stacked().detach(), self.steps + steps
        self.moments = moments.view(self.moments.shape).to(dtype)
        return logits, steps


def inner_loop(
    respond: Callable[[], Tensor],
    labels: Tensor,
    optimiser: torch.optim.Optimizer,
    max_steps: int,
    always: bool = False,
    logits: Tensor | None = None,
) -> tuple[Tensor, list[int]]:
    """Step on the cross-entropy while the answer is wrong. A tie counts as wrong.

    Args:
        respond: Returns logits of shape (..., classes).
        labels: Shape (...).
        optimiser: Its parameter groups share the samples evenly and in order. A group moves while
            any of its samples is wrong.
        max_steps: The most steps to take.
        always: Whether to go on when the answer is right.
        logits: The present response, if it is already known.

    Returns:
        The last logits, and the number of steps that each group took.
    """
    groups = [group["params"] for group in optimiser.param_groups]
    logits, steps = respond() if logits is None else logits, [0] * len(groups)
    if logits.shape[:-1] != labels.shape:
        raise UsageError(
            f"Logits of shape {tuple(logits.shape)} need labels of shape "
            f"{tuple(logits.shape[:-1])}, not {tuple(labels.shape)}."
        )
    labels = labels.flatten()
    for _ in range(max_steps):
        rows = logits.reshape(len(labels), -1)
        wrong = (rows >= rows.gather(1, labels[:, None])).sum(dim=1) > 1
        moving = [always or each for each in wrong.view(len(groups), -1).any(dim=1).tolist()]
        if not any(moving):
            break
        losses = functional.cross_entropy(rows, labels, reduction="none").view(len(groups), -1)
        optimiser.zero_grad()  # an optimiser skips parameters without a gradient
        moved = [p for group, moves in zip(groups, moving, strict=True) if moves for p in group]
        losses.mean(dim=1).sum().backward(inputs=moved)
        optimiser.step()
        logits, steps = respond(), [n + moves for n, moves in zip(steps, moving, strict=True)]
    return logits, steps
