"""The network of `network.py` in Numba, with its gradients worked out by hand.

Maps are flat, in the order height, width, channel. A convolution is a product of two matrices: one
has a row of inputs (a patch) for each place, the other a row of weights for each channel. A patch
ends in a 1, for the bias, and then zeros. A row of `plan` describes one layer.
"""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from mnemogym.agents.winn.backbone import NORM_EPSILON, Layer, linear, map_shapes, starting_layers
from mnemogym.agents.winn.config import Architecture
from mnemogym.interface import Array, Tensors
from mnemogym.jit import adam, adam_factors, aligned_zeros, kernel, sigmoid, subroutine

# The columns of `plan`. The last three say where the layer starts in the flat arrays.
HEIGHT, WIDTH, INPUTS, ROWS, COLUMNS, CHANNELS, KERNEL, STRIDE, PADDING = range(9)
PATCH_SIZE, NEURONS_AT, WEIGHTS_AT, PATCHES_AT = range(9, 13)

_NEGLIGIBLE = 1e-14  # an error that Adam's epsilon would drown
_LINE = 16  # floats in a cache line; a patch fills whole lines


class Network:
    """Keeps the gains between trials, and the first layer's activity between context steps."""

    def __init__(self, architecture: Architecture, rng: np.random.Generator, device: str):
        self.architecture = architecture
        layers = starting_layers(architecture.backbone, architecture.shape, rng)
        self.plan, (neurons, weights, patches) = _plan(layers, architecture.shape)
        features = len(layers[-1].bias)
        self.weights = {"backbone": aligned_zeros(weights), "readout": linear(features, 2, rng)}
        self.patches, positions = aligned_zeros(patches), []
        for row, layer in zip(self.plan, layers, strict=True):
            fan_in = layer.weight[0].size
            _patches(row, self.patches)[:, fan_in] = 1
            positions.append(_matrix(row, np.arange(weights))[:, : fan_in + 1].T.ravel())
        self.stored_order = np.concatenate(positions)
        self.weights["backbone"][self.stored_order] = np.concatenate([*map(_flat, layers)])
        self.context = np.ones(architecture.context_size, np.float32)
        self.gains = aligned_zeros(neurons)
        self.gains += 1
        if architecture.context_size:
            attention = linear(architecture.context_size, neurons, rng)
            self.gains += attention.sum(axis=0)  # the context starts at 1
            # A spare line keeps rows of 2^n entries from competing for one place in the cache.
            self.weights["attention"] = aligned_zeros(len(attention), neurons + _LINE)
            self.weights["attention"][:, :neurons] = attention
        self.moments = {
            part: aligned_zeros(2, *self.weights[part].shape) for part in architecture.trained
        }
        self.context_moments = aligned_zeros(2, architecture.context_size)
        self.context_steps, self.weight_steps = np.array(0), np.array(0)

        self.pooled = aligned_zeros(features)
        self.hidden, self.gated, self.d_activity, self.d_gains = (
            aligned_zeros(neurons) for _ in range(4)
        )
        # Under layer normalisation, each neuron's input to its ReLU and each layer's 1 / SD.
        self.norms = (
            aligned_zeros(neurons if architecture.layer_norm else 0),
            aligned_zeros(len(layers)),
        )
        self.d_readout = np.zeros_like(self.weights["readout"])
        self.sums = aligned_zeros(2, self.plan[:, PATCH_SIZE].max())
        self.active = np.zeros(neurons, np.uint32)
        self.no_moments = aligned_zeros(2, 0)
        self.valid_layers = 0
        self.value = 0.0

    def see(self, image: Array) -> None:
        unroll(self.plan[0], image.ravel(), self.patches)
        self.valid_layers = 0

    def respond(self) -> float:
        self.value = forward(
            self.plan,
            self.valid_layers,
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

    def inner_loop(self, label: int, limit: int, always: bool) -> tuple[int, float]:
        step = self._step_context if len(self.context) else self.step_weights
        sign, steps = 2 * label - 1, 0
        while steps < limit and (always or sign * self.value <= 0):
            step(label)
            self.respond()
            steps += 1
        return steps, self.value

    def _step_context(self, label: int) -> None:
        self._backward(label, self.no_moments)
        self.context_steps += 1
        adam_context(
            self.weights["attention"],
            self.context_moments,
            self.context,
            self.d_gains,
            self.gains,
            self.architecture.context_rate,
            self.architecture.context_decay,
            int(self.context_steps),
        )

    def step_weights(self, label: int) -> None:
        self.weight_steps += 1
        self._backward(label, self.moments.get("backbone", self.no_moments))
        rate, step = self.architecture.learning_rate, int(self.weight_steps)
        if "attention" in self.moments:
            weights, moments = self.weights["attention"], self.moments["attention"]
            adam_attention(weights, moments, self.context, self.d_gains, self.gains, rate, step)
        if "readout" in self.moments:
            weights, moments = self.weights["readout"], self.moments["readout"]
            adam_all(weights.ravel(), moments.reshape(2, -1), self.d_readout.ravel(), rate, step)
        self.valid_layers = 0

    def state(self) -> Tensors:
        return {name: held[self._stored(name)].copy() for name, held in self._changing().items()}

    def restore(self, state: Tensors) -> None:
        for name, held in self._changing().items():
            held[self._stored(name)] = state[name]

    def _stored(self, name: str) -> Any:
        """Return the index that gives a tensor as a checkpoint holds it, with no padding."""
        if name.startswith("attention"):
            return ..., slice(len(self.gains))
        return (..., self.stored_order) if name.startswith("backbone") else ...

    def _changing(self) -> Tensors:
        # The gains too: summed afresh, they would round differently from an unbroken session's.
        names = ("context", "context_moments", "context_steps", "weight_steps", "gains")
        tensors = {name: getattr(self, name) for name in names}
        for part, moments in self.moments.items():
            tensors |= {part: self.weights[part], f"{part}_moments": moments}
        return tensors

    def _backward(self, label: int, backbone_moments: Array) -> None:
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
            self.sums,
            self.active,
            self.d_activity,
            self.d_gains,
            self.d_readout,
            backbone_moments,
            self.architecture.learning_rate,
            int(self.weight_steps),
        )


def _plan(layers: Sequence[Layer], shape: tuple[int, ...]) -> tuple[Array, list[int]]:
    """Return the kernels' table of layers, and the total neurons, weights and patch entries."""
    shapes, rows, starts = map_shapes(layers, shape), [], np.zeros(3, int)
    for layer, below, above in zip(layers, shapes, shapes[1:], strict=False):
        size = _LINE * math.ceil((layer.weight[0].size + 1) / _LINE)
        geometry = layer.weight.shape[2], layer.stride, layer.padding
        rows.append([*below, *above, *geometry, size, *starts])
        places, channels = above[0] * above[1], above[2]
        starts = starts + np.array([places * channels, channels * size, places * size])
    return np.array(rows, np.int64), starts.tolist()


def _flat(layer: Layer) -> Array:
    """Return a layer as a checkpoint holds it: a row for each input, then the bias."""
    return np.concatenate([layer.weight.transpose(2, 3, 1, 0).ravel(), layer.bias])


@kernel
def unroll(layer: Array, source: Array, patches: Array) -> None:
    """Copy the map below a layer into the layer's patches."""
    unrolled = _patches(layer, patches)
    for place in range(len(unrolled)):
        _exchange(layer, place, source, unrolled[place], False)


@kernel
def forward(
    plan: Array,
    first: int,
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
    for number in range(len(plan)):
        layer = plan[number]
        h, a, gain = _map(layer, hidden), _map(layer, gated), _map(layer, gains)
        if number >= first:
            _multiply(_patches(layer, patches), _matrix(layer, weights), a)
            if len(normed):
                scales[number] = _normalise(a, _map(layer, normed))
            for neuron in range(len(h)):  # in place, this would need masked stores, which are slow
                h[neuron] = np.float32(0) if a[neuron] < 0 else a[neuron]
        for neuron in range(len(h)):
            a[neuron] = gain[neuron] * h[neuron]
        if number + 1 < len(plan):
            unroll(plan[number + 1], a, patches)
    places = len(a) // len(pooled)
    _clear(pooled)
    for place in range(places):
        top = a[place * len(pooled) :]
        for channel in range(len(pooled)):
            pooled[channel] += top[channel]
    value = readout[-1, 1] - readout[-1, 0]
    for channel in range(len(pooled)):
        pooled[channel] /= places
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
    sums: Array,
    active: Array,
    d_activity: Array,
    d_gains: Array,
    d_readout: Array,
    moments: Array,
    rate: float,
    step: int,
) -> None:
    """Fill in the gradients of the cross-entropy for the gains and the readout.

    If the backbone has `moments`, it takes Adam's step on the way, a row of weights at a time.
    """
    wrong = sigmoid(-margin)
    error = 0.0 if wrong < _NEGLIGIBLE else (1 - 2 * label) * wrong
    for channel in range(len(readout)):
        d_readout[channel, 1] = error * (pooled[channel] if channel < len(pooled) else 1.0)
        d_readout[channel, 0] = -d_readout[channel, 1]
    d = _map(plan[-1], d_activity)
    places = len(d) // len(pooled)
    share = np.float32(error / places)
    for place in range(places):
        top = d[place * len(pooled) :]
        for channel in range(len(pooled)):
            top[channel] = share * (readout[channel, 1] - readout[channel, 0])
    for number in range(len(plan) - 1, -1, -1):
        layer = plan[number]
        d, d_gain = _map(layer, d_activity), _map(layer, d_gains)
        h, gain = _map(layer, hidden), _map(layer, gains)
        for neuron in range(len(d)):
            d_gain[neuron] = d[neuron] * h[neuron]
            d[neuron] *= gain[neuron] * np.float32(h[neuron] > 0)
        if len(normed):
            _back_through_norm(d, _map(layer, normed), scales[number])
        matrix, unrolled = _matrix(layer, weights), _patches(layer, patches)
        places, channels = len(unrolled), len(matrix)
        if number:
            below = _map(plan[number - 1], d_activity)
            _clear(below)
            size = layer[KERNEL] * layer[KERNEL] * layer[INPUTS]
            for place in range(places):
                if place % 2 == 0:
                    one, two = d[place * channels :], d[min(place + 1, places - 1) * channels :]
                    _sum_rows(one, two, 1, matrix, size, sums, active)
                _exchange(layer, place, below, sums[place % 2], True)
        if moments.size:
            means, squares = _matrix(layer, moments[0]), _matrix(layer, moments[1])
            factors = adam_factors(rate, step, np.float32)
            for row in range(channels):
                if row % 2 == 0:
                    one, two = d[row:], d[min(row + 1, channels - 1) :]
                    _sum_rows(one, two, channels, unrolled, layer[PATCH_SIZE], sums, active)
                _adam_row(matrix[row], means[row], squares[row], sums[row % 2], factors)


@kernel
def adam_all(values: Array, moments: Array, gradient: Array, rate: float, step: int) -> None:
    """Take Adam's `step`-th step on a flat array, whose two moments are the rows of `moments`."""
    _adam_row(values, moments[0], moments[1], gradient, adam_factors(rate, step, np.float32))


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
    for i in range(len(gains)):
        gains[i] = 1
    for row in range(len(attention)):
        c = context[row] if row < len(context) else np.float32(1)
        w, m, v = attention[row], moments[0, row], moments[1, row]
        for i in range(len(gains)):
            change, m[i], v[i] = adam(c * d_gains[i], m[i], v[i], factors)
            w[i] = weight = w[i] - change
            gains[i] += c * weight


@kernel
def adam_context(
    attention: Array,
    moments: Array,
    context: Array,
    d_gains: Array,
    gains: Array,
    rate: float,
    decay: float,
    step: int,
) -> None:
    """Take Adam's step on the context, and sum the new gains.

    An entry needs only its own row of the attention, which is read twice while it is in the cache.
    """
    factors, slopes = adam_factors(rate, step, np.float32), np.empty(4, np.float32)
    for i in range(len(gains)):
        gains[i] = np.float32(1) + attention[-1, i]
    for start in range(0, len(context), 4):
        entries = context[start : start + 4]
        rows, last = attention[start : start + len(entries)], len(entries) - 1
        _multiply(rows, d_gains.reshape(1, -1), slopes)
        for i in range(len(entries)):
            slopes[i] += np.float32(decay) * entries[i]
        _adam_row(entries, moments[0][start:], moments[1][start:], slopes, factors)
        b, c, d = min(1, last), min(2, last), min(3, last)  # a repeated row gets no share
        w, x = entries[0], entries[b] * np.float32(b > 0)
        y, z = entries[c] * np.float32(c > b), entries[d] * np.float32(d > c)
        for i in range(len(gains)):
            gains[i] += w * rows[0, i] + x * rows[b, i] + y * rows[c, i] + z * rows[d, i]


@subroutine
def _adam_row(values: Array, m: Array, v: Array, gradient: Array, factors: Any) -> None:
    for i in range(len(values)):
        change, m[i], v[i] = adam(gradient[i], m[i], v[i], factors)
        values[i] -= change


@subroutine
def _multiply(patches: Array, matrix: Array, out: Array) -> None:
    """Put `patches @ matrix.T` in `out`, flat. At these sizes, BLAS is slowed by its copies.

    Four places and two channels share their loads. At an edge, the last one is repeated.
    """
    last_place, last_channel = len(patches) - 1, len(matrix) - 1
    drive = _block(out, 0, len(patches), len(matrix))
    for p in range(0, len(patches), 4):
        q, r, s = min(p + 1, last_place), min(p + 2, last_place), min(p + 3, last_place)
        for a in range(0, len(matrix), 2):
            b = min(a + 1, last_channel)
            pa = qa = ra = sa = pb = qb = rb = sb = np.float32(0)
            for i in range(matrix.shape[1]):
                pa, pb = pa + patches[p, i] * matrix[a, i], pb + patches[p, i] * matrix[b, i]
                qa, qb = qa + patches[q, i] * matrix[a, i], qb + patches[q, i] * matrix[b, i]
                ra, rb = ra + patches[r, i] * matrix[a, i], rb + patches[r, i] * matrix[b, i]
                sa, sb = sa + patches[s, i] * matrix[a, i], sb + patches[s, i] * matrix[b, i]
            drive[p, a], drive[q, a], drive[r, a], drive[s, a] = pa, qa, ra, sa
            drive[p, b], drive[q, b], drive[r, b], drive[s, b] = pb, qb, rb, sb


@subroutine
def _sum_rows(
    one: Array, two: Array, stride: int, matrix: Array, size: int, sums: Array, active: Array
) -> None:
    """Put `one[::stride] @ matrix` and `two[::stride] @ matrix` in `sums`, up to column `size`.

    The two sums share their loads. Behind a ReLU many rows have no share in either, and `active`
    is room for the numbers of the others.
    """
    first, second, count = sums[0], sums[1], 0
    for i in range(size):
        first[i] = second[i] = 0
    for row in range(len(matrix)):
        at = np.uint64(row * stride)
        active[np.uint64(count)] = row
        count += (one[at] != 0) | (two[at] != 0)
    for start in range(0, count, 4):
        a, p, w = _pick(one, two, stride, active, start, count)
        b, q, x = _pick(one, two, stride, active, start + 1, count)
        c, r, y = _pick(one, two, stride, active, start + 2, count)
        d, s, z = _pick(one, two, stride, active, start + 3, count)
        for i in range(size):
            e, f, g, h = matrix[a, i], matrix[b, i], matrix[c, i], matrix[d, i]
            first[i] += p * e + q * f + r * g + s * h
            second[i] += w * e + x * f + y * g + z * h


@subroutine
def _pick(one: Array, two: Array, stride: int, active: Array, at: int, count: int) -> tuple:
    """Return an active row and its two shares; past the last, that row again with none."""
    row, used = active[np.uint64(min(at, count - 1))], np.float32(at < count)
    return row, one[np.uint64(row * stride)] * used, two[np.uint64(row * stride)] * used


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
def _exchange(layer: Array, place: int, source: Array, patch: Array, reverse: bool) -> None:
    """Copy a place's inputs from a map to its patch; in `reverse`, add the patch to the map."""
    side, depth, width = layer[KERNEL], layer[INPUTS], layer[WIDTH]
    top = place // layer[COLUMNS] * layer[STRIDE] - layer[PADDING]
    left = place % layer[COLUMNS] * layer[STRIDE] - layer[PADDING]
    start = max(0, -left)
    run = (min(side, width - left) - start) * depth
    for y in range(max(0, -top), min(side, layer[HEIGHT] - top)):
        # Unsigned indices need no check for negative ones, so these loops vectorise.
        at = np.uint64(((top + y) * width + left + start) * depth)
        to = np.uint64((y * side + start) * depth)
        if reverse:
            for i in range(run):
                source[at + np.uint64(i)] += patch[to + np.uint64(i)]
        else:
            for i in range(run):
                patch[to + np.uint64(i)] = source[at + np.uint64(i)]


@subroutine
def _clear(values: Array) -> None:
    for i in range(len(values)):  # assigning to a slice is slow to compile
        values[i] = 0


@subroutine
def _map(layer: Array, flat: Array) -> Array:
    start = layer[NEURONS_AT]
    return flat[start : start + layer[ROWS] * layer[COLUMNS] * layer[CHANNELS]]


@subroutine
def _patches(layer: Array, flat: Array) -> Array:
    return _block(flat, layer[PATCHES_AT], layer[ROWS] * layer[COLUMNS], layer[PATCH_SIZE])


@subroutine
def _matrix(layer: Array, flat: Array) -> Array:
    return _block(flat, layer[WEIGHTS_AT], layer[CHANNELS], layer[PATCH_SIZE])


@subroutine
def _block(flat: Array, start: int, rows: int, columns: int) -> Array:
    return flat[start : start + rows * columns].reshape(rows, columns)
