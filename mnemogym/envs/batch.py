"""Drawing and laying out many sessions in one pass, which is what makes our paradigms fast.

A batch is a schedule whose columns have the shape (steps, sessions), or (steps, 1) where all
sessions agree. A paradigm of your own needs none of this: `draw` and `script` are enough.
"""

from abc import abstractmethod
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import pairwise
from operator import itemgetter
from typing import Any

import numpy as np

from mnemogym.envs.paradigm import Paradigm, Schedule, one_hot_table
from mnemogym.errors import UsageError
from mnemogym.interface import Array, Fork, Script

Batch = dict[str, Any]
"""Columns, each an array or `Coded`."""


@dataclass(frozen=True)
class Coded:
    """A column that is kept as small codes, and becomes its rows only when they are needed."""

    codes: Array
    decode: Callable[[Array], Array]  # returns a new array, for codes with any leading axes

    def __len__(self) -> int:
        return len(self.codes)


def rows_of(table: Array, index: Array) -> Coded:
    """Return the column `table[index]`."""
    return Coded(index, partial(table.take, axis=0))


def one_hot_rows(items: Array, size: int) -> Coded:
    """Return the column `one_hot(items, size)`."""
    return Coded(items, partial(_one_hot, one_hot_table(size)))


def _one_hot(table: Array, items: Array) -> Array:
    if items.size > 200 and items.item(0) < 0 and largest(items) < 0:  # a step that asks nobody
        return np.zeros((*items.shape, table.shape[1]), np.float32)
    return table.take(items, axis=0)


def largest(values: Array) -> int:
    """Return `values.max()`, which is slower than this on a small array."""
    return values.item(values.argmax())


def decoded(column: Any) -> Any:
    return column.decode(column.codes) if isinstance(column, Coded) else column


def right_answer(known: Array, is_action_1: Array) -> Coded:
    """Return the column `correct_action`: -1 where no right answer is `known`."""
    return Coded(known * (is_action_1 + np.int8(1)) - np.int8(1), widened)


def scored(seen: Batch, schedule: Batch, correct: Coded) -> Script:
    """Return the script of a task that pays 1 for a right answer."""
    rewards: Any = one_hot_rows(correct.codes, 2)
    info: Batch = schedule | {"correct_action": correct}
    return Script(seen, rewards, info)


def widened(values: Array) -> Array:
    """Return a copy, with whole numbers of any size as int64."""
    return values.astype(np.int64, "C") if values.dtype.kind == "i" else values.copy()


def narrowed(values: Any) -> Array:
    """Return whole numbers in the smallest signed type that holds them."""
    values = np.asarray(values)
    return values.astype(_type_for(np.abs(values)))


def _type_for(sizes: Array) -> np.dtype:
    return np.min_scalar_type(-1 - (largest(sizes) if sizes.size else 0))


def own(table: Array, index: Array) -> Array:
    """Return `table[index[t, s], s]`: each session `s` looks up its own column of the table."""
    if table.ndim == 1 or table.shape[1] == 1:
        return table.take(index)
    if index.shape[1] == 1:
        return table.take(index[:, 0], axis=0)
    # Several times faster than np.take_along_axis.
    dtype = np.min_scalar_type(-1 - table.size)
    places = np.multiply(index, table.shape[1], dtype=dtype)
    places += np.arange(table.shape[1], dtype=dtype)
    return table.take(places)


def running_total(values: Array) -> Array:
    """Return `values.cumsum(axis=0)`, in place. NumPy's is slow when the rows are long."""
    if values[0].size < 200:
        return np.add.accumulate(values, out=values)
    for before, row in pairwise(values):
        row += before
    return values


def repeated(values: Array, counts: Array) -> Array:
    """Return `values.repeat(counts, axis=0)`, where each session has its own counts."""
    by_session = np.broadcast_to(values, counts.shape).T.repeat(counts.T.ravel())
    return by_session.reshape(counts.shape[1], -1).T.copy()


def joined(*parts: Array) -> Array:
    """Return the steps of some parts of a batch's column, one part after another."""
    sessions = max([part.shape[1] for part in parts])
    return np.concatenate(
        [part if part.shape[1] == sessions else part.repeat(sessions, axis=1) for part in parts]
    )


def stacked(tables: Sequence[Mapping[str, Any]]) -> dict[str, Any]:
    """Return each column of some sessions as one array, shaped (steps, sessions, ...)."""
    columns = {}
    for name, first in tables[0].items():
        parts = [table[name] for table in tables]
        if any(len(part) != len(first) for part in parts):
            raise UsageError("Sessions that are played side by side must be equally long.")
        columns[name] = first if isinstance(first, str) else np.array(parts).swapaxes(0, 1)
    return columns


class Streams:
    """The chance of many sessions, each from its own generator. Sessions lie on the last axis."""

    def __init__(self, rngs: Sequence[np.random.Generator]):
        self.rngs = rngs

    def __len__(self) -> int:
        return len(self.rngs)

    def each(self, draw: Callable[[np.random.Generator], Any], dtype: Any = None) -> Array:
        if len(self.rngs) == 1:
            return np.asarray(draw(self.rngs[0]), dtype)[..., None]
        drawn = np.array([draw(rng) for rng in self.rngs], dtype)
        return np.ascontiguousarray(drawn.transpose(*range(1, drawn.ndim), 0))

    def integers(self, high: int, count: int) -> Array:
        dtype = np.min_scalar_type(-high)
        if count == 1:  # the same draw, and quicker without `size`
            return self.each(lambda rng: [rng.integers(high)], dtype)
        return self.each(lambda rng: rng.integers(high, size=count), dtype)

    def random(self, count: int) -> Array:
        return self.each(lambda rng: rng.random(count))

    def coins(self, count: int) -> Array:
        return self.each(lambda rng: rng.random(count) < 0.5)

    def shuffled(self, values: Array) -> Array:
        """Return whole numbers, none negative, in an order of each session's own."""
        return self.each(lambda rng: rng.permutation(values), _type_for(values))

    def shuffled_within(self, values: Array, groups: Array) -> Array:
        """Return them group after group, where `own(groups, values)` numbers each one's group."""
        order = self.shuffled(values)
        return own(order, own(narrowed(groups), order).argsort(axis=0, kind="stable"))


class OneStream(Streams):
    """The same distributions for all sessions from one generator, each in a single call."""

    def __init__(self, rng: np.random.Generator, sessions: int):
        super().__init__([rng] * sessions)
        self.rng = rng

    def integers(self, high: int, count: int) -> Array:
        if high == 2:
            return self.coins(count).view(np.int8)
        return self.rng.integers(high, size=(count, len(self)), dtype=np.min_scalar_type(-high))

    def random(self, count: int) -> Array:
        return self.rng.random((count, len(self)))

    def coins(self, count: int) -> Array:
        return self.rng.integers(2, size=(count, len(self)), dtype=bool)

    def shuffled(self, values: Array) -> Array:
        return self.shuffled_within(values, np.zeros((values.max(initial=0) + 1, 1), int))

    def shuffled_within(self, values: Array, groups: Array) -> Array:
        """Sort keys whose bits are group, chance and value, which is faster than shuffling."""
        low, high = int(values.max(initial=0)).bit_length(), largest(groups).bit_length()
        # With 32 bits, at most one value in 30,000 ties with another, and so keeps its rank.
        bits = 32 if len(values) << (low + high) <= 2**17 else 64
        dtype = np.dtype(f"uint{bits}")
        words = -(-len(values) * bits // 64)  # drawing 64 bits costs no more than drawing 32
        chance = self.rng.integers(2**64, size=(len(self), words), dtype=np.uint64)
        keys = chance.view(dtype)[:, : len(values)]
        keys &= 2 ** (bits - high) - 2**low
        keys |= groups.astype(dtype).take(values, axis=0).T << (bits - high) | values.astype(dtype)
        keys.sort()
        return np.ascontiguousarray(keys.astype(_type_for(values)).T) & (2**low - 1)


@dataclass(frozen=True)
class BatchParadigm(Paradigm):
    """A paradigm that is written once, for batches. One session is a batch of one.

    A subclass that overrides `draw` or `script` is played through those, session by session.
    """

    def draw_batch(self, streams: Streams) -> Batch:
        """Draw the schedules of many sessions."""
        raise NotImplementedError

    @abstractmethod
    def script_batch(self, schedule: Batch) -> Script:
        """Lay out a batch, or one schedule. Any column of the script may be `Coded`."""

    def draw(self, rng: np.random.Generator) -> Schedule:
        batch = self.draw_batch(Streams([rng]))
        return {name: self._typed(decoded(column)[:, 0]) for name, column in batch.items()}

    def draw_each(self, rngs: Sequence[np.random.Generator]) -> list[Schedule]:
        if not draws_batches(self):
            return super().draw_each(rngs)
        by_session = {}
        for name, column in self.draw_batch(Streams(rngs)).items():
            rows = decoded(column).T
            by_session[name] = self._typed(np.broadcast_to(rows, (len(rngs), rows.shape[1])))
        return [{name: rows[i] for name, rows in by_session.items()} for i in range(len(rngs))]

    def _typed(self, column: Array) -> Array:
        """Return a copy of a batch's column, with the type that it has in a schedule."""
        return widened(column)

    def script(self, schedule: Schedule) -> Script:
        return _mapped(decoded, self.script_batch(schedule))

    def script_each(self, schedules: Sequence[Schedule]) -> list[Script]:
        if not scripts_batches(self):
            return super().script_each(schedules)
        batch = _mapped(decoded, self.script_batch(stacked(schedules)))
        return [_mapped(itemgetter(np.s_[:, i]), batch) for i in range(len(schedules))]


def _mapped(change: Callable[[Any], Array], script: Script) -> Script:
    """Return a script with every column changed."""

    def each(columns: Mapping[str, Any]) -> Batch:
        return {name: c if isinstance(c, str) else change(c) for name, c in columns.items()}

    forks = [Fork(change(fork.target), each(fork.values), fork.action) for fork in script.forks]
    seen, info, spare = map(each, (script.seen, script.info, script.spare))
    return Script(seen, change(script.rewards), info, forks, spare)


def draws_batches(paradigm: Paradigm) -> bool:
    return type(paradigm).draw is BatchParadigm.draw


def scripts_batches(paradigm: Paradigm) -> bool:
    return type(paradigm).script is BatchParadigm.script and not paradigm.responds
