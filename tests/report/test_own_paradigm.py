"""Reports and TensorBoard for paradigms with more options, no study and sessions that respond."""

from dataclasses import dataclass
from typing import ClassVar

import numpy as np
import pytest
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

import mnemogym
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
from mnemogym.report.figure_data import figure_data
from mnemogym.settings import setting

ARMS = np.eye(3, dtype=np.float32)
QUIET = {"jobs": 1, "progress": False}


@dataclass(frozen=True)
class Bandit(Paradigm):
    """One of three arms pays. The session ends with a number of wins, or after 40 pulls."""

    CONDITIONS = ("plain",)
    COLUMNS: ClassVar = {
        "phase": Column("There is no test.", choices=("play",), derived=True),
        "best": Column("The arm that pays.", 0, 2),
    }
    INSTRUCTIONS, SHORT = "Win.", {}
    wins: int = setting(40, "Wins that end the session.")
    scored: bool = setting(True, "Whether the paying arm counts as the right answer.")

    def task(self):
        return Task(observation_space(vector(1), vector(3), vector(4), options=3), "earn")

    def draw(self, rng):
        return {"phase": np.full(40, "play"), "best": np.full(40, rng.integers(3))}

    def play(self, schedule):
        won = 0
        for row in rows(schedule):
            pays, right = ARMS[row.best], row.best if self.scored else -1
            step = Step(
                stimulus=[1.0],
                options=ARMS,
                feedback=outcomes(ARMS, pays),
                rewards=pays,
                correct_action=right,
            )
            won += (yield step) == row.best
            if won == self.wins:
                return

    def view(self, info):
        return View("Which arm?", options=tuple(map(Tile, "abc")))

    def curve_bin(self):
        return 1


class InTurn:
    """Tries the arms in order, and stays with the one that pays."""

    def __init__(self):
        self.arm = 0

    def act(self, observation):
        return ARMS[self.arm]

    def learn(self, observation, action, after):
        self.arm += int(after["feedback"][-1] == 0)


@pytest.fixture
def played(folder, monkeypatch):
    monkeypatch.setattr(mnemogym.envs.PARADIGMS, "paths", dict(mnemogym.envs.PARADIGMS.paths))
    monkeypatch.delitem(mnemogym.envs.gym.registry, "ThreeArms-v0", raising=False)
    mnemogym.register("ThreeArms-v0", Bandit)

    def train(agent, **options):
        run = mnemogym.train(agent, "ThreeArms-v0", participants=12, options=options, **QUIET)
        del mnemogym.envs.PARADIGMS.paths["ThreeArms-v0"]  # as in another process
        return run

    return train


def test_a_bandit_without_a_study_or_a_test_gets_its_measures_beside_chance(played):
    run = played(InTurn)
    report, losses = mnemogym.evaluate(run), run.table()["best"].mean()  # it loses `best` times
    (table,) = report.tables
    row = table.frame().iloc[0]
    assert row["Accuracy"] == pytest.approx(1 - losses / 40)
    assert row["Reward a session"] == pytest.approx(40 - losses)
    assert f"Accuracy: {row['Accuracy']:.3f}" in report.headline and not report.warnings
    assert list(report.figures) == ["ThreeArms-v0-measures", "ThreeArms-v0-learning"]
    for figure in report.figures.values():
        assert figure_data(figure).query("series == 'chance'")["y"].tolist() == [1 / 3]


def test_without_right_answers_the_curve_is_of_reward(played):
    report = mnemogym.evaluate(played(InTurn, scored=False))
    assert "Accuracy" not in report.headline
    curve = figure_data(report.figures["ThreeArms-v0-reward"]).query("mark == 'line'")
    assert curve["y"].iloc[1:].tolist() == [1] * 19


def test_tensorboard_stops_its_means_where_the_quick_learners_leave(played):
    run = played(InTurn, wins=3)
    best = run.table().groupby("participant")["best"].first()
    events = EventAccumulator(str(run.curve_folder("plain")), {"scalars": 0}).Reload()

    def values(tag):
        return [point.value for point in events.Scalars(tag)]

    # A session lasts `best` + 3 pulls, and is right from pull `best` on.
    assert values("accuracy") == pytest.approx([(best <= pull).mean() for pull in range(3)])
    assert values("playing") == pytest.approx([(best + 3 > pull).mean() for pull in range(5)])
    assert values("session_length") == pytest.approx([best.mean() + 3])


def test_a_sweep_of_the_card_sort_has_its_measures(folder):
    grid = {"option_grid": {"n_cards": [3, 5]}, "participants": 2}
    report = mnemogym.sweep("random", "Classic-CardSort-v0", **grid, **QUIET)
    assert report.table["Cards used:standard"].tolist() == [3, 5]
    shown = figure_data(report.figures["sweep-accuracy"])
    assert shown.query("series == 'chance'")["y"].tolist() == [0.25]
