"""Sessions played side by side: the core of the vector environment and of the runner."""

from collections.abc import Callable, Mapping, Sequence
from functools import partial
from operator import methodcaller
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from mnemogym.envs.batch import Coded, Streams, draws_batches, scripts_batches, stacked, widened
from mnemogym.envs.paradigm import MAX_STEPS, Paradigm, Schedule, absent, check_script
from mnemogym.envs.responding import (
    Format,
    Session,
    columns_of,
    infos_of,
    observations_of,
    script_of,
)
from mnemogym.envs.text import Row, view_of
from mnemogym.interface import Array, Fork, Observation, Script, View

FLAGS = ("asked", "start", "feedback_shown")
DELAYED = ("feedback", "feedback_shown")  # row t is seen with step t + 1

Moves = list[tuple[Any, Any]]
"""What a fork does: pairs of a column that it writes and the column that it copies from."""


def moves_of(fork: Fork, columns: Mapping[str, Any]) -> Moves:
    return [
        (columns[name], columns[given] if isinstance(given, str) else given)
        for name, given in fork.values.items()
    ]


class Sessions:
    """Sessions of one paradigm, advanced together. `of` and `drawn` build them for any paradigm.

    A member whose session has ended is asked nothing, sees zeros and earns nothing.

    Args:
        paradigm: An experiment that has scripts.
        scripts: One for each session; or one for a whole batch, as `of` and `drawn` make it.
        size: The number of sessions in such a batch.

    Attributes:
        t: The present step.
        steps: The most steps that any of the sessions can have.
        lengths: Each session's steps. It is an upper bound until that session has ended.
        ragged: Whether a session may end before `steps`.
    """

    def __init__(self, paradigm: Paradigm, scripts: Sequence[Script] | Script, size: int = 0):
        self.paradigm, self.task = paradigm, paradigm.task()
        if isinstance(scripts, Script):
            script, self.lengths = scripts, np.full(size, len(scripts))
        else:
            script = _stacked_scripts(scripts, self.task.n_options)
            self.lengths = np.array([len(each) for each in scripts])
        self.steps, self.t = len(script), 0
        self.ragged = bool(self.lengths.min() < self.steps)
        self._members = np.arange(len(self))
        self._first_rewards = self.task.n_options * self._members
        self._pixels = self.task.pixels

        columns: dict[str, Any] = script.columns()
        self._codes = {name: self._spread(column) for name, column in columns.items()}
        for fork in script.forks:
            for name, given in fork.values.items():
                source = self._codes[given] if isinstance(given, str) else self._spread(given)
                dtype = np.result_type(self._codes[name], source)
                self._codes[name] = self._codes[name].astype(dtype, "C")  # ours to write to
        self.forks = [self._flat_fork(fork) for fork in script.forks]
        self._decoders = {k: c.decode for k, c in columns.items() if isinstance(c, Coded)}
        self._whole: dict[str, Array] = {}
        self._seen = [self._reader(key, _as_seen) for key in script.seen]
        self._info = [self._reader(key, widened) for key in script.info]

    @staticmethod
    def of(
        paradigm: Any, schedules: Sequence[Schedule], limits: Sequence[int] | Array | None = None
    ) -> "Sessions":
        """Return the sessions of some schedules, which may differ in length.

        Args:
            limits: The most steps of each session, such as the number that a person took.
        """
        rows = [len(schedule["phase"]) for schedule in schedules]
        most = rows if limits is None else np.minimum(rows, limits).tolist()
        if paradigm.responds:
            return _Responding(paradigm, schedules, most)
        if most != rows or len(set(rows)) > 1:
            return Sessions(paradigm, list(map(_fitted, map(paradigm.script, schedules), most)))
        if not scripts_batches(paradigm):
            return Sessions(paradigm, paradigm.script_each(schedules))
        return Sessions(paradigm, paradigm.script_batch(stacked(schedules)), len(schedules))

    @staticmethod
    def drawn(paradigm: Any, streams: Streams) -> "Sessions":
        """Return new sessions, one for each stream."""
        if not (draws_batches(paradigm) and scripts_batches(paradigm)):
            return Sessions.of(paradigm, paradigm.draw_each(streams.rngs))
        script = paradigm.script_batch(paradigm.draw_batch(streams))
        return Sessions(paradigm, script, len(streams))

    def __len__(self) -> int:
        return len(self.lengths)

    @property
    def over(self) -> bool:
        """Whether every session has ended."""
        return self.t == self.steps

    def playing(self) -> Array:
        """Return which sessions have not ended."""
        return self.t < self.lengths

    def played(self) -> Array:
        """Return which steps have been taken, shaped (sessions, steps)."""
        return np.arange(self.steps) < np.minimum(self.lengths, self.t)[:, None]

    def observe(self) -> Observation:
        t, observation = self.t, {}
        for key, codes, read in self._seen:
            row = t - 1 if key in DELAYED else t
            if 0 <= row < self.steps:
                observation[key] = read(codes[row])
            else:  # no feedback comes before the first step, and no question after the last
                space = self.task.observation_space[key]
                observation[key] = np.zeros((len(self), *self.task.shape(key)), space.dtype)
        if self._pixels and self.ragged:
            observation["stimulus"][~self.playing()] = 0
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

    def rows(self, member: int) -> tuple[Row | None, Row | None]:
        """Return one session's present `row` and the one before, for a `Narrator`."""
        now, before = (
            self.row(member, t) if 0 <= t < self.lengths[member] else None
            for t in (self.t, self.t - 1)
        )
        return now, before

    def view(self, member: int, t: int) -> View:
        """Return one session's screen on a step. Its feedback is final once the step is taken."""
        return view_of(self.paradigm, self.row(member, t))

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
        """Take each session's action, and return the rewards.

        -1 is a missed response. It earns nothing, and a script goes on as after action 0.
        """
        if actions.item(actions.argmin()) < 0:  # quicker than `min`
            return np.where(actions < 0, 0, self.take(np.maximum(actions, 0)))
        return self.take(actions)

    def take(self, actions: Array) -> Array:
        """Do what `advance` does, where no response is missed."""
        t = self.t
        rewards = self._rows("rewards", t).take(self._first_rewards + actions)
        for trigger, row_starts, moves in self.forks:
            at = (row_starts[t] + self._members).compress(actions == trigger[t])
            for column, source, flat in moves:  # not kept flat, as `deepcopy` would detach views
                column.reshape(flat)[at] = source.reshape(flat)[at]
        self.t = t + 1
        return rewards

    def follow(self, actions: ArrayLike) -> Array:
        """Take recorded actions, shaped (sessions, steps), and return the rewards in that shape.

        NaN is a missed response. An action counts only where something is asked.
        """
        steps = np.nan_to_num(np.asarray(actions, float), nan=-1).astype(np.int64).T
        idle = np.zeros(len(self))
        return np.transpose([idle if self.over else self.advance(a * self.asked()) for a in steps])

    def history(self) -> dict[str, Array]:
        """Return `info` and `asked` for every step, as choices left them: (sessions, steps)."""
        columns = {key: self.column(key) for key, _, _ in self._info}
        return columns | {"asked": self.column("asked") > 0}

    def _rows(self, key: str, at: Any) -> Array:
        codes = self._codes[key][at]
        return self._decoders[key](codes) if key in self._decoders else codes

    def _flat_fork(self, fork: Fork) -> tuple[Array, Array, list[tuple[Array, Array, Any]]]:
        """Return, by step, the action that takes a fork and where its row starts; then its moves.

        A step without a target gets an action that does not exist. A move joins the axes of steps
        and sessions, as one index is much faster than two.
        """
        moves = [
            (column, np.ascontiguousarray(self._spread(given)), (-1, *column.shape[2:]))
            for column, given in moves_of(fork, self._codes)
        ]
        target = fork.target[:, 0] if fork.target.shape[1] == 1 else fork.target  # scalars are fast
        row_starts = np.multiply(target, len(self), dtype=np.intp)
        return np.where(target < 0, self.task.n_options, fork.action), row_starts, moves

    def _spread(self, column: Any) -> Array:
        """Return a column's codes with an entry for every session."""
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


class _Responding(Sessions):
    """Sessions of a paradigm that has `play`. Nothing is known of the steps that lie ahead."""

    def __init__(self, paradigm: Paradigm, schedules: Sequence[Schedule], limits: Sequence[int]):
        self.paradigm, self.task = paradigm, paradigm.task()
        self._each = list(map(partial(Session, paradigm, Format(self.task)), schedules, limits))
        self.lengths = np.array(limits)
        self.steps, self.t, self.ragged, self.forks = max(limits), 0, True, []
        # Of the steps that were taken: each session's rows, and what was asked and would have paid.
        self._taken: list[list[dict[str, Any]]] = [[] for _ in schedules]
        self._asked = np.zeros((len(self), self.steps), bool)
        self._rewards = np.zeros((len(self), self.steps, self.task.n_options))
        self._note()

    @property
    def over(self) -> bool:
        return not self.playing().any()

    def observe(self) -> Observation:
        return observations_of(self._each)

    def info(self) -> dict[str, Array]:
        return infos_of(self._each)

    def row(self, member: int, t: int) -> dict[str, Any]:
        taken = self._taken[member]
        due = t == len(taken) and self._each[member].rows()[0]
        return due or dict(taken[t])

    def asked(self) -> Array:
        return np.array([session.step.options is not None for session in self._each])

    def column(self, key: str) -> Array:
        if key in ("asked", "rewards"):
            return self._asked if key == "asked" else self._rewards
        if key in self._each[0].info:
            return self.history()[key]
        columns = []
        for each in self._each:  # observations are not kept, so they are played again
            again = Session(self.paradigm, each.form, each.schedule, each.limit)
            columns.append(_padded(script_of(again, [*each.actions, -1]).seen[key], self.steps, 0))
        return np.array(columns)

    def advance(self, actions: Array) -> Array:
        playing, rewards = self.playing().tolist(), []
        self.t += 1
        for member, (session, action) in enumerate(zip(self._each, actions.tolist(), strict=True)):
            rewards.append(session.take(action))
            if playing[member]:
                self._taken[member].append(session.last_row())
                if session.over:
                    self.lengths[member] = self.t
        self._note()
        return np.array(rewards)

    take = advance

    def history(self) -> dict[str, Array]:
        each = []
        for session, taken in zip(self._each, self._taken, strict=True):
            rows = taken if session.over else [*taken, session.info]
            each.append(_fitted_info(columns_of(rows, session.info), self.steps))
        columns = {key: np.array([one[key] for one in each]) for key in each[0]}
        return columns | {"asked": self._asked.copy()}

    def _note(self) -> None:
        """Keep what the steps that are due ask and pay, before `play` can change its arrays."""
        if self.t < self.steps:
            self._asked[:, self.t] = self.asked()
            nothing, pays = [0] * self._rewards.shape[2], (s.step.rewards for s in self._each)
            self._rewards[:, self.t] = [nothing if each is None else each for each in pays]


def lay_out(paradigm: Paradigm, schedule: Schedule, actions: ArrayLike | None = None) -> Script:
    """Return one session of any paradigm as a script.

    Args:
        actions: One for each step, with -1 or NaN for a missed response. The script shows their
            consequences, and ends where they do. If left out, every action is 0.
    """
    if actions is None and not paradigm.responds:
        return paradigm.script(schedule)
    given = np.zeros(len(schedule["phase"])) if actions is None else np.asarray(actions, float)
    if paradigm.responds:
        taken = np.nan_to_num(given, nan=-1).astype(np.int64).tolist()
        return script_of(Session(paradigm, Format(paradigm.task()), schedule), taken)
    sessions = Sessions.of(paradigm, [schedule], [len(given)])
    sessions.follow(given[None])
    seen, info = (
        {key: sessions.column(key)[0] for key in keys}
        for keys in (sessions.task.keys, sessions.info())
    )
    return Script(seen, sessions.column("rewards")[0], info)


def paths(
    paradigm: Paradigm, schedules: Sequence[Schedule], limit: int = MAX_STEPS
) -> list[tuple[Schedule, Array]]:
    """Return each schedule with the actions of several players, from always wrong to always right.

    Together they reach the parts of a task that guessing alone would seldom reach.
    """
    accuracy = np.tile([0, 0.5, 0.8, 1], len(schedules))
    each = [schedule for schedule in schedules for _ in range(4)]
    sessions, rng = Sessions.of(paradigm, each, [limit] * len(each)), np.random.default_rng(0)
    count, taken = sessions.task.n_options, []
    while not sessions.over:
        best, (luck, other) = sessions.info()["correct_action"], rng.random((2, len(each)))
        wrong = (best + 1 + (other * (count - (best >= 0))).astype(int)) % count
        taken.append(np.where((luck < accuracy) & (best >= 0), best, wrong))
        sessions.take(taken[-1] * sessions.asked())
    actions = np.transpose(taken)
    return [(each[i], actions[i, :steps]) for i, steps in enumerate(sessions.lengths)]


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


def _padded(column: Array, steps: int, filler: Any) -> Array:
    """Return a column with exactly so many rows."""
    extra = np.full((max(steps - len(column), 0), *column.shape[1:]), filler, column.dtype)
    return np.concatenate([column[:steps], extra])


def _fitted_info(info: Mapping[str, Array], steps: int) -> dict[str, Array]:
    return {key: _padded(column, steps, absent(column.dtype)) for key, column in info.items()}


def _fitted(script: Script, steps: int) -> Script:
    """Return a script that is cut to a length, or filled up to it with empty steps."""
    if len(script) == steps:
        return script

    def each(columns: Mapping[str, Any]) -> dict[str, Any]:
        return {k: c if isinstance(c, str) else _padded(c, steps, 0) for k, c in columns.items()}

    forks = [
        Fork(
            _padded(np.where(fork.target < steps, fork.target, -1), steps, -1),
            each(fork.values),
            fork.action,
        )
        for fork in script.forks
    ]
    rewards, info = _padded(script.rewards, steps, 0), _fitted_info(script.info, steps)
    return Script(each(script.seen), rewards, info, forks, each(script.spare))


def _stacked_scripts(scripts: Sequence[Script], options: int) -> Script:
    for script in scripts:
        check_script(script, options)
    steps = max(map(len, scripts))
    scripts = [_fitted(script, steps) for script in scripts]
    first, columns = scripts[0], stacked([script.columns() for script in scripts])
    seen, info, spare = (
        {name: columns[name] for name in part} for part in (first.seen, first.info, first.spare)
    )
    forks = [
        Fork(
            np.array([fork.target for fork in forks]).T,
            stacked([fork.values for fork in forks]),
            forks[0].action,
        )
        for forks in zip(*(script.forks for script in scripts), strict=True)
    ]
    return Script(seen, columns["rewards"], info, forks, spare)
