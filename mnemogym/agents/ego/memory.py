"""The episodic memory that every assembly and both back ends share, and what its reads return."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from mnemogym.interface import Array

BLOCK = 16  # capacity is a multiple of this, so that a kernel's loops need no remainder
# An odd number of blocks keeps a field's entries from competing for the same cache lines.
FIRST_CAPACITY = 5 * BLOCK
TINY = 1e-12  # the length below which a vector counts as zero


def unit(vectors: Array) -> Array:
    """Scale to length 1 along the last axis. Zero stays zero."""
    lengths = np.sqrt(np.einsum("...i,...i->...", vectors, vectors))
    return vectors / np.maximum(lengths, TINY)[..., None]


def widened(field: Array, zeros: Callable[..., Array] = np.zeros) -> Array:
    """Return a copy with about twice the capacity along the last axis."""
    used = field.shape[-1]
    wider = zeros((*field.shape[:-1], 2 * used + BLOCK), field.dtype)
    wider[..., :used] = field
    return wider


class Memory:
    """Each participant's episodes. It starts empty and never forgets.

    A field has shape (participants, entries, capacity), and is zero past `filled`. Episodes lie
    along the last axis, in single precision, because a read sweeps them all. What is computed
    from them has double precision.
    """

    def __init__(self, participants: int, **entries: int):
        self.filled = np.zeros(participants, np.int64)
        self._fields = {
            name: np.zeros((participants, size, FIRST_CAPACITY), np.float32)
            for name, size in (entries | {"step": 1}).items()
        }

    def __getitem__(self, name: str) -> Array:
        return self._fields[name]

    def write(self, shown: Array, step: int, **episode: Array) -> None:
        """Add one episode for each participant who was `shown` something."""
        most = self.filled.max()
        if most == self._fields["step"].shape[2]:
            self._fields = {name: widened(field) for name, field in self._fields.items()}
        in_step = shown.all() and self.filled.min() == most  # as a rule; a slice is then faster
        who: Any = slice(None) if in_step else np.flatnonzero(shown)
        places = most if in_step else self.filled[who]
        self._fields["step"][who, 0, places] = step
        for name, values in episode.items():
            self._fields[name][who, :, places] = values[who]
        self.filled += shown

    def recall(self, name: str, episodes: Array) -> Array:
        """Return a field of the numbered episodes: (participants, episodes, entries)."""
        return self._fields[name][np.arange(len(episodes))[:, None], :, episodes].astype(float)

    def by_step(self, name: str, steps: int) -> Array:
        """Return a field as (participants, steps, entries), with zeros where nothing was stored."""
        field = self._fields[name]
        table = np.zeros((len(field), steps, field.shape[1]), np.float32)
        for member, count in enumerate(self.filled):
            stored_on = self._fields["step"][member, 0, :count].astype(int)
            table[member, stored_on] = field[member, :, :count].T
        return table


class Prediction(NamedTuple):
    """The two pathways' outputs. Without a semantic pathway, both are the read."""

    episodic: Array
    semantic: Array


class Passes(NamedTuple):
    """One step's first and last reads, its first loss, and the context of its last pass."""

    first: Array
    last: Array
    loss: Array
    context: Array
