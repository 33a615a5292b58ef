"""Sessions played side by side: the core of the vector environment and of the runner."""

from collections.abc import Callable, Mapping, Sequence
from functools import partial
from operator import methodcaller
from typing import Any, Self

import numpy as np

from mnemogym.envs.batch import Coded, Streams, draws_batches, scripts_batches, stacked, widened
from mnemogym.envs.paradigm import Paradigm, Schedule, check_script
from mnemogym.interface import Array, Fork, Observation, Script

FLAGS = ("asked", "start", "feedback_shown")
DELAYED = ("feedback", "feedback_shown")  # row t is seen with step t + 1
_ABSENT = {"U": "", "b": False, "u": 0, "f": -1.0}

Moves = list[tuple[Any, Any]]
"""What a fork does: pairs of a column that it writes and the column that it copies from."""


def moves_of(fork: Fork, columns: Mapping[str, Any]) -> Moves:
    return [
        (columns[name], columns[given] if isinstance(given, str) else given)
        for name, given in fork.values.items()
    ]


def take_fork(moves: Moves, at: Any) -> None:
    """Carry out action 1, on one session's row or on the (rows, members) of many."""
    for column, source in moves:
        column[at] = source[at]


def absent(dtype: np.dtype) -> Any:
    """Return what a column of `info` holds beside the terminal observation."""
    return _ABSENT.get(dtype.kind, -1)


class Sessions:
    """Equally long sessions of one paradigm, advanced together.

    Args:
        paradigm: The experiment.
        scripts: One for each session; or one for a whole batch, as `of` and `drawn` make it.
        size: The number of sessions in such a batch.

    Attributes:
        t: The present step; `steps` once the sessions are over.
    """

    def __init__(self, paradigm: Paradigm, scripts: Sequence[Script] | Script, size: int = 0):
        script = scripts if isinstance(scripts, Script) else _stacked_scripts(scripts)
        self.paradigm, self.task = paradigm, paradigm.task()
        self.steps, self.t = len(script), 0
        self._members = np.arange(size or len(scripts))
        self._first_rewards = 2 * self._members
        self._pixels = self.task.pixels

        columns: dict[str, Any] = script.columns()
        self._codes = {name: self._spread(column) for name, column in columns.items()}
        forks = [
            Fork(self._spread(fork.target), {k: self._spread(v) for k, v in fork.values.items()})
            for fork in script.forks
        ]
        for fork in forks:
            for name, given in fork.values.items():
                source = self._codes[given] if isinstance(given, str) else given
                dtype = np.result_type(self._codes[name], source)
                self._codes[name] = self._codes[name].astype(dtype)  # ours to write to
        self.forks = [(fork.target, moves_of(fork, self._codes)) for fork in forks]
        self._decoders = {k: c.decode for k, c in columns.items() if isinstance(c, Coded)}
        self._whole: dict[str, Array] = {}
        self._seen = [self._reader(key, _as_seen) for key in script.seen]
        self._info = [self._reader(key, widened) for key in script.info]

    @classmethod
    def of(cls, paradigm: Any, schedules: Sequence[Schedule]) -> Self:
        """Return the sessions of some schedules, laid out in one pass if the paradigm can."""
        if not scripts_batches(paradigm):
            return cls(paradigm, paradigm.script_each(schedules))
        return cls(paradigm, paradigm.script_batch(stacked(schedules)), len(schedules))

    @classmethod
    def drawn(cls, paradigm: Any, streams: Streams) -> Self:
        """Return new sessions, one for each stream."""
        if not (draws_batches(paradigm) and scripts_batches(paradigm)):
            return cls.of(paradigm, paradigm.draw_each(streams.rngs))
        return cls(paradigm, paradigm.script_batch(paradigm.draw_batch(streams)), len(streams))

    def __len__(self) -> int:
        return len(self._members)

    def observe(self) -> Observation:
        t, observation = self.t, {}
        for key, codes, read in self._seen:
            row = t - 1 if key in DELAYED else t
            if 0 <= row < self.steps:
                observation[key] = read(codes[row])
            else:  # no feedback comes before the first step, and no question after the last
                space = self.task.observation_space[key]
                observation[key] = np.zeros((len(self), *self.task.shape(key)), space.dtype)
        return observation

    def info(self) -> dict[str, Array]:
        t = self.t
        if t < self.steps:
            return {key: read(codes[t]) for key, codes, read in self._info}
        last = {key: read(codes[-1]) for key, codes, read in self._info}
        return {key: np.full_like(values, absent(values.dtype)) for key, values in last.items()}

    def row(self, member: int, t: int) -> dict[str, Any]:
        """Return one session's `info` on one step, in plain values, as `Paradigm.view` takes it."""
        return {key: self._rows(key, (t, member)).item() for key, _, _ in self._info}

    def rows(self, member: int) -> tuple[dict[str, Any] | None, dict[str, Any] | None]:
        """Return one session's present `row` and the one before, for a `Narrator`."""
        t = self.t
        now = self.row(member, t) if t < self.steps else None
        return now, self.row(member, t - 1) if t else None

    def asked(self) -> Array:
        if self.t == self.steps:
            return np.zeros(len(self), bool)
        return self._codes["asked"][self.t] > 0

    def column(self, key: str) -> Array:
        """Return a column as choices have left it so far, shaped (sessions, steps, ...)."""
        if self.forks or key not in self._whole:
            self._whole[key] = self._rows(key, slice(None)).swapaxes(0, 1)
        return self._whole[key]

    def advance(self, actions: Array) -> Array:
        """Take each session's action, and return the rewards."""
        t = self.t
        rewards = self._rows("rewards", t).take(self._first_rewards + actions)
        for targets, moves in self.forks:
            members = np.flatnonzero((actions == 1) & (targets[t] >= 0))
            if len(members):
                take_fork(moves, (targets[t, members], members))
        self.t = t + 1
        return rewards

    def history(self) -> dict[str, Array]:
        """Return `info` and `asked` for every step, as choices left them: (sessions, steps)."""
        columns = {key: self.column(key) for key, _, _ in self._info}
        return columns | {"asked": self.column("asked") > 0}

    def _rows(self, key: str, at: Any) -> Array:
        codes = self._codes[key][at]
        return self._decoders[key](codes) if key in self._decoders else codes

    def _spread(self, column: Any) -> Any:
        """Return a column's codes with an entry for every session."""
        if isinstance(column, str):
            return column
        codes = column.codes if isinstance(column, Coded) else column
        if codes.shape[1] == len(self):
            return codes
        return np.broadcast_to(codes, (self.steps, len(self), *codes.shape[2:]))

    def _reader(
        self, key: str, convert: Callable[[Array], Array]
    ) -> tuple[str, Array, Callable[[Array], Array]]:
        """Return a key, its codes, and what turns one step's codes into a new array."""
        codes, read = self._codes[key], self._decoders.get(key, convert)
        if key == "stimulus" and self._pixels:
            return key, codes, partial(_pictures, self.paradigm)
        if read is widened and codes.dtype.kind == "i":
            return key, codes, _as_int64
        if key in FLAGS:
            read = _as_flag
        if codes.strides[1] == 0:
            return key, codes[:, :1], _Repeated(read, len(self))
        return key, codes, read


_as_seen = methodcaller("astype", np.float32)
_as_int64 = methodcaller("astype", np.dtype(np.int64))  # a dtype is quicker than its class


def _as_flag(codes: Array) -> Array:
    return codes.astype(np.float32)[:, None]


class _Repeated:
    """Reads a column on which all sessions agree. Copying a block is faster than filling one."""

    def __init__(self, read: Callable[[Array], Array], sessions: int):
        self.read, self.sessions = read, sessions
        self.blocks: dict[bytes, Array] = {}

    def __call__(self, code: Array) -> Array:
        if (block := self.blocks.get(key := code.tobytes())) is None:
            if len(self.blocks) > 8:  # flags and phases have fewer values
                self.blocks.clear()
            block = self.blocks[key] = self.read(code).repeat(self.sessions, axis=0)
        return block.copy()


def _pictures(paradigm: Paradigm, codes: Array) -> Array:
    return np.array([paradigm.picture(code) for code in codes], np.uint8)


def _stacked_scripts(scripts: Sequence[Script]) -> Script:
    for script in scripts:
        check_script(script)
    first, columns = scripts[0], stacked([script.columns() for script in scripts])
    seen, info, spare = (
        {name: columns[name] for name in part} for part in (first.seen, first.info, first.spare)
    )
    forks = [
        Fork(np.array([fork.target for fork in forks]).T, stacked([f.values for f in forks]))
        for forks in zip(*(script.forks for script in scripts), strict=True)
    ]
    return Script(seen, columns["rewards"], info, forks, spare)
