"""Two small experiments with any number of options, whose sessions end at different times."""

from dataclasses import dataclass
from typing import ClassVar

import numpy as np
import pytest

from mnemogym.envs.paradigm import (
    Column,
    Paradigm,
    Step,
    Task,
    Tile,
    View,
    observation_space,
    outcomes,
    rows,
    vector,
)

_ITEMS = np.eye(6, dtype=np.float32)


@dataclass(frozen=True)
class ToCriterion(Paradigm):
    """Choose among one-hot items until `criterion` answers in a row are right.

    To earn, one item always pays. To match, each of two cues goes with one item.
    """

    CONDITIONS = ("standard",)
    COLUMNS: ClassVar = {
        "phase": Column("Always `test`.", choices=("test",), derived=True),
        "cue": Column("The item that is shown.", 4, 5),
        "target": Column("The right item.", 0, 3),
    }
    INSTRUCTIONS = "Choose an item."

    goal: str = "earn"
    choices: int = 3
    trials: int = 60
    criterion: int = 1000

    def task(self):
        feedback = vector(6 + (self.goal == "earn"))
        return Task(observation_space(vector(6), vector(6), feedback, self.choices), self.goal)

    def n_steps(self):
        return self.trials

    def draw(self, rng):
        cues = rng.integers(2, size=self.trials)
        roles = rng.permutation(self.choices) if self.shuffle_roles else np.array([2, 0])
        targets = roles[cues * (self.goal == "match")]
        return {"phase": np.full(self.trials, "test"), "cue": 4 + cues, "target": targets}

    def play(self, schedule):
        streak, options = 0, _ITEMS[: self.choices]
        for row in rows(schedule):
            pays, taught = _ITEMS[row.target, : self.choices], _ITEMS[[row.target] * self.choices]
            action = yield Step(
                stimulus=_ITEMS[row.cue],
                options=options,
                feedback=outcomes(options, pays) if self.goal == "earn" else taught,
                rewards=pays,
                correct_action=row.target,
            )
            streak = streak + 1 if action == row.target else 0
            if streak == self.criterion:
                return

    def view(self, info):
        options = tuple(Tile(f"item {i}") for i in range(self.choices))
        return View("Which?", Tile(f"item {info['cue']}"), options, Tile(f"item {info['target']}"))


@pytest.fixture(scope="session")
def to_criterion():
    return ToCriterion
