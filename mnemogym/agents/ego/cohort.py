"""The paper's two assemblies around the episodic memory: prediction, and rollouts."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from mnemogym.agents.choice import choose, leads_of
from mnemogym.agents.ego.config import EgoConfig, Sizes
from mnemogym.agents.ego.memory import TINY, Memory, Prediction, unit
from mnemogym.agents.latents import Latents
from mnemogym.interface import Array, Cohort, Observation, Setup, Tensors
from mnemogym.settings import each

if TYPE_CHECKING:
    from mnemogym.agents.ego.network import Network, Reader

SETTLING = 20  # updates of the context before a response to the catalogue is taken
TIME_SIZE = 25
START = 0.01  # every entry of the context and of the time code
_AT_ONCE = 100  # rollouts, which bounds the size of one read


def assemble(configs: Sequence[EgoConfig], setup: Setup, backend: Any) -> Cohort:
    kind = RollingOut if configs[0].assembly == "rollout" else Predicting
    return kind(configs, setup, backend)


class Predicting:
    """Studies 2 and 3 (Figures 7 and 11): answer from a step's first read, and only then learn."""

    def __init__(self, configs: Sequence[EgoConfig], setup: Setup, backend: Any):
        self.config, task = configs[0], setup.task
        sizes = Sizes.of(self.config, task)
        self.earns, self.options = task.goal == "earn", task.option_keys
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
        self.network: Network = backend.Network(configs, setup, self.memory)
        self.step = -1
        self._first_shown = 0  # a probe shows its own steps, not the whole session again
        self._preferences = preference_columns(task.n_options)
        names = [*self._preferences, "loss"]
        if not self.earns and self.config.semantic_units:
            names += ["episodic_sum", "semantic_sum"]
        elif not self.earns:
            names += ["raw_first", "raw_last"]
        self._missing = dict.fromkeys(names, np.full(len(configs), np.nan))
        self._columns = self._missing
        self.latents = Latents(
            setup, "prediction_error", "context_change", "retrieval_match", "retrieval_entropy"
        )
        self._read_weights = np.array([config.read_weights[:2] for config in configs])
        self._read_temperature = each(configs, "retrieval_temperature")

    def act(self, observation: Observation) -> Array:
        self.step += 1
        self._columns = dict(self._missing)
        stimulus, asked = _rows(observation["stimulus"]), observation["asked"][:, 0] > 0
        self.network.advance(stimulus)
        if not asked.any():
            return np.full((len(asked), len(self.options)), 1 / len(self.options))
        options = [_rows(observation[key]) for key in self.options]
        if self.earns:
            payoffs = [self._mix(self.network.predict(option))[:, 0] for option in options]
            leads = np.subtract(payoffs[1:], payoffs[0]).T
        else:
            leads = self._compare(self._expect(self._state(stimulus), asked), options)
        self._report(asked, **dict(zip(self._preferences, leads.T, strict=True)))
        return choose(leads * asked[:, None], self.temperature)

    def learn(self, observation: Observation, action: Array, after: Observation) -> None:
        shown = after["feedback_shown"][:, 0] > 0
        if self.latents:
            self._note_latents(observation, action, _rows(after["feedback"]), shown)
        if not shown.any():
            return
        stimulus, target = _rows(observation["stimulus"]), _rows(after["feedback"])
        if self.earns:
            state, target = target[:, :-1].copy(), target[:, -1:].copy()
        else:
            state = self._state(stimulus)
        passes = self.network.learn(stimulus, state, target, shown)
        self._report(shown, loss=passes.loss)
        if "raw_first" in self._missing:
            first, last = (np.vecdot(m.clip(0, 1), target) for m in (passes.first, passes.last))
            self._report(shown, raw_first=first, raw_last=last)
        episode = {"state": unit(state), "context": unit(passes.context), "outcome": target}
        if self.config.replay:
            episode["inputs"] = np.hstack([state, passes.context])
        self.memory.write(shown, self.step, **episode)
        if self.config.replay:
            self._replay(shown)

    def columns(self) -> Tensors:
        return self._columns | self.latents.columns() if self.latents else self._columns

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
            episodic, semantic = map(_sums, prediction)
            self._report(asked, episodic_sum=episodic, semantic_sum=semantic)
        total = following = self._mix(prediction)
        for _ in range(self.reads - 1):
            following = self._mix(self.network.predict(following))
            total = total + following
        return total

    def _mix(self, prediction: Prediction) -> Array:
        """Return the mean of the two pathways, leaving out an empty memory."""
        mean = (prediction.episodic + prediction.semantic) / 2
        if self.memory.filled.all():
            return mean
        return np.where(self.memory.filled[:, None] > 0, mean, prediction.semantic)

    def _compare(self, expected: Array, options: Sequence[Array]) -> Array:
        """Return how much a prediction favours each later option over option 0."""
        if self.config.choice == "ratio":
            mass = np.maximum([np.vecdot(expected, option) for option in options], TINY)
            return np.log(mass[1:] / mass[0]).T
        # Each option's score is minus half its squared distance from the prediction, in sums, over
        # the mean gap between neighbours. With two, that is the distance from their midpoint.
        sums = np.array([_sums(option) for option in options])
        gap = np.maximum(sums.max(axis=0) - sums.min(axis=0), TINY) / (len(sums) - 1)
        return ((sums[1:] - sums[0]) / gap * (_sums(expected) - (sums[0] + sums[1:]) / 2)).T

    def _replay(self, shown: Array) -> None:
        chance = [rng.random() if due else 0 for rng, due in zip(self.rngs, shown, strict=True)]
        episodes = (self.memory.filled * chance).astype(int)[:, None]
        inputs, target = (self.memory.recall(name, episodes) for name in ("inputs", "outcome"))
        self.network.replay(_rows(inputs), _rows(target), shown)

    def _note_latents(
        self, observation: Observation, action: Array, feedback: Array, shown: Array
    ) -> None:
        """Describe the step's first read, before anything is learnt or stored."""
        asked, context = observation["asked"][:, 0] > 0, np.array(self.network.context.tolist())
        self.latents.note_context(context)
        if self.earns:  # the cue is what was chosen, or else what was shown
            options = np.array([_rows(observation[key]) for key in self.options])
            chosen = options[action, np.arange(len(action))]
            cue, cued = np.where(shown[:, None], feedback[:, :-1], chosen), shown | asked
            error = feedback[:, -1] - self._mix(self.network.predict(cue))[:, 0]
        else:
            cue, cued = self._state(_rows(observation["stimulus"])), np.ones_like(shown)
            error = np.linalg.norm(feedback - self._mix(self.network.predict(cue)), axis=1)
        self.latents.note(shown, prediction_error=error)

        stored = max(self.memory.filled.max(), 1)
        matches = sum(
            weight[:, None] * np.einsum("pi,pie->pe", unit(x), self.memory[name][..., :stored])
            for weight, x, name in zip(
                self._read_weights.T, (cue, context), ("state", "context"), strict=True
            )
        )
        matches = np.where(np.arange(stored) < self.memory.filled[:, None], matches, -1e9)
        best = matches.max(axis=1)
        shares = np.exp((matches - best[:, None]) / self._read_temperature[:, None])
        self.latents.note(
            cued & (self.memory.filled > 0),
            retrieval_match=best,
            retrieval_entropy=_entropy(shares),
        )

    def _report(self, where: Array, **columns: Array) -> None:
        for name, values in columns.items():
            self._columns[name] = np.where(where, values, np.nan)


class RollingOut:
    """Study 1 (Figure 3): store the states that go by, and value one by rolling memory forward."""

    def __init__(self, configs: Sequence[EgoConfig], setup: Setup, backend: Any):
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
        self.reader: Reader = backend.Reader(self.memory, setup.device)
        self.context = np.full((size, 1, states), START)  # a rollout has many along this axis
        self.time = np.full((size, TIME_SIZE), START)
        self.previous = np.zeros((size, 1, states))
        self.options = setup.task.option_keys
        self.preferences = np.full((size, len(self.options) - 1), np.nan)
        self.step = -1
        self.latents = Latents(setup, "context_change", "retrieval_entropy")

    def act(self, observation: Observation) -> Array:
        self.step += 1
        asked, leads = observation["asked"] > 0, np.zeros_like(self.preferences)
        if asked.any():
            values = [self._value(observation[key], asked[:, 0]) for key in self.options]
            leads = leads_of(np.column_stack(values)) * asked
        self.preferences = np.where(asked, leads, np.nan)
        return choose(leads, self.temperature)

    def learn(self, observation: Observation, action: Array, after: Observation) -> None:
        shown = after["feedback_shown"][:, 0] > 0
        if not shown.any():
            return
        state = observation["stimulus"].astype(np.float64)
        if self.latents:
            shares = self.reader.shares(self.weights[0], state, self.context, self.time)[:, 0]
            self.latents.note(shown & (self.memory.filled > 0), retrieval_entropy=_entropy(shares))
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
        if self.latents:
            self.latents.note_context(self.context)

    def columns(self) -> Tensors:
        names = preference_columns(len(self.options))
        return dict(zip(names, self.preferences.T, strict=True)) | self.latents.columns()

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
            # All rollouts start from one context, so they share their first read.
            contexts, count = self.context, min(_AT_ONCE, self.config.rollouts - done)
            for weights in self.weights:
                episodes = self._retrieve(weights, start, contexts, asked, count)
                total += self.memory.recall("outcome", episodes).sum(axis=(1, 2))
                contexts = (
                    self.kept * contexts
                    + self.input * self.memory.recall("state", episodes)
                    + self.retrieved * self.memory.recall("raw_context", episodes)
                )
        return total / self.config.rollouts

    def _retrieve(
        self, weights: Array, state: Array, contexts: Array, who: Array, count: int = 1
    ) -> Array:
        """Sample `count` episodes: one for each context, or all for the only one."""
        edges = self.reader.shares(weights, state, contexts, self.time).cumsum(axis=2)
        chance = self._draw("random", who, count)
        return (edges > chance[..., None] * edges[..., -1:]).argmax(axis=2)

    def _draw(self, distribution: str, who: Array, count: int) -> Array:
        draws = np.zeros((len(who), count))
        for member in np.flatnonzero(who).tolist():
            getattr(self.rngs[member], distribution)(out=draws[member])
        return draws


def preference_columns(n_options: int) -> list[str]:
    """Return the names of the columns that hold each later option's lead over option 0."""
    return ["preference", *(f"preference_{i}" for i in range(2, n_options))]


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


def _entropy(shares: Array) -> Array:
    shares = shares / np.maximum(shares.sum(axis=1, keepdims=True), TINY)
    return -np.vecdot(shares, np.log(np.maximum(shares, TINY)))


def _rows(values: Array) -> Array:
    return np.ascontiguousarray(values.reshape(len(values), -1), np.float64)


def _sums(rows: Array) -> Array:
    return np.einsum("ij->i", rows)  # which on short rows is several times faster than `sum`
