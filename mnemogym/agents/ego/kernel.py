"""The arithmetic of `network.py`, compiled, with its gradients written out.

Functions whose names start with an underscore work on one participant. `layer` is (h, drive, W, b),
where `drive` is the tanh that the gate lets into h. A simple recurrent layer is one with a gate of
0 and weights R, which are otherwise None. `pathway` is (A, B, beta), with A transposed and `a` as
its last row. Where an argument is None, Numba leaves its code out, and compiles sooner.
"""

import math
from collections.abc import Sequence
from typing import Any, NamedTuple, Self

import numpy as np

from mnemogym.agents.ego.config import EgoConfig, Sizes, draw_context, draw_semantic
from mnemogym.agents.ego.memory import (
    BLOCK,
    FIRST_CAPACITY,
    TINY,
    Memory,
    Passes,
    Prediction,
    widened,
)
from mnemogym.interface import Array, Setup, Tensors
from mnemogym.jit import aligned_zeros, exp, in_place_kernel, kernel, sigmoid, subroutine, tanh

Arrays = tuple[Array, ...]
_EMPTY = -400.0  # the similarity of a place that holds no episode; a real one is above -300
_MIXER = np.uint64(0x9E3779B97F4A7C15)  # 2**64 over the golden ratio, as in Fibonacci hashing


class Reader:
    def __init__(self, memory: Memory, device: str):
        self.memory = memory

    def shares(self, weights: Array, state: Array, contexts: Array, time: Array) -> Array:
        keys = self.memory["state"], self.memory["context"], self.memory["time"]
        filled = self.memory.filled
        out = np.zeros((*contexts.shape[:2], _padded(max(filled.max(), 1))))
        shares(out, np.empty(out.shape[2]), weights, (state, contexts, time), keys, filled)
        return out


class Kinds(NamedTuple):
    """Each participant's kinds of episode. Episodes of one kind have the same state and outcome.

    Experiments repeat a few kinds many times, so a read sweeps the contexts of all episodes, but
    the state and the outcome only once for each kind. An episode's share of the latest read is its
    `by_context` times its kind's `by_state`.
    """

    of: Array  # each episode's kind
    by_context: Array
    states: Array
    outcomes: Array
    marks: Array  # a checksum of those two, with so many bits that no two kinds share one
    by_state: Array
    shares: Array  # of the latest read, less the read's offset, summed over a kind's episodes
    offsets: Array  # that offset, summed likewise
    found: Array  # the number of kinds
    sorted: Array  # the number of episodes that have been given theirs

    @classmethod
    def empty(cls, size: int, sizes: Sizes) -> Self:
        def field(dtype: type, *entries: int) -> Array:
            return _zeros((size, *entries, FIRST_CAPACITY), dtype)

        return cls(
            of=field(np.uint32),
            by_context=field(float),
            states=field(np.float32, sizes.state),
            outcomes=field(np.float32, sizes.outcome),
            marks=field(np.uint64),
            by_state=field(float),
            shares=field(float),
            offsets=field(float),
            found=np.zeros(size, np.int64),
            sorted=np.zeros(size, np.int64),
        )

    def with_room(self, episodes: int) -> Self:
        """Make room for so many episodes, and for one more kind."""
        full = ["of", "by_context"] if episodes > self.of.shape[1] else []
        if self.found.max() == self.marks.shape[1]:
            full += ["states", "outcomes", "marks", "by_state", "shares", "offsets"]
        wider = {name: widened(getattr(self, name), _zeros) for name in full}
        return self._replace(**wider) if wider else self


class Network:
    def __init__(self, configs: Sequence[EgoConfig], setup: Setup, memory: Memory):
        size, sizes = len(configs), Sizes.of(configs[0], setup.task)
        members = list(zip(configs, setup.rngs, strict=True))
        self.memory, self.sizes, self.units = memory, sizes, configs[0].semantic_units
        self.settings = _settings(configs)
        if self.units:
            drawn = _stack([draw_semantic(config, sizes, rng) for config, rng in members])
            hidden = np.hstack([drawn["hidden.weight"].mT, drawn["hidden.bias"][:, None]])
            self.pathway = hidden.copy(), drawn["output.weight"], drawn["output.bias"]
        drawn = _stack([draw_context(config, sizes, rng) for config, rng in members])
        self.recurrent = drawn.get("recurrent")
        self.layer = *np.zeros((2, size, sizes.stimulus)), drawn["weight"], drawn["bias"]
        self.context, self.kinds = np.zeros((size, sizes.context)), Kinds.empty(size, sizes)
        self._latest: tuple[Array, Array, Arrays] | None = None  # a cue, and the pass it gave

    def advance(self, stimulus: Array) -> None:
        advance(self.settings, self.layer, self.recurrent, stimulus, self.context, 1)
        self._latest = None

    def predict(self, state: Array) -> Prediction:
        episodic, activity = self._read(state), self._activate(state, self.context)
        self._latest = state, episodic, activity
        return Prediction(episodic, activity[1] if activity else episodic)

    def learn(self, stimulus: Array, state: Array, target: Array, shown: Array) -> Passes:
        if not (self._latest and (self._latest[0] == state).all()):
            self.predict(state)
        assert self._latest
        (_, first, activity), self._latest = self._latest, None
        last, losses, sizes = first.copy(), np.zeros(len(state)), self.sizes
        lengths = self.kinds.marks.shape[1], sizes.context, sizes.outcome, sizes.outcome, self.units
        learn(
            self.settings,
            self.layer,
            self.recurrent,
            self.kinds,
            self.memory["context"],
            (stimulus, self.context, target, shown, last),
            self.pathway + activity if activity else None,
            (losses, *map(np.empty, lengths)),
        )
        return Passes(first, last, losses, self.context)

    def replay(self, inputs: Array, target: Array, shown: Array) -> None:
        inputs = np.hstack([inputs, np.ones((len(inputs), 1))])
        replay(self.settings, self.pathway, inputs, target, shown)

    def respond(self, stimulus: Array, state: Array, steps: int) -> Array:
        h, drive, *weights = self.layer
        layer, context = (h.copy(), drive.copy(), *weights), np.empty_like(self.context)
        advance(self.settings, layer, self.recurrent, stimulus, context, steps)
        return self._activate(state, context)[2] if self.units else context

    def freeze(self) -> None:
        for name in ("weight_rate", "bias_rate", "semantic_rate"):
            self.settings[name] = 0

    def _read(self, state: Array) -> Array:
        memory, episodic = self.memory, np.empty((len(state), self.sizes.outcome))
        self.kinds = self.kinds.with_room(memory.filled.max())
        stored = memory["state"], memory["context"], memory["outcome"], memory.filled
        work = np.empty(self.kinds.marks.shape[1])
        predict(self.settings, stored, self.kinds, state, self.context, episodic, work)
        return episodic

    def _activate(self, state: Array, context: Array) -> Arrays:
        """Return the semantic pathway's inputs, output and hidden units, if there is one."""
        if not self.units:
            return ()
        lengths = self.pathway[0].shape[1], self.sizes.outcome, self.units
        activity = tuple(np.empty((len(state), length)) for length in lengths)
        activate(self.pathway, state, context, activity)
        return activity


def _settings(configs: Sequence[EgoConfig]) -> Array:
    """Return each participant's settings as one record."""
    rows = [
        {
            "state_weight": config.read_weights[0] / config.retrieval_temperature,
            "context_weight": config.read_weights[1] / config.retrieval_temperature,
            "offset": config.read_offset,
            "gate": (0.5 + 0.5 * np.tanh(config.gate_bias / 2)) * (config.context == "gated"),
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


def _zeros(shape: tuple[int, ...], dtype: Any) -> Array:
    return aligned_zeros(*shape[:-1], shape[-1] * np.dtype(dtype).itemsize // 4).view(dtype)


def _stack(members: Sequence[Tensors]) -> Tensors:
    return {name: np.stack([member[name] for member in members]) for name in members[0]}


@subroutine
def _squash(values: Array) -> None:
    for i in range(len(values)):
        values[i] = sigmoid(values[i])


@subroutine
def _dot(left: Array, right: Array, count: int) -> float:
    total = 0.0
    for i in range(count):
        total += left[i] * right[i]
    return total


@subroutine
def _add_outer(rows: Array, scale: float, left: Array, right: Array) -> None:
    for j in range(len(left)):
        factor = scale * left[j]
        if factor != 0:
            for i in range(len(right)):
                rows[j, i] += factor * right[i]


@subroutine
def _affine(out: Array, rows: Array, vector: Array, bias: Array) -> None:
    for j in range(len(out)):
        total = bias[j]
        for i in range(len(vector)):
            total += rows[j, i] * vector[i]
        out[j] = total


@subroutine
def _length(vector: Array) -> float:
    return max(math.sqrt(_dot(vector, vector, len(vector))), TINY)


@subroutine
def _padded(filled: int) -> int:
    return (filled + BLOCK - 1) // BLOCK * BLOCK


@subroutine
def _combine(out: Array, scale: float, vector: Array, rows: Array, count: int) -> None:
    """out += scale * vector @ rows. Three rows a sweep save loads and stores of `out`."""
    last = len(vector) - 1
    for j in range(0, len(vector), 3):
        k, m = min(j + 1, last), min(j + 2, last)
        x, y, z = scale * vector[j], scale * vector[k] * (k > j), scale * vector[m] * (m > k)
        if x != 0 or y != 0 or z != 0:
            for i in range(count):
                out[i] += x * rows[j, i] + y * rows[k, i] + z * rows[m, i]


@subroutine
def _project(out: Array, rows: Array, vector: Array, count: int) -> None:
    """out = rows @ vector, three rows a sweep."""
    last = len(out) - 1
    for j in range(0, len(out), 3):
        k, m = min(j + 1, last), min(j + 2, last)
        x = y = z = 0.0
        for i in range(count):
            value = vector[i]
            x, y, z = x + value * rows[j, i], y + value * rows[k, i], z + value * rows[m, i]
        out[j], out[k], out[m] = x, y, z


@subroutine
def _weigh(
    out: Array, fixed: Array | None, cue: Array, keys: Array, weight: float, filled: int
) -> float:
    """out = exp(fixed + the cue's similarity to each key). Return one over the sum."""
    count = _padded(filled)
    for i in range(count):
        out[i] = 0 if fixed is None else fixed[i]
    _combine(out, weight / _length(cue), cue, keys, count)
    for i in range(filled, count):
        out[i] = _EMPTY
    total = 0.0
    for i in range(count):
        out[i] = exp(out[i])
        total += out[i]
    return 1 / total


@subroutine
def _recur(drive: Array, r: Array, h: Array, stimulus: Array) -> None:
    _affine(drive, r, h, stimulus)
    for j in range(len(drive)):
        drive[j] = tanh(drive[j])


@subroutine
def _advance(context: Array, drive: Array, gate: float, h: Array, w: Array, b: Array) -> None:
    for j in range(len(h)):
        h[j] = gate * h[j] + (1 - gate) * drive[j]
    _affine(context, w, h, b)


@subroutine
def _semantic(output: Array, hidden: Array, inputs: Array, a: Array, b: Array, beta: Array) -> None:
    hidden[:] = 0
    _combine(hidden, 1.0, inputs, a, len(hidden))
    _squash(hidden)
    _affine(output, b, hidden, beta)
    _squash(output)


@subroutine
def _semantic_step(
    slope: Array, rate: float, error: Array, activity: Arrays, a: Array, b: Array, beta: Array
) -> None:
    """Take an SGD step, given dL/d(output), and add dL/d(context) to `slope`."""
    output, hidden, inputs, delta = activity
    for j in range(len(output)):
        error[j] *= output[j] * (1 - output[j])
        beta[j] -= rate * error[j]
    delta[:] = 0
    _combine(delta, 1.0, error, b, len(delta))
    for i in range(len(delta)):
        delta[i] *= hidden[i] * (1 - hidden[i])
    for j in range(len(slope)):
        slope[j] += _dot(a[len(inputs) - 1 - len(slope) + j], delta, len(delta))
    _add_outer(b, -rate, error, hidden)
    _add_outer(a, -rate, inputs, delta)


@subroutine
def _note(table: Array, column: int, field: Array, episode: int, mark: Any) -> Any:
    """Copy an episode's field into a table, and mix it into the checksum `mark`."""
    for j in range(len(field)):
        table[j, column] = value = field[j, episode]
        mark = (mark ^ np.float32(value).view(np.uint32)) * _MIXER
        mark ^= mark >> np.uint64(32)
    return mark


@subroutine
def _read(episodic: Array, scale: float, kinds: Kinds, work: Array, who: int) -> None:
    """Read memory, given `by_state` up to a factor, and `by_context` with its `scale`."""
    of, by_context, filled = kinds.of[who], kinds.by_context[who], kinds.sorted[who]
    by_state, shares, count = kinds.by_state[who], kinds.shares[who], _padded(kinds.found[who])
    for k in range(count):
        shares[k] = work[k] = 0
    for i in range((filled + 1) // 2):  # in two sums, so that neither waits for its last term
        shares[of[2 * i]] += by_context[2 * i]
        work[of[2 * i + 1]] += by_context[2 * i + 1]
    total = 0.0
    for k in range(count):
        shares[k] += work[k]
        total += scale * shares[k] * by_state[k]
    for k in range(count):
        by_state[k] *= scale / total
        shares[k] = shares[k] * by_state[k] - kinds.offsets[who, k]
    _project(episodic, kinds.outcomes[who], shares, count)


@subroutine
def _read_slope(
    slope: Array, error: Array, work: Array, kinds: Kinds, keys: Array, who: int
) -> None:
    """Set `slope` to dL/d(unit context) over the context's weight, given dL/d(read)."""
    of, by_context, filled = kinds.of[who], kinds.by_context[who], kinds.sorted[who]
    count = _padded(kinds.found[who])
    for k in range(count):
        work[k] = 0
    _combine(work, 1.0, error, kinds.outcomes[who], count)
    mean = 0.0
    for k in range(count):
        mean += work[k] * (kinds.shares[who, k] + kinds.offsets[who, k])
    for k in range(count):
        work[k] = (work[k] - mean) * kinds.by_state[who, k]
    for i in range(filled):
        by_context[i] *= work[of[i]]
    _project(slope, keys, by_context, _padded(filled))


@subroutine
def _squared(error: Array, prediction: Array, target: Array) -> float:
    """Return the loss, and set `error` to its gradient."""
    for j in range(len(error)):
        error[j] = 2 * (prediction[j] - target[j]) / len(error)
    return _dot(error, error, len(error)) * len(error) / 4


@subroutine
def _cross_entropy(error: Array, prediction: Array, target: Array, wanted: bool) -> float:
    """Set `error` to the gradient, and return the loss if `wanted`. The floors are torch's."""
    loss = 0.0
    for j in range(len(error)):
        m, y = min(max(prediction[j], 0.0), 1.0), target[j]
        error[j] = (m == prediction[j]) * (m - y) / (len(error) * max(m * (1 - m), 1e-12))
        if wanted:
            loss -= y * max(np.log(m), -100.0) + (1 - y) * max(np.log(1 - m), -100.0)
    return loss / len(error)


@in_place_kernel
def shares(
    out: Array, fixed: Array, weights: Array, cues: Arrays, keys: Arrays, filled: Array
) -> None:
    (state, contexts, time), (states, stored, times) = cues, keys
    for who in range(len(filled)):
        weight, count = weights[who], _padded(filled[who])
        fixed[:] = 0
        _combine(fixed, weight[0] / _length(state[who]), state[who], states[who], count)
        _combine(fixed, weight[2] / _length(time[who]), time[who], times[who], count)
        for k in range(contexts.shape[1]):
            own = out[who, k]
            scale = _weigh(own, fixed, contexts[who, k], stored[who], weight[1], filled[who])
            for i in range(count):
                own[i] *= scale


@in_place_kernel
def advance(
    settings: Array, layer: Arrays, r: Array | None, stimulus: Array, context: Array, steps: int
) -> None:
    h, drive, w, b = layer
    for who in range(len(settings)):
        if r is None:
            for j in range(drive.shape[1]):
                drive[who, j] = tanh(stimulus[who, j])
        for _ in range(steps):
            if r is not None:
                _recur(drive[who], r[who], h[who], stimulus[who])
            _advance(context[who], drive[who], settings[who].gate, h[who], w[who], b[who])


@in_place_kernel
def predict(
    settings: Array,
    memory: Arrays,
    kinds: Kinds,
    state: Array,
    context: Array,
    episodic: Array,
    work: Array,
) -> None:
    """Read. A read precedes every write, so at most one episode has yet to be given its kind."""
    states, keys, outcomes, filled = memory
    for who in range(len(settings)):
        if kinds.sorted[who] < filled[who]:
            episode, new, marks = kinds.sorted[who], kinds.found[who], kinds.marks[who]
            mark = _note(kinds.states[who], new, states[who], episode, _MIXER)
            marks[new] = _note(kinds.outcomes[who], new, outcomes[who], episode, mark)
            kind = 0
            while marks[kind] != marks[new]:
                kind += 1
            kinds.of[who, episode], kinds.sorted[who] = kind, episode + 1
            kinds.found[who] += kind == new
            kinds.offsets[who, kind] += settings[who].offset
        own, by_state, by_context = settings[who], kinds.by_state[who], kinds.by_context[who]
        _weigh(by_state, None, state[who], kinds.states[who], own.state_weight, kinds.found[who])
        scale = _weigh(by_context, None, context[who], keys[who], own.context_weight, filled[who])
        _read(episodic[who], scale, kinds, work, who)


@in_place_kernel
def activate(pathway: Arrays, state: Array, context: Array, activity: Arrays) -> None:
    (a, b, beta), (inputs, output, hidden) = pathway, activity
    for who in range(len(inputs)):
        for j in range(state.shape[1]):
            inputs[who, j] = state[who, j]
        for j in range(context.shape[1]):
            inputs[who, state.shape[1] + j] = context[who, j]
        inputs[who, -1] = 1
        _semantic(output[who], hidden[who], inputs[who], a[who], b[who], beta[who])


@kernel
def replay(settings: Array, pathway: Arrays, inputs: Array, target: Array, shown: Array) -> None:
    """`inputs` end with a 1."""
    a, b, beta = pathway
    output, error, no_slope = np.empty(b.shape[1]), np.empty(b.shape[1]), np.empty(0)
    hidden, delta = np.empty(a.shape[2]), np.empty(a.shape[2])
    for who in range(len(settings)):
        if shown[who]:
            _semantic(output, hidden, inputs[who], a[who], b[who], beta[who])
            _squared(error, output, target[who])
            activity, rate = (output, hidden, inputs[who], delta), settings[who].semantic_rate
            _semantic_step(no_slope, rate, error, activity, a[who], b[who], beta[who])


@in_place_kernel
def learn(
    settings: Array,
    layer: Arrays,
    r: Array | None,
    kinds: Kinds,
    keys: Array,
    step: Arrays,
    semantic: Arrays | None,
    scratch: Arrays,
) -> None:
    """Go on from the pass that `predict` made. `reads` has its read, and is left with the last."""
    stimuli, contexts, targets, shown, reads = step
    losses, work, slope, error, output_error, delta = scratch
    for who in range(len(settings)):
        if not shown[who]:
            continue
        own, count, context, target = settings[who], kinds.sorted[who], contexts[who], targets[who]
        h, drive, w, b = layer[0][who], layer[1][who], layer[2][who], layer[3][who]
        episodic, by_context = reads[who], kinds.by_context[who]
        if semantic is not None:
            a, b_out, beta = semantic[0][who], semantic[1][who], semantic[2][who]
            inputs, output, hidden = semantic[3][who], semantic[4][who], semantic[5][who]
        for update in range(own.updates):
            if update:
                if r is not None:
                    _recur(drive, r[who], h, stimuli[who])
                _advance(context, drive, own.gate, h, w, b)
                scale = _weigh(by_context, None, context, keys[who], own.context_weight, count)
                _read(episodic, scale, kinds, work, who)
                if semantic is not None:
                    for j in range(len(context)):  # it follows the state, and a 1 follows it
                        inputs[len(inputs) - 1 - len(context) + j] = context[j]
                    _semantic(output, hidden, inputs, a, b_out, beta)

            if own.cross_entropy:
                loss = _cross_entropy(error, episodic, target, update == 0) * (count > 0)
            else:
                loss = _squared(error, episodic, target) * (count > 0)
            if semantic is not None:
                loss += _squared(output_error, output, target)
                if own.mixed and count:
                    for j in range(len(error)):
                        error[j] = output_error[j] = (error[j] + output_error[j]) / 4
                    loss = _dot(error, error, len(error)) * len(error)
            if update == 0:
                losses[who] = loss

            _read_slope(slope, error, work, kinds, keys[who], who)
            length = _length(context)
            along = _dot(slope, context, len(slope)) / length**2
            for j in range(len(slope)):  # back through the scaling to length 1
                slope[j] = own.context_weight * (slope[j] - along * context[j]) / length
            if semantic is not None:
                activity = (output, hidden, inputs, delta)
                _semantic_step(slope, own.semantic_rate, output_error, activity, a, b_out, beta)
            _add_outer(w, -own.weight_rate, slope, h)
            for j in range(len(b)):
                b[j] -= own.bias_rate * slope[j]
            shrink = min(own.bias_limit / _length(b), 1.0)
            for j in range(len(b)):
                b[j] *= shrink
