"""One session of any paradigm as a Gymnasium environment."""

from collections.abc import Mapping, Sequence
from dataclasses import asdict
from operator import index
from typing import Any, cast

import gymnasium as gym
import numpy as np

from mnemogym.envs import text
from mnemogym.envs.paradigm import Paradigm, Schedule, absent, check_script
from mnemogym.envs.responding import Format, Session
from mnemogym.envs.sessions import FLAGS, moves_of
from mnemogym.envs.time_limit import time_limit
from mnemogym.errors import UsageError, unknown
from mnemogym.interface import KEYS, Array, Fork, Observation, Script
from mnemogym.registry import locate

_RENDER_MODES = ("rgb_array", "ansi")


def open_paradigms(
    paradigm: str | Paradigm,
    options: dict[str, Any],
    conditions: str | Sequence[str] | None,
    render_mode: str | None,
) -> list[Paradigm]:
    """Check an environment's arguments, and return its paradigm in each condition that it mixes."""
    if render_mode not in (None, *_RENDER_MODES):
        raise unknown("render_mode", render_mode, _RENDER_MODES)
    check_conditions(options, conditions)
    if isinstance(paradigm, str):
        paradigm = locate(paradigm).of(options)
    elif options:
        paradigm = paradigm.of(asdict(paradigm) | options)
    mixture = cast(Paradigm, paradigm).mixture(conditions)
    for each in mixture:
        each.check_playable()
    return mixture


def check_conditions(options: Mapping[str, Any], conditions: str | Sequence[str] | None) -> None:
    if conditions is not None and "condition" in options:
        raise UsageError("Give `condition=` for one condition or `conditions=` to mix, not both.")


def check_flags(**flags: Any) -> None:
    for name, value in flags.items():
        if value not in (True, False):
            raise UsageError(f"{name}={value!r} must be True or False.")


def given_schedule(paradigm: Paradigm, options: dict[str, Any] | None) -> Schedule | None:
    """Return the schedule among the options of `reset`, if there is one."""
    for name in options or ():
        if name != "schedule":
            raise unknown("option of reset", name, ["schedule"])
    return paradigm.checked(options["schedule"]) if options else None


def valid(options: int) -> str:
    """Say which actions are valid."""
    return "the integer 0 or 1" if options == 2 else f"an integer from 0 to {options - 1}"


def numeric(paradigm: Paradigm, info: Mapping[str, Array]) -> dict[str, Array]:
    """Return `info` with each label as its place among its column's choices, or else -1."""
    numbers = dict(info)
    for key, values in info.items():
        if values.dtype.kind == "U":
            numbers[key] = np.full(values.shape, -1)
            for i, label in enumerate(
                paradigm.COLUMNS[key].choices if key in paradigm.COLUMNS else ()
            ):
                numbers[key][values == label] = i
    return numbers


class SessionEnv(gym.Env[Any, Any]):
    """One episode is one participant's whole session.

    `reset(options={"schedule": table})` replays a recorded schedule.

    Args:
        paradigm: The experiment, or the path of its class.
        render_mode: `rgb_array` or `ansi`.
        conditions: A list of conditions, or `all`. Each session draws one of them.
        numeric_info: Whether `info` has numbers in place of its labels, such as `phase`.
        defer_rewards: Whether rewards for answers without feedback are held back, and paid in one
            sum on the session's last step, or at `max_episode_steps`. The return stays the same.
        **options: The paradigm's.

    Attributes:
        paradigm: The experiment, in the present session's condition.
        schedule: The present session's.
    """

    metadata = {"render_modes": list(_RENDER_MODES), "render_fps": 2}  # noqa: RUF012

    def __init__(
        self,
        paradigm: str | Paradigm,
        render_mode: str | None = None,
        *,
        conditions: str | Sequence[str] | None = None,
        numeric_info: bool = False,
        defer_rewards: bool = False,
        **options: Any,
    ):
        check_flags(numeric_info=numeric_info, defer_rewards=defer_rewards)
        self._paradigms = open_paradigms(paradigm, options, conditions, render_mode)
        self.paradigm, self.render_mode = self._paradigms[0], render_mode
        self.task = self.paradigm.task()
        self.observation_space = self.task.observation_space
        self._actions = self.task.n_options
        self.action_space = gym.spaces.Discrete(self._actions)
        self.schedule: Schedule = {}
        self._pixels, self._numeric = self.task.pixels, numeric_info
        self._defer, self._held = defer_rewards, 0.0
        self._t = self._steps = self._choice = self._limit = 0
        self._narrator: text.Narrator | None = None
        self._format = Format(self.task)
        self._session: Session | None = None  # where the paradigm responds

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[Observation, dict[str, Any]]:
        super().reset(seed=seed)
        given, mixed = given_schedule(self._paradigms[0], options), len(self._paradigms)
        drawn = self.np_random.integers(mixed) if mixed > 1 and given is None else 0
        self.paradigm = self._paradigms[drawn]
        self.schedule = given or self.paradigm.draw(self.np_random)
        self._narrator, self._held = None, 0.0
        if self._defer:
            self._limit = time_limit(self)
        if self.paradigm.responds:
            self._session = session = Session(self.paradigm, self._format, self.schedule)
            self._t, self._steps = 0, session.limit
            return session.observation(), self._info_of(session)
        self._lay_out(self.paradigm.script(self.schedule))
        return self._observation(0), self._row(0)

    def _lay_out(self, script: Script) -> None:
        """Keep the script as lists and rows: a step of `Sessions` costs several times as much."""
        check_script(script, self._actions)
        self._t, self._steps = 0, len(script)
        columns: dict[str, Any] = {key: column.copy() for key, column in script.spare.items()}
        columns["rewards"] = self._rewards = script.rewards.astype(float)
        # A row of these arrays is handed out once and never read again, so it needs no copy.
        # The extra row of zeros is the terminal observation, and as row -1 the first feedback.
        for key in self._format.keys:
            column = script.seen[key]
            dtype = column.dtype if self._pixels and key == "stimulus" else np.float32
            rows = np.zeros((self._steps + 1, *column.shape[1:]), dtype)
            rows[:-1] = column
            columns[key] = rows[:, None] if key in FLAGS else rows
        self._seen = [columns[key] for key in KEYS]
        self._more_options = [(key, columns[key]) for key in self._format.option_keys[2:]]
        self._labelled: dict[str, list[Any]] = {}
        for key, column in script.info.items():
            self._labelled[key] = values = column.tolist()
            values.append(absent(column.dtype))
        info = self._labelled
        if self._numeric:
            numbers = numeric(self.paradigm, script.info)
            labels = [key for key, column in script.info.items() if column.dtype.kind == "U"]
            info = self._labelled | {key: [*numbers[key].tolist(), -1] for key in labels}
        self._info, self._blank_row = list(info.items()), dict.fromkeys(info)
        columns |= self._labelled
        self._forks = [
            (fork.action, fork.target.tolist(), moves_of(_with_lists(fork, script), columns))
            for fork in script.forks
        ]

    def step(self, action: Any) -> tuple[Observation, float, bool, bool, dict[str, Any]]:
        t = self._t
        if t == self._steps:
            raise gym.error.ResetNeeded("No session is under way. Call reset() to start one.")
        try:
            choice = index(action)
        except TypeError:
            choice = -1
        if not 0 <= choice < self._actions:
            raise UsageError(f"The action {action!r} is not valid. Use {valid(self._actions)}.")
        self._choice = choice
        if session := self._session:
            reward = session.take(choice)
            self._t = self._steps if session.over else t + 1
            if self._defer:
                reward = self._paid_now(reward, session.feedback is not None)
            return session.observation(), reward, session.over, False, self._info_of(session)
        reward = self._rewards.item(t, choice)
        if choice:
            for taken_by, targets, moves in self._forks:
                if taken_by == choice and targets[t] >= 0:
                    row = targets[t]
                    for column, source in moves:
                        column[row] = source[row]
        self._t = t = t + 1
        observation = self._observation(t)
        if self._defer:
            reward = self._paid_now(reward, observation["feedback_shown"][0])
        return observation, reward, t == self._steps, False, self._row(t)

    def _paid_now(self, reward: float, feedback_shown: bool) -> float:
        if not feedback_shown:
            self._held, reward = self._held + reward, 0.0
        if self._t == self._steps or self._t >= self._limit:
            self._held, reward = 0.0, reward + self._held
        return reward

    def render(self) -> Any:
        if self.render_mode is None:
            return None
        return text.render(self.paradigm, *self.rows(), self._choice, self.render_mode)

    def narrator(self) -> text.Narrator:
        """Return what tells the present session in words. Asking for it changes no session."""
        if self._narrator is None:
            self._narrator = text.Narrator(self.paradigm, self.np_random.spawn(1)[0])
        return self._narrator

    def rows(self) -> tuple[text.Row | None, text.Row | None]:
        """Return the present step's `info` and that of the step before, for a `Narrator`."""
        if not self._steps:
            raise gym.error.ResetNeeded("No session is under way. Call reset() to start one.")
        if self._session:
            return self._session.rows()
        now, before = (
            {key: column[t] for key, column in self._labelled.items()}
            if 0 <= t < self._steps
            else None
            for t in (self._t, self._t - 1)
        )
        return now, before

    def observe(self) -> Observation:
        return self._session.observation() if self._session else self._observation(self._t)

    def _observation(self, t: int) -> Observation:
        # Spelt out, here and in `_row`, because a comprehension costs a tenth of a step.
        stimulus, option_0, option_1, asked, start, feedback, feedback_shown = self._seen
        observation = {
            "stimulus": stimulus[t],
            "option_0": option_0[t],
            "option_1": option_1[t],
            "asked": asked[t],
            "start": start[t],
            "feedback": feedback[t - 1],
            "feedback_shown": feedback_shown[t - 1],
        }
        if self._more_options:
            observation |= {key: column[t] for key, column in self._more_options}
        if self._pixels:
            observation["stimulus"] = (
                self.paradigm.picture(observation["stimulus"])
                if t < self._steps
                else np.zeros(self.task.shape("stimulus"), np.uint8)
            )
        return observation

    def _row(self, t: int) -> dict[str, Any]:
        row: dict[str, Any] = self._blank_row.copy()
        for key, column in self._info:
            row[key] = column[t]
        return row

    def _info_of(self, session: Session) -> dict[str, Any]:
        if not self._numeric:
            return session.info.copy()
        columns = {key: np.array(value) for key, value in session.info.items()}
        return {key: value.item() for key, value in numeric(self.paradigm, columns).items()}


def _with_lists(fork: Fork, script: Script) -> Fork:
    """Return a fork whose values for `info` are plain Python values, as that column's are."""
    values: dict[str, Any] = {
        key: given.tolist() if key in script.info and not isinstance(given, str) else given
        for key, given in fork.values.items()
    }
    return Fork(fork.target, values, fork.action)
