"""What the networks are shown, what they are paid, and how they choose."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from mnemogym.agents.baselines.gating.config import NetworkConfig
from mnemogym.agents.choice import choose
from mnemogym.agents.latents import Latents
from mnemogym.interface import Array, Observation, Setup, Tensors
from mnemogym.settings import each

if TYPE_CHECKING:
    from mnemogym.agents.baselines.gating.network import Network


class Gating:
    """One network a participant, whose output is the log-odds of action 1."""

    def __init__(self, configs: Sequence[NetworkConfig], setup: Setup, backend: Any):
        self.config = config = configs[0]
        size, shown = len(configs), setup.task.size("stimulus")
        self.split = shown - config.cue_size
        self.temperature = each(configs, "temperature")
        self.cue_gain = each(configs, "cue_gain").astype(np.float32)[:, None]
        self.cue_rate = each(configs, "cue_rate").astype(np.float32)[:, None]
        self.steps = 0
        self.mean = np.zeros((size, self.split), np.float32)
        self.cues_seen = np.zeros((size, config.cue_size), bool)
        self.cue = np.zeros((size, config.cue_size), np.float32)
        self.frozen = False
        inputs = shown + config.sees_options * setup.task.size("option_0")
        self.network = _network(configs, setup, inputs, backend)
        self.latents = Latents(setup, "preference", "context_change")

    def act(self, observation: Observation) -> Array:
        features, cue = self._parts(observation["stimulus"])
        if self.config.centred:
            self.steps += 1
            self.mean += (features - self.mean) / self.steps
            self.cues_seen |= cue != 0
        features, cue = self._centre(features), self._scale(cue)
        # The source's cue lags in training and not at test, which is where feedback stops.
        rate = np.where(observation["feedback_shown"] > 0, self.cue_rate, 1)
        self.cue += rate * (cue - self.cue)
        parts = [features, self.cue]
        if self.config.sees_options:
            parts.append(observation["option_1"] - observation["option_0"])
        output = self.network.respond(np.hstack(parts))
        if self.latents:
            self.latents.note(observation["asked"][:, 0] > 0, preference=output)
            self.latents.note_context(self.cue)
        return choose(output, self.temperature)

    def learn(self, observation: Observation, action: Array, after: Observation) -> None:
        taught = (observation["asked"][:, 0] > 0) & (after["feedback_shown"][:, 0] > 0)
        if self.frozen or not taught.any():
            return
        # How much nearer the feedback is to option 1 than to option 0: for trees, level - 3.
        first, second = observation["option_0"], observation["option_1"]
        gain = np.einsum("pi,pi->p", second - first, after["feedback"] - (first + second) / 2)
        self.network.learn(gain, taught)

    def columns(self) -> Tensors:
        return self.latents.columns()

    def freeze(self) -> None:
        self.frozen = True

    def representations(self, catalogue: Array | None) -> Tensors:
        if catalogue is None:
            return {}
        responses = []
        for stimulus in catalogue.swapaxes(0, 1):
            features, cue = self._parts(stimulus)
            x = np.hstack([self._centre(features), self._scale(cue)])
            no_options = self.network.inputs - x.shape[1]
            responses.append(self.network.hidden(np.pad(x, ((0, 0), (0, no_options)))))
        return {"hidden": np.stack(responses, axis=1)}

    def _parts(self, stimulus: Array) -> tuple[Array, Array]:
        return stimulus[:, : self.split], stimulus[:, self.split :]

    def _centre(self, features: Array) -> Array:
        return features - self.mean

    def _scale(self, cue: Array) -> Array:
        """A cue is on half of the time. One that has never been seen stays at 0."""
        return self.cue_gain * (cue - np.float32(0.5) * self.cues_seen)


def _network(
    configs: Sequence[NetworkConfig], setup: Setup, inputs: int, backend: Any
) -> "Network":
    units = configs[0].hidden_size
    weights = np.empty((len(configs), inputs + 1, units), np.float32)
    for own, rng in zip(weights, setup.rngs, strict=True):
        rng.standard_normal(out=own, dtype=np.float32)
    first, second = 0.01 * weights[:, :-1], 0.1 * weights[:, -1]
    rates = [each(configs, name).astype(np.float32) for name in ("learning_rate", "hebbian_rate")]
    return backend.Network(first, second, *rates, setup.device)
