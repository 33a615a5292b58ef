"""The network of `network.py` in Numba, with a hand-written backward pass.

All parameters lie in one flat array. A layer's block has one column a unit, and as rows its
weights, its bias and, in a hidden layer, the gain and shift of its batch norm.
"""

from collections.abc import Sequence
from itertools import pairwise
from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

from mnemogym.agents.sparsity.config import SparsityConfig
from mnemogym.agents.sparsity.training import EMBEDDING_LAYER, INITIAL_BIAS, Epoch, Response
from mnemogym.interface import Array
from mnemogym.jit import kernel

f32 = np.float32
_HIDDEN = 5  # layers
_LINE = 16  # floats in a cache line
_TILE_ROWS, _TILE_COLUMNS = 8, 32  # half of the registers, with AVX-512
_NORM_EPSILON, _NORM_MOMENTUM = f32(1e-5), f32(0.1)
_BETA_1, _BETA_2, _ADAM_EPSILON = 0.9, 0.999, 1e-8
# Under L2 an unused parameter decays towards denormal numbers, which are 100 times slower.
_LEAST_PARAMETER, _LEAST_GRADIENT = f32(1e-10), f32(1e-15)


class KernelNetwork:
    """The `Network` that sweeps run."""

    def __init__(self, config: SparsityConfig, weights: Sequence[Array]):
        blocks = [
            np.vstack([weight, np.outer((INITIAL_BIAS, 1, 0), np.ones(weight.shape[1]))])
            for weight in weights
        ]
        blocks[-1] = blocks[-1][:-2]
        self.config = config
        self.widths = np.array([len(weights[0]), *(weight.shape[1] for weight in weights)])
        self.starts = np.cumsum([0, *(_whole_lines(block.size) for block in blocks)])
        self.units = np.cumsum([0, *self.widths[1:-1]])  # where each hidden layer's units begin
        self.state = _zeros(3, self.starts[-1])  # parameters and Adam's two moments
        for view, block in zip(self.blocks(), blocks, strict=True):
            view[:] = block
        self.running = np.outer((0, 1), np.ones(self.units[-1])).astype(f32)  # mean, variance
        self.updates = 0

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
        )
        self.updates += len(epoch.bounds) - 1
        return result

    def respond(self) -> Response:
        return _respond(self.state[0], self.running, self.widths, self.starts, self.units)

    def blocks(self) -> list[Array]:
        """Return a view of each layer's parameters."""
        return [
            _matrix(self.state[0], self.starts[layer], n_in + (3 if layer < _HIDDEN else 1), n_out)
            for layer, (n_in, n_out) in enumerate(pairwise(self.widths))
        ]


@kernel
def _whole_lines(size: int) -> int:
    return -(-size // _LINE) * _LINE


@kernel
def _zeros(rows: int, columns: int) -> Array:
    """Return rows that begin on a cache line, with room after them for `_tile` to read."""
    flat = np.zeros(rows * _whole_lines(columns) + _LINE + _TILE_COLUMNS, f32)
    return _matrix(flat, -(np.int64(flat.ctypes.data) // 4) % _LINE, rows, _whole_lines(columns))


@intrinsic
def _tile(typing: Any, left: Any, right: Any, product: Any, row: Any, column: Any) -> Any:
    """Fill the tile of `left @ right` that begins at (row, column), summing in registers.

    On products this small, BLAS spends most of its time on calls and on packing its operands.
    Whole vectors are read from `right`, so it must come from `_zeros`. `left` may be transposed.
    """

    def generate(context: Any, code: ir.IRBuilder, signature: Any, arguments: Any) -> None:
        def vector_at(matrix: int, i: ir.Value, j: ir.Value) -> ir.Value:
            return code.bitcast(address(matrix, i, j), vector.as_pointer())

        def address(matrix: int, i: ir.Value, j: ir.Value) -> ir.Value:
            kind = signature.args[matrix]
            return cgutils.get_item_pointer(context, code, kind, arrays[matrix], [i, j])

        def spread(value: ir.Value) -> ir.Value:
            lanes = code.insert_element(ir.VectorType(value.type, width)(None), value, int32(0))
            return code.shuffle_vector(lanes, lanes, ir.VectorType(int32, width)(None))

        width, int32, (row, column) = _TILE_COLUMNS, ir.IntType(32), arguments[3:]
        vector = ir.VectorType(ir.FloatType(), width)
        arrays = [
            context.make_array(signature.args[i])(context, code, arguments[i]) for i in range(3)
        ]
        height, depth = cgutils.unpack_tuple(code, arrays[0].shape)
        # Past the last row, the tile repeats its first; past the last column, it stores nothing.
        rows = [code.add(row, row.type(i)) for i in range(_TILE_ROWS)]
        rows = [code.select(code.icmp_signed("<", i, height), i, row) for i in rows]
        remaining = code.trunc(code.sub(code.extract_value(arrays[2].shape, 1), column), int32)
        inside = code.icmp_signed(
            "<", ir.VectorType(int32, width)([*range(width)]), spread(remaining)
        )
        sums = [cgutils.alloca_once_value(code, vector(None)) for _ in rows]
        with cgutils.for_range(code, depth) as loop:
            values = code.load(vector_at(1, loop.index, column), align=4)
            for i, total in zip(rows, sums, strict=True):
                term = code.fmul(
                    spread(code.load(address(0, i, loop.index))), values, flags=["contract"]
                )
                code.store(code.fadd(code.load(total), term, flags=["contract"]), total)
        kind = ir.FunctionType(ir.VoidType(), [vector, vector.as_pointer(), int32, inside.type])
        store = cgutils.get_or_insert_function(
            code.module, kind, f"llvm.masked.store.v{width}f32.p0"
        )
        for i, total in zip(rows, sums, strict=True):
            code.call(store, [code.load(total), vector_at(2, i, column), int32(4), inside])

    return types.void(left, right, product, types.intp, types.intp), generate


@kernel
def _multiply(left: Array, right: Array, product: Array) -> None:
    for column in range(0, right.shape[1], _TILE_COLUMNS):
        for row in range(0, len(left), _TILE_ROWS):
            _tile(left, right, product, row, column)  # type: ignore[call-arg]


@kernel
def _transpose(matrix: Array, flat: Array) -> Array:
    turned = _matrix(flat, 0, matrix.shape[1], matrix.shape[0])
    for j in range(matrix.shape[1]):
        for i in range(matrix.shape[0]):
            turned[j, i] = matrix[i, j]
    return turned


@kernel
def _matrix(flat: Array, start: int, rows: int, columns: int) -> Array:
    return flat[start : start + rows * columns].reshape(rows, columns)


@kernel
def _train(
    network: tuple, epoch: tuple, kept: Array, boost: float, optimiser: tuple, updates: int
) -> tuple[float, float]:
    """Make one update for each batch. Return the summed loss and the share of right outputs."""
    state, running, widths, starts, units = network
    inputs, targets, bounds, reconstruct = epoch
    theta = state[0]
    most = 0
    for batch in range(len(bounds) - 1):
        most = max(most, bounds[batch + 1] - bounds[batch])
    widest = widths.max()
    most = _whole_lines(most)
    normed, active = _zeros(1, most * units[-1])[0], _zeros(1, most * units[-1])[0]
    scales, mean = np.empty(units[-1], f32), np.empty(widest, f32)
    errors, spare = _zeros(1, most * widest)[0], _zeros(1, most * widest)[0]
    turned = _zeros(1, 2 * most * widest)[0]
    gradients = _zeros(1, np.diff(starts).max() + 3 * widest)[0]
    loss, right = 0.0, 0

    for batch in range(len(bounds) - 1):
        first, size = bounds[batch], bounds[batch + 1] - bounds[batch]
        for layer in range(_HIDDEN + 1):
            n_in, n_out, unit = widths[layer], widths[layer + 1], units[layer]
            weights = _matrix(theta, starts[layer], n_in, n_out)
            hidden = layer < _HIDDEN
            x = _matrix(normed if hidden else errors, most * unit * hidden, size, n_out)
            if layer:
                _multiply(_matrix(active, most * units[layer - 1], size, n_in), weights, x)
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
                _multiply(_matrix(active, most * units[layer - 1], size, n_in).T, error, by_weight)
                weights = _matrix(theta, start, n_in, n_out)
                if weights.size > size * (n_in + n_out):  # transpose whichever is less
                    back = _matrix(errors, 0, n_in, size)
                    _multiply(weights, _transpose(error, spare), back)
                    _transpose(back, spare)
                else:
                    _multiply(error, _transpose(weights, turned), _matrix(spare, 0, size, n_in))
                errors, spare = spare, errors
            else:
                for i in range(size):
                    item = inputs[first + i]
                    for j in range(n_out):
                        by_weight[item, j] += error[i, j]
            # Updating layer by layer finds the gradients still in the cache.
            loss += _update(state, start, stop, gradients, optimiser, updates + batch + 1)
    return loss, right / len(inputs)


@kernel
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


@kernel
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


@kernel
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
            x[i, j] = np.exp(x[i, j] - top)
            total += x[i, j]
        loss += np.log(total)
        for j in range(width):
            x[i, j] = (x[i, j] / total - targets[i, j]) * f32(1 / size)
    return loss / size, right


@kernel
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


@kernel
def _update(
    state: Array, start: int, stop: int, gradients: Array, optimiser: tuple, update: int
) -> float:
    """Add the penalty's gradient, and take an AdamW step. Return the penalty before it."""
    rate, weight_decay, penalty, alpha = optimiser
    theta, first, second = state[0, start:stop], state[1, start:stop], state[2, start:stop]
    l1, l2 = f32(penalty * alpha), f32(penalty * (1 - alpha))
    root = np.sqrt(1 - _BETA_2**update)
    stride, epsilon = f32(rate * root / (1 - _BETA_1**update)), f32(_ADAM_EPSILON * root)
    decay, total = f32(1 - rate * weight_decay), f32(0)
    for i in range(len(theta)):
        value = theta[i]
        pull = l1 if value > 0 else -l1 if value < 0 else f32(0)
        total += (pull + l2 * value) * value
        gradient = _flush(gradients[i] + pull + f32(2) * l2 * value, _LEAST_GRADIENT)
        m = _flush(f32(_BETA_1) * first[i] + f32(1 - _BETA_1) * gradient, _LEAST_GRADIENT)
        v = f32(_BETA_2) * second[i] + f32(1 - _BETA_2) * gradient * gradient
        first[i], second[i] = m, v
        theta[i] = _flush(value * decay - stride * m / (np.sqrt(v) + epsilon), _LEAST_PARAMETER)
    return float(total)


@kernel
def _flush(value: float, least: float) -> float:
    return f32(0) if abs(value) < least else value  # type: ignore[return-value]


@kernel
def _respond(
    theta: Array, running: Array, widths: Array, starts: Array, units: Array
) -> tuple[Array, Array]:
    """Return every item's embedding and output, with running statistics and no dropout."""
    embedding = x = _matrix(theta, 0, widths[0], widths[1]).copy()
    for layer in range(_HIDDEN + 1):
        n_in, n_out, unit = widths[layer], widths[layer + 1], units[layer]
        if layer:
            below, x = x, np.empty((len(x), n_out), f32)
            _multiply(below, _matrix(theta, starts[layer], n_in, n_out), x)
        rest = theta[starts[layer] + n_in * n_out :]
        for j in range(n_out):
            slope, offset = f32(1), rest[j]
            if layer < _HIDDEN:
                slope = rest[n_out + j] / np.sqrt(running[1, unit + j] + _NORM_EPSILON)
                offset = (rest[j] - running[0, unit + j]) * slope + rest[2 * n_out + j]
            for i in range(len(x)):
                value = x[i, j] * slope + offset
                x[i, j] = f32(0) if layer < _HIDDEN and value < 0 else value
        if layer == EMBEDDING_LAYER:
            embedding = x
    return embedding, x
