"""The network of `network.py` in Numba, with a hand-written backward pass.

All parameters lie in one flat array. A layer's block has one column a unit, and as rows its
weights, its bias and, in a hidden layer, the gain and shift of its batch norm.
"""

from collections.abc import Sequence
from functools import lru_cache, partial
from itertools import pairwise

import numpy as np

from mnemogym.agents.sparsity.config import SparsityConfig
from mnemogym.agents.sparsity.training import EMBEDDING_LAYER, INITIAL_BIAS, Epoch, Response
from mnemogym.interface import Array
from mnemogym.jit import adam, adam_factors, aligned_zeros, exp, kernel, subroutine

f32 = np.float32
_HIDDEN = 5  # layers
_LINE = 16  # floats in a cache line
_NORM_EPSILON, _NORM_MOMENTUM = f32(1e-5), f32(0.1)
# Under L2 an unused parameter decays towards denormal numbers, which are 100 times slower.
_LEAST_PARAMETER, _LEAST_GRADIENT = f32(1e-10), f32(1e-15)


class Network:
    def __init__(self, config: SparsityConfig, weights: Sequence[Array], device: str):
        blocks = [
            np.vstack([weight, np.outer((INITIAL_BIAS, 1, 0), np.ones(weight.shape[1]))])
            for weight in weights
        ]
        blocks[-1] = blocks[-1][:-2]
        self.config = config
        self.widths = np.array([len(weights[0]), *(weight.shape[1] for weight in weights)])
        self.starts = np.cumsum([0, *(_whole_lines(block.size) for block in blocks)])
        self.units = np.cumsum([0, *self.widths[1:-1]])  # where each hidden layer's units begin
        self.state = aligned_zeros(3, self.starts[-1])  # parameters and Adam's two moments
        for view, block in zip(self.blocks(), blocks, strict=True):
            view[:] = block
        self.running = np.outer((0, 1), np.ones(self.units[-1])).astype(f32)  # mean, variance
        self.updates = 0
        self._scratch = lru_cache(1)(partial(_scratch, self.widths, self.starts))

    def restart(self) -> None:
        self.state[1:] = self.updates = 0

    def train(self, epoch: Epoch, kept: Array, rate: float) -> tuple[float, float]:
        config = self.config
        result = _train(
            (self.state, self.running, self.widths, self.starts, self.units),
            (epoch.inputs, epoch.targets, epoch.bounds, epoch.reconstruct),
            kept,
            f32(1 / (1 - config.dropout)),
            (rate, config.weight_decay, config.penalty, config.alpha),
            self.updates,
            self._scratch(len(epoch.inputs) if epoch.reconstruct else config.batch_size + 1),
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
            _matrix(self.state[0], self.starts[layer], n_in + (3 if layer < _HIDDEN else 1), n_out)
            for layer, (n_in, n_out) in enumerate(pairwise(self.widths))
        ]


def _scratch(widths: Array, starts: Array, pairs: int) -> tuple[Array, ...]:
    """Return the room that `_train` needs for batches of up to so many pairs."""
    most, units, widest = _whole_lines(pairs), widths[1:-1].sum(), widths.max()
    sizes = [most * units] * 2 + [most * widest] * 2 + [np.diff(starts).max() + 3 * widest]
    return tuple(aligned_zeros(size) for size in (*sizes, units, widest))


def _whole_lines(size: int) -> int:
    return -(-size // _LINE) * _LINE


@subroutine
def _matrix(flat: Array, start: int, rows: int, columns: int) -> Array:
    return flat[start : start + rows * columns].reshape(rows, columns)


@kernel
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
    state, running, widths, starts, units = network
    inputs, targets, bounds, reconstruct = epoch
    theta = state[0]
    normed, active, errors, spare, gradients, scales, mean = scratch
    most = len(normed) // units[-1]  # pairs
    loss, right = 0.0, 0

    for batch in range(len(bounds) - 1):
        first, size = bounds[batch], bounds[batch + 1] - bounds[batch]
        for layer in range(_HIDDEN + 1):
            n_in, n_out, unit = widths[layer], widths[layer + 1], units[layer]
            weights = _matrix(theta, starts[layer], n_in, n_out)
            hidden = layer < _HIDDEN
            x = _matrix(normed if hidden else errors, most * unit * hidden, size, n_out)
            if layer:
                np.dot(_matrix(active, most * units[layer - 1], size, n_in), weights, x)
            else:  # a one-hot input picks a row
                for i in range(size):
                    item = inputs[first + i]
                    for j in range(n_out):
                        x[i, j] = weights[item, j]
            rest = _matrix(theta, starts[layer] + n_in * n_out, 3 if hidden else 1, n_out)
            if hidden:
                y = _matrix(active, most * unit, size, n_out)
                scale = scales[unit : unit + n_out]
                _measure(x, rest[0], mean, scale, running, unit)
                _activate(x, y, mean, scale, rest, kept, first, unit, boost)
            else:
                batch_loss, batch_right = _score(x, rest[0], targets[first:], reconstruct)
                loss += batch_loss
                right += batch_right

        for layer in range(_HIDDEN, -1, -1):
            n_in, n_out, unit = widths[layer], widths[layer + 1], units[layer]
            start = starts[layer]
            stop = start + (n_in + (3 if layer < _HIDDEN else 1)) * n_out
            error = _matrix(errors, 0, size, n_out)
            by_weight = _matrix(gradients, 0, n_in, n_out)
            by_rest = _matrix(gradients, n_in * n_out, 3, n_out)
            gradients[n_in * n_out if layer else 0 : (n_in + 3) * n_out][:] = 0
            if layer < _HIDDEN:
                x = _matrix(normed, most * unit, size, n_out)
                y = _matrix(active, most * unit, size, n_out)
                gain = theta[stop - 2 * n_out : stop - n_out]
                _unwind(error, x, y, gain, scales[unit : unit + n_out], boost, by_rest)
            else:  # only this bias has a gradient, as a batch norm subtracts the others
                for i in range(size):
                    for j in range(n_out):
                        by_rest[0, j] += error[i, j]
            if layer:
                np.dot(_matrix(active, most * units[layer - 1], size, n_in).T, error, by_weight)
                weights = _matrix(theta, start, n_in, n_out)
                np.dot(error, weights.T, _matrix(spare, 0, size, n_in))
                errors, spare = spare, errors
            else:
                for i in range(size):
                    item = inputs[first + i]
                    for j in range(n_out):
                        by_weight[item, j] += error[i, j]
            # Updating layer by layer finds the gradients still in the cache.
            loss += _update(state, start, stop, gradients, optimiser, updates + batch + 1)
    return loss, right / len(inputs)


@subroutine
def _measure(x: Array, bias: Array, mean: Array, scale: Array, running: Array, unit: int) -> None:
    """Find each unit's mean and 1/SD over a batch, and move the running statistics."""
    size, width = x.shape
    share = f32(1 / size)
    for j in range(width):
        mean[j] = scale[j] = 0
    for i in range(size):
        for j in range(width):
            mean[j] += x[i, j] * share
    for i in range(size):
        for j in range(width):
            scale[j] += (x[i, j] - mean[j]) * (x[i, j] - mean[j])
    means, variances, unbiased = running[0, unit:], running[1, unit:], f32(1 / (size - 1))
    for j in range(width):
        means[j] += _NORM_MOMENTUM * (_flush(mean[j] + bias[j] - means[j], _LEAST_GRADIENT))
        variances[j] += _NORM_MOMENTUM * _flush(scale[j] * unbiased - variances[j], _LEAST_GRADIENT)
        scale[j] = f32(1) / np.sqrt(scale[j] * share + _NORM_EPSILON)


@subroutine
def _activate(
    x: Array, y: Array, mean: Array, scale: Array, rest: Array, kept: Array, first: int, unit: int,
    boost: float,
) -> None:  # fmt: skip
    """Normalise `x` in place, and put the activity after ReLU and dropout in `y`."""
    for i in range(len(x)):
        keep = kept[first + i, unit:]
        for j in range(x.shape[1]):
            normed = (x[i, j] - mean[j]) * scale[j]
            x[i, j] = normed
            activity = (normed * rest[1, j] + rest[2, j]) * boost
            y[i, j] = activity if (activity > _LEAST_PARAMETER) & keep[j] else f32(0)


@subroutine
def _score(x: Array, bias: Array, targets: Array, reconstruct: bool) -> tuple[float, int]:
    """Replace the outputs by the loss's gradient. Return the loss and the number right."""
    size, width = x.shape
    loss, right = f32(0), 0
    for i in range(size):
        top, best = f32(-np.inf), 0
        for j in range(width):
            x[i, j] += bias[j]
            if x[i, j] > top:
                top, best = x[i, j], j
        right += targets[i, best] > 0.5
        if reconstruct:
            for j in range(width):
                miss = x[i, j] - targets[i, j]
                loss += miss * miss / f32(width)
                x[i, j] = miss * f32(2 / (size * width))
            continue
        total = f32(0)
        for j in range(width):
            loss -= targets[i, j] * (x[i, j] - top)
            x[i, j] = exp(max(x[i, j] - top, -700.0))
            total += x[i, j]
        loss += np.log(total)
        for j in range(width):
            x[i, j] = (x[i, j] / total - targets[i, j]) * f32(1 / size)
    return loss / size, right


@subroutine
def _unwind(
    error: Array, x: Array, y: Array, gain: Array, scale: Array, boost: float, by_rest: Array
) -> None:
    """Take the error back through dropout, ReLU and batch norm, in place."""
    size, width = error.shape
    by_gain, by_shift, share = by_rest[1], by_rest[2], f32(1 / size)
    for i in range(size):
        for j in range(width):
            error[i, j] *= boost if y[i, j] > 0 else f32(0)
        for j in range(width):
            by_gain[j] += error[i, j] * x[i, j]
            by_shift[j] += error[i, j]
    for i in range(size):
        for j in range(width):
            centred = error[i, j] - (by_shift[j] + x[i, j] * by_gain[j]) * share
            error[i, j] = _flush(centred * gain[j] * scale[j], _LEAST_GRADIENT)


@subroutine
def _update(
    state: Array, start: int, stop: int, gradients: Array, optimiser: tuple, update: int
) -> float:
    """Add the penalty's gradient, and take an AdamW step. Return the penalty before it."""
    rate, weight_decay, penalty, alpha = optimiser
    theta, first, second = state[0, start:stop], state[1, start:stop], state[2, start:stop]
    l1, l2 = f32(penalty * alpha), f32(penalty * (1 - alpha))
    factors = adam_factors(rate, update, np.float32)
    decay, total = f32(1 - rate * weight_decay), f32(0)
    for i in range(len(theta)):
        value = theta[i]
        pull = l1 if value > 0 else -l1 if value < 0 else f32(0)
        total += (pull + l2 * value) * value
        gradient = _flush(gradients[i] + pull + f32(2) * l2 * value, _LEAST_GRADIENT)
        change, first[i], second[i] = adam(gradient, first[i], second[i], factors)
        theta[i] = _flush(value * decay - change, _LEAST_PARAMETER)
    return float(total)


@subroutine
def _flush(value: float, least: float) -> float:
    return f32(0) if abs(value) < least else value  # type: ignore[return-value]
