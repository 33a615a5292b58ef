"""The forward pass, the backward pass and Adam for one image, compiled.

Maps are flat, in the order height, width, channel. A convolution is a product of its unrolled
input patches with its weights, whose last row is the bias. A row of `plan` describes one layer.
"""

import numpy as np

from mnemogym.interface import Array
from mnemogym.jit import kernel

# The columns of `plan`. The last three say where the layer starts in the flat arrays.
HEIGHT, WIDTH, INPUTS, ROWS, COLUMNS, CHANNELS, KERNEL, STRIDE, PADDING = range(9)
NEURONS_AT, WEIGHTS_AT, PATCHES_AT = range(9, 12)

_BETA_1, _BETA_2, _EPSILON = 0.9, 0.999, 1e-8  # PyTorch's defaults
# Far below epsilon, these keep idle moments from decaying into denormal numbers, which are slow.
_FLOOR_1, _FLOOR_2 = np.float32(1e-22), np.float32(1e-30)
_NEGLIGIBLE = 1e-14  # an error that Adam's epsilon would drown


@kernel
def forward(
    plan: Array,
    first: int,
    image: Array,
    weights: Array,
    readout: Array,
    gains: Array,
    patches: Array,
    hidden: Array,
    gated: Array,
    pooled: Array,
) -> float:
    """Return the difference of the logits. Layers below `first` keep their `hidden` activity."""
    source = image
    for number in range(len(plan)):
        layer = plan[number]
        h, a, g = _map(layer, hidden), _map(layer, gated), _map(layer, gains)
        if number >= first:
            unrolled, matrix = _patches(layer, patches), _matrix(layer, weights)
            _unroll(layer, source, unrolled.reshape(-1), False)
            np.dot(unrolled, matrix[:-1], h)
            bias = matrix[-1]
            for place in range(len(h)):
                for channel in range(len(bias)):
                    drive = h[place, channel] + bias[channel]
                    h[place, channel] = np.float32(0) if drive < 0 else drive
        source, flat, gain = a.reshape(-1), h.reshape(-1), g.reshape(-1)
        for neuron in range(len(source)):
            source[neuron] = gain[neuron] * flat[neuron]
    top = _map(plan[-1], gated)
    _sum_places(top, pooled)
    value = readout[-1, 1] - readout[-1, 0]
    for channel in range(len(pooled)):
        pooled[channel] /= len(top)
        value += (readout[channel, 1] - readout[channel, 0]) * pooled[channel]
    return value


@kernel
def backward(
    plan: Array,
    margin: float,
    label: int,
    weights: Array,
    readout: Array,
    gains: Array,
    patches: Array,
    hidden: Array,
    pooled: Array,
    scratch: Array,
    d_activity: Array,
    d_gains: Array,
    d_readout: Array,
    d_weights: Array,
) -> None:
    """Fill in the gradients of the cross-entropy; the backbone's only if `d_weights` has room."""
    wrong = 1 / (1 + np.exp(margin))
    error = 0.0 if wrong < _NEGLIGIBLE else (1 - 2 * label) * wrong
    top = _map(plan[-1], d_activity)
    for channel in range(len(readout)):
        d_readout[channel, 1] = error * (pooled[channel] if channel < len(pooled) else 1.0)
        d_readout[channel, 0] = -d_readout[channel, 1]
    share = np.float32(error / len(top))
    for place in range(len(top)):
        for channel in range(len(pooled)):
            top[place, channel] = share * (readout[channel, 1] - readout[channel, 0])
    for number in range(len(plan) - 1, -1, -1):
        layer = plan[number]
        d_drive = _map(layer, d_activity)
        d, d_gain = d_drive.reshape(-1), _map(layer, d_gains).reshape(-1)
        h, gain = _map(layer, hidden).reshape(-1), _map(layer, gains).reshape(-1)
        for neuron in range(len(d)):
            d_gain[neuron] = d[neuron] * h[neuron]
            d[neuron] *= gain[neuron] * np.float32(h[neuron] > 0)
        if len(d_weights):
            d_matrix = _matrix(layer, d_weights)
            np.dot(_patches(layer, patches).T, d_drive, d_matrix[:-1])
            _sum_places(d_drive, d_matrix[-1])
        if number:
            d_patches, below = _patches(layer, scratch), _map(plan[number - 1], d_activity)
            np.dot(d_drive, _matrix(layer, weights)[:-1].T, d_patches)
            below[:] = 0
            _unroll(layer, below.reshape(-1), d_patches.reshape(-1), True)


@kernel
def adam(values: Array, moments: Array, gradient: Array, rate: float, step: int) -> None:
    """Take Adam's `step`-th step on a flat array, whose two moments are the rows of `moments`."""
    size, epsilon = _corrected(rate, step)
    m, v = moments[0], moments[1]
    for i in range(len(values)):
        g = gradient[i]
        m[i] = np.float32(_BETA_1) * m[i] + (np.float32(1 - _BETA_1) * g + _FLOOR_1)
        v[i] = np.float32(_BETA_2) * v[i] + (np.float32(1 - _BETA_2) * g * g + _FLOOR_2)
        values[i] -= size * m[i] / (np.sqrt(v[i]) + epsilon)


@kernel
def adam_attention(
    attention: Array,
    moments: Array,
    context: Array,
    d_gains: Array,
    gains: Array,
    rate: float,
    step: int,
) -> None:
    """Take Adam's step on the attention, and sum the new gains in the same pass over memory.

    The gradient is the outer product of the context with `d_gains`, and is never stored.
    """
    size, epsilon = _corrected(rate, step)
    gains[:] = 1
    for row in range(len(attention)):
        c = context[row] if row < len(context) else np.float32(1)
        w, m, v = attention[row], moments[0, row], moments[1, row]
        for i in range(len(w)):
            g = c * d_gains[i]
            first = np.float32(_BETA_1) * m[i] + (np.float32(1 - _BETA_1) * g + _FLOOR_1)
            second = np.float32(_BETA_2) * v[i] + (np.float32(1 - _BETA_2) * g * g + _FLOOR_2)
            w[i] -= size * first / (np.sqrt(second) + epsilon)
            m[i], v[i] = first, second
        for i in range(len(w)):  # the row is still in the cache; one loop for both is slower
            gains[i] += c * w[i]


@kernel
def _corrected(rate: float, step: int) -> tuple[np.float32, np.float32]:
    """Return Adam's step size and epsilon, with both bias corrections folded into them."""
    root = np.sqrt(1 - _BETA_2 ** float(step))
    return np.float32(rate * root / (1 - _BETA_1 ** float(step))), np.float32(_EPSILON * root)


@kernel
def _unroll(layer: Array, source: Array, patches: Array, reverse: bool) -> None:
    """Copy a map into patches, whose padding stays zero; in `reverse`, add them to the map."""
    side, depth, width = layer[KERNEL], layer[INPUTS], layer[WIDTH]
    for row in range(layer[ROWS]):
        top = row * layer[STRIDE] - layer[PADDING]
        for column in range(layer[COLUMNS]):
            left = column * layer[STRIDE] - layer[PADDING]
            start = max(0, -left)
            run = (min(side, width - left) - start) * depth
            for y in range(max(0, -top), min(side, layer[HEIGHT] - top)):
                # Unsigned indices need no check for negative ones, so these loops vectorise.
                at = np.uint64(((top + y) * width + left + start) * depth)
                to = np.uint64(
                    (((row * layer[COLUMNS] + column) * side + y) * side + start) * depth
                )
                if reverse:
                    for i in range(run):
                        source[at + np.uint64(i)] += patches[to + np.uint64(i)]
                else:
                    for i in range(run):
                        patches[to + np.uint64(i)] = source[at + np.uint64(i)]


@kernel
def _sum_places(values: Array, total: Array) -> None:
    total[:] = 0
    for place in range(len(values)):
        for channel in range(len(total)):
            total[channel] += values[place, channel]


@kernel
def _map(layer: Array, flat: Array) -> Array:
    return _block(flat, layer[NEURONS_AT], layer[ROWS] * layer[COLUMNS], layer[CHANNELS])


@kernel
def _patches(layer: Array, flat: Array) -> Array:
    fan_in = layer[KERNEL] * layer[KERNEL] * layer[INPUTS]
    return _block(flat, layer[PATCHES_AT], layer[ROWS] * layer[COLUMNS], fan_in)


@kernel
def _matrix(layer: Array, flat: Array) -> Array:
    fan_in = layer[KERNEL] * layer[KERNEL] * layer[INPUTS]
    return _block(flat, layer[WEIGHTS_AT], fan_in + 1, layer[CHANNELS])


@kernel
def _block(flat: Array, start: int, rows: int, columns: int) -> Array:
    return flat[start : start + rows * columns].reshape(rows, columns)
