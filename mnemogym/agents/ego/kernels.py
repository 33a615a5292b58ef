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
def _sigmoid(x: float) -> float:
    return 1 / (1 + _exp(700.0 if x < -700 else -700.0 if x > 700 else -x))


@kernel
def _tanh(x: float) -> float:
    return 2 * _sigmoid(2 * x) - 1


@kernel
def _squash(values: Array) -> None:
    for i in range(len(values)):
        values[i] = _sigmoid(values[i])


@kernel
def _dot(left: Array, right: Array, count: int) -> float:
    total = 0.0
    for i in range(count):
        total += left[i] * right[i]
    return total


@kernel
def _add_outer(rows: Array, scale: float, left: Array, right: Array) -> None:
    for j in range(len(left)):
        factor = scale * left[j]
        if factor != 0:
            for i in range(len(right)):
                rows[j, i] += factor * right[i]


@kernel
def _affine(out: Array, rows: Array, vector: Array, bias: Array) -> None:
    for j in range(len(out)):
        total = bias[j]
        for i in range(len(vector)):
            total += rows[j, i] * vector[i]
        out[j] = total


@kernel
def _length(vector: Array) -> float:
    return max(math.sqrt(_dot(vector, vector, len(vector))), TINY)


@kernel
def _padded(filled: int) -> int:
    return (filled + BLOCK - 1) // BLOCK * BLOCK


@kernel
def _combine(out: Array, scale: float, vector: Array, rows: Array, count: int) -> None:
    """out += scale * vector @ rows. Three rows a sweep save loads and stores of `out`."""
    last = len(vector) - 1
    for j in range(0, len(vector), 3):
        k, m = min(j + 1, last), min(j + 2, last)
        x, y, z = scale * vector[j], scale * vector[k] * (k > j), scale * vector[m] * (m > k)
        if x != 0 or y != 0 or z != 0:
            for i in range(count):
                out[i] += x * rows[j, i] + y * rows[k, i] + z * rows[m, i]


@kernel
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


@kernel
def _match(out: Array, cue: Array, keys: Array, weight: float, filled: int) -> None:
    _combine(out, weight / _length(cue), cue, keys, _padded(filled))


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
def _advance(
    context: Array, stimulus: Array, gate: float, h: Array, r: Array, w: Array, b: Array
) -> None:
    if len(r):
        _affine(h, r, h.copy(), stimulus)
        for j in range(len(h)):
            h[j] = _tanh(h[j])
    else:
        for j in range(len(h)):
            h[j] = gate * h[j] + (1 - gate) * _tanh(stimulus[j])
    _affine(context, w, h, b)


@kernel
def _join(inputs: Array, state: Array, context: Array) -> None:
    """Fill the pathway's inputs, but for the 1 at their end."""
    for j in range(len(state)):
        inputs[j] = state[j]
    for j in range(len(context)):
        inputs[len(state) + j] = context[j]


@kernel
def _semantic(output: Array, hidden: Array, inputs: Array, a: Array, b: Array, beta: Array) -> None:
    hidden[:] = 0
    _combine(hidden, 1.0, inputs, a, len(hidden))
    _squash(hidden)
    _affine(output, b, hidden, beta)
    _squash(output)


@kernel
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


@kernel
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


@kernel
def _squared(error: Array, prediction: Array, target: Array) -> float:
    """Return the loss, and set `error` to its gradient."""
    for j in range(len(error)):
        error[j] = 2 * (prediction[j] - target[j]) / len(error)
    return _dot(error, error, len(error)) * len(error) / 4


@kernel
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
def predict(
    dials: Array, pathway: Arrays, memory: Arrays, filled: Array, state: Array, context: Array
) -> Arrays:
    """Finish a pass. Return both pathways' outputs, then all else that `learn` needs of it."""
    (states, keys, outcomes), (a, b, beta), size = memory, pathway, len(dials)
    episodic, output = np.empty(outcomes.shape[:2]), np.empty(outcomes.shape[:2])
    fixed = np.zeros((size, _padded(filled.max())))
    share, hidden = np.empty_like(fixed), np.empty((size, a.shape[2]))
    inputs = np.ones((size, a.shape[1]))
    for who in range(size):
        dial, count = dials[who], filled[who]
        _match(fixed[who], state[who], states[who], dial.state_weight, count)
        _shares(share[who], fixed[who], context[who], keys[who], dial.context_weight, count)
        _project(episodic[who], outcomes[who], share[who], dial.offset, _padded(count))
        if a.size:
            _join(inputs[who], state[who], context[who])
            _semantic(output[who], hidden[who], inputs[who], a[who], b[who], beta[who])
    return episodic, output, hidden, inputs, fixed, share


@kernel
def rehearse(dials: Array, pathway: Arrays, inputs: Array, target: Array, shown: Array) -> None:
    """`inputs` end with a 1."""
    a, b, beta = pathway
    output, error, no_slope = np.empty(b.shape[1]), np.empty(b.shape[1]), np.empty(0)
    hidden, delta = np.empty(a.shape[2]), np.empty(a.shape[2])
    for who in range(len(dials)):
        if shown[who]:
            _semantic(output, hidden, inputs[who], a[who], b[who], beta[who])
            _squared(error, output, target[who])
            activity, rate = (output, hidden, inputs[who], delta), dials[who].semantic_rate
            _semantic_step(no_slope, rate, error, activity, a[who], b[who], beta[who])


@kernel
def learn(
    dials: Array, parts: tuple[Arrays, Arrays, Arrays], filled: Array, step: Arrays, begun: Arrays
) -> Array:
    """Go on from the pass that `predict` has `begun`, leave the last there, and return the loss."""
    (layer, pathway, memory), (stimuli, states, contexts, targets, shown) = parts, step
    losses, work, slope = np.zeros(len(dials)), np.empty(memory[0].shape[2]), contexts[0].copy()
    error, output_error, delta = targets[0].copy(), targets[0].copy(), begun[2][0].copy()
    for who in range(len(dials)):
        if not shown[who]:
            continue
        dial, count, context, target = dials[who], filled[who], contexts[who], targets[who]
        h, r, w, b = layer[0][who], layer[1][who], layer[2][who], layer[3][who]
        a, b_out, beta = pathway[0][who], pathway[1][who], pathway[2][who]
        keys, outcomes, stimulus = memory[1][who], memory[2][who], stimuli[who]
        episodic, output, hidden = begun[0][who], begun[1][who], begun[2][who]
        inputs, fixed, share = begun[3][who], begun[4][who], begun[5][who]
        for update in range(dial.updates):
            if update:
                _advance(context, stimulus, dial.gate, h, r, w, b)
                _shares(share, fixed, context, keys, dial.context_weight, count)
                _project(episodic, outcomes, share, dial.offset, _padded(count))
                if a.size:
                    _join(inputs, states[who], context)
                    _semantic(output, hidden, inputs, a, b_out, beta)

            if dial.cross_entropy:
                loss = _cross_entropy(error, episodic, target, update == 0) * (count > 0)
            else:
                loss = _squared(error, episodic, target) * (count > 0)
            if a.size:
                loss += _squared(output_error, output, target)
            if a.size and dial.mixed and count:
                for j in range(len(error)):
                    error[j] = output_error[j] = (error[j] + output_error[j]) / 4
                loss = _dot(error, error, len(error)) * len(error)
            if update == 0:
                losses[who] = loss

            _read_slope(slope, error, share, work, outcomes, keys, _padded(count))
            length = _length(context)
            along = _dot(slope, context, len(slope)) / length**2
            for j in range(len(slope)):  # back through the scaling to length 1
                slope[j] = dial.context_weight * (slope[j] - along * context[j]) / length
            if a.size:
                activity = (output, hidden, inputs, delta)
                _semantic_step(slope, dial.semantic_rate, output_error, activity, a, b_out, beta)
            _add_outer(w, -dial.weight_rate, slope, h)
            for j in range(len(b)):
                b[j] -= dial.bias_rate * slope[j]
            shrink = min(dial.bias_limit / _length(b), 1.0)
            for j in range(len(b)):
                b[j] *= shrink
    return losses
