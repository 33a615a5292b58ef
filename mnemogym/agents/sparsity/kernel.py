"""The network of `network.py` in Numba, with a hand-written backward pass.

A layer's block has one column a unit, and as rows its weights, its bias and, in a hidden layer,
the gain and shift of its batch norm. Columns of zeros pad it to whole vectors. For any one pair,
ReLU and dropout silence about 70% of the hidden units, so both passes work from lists of the rest.
"""

from collections.abc import Sequence
from itertools import pairwise
from typing import Any

import numpy as np

from mnemogym.agents.sparsity.config import (
    EMBEDDING_LAYER,
    INITIAL_BIAS,
    Epoch,
    Response,
    SparsityConfig,
)
from mnemogym.interface import Array
from mnemogym.jit import adam, adam_factors, aligned_zeros, exp, in_place_kernel, subroutine

f32 = np.float32
_HIDDEN = 5  # layers
_VECTOR, _LINE = 8, 16  # floats in a register, and in a cache line
_AT_ONCE = 2048  # gradients that are found and then applied, while they are still in the cache
_NORM_EPSILON, _NORM_MOMENTUM = f32(1e-5), f32(0.1)
# Under L2 an unused parameter decays towards denormal numbers, which are 100 times slower.
_LEAST_PARAMETER, _LEAST_GRADIENT = f32(1e-10), f32(1e-15)


class Network:
    def __init__(self, config: SparsityConfig, weights: Sequence[Array], device: str):
        self.config = config
        self.widths = np.array([len(weights[0]), *(weight.shape[1] for weight in weights)])
        self.units = np.cumsum([0, *self.widths[1:-1]])  # where each hidden layer's units begin
        heights = self.widths[:-1] + ([3] * _HIDDEN + [1])
        columns = _whole(self.widths[1:], _VECTOR)
        # Each layer's block, and Adam's two moments of it.
        self.layers = tuple(
            aligned_zeros(3, *shape) for shape in zip(heights, columns, strict=True)
        )
        for block, weight in zip(self.blocks(), weights, strict=True):
            block[: len(weight)], block[len(weight)] = weight, INITIAL_BIAS
        for block in self.blocks()[:_HIDDEN]:
            block[-2] = 1
        self.running = np.outer((0, 1), np.ones(self.units[-1])).astype(f32)  # mean, variance
        self.updates = 0
        self._largest_batch = 0

    def restart(self) -> None:
        for layer in self.layers:
            layer[1:] = 0
        self.updates = 0

    def train(self, epoch: Epoch, kept: Array, rate: float) -> tuple[float, float]:
        config, largest = self.config, max(b - a for a, b in pairwise(epoch.bounds.tolist()))
        if largest != self._largest_batch:
            self._largest_batch, self._scratch = largest, _scratch(self.widths, largest)
        result = _train(
            (self.layers, self.running, self.widths, self.units),
            (epoch.inputs, epoch.targets, epoch.bounds, epoch.reconstruct),
            kept,
            f32(1 / (1 - config.dropout)),
            (rate, config.weight_decay, config.penalty, config.alpha),
            self.updates,
            self._scratch,
        )
        self.updates += len(epoch.bounds) - 1
        return result

    def respond(self) -> Response:
        *hidden, last = self.blocks()
        x, activities = None, []
        for block, (start, stop) in zip(hidden, pairwise(self.units), strict=True):
            (bias, gain, shift), (mean, variance) = block[-3:], self.running[:, start:stop]
            slope = gain / np.sqrt(variance + _NORM_EPSILON)
            drive = block[:-3] if x is None else x @ block[:-3]  # a one-hot input picks a row
            x = np.maximum(drive * slope + ((bias - mean) * slope + shift), 0)
            activities.append(x)
        return activities[EMBEDDING_LAYER], x @ last[:-1] + last[-1]

    def blocks(self) -> list[Array]:
        """Return a view of each layer's parameters."""
        return [
            layer[0, :, :width] for layer, width in zip(self.layers, self.widths[1:], strict=True)
        ]


def _scratch(widths: Array, pairs: int) -> tuple:
    """Return the room that `_train` needs for batches of up to so many pairs."""
    columns = _whole(widths[1:], _VECTOR)
    units, widest = widths[1:-1].sum(), columns.max()
    drives = tuple(aligned_zeros(pairs, width) for width in columns)
    rows = max(widths[0], 3), *(np.minimum(_AT_ONCE // columns[1:], widths[1:-1]) + 3)
    gradients = tuple(aligned_zeros(*shape) for shape in zip(rows, columns, strict=True))
    # Each hidden layer's 1/SD, then one layer's activity, slope and mean.
    vectors = aligned_zeros(_HIDDEN + 3, widest + _VECTOR)
    # The last row stays zero, and pads a list. An odd number of lines spreads rows over the cache.
    errors = (aligned_zeros(pairs + 1, _whole(widest, _LINE) | _LINE) for _ in range(2))
    # The units that one pair activates; and by unit, how many pairs did, which, and how strongly.
    active, counts = np.zeros(widest + 3, np.uint32), np.zeros(units, np.uint32)
    by_unit = (np.zeros((units, pairs + 3), dtype) for dtype in (np.uint32, f32))
    return drives, gradients, vectors, *errors, active, counts, *by_unit


def _whole(size: Any, multiple: int) -> Any:
    return -(-size // multiple) * multiple


@in_place_kernel
def _train(
    network: tuple,
    epoch: tuple,
    kept: Array,
    boost: float,
    optimiser: tuple,
    updates: int,
    scratch: tuple,
) -> tuple[float, float]:
    """Make one update for each batch. Return the summed loss and the share of right outputs."""
    layers, running, widths, units = network
    inputs, targets, bounds, reconstruct = epoch
    drives, gradients, vectors, errors, spare, active, counts, pairs, activities = scratch
    mean, slope, activity = vectors[-1], vectors[-2], vectors[-3]
    loss, right = 0.0, 0

    for batch in range(len(bounds) - 1):
        first, size = bounds[batch], bounds[batch + 1] - bounds[batch]
        for unit in range(len(counts)):
            counts[unit] = 0
        x, block = drives[0], layers[0][0]
        for i in range(size):  # a one-hot input picks a row
            row = block[inputs[first + i]]
            for j in range(len(row)):
                x[i, j] = row[j]
        for layer in range(_HIDDEN):
            width, unit, scale = widths[layer + 1], units[layer], vectors[layer]
            bias, gain, shift = block[-3], block[-2], block[-1]
            _centre(x, size, mean, scale)
            _track(running[0, unit:], running[1, unit:], mean, scale, bias, width, size)
            for j in range(width):
                slope[j] = scale[j] * gain[j]
            above, block = drives[layer + 1], layers[layer + 1][0]
            for i in range(size):
                keep = kept[first + i, unit:]
                count = _activate(activity, active, x[i], slope, shift, keep, boost, width)
                _forward(above[i], block, activity, active, count)
                for at in range(count):
                    own = np.uint64(unit + active[at])
                    place = counts[own]
                    pairs[own, place], activities[own, place] = i, activity[active[at]]
                    counts[own] = place + 1
            x = above
        batch_loss, batch_right = _score(
            errors, x, block[-1], targets[first : first + size], reconstruct
        )
        loss += batch_loss
        right += batch_right

        step = _step(optimiser, updates + batch + 1)
        for layer in range(_HIDDEN, -1, -1):
            state, gradient, n_in = layers[layer], gradients[layer], widths[layer]
            block, n_out = state[0], gradient.shape[1]
            if layer:
                for i in range(size):
                    for j in range(drives[layer - 1].shape[1]):
                        spare[i, j] = 0
            if layer < _HIDDEN:
                _unwind(errors, drives[layer], size, block[-2], vectors[layer], boost, gradient)
            else:  # only this bias has a gradient, as a batch norm subtracts the others
                for i in range(size):
                    for j in range(n_out):
                        gradient[0, j] += errors[i, j]
            loss += _update(state, n_in, len(block) - n_in, gradient, step)
            for top in range(0, n_in, len(gradient)):
                rows = min(len(gradient), n_in - top)
                if layer:
                    for k in range(rows):
                        source, own = top + k, units[layer - 1] + top + k
                        listed = pairs[own], activities[own], counts[own]
                        _backward(gradient[k], spare, source, block[source], errors, *listed)
                else:
                    for i in range(size):
                        row = gradient[inputs[first + i]]
                        for j in range(n_out):
                            row[j] += errors[i, j]
                loss += _update(state, top, rows, gradient, step)
            errors, spare = spare, errors
    return loss, right / len(inputs)


@subroutine
def _centre(x: Array, size: int, mean: Array, squares: Array) -> None:
    """Subtract each unit's mean over a batch, and sum the squares of what is left."""
    width = x.shape[1]
    share = f32(1 / size)
    for j in range(width):
        mean[j] = squares[j] = 0
    for i in range(size):
        for j in range(width):
            mean[j] += x[i, j] * share
    for i in range(size):
        for j in range(width):
            x[i, j] = centred = x[i, j] - mean[j]
            squares[j] += centred * centred


@subroutine
def _track(
    means: Array, variances: Array, mean: Array, scale: Array, bias: Array, width: int, size: int
) -> None:
    """Move the running statistics, and turn the sums of squares in `scale` into 1/SD."""
    share, unbiased = f32(1 / size), f32(1 / (size - 1))
    for j in range(width):
        means[j] += _NORM_MOMENTUM * (_flush(mean[j] + bias[j] - means[j], _LEAST_GRADIENT))
        variances[j] += _NORM_MOMENTUM * _flush(scale[j] * unbiased - variances[j], _LEAST_GRADIENT)
        scale[j] = f32(1) / np.sqrt(scale[j] * share + _NORM_EPSILON)


@subroutine
def _activate(
    y: Array, active: Array, x: Array, slope: Array, shift: Array, keep: Array, boost: float,
    width: int,
) -> int:  # fmt: skip
    """Put one pair's activity in `y`. List the active units, and return their number."""
    for j in range(width):
        activity = (x[j] * slope[j] + shift[j]) * boost * f32(keep[j])
        y[j] = activity if activity > _LEAST_PARAMETER else f32(0)
    count, bits = 0, y.view(np.int32)  # which are quicker to test
    for j in range(width):
        active[np.uint64(count)] = j
        count += bits[j] != 0
    y[width] = 0  # a silent unit pads the list
    active[count] = active[count + 1] = active[count + 2] = width
    return count


@subroutine
def _forward(out: Array, weights: Array, y: Array, active: Array, count: int) -> None:
    """out = y @ weights. Four rows a sweep save loads and stores of `out`."""
    for j in range(len(out)):
        out[j] = 0
    for at in range((count + 3) // 4):
        a, b, c, d = active[4 * at], active[4 * at + 1], active[4 * at + 2], active[4 * at + 3]
        p, q, r, s = y[a], y[b], y[c], y[d]
        for j in range(len(out)):
            out[j] += p * weights[a, j] + q * weights[b, j] + r * weights[c, j] + s * weights[d, j]


@subroutine
def _backward(
    by_weight: Array, below: Array, unit: int, weights: Array, errors: Array, pairs: Array,
    y: Array, count: int,
) -> None:  # fmt: skip
    """Find the gradients of a unit's outgoing weights and, in `below`, of its output.

    It was active, at the levels `y`, for the first `count` of `pairs`.
    """
    pairs[count] = pairs[count + 1] = pairs[count + 2] = len(errors) - 1
    k = np.uint64(unit)
    for at in range((count + 3) // 4):
        a, b, c, d = pairs[4 * at], pairs[4 * at + 1], pairs[4 * at + 2], pairs[4 * at + 3]
        p, q, r, s = y[4 * at], y[4 * at + 1], y[4 * at + 2], y[4 * at + 3]
        by_p = by_q = by_r = by_s = f32(0)
        for j in range(len(weights)):
            e, f, g, h, w = errors[a, j], errors[b, j], errors[c, j], errors[d, j], weights[j]
            by_weight[j] += p * e + q * f + r * g + s * h
            by_p, by_q, by_r, by_s = by_p + w * e, by_q + w * f, by_r + w * g, by_s + w * h
        below[a, k], below[b, k], below[c, k], below[d, k] = by_p, by_q, by_r, by_s


@subroutine
def _score(
    errors: Array, x: Array, bias: Array, targets: Array, reconstruct: bool
) -> tuple[float, int]:
    """Set `errors` to the loss's gradient. Return the loss and the number right."""
    size, width = targets.shape
    loss, right = f32(0), 0
    for i in range(size):
        top, best = f32(-np.inf), 0
        for j in range(width):
            x[i, j] += bias[j]
        for j in range(width):
            if x[i, j] > top:
                top, best = x[i, j], j
        right += targets[i, best] > 0.5
        for j in range(width, x.shape[1]):
            errors[i, j] = 0
        if reconstruct:
            for j in range(width):
                miss = x[i, j] - targets[i, j]
                loss += miss * miss / f32(width)
                errors[i, j] = miss * f32(2 / (size * width))
            continue
        total = f32(0)
        for j in range(width):
            loss -= targets[i, j] * (x[i, j] - top)
            errors[i, j] = exp(max(x[i, j] - top, -700.0))
            total += errors[i, j]
        loss += np.log(total)
        for j in range(width):
            errors[i, j] = (errors[i, j] / total - targets[i, j]) * f32(1 / size)
    return loss / size, right


@subroutine
def _unwind(
    error: Array, x: Array, size: int, gain: Array, scale: Array, boost: float, by_rest: Array
) -> None:
    """Take the error, which is zero where a unit was silent, back through batch norm in place."""
    width = x.shape[1]
    by_gain, by_shift, share = by_rest[1], by_rest[2], f32(1 / size)
    for i in range(size):
        for j in range(width):
            by_gain[j] += error[i, j] * x[i, j]
        for j in range(width):
            by_shift[j] += error[i, j] * boost
    for j in range(width):
        by_gain[j] *= boost * scale[j]
    for i in range(size):
        for j in range(width):
            centred = error[i, j] * boost - (by_shift[j] + x[i, j] * scale[j] * by_gain[j]) * share
            error[i, j] = _flush(centred * gain[j] * scale[j], _LEAST_GRADIENT)


@subroutine
def _step(optimiser: tuple, update: int) -> tuple:
    """Return the weights of L1 and L2, what weight decay leaves, and Adam's factors."""
    rate, weight_decay, penalty, alpha = optimiser
    l1, l2 = f32(penalty * alpha), f32(penalty * (1 - alpha))
    return l1, l2, f32(1 - rate * weight_decay), adam_factors(rate, update, np.float32)


@subroutine
def _update(state: Array, top: int, rows: int, gradients: Array, step: tuple) -> float:
    """Add the penalty's gradient to some rows', take an AdamW step, and clear the gradients.

    Return the rows' penalty before the step.
    """
    l1, l2, decay, factors = step
    theta, first, second = state[0, top:].flat, state[1, top:].flat, state[2, top:].flat
    slopes, total = gradients.flat, f32(0)
    for i in range(rows * gradients.shape[1]):
        value = theta[i]
        pull = l1 if value > 0 else -l1 if value < 0 else f32(0)
        total += (pull + l2 * value) * value
        gradient = _flush(slopes[i] + pull + f32(2) * l2 * value, _LEAST_GRADIENT)
        change, first[i], second[i] = adam(gradient, first[i], second[i], factors)
        theta[i], slopes[i] = _flush(value * decay - change, _LEAST_PARAMETER), 0
    return float(total)


@subroutine
def _flush(value: float, least: float) -> float:
    return f32(0) if abs(value) < least else value  # type: ignore[return-value]
