"""The routine of one trial, which WiNN and its controls share: respond, correct, learn."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Literal

import numpy as np

from mnemogym.agents.choice import choose
from mnemogym.agents.winn.backbone import SHIPPED, backbone, map_shapes
from mnemogym.agents.winn.design import Design, Network
from mnemogym.errors import UsageError
from mnemogym.interface import Array, Observation, Setup, Task, Tensors
from mnemogym.settings import Settings, each, setting

MAX_ATTENTION = 50_000_000  # weights; with Adam's moments and a probe's copy, 1.2 GB
FAMILIAR = "Its backbone was distilled on unlabelled scenes of the training pool."
ADAPTATION = (
    "It learns from questions alone, taking the option nearer to the feedback as the label; "
    "vectors, joined with the two options, go through two random dense layers in place of the CNN."
)
_COLUMNS = ("inner_steps", "loss", "loss_after_inner_loop")
_VECTOR_KEYS = ("stimulus", "option_0", "option_1")


@dataclass(frozen=True)
class SorterConfig(Settings):
    backbone: str = setting(
        "scenes",
        "For images: `scenes`, `generic`, `random`, a safetensors file, or `module:function` for "
        "a PyTorch backbone. Vectors go through two random dense layers.",
    )
    learning_rate: float = setting(1e-4, "Adam's rate for the weights.", low=0, high=10)
    max_inner_steps: int = setting(100, "The most steps of the inner loop.", low=0, high=10_000)
    inner_loop: Literal["until-right", "always"] = setting(
        "until-right", "Whether the inner loop runs only while the answer is wrong."
    )
    temperature: float = setting(0.0, "Of the choice, in logits; 0 takes the larger.", low=0)
    backend: Literal["auto", "torch"] = setting("auto", "`torch` leaves the compiled path.")

    def design(self, task: Task) -> Design:
        """Return a plain CNN, all of which is trained."""
        shape = task.shape("stimulus") if task.pixels else (1, 1, sum(map(task.size, _VECTOR_KEYS)))
        return Design(self.backbone, shape, ("backbone", "readout"), self.learning_rate)


class Sorters:
    """One network a participant. The inner loop moves the context, or failing one, the weights."""

    def __init__(self, configs: Sequence[SorterConfig], setup: Setup):
        self.config, self.pixels = configs[0], setup.task.pixels
        self.design = self.config.design(setup.task)
        self.networks = [
            _network(config, setup, rng) for config, rng in zip(configs, setup.rngs, strict=True)
        ]
        self.temperature = each(configs, "temperature")
        self.frozen = False
        self.values = np.zeros(len(configs))
        self.record = np.full((len(_COLUMNS), len(configs)), np.nan)

    def act(self, observation: Observation) -> Array:
        self.record.fill(np.nan)
        self.values.fill(0)
        for member, image in enumerate(self._inputs(observation)):
            if observation["asked"][member, 0]:
                self.networks[member].see(image)
                self.values[member] = self.networks[member].respond()
        return choose(self.values, self.temperature)

    def learn(self, observation: Observation, action: Array, after: Observation) -> None:
        """The label is the option that lies nearer to the feedback."""
        first, second = observation["option_0"], observation["option_1"]
        leaning = ((second - first) * (2 * after["feedback"] - first - second)).sum(axis=1)
        for member, side in enumerate(leaning.tolist()):
            if side and observation["asked"][member, 0] and after["feedback_shown"][member, 0]:
                self._learn(member, int(side > 0))

    def columns(self) -> Tensors:
        return dict(zip(_COLUMNS, self.record, strict=True))

    def representations(self, catalogue: Array | None) -> Tensors:
        contexts = np.stack([network.context for network in self.networks])
        return {"context": contexts} if self.design.context_size else {}

    def freeze(self) -> None:
        self.frozen = True

    def state(self) -> Tensors:
        return {
            f"{member}.{name}": values
            for member, network in enumerate(self.networks)
            for name, values in network.state().items()
        }

    def restore(self, state: Tensors) -> None:
        for member, network in enumerate(self.networks):
            prefix = f"{member}."
            network.restore({k[len(prefix) :]: v for k, v in state.items() if k.startswith(prefix)})

    def _learn(self, member: int, label: int) -> None:
        network, sign = self.networks[member], 2 * label - 1
        first = margin = sign * float(self.values[member])
        limit, inner_step = self.config.max_inner_steps, network.step_context
        if not self.design.context_size:
            limit, inner_step = 0 if self.frozen else limit, network.step_weights
        steps = 0
        while steps < limit and (margin <= 0 or self.config.inner_loop == "always"):
            inner_step(label)
            margin, steps = sign * network.respond(), steps + 1
        if self.design.trained and not self.frozen:
            network.step_weights(label)
        self.record[:, member] = steps, _loss(first), _loss(margin)

    def _inputs(self, observation: Observation) -> Array:
        if not self.pixels:
            joined = np.hstack([observation[key] for key in _VECTOR_KEYS], dtype=np.float32)
            return joined[:, None, None]
        images = observation["stimulus"].astype(np.float32)
        images *= 2 / 255
        images -= 1
        return images


def _loss(margin: float) -> float:
    """Return the cross-entropy, given the right logit minus the wrong one."""
    return max(-margin, 0) + math.log1p(math.exp(-abs(margin)))


def _network(config: SorterConfig, setup: Setup, rng: np.random.Generator) -> Network:
    design = config.design(setup.task)
    if config.backend == "auto" and setup.device == "cpu" and not design.swapped:
        from mnemogym.agents.winn.compiled import CompiledNetwork

        return CompiledNetwork(design, rng)
    from mnemogym.agents.winn.network import TorchNetwork

    return TorchNetwork(design, rng, setup.device)


def check(config: SorterConfig, task: Task) -> None:
    if task.goal != "match":
        raise UsageError(
            "This model sorts stimuli by their labels, and this task gives payoffs. "
            "Use it on WiNN-WCST-v0, EGO-Flesch-v0 or EGO-Beukers-v0."
        )
    design = config.design(task)
    if not task.pixels:
        if config.backbone not in (*SHIPPED, "random"):
            raise UsageError(
                f"backbone={config.backbone!r} needs images, and this task shows vectors. "
                "Leave it out, or set the option observation=pixels."
            )
        return
    if design.swapped:
        from mnemogym.agents.winn.network import GatedCNN

        neurons = sum(GatedCNN(replace(design, context_size=0), np.random.default_rng(0)).sizes)
    else:
        layers = backbone(design.backbone, design.shape, np.random.default_rng(0))
        neurons = sum(map(math.prod, map_shapes(layers, design.shape)[1:]))
    if neurons * design.context_size > MAX_ATTENTION:
        raise UsageError(
            f"{neurons:,} neurons times a context of {design.context_size:,} is past the limit of "
            f"{MAX_ATTENTION:,} attention weights. Use a smaller backbone or context_size."
        )
