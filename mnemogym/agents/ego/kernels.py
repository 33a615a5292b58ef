"""The arithmetic of `definition`, compiled, with its gradients written out.

Kernels whose names start with an underscore work on one participant. `layer` is (h, R, W, b),
`pathway` is (A, B, beta) with A transposed and `a` as its last row, and `memory` is the stored
(states, contexts, outcomes). R and the pathway have no entries where they are left out.
"""

import math

import numpy as np

from mnemogym.agents.ego.memory import BLOCK, TINY
from mnemogym.interface import Array
from mnemogym.jit import kernel

Arrays = tuple[Array, ...]

_TAYLOR = tuple(1 / math.factorial(power) for power in range(11, -1, -1))


@kernel
def _exp(x: float) -> float:
    """exp to 14 digits, for |x| up to 700. Unlike the C library's, it lets a loop vectorise."""
    twos = x * math.log2(math.e)
    whole = np.floor(twos + 0.5)
    rest, result = (twos - whole) * math.log(2), 0.0
    for coefficient in _TAYLOR:
        result = result * rest + coefficient
    return result * np.int64((np.int32(whole) + 1023) << 52).view(np.float64)


@kernel
def _squash(values: Array) -> None:
    for i in range(len(values)):
        x = values[i]
        values[i] = 1 / (1 + _exp(700.0 if x < -700 else -700.0 if x > 700 else -x))


@kernel
def _dot(left: Array, right: Array, count: int) -> float:
    total = 0.0
    for i in range(count):
        total += left[i] * right[i]
    return total


@kernel
def _add(out: Array, scale: float, values: Array, count: int) -> None:
    if scale != 0:  # one-hot states are mostly zeros
        for i in range(count):
            out[i] += scale * values[i]


@kernel
def _length(vector: Array) -> float:
    return max(math.sqrt(_dot(vector, vector, len(vector))), TINY)


@kernel
def _padded(filled: int) -> int:
    return (filled + BLOCK - 1) // BLOCK * BLOCK


@kernel
def _match(out: Array, cue: Array, keys: Array, weight: float, filled: int) -> None:
    scale = weight / _length(cue)
    for j in range(len(cue)):
        _add(out, scale * cue[j], keys[j], _padded(filled))


@kernel
def _shares(out: Array, fixed: Array, cue: Array, keys: Array, weight: float, filled: int) -> None:
    """The softmax over episodes, given the part of their similarity that is not the context's."""
    count = _padded(filled)
    for i in range(count):
        out[i] = fixed[i]
    _match(out, cue, keys, weight, filled)
    total = 0.0
    for i in range(count):
        out[i] = _exp(out[i]) * (i < filled)
        total += out[i]
    for i in range(count):
        out[i] *= 1 / total


@kernel
def _read(out: Array, shares: Array, outcomes: Array, offset: float, filled: int) -> None:
    for j in range(len(out)):
        row, total = outcomes[j], 0.0
        for i in range(_padded(filled)):
            total += (shares[i] - offset) * row[i]
        out[j] = total


@kernel
def _advance(
    context: Array, stimulus: Array, gate: float, h: Array, r: Array, w: Array, b: Array
) -> None:
    if len(r):
        before = h.copy()
        for j in range(len(h)):
            h[j] = math.tanh(stimulus[j] + _dot(r[j], before, len(h)))
    else:
        for j in range(len(h)):
            h[j] *= gate
            if stimulus[j] != 0:
                h[j] += (1 - gate) * (1 - 2 / (1 + _exp(min(2 * stimulus[j], 700.0))))  # tanh
    for j in range(len(context)):
        context[j] = b[j] + _dot(w[j], h, len(h))


@kernel
def _semantic(
    output: Array, hidden: Array, state: Array, context: Array, a: Array, b: Array, beta: Array
) -> None:
    units = len(hidden)
    for i in range(units):
        hidden[i] = a[-1, i]
    for j in range(len(state)):
        _add(hidden, state[j], a[j], units)
    for j in range(len(context)):
        _add(hidden, context[j], a[len(state) + j], units)
    _squash(hidden)
    for j in range(len(output)):
        output[j] = beta[j] + _dot(b[j], hidden, units)
    _squash(output)


@kernel
def _semantic_step(
    slope: Array, rate: float, error: Array, activity: Arrays, a: Array, b: Array, beta: Array
) -> None:
    """Take an SGD step, given dL/d(output), and add dL/d(context) to `slope`."""
    output, hidden, state, context, delta = activity
    units = len(hidden)
    delta[:] = 0
    for j in range(len(output)):
        output_delta = error[j] * output[j] * (1 - output[j])
        _add(delta, output_delta, b[j], units)
        _add(b[j], -rate * output_delta, hidden, units)
        beta[j] -= rate * output_delta
    for i in range(units):
        delta[i] *= hidden[i] * (1 - hidden[i])
    for j in range(len(state)):
        _add(a[j], -rate * state[j], delta, units)
    for j in range(len(context)):
        slope[j] += _dot(a[len(state) + j], delta, units)
        _add(a[len(state) + j], -rate * context[j], delta, units)
    _add(a[-1], -rate, delta, units)


@kernel
def _read_slope(
    slope: Array, error: Array, shares: Array, work: Array, outcomes: Array, keys: Array, count: int
) -> None:
    """Set `slope` to dL/d(unit context) over the context's weight, given dL/d(read)."""
    work[:count] = 0
    for j in range(len(error)):
        _add(work, error[j], outcomes[j], count)
    mean = _dot(work, shares, count)
    for i in range(count):
        work[i] = shares[i] * (work[i] - mean)
    for j in range(len(slope)):
        slope[j] = _dot(work, keys[j], count)


@kernel
def _squared(error: Array, prediction: Array, target: Array) -> float:
    """Return the loss, and set `error` to its gradient."""
    for j in range(len(error)):
        error[j] = 2 * (prediction[j] - target[j]) / len(error)
    return _dot(error, error, len(error)) * len(error) / 4


@kernel
def _cross_entropy(error: Array, prediction: Array, target: Array, wanted: bool) -> float:
    """Set `error` to the gradient, and return the loss if it is `wanted`. The floors are torch's."""
    loss = 0.0
    for j in range(len(error)):
        m, y = min(max(prediction[j], 0.0), 1.0), target[j]
        error[j] = (m == prediction[j]) * (m - y) / (len(error) * max(m * (1 - m), 1e-12))
        if wanted:
            loss -= y * max(np.log(m), -100.0) + (1 - y) * max(np.log(1 - m), -100.0)
    return loss / len(error)


@kernel
def shares(
    weights: Array, state: Array, contexts: Array, time: Array, keys: Arrays, filled: Array
) -> Array:
    states, stored_contexts, times = keys
    out = np.zeros((len(filled), contexts.shape[1], _padded(max(filled.max(), 1))))
    for who in range(len(filled)):
        fixed = np.zeros(out.shape[2])
        _match(fixed, state[who], states[who], weights[who, 0], filled[who])
        _match(fixed, time[who], times[who], weights[who, 2], filled[who])
        for k in range(contexts.shape[1]):
            cue = contexts[who, k]
            _shares(out[who, k], fixed, cue, stored_contexts[who], weights[who, 1], filled[who])
    return out


@kernel
def advance(dials: Array, layer: Arrays, context: Array, stimulus: Array, steps: int) -> None:
    h, r, w, b = layer
    for who in range(len(dials)):
        for _ in range(steps):
            _advance(context[who], stimulus[who], dials[who].gate, h[who], r[who], w[who], b[who])


@kernel
def read(dials: Array, memory: Arrays, filled: Array, state: Array, context: Array) -> Array:
    states, keys, outcomes = memory
    out = np.empty(outcomes.shape[:2])
    fixed, share = np.empty(keys.shape[2]), np.empty(keys.shape[2])
    for who in range(len(dials)):
        dial, count = dials[who], filled[who]
        fixed[: _padded(count)] = 0
        _match(fixed, state[who], states[who], dial.state_weight, count)
        _shares(share, fixed, context[who], keys[who], dial.context_weight, count)
        _read(out[who], share, outcomes[who], dial.offset, count)
    return out


@kernel
def semantic(pathway: Arrays, state: Array, context: Array) -> tuple[Array, Array]:
    a, b, beta = pathway
    output, hidden = np.empty(beta.shape), np.empty((len(a), a.shape[2]))
    for who in range(len(a)):
        _semantic(output[who], hidden[who], state[who], context[who], a[who], b[who], beta[who])
    return output, hidden


@kernel
def rehearse(dials: Array, pathway: Arrays, inputs: Array, target: Array, shown: Array) -> None:
    a, b, beta = pathway
    output, error, none = np.empty(b.shape[1]), np.empty(b.shape[1]), np.empty(0)
    hidden, delta = np.empty(a.shape[2]), np.empty(a.shape[2])
    for who in range(len(dials)):
        if shown[who]:
            _semantic(output, hidden, inputs[who], none, a[who], b[who], beta[who])
            _squared(error, output, target[who])
            activity, rate = (output, hidden, inputs[who], none, delta), dials[who].semantic_rate
            _semantic_step(none, rate, error, activity, a[who], b[who], beta[who])


@kernel
def learn(
    dials: Array, layer: Arrays, pathway: Arrays, memory: Arrays, filled: Array, step: Arrays
) -> tuple[Array, Array, Array]:
    """Make one step's passes. Return the first and last reads and the first loss."""
    stimuli, states, contexts, targets, shown = step
    first, last, losses = np.zeros(targets.shape), np.zeros(targets.shape), np.zeros(len(dials))
    capacity, units, outputs = memory[0].shape[2], pathway[0].shape[2], targets.shape[1]
    fixed, share, work = np.empty(capacity), np.empty(capacity), np.empty(capacity)
    output, error, output_error = np.empty(outputs), np.empty(outputs), np.empty(outputs)
    hidden, delta, slope = np.empty(units), np.empty(units), np.empty(contexts.shape[1])
    for who in range(len(dials)):
        if not shown[who]:
            continue
        dial, count, episodic = dials[who], filled[who], last[who]
        state, context, target = states[who], contexts[who], targets[who]
        h, r, w, b = layer[0][who], layer[1][who], layer[2][who], layer[3][who]
        a, b_out, beta = pathway[0][who], pathway[1][who], pathway[2][who]
        keys, outcomes = memory[1][who], memory[2][who]
        fixed[: _padded(count)] = 0
        _match(fixed, state, memory[0][who], dial.state_weight, count)
        for update in range(dial.updates):
            if update:  # the first pass began when the stimulus was seen
                _advance(context, stimuli[who], dial.gate, h, r, w, b)
            _shares(share, fixed, context, keys, dial.context_weight, count)
            _read(episodic, share, outcomes, dial.offset, count)
            if dial.cross_entropy:
                loss = _cross_entropy(error, episodic, target, update == 0) * (count > 0)
            else:
                loss = _squared(error, episodic, target) * (count > 0)
            if units:
                _semantic(output, hidden, state, context, a, b_out, beta)
                loss += _squared(output_error, output, target)
            if units and dial.mixed and count:
                for j in range(outputs):
                    error[j] = output_error[j] = (error[j] + output_error[j]) / 4
                loss = _dot(error, error, outputs) * outputs
            if update == 0:
                losses[who] = loss
                _add(first[who], 1.0, episodic, outputs)

            _read_slope(slope, error, share, work, outcomes, keys, _padded(count))
            length = _length(context)
            along = _dot(slope, context, len(slope)) / length**2
            for j in range(len(slope)):  # back through the scaling to length 1
                slope[j] = dial.context_weight * (slope[j] - along * context[j]) / length
            if units:
                activity = (output, hidden, state, context, delta)
                _semantic_step(slope, dial.semantic_rate, output_error, activity, a, b_out, beta)
            for j in range(len(slope)):
                _add(w[j], -dial.weight_rate * slope[j], h, len(h))
            _add(b, -dial.bias_rate, slope, len(b))
            _add(b, min(dial.bias_limit / _length(b), 1.0) - 1, b, len(b))
    return first, last, losses
