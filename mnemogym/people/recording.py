"""Recording one participant's session: the current screen, and the responses so far."""

from collections.abc import Mapping
from dataclasses import dataclass, fields, replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from mnemogym import __version__
from mnemogym.envs import make_paradigm
from mnemogym.envs.paradigm import Paradigm, Schedule, Tile, View
from mnemogym.envs.sessions import Sessions, lay_out
from mnemogym.interface import Array
from mnemogym.people.importer import people_record
from mnemogym.people.session import rated, scored
from mnemogym.records import Folder


@dataclass(frozen=True)
class Response:
    """What a person did on one step. None stands for what was not asked, or is not known.

    Attributes:
        answer: The action, or their rating of action 1 from 0 to 1.
        response_time: Seconds from the frame that showed the question.
        lost_focus: Whether they left the page since the step before.
        paused: Whether a break, a reload or a lost connection came before the step.
    """

    answer: float | None = None
    response_time: float | None = None
    lost_focus: bool | None = None
    paused: bool | None = None


class Recording:
    """A session, in memory. Steps count from 0, and those of the practice are negative.

    Args:
        ratings: Whether questions are answered with a rating instead of a choice.
        practice: Whether a few steps that teach the controls come first.

    Attributes:
        first: The number of the first step.
        steps: The most that the session can have.
        earned: The sum of the rewards so far.
    """

    def __init__(self, paradigm: Paradigm, schedule: Schedule, ratings: bool, practice: bool):
        self.paradigm, self.schedule, self.ratings = paradigm, schedule, ratings
        self.n_options = paradigm.task().n_options
        self._sessions = Sessions.of(paradigm, [schedule])
        usual = lay_out(paradigm, schedule).seen
        self._has_episodes = bool(usual["start"][1:].any())
        watching = not usual["asked"].all()
        self._practice = _practice(self.n_options, ratings, watching) if practice else []
        self.step = self.first = -len(self._practice)
        self.steps, self.earned = self._sessions.steps, 0.0
        self.responses: dict[int, Response] = {}
        self._rewards: list[float] = []

    @property
    def finished(self) -> bool:
        return self._sessions.over

    @property
    def asked(self) -> bool:
        """Whether the step that is due wants an answer."""
        if self.step < 0:
            return self._practice[self.step].options is not None
        return bool(self._sessions.asked()[0])

    @property
    def pausable(self) -> bool:
        """Whether a break may come before the step that is due: never within a story or journey."""
        if self.step <= 0 or not self._has_episodes:
            return self.step > 0
        return bool(self._sessions.column("start")[0, self.step])

    def view(self, step: int) -> View:
        """Return a step's screen. A question's feedback is right only once it is answered."""
        return self._practice[step] if step < 0 else self._sessions.view(0, step)

    def take(self, response: Response) -> None:
        """Move on by one step."""
        if self.step >= 0:
            action = self._actions(np.array([[response.answer]], float))
            self._rewards.append(float(self._sessions.follow(action)[0, 0]))
            self.earned += self._rewards[-1]
        self.responses[self.step] = response
        self.step += 1

    def table(self) -> pd.DataFrame:
        """Return the steps so far as rows of a run, without the practice or who took them."""
        done = len(self._rewards)
        given = {
            field.name: np.array(
                [getattr(self.responses[t], field.name) for t in range(done)], float
            )
            for field in fields(Response)
        }
        answers = given.pop("answer")
        actions = self._actions(answers)
        seen = {name: rows[0, :done] for name, rows in self._sessions.history().items()}
        table = pd.DataFrame(scored(seen, actions, np.array(self._rewards)) | given)
        table = table.assign(trial=np.arange(done))
        return rated(table.assign(rating=answers)) if self.ratings else table

    def _actions(self, answers: Array) -> Array:
        return np.where(np.isnan(answers), np.nan, answers > 0.5) if self.ratings else answers


def _practice(n_options: int, ratings: bool, watching: bool) -> list[View]:
    """Return steps that teach the controls, on material that the task does not use.

    The task's stimuli would teach something that no model is shown, and a fit would then miss the
    person's first trials. Stored steps are numbered by how many these are.
    """
    views = [View("A screen without a question moves on by itself.", Tile("Just watch"))] * watching
    if ratings:
        views += [
            View("Which would you rather drink?", options=(Tile("Water"), Tile("Juice"))),
            View("Which season do you prefer?", options=(Tile("Spring"), Tile("Autumn"))),
        ]
    else:
        for turn, place in enumerate((0, n_options - 1, 1, 0)):
            options = tuple(Tile(str(20 * turn + 21 + 3 * n)) for n in range(n_options))
            answer = Tile(f"The answer was {options[place].text}")
            views.append(View("Which is the same?", options[place], options, answer))
    notice = "First come a few screens that only show you how to answer. They do not count."
    return [replace(view, notice=notice) for view in views]


def given_options(
    env: str, options: Mapping[str, Any] | None, short: bool, folder: Path
) -> dict[str, Any]:
    """Return the options that someone asked for, over those of the short version if they did.

    A folder keeps the short version of the release that began it.
    """
    usual = make_paradigm(env, {}).SHORT if short else {}
    held = Folder(folder, "run").check()
    if held.get("versions", {}).get("mnemogym") != __version__:
        usual = {k: held.get("given_options", {}).get(k, v) for k, v in usual.items()}
    return {**usual, **(options or {})}


def usual_record(env: str) -> dict[str, Any]:
    """Return the default options, to assume for those that an older run's record lacks."""
    return {"options": people_record(env, make_paradigm(env, {}), {})["options"]}
