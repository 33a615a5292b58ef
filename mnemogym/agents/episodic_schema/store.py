"""A memory that is read by similarity. One holds the episodes, and one the stimuli and habits."""

import numpy as np

from mnemogym.interface import Array
from mnemogym.jit import exp, kernel

CAPACITY = 100  # distinct keys


class Store:
    """The last distinct keys of each participant, each with the decaying sum of its values."""

    def __init__(self, members: int, key_size: int, value_size: int):
        # Slots come last, so that the loops over them vectorise.
        self.keys = np.zeros((members, key_size, CAPACITY))
        self.values = np.zeros((members, value_size, CAPACITY))
        self.added = np.zeros(members, np.int64)

    def read(self, cues: Array, sharpness: Array) -> tuple[Array, Array]:
        """Return Σ exp(-sharpness |cue - key|²) value, and the least of the squared distances.

        `cues` has the shape (members, cues, key size).
        """
        return _read(cues, sharpness, self.keys, self.values, self.added)

    def write(self, who: Array, key: Array, value: Array, keep: Array) -> None:
        """Multiply all values by `keep`, and add one. A new key takes the oldest key's place."""
        _write(who, key, value, keep, self.keys, self.values, self.added)


@kernel
def _read(
    cues: Array, sharpness: Array, keys: Array, values: Array, added: Array
) -> tuple[Array, Array]:
    members, count, size = cues.shape
    sums, nearest = np.empty((members, count, values.shape[1])), np.empty((members, count))
    distance, similarity = np.empty(CAPACITY), np.empty(CAPACITY)
    for n in range(members):
        used, steepness = min(added[n], CAPACITY), sharpness[n]
        for c in range(count):
            for slot in range(used):
                distance[slot] = 0.0
            for i in range(size):
                entry = cues[n, c, i]
                for slot in range(used):
                    distance[slot] += (entry - keys[n, i, slot]) ** 2
            least = np.inf
            for slot in range(used):
                least = min(least, distance[slot])
            nearest[n, c] = least
            for slot in range(used):
                similarity[slot] = exp(-min(steepness * distance[slot], 100.0))
            for j in range(values.shape[1]):
                total = 0.0
                for slot in range(used):
                    total += similarity[slot] * values[n, j, slot]
                sums[n, c, j] = total
    return sums, nearest


@kernel
def _write(
    who: Array, key: Array, value: Array, keep: Array, keys: Array, values: Array, added: Array
) -> None:
    distance = np.empty(CAPACITY)
    for n in range(len(who)):
        if not who[n]:
            continue
        used, kept = min(added[n], CAPACITY), keep[n]
        for slot in range(used):
            distance[slot] = 0.0
        for i in range(key.shape[1]):
            entry = key[n, i]
            for slot in range(used):
                distance[slot] += (entry - keys[n, i, slot]) ** 2
        place = 0
        while place < used and distance[place] > 0:
            place += 1
        if place == used:
            place = added[n] % CAPACITY
            added[n] += 1
            for i in range(key.shape[1]):
                keys[n, i, place] = key[n, i]
            for j in range(value.shape[1]):
                values[n, j, place] = 0.0
        for j in range(value.shape[1]):
            if kept < 1:
                for slot in range(used):
                    values[n, j, slot] *= kept
            values[n, j, place] += value[n, j]
