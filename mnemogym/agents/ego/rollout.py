"""The assembly of Study 1: watch states go by, and value one by rolling memory forward from it."""

from collections.abc import Callable, Sequence
from typing import Protocol

import numpy as np

from mnemogym.agents.choice import choose
from mnemogym.agents.ego.config import EgoConfig
from mnemogym.agents.ego.memory import TINY, Memory, unit
from mnemogym.interface import Array, Observation, Setup, Tensors
from mnemogym.settings import each

TIME_SIZE = 25
START = 0.01  # every entry of the context and of the time code
_AT_ONCE = 100  # rollouts, which bounds the size of one read


class Reader(Protocol):
    """What reads: `definition.TorchReader` or `compiled.CompiledReader`."""

    def shares(self, weights: Array, state: Array, contexts: Array, time: Array) -> Array:
        """Return each episode's share of a read: (participants, contexts, episodes).

        `weights` are those of state, context and time, over the retrieval temperature.
        """


class RollingOut:
    """Nothing is learnt but episodes: a state, the context it came in, and its payoff."""

    def __init__(
        self, configs: Sequence[EgoConfig], setup: Setup, reader: Callable[[Memory, str], Reader]
    ):
        self.config, size, states = configs[0], len(configs), setup.task.size("stimulus")
        self.rngs = setup.rngs
        self.temperature = each(configs, "temperature")
        self.noise = each(configs, "noise")[:, None]
        self.kept, self.input, self.retrieved = (
            each(configs, f"{name}_share")[:, None, None] for name in ("kept", "input", "retrieved")
        )
        self.weights = np.stack([weights_by_read(config) for config in configs], axis=1)
        self.memory = Memory(
            size, state=states, context=states, time=TIME_SIZE, outcome=1, raw_context=states
        )
        self.reader = reader(self.memory, setup.device)
        self.context = np.full((size, 1, states), START)  # a rollout has many along this axis
        self.time = np.full((size, TIME_SIZE), START)
        self.previous = np.zeros((size, 1, states))
        self.preference = np.full(size, np.nan)
        self.step = -1

    def act(self, observation: Observation) -> Array:
        self.step += 1
        asked, value = observation["asked"][:, 0] > 0, np.zeros(len(self.rngs))
        if asked.any():
            values = [self._value(observation[key], asked) for key in ("option_0", "option_1")]
            value = (values[1] - values[0]) * asked
        self.preference = np.where(asked, value, np.nan)
        return choose(value, self.temperature)

    def learn(self, observation: Observation, action: Array, after: Observation) -> None:
        shown = after["feedback_shown"][:, 0] > 0
        if not shown.any():
            return
        state = observation["stimulus"].astype(np.float64)
        observe = self._blend if self.config.observing == "blend" else self._sample
        stored, context = observe(state, shown, self.memory.filled[:, None, None] > 0)
        self.memory.write(
            shown,
            self.step,
            state=unit(state),
            context=unit(stored[:, 0]),
            time=unit(self.time),
            outcome=after["feedback"][:, -1:],
            raw_context=stored[:, 0],
        )
        self.context[shown], self.previous[shown, 0] = context[shown], state[shown]

    def columns(self) -> Tensors:
        return {"preference": self.preference}

    def representations(self, catalogue: Array | None) -> Tensors:
        return {"context": self.memory.by_step("raw_context", self.step + 1)}

    def _blend(self, state: Array, shown: Array, remembers: Array) -> tuple[Array, Array]:
        """Observe as the authors' code does. Return the context to store and the one to keep."""
        context = self.kept * self.context + self.input * self.previous
        shares = self.reader.shares(self.weights[0], state, context, self.time)
        contexts = self.memory["raw_context"][..., : shares.shape[2]]
        context += self.retrieved * (shares @ contexts.mT)
        self.time += self.noise * self._draw(
            "standard_normal", shown & remembers[:, 0, 0], TIME_SIZE
        )
        context = np.where(remembers, context, self.context)
        return context, context

    def _sample(self, state: Array, shown: Array, remembers: Array) -> tuple[Array, Array]:
        """Observe as the paper says. Return the context to store and the one to keep."""
        episode = self._retrieve(self.weights[0], state, self.context, shown)
        recalled = self.memory.recall("raw_context", episode)
        stored = np.where(remembers, self.kept * self.context + self.retrieved * recalled, START)
        noise = self.noise * self._draw("standard_normal", shown, state.shape[1])
        return stored, self.kept * stored + self.input * state[:, None] + noise[:, None]

    def _value(self, option: Array, asked: Array) -> Array:
        """Return the mean over rollouts of the payoffs that they retrieve."""
        start, total = option.astype(np.float64), np.zeros(len(option))
        for done in range(0, self.config.rollouts, _AT_ONCE):
            contexts = self.context.repeat(min(_AT_ONCE, self.config.rollouts - done), axis=1)
            for weights in self.weights:
                episodes = self._retrieve(weights, start, contexts, asked)
                total += self.memory.recall("outcome", episodes).sum(axis=(1, 2))
                contexts = (
                    self.kept * contexts
                    + self.input * self.memory.recall("state", episodes)
                    + self.retrieved * self.memory.recall("raw_context", episodes)
                )
        return total / self.config.rollouts

    def _retrieve(self, weights: Array, state: Array, contexts: Array, who: Array) -> Array:
        """Sample one episode for each context."""
        edges = self.reader.shares(weights, state, contexts, self.time).cumsum(axis=2)
        chance = self._draw("random", who, contexts.shape[1])
        return (edges > chance[..., None] * edges[..., -1:]).argmax(axis=2)

    def _draw(self, distribution: str, who: Array, count: int) -> Array:
        draws = np.zeros((len(who), count))
        for member in np.flatnonzero(who).tolist():
            getattr(self.rngs[member], distribution)(out=draws[member])
        return draws


def weights_by_read(config: EgoConfig) -> Array:
    """Only a rollout's first read is cued by the state; the others rescale the rest."""
    state, context, time = config.read_weights
    weights = []
    for _ in range(config.reads):
        weights.append((state, context, time))
        state, context = 0.0, context / max(context + time, TINY)
        # The authors' code divides by the new context weight, so the two no longer sum to 1.
        time /= max(context + time, TINY)
    return np.array(weights) / config.retrieval_temperature
