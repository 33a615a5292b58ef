"""Sessions that respond to choices: what runs the generator `Paradigm.play`."""

from collections.abc import Iterable, Sequence
from itertools import product
from typing import Any

import numpy as np

from mnemogym.envs.paradigm import Paradigm, Schedule, absent, declared
from mnemogym.errors import UsageError
from mnemogym.interface import Array, Observation, Script, Step, Task

_END = Step()
_FLOAT = np.dtype(np.float32)
_FLAGS = {flags: np.array(flags, _FLOAT)[:, None] for flags in product((False, True), repeat=3)}


class Format:
    """A task's keys and empty arrays, worked out once for all its sessions."""

    def __init__(self, task: Task):
        self.keys, self.option_keys, self.pixels = task.keys, task.option_keys, task.pixels
        self.n_options = task.n_options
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
    """One session of a paradigm that has `play`.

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
        limit: int | None = None,
        actions: Iterable[int] = (),
    ):
        self.paradigm, self.form, self.schedule = paradigm, form, schedule
        columns = [column.tolist() for column in schedule.values()]
        self._names, self._rows = tuple(schedule), list(zip(*columns, strict=True))
        self.limit = len(self._rows) if limit is None else min(limit, len(self._rows))
        self.actions: list[int] = []
        self.feedback: Array | None = None
        self.over = False
        self._rewards: list[float] = []
        self._infos: list[dict[str, Any]] = []
        self._asked: list[bool] = []
        self._pays: list[Any] = []
        try:
            self._send = paradigm.play(schedule).send
            self.step = self._send(None)
        except (StopIteration, AttributeError) as error:
            if isinstance(error, AttributeError) and error.name != "send":
                raise
            raise UsageError("`play` yielded nothing. Write `action = yield Step(...)`.") from None
        form.check(self.step, 0)
        self._note(self.step, 0)
        for action in actions:
            self.take(int(action))

    def __reduce__(self) -> tuple[Any, ...]:
        """A generator cannot be copied or pickled, so a copy takes the same actions again."""
        actions = self.actions + [0] * (self.over and self.feedback is None)
        return Session, (self.paradigm, self.form, self.schedule, self.limit, actions)

    def take(self, action: int) -> float:
        """Move on by one step, and return the reward."""
        step, reward, feedback, answer = self.step, 0.0, None, None
        if self.over:
            self.feedback = None
            return reward
        if step.options is None:
            action, feedback = 0, step.feedback
        elif action >= 0:
            answer = action
            if step.feedback is not None:
                feedback = step.feedback[action]  # type: ignore[assignment]
            if step.rewards is not None:
                reward = float(step.rewards[action])
        self.feedback = None if feedback is None else np.array(feedback, _FLOAT)
        self.actions.append(action)
        self._rewards.append(reward)
        t = len(self.actions)
        try:
            self.step = step = self._send(answer) if t < self.limit else _END
        except StopIteration:
            self.step = step = _END
        if step is _END:
            self.over = True
            self.info = {key: absent(np.asarray(value).dtype) for key, value in self.info.items()}
        else:
            self._note(step, t)
        return reward

    def _note(self, step: Step, t: int) -> None:
        """Record the step that has become due."""
        count = self.form.n_options
        # The cheap part of `check`, for the faults that would pass silently.
        if not (
            type(step) is Step
            and -1 <= step.correct_action < count
            and (step.options is None or len(step.options) == count)
        ):
            self.form.check(step, t)
        info = dict(zip(self._names, self._rows[t if step.row is None else step.row]))  # noqa: B905
        info.update(step.info)
        info["correct_action"] = int(step.correct_action)
        if t and info.keys() != self.info.keys():
            odd = ", ".join(sorted(info.keys() ^ self.info.keys()))
            raise UsageError(
                f"Steps {t - 1} and {t} differ in the names of their info: {odd}. Give every step "
                "the same names, with -1 where there is no value."
            )
        self.info = info
        self._infos.append(info)
        self._asked.append(step.options is not None)
        self._pays.append((0,) * count if step.rewards is None else tuple(step.rewards))

    def stimulus(self) -> Any:
        given = self.step.stimulus
        if given is None:
            return self.form.stimulus
        return self.paradigm.picture(np.asarray(given)) if self.form.pixels else given

    def observation(self) -> Observation:
        """Return the step that is due as new arrays."""
        step, form, feedback = self.step, self.form, self.feedback
        asked = step.options is not None
        options = np.array(step.options if asked else form.options, _FLOAT)
        flags = _FLAGS[asked, bool(step.start), feedback is not None].copy()
        observation = {"stimulus": np.array(self.stimulus(), form.stimulus.dtype)}
        for action, key in enumerate(form.option_keys):
            observation[key] = options[action]
        observation["asked"], observation["start"] = flags[0], flags[1]
        observation["feedback"] = (form.feedback if feedback is None else feedback).copy()
        observation["feedback_shown"] = flags[2]
        return observation

    def row(self, t: int) -> dict[str, Any]:
        """Return a step's `info` with its action and reward, as `Paradigm.view` takes it."""
        if t < len(self.actions):
            return self._infos[t] | {"action": self.actions[t], "reward": self._rewards[t]}
        return self._infos[t] | {"action": -1 if self._asked[t] else 0, "reward": 0.0}

    def rows(self) -> tuple[dict[str, Any] | None, dict[str, Any] | None]:
        """Return the `row` that is due and the one before."""
        t = len(self.actions)
        return None if self.over else self.row(t), self.row(t - 1) if t else None

    def history(self) -> dict[str, Array]:
        """Return `info` and `asked` as columns, up to the step that is due."""
        columns = {key: np.array([info[key] for info in self._infos]) for key in self.info}
        return columns | {"asked": np.array(self._asked)}

    def pays(self) -> Array:
        """Return what each action pays on each of those steps."""
        return np.array(self._pays, float)

    def script(self) -> Script:
        """Return the steps up to the one that is due, as the actions shaped them."""
        form, rows = self.form, []
        again = Session(self.paradigm, form, self.schedule, self.limit)
        for t in range(len(self._infos)):
            step, row = again.step, again.observation()
            if form.pixels:
                row["stimulus"] = np.array(step.stimulus or 0)
            again.take(self.actions[t] if t < len(self.actions) else -1)
            shown = again.feedback is not None
            row["feedback"] = form.feedback if again.feedback is None else again.feedback
            flags = {"asked": row["asked"][0], "start": row["start"][0], "feedback_shown": shown}
            rows.append(row | flags)
        seen = {key: np.array([row[key] for row in rows]) for key in form.keys}
        info = self.history()
        del info["asked"]
        return Script(seen, self.pays(), info)


def observations_of(sessions: Sequence[Session]) -> Observation:
    """Return each session's `observation`, with a leading participant axis."""
    form, steps = sessions[0].form, [session.step for session in sessions]
    options = np.array([form.options if s.options is None else s.options for s in steps], _FLOAT)
    feedback = [form.feedback if each.feedback is None else each.feedback for each in sessions]
    flags = np.array(
        [
            [step.options is not None for step in steps],
            [step.start for step in steps],
            [each.feedback is not None for each in sessions],
        ],
        _FLOAT,
    )[..., None]
    return {
        "stimulus": np.array([each.stimulus() for each in sessions], form.stimulus.dtype),
        **dict(zip(form.option_keys, np.ascontiguousarray(options.swapaxes(0, 1)), strict=True)),
        "asked": flags[0],
        "start": flags[1],
        "feedback": np.array(feedback),
        "feedback_shown": flags[2],
    }


def infos_of(sessions: Sequence[Session]) -> dict[str, Array]:
    """Return each session's `info`, with a leading participant axis."""
    infos = [session.info for session in sessions]
    return {key: np.array([info[key] for info in infos]) for key in infos[0]}
