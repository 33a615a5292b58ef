"""One-participant PyTorch modules as a cohort, and the loading of a user's context layer."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.func import functional_call, stack_module_state, vmap

from mnemogym.agents.ego.weights import Sizes
from mnemogym.errors import UsageError
from mnemogym.registry import locate

_CONTRACT = (
    "Write an nn.Module that is built as Layer(stimulus_size, context_size) and whose "
    "forward(stimulus, state) returns (context, state), with no random draws and no branch on a "
    "tensor's value."
)


class Stack:
    """Modules of one class, each with its own weights, called with a leading participant axis."""

    def __init__(self, modules: Sequence[nn.Module], device: str):
        modules = [module.to(device, torch.float64) for module in modules]
        self.module = modules[0]
        self.parameters, self.buffers = stack_module_state(modules)
        self.learnt = {name: p for name, p in self.parameters.items() if p.requires_grad}

    def __call__(self, *inputs: Tensor) -> Any:
        return vmap(self._one)(self.parameters | self.buffers, *inputs)

    def descend(self, rates: Tensor) -> None:
        """Take an SGD step at each participant's own rate, and clear the gradients."""
        for parameter in self.learnt.values():
            if parameter.grad is not None:
                rate = rates.view(-1, *[1] * (parameter.dim() - 1))
                parameter.detach().addcmul_(rate, parameter.grad, value=-1)
                parameter.grad = None

    def _one(self, tensors: dict[str, Tensor], *inputs: Tensor) -> Any:
        return functional_call(self.module, tensors, inputs)


def own_layer(path: str, sizes: Sizes, rng: np.random.Generator) -> nn.Module:
    """Build a user's layer, with starting weights that depend on the participant alone."""
    with torch.random.fork_rng(devices=[]):
        torch.default_generator.manual_seed(int(rng.integers(2**63)))
        return locate(path)(sizes.stimulus, sizes.context)


def state_size(layer: nn.Module, sizes: Sizes) -> int:
    return getattr(layer, "state_size", sizes.stimulus)


def check_layer(path: str, sizes: Sizes) -> None:
    """Try a user's layer on one step, so that a mistake shows before any work starts."""
    found = locate(path)
    if not (isinstance(found, type) and issubclass(found, nn.Module)):
        raise UsageError(f"context={path} is no PyTorch module. {_CONTRACT}")
    try:
        layer = own_layer(path, sizes, np.random.default_rng(0))
        wanted = sizes.context, state_size(layer, sizes)
        inputs = (torch.zeros(1, size).double() for size in (sizes.stimulus, wanted[1]))
        context, state = Stack([layer], "cpu")(*inputs)
    except Exception as error:
        raise UsageError(f"context={path} failed on a trial step: {error}\n{_CONTRACT}") from error
    if (context.shape[1:], state.shape[1:]) != (wanted[:1], wanted[1:]):
        raise UsageError(
            f"context={path} returned a context of shape {tuple(context.shape[1:])} and a state "
            f"of shape {tuple(state.shape[1:])}. Return {wanted[0]} and {wanted[1]} entries, or "
            "give the layer a state_size."
        )
