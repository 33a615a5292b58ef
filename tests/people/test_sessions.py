"""Importing and exporting more than two options, and sessions that respond. All are invented."""

import json
import re
from dataclasses import dataclass
from pathlib import Path
from typing import ClassVar

import gymnasium as gym
import numpy as np
import pandas as pd
import pytest

import mnemogym
from mnemogym.envs import PARADIGMS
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
from mnemogym.errors import UsageError

SORT, BANDIT, MISS = "Classic-CardSort-v0", "Arms-v0", np.nan
OPTIONS = {"criterion": 2, "n_rules": 2, "n_cards": 8}
pytestmark = pytest.mark.usefixtures("folder")


def sorted_cards(arguments=None, **people):
    """Every card has the colour of key 3 and the shape of key 1, so 3, 3, 1, 1 ends a session."""
    trials = pd.concat(
        pd.DataFrame({"participant": who, "action": actions}) for who, actions in people.items()
    ).assign(colour=3, shape=1, number=0)
    arguments = {"options": OPTIONS} | (arguments or {})
    return mnemogym.import_trials(trials, SORT, progress=False, **arguments)


def test_rules_follow_from_the_choices_and_a_miss_steers_nothing():
    run = sorted_cards(a=[3, MISS, 3, 3, 1, 1], b=[3, 3, 1, 1])
    table = run.table().query("participant == 'a'")
    assert table["rule"].tolist() == ["colour"] * 3 + ["shape"] * 3
    assert table["correct"].tolist() == [1, 0, 1, 0, 1, 1]
    assert table["reward"].tolist() == [0, 0, 0, -1, 0, 0]
    assert run.chance == 0.25 and not run.record["unfit"]


@pytest.mark.parametrize(
    ("people", "kept"),
    [
        ({"early": [3, 3, 1, 1], "slow": [0] * 8, "slower": [2] * 8}, {"early", "slow", "slower"}),
        ({"early": [3, 3, 1, 1], "quit": [3, 3, 0, 0, 1]}, {"early"}),
        ({"early": [3, 3, 1, 1], "a": [0] * 6, "b": [2] * 6, "quit": [0] * 5}, {"early", "a", "b"}),
    ],
)
def test_reaching_the_criterion_or_the_limit_is_no_dropping_out(people, kept):
    assert set(sorted_cards({"exclude_dropouts": True}, **people).table()["participant"]) == kept


def test_rows_that_the_session_cannot_have_are_refused():
    with pytest.raises(UsageError, match="Row 4 comes after the choices of participant 'a'"):
        sorted_cards(a=[3, 3, 1, 1, 1])
    with pytest.raises(UsageError, match=r"Row 1 has action '4'\. Use a whole number from 0 to 3"):
        sorted_cards(a=[3, 4])


def test_scores_alone_name_no_short_session_a_dropout():
    scores = pd.DataFrame({"participant": list("aabbbbcccc"), "correct": 1})
    run = mnemogym.import_trials(scores, SORT, exclude_dropouts=True)
    assert run.table()["participant"].nunique() == 3


def test_a_transcript_has_each_key_and_no_feedback_after_a_miss():
    mnemogym.export(sorted_cards(a=[3, MISS, 2, 3]), "out.jsonl")
    line = json.loads(Path("out.jsonl").read_text())
    events = re.findall("^(?:Feedback|You press|You do not).*", line["text"], re.MULTILINE)
    right, wrong = (f"You press <<{line['keys'][key]}>>." for key in (3, 2))
    assert events == [
        *(right, "Feedback: Correct", "You do not answer."),
        *(wrong, "Feedback: Wrong", right, "Feedback: Correct"),
    ]


def test_an_export_imports_as_the_same_table():
    run = sorted_cards(a=[3, MISS, 3, 3, 1, 1], b=[3, 3, 1, 1])
    mnemogym.export(run, "out.csv")
    again = mnemogym.import_trials("out.csv", SORT, options=OPTIONS)
    pd.testing.assert_frame_equal(again.table(), run.table())


@dataclass(frozen=True)
class Arms(Paradigm):
    CONDITIONS = ("only",)
    INSTRUCTIONS = "Choose."
    SHORT: ClassVar = {}
    COLUMNS: ClassVar = {
        "phase": Column("", choices=("test",), derived=True),
        **{f"pays_{arm}": Column("", 0, 9, stand_in="reward") for arm in range(3)},
    }

    def task(self):
        return Task(observation_space(vector(1), vector(3), vector(4, 0, 9), options=3), "earn")

    def draw(self, rng):
        return self.complete({f"pays_{arm}": rng.integers(10, size=4) for arm in range(3)})

    def play(self, schedule):
        for row in rows(schedule):
            arms, pays = np.eye(3), [row.pays_0, row.pays_1, row.pays_2]
            best = int(np.argmax(pays))
            feedback = outcomes(arms, pays)
            yield Step(options=arms, feedback=feedback, rewards=pays, correct_action=best)

    def view(self, info):
        return View("Which?", None, tuple(map(Tile, "abc")), Tile(f"{info['reward']:g} points"))


@pytest.fixture
def pulls(monkeypatch):
    monkeypatch.setattr(PARADIGMS, "paths", dict(PARADIGMS.paths))
    mnemogym.register(BANDIT, Arms)
    trials = {"action": [2, 0, MISS, 1], "points": [7, 0, MISS, 4]}
    yield pd.DataFrame(trials).assign(participant="a", condition="only")
    del gym.registry[BANDIT]


def test_what_was_chosen_and_received_is_enough_and_nothing_made_up_is_scored(pulls):
    run = mnemogym.import_trials(pulls, BANDIT, columns={"reward": "points"})
    assert run.table()["reward"].tolist() == [7, 0, 0, 4] and not run.record["unfit"]
    assert run.table()["correct"].isna().all()
    assert run.record["stand_ins"] == ["pays_0", "pays_1", "pays_2"]
    mnemogym.export(run, "out.jsonl")
    assert "Feedback: 7 points" in Path("out.jsonl").read_text()
    mnemogym.export(run, "out.csv")
    assert "pays_0" not in pd.read_csv("out.csv")
    pd.testing.assert_frame_equal(mnemogym.import_trials("out.csv", BANDIT).table(), run.table())


def test_a_choice_needs_its_outcome(pulls):
    with pytest.raises(UsageError, match=r"or else reward\."):
        mnemogym.import_trials(pulls, BANDIT)
    with pytest.raises(UsageError, match="Row 1 has an action and no reward"):
        mnemogym.import_trials(pulls.assign(reward=[7, MISS, MISS, 4]), BANDIT)


def test_a_table_with_every_payoff_is_scored_by_them(pulls):
    run = mnemogym.import_trials(pulls.assign(pays_0=1, pays_1=2, pays_2=3, reward="x"), BANDIT)
    assert run.table()["correct"].tolist() == [1, 0, 0, 0] and not run.record["stand_ins"]


def test_a_model_is_scored_on_a_table_with_stand_ins(pulls):
    both = pd.concat([pulls, pulls.assign(participant="b")], ignore_index=True)
    run = mnemogym.import_trials(both, BANDIT, columns={"reward": "points"})
    fit = mnemogym.fit(run, "random", folds=2, jobs=1, progress=False)
    assert fit.scores.query("model == 'random'")["held_out"].tolist() == pytest.approx(
        [3 * np.log(1 / 3)] * 2
    )
