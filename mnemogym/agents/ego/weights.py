"""The sizes and starting weights of the prediction assembly, the same for both back ends."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from mnemogym.agents.ego.config import EgoConfig
from mnemogym.interface import Array, Task, Tensors


@dataclass(frozen=True)
class Sizes:
    """Entries of the layer's input, of the state that cues a read, of context and of outcome."""

    stimulus: int
    state: int
    context: int
    outcome: int

    @classmethod
    def of(cls, config: EgoConfig, task: Task) -> Self:
        stimulus, option = task.size("stimulus"), task.size("option_0")
        context = config.cue_entries or config.context_size or stimulus
        if task.goal == "earn":  # an item predicts its payoff
            return cls(stimulus, option, context, 1)
        return cls(stimulus, stimulus, context, option)


def draw_semantic(config: EgoConfig, sizes: Sizes, rng: np.random.Generator) -> Tensors:
    """Return the parameters of `layers.Semantic`."""
    units, inputs = config.semantic_units, sizes.state + sizes.context
    weights = {
        "hidden.weight": _uniform(rng, inputs, units, inputs),
        "hidden.bias": _uniform(rng, inputs, units),
        "output.weight": _uniform(rng, units, sizes.outcome, units),
        "output.bias": _uniform(rng, units, sizes.outcome),
    }
    if config.inhibition:
        owner = np.arange(units) * sizes.context // max(units, 1)
        weights["hidden.weight"][:, sizes.state :] = (
            -config.inhibition * np.eye(sizes.context)[owner]
        )
    return weights


def draw_context(config: EgoConfig, sizes: Sizes, rng: np.random.Generator) -> Tensors:
    """Return the parameters of a stock context layer."""
    if config.cue_entries or config.context_size is None:
        weight = np.eye(sizes.stimulus)[-sizes.context :]
    else:
        weight = _uniform(rng, sizes.stimulus, sizes.context, sizes.stimulus)
    weights = {"weight": weight, "bias": np.zeros(sizes.context)}
    if config.context == "rnn":
        weights["recurrent"] = _uniform(rng, sizes.stimulus, sizes.stimulus, sizes.stimulus)
    return weights


def _uniform(rng: np.random.Generator, inputs: int, *shape: int) -> Array:
    """PyTorch's default for a linear layer."""
    return rng.uniform(-1, 1, shape) / np.sqrt(max(inputs, 1))
