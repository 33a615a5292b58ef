"""EGO in PyTorch: the definition to read and to change.

The gated context and the episodic read are in `mnemogym.nn.ego`, and the other parts come first
here. `Reader` and `Network` run them for a cohort, in which each participant has separate weights.

A context layer is built as `Layer(stimulus_size, context_size)` and maps (stimulus, state) to
(context, new state). Its state starts as zeros: `state_size` of them if it has that attribute,
otherwise as many as the stimulus has entries.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.func import functional_call, stack_module_state, vmap
from torch.nn import functional

from mnemogym.agents.ego.config import STOCK_LAYERS, EgoConfig, Sizes, draw_context, draw_semantic
from mnemogym.agents.ego.memory import Memory, Passes, Prediction
from mnemogym.errors import UsageError
from mnemogym.interface import Array, Setup, Tensors
from mnemogym.nn.ego import GatedContext, match, read, times
from mnemogym.registry import locate
from mnemogym.settings import each

_EMPTY = -1e9  # the similarity of a place that holds no episode
_CONTRACT = (
    "Write an nn.Module that is built as Layer(stimulus_size, context_size) and whose "
    "forward(stimulus, state) returns (context, state), with no random draws and no branch on a "
    "tensor's value."
)


class SimpleContext(nn.Module):
    """A simple recurrent network with frozen weights, in place of the gate (Figure S3)."""

    recurrent: Tensor

    def __init__(self, stimulus_size: int, context_size: int):
        super().__init__()
        self.weight = nn.Parameter(torch.eye(context_size, stimulus_size))  # W
        self.bias = nn.Parameter(torch.zeros(context_size))  # b
        self.register_buffer("recurrent", torch.zeros(stimulus_size, stimulus_size))  # R

    def forward(self, stimulus: Tensor, state: Tensor) -> tuple[Tensor, Tensor]:
        state = torch.tanh(stimulus + times(self.recurrent, state))
        return times(self.weight, state) + self.bias, state


class Semantic(nn.Module):
    """The semantic pathway of Figure 11: from state and context to (output, hidden units)."""

    def __init__(self, input_size: int, units: int, output_size: int):
        super().__init__()
        self.hidden = nn.Linear(input_size, units)  # A, a
        self.output = nn.Linear(units, output_size)  # B, beta

    def forward(self, state_and_context: Tensor) -> tuple[Tensor, Tensor]:
        hidden = torch.sigmoid(self.hidden(state_and_context))
        return torch.sigmoid(self.output(hidden)), hidden


def squared_error(prediction: Tensor, target: Tensor) -> Tensor:
    return (prediction - target).square().mean(dim=-1)


def cross_entropy(prediction: Tensor, target: Tensor) -> Tensor:
    errors = functional.binary_cross_entropy(prediction.clamp(0, 1), target, reduction="none")
    return errors.mean(dim=-1)


class Reader:
    """Reads a cohort's memory."""

    def __init__(self, memory: Memory, device: str):
        self.memory = memory
        self.device = device
        self._sent: dict[str, tuple[Tensor, int]] = {}

    def shares(self, weights: Array, state: Array, contexts: Array, time: Array) -> Array:
        """Return each episode's share of a read: (participants, contexts, episodes).

        `weights` are those of state, context and time, over the retrieval temperature.
        """
        scale = self.tensor(weights)[..., None, None]
        similarity = (
            self.fixed_similarity(state, scale[:, 0])
            + match(self.tensor(contexts), self.field("context"), scale[:, 1])
            + match(self.tensor(time)[:, None], self.field("time"), scale[:, 2])
        )
        return _array(torch.softmax(similarity, dim=-1))

    def fixed_similarity(self, state: Array, weight: Tensor) -> Tensor:
        """Return the state's part of the similarity: (participants, 1, episodes)."""
        similarity = match(self.tensor(state)[:, None], self.field("state"), weight)
        empty = np.arange(similarity.shape[-1]) >= self.memory.filled[:, None, None]
        return similarity.masked_fill_(torch.as_tensor(empty, device=self.device), _EMPTY)

    def field(self, name: str) -> Tensor:
        """Return a field on the device. Old episodes never change, so only new ones are sent."""
        stored, filled = self.memory[name], self.memory.filled
        held, first = self._sent.get(name, (torch.empty(0), 0))
        end = max(filled.max(), 1)
        if held.shape != stored.shape:
            held = self.tensor(stored)
        held[..., first:end] = self.tensor(stored[..., first:end])
        self._sent[name] = held, filled.min()
        return held[..., :end]

    def tensor(self, values: Array) -> Tensor:
        return torch.as_tensor(values, dtype=torch.float64, device=self.device)


class Network:
    """The context layer and the semantic pathway, trained by autograd through the memory."""

    def __init__(self, configs: Sequence[EgoConfig], setup: Setup, memory: Memory):
        self.config, sizes = configs[0], Sizes.of(configs[0], setup.task)
        self.reader = Reader(memory, setup.device)
        tensor = self.reader.tensor
        members = list(zip(configs, setup.rngs, strict=True))
        self.semantic = None
        if self.config.semantic_units:
            self.semantic = Stack([semantic(c, sizes, rng) for c, rng in members], setup.device)
        self.layer = Stack([context_layer(c, sizes, rng) for c, rng in members], setup.device)
        weights = np.array([np.divide(c.read_weights, c.retrieval_temperature) for c in configs])
        self.state_weight, self.context_weight, _ = tensor(weights.T[..., None, None])
        self.offset = tensor(each(configs, "read_offset")[:, None, None])
        self.rates = tensor(each(configs, "learning_rate"))
        self.semantic_rates = tensor(each(configs, "semantic_rate"))
        self.bias_limit = tensor(np.array([[c.bias_limit or np.inf] for c in configs]))
        self.state = tensor(np.zeros((len(configs), state_size(self.layer.module, sizes))))
        self.before = self.state  # the state that the present step started from
        self.context = tensor(np.zeros((len(configs), sizes.context)))

    @torch.no_grad()
    def advance(self, stimulus: Array) -> None:
        """Update the context. This is the start of the step's first pass."""
        self.before = self.state
        self.context, self.state = self.layer(self.reader.tensor(stimulus), self.state)

    @torch.no_grad()
    def predict(self, state: Array) -> Prediction:
        """Cue both pathways with a state and the present context."""
        episodic = self._read(self.context, *self._episodes(state))
        if self.semantic is None:
            return Prediction(_array(episodic), _array(episodic))
        output, _ = self.semantic(torch.cat([self.reader.tensor(state), self.context], dim=1))
        return Prediction(_array(episodic), _array(output))

    def learn(self, stimulus: Array, state: Array, target: Array, shown: Array) -> Passes:
        """Make the step's passes, with one SGD step each, for those who were `shown` a target."""
        seen, cue, wanted, learning = map(self.reader.tensor, (stimulus, state, target, shown))
        episodes = self._episodes(state)
        remembers = self.reader.tensor(self.reader.memory.filled > 0)
        activity = self.before
        for update in range(self.config.updates):
            context, activity = self.layer(seen, activity.detach())  # no gradient through time
            episodic = self._read(context, *episodes)
            output = self.semantic(torch.cat([cue, context], dim=1))[0] if self.semantic else None
            loss = self._loss(episodic, output, wanted, remembers)
            if update == 0:
                first = Passes(_array(episodic), _array(episodic), _array(loss), _array(context))
            if loss.requires_grad:
                (loss @ learning).backward()
                self._descend()
        self.state = torch.where(learning[:, None] > 0, activity.detach(), self.state)
        return first._replace(last=_array(episodic), context=_array(context))

    def replay(self, inputs: Array, target: Array, shown: Array) -> None:
        """Take one SGD step on the semantic pathway alone."""
        assert self.semantic is not None
        tensor = self.reader.tensor
        loss = squared_error(self.semantic(tensor(inputs))[0], tensor(target))
        (loss @ tensor(shown)).backward()
        self.semantic.descend(self.semantic_rates)

    @torch.no_grad()
    def respond(self, stimulus: Array, state: Array, steps: int) -> Array:
        """Return the hidden units, or else the context, once a copy of the state has settled."""
        activity = self.state
        for _ in range(steps):
            context, activity = self.layer(self.reader.tensor(stimulus), activity)
        if self.semantic is None:
            return _array(context)
        return _array(self.semantic(torch.cat([self.reader.tensor(state), context], dim=1))[1])

    def freeze(self) -> None:
        """Stop changing weights."""
        self.rates = self.semantic_rates = torch.zeros_like(self.rates)

    def _episodes(self, state: Array) -> tuple[Tensor, Tensor, Tensor]:
        """Return what all reads of one step have in common."""
        fixed = self.reader.fixed_similarity(state, self.state_weight)
        return fixed, self.reader.field("context"), self.reader.field("outcome")

    def _read(self, context: Tensor, fixed: Tensor, keys: Tensor, outcomes: Tensor) -> Tensor:
        similarity = fixed + match(context[:, None], keys, self.context_weight)
        return read(similarity, outcomes, self.offset)[:, 0]

    def _loss(
        self, episodic: Tensor, output: Tensor | None, target: Tensor, remembers: Tensor
    ) -> Tensor:
        """An empty memory has no part in the loss."""
        if output is not None and self.config.loss == "mixed":
            return squared_error(output.lerp(episodic, remembers[:, None] / 2), target)
        entropy = self.config.loss == "cross-entropy"
        error = cross_entropy if entropy else squared_error
        loss = remembers * error(episodic, target)
        return loss if output is None else loss + squared_error(output, target)

    def _descend(self) -> None:
        self.layer.descend(self.rates)
        if self.semantic is not None:
            self.semantic.descend(self.semantic_rates)
        for name, parameter in self.layer.learnt.items():
            if name.endswith("bias"):
                bias = parameter.detach().view(len(parameter), -1)
                bias *= (self.bias_limit / bias.norm(dim=1, keepdim=True)).clamp(max=1)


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


def context_layer(config: EgoConfig, sizes: Sizes, rng: np.random.Generator) -> nn.Module:
    """Return one participant's context layer."""
    if config.context not in STOCK_LAYERS:
        return own_layer(config.context, sizes, rng)
    weights = draw_context(config, sizes, rng)
    if config.context == "gated":
        weights["gate_bias"] = np.array(config.gate_bias)
    kind = GatedContext if config.context == "gated" else SimpleContext
    layer = kind(sizes.stimulus, sizes.context)
    layer.weight.requires_grad = config.learns != "bias"
    layer.bias.requires_grad = config.learns != "weights"
    return _load(layer, weights)


def semantic(config: EgoConfig, sizes: Sizes, rng: np.random.Generator) -> nn.Module:
    """Return one participant's semantic pathway."""
    with torch.device("meta"):  # so that nothing is drawn from PyTorch's global generator
        pathway = Semantic(sizes.state + sizes.context, config.semantic_units, sizes.outcome)
    return _load(pathway, draw_semantic(config, sizes, rng))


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


def _load(module: nn.Module, weights: Tensors) -> nn.Module:
    module.load_state_dict({k: torch.from_numpy(v) for k, v in weights.items()}, assign=True)
    return module


def _array(tensor: Tensor) -> Array:
    return tensor.detach().cpu().numpy()
