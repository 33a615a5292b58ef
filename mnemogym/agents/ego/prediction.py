"""The assembly of Studies 2 and 3: predict the feedback from memory, and learn the context."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Protocol

import numpy as np

from mnemogym.agents.choice import choose
from mnemogym.agents.ego.config import EgoConfig
from mnemogym.agents.ego.memory import TINY, Memory, unit
from mnemogym.agents.ego.weights import Sizes
from mnemogym.interface import Array, Observation, Setup, Tensors
from mnemogym.settings import each

SETTLING = 20  # updates of the context before a response to the catalogue is taken


@dataclass(frozen=True)
class Prediction:
    """The two pathways' outputs. Without a semantic pathway, both are the read."""

    episodic: Array
    semantic: Array


@dataclass(frozen=True)
class Lesson:
    """One step's first and last reads, its first loss, and the context of its last pass."""

    first: Array
    last: Array
    loss: Array
    context: Array


class Network(Protocol):
    """What learns: `definition.TorchNetwork` or `compiled.CompiledNetwork`."""

    def advance(self, stimulus: Array) -> None:
        """Update the context. This is the start of the step's first pass."""

    def predict(self, state: Array) -> Prediction:
        """Cue both pathways with a state and the present context."""

    def learn(self, stimulus: Array, state: Array, target: Array, shown: Array) -> Lesson:
        """Make the step's passes, with one SGD step each, for those who were `shown` a target."""

    def rehearse(self, inputs: Array, target: Array, shown: Array) -> None:
        """Take one SGD step on the semantic pathway alone."""

    def respond(self, stimulus: Array, state: Array, steps: int) -> Array:
        """Return the hidden units, or else the context, once a copy of the state has settled."""

    def freeze(self) -> None:
        """Stop changing weights."""


class Predicting:
    """Answer from the first read of a step, and only then learn from what followed."""

    def __init__(
        self,
        configs: Sequence[EgoConfig],
        setup: Setup,
        network: Callable[[Sequence[EgoConfig], Setup, Memory], Network],
    ):
        self.config, task = configs[0], setup.task
        sizes = Sizes.of(self.config, task)
        self.earns = task.goal == "earn"
        self.reads = self.config.reads if sizes.outcome == sizes.state else 1
        self.rngs = setup.rngs
        self.temperature = each(configs, "temperature")
        self.memory = Memory(
            len(configs),
            state=sizes.state,
            context=sizes.context,
            outcome=sizes.outcome,
            inputs=sizes.state + sizes.context if self.config.replay else 0,
        )
        self.network = network(configs, setup, self.memory)
        self.step = -1
        self._first_shown = 0  # a probe shows its own steps, not the whole session again
        names = ["preference", "loss"]
        if not self.earns and self.config.semantic_units:
            names += ["episodic_sum", "semantic_sum"]
        elif not self.earns:
            names += ["raw_first", "raw_last"]
        self._missing = dict.fromkeys(names, np.full(len(configs), np.nan))
        self._columns = self._missing

    def act(self, observation: Observation) -> Array:
        self.step += 1
        self._columns = dict(self._missing)
        stimulus, asked = _rows(observation["stimulus"]), observation["asked"][:, 0] > 0
        self.network.advance(stimulus)
        if not asked.any():
            return np.full((len(asked), 2), 0.5)
        options = _rows(observation["option_0"]), _rows(observation["option_1"])
        if self.earns:
            payoffs = [self._mix(self.network.predict(option))[:, 0] for option in options]
            value = payoffs[1] - payoffs[0]
        else:
            value = self._compare(self._expect(self._state(stimulus), asked), *options)
        self._report(asked, preference=value)
        return choose(value * asked, self.temperature)

    def learn(self, observation: Observation, action: Array, after: Observation) -> None:
        shown = after["feedback_shown"][:, 0] > 0
        if not shown.any():
            return
        stimulus, target = _rows(observation["stimulus"]), _rows(after["feedback"])
        if self.earns:
            state, target = target[:, :-1].copy(), target[:, -1:].copy()
        else:
            state = self._state(stimulus)
        lesson = self.network.learn(stimulus, state, target, shown)
        self._report(shown, loss=lesson.loss)
        if "raw_first" in self._missing:
            first, last = (np.vecdot(m.clip(0, 1), target) for m in (lesson.first, lesson.last))
            self._report(shown, raw_first=first, raw_last=last)
        episode = {"state": unit(state), "context": unit(lesson.context), "outcome": target}
        if self.config.replay:
            episode["inputs"] = np.hstack([state, lesson.context])
        self.memory.write(shown, self.step, **episode)
        if self.config.replay:
            self._replay(shown)

    def columns(self) -> Tensors:
        return self._columns

    def representations(self, catalogue: Array | None) -> Tensors:
        found = {"context": self.memory.by_step("context", self.step + 1)[:, self._first_shown :]}
        if catalogue is not None and not self.earns:
            stimuli = map(_rows, catalogue.swapaxes(0, 1))
            hidden = [self.network.respond(x, self._state(x), SETTLING) for x in stimuli]
            found["hidden"] = np.stack(hidden, axis=1).astype(np.float32)
        return found

    def freeze(self) -> None:
        self.network.freeze()
        self._first_shown = self.step + 1

    def _state(self, stimulus: Array) -> Array:
        """Return the stimulus without the cue that only the context layer may see."""
        if not self.config.cue_entries:
            return stimulus
        state = stimulus.copy()
        state[:, -self.config.cue_entries :] = 0
        return state

    def _expect(self, state: Array, asked: Array) -> Array:
        """Return what should follow a state, summed over a chain of reads."""
        prediction = self.network.predict(state)
        if "semantic_sum" in self._missing:
            episodic, semantic = prediction.episodic.sum(axis=1), prediction.semantic.sum(axis=1)
            self._report(asked, episodic_sum=episodic, semantic_sum=semantic)
        total = following = self._mix(prediction)
        for _ in range(self.reads - 1):
            following = self._mix(self.network.predict(following))
            total = total + following
        return total

    def _mix(self, prediction: Prediction) -> Array:
        """Return the mean of the two pathways, leaving out an empty memory."""
        mean = (prediction.episodic + prediction.semantic) / 2
        return np.where(self.memory.filled[:, None] > 0, mean, prediction.semantic)

    def _compare(self, expected: Array, option_0: Array, option_1: Array) -> Array:
        """Return how much a prediction favours option 1."""
        if self.config.choice == "ratio":
            mass_0, mass_1 = (
                np.maximum(np.vecdot(expected, o), TINY) for o in (option_0, option_1)
            )
            return np.log(mass_1 / mass_0)
        low, high = option_0.sum(axis=1), option_1.sum(axis=1)
        return np.sign(high - low) * (expected.sum(axis=1) - (low + high) / 2)

    def _replay(self, shown: Array) -> None:
        chance = [rng.random() if due else 0 for rng, due in zip(self.rngs, shown, strict=True)]
        episodes = (self.memory.filled * chance).astype(int)[:, None]
        inputs, target = (self.memory.recall(name, episodes) for name in ("inputs", "outcome"))
        self.network.rehearse(_rows(inputs), _rows(target), shown)

    def _report(self, where: Array, **columns: Array) -> None:
        for name, values in columns.items():
            self._columns[name] = np.where(where, values, np.nan)


def _rows(values: Array) -> Array:
    return np.ascontiguousarray(values.reshape(len(values), -1), np.float64)
