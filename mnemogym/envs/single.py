"""One session of any paradigm as a Gymnasium environment."""

from operator import index, itemgetter
from typing import Any

import gymnasium as gym
import numpy as np

from mnemogym.envs import text
from mnemogym.envs.paradigm import Paradigm, Schedule, check_script
from mnemogym.envs.sessions import DELAYED, absent, lay_out
from mnemogym.errors import UsageError, unknown
from mnemogym.interface import Array, Observation, Script
from mnemogym.registry import locate

_IN_ORDER = itemgetter(
    "stimulus", "option_0", "option_1", "asked", "start", "feedback", "feedback_shown"
)


def open_paradigm(paradigm: str | Paradigm, options: dict[str, Any]) -> Paradigm:
    opened = locate(paradigm).of(options) if isinstance(paradigm, str) else paradigm
    opened.check_playable()
    return opened


def next_schedule(
    paradigm: Paradigm, rng: np.random.Generator, options: dict[str, Any] | None
) -> Schedule:
    """Return the schedule given to `reset`, or else a new one."""
    for name in options or ():
        if name != "schedule":
            raise unknown("option of reset", name, ["schedule"])
    return paradigm.checked(options["schedule"]) if options else paradigm.draw(rng)


class SessionEnv(gym.Env[Any, Any]):
    """One episode is one participant's whole session.

    `reset(options={"schedule": table})` replays a recorded schedule, and `schedule` holds the
    present one.
    """

    metadata = {"render_modes": ["rgb_array", "ansi"], "render_fps": 2}  # noqa: RUF012

    def __init__(self, paradigm: str | Paradigm, render_mode: str | None = None, **options: Any):
        if render_mode not in (None, *self.metadata["render_modes"]):
            raise unknown("render_mode", render_mode, self.metadata["render_modes"])
        self.render_mode = render_mode
        self.paradigm = open_paradigm(paradigm, options)
        self.task = self.paradigm.task()
        self.observation_space = self.task.observation_space
        self.action_space = gym.spaces.Discrete(2)
        self.schedule: Schedule = {}
        self._pixels = self.task.pixels
        self._t = self._steps = 0

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[Observation, dict[str, Any]]:
        super().reset(seed=seed)
        self.schedule = next_schedule(self.paradigm, self.np_random, options)
        script = self.paradigm.script(self.schedule)
        check_script(script)
        arrays = Script(script.seen, script.rewards, {}, spare=script.spare)
        columns = {key: column[0] for key, column in lay_out([arrays], self._pixels).items()}
        # A row of these arrays is handed out once and never read again, so it needs no copy.
        self._seen = _IN_ORDER(columns)
        # Lists give plain Python values, and are faster to index.
        self._info = {key: [*c.tolist(), absent(c.dtype)] for key, c in script.info.items()}
        self._blank_row = dict.fromkeys(self._info)
        self._rewards = columns["rewards"]
        self._forks = [
            (fork.target.tolist(), [self._move(columns, *item) for item in fork.values.items()])
            for fork in script.forks
        ]
        self._t, self._steps = 0, len(script)
        return self._observe(), self._row(0)

    def step(self, action: Any) -> tuple[Observation, float, bool, bool, dict[str, Any]]:
        t = self._t
        if t == self._steps:
            raise gym.error.ResetNeeded("No session is under way. Call reset() to start one.")
        try:
            choice = index(action)
        except TypeError:
            choice = -1
        if choice not in (0, 1):
            raise UsageError(f"The action {action!r} is not valid. Use the integer 0 or 1.")
        reward = float(self._rewards.item(t, choice))
        if choice and self._forks:
            self._take_forks()
        self._t = t = t + 1
        return self._observe(), reward, t == self._steps, False, self._row(t)

    def render(self) -> Any:
        if self.render_mode is None:
            return None
        return text.render(self.paradigm, *self.rows(), self.render_mode)

    def rows(self) -> tuple[text.Row | None, text.Row | None]:
        """Return the present step's `info` and that of the step before, for a `Narrator`."""
        t = self._t
        return self._row(t) if t < self._steps else None, self._row(t - 1) if t else None

    def _observe(self) -> Observation:
        t = self._t
        # Spelt out, here and in `_row`, because a comprehension costs a tenth of a step.
        stimulus, option_0, option_1, asked, start, feedback, feedback_shown = self._seen
        observation = {
            "stimulus": stimulus[t],
            "option_0": option_0[t],
            "option_1": option_1[t],
            "asked": asked[t],
            "start": start[t],
            "feedback": feedback[t],
            "feedback_shown": feedback_shown[t],
        }
        if self._pixels:
            observation["stimulus"] = (
                self.paradigm.picture(observation["stimulus"])
                if t < self._steps
                else np.zeros(self.task.shape("stimulus"), np.uint8)
            )
        return observation

    def _row(self, t: int) -> dict[str, Any]:
        row: dict[str, Any] = self._blank_row.copy()
        for key, column in self._info.items():
            row[key] = column[t]
        return row

    def _move(
        self, columns: dict[str, Array], key: str, given: Array | str
    ) -> tuple[Any, int, Any]:
        """Return the column that a fork writes, its delay in rows, and the column that it reads."""
        source = columns[given] if isinstance(given, str) else given
        if key in self._info:
            return self._info[key], 0, source.tolist()
        return columns[key], int(key in DELAYED), source

    def _take_forks(self) -> None:
        for targets, moves in self._forks:
            if (row := targets[self._t]) >= 0:
                for column, delay, source in moves:
                    column[row + delay] = source[row]
