"""The arithmetic of `network.py`, compiled, with its gradients written out.

Kernels whose names start with an underscore work on one participant. `layer` is (h, R, W, b),
`pathway` is (A, B, beta) with A transposed and `a` as its last row, and `memory` is the stored
(states, contexts, outcomes). R has no entries in the gated layer.
"""

import math
from collections.abc import Sequence

import numpy as np

from mnemogym.agents.ego.cohort import Passes, Prediction
from mnemogym.agents.ego.config import EgoConfig, Sizes, draw_context, draw_semantic
from mnemogym.agents.ego.memory import BLOCK, TINY, Memory
from mnemogym.interface import Array, Setup, Tensors
from mnemogym.jit import exp, kernel, sigmoid, subroutine, tanh

Arrays = tuple[Array, ...]


class Reader:
    def __init__(self, memory: Memory, device: str):
        self.memory = memory

    def shares(self, weights: Array, state: Array, contexts: Array, time: Array) -> Array:
        keys = self.memory["state"], self.memory["context"], self.memory["time"]
        filled = self.memory.filled
        out = np.zeros((*contexts.shape[:2], _padded(max(filled.max(), 1))))
        shares(out, np.empty(out.shape[2]), weights, (state, contexts, time), keys, filled)
        return out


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
        recurrent = drawn.get("recurrent", np.zeros((size, 0, 0)))
        self.layer = np.zeros((size, sizes.stimulus)), recurrent, drawn["weight"], drawn["bias"]
        self.context = np.zeros((size, sizes.context))
        self._latest: tuple[Array, Arrays, Arrays] | None = None  # a cue, and the pass it gave

    def advance(self, stimulus: Array) -> None:
        advance(self.settings, self.layer, self.context, stimulus, np.empty(stimulus.shape[1]))
        self._latest = None

    def predict(self, state: Array) -> Prediction:
        found, activity = self._read(state), self._activate(state, self.context)
        self._latest = state, found, activity
        return Prediction(found[0], activity[1] if activity else found[0])

    def learn(self, stimulus: Array, state: Array, target: Array, shown: Array) -> Passes:
        if not (self._latest and (self._latest[0] == state).all()):
            self.predict(state)
        assert self._latest
        (_, found, activity), self._latest = self._latest, None
        first, losses = found[0].copy(), np.zeros(len(state))
        sizes = self.sizes
        longest = max(found[1].shape[1], sizes.stimulus)
        lengths = longest, sizes.context, sizes.outcome, sizes.outcome, self.units
        learn(
            self.settings,
            self.layer,
            self._episodes(),
            self.memory.filled,
            (stimulus, self.context, target, shown),
            found,
            self.pathway + activity if activity else None,
            (losses, *map(np.empty, lengths)),
        )
        return Passes(first, found[0], losses, self.context)

    def replay(self, inputs: Array, target: Array, shown: Array) -> None:
        inputs = np.hstack([inputs, np.ones((len(inputs), 1))])
        replay(self.settings, self.pathway, inputs, target, shown)

    def respond(self, stimulus: Array, state: Array, steps: int) -> Array:
        layer, context = (self.layer[0].copy(), *self.layer[1:]), np.empty_like(self.context)
        work = np.empty(stimulus.shape[1])
        for _ in range(steps):
            advance(self.settings, layer, context, stimulus, work)
        return self._activate(state, context)[2] if self.units else context

    def freeze(self) -> None:
        for name in ("weight_rate", "bias_rate", "semantic_rate"):
            self.settings[name] = 0

    def _read(self, state: Array) -> Arrays:
        filled = self.memory.filled
        fixed = np.zeros((len(state), _padded(filled.max())))
        found = np.empty((len(state), self.sizes.outcome)), fixed, np.empty_like(fixed)
        predict(self.settings, self._episodes(), filled, (state, self.context), found)
        return found

    def _activate(self, state: Array, context: Array) -> Arrays:
        """Return the semantic pathway's inputs, output and hidden units, if there is one."""
        if not self.units:
            return ()
        inputs = np.concatenate([state, context, np.ones((len(state), 1))], axis=1)
        activity = np.empty((len(state), self.sizes.outcome)), np.empty((len(state), self.units))
        activate(self.pathway, inputs, activity)
        return inputs, *activity

    def _episodes(self) -> tuple[Array, Array, Array]:
        return self.memory["state"], self.memory["context"], self.memory["outcome"]


def _settings(configs: Sequence[EgoConfig]) -> Array:
    """Return each participant's settings as one record."""
    rows = [
        {
            "state_weight": config.read_weights[0] / config.retrieval_temperature,
            "context_weight": config.read_weights[1] / config.retrieval_temperature,
            "offset": config.read_offset,
            "gate": 0.5 + 0.5 * np.tanh(config.gate_bias / 2),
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
def _project(out: Array, rows: Array, vector: Array, offset: float, count: int) -> None:
    """out = rows @ (vector - offset), three rows a sweep."""
    last = len(out) - 1
    for j in range(0, len(out), 3):
        k, m = min(j + 1, last), min(j + 2, last)
        x = y = z = 0.0
        for i in range(count):
            value = vector[i] - offset
            x, y, z = x + value * rows[j, i], y + value * rows[k, i], z + value * rows[m, i]
        out[j], out[k], out[m] = x, y, z


@subroutine
def _match(out: Array, cue: Array, keys: Array, weight: float, filled: int) -> None:
    _combine(out, weight / _length(cue), cue, keys, _padded(filled))


@subroutine
def _shares(out: Array, fixed: Array, cue: Array, keys: Array, weight: float, filled: int) -> None:
    """The softmax over episodes, given the part of their similarity that is not the context's."""
    count = _padded(filled)
    for i in range(count):
        out[i] = fixed[i]
    _match(out, cue, keys, weight, filled)
    total = 0.0
    for i in range(count):
        out[i] = exp(out[i]) * (i < filled)
        total += out[i]
    for i in range(count):
        out[i] *= 1 / total


@subroutine
def _advance(
    context: Array,
    stimulus: Array,
    gate: float,
    h: Array,
    r: Array,
    w: Array,
    b: Array,
    work: Array,
) -> None:
    if len(r):
        _affine(work[: len(h)], r, h, stimulus)
        for j in range(len(h)):
            h[j] = tanh(work[j])
    else:
        for j in range(len(h)):
            h[j] = gate * h[j] + (1 - gate) * tanh(stimulus[j])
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
def _read_slope(
    slope: Array, error: Array, shares: Array, work: Array, outcomes: Array, keys: Array, count: int
) -> None:
    """Set `slope` to dL/d(unit context) over the context's weight, given dL/d(read)."""
    for i in range(count):
        work[i] = 0
    _combine(work, 1.0, error, outcomes, count)
    mean = _dot(work, shares, count)
    for i in range(count):
        work[i] = shares[i] * (work[i] - mean)
    _project(slope, keys, work, 0.0, count)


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


@kernel
def shares(
    out: Array, fixed: Array, weights: Array, cues: Arrays, keys: Arrays, filled: Array
) -> None:
    (state, contexts, time), (states, stored_contexts, times) = cues, keys
    for who in range(len(filled)):
        fixed[:] = 0
        _match(fixed, state[who], states[who], weights[who, 0], filled[who])
        _match(fixed, time[who], times[who], weights[who, 2], filled[who])
        for k in range(contexts.shape[1]):
            cue = contexts[who, k]
            _shares(out[who, k], fixed, cue, stored_contexts[who], weights[who, 1], filled[who])


@kernel
def advance(settings: Array, layer: Arrays, context: Array, stimulus: Array, work: Array) -> None:
    h, r, w, b = layer
    for who in range(len(settings)):
        gate = settings[who].gate
        _advance(context[who], stimulus[who], gate, h[who], r[who], w[who], b[who], work)


@kernel
def predict(settings: Array, memory: Arrays, filled: Array, cues: Arrays, found: Arrays) -> None:
    """Read, and leave in `found` the read, the state's similarities and the shares."""
    (states, keys, outcomes), (state, context), (episodic, fixed, share) = memory, cues, found
    for who in range(len(settings)):
        own, count = settings[who], filled[who]
        _match(fixed[who], state[who], states[who], own.state_weight, count)
        _shares(share[who], fixed[who], context[who], keys[who], own.context_weight, count)
        _project(episodic[who], outcomes[who], share[who], own.offset, _padded(count))


@kernel
def activate(pathway: Arrays, inputs: Array, activity: Arrays) -> None:
    (a, b, beta), (output, hidden) = pathway, activity
    for who in range(len(inputs)):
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


@kernel
def learn(
    settings: Array,
    layer: Arrays,
    memory: Arrays,
    filled: Array,
    step: Arrays,
    found: Arrays,
    semantic: Arrays | None,
    scratch: Arrays,
) -> None:
    """Go on from the pass that is in `found`, and leave the last one there.

    Where `semantic` is None, Numba leaves the pathway's code out, and compiles sooner.
    """
    stimuli, contexts, targets, shown = step
    losses, work, slope, error, output_error, delta = scratch
    for who in range(len(settings)):
        if not shown[who]:
            continue
        own, count, context, target = settings[who], filled[who], contexts[who], targets[who]
        h, r, w, b = layer[0][who], layer[1][who], layer[2][who], layer[3][who]
        keys, outcomes, stimulus = memory[1][who], memory[2][who], stimuli[who]
        episodic, fixed, share = found[0][who], found[1][who], found[2][who]
        if semantic is not None:
            a, b_out, beta = semantic[0][who], semantic[1][who], semantic[2][who]
            inputs, output, hidden = semantic[3][who], semantic[4][who], semantic[5][who]
        for update in range(own.updates):
            if update:
                _advance(context, stimulus, own.gate, h, r, w, b, work)
                _shares(share, fixed, context, keys, own.context_weight, count)
                _project(episodic, outcomes, share, own.offset, _padded(count))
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

            _read_slope(slope, error, share, work, outcomes, keys, _padded(count))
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
