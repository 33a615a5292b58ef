"""EGO's settings, and the sizes and starting weights that follow from them.

A preset picks the assembly. The settings of an absent part do nothing.
"""

from dataclasses import dataclass
from typing import Literal, Self

import numpy as np

from mnemogym.agents.backend import BACKEND_HELP
from mnemogym.errors import UsageError
from mnemogym.interface import Array, Task, Tensors
from mnemogym.settings import Settings, setting

STOCK_LAYERS = ("gated", "rnn")


@dataclass(frozen=True)
class EgoConfig(Settings):
    assembly: Literal["prediction", "rollout"] = setting(
        "prediction",
        "The architecture. `prediction` learns a context with which retrieval predicts the "
        "feedback (Studies 2 and 3). `rollout` updates the context by a fixed rule, and values a "
        "state by chains of retrievals (Study 1).",
    )
    backend: Literal["auto", "torch"] = setting("auto", BACKEND_HELP)
    temperature: float = setting(
        0.0, "The softmax temperature of the choice, in units of `preference`.", low=0
    )
    choice: Literal["ratio", "sum"] = setting(
        "ratio",
        "How a prediction scores the options in a `match` task: by the log of the probability "
        "mass on each option (`ratio`), or by how close the sum of its entries is to each "
        "option's sum (`sum`).",
    )

    # The memory. These limits keep every exponent of a read below 300.
    state_weight: float = setting(
        0.5, "The weight of state similarity in retrieval, omega_x.", low=0, high=1
    )
    context_weight: float | None = setting(
        None,
        "The weight of context similarity in retrieval, omega_c. By default, the three weights "
        "sum to 1.",
        low=0,
        high=1,
    )
    time_weight: float = setting(
        0.0,
        "The weight of the time code in retrieval, omega_tau. Only `assembly=rollout` has a time "
        "code.",
        low=0,
        high=1,
    )
    retrieval_temperature: float = setting(
        0.05, "The temperature of the softmax over memories, T.", low=0.01
    )
    read_offset: float = setting(
        0.0,
        "The constant that is subtracted from each memory's retrieval weight, epsilon.",
        low=0,
        high=1,
    )
    reads: int = setting(
        1,
        "The number of retrievals per answer, each cued by the result of the last.",
        low=1,
        high=100,
    )

    # The context layer of the prediction assembly.
    context: str = setting(
        "gated", "The context layer is `gated`, `rnn`, or your own as `module:Class`."
    )
    context_size: int | None = setting(
        None,
        "The size of the context, whose readout weights then start at random values. By default, "
        "the context has the stimulus's size and the weights start as the identity.",
        low=1,
        high=1_000,
    )
    gate_bias: float = setting(
        1.0, "The gate's bias, b_z. The layer keeps sigmoid(b_z) of its state."
    )
    learning_rate: float = setting(2.0, "The context layer's learning rate, eta.", low=0)
    updates: int = setting(
        1, "The number of passes on every step, K. Each pass takes one SGD step.", low=1, high=1_000
    )
    learns: Literal["weights", "bias", "both"] = setting(
        "weights",
        "Which parameters of a built-in context layer learn: W (`weights`), b (`bias`) or both.",
    )
    bias_limit: float | None = setting(
        None, "The norm to which the bias b is clipped after each update.", low=1e-6
    )
    loss: Literal["squared", "cross-entropy", "mixed"] = setting(
        "squared",
        "The loss on the retrieved outcome. A semantic pathway adds a separate squared error, "
        "except under `mixed`, which is one squared error on the mean of the two pathways.",
    )
    cue_entries: int = setting(
        0,
        "How many entries at the end of the stimulus go to the context layer alone. The context "
        "has that size, and starts as a copy of those entries.",
        low=0,
    )

    # The semantic pathway.
    semantic_units: int = setting(
        0, "The number of hidden units in the semantic pathway. 0 leaves it out.", low=0, high=4_096
    )
    semantic_rate: float = setting(2.0, "The semantic pathway's learning rate.", low=0)
    inhibition: float = setting(
        0.0,
        "The initial inhibitory weight from each entry of the context to a separate group of the "
        "semantic pathway's hidden units. At 0, those weights start at random values.",
        low=0,
    )
    replay: bool = setting(
        False, "Whether the semantic pathway also trains on one stored trial after each trial."
    )

    # The rollout assembly.
    kept_share: float = setting(
        0.25, "The weight of the previous context in a context update, alpha.", low=0, high=1
    )
    input_share: float = setting(
        0.45, "The weight of the state in a context update, beta.", low=0, high=1
    )
    retrieved_share: float = setting(
        0.3, "The weight of the retrieved context in a context update, rho.", low=0, high=1
    )
    observing: Literal["blend", "sample"] = setting(
        "blend",
        "How the context is updated while watching. `blend` retrieves a weighted mean of all "
        "memories, and the time code drifts (the authors' code). `sample` retrieves one memory, "
        "and noise is added to the context (the paper).",
    )
    noise: float = setting(
        0.01,
        "The SD, per step, of the time code's drift or the context's noise; see `observing`.",
        low=0,
    )
    rollouts: int = setting(
        100, "The number of rollouts from each option of a question.", low=1, high=10_000
    )

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.context not in STOCK_LAYERS and ":" not in self.context:
            raise UsageError(
                f"Unknown context {self.context!r}. Choose from: {', '.join(STOCK_LAYERS)}, or "
                "name your own layer as module:Class."
            )
        if self.context_weight is None and self.state_weight + self.time_weight > 1 + 1e-9:
            raise UsageError(
                f"state_weight={self.state_weight} and time_weight={self.time_weight} add up to "
                "more than 1, which leaves the context nothing. Lower one, or set context_weight."
            )
        if self.assembly == "rollout" and self.context != "gated":
            raise UsageError(
                f"context={self.context} would do nothing: rollouts integrate their context by a "
                "fixed rule. Leave it out, or set assembly=prediction."
            )
        if self.assembly == "prediction" and self.time_weight:
            raise UsageError(
                f"time_weight={self.time_weight} needs a time code, which only rollouts have. "
                "Set it to 0, or set assembly=rollout."
            )
        if self.replay and not self.semantic_units:
            raise UsageError("replay trains the semantic pathway. Set semantic_units above 0.")

    @property
    def read_weights(self) -> tuple[float, float, float]:
        """The weights of state, context and time."""
        rest = max(1 - self.state_weight - self.time_weight, 0.0)
        context = rest if self.context_weight is None else self.context_weight
        return self.state_weight, context, self.time_weight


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
    """Return the parameters of `network.Semantic`."""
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
