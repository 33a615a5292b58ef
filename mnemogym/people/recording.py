"""One person's way through a session: the screen that is due, and their responses so far."""

from collections.abc import Mapping
from dataclasses import dataclass, fields
from typing import Any

import numpy as np
import pandas as pd

from mnemogym.envs import make_paradigm
from mnemogym.envs.paradigm import Paradigm, Schedule, Tile, View
from mnemogym.envs.sessions import Sessions
from mnemogym.people.importer import people_record
from mnemogym.people.session import rated, scored

# Practice teaches the controls on material of its own. The task's stimuli would teach something
# that no model is shown, and a fit would then miss the person's first trials.
_WATCHING = (View("A screen without a question moves on by itself.", Tile("Just watch")),)
_CHOOSING = tuple(
    View("Which is the same?", Tile(cue), (Tile(left), Tile(right)), Tile(f"The answer was {cue}"))
    for cue, left, right in ("774", "282", "535", "996")
)
_RATING = (
    View("Which would you rather drink?", options=(Tile("Water"), Tile("Juice"))),
    View("Which season do you prefer?", options=(Tile("Spring"), Tile("Autumn"))),
)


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
    """

    def __init__(
        self,
        paradigm: Paradigm,
        schedule: Schedule,
        participant: str,
        ratings: bool,
        practice: bool,
    ):
        self.paradigm, self.participant, self.ratings = paradigm, participant, ratings
        script = paradigm.script(schedule)
        self._sessions = Sessions(paradigm, [script])
        self._asked, self._starts = script.seen["asked"] > 0, script.seen["start"] > 0
        self._practice: tuple[View, ...] = ()
        if practice:
            watching = () if self._asked.all() else _WATCHING
            self._practice = watching + (_RATING if ratings else _CHOOSING)
        self.steps = len(script)
        self.step = -len(self._practice)
        self.responses: dict[int, Response] = {}
        self._rewards = np.zeros(self.steps)

    @property
    def finished(self) -> bool:
        return self.step == self.steps

    @property
    def asked(self) -> bool:
        """Whether the step that is due wants an answer."""
        if self.step < 0:
            return self._practice[self.step].options is not None
        return bool(self._asked[self.step])

    @property
    def pausable(self) -> bool:
        """Whether a break may come before the step that is due: never within a story or journey."""
        return self.step > 0 and bool(self._starts[self.step] or not self._starts[1:].any())

    def view(self, step: int) -> View:
        """Return a step's screen. Its feedback is right only once the step has been taken."""
        if step < 0:
            return self._practice[step]
        return self.paradigm.view(self._sessions.row(0, step))

    def take(self, response: Response) -> None:
        """Move on by one step."""
        if self.step >= 0:
            action = int((response.answer or 0) > 0.5)
            self._rewards[self.step] = self._sessions.advance(np.array([action]))[0]
        self.responses[self.step] = response
        self.step += 1

    def table(self) -> pd.DataFrame:
        """Return the steps so far as rows of a run, without the practice."""
        done = max(self.step, 0)
        given = {
            field.name: np.array(
                [getattr(self.responses[t], field.name) for t in range(done)], float
            )
            for field in fields(Response)
        }
        answers = given.pop("answer")
        actions = np.where(np.isnan(answers), np.nan, answers > 0.5)
        seen = {name: rows[0, :done] for name, rows in self._sessions.history().items()}
        table = pd.DataFrame(scored(seen, actions, self._rewards[:done]) | given).assign(
            condition=self.paradigm.condition, participant=self.participant, trial=np.arange(done)
        )
        return rated(table.assign(rating=answers)) if self.ratings else table


def given_options(env: str, options: Mapping[str, Any] | None, short: bool) -> dict[str, Any]:
    """Return the options that someone asked for, over those of the short version if they did."""
    return {**(make_paradigm(env, {}).SHORT if short else {}), **(options or {})}


def usual_record(env: str) -> dict[str, Any]:
    """Return what stands for an option that is newer than a stored run."""
    return {"options": people_record(env, make_paradigm(env, {}), {})["options"]}
