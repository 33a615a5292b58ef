"""The stock network on the CPU, as arrays for `kernels`. It never imports PyTorch."""

from collections.abc import Sequence

import numpy as np

from mnemogym.agents.ego import kernels
from mnemogym.agents.ego.config import EgoConfig
from mnemogym.agents.ego.memory import Memory
from mnemogym.agents.ego.prediction import Lesson, Prediction
from mnemogym.agents.ego.weights import Sizes, draw_context, draw_semantic
from mnemogym.interface import Array, Setup, Tensors


class CompiledReader:
    """Equal to `definition.TorchReader`."""

    def __init__(self, memory: Memory, device: str):
        self.memory = memory

    def shares(self, weights: Array, state: Array, contexts: Array, time: Array) -> Array:
        keys = self.memory["state"], self.memory["context"], self.memory["time"]
        return kernels.shares(weights, state, contexts, time, keys, self.memory.filled)


class CompiledNetwork:
    """Equal to `definition.TorchNetwork`."""

    def __init__(self, configs: Sequence[EgoConfig], setup: Setup, memory: Memory):
        size, sizes = len(configs), Sizes.of(configs[0], setup.task)
        members = list(zip(configs, setup.rngs, strict=True))
        self.memory = memory
        self.has_pathway = configs[0].semantic_units > 0
        self.dials = _dials(configs)
        if self.has_pathway:
            drawn = _stack([draw_semantic(config, sizes, rng) for config, rng in members])
            hidden = np.hstack([drawn["hidden.weight"].mT, drawn["hidden.bias"][:, None]])
            self.pathway = hidden.copy(), drawn["output.weight"], drawn["output.bias"]
        else:
            self.pathway = np.zeros((size, 0, 0)), np.zeros((size, 0, 0)), np.zeros((size, 0))
        drawn = _stack([draw_context(config, sizes, rng) for config, rng in members])
        recurrent = drawn.get("recurrent", np.zeros((size, 0, 0)))
        self.layer = np.zeros((size, sizes.stimulus)), recurrent, drawn["weight"], drawn["bias"]
        self.context = np.zeros((size, sizes.context))
        self._latest: tuple[Array, kernels.Arrays] | None = None  # a cue and the pass that it gave

    def advance(self, stimulus: Array) -> None:
        kernels.advance(self.dials, self.layer, self.context, stimulus, 1)
        self._latest = None

    def predict(self, state: Array) -> Prediction:
        found = self._pass(state, self.context)
        self._latest = state, found
        return Prediction(found[0], found[1] if self.has_pathway else found[0])

    def learn(self, stimulus: Array, state: Array, target: Array, shown: Array) -> Lesson:
        if self._latest and np.array_equal(self._latest[0], state):
            begun = self._latest[1]
        else:
            begun = self._pass(state, self.context)
        first, step = begun[0].copy(), (stimulus, state, self.context, target, shown)
        parts = self.layer, self.pathway, self._episodes()
        loss = kernels.learn(self.dials, parts, self.memory.filled, step, begun)
        self._latest = None
        return Lesson(first, begun[0], loss, self.context)

    def rehearse(self, inputs: Array, target: Array, shown: Array) -> None:
        inputs = np.hstack([inputs, np.ones((len(inputs), 1))])
        kernels.rehearse(self.dials, self.pathway, inputs, target, shown)

    def respond(self, stimulus: Array, state: Array, steps: int) -> Array:
        layer, context = (self.layer[0].copy(), *self.layer[1:]), np.empty_like(self.context)
        kernels.advance(self.dials, layer, context, stimulus, steps)
        return self._pass(state, context)[2] if self.has_pathway else context

    def freeze(self) -> None:
        for name in ("weight_rate", "bias_rate", "semantic_rate"):
            self.dials[name] = 0

    def _pass(self, state: Array, context: Array) -> kernels.Arrays:
        episodes, filled = self._episodes(), self.memory.filled
        return kernels.predict(self.dials, self.pathway, episodes, filled, state, context)

    def _episodes(self) -> tuple[Array, Array, Array]:
        return self.memory["state"], self.memory["context"], self.memory["outcome"]


def _dials(configs: Sequence[EgoConfig]) -> Array:
    """Return each participant's settings as one record."""
    rows = [
        {
            "state_weight": config.read_weights[0] / config.retrieval_temperature,
            "context_weight": config.read_weights[1] / config.retrieval_temperature,
            "offset": config.read_offset,
            "gate": 0.5 + 0.5 * np.tanh(config.gate_bias / 2),
            "weight_rate": config.learning_rate * (config.learns != "bias"),
            "bias_rate": config.learning_rate * (config.learns != "weights"),
            "bias_limit": config.bias_limit or np.inf,
            "semantic_rate": config.semantic_rate,
            "updates": config.updates,
            "cross_entropy": config.loss == "cross-entropy",
            "mixed": config.loss == "mixed",
        }
        for config in configs
    ]
    kinds = np.dtype([(name, type(value)) for name, value in rows[0].items()], align=True)
    return np.array([tuple(row.values()) for row in rows], kinds)


def _stack(members: Sequence[Tensors]) -> Tensors:
    return {name: np.stack([member[name] for member in members]) for name in members[0]}
