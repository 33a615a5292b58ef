"""The arithmetic of `network.py`, compiled, with backpropagation through time written out."""

import math

import numpy as np

from mnemogym.agents.baselines.lstm.config import Stretch
from mnemogym.interface import Array
from mnemogym.jit import adam, adam_factors, kernel, sigmoid, subroutine, tanh


class Network:
    def __init__(self, layer: Array, readout: Array, softmax: bool, device: str):
        self.softmax = softmax
        # Along the second axis: the weights, then Adam's two moments.
        self.layer, self.readout = (np.stack([w, 0 * w, 0 * w], axis=1) for w in (layer, readout))
        self.updates = np.zeros(len(layer), np.int64)

    def step(self, inputs: Array, state: Array) -> tuple[Array, Array]:
        return _step(self.layer, self.readout, inputs, state)

    def update(self, window: Stretch, due: Array, rates: Array) -> Array:
        self.updates += due
        return _update(self.layer, self.readout, self.softmax, *window, due, rates, self.updates)


@subroutine
def _accumulate(out: Array, vector: Array, rows: Array) -> None:
    """out += vector @ the first rows."""
    for j in range(len(vector)):
        value = vector[j]
        if value != 0:
            for i in range(len(out)):
                out[i] += value * rows[j, i]


@subroutine
def _add_outer(rows: Array, left: Array, right: Array) -> None:
    for j in range(len(left)):
        value = left[j]
        if value != 0:
            for i in range(len(right)):
                rows[j, i] += value * right[i]


@subroutine
def _add_back(out: Array, rows: Array, slope: Array) -> None:
    """out += the first rows @ slope."""
    for j in range(len(out)):
        total = 0.0
        for i in range(len(slope)):
            total += rows[j, i] * slope[i]
        out[j] += total


@subroutine
def _forward(
    layer: Array, readout: Array, x: Array, before: Array, after: Array, gates: Array, logits: Array
) -> None:
    """One participant's step, which fills `after`, `gates` and `logits`."""
    units = before.shape[1]
    for k in range(4 * units):
        gates[k] = layer[-1, k]
    _accumulate(gates, x, layer)
    _accumulate(gates, before[0], layer[len(x) :])
    for k in range(4 * units):
        is_g = 2 * units <= k < 3 * units
        gates[k] = tanh(gates[k]) if is_g else sigmoid(gates[k])
    for k in range(units):
        after[1, k] = gates[units + k] * before[1, k] + gates[k] * gates[2 * units + k]
        after[0, k] = gates[3 * units + k] * tanh(after[1, k])
    for k in range(len(logits)):
        logits[k] = readout[-1, k]
    _accumulate(logits, after[0], readout)


@kernel
def _step(layer: Array, readout: Array, inputs: Array, state: Array) -> tuple[Array, Array]:
    logits, after = np.empty((len(state), readout.shape[3])), np.empty(state.shape)
    gates = np.empty(layer.shape[3])
    for p in range(len(state)):
        _forward(layer[p, 0], readout[p, 0], inputs[p], state[p], after[p], gates, logits[p])
    return logits, after


@subroutine
def _loss(logits: Array, targets: Array, taught: Array, softmax: bool) -> float:
    """Return one step's loss, and replace the logits by its gradient."""
    top, total, mass, loss = -np.inf, 0.0, 0.0, 0.0
    for k in range(len(logits)):
        top = max(top, logits[k])
    for k in range(len(logits)):
        total += math.exp(logits[k] - top)
        mass += taught[k] * targets[k]
    for k in range(len(logits)):
        z = logits[k]
        if softmax:
            loss -= taught[k] * targets[k] * (z - top - math.log(total))
            logits[k] = mass * math.exp(z - top) / total - taught[k] * targets[k]
        else:
            loss += taught[k] * (max(z, 0.0) - z * targets[k] + math.log1p(math.exp(-abs(z))))
            logits[k] = taught[k] * (sigmoid(z) - targets[k])
    return loss


@subroutine
def _back_through_cell(gates: Array, before: Array, after: Array, slopes: Array) -> None:
    """Replace the gates by the gradient at their inputs, and carry the cell's slope back."""
    units = before.shape[1]
    for k in range(units):
        i, f, g, o = gates[k], gates[units + k], gates[2 * units + k], gates[3 * units + k]
        squashed = tanh(after[1, k])
        cell = slopes[1, k] + slopes[0, k] * o * (1 - squashed * squashed)
        gates[k] = cell * g * i * (1 - i)
        gates[units + k] = cell * before[1, k] * f * (1 - f)
        gates[2 * units + k] = cell * i * (1 - g * g)
        gates[3 * units + k] = slopes[0, k] * squashed * o * (1 - o)
        slopes[0, k], slopes[1, k] = 0.0, cell * f


@subroutine
def _adam(stacked: Array, gradient: Array, steps: float, rate: float, count: int) -> None:
    """Step on the gradient's mean over `steps`, and clear it."""
    weight, mean, square = stacked[0].ravel(), stacked[1].ravel(), stacked[2].ravel()
    slope = gradient.ravel()
    factors = adam_factors(rate, count, np.float64)
    for k in range(len(slope)):
        change, mean[k], square[k] = adam(slope[k] / steps, mean[k], square[k], factors)
        weight[k], slope[k] = weight[k] - change, 0.0


@kernel
def _update(
    layers: Array,
    readouts: Array,
    softmax: bool,
    origin: Array,
    inputs: Array,
    targets: Array,
    taught: Array,
    length: Array,
    due: Array,
    rates: Array,
    counts: Array,
) -> Array:
    (size, window, width), units, one = inputs.shape, origin.shape[2], np.ones(1)
    losses, states = np.zeros(size), np.empty((window, 2, units))
    gates, logits = np.empty((window, 4 * units)), np.empty((window, targets.shape[2]))
    layer_slope, readout_slope = np.zeros(layers.shape[2:]), np.zeros(readouts.shape[2:])
    for p in range(size):
        if not due[p]:
            continue
        layer, readout, steps = layers[p, 0], readouts[p, 0], 0.0
        for t in range(length[p]):
            before = states[t - 1] if t else origin[p]
            _forward(layer, readout, inputs[p, t], before, states[t], gates[t], logits[t])
            losses[p] += _loss(logits[t], targets[p, t], taught[p, t], softmax)
            steps += taught[p, t].any()
        slopes = np.zeros((2, units))  # of the output and of the cell
        for t in range(length[p] - 1, -1, -1):
            before = states[t - 1] if t else origin[p]
            _add_outer(readout_slope, states[t, 0], logits[t])
            _add_outer(readout_slope[units:], one, logits[t])
            _add_back(slopes[0], readout, logits[t])
            _back_through_cell(gates[t], before, states[t], slopes)
            _add_outer(layer_slope, inputs[p, t], gates[t])
            _add_outer(layer_slope[width:], before[0], gates[t])
            _add_outer(layer_slope[width + units :], one, gates[t])
            _add_back(slopes[0], layer[width:], gates[t])
        losses[p] /= steps
        _adam(layers[p], layer_slope, steps, rates[p], counts[p])
        _adam(readouts[p], readout_slope, steps, rates[p], counts[p])
    return losses
