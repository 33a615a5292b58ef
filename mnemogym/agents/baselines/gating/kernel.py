"""`network.Network`, compiled. A trial reads the first layer once and writes it once."""

import numpy as np

from mnemogym.agents.baselines.gating.config import HIDDEN_BIAS
from mnemogym.interface import Array
from mnemogym.jit import kernel, sigmoid

_BIAS, _ZERO, _ONE = np.float32(HIDDEN_BIAS), np.float32(0), np.float32(1)


class Network:
    def __init__(
        self, first: Array, second: Array, learning_rate: Array, hebbian_rate: Array, device: str
    ):
        self.inputs = first.shape[1]
        self.weights = first, second, np.zeros(len(first), np.float32)
        self.rates = learning_rate, hebbian_rate

    def hidden(self, x: Array) -> Array:
        return np.maximum(_forward(*self.weights, x)[0] + _BIAS, 0)

    def respond(self, x: Array) -> Array:
        self.x = x
        self.drive, self.out = _forward(*self.weights, x)
        return self.out

    def learn(self, gain: Array, taught: Array) -> None:
        _update(*self.weights, *self.rates, self.x, self.drive, self.out, gain, taught)


@kernel
def _forward(first: Array, second: Array, bias: Array, x: Array) -> tuple[Array, Array]:
    size, inputs, units = first.shape
    drive, out = np.zeros((size, units), np.float32), bias.copy()
    for p in range(size):
        own = drive[p]
        for i in range(inputs):
            row, value = first[p, i], x[p, i]
            for j in range(units):
                own[j] += value * row[j]
        total = _ZERO
        for j in range(units):
            total += second[p, j] * max(own[j] + _BIAS, _ZERO)
        out[p] += total
    return drive, out


@kernel
def _update(
    first: Array,
    second: Array,
    bias: Array,
    learning_rate: Array,
    hebbian_rate: Array,
    x: Array,
    drive: Array,
    out: Array,
    gain: Array,
    taught: Array,
) -> None:
    size, inputs, units = first.shape
    keep, add = np.empty(units, np.float32), np.empty(units, np.float32)
    for p in range(size):
        if not taught[p]:
            continue
        accept = np.float32(sigmoid(out[p]))
        step, oja = learning_rate[p] * gain[p] * accept * (_ONE - accept), hebbian_rate[p]
        squared = _ZERO
        for i in range(inputs):
            squared += x[p, i] * x[p, i]
        # Both rules change a unit's weights by a multiple of x and of themselves, so they merge.
        for j in range(units):
            unit = max(drive[p, j] + _BIAS, _ZERO)
            descent = step * second[p, j] if unit > 0 else _ZERO
            after = drive[p, j] + descent * squared  # the drive after the gradient step
            keep[j] = _ONE - oja * after * after
            add[j] = keep[j] * descent + oja * after
            second[p, j] += step * unit
        bias[p] += step
        for i in range(inputs):
            row, value = first[p, i], x[p, i]
            for j in range(units):
                row[j] = keep[j] * row[j] + add[j] * value
