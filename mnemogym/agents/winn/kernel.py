"""The network of `network.py` in Numba, with its gradients worked out by hand.

Maps are flat, in the order height, width, channel. A convolution is a product of its unrolled
input patches with its weights, whose last row is the bias. A row of `plan` describes one layer.
"""

import math
from collections.abc import Sequence

import numpy as np

from mnemogym.agents.winn.backbone import NORM_EPSILON, Layer, linear, map_shapes, starting_layers
from mnemogym.agents.winn.config import Architecture
from mnemogym.interface import Array, Tensors
from mnemogym.jit import adam, adam_factors, aligned_zeros, kernel, sigmoid, subroutine

# The columns of `plan`. The last three say where the layer starts in the flat arrays.
HEIGHT, WIDTH, INPUTS, ROWS, COLUMNS, CHANNELS, KERNEL, STRIDE, PADDING = range(9)
NEURONS_AT, WEIGHTS_AT, PATCHES_AT = range(9, 12)

_NEGLIGIBLE = 1e-14  # an error that Adam's epsilon would drown


class Network:
    """Keeps the gains between trials, and the first layer's activity between context steps."""

    def __init__(self, architecture: Architecture, rng: np.random.Generator, device: str):
        self.architecture = architecture
        layers = starting_layers(architecture.backbone, architecture.shape, rng)
        self.plan, (neurons, _, patches) = _plan(layers, architecture.shape)
        features = len(layers[-1].bias)
        self.weights = {
            "backbone": np.concatenate([_flat(layer) for layer in layers]),
            "readout": linear(features, 2, rng),
        }
        self.context = np.ones(architecture.context_size, np.float32)
        self.gains = aligned_zeros(neurons)
        self.gains += 1
        if architecture.context_size:
            self.weights["attention"] = aligned_zeros(architecture.context_size + 1, neurons)
            self.weights["attention"] += linear(architecture.context_size, neurons, rng)
            self._attend()
        self.moments = {
            part: aligned_zeros(2, *self.weights[part].shape) for part in architecture.trained
        }
        self.context_moments = aligned_zeros(2, architecture.context_size)
        self.context_steps, self.weight_steps = np.array(0), np.array(0)

        self.image, self.pooled = (
            aligned_zeros(math.prod(architecture.shape)),
            aligned_zeros(features),
        )
        self.patches, self.scratch = aligned_zeros(patches), aligned_zeros(patches)
        self.hidden, self.gated, self.d_activity, self.d_gains = (
            aligned_zeros(neurons) for _ in range(4)
        )
        # Under layer normalisation, each neuron's input to its ReLU and each layer's 1 / SD.
        self.norms = (
            aligned_zeros(neurons if architecture.layer_norm else 0),
            aligned_zeros(len(layers)),
        )
        self.gradients = {
            part: np.zeros_like(self.weights[part]) for part in ("backbone", "readout")
        }
        self.valid_layers = 0
        self.value = 0.0

    def see(self, image: Array) -> None:
        self.image, self.valid_layers = image.ravel(), 0

    def respond(self) -> float:
        self.value = forward(
            self.plan,
            self.valid_layers,
            self.image,
            self.weights["backbone"],
            self.weights["readout"],
            self.gains,
            self.patches,
            self.hidden,
            self.gated,
            self.pooled,
            *self.norms,
        )
        self.valid_layers = 1
        return self.value

    def step_context(self, label: int) -> None:
        self._backward(label, into_backbone=False)
        gradient = self.weights["attention"][:-1] @ self.d_gains
        gradient += self.architecture.context_decay * self.context
        self.context_steps += 1
        step = int(self.context_steps)
        adam_all(self.context, self.context_moments, gradient, self.architecture.context_rate, step)
        self._attend()

    def step_weights(self, label: int) -> None:
        self._backward(label, into_backbone="backbone" in self.moments)
        self.weight_steps += 1
        rate, step = self.architecture.learning_rate, int(self.weight_steps)
        for part, moments in self.moments.items():
            weights = self.weights[part]
            if part == "attention":
                adam_attention(weights, moments, self.context, self.d_gains, self.gains, rate, step)
            else:
                gradient = self.gradients[part].ravel()
                adam_all(weights.ravel(), moments.reshape(2, -1), gradient, rate, step)
        self.valid_layers = 0

    def state(self) -> Tensors:
        return {name: values.copy() for name, values in self._changing().items()}

    def restore(self, state: Tensors) -> None:
        for name, values in self._changing().items():
            values[...] = state[name]

    def _changing(self) -> Tensors:
        # The gains too: summed afresh, they would round differently from an unbroken session's.
        names = ("context", "context_moments", "context_steps", "weight_steps", "gains")
        tensors = {name: getattr(self, name) for name in names}
        for part, moments in self.moments.items():
            tensors |= {part: self.weights[part], f"{part}_moments": moments}
        return tensors

    def _attend(self) -> None:
        attention = self.weights["attention"]
        np.dot(self.context, attention[:-1], self.gains)
        self.gains += attention[-1]
        self.gains += 1

    def _backward(self, label: int, into_backbone: bool) -> None:
        backward(
            self.plan,
            self.value if label else -self.value,
            label,
            self.weights["backbone"],
            self.weights["readout"],
            self.gains,
            self.patches,
            self.hidden,
            self.pooled,
            *self.norms,
            self.scratch,
            self.d_activity,
            self.d_gains,
            self.gradients["readout"],
            self.gradients["backbone"][: None if into_backbone else 0],
        )


def _plan(layers: Sequence[Layer], shape: tuple[int, ...]) -> tuple[Array, list[int]]:
    """Return the kernels' table of layers, and the total neurons, weights and patch entries."""
    shapes, rows, starts = map_shapes(layers, shape), [], np.zeros(3, int)
    for layer, below, above in zip(layers, shapes, shapes[1:], strict=False):
        rows.append([*below, *above, layer.weight.shape[2], layer.stride, layer.padding, *starts])
        places, channels, fan_in = above[0] * above[1], above[2], layer.weight[0].size
        starts = starts + np.array([places * channels, (fan_in + 1) * channels, places * fan_in])
    return np.array(rows, np.int64), starts.tolist()


def _flat(layer: Layer) -> Array:
    return np.concatenate([layer.weight.transpose(2, 3, 1, 0).ravel(), layer.bias])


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
    normed: Array,
    scales: Array,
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
                    h[place, channel] += bias[channel]
            drive = h.reshape(-1)
            if len(normed):
                scales[number] = _normalise(drive, _map(layer, normed).reshape(-1))
            for neuron in range(len(drive)):
                drive[neuron] = np.float32(0) if drive[neuron] < 0 else drive[neuron]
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
    normed: Array,
    scales: Array,
    scratch: Array,
    d_activity: Array,
    d_gains: Array,
    d_readout: Array,
    d_weights: Array,
) -> None:
    """Fill in the gradients of the cross-entropy; the backbone's only if `d_weights` has room."""
    wrong = sigmoid(-margin)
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
        if len(normed):
            _back_through_norm(d, _map(layer, normed).reshape(-1), scales[number])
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
def adam_all(values: Array, moments: Array, gradient: Array, rate: float, step: int) -> None:
    """Take Adam's `step`-th step on a flat array, whose two moments are the rows of `moments`."""
    factors = adam_factors(rate, step, np.float32)
    m, v = moments[0], moments[1]
    for i in range(len(values)):
        change, m[i], v[i] = adam(gradient[i], m[i], v[i], factors)
        values[i] -= change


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
    factors = adam_factors(rate, step, np.float32)
    gains[:] = 1
    for row in range(len(attention)):
        c = context[row] if row < len(context) else np.float32(1)
        w, m, v = attention[row], moments[0, row], moments[1, row]
        for i in range(len(w)):
            change, m[i], v[i] = adam(c * d_gains[i], m[i], v[i], factors)
            w[i] -= change
        for i in range(len(w)):  # the row is still in the cache; one loop for both is slower
            gains[i] += c * w[i]


@subroutine
def _normalise(drive: Array, normed: Array) -> float:
    """Scale a layer to mean 0 and variance 1, keep a copy in `normed`, and return 1 / SD."""
    mean, variance, share = np.float32(0), np.float32(0), np.float32(1 / len(drive))
    for i in range(len(drive)):
        mean += drive[i] * share
    for i in range(len(drive)):
        variance += (drive[i] - mean) * (drive[i] - mean) * share
    scale = np.float32(1 / math.sqrt(variance + NORM_EPSILON))
    for i in range(len(drive)):
        normed[i] = drive[i] = (drive[i] - mean) * scale
    return float(scale)


@subroutine
def _back_through_norm(gradient: Array, normed: Array, scale: float) -> None:
    mean, along, share = np.float32(0), np.float32(0), np.float32(1 / len(normed))
    for i in range(len(normed)):
        mean += gradient[i] * share
        along += gradient[i] * normed[i] * share
    for i in range(len(normed)):
        gradient[i] = (gradient[i] - mean - along * normed[i]) * scale


@subroutine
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


@subroutine
def _sum_places(values: Array, total: Array) -> None:
    total[:] = 0
    for place in range(len(values)):
        for channel in range(len(total)):
            total[channel] += values[place, channel]


@subroutine
def _map(layer: Array, flat: Array) -> Array:
    return _block(flat, layer[NEURONS_AT], layer[ROWS] * layer[COLUMNS], layer[CHANNELS])


@subroutine
def _patches(layer: Array, flat: Array) -> Array:
    fan_in = layer[KERNEL] * layer[KERNEL] * layer[INPUTS]
    return _block(flat, layer[PATCHES_AT], layer[ROWS] * layer[COLUMNS], fan_in)


@subroutine
def _matrix(layer: Array, flat: Array) -> Array:
    fan_in = layer[KERNEL] * layer[KERNEL] * layer[INPUTS]
    return _block(flat, layer[WEIGHTS_AT], fan_in + 1, layer[CHANNELS])


@subroutine
def _block(flat: Array, start: int, rows: int, columns: int) -> Array:
    return flat[start : start + rows * columns].reshape(rows, columns)
