"""Sessions that respond to choices: what runs the generator `Paradigm.play`."""

from collections.abc import Generator, Iterable, Sequence
from itertools import product
from operator import itemgetter
from typing import Any

import numpy as np

from mnemogym.envs.paradigm import MAX_STEPS, Paradigm, Schedule, absent, declared
from mnemogym.errors import UsageError
from mnemogym.interface import Array, Observation, Script, Step, Task

Row = dict[str, Any]

_END = Step()
_FLOAT = np.dtype(np.float32)
_FLAGS = {flags: np.array(flags, _FLOAT)[:, None] for flags in product((False, True), repeat=3)}


class Format:
    """A task's keys and empty arrays, worked out once for all its sessions."""

    def __init__(self, task: Task):
        self.keys, self.option_keys, self.pixels = task.keys, task.option_keys, task.pixels
        self.n_options, self.numbered = task.n_options, list(enumerate(task.option_keys))
        self.blank: dict[str, Any] = dict.fromkeys(task.keys)  # copying it beats growing a new one
        self.stimulus = np.zeros(task.shape("stimulus"), np.uint8 if self.pixels else _FLOAT)
        self.options = np.zeros((self.n_options, *task.shape("option_0")), _FLOAT)
        self.feedback = np.zeros(task.shape("feedback"), _FLOAT)

    def check(self, step: Step, t: int) -> None:
        """Refuse a step whose arrays do not fit the task."""
        if not isinstance(step, Step):
            raise UsageError(f"On step {t}, `play` yielded {step!r}. Yield a Step.")
        each = () if step.options is None else (self.n_options,)
        shapes = {
            "stimulus": () if self.pixels else self.stimulus.shape,
            "options": self.options.shape,
            "feedback": (*each, *self.feedback.shape),
            "rewards": (self.n_options,),
        }
        for name, shape in shapes.items():
            if (given := getattr(step, name)) is not None and np.shape(given) != shape:
                fix = f"Give one for each action. {declared(self.n_options)}"
                if name == "stimulus" or not each:
                    fix = "Change it, or the spaces of `task`."
                raise UsageError(
                    f"On step {t}, Step's {name} has shape {np.shape(given)}, not {shape}. {fix}"
                )
        if step.correct_action not in range(-1, self.n_options):
            raise UsageError(
                f"On step {t}, correct_action is {step.correct_action!r}. Use 0 to "
                f"{self.n_options - 1}, or -1 for none. {declared(self.n_options)}"
            )


class Session:
    """One session of a paradigm that has `play`. Of earlier steps it keeps only the last.

    Args:
        limit: The most steps. There are never more than the schedule has rows.
        actions: Those that have been taken already.

    Attributes:
        step: The step that is due; an empty one once the session is `over`.
        info: That step's row of the schedule, with what the step adds.
        feedback: What followed the step before, or None.
        actions: One for each step that was taken. -1 is a missed response.
    """

    def __init__(
        self,
        paradigm: Paradigm,
        form: Format,
        schedule: Schedule,
        limit: int = MAX_STEPS,
        actions: Iterable[int] = (),
    ):
        # In the order of COLUMNS, whether it was drawn or comes from a table.
        schedule = {key: schedule[key] for key in paradigm.COLUMNS if key in schedule} | schedule
        self.paradigm, self.form, self.schedule = paradigm, form, schedule
        self.limit = min(limit, len(schedule["phase"]))
        self._columns = [(name, column.tolist()) for name, column in schedule.items()]
        self.actions: list[int] = []
        self.feedback: Array | None = None
        self.over, self._reward = False, 0.0
        steps = paradigm.play(schedule)
        if not isinstance(steps, Generator) or (step := next(steps, _END)) is _END:
            raise UsageError("`play` yielded nothing. Write `action = yield Step(...)`.")
        form.check(step, 0)
        self._send, self.step = steps.send, step
        self.info = self._before = self._info_of(step, 0)
        for action in actions:
            self.take(int(action))

    def __reduce__(self) -> tuple[Any, ...]:
        """A generator cannot be copied or pickled, so a copy takes the same actions again."""
        idle = [0] if self.over and self.feedback is None else []  # clears the last feedback
        return Session, (self.paradigm, self.form, self.schedule, self.limit, self.actions + idle)

    def take(self, action: int) -> float:
        """Move on by one step, and return the reward."""
        step, reward, answer = self.step, 0.0, None
        feedback: Any = None
        if self.over:
            self.feedback = None
            return reward
        if step.options is None:
            action, feedback = 0, step.feedback
        elif action >= 0:
            answer = action
            if step.feedback is not None:
                feedback = step.feedback[action]
            if step.rewards is not None:
                reward = float(step.rewards[action])
        self.feedback = None if feedback is None else np.array(feedback, _FLOAT)
        self.actions.append(action)
        self._before, self._reward, t = self.info, reward, len(self.actions)
        try:
            self.step = step = self._send(answer) if t < self.limit else _END
        except StopIteration:
            self.step = step = _END
        if step is _END:
            self.over = True
            self.info = {key: absent(np.dtype(type(value))) for key, value in self.info.items()}
        else:
            self.info = self._info_of(step, t)
        return reward

    def _info_of(self, step: Step, t: int) -> dict[str, Any]:
        count = self.form.n_options
        # The cheap part of `check`, for the faults that would pass silently.
        if not (
            type(step) is Step
            and -1 <= step.correct_action < count
            and (step.options is None or len(step.options) == count)
        ):
            self.form.check(step, t)
        info: dict[str, Any] = {}
        row = t if step.row is None else step.row
        for name, column in self._columns:
            info[name] = column[row]
        info |= step.info
        info["correct_action"] = int(step.correct_action)
        if t and len(info) != len(self.info):
            raise _other_names(info, self.info)
        return info

    def picture(self) -> Array:
        code = self.step.stimulus
        return self.form.stimulus if code is None else self.paradigm.picture(np.asarray(code))

    def observation(self) -> Observation:
        """Return what is seen on the step that is due. The caller may write into the arrays."""
        step, form, feedback = self.step, self.form, self.feedback
        asked = step.options is not None
        options = np.array(step.options if asked else form.options, _FLOAT)
        flags = _FLAGS[asked, bool(step.start), feedback is not None].copy()
        if form.pixels:
            stimulus = np.array(self.picture(), np.uint8)
        else:
            stimulus = np.array(form.stimulus if step.stimulus is None else step.stimulus, _FLOAT)
        observation = form.blank.copy()
        observation["stimulus"] = stimulus
        for action, key in form.numbered:
            observation[key] = options[action]
        observation["asked"] = flags[0]
        observation["start"] = flags[1]
        observation["feedback"] = form.feedback.copy() if feedback is None else feedback
        observation["feedback_shown"] = flags[2]
        return observation

    def rows(self) -> tuple[Row | None, Row | None]:
        """Return the step that is due and the one before, as `Paradigm.view` takes them."""
        now = self.info | {"action": 0 if self.step.options is None else -1, "reward": 0.0}
        return None if self.over else now, self.last_row() if self.actions else None

    def last_row(self) -> Row:
        return self._before | {"action": self.actions[-1], "reward": self._reward}


def script_of(session: Session, actions: Iterable[int]) -> Script:
    """Take some actions in a new session, and return the steps on which they were taken."""
    form, rows, rewards, infos = session.form, [], [], []
    for action in actions:
        if session.over:
            break
        row = session.observation()
        row["asked"], row["start"] = row["asked"][0], row["start"][0]
        if form.pixels:
            row["stimulus"] = np.array(session.step.stimulus or 0)
        given = session.step.rewards
        rewards.append(np.zeros(form.n_options) if given is None else np.array(given, float))
        infos.append(session.info)
        session.take(action)
        row["feedback"] = form.feedback if session.feedback is None else session.feedback
        row["feedback_shown"] = np.array(session.feedback is not None, _FLOAT)
        rows.append(row)
    return Script(columns_of(rows), np.array(rewards), columns_of(infos))


def observations_of(sessions: Sequence[Session]) -> Observation:
    """Return each session's `observation`, with a leading participant axis."""
    form = sessions[0].form
    stimuli, options, feedback = [], [], []
    flags: list[bool] = []
    for session in sessions:
        step, last = session.step, session.feedback
        stimuli.append(form.stimulus if step.stimulus is None else step.stimulus)
        options.append(form.options if step.options is None else step.options)
        feedback.append(form.feedback if last is None else last)
        flags += step.options is not None, bool(step.start), last is not None
    if form.pixels:
        stimuli = [session.picture() for session in sessions]
    by_action = np.array(options, _FLOAT).swapaxes(0, 1).copy()
    by_flag = np.array(flags, _FLOAT).reshape(-1, 3).T.copy()
    observation = form.blank.copy()
    observation["stimulus"] = np.array(stimuli, form.stimulus.dtype)
    for action, key in form.numbered:
        observation[key] = by_action[action]
    observation["asked"] = by_flag[0, :, None]
    observation["start"] = by_flag[1, :, None]
    observation["feedback"] = np.array(feedback)
    observation["feedback_shown"] = by_flag[2, :, None]
    return observation


def infos_of(sessions: Sequence[Session]) -> dict[str, Array]:
    """Return each session's `info`, with a leading participant axis."""
    return columns_of([session.info for session in sessions])


def columns_of(rows: Sequence[Row], like: Row | None = None) -> dict[str, Array]:
    """Return an array for each name of the first row, or of `like`."""
    like = like or rows[0]
    try:
        values = zip(*map(itemgetter(*like), rows), strict=True)
    except KeyError:
        raise _other_names(like, next(row for row in rows if like.keys() - row.keys())) from None
    return dict(zip(like, map(np.array, values), strict=True))


def _other_names(first: Row, second: Row) -> UsageError:
    odd = ", ".join(sorted((first.keys() ^ second.keys()) - {"action", "reward"}))
    return UsageError(
        f"Only some steps have {odd} in their info. Give every step the same names, with -1 where "
        "there is no value."
    )
