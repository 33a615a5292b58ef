"""EGO's network as a PyTorch cohort. This is the definition; `compiled` must equal it."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import torch
from torch import Tensor, nn

from mnemogym.agents.ego import layers
from mnemogym.agents.ego.config import STOCK_LAYERS, EgoConfig
from mnemogym.agents.ego.memory import Memory
from mnemogym.agents.ego.prediction import Lesson, Prediction
from mnemogym.agents.ego.stack import Stack, own_layer, state_size
from mnemogym.agents.ego.weights import Sizes, draw_context, draw_semantic
from mnemogym.interface import Array, Setup, Tensors
from mnemogym.settings import each

_EMPTY = -1e9  # the similarity of a place that holds no episode


class TorchReader:
    """Reads a cohort's memory."""

    def __init__(self, memory: Memory, device: str):
        self.memory = memory
        self.device = device
        self._sent: dict[str, tuple[Tensor, int]] = {}

    def shares(self, weights: Array, state: Array, contexts: Array, time: Array) -> Array:
        """Return each episode's share of a read, for several contexts a participant."""
        scale = self.tensor(weights)[..., None, None]
        similarity = (
            self.fixed_similarity(state, scale[:, 0])
            + layers.match(self.tensor(contexts), self.field("context"), scale[:, 1])
            + layers.match(self.tensor(time)[:, None], self.field("time"), scale[:, 2])
        )
        return _array(torch.softmax(similarity, dim=-1))

    def fixed_similarity(self, state: Array, weight: Tensor) -> Tensor:
        """Return the state's part of the similarity: (participants, 1, episodes)."""
        similarity = layers.match(self.tensor(state)[:, None], self.field("state"), weight)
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


class TorchNetwork:
    """The context layer and the semantic pathway, trained by autograd through the memory."""

    def __init__(self, configs: Sequence[EgoConfig], setup: Setup, memory: Memory):
        self.config, sizes = configs[0], Sizes.of(configs[0], setup.task)
        self.reader = TorchReader(memory, setup.device)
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
        self.before = self.state
        self.context, self.state = self.layer(self.reader.tensor(stimulus), self.state)

    @torch.no_grad()
    def predict(self, state: Array) -> Prediction:
        episodic = self._read(self.context, *self._episodes(state))
        if self.semantic is None:
            return Prediction(_array(episodic), _array(episodic))
        output, _ = self.semantic(torch.cat([self.reader.tensor(state), self.context], dim=1))
        return Prediction(_array(episodic), _array(output))

    def learn(self, stimulus: Array, state: Array, target: Array, shown: Array) -> Lesson:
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
                first = Lesson(_array(episodic), _array(episodic), _array(loss), _array(context))
            if loss.requires_grad:
                (loss @ learning).backward()
                self._descend()
        self.state = torch.where(learning[:, None] > 0, activity.detach(), self.state)
        return replace(first, last=_array(episodic), context=_array(context))

    def rehearse(self, inputs: Array, target: Array, shown: Array) -> None:
        assert self.semantic is not None
        tensor = self.reader.tensor
        loss = layers.squared_error(self.semantic(tensor(inputs))[0], tensor(target))
        (loss @ tensor(shown)).backward()
        self.semantic.descend(self.semantic_rates)

    @torch.no_grad()
    def respond(self, stimulus: Array, state: Array, steps: int) -> Array:
        activity = self.state
        for _ in range(steps):
            context, activity = self.layer(self.reader.tensor(stimulus), activity)
        if self.semantic is None:
            return _array(context)
        return _array(self.semantic(torch.cat([self.reader.tensor(state), context], dim=1))[1])

    def freeze(self) -> None:
        self.rates = self.semantic_rates = torch.zeros_like(self.rates)

    def _episodes(self, state: Array) -> tuple[Tensor, Tensor, Tensor]:
        """Return what all reads of one step have in common."""
        fixed = self.reader.fixed_similarity(state, self.state_weight)
        return fixed, self.reader.field("context"), self.reader.field("outcome")

    def _read(self, context: Tensor, fixed: Tensor, keys: Tensor, outcomes: Tensor) -> Tensor:
        similarity = fixed + layers.match(context[:, None], keys, self.context_weight)
        return layers.read(similarity, outcomes, self.offset)[:, 0]

    def _loss(
        self, episodic: Tensor, output: Tensor | None, target: Tensor, remembers: Tensor
    ) -> Tensor:
        """An empty memory has no part in the loss."""
        if output is not None and self.config.loss == "mixed":
            return layers.squared_error(output.lerp(episodic, remembers[:, None] / 2), target)
        entropy = self.config.loss == "cross-entropy"
        error = layers.cross_entropy if entropy else layers.squared_error
        loss = remembers * error(episodic, target)
        return loss if output is None else loss + layers.squared_error(output, target)

    def _descend(self) -> None:
        self.layer.descend(self.rates)
        if self.semantic is not None:
            self.semantic.descend(self.semantic_rates)
        for name, parameter in self.layer.learnt.items():
            if name.endswith("bias"):
                bias = parameter.detach().view(len(parameter), -1)
                bias *= (self.bias_limit / bias.norm(dim=1, keepdim=True)).clamp(max=1)


def context_layer(config: EgoConfig, sizes: Sizes, rng: np.random.Generator) -> nn.Module:
    """Return one participant's context layer."""
    if config.context not in STOCK_LAYERS:
        return own_layer(config.context, sizes, rng)
    weights = draw_context(config, sizes, rng)
    if config.context == "gated":
        weights["gate_bias"] = np.array(config.gate_bias)
    kind = layers.GatedContext if config.context == "gated" else layers.SimpleContext
    layer = kind(sizes.stimulus, sizes.context)
    layer.weight.requires_grad = config.learns != "bias"
    layer.bias.requires_grad = config.learns != "weights"
    return _load(layer, weights)


def semantic(config: EgoConfig, sizes: Sizes, rng: np.random.Generator) -> nn.Module:
    """Return one participant's semantic pathway."""
    with torch.device("meta"):  # so that nothing is drawn from PyTorch's global generator
        pathway = layers.Semantic(sizes.state + sizes.context, config.semantic_units, sizes.outcome)
    return _load(pathway, draw_semantic(config, sizes, rng))


def _load(module: nn.Module, weights: Tensors) -> nn.Module:
    module.load_state_dict({k: torch.from_numpy(v) for k, v in weights.items()}, assign=True)
    return module


def _array(tensor: Tensor) -> Array:
    return tensor.detach().cpu().numpy()
