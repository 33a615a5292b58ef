"""The routine of one trial, which WiNN and its controls share: respond, correct, learn."""

import math
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from mnemogym.agents.choice import choose
from mnemogym.agents.latents import Latents
from mnemogym.agents.winn.config import VECTOR_KEYS, SorterConfig
from mnemogym.interface import Array, Observation, Setup, Tensors
from mnemogym.settings import each

if TYPE_CHECKING:
    from mnemogym.agents.winn.network import Network

_COLUMNS = ("inner_steps", "loss", "loss_after_inner_loop")


class Sorters:
    """One network a participant. The inner loop moves the context, or failing one, the weights."""

    def __init__(self, configs: Sequence[SorterConfig], setup: Setup, backend: Any):
        self.config, self.pixels = configs[0], setup.task.pixels
        self.architecture = self.config.architecture(setup.task)
        self.networks: list[Network] = [
            backend.Network(config.architecture(setup.task), rng, setup.device)
            for config, rng in zip(configs, setup.rngs, strict=True)
        ]
        self.temperature = each(configs, "temperature")
        self.frozen = False
        self.values = np.zeros(len(configs))
        self.record = np.full((len(_COLUMNS), len(configs)), np.nan)
        context = ["context_change"] if self.architecture.context_size else []
        self.latents = Latents(setup, "preference", *context)
        self._note_context()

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
        if self.latents:
            self.latents.note(observation["asked"][:, 0] > 0, preference=self.values)
            self._note_context()

    def columns(self) -> Tensors:
        return dict(zip(_COLUMNS, self.record, strict=True)) | self.latents.columns()

    def representations(self, catalogue: Array | None) -> Tensors:
        contexts = np.stack([network.context for network in self.networks])
        return {"context": contexts} if self.architecture.context_size else {}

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
        """Run the inner loop, then take the slow step (Figures 1B and 2A)."""
        network, sign = self.networks[member], 2 * label - 1
        can_move = self.architecture.context_size or not self.frozen
        limit = self.config.max_inner_steps if can_move else 0
        steps, last = network.inner_loop(label, limit, self.config.inner_loop == "always")
        if self.architecture.trained and not self.frozen:
            network.step_weights(label)
        self.record[:, member] = steps, _loss(sign * float(self.values[member])), _loss(sign * last)

    def _note_context(self) -> None:
        if self.latents and self.architecture.context_size:
            self.latents.note_context(np.stack([network.context for network in self.networks]))

    def _inputs(self, observation: Observation) -> Array:
        if not self.pixels:
            joined = np.hstack([observation[key] for key in VECTOR_KEYS], dtype=np.float32)
            return joined[:, None, None]
        images = observation["stimulus"].astype(np.float32)
        images *= 2 / 255
        images -= 1
        return images


def _loss(margin: float) -> float:
    """Return the cross-entropy, given the right logit minus the wrong one."""
    return max(-margin, 0) + math.log1p(math.exp(-abs(margin)))
