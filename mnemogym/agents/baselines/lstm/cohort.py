"""What the LSTM is shown and taught, whichever back end does the arithmetic."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np
import scipy

from mnemogym.agents.baselines.lstm.config import LstmConfig, Stretch
from mnemogym.agents.choice import choose, leads_of
from mnemogym.agents.latents import Latents
from mnemogym.interface import Array, Observation, Setup, Tensors
from mnemogym.settings import each

if TYPE_CHECKING:
    from mnemogym.agents.baselines.lstm.network import Network

GRID = 8  # an image is averaged down to this many cells a side


class Lstm:
    """Predict the feedback online, with backpropagation through a short window."""

    def __init__(self, configs: Sequence[LstmConfig], setup: Setup, backend: Any):
        self.config, self.task, size = configs[0], setup.task, len(configs)
        self.rates = each(configs, "learning_rate")
        self.temperature = each(configs, "temperature")
        self.earns = self.task.goal == "earn"
        self.options = self.task.option_keys
        self.one_hot = np.eye(len(self.options))
        self.extras = [*self.options] if self.earns else []
        if self.config.sees_feedback:
            self.extras.append("feedback")
        blank = np.zeros((1, *self.task.shape("stimulus")))
        inputs = self._features(blank).shape[1] + sum(map(self.task.size, self.extras))
        outputs = len(self.options) if self.earns else self.task.size("feedback")
        units, window = self.config.units, self.config.window
        # Rows are the inputs, the units, then a bias; a layer's columns are the gates i, f, g, o.
        layer, readout = (
            np.stack([rng.uniform(-1, 1, shape) for rng in setup.rngs]) / np.sqrt(units)
            for shape in ((inputs + units + 1, 4 * units), (units + 1, outputs))
        )
        softmax = self.config.readout == "softmax"
        self.network: Network = backend.Network(layer, readout, softmax, setup.device)
        self.state = np.zeros((size, 2, units))
        self.window = Stretch(
            self.state.copy(),
            np.zeros((size, window, inputs)),
            np.zeros((size, window, outputs)),
            np.zeros((size, window, outputs)),
            np.zeros(size, np.int64),
        )
        self.members = np.arange(size)
        self.loss = np.full(size, np.nan)
        self.latents = Latents(setup, "prediction_error", "context_change")

    def act(self, observation: Observation) -> Array:
        if self.config.resets:
            self.state[observation["start"][:, 0] > 0] = 0
        extras = [observation[key].reshape(len(self.members), -1) for key in self.extras]
        inputs = np.hstack([self._features(observation["stimulus"]), *extras], dtype=np.float64)
        np.copyto(self.window.origin, self.state, where=self.window.length[:, None, None] == 0)
        self.window.inputs[self.members, self.window.length] = inputs
        logits, self.state = self.network.step(inputs, self.state)
        self.logits, self.loss = logits, np.full(len(inputs), np.nan)
        if self.earns:
            leads = leads_of(logits) * observation["asked"]
        else:  # the log odds that the feedback will be each later option and not option 0
            first, *later = (observation[key].reshape(logits.shape) for key in self.options)
            leads = np.array([np.vecdot(logits, option - first) for option in later]).T
        return choose(leads, self.temperature)

    def learn(self, observation: Observation, action: Array, after: Observation) -> None:
        window, ends = self.window, self.config.resets & (after["start"][:, 0] > 0)
        target, taught = after["feedback"], after["feedback_shown"] * ~ends[:, None]
        if self.earns:  # the chosen option's output learns its payoff
            target, taught = target[:, -1:], taught * observation["asked"] * self.one_hot[action]
        if self.latents:
            self._note_latents(action, target.reshape(len(target), -1), taught.sum(axis=1) > 0)
        window.targets[self.members, window.length] = target.reshape(len(target), -1)
        window.taught[self.members, window.length] = taught
        window.length[:] += 1
        ends |= window.length == self.config.window
        if ends.any():
            due = ends & window.taught.any(axis=(1, 2)) & (self.rates > 0)
            if due.any():
                self.loss = np.where(due, self.network.update(window, due, self.rates), np.nan)
            window.length[ends] = window.taught[ends] = 0

    def columns(self) -> Tensors:
        return {"loss": self.loss} | self.latents.columns()

    def representations(self, catalogue: Array | None) -> Tensors:
        """`hidden` is the layer's output after one stimulus, from a cleared state."""
        if catalogue is None:
            return {}
        inputs, hidden = np.zeros_like(self.window.inputs[:, 0]), []
        for stimulus in catalogue.swapaxes(0, 1):
            features = self._features(stimulus)
            inputs[:, : features.shape[1]] = features
            hidden.append(self.network.step(inputs, np.zeros_like(self.state))[1][:, 0])
        return {"hidden": np.stack(hidden, axis=1).astype(np.float32)}

    def freeze(self) -> None:
        self.rates = np.zeros_like(self.rates)

    def _note_latents(self, action: Array, target: Array, taught: Array) -> None:
        if self.config.readout == "softmax":
            errors = target - scipy.special.softmax(self.logits, axis=1)
        else:
            errors = target - scipy.special.expit(self.logits)
        error = errors[self.members, action] if self.earns else np.linalg.norm(errors, axis=1)
        self.latents.note(taught, prediction_error=error)
        self.latents.note_context(self.state[:, 0])

    def _features(self, stimulus: Array) -> Array:
        if self.task.pixels:
            size, height, width, channels = stimulus.shape
            rows = stimulus.reshape(size, GRID, height // GRID, -1).sum(axis=2, dtype=np.float32)
            cells = rows.reshape(size, GRID, GRID, width // GRID, channels).sum(axis=3)
            stimulus = cells / (255 * height * width / GRID**2) - 0.5
        return stimulus.reshape(len(stimulus), -1)
