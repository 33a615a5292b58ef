"""The autoencoder behind familiarity, compiled: x' = U tanh(W x), with one SGD step a stimulus."""

import numpy as np

from mnemogym.interface import Array
from mnemogym.jit import kernel, subroutine, tanh32

_ZERO, _ONE = np.float32(0), np.float32(1)  # plain literals would make the sums float64


class CompiledAutoencoders:
    """The `familiarity.Autoencoders` that run by default."""

    def __init__(self, encoder: Array, decoder: Array, rate: Array):
        self.encoder, self.decoder, self.rate = encoder, decoder, rate

    def read(self, stimuli: Array, shown: Array) -> Array:
        return _read_each(self.encoder, self.decoder, self.rate, stimuli, shown)


@kernel
def _read_each(encoder: Array, decoder: Array, rate: Array, stimuli: Array, shown: Array) -> Array:
    errors = np.zeros(shown.shape, np.float32)
    for i in range(len(shown)):
        for turn in range(shown.shape[1]):
            if shown[i, turn]:
                errors[i, turn] = read(encoder[i], decoder[i], rate[i], stimuli[i, turn])
    return errors


@subroutine
def read(encoder: Array, decoder: Array, rate: float, x: Array) -> np.float32:
    """Return the error on `x` and take a step on it. Entries that `x` lacks count as 0."""
    units, features = encoder.shape
    hidden, miss = np.empty(units, np.float32), np.zeros(features, np.float32)
    for h in range(units):
        total = _ZERO
        for f in range(len(x)):
            total += encoder[h, f] * x[f]
        hidden[h] = total
    for h in range(units):
        hidden[h] = tanh32(hidden[h])
    for h in range(units):
        activity = hidden[h]
        for f in range(features):
            miss[f] += decoder[h, f] * activity
    for f in range(len(x)):
        miss[f] -= x[f]
    step = np.float32(2 * rate / features)
    for h in range(units):
        back, change = _ZERO, step * hidden[h]
        for f in range(features):
            back += decoder[h, f] * miss[f]
            decoder[h, f] -= change * miss[f]
        change = step * back * (_ONE - hidden[h] * hidden[h])
        for f in range(len(x)):
            encoder[h, f] -= change * x[f]
    error = _ZERO
    for f in range(features):
        error += miss[f] * miss[f]
    return error / np.float32(features)
