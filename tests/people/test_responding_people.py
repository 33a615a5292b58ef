"""People in tasks that skip rows or keep a state: import, replay, serving. All are invented."""

from dataclasses import dataclass
from typing import ClassVar

import gymnasium as gym
import numpy as np
import pandas as pd
import pytest

import mnemogym
from mnemogym.envs import PARADIGMS
from mnemogym.envs.card_sort import CardSort
from mnemogym.envs.paradigm import (
    Column,
    Paradigm,
    Step,
    Task,
    Tile,
    View,
    observation_space,
    rows,
    vector,
)
from mnemogym.errors import UsageError
from mnemogym.fitting.replay import read_sessions
from mnemogym.people.recording import Recording, Response
from mnemogym.people.session import lacks_rows
from mnemogym.people.web.screens import fingerprint
from mnemogym.settings import setting

ID, ITEMS, QUIET = "Span-v0", np.eye(5), {"jobs": 1, "progress": False}
EDITS = {}


@dataclass(frozen=True)
class Span(Paradigm):
    """A staircase sets how many of two lures precede a question. Passing both ends the session."""

    CONDITIONS = ("only",)
    INSTRUCTIONS = ""
    SHORT: ClassVar = {}
    COLUMNS: ClassVar = {
        "phase": Column("", choices=("test",), derived=True),
        "lure": Column("Which lure, or 0 for the question.", 0, 2),
        "item": Column("", 0, 4),
    }
    streak: int = setting(2, "Right answers that add a lure.", low=1)

    def task(self):
        return Task(observation_space(vector(5), vector(5), vector(5), options=5), "match")

    def draw(self, rng):
        return self.complete({"lure": np.tile([1, 2, 0], 8), "item": rng.integers(5, size=24)})

    def play(self, schedule):
        delay = streak = 0
        for index, row in enumerate(rows(schedule)):
            info = {"delay": delay, "share": delay / 3, "level": "high" if delay else "low"}
            if row.lure == 0:
                action = yield Step(options=ITEMS, correct_action=row.item, info=info, row=index)
                streak = streak + 1 if action == row.item else 0
            elif row.lure <= delay:
                yield Step(stimulus=ITEMS[row.item], info=info, row=index)
            if streak == EDITS.get(delay, self.streak):
                delay, streak = delay + 1, 0
            if delay == 3:
                return

    def view(self, info):
        return View("", Tile(str(info["item"])), None if info["lure"] else (Tile("?"),) * 5)


@dataclass(frozen=True)
class Blocks(Span):
    """A right answer skips the next two rows, so sessions have from 8 to 24 questions."""

    def play(self, schedule):
        skipping = False
        for index, row in enumerate(rows(schedule)):
            if row.lure == 1 or not skipping:
                action = yield Step(options=ITEMS, correct_action=row.item, row=index)
                skipping = action == row.item


@pytest.fixture(autouse=True)
def registered(folder, monkeypatch):
    monkeypatch.setattr(PARADIGMS, "paths", dict(PARADIGMS.paths))
    mnemogym.register(ID, Span)
    mnemogym.register("Blocks-v0", Blocks)
    yield
    EDITS.clear()
    del gym.registry[ID], gym.registry["Blocks-v0"]


def lab(env=ID, **people):
    """Return a lab's table. Each person's answers are letters: r for right and w for wrong."""
    table = []
    for who, answers in people.items():
        task, left = gym.make(env), list(answers)
        (seen, info), over = task.reset(seed=0), False
        while left and not over:
            action = (info["item"] + (left.pop(0) == "w")) % 5 if seen["asked"][0] else None
            table.append({"participant": who, **info, "action": action})
            seen, _, over, _, info = task.step(action or 0)
    return pd.DataFrame(table).drop(columns="correct_action")


def kept(table, env=ID):
    run = mnemogym.import_trials(table, env, exclude_dropouts=True, progress=False)
    return set(run.table()["participant"])


def test_those_who_reach_the_last_row_are_no_dropouts_however_many_rows_they_skip():
    table = lab(best="rrrrrr", worst="w" * 8, middle="rrwrrwww", quit="rrrrwww", early="ww")
    # By hand: who quit has more steps than the worst, who finished.
    assert table["participant"].value_counts()[["quit", "worst"]].tolist() == [15, 8]
    assert kept(table) == {"best", "worst", "middle"}


def test_where_choices_decide_the_number_of_questions_a_short_session_is_kept():
    table = lab("Blocks-v0", quick="r" * 7 + "wr", slow="w" * 24, slower="w" * 24)
    assert kept(table, "Blocks-v0") == {"quick", "slow", "slower"}


@pytest.mark.parametrize(
    ("name", "values"),
    [("delay", "1.*makes it 0"), ("share", "0.33.*makes it 0.0"), ("level", "High.*makes it low")],
)
def test_a_recorded_state_must_be_the_one_that_the_replay_gives(name, values):
    table = lab(a="rrrw").round(2).replace({"high": "High"})
    table = table.query("lure == 0")[["participant", "lure", "item", "action", name]]
    table = table.reset_index(drop=True)
    mnemogym.import_trials(table, ID)
    with pytest.raises(UsageError, match=f"Row 2 has {name} {values}"):
        mnemogym.import_trials(table, ID, options={"streak": 9})
    other = table.assign(**{name: "mine"})
    assert mnemogym.import_trials(other, ID, columns={name: ""}).table()["delay"].max() == 1


def test_a_row_that_has_only_a_state_is_no_trial():
    table = pd.concat([pd.DataFrame({"participant": "a", "delay": [0]}), lab(a="rw")])
    assert len(mnemogym.import_trials(table.reset_index(drop=True), ID).table()) == 2


def test_the_export_of_a_simulation_with_watched_steps_imports_as_it_was():
    run = mnemogym.train("random", ID, participants=6, options={"streak": 1}, **QUIET)
    table = run.table()
    assert (table["action"][~table["asked"]] > 0).any()
    mnemogym.export(run, "out.csv")
    again = mnemogym.import_trials("out.csv", ID, options={"streak": 1}).table()
    assert again["delay"].tolist() == table["delay"].tolist()
    assert again["action"].dropna().tolist() == table["action"][table["asked"]].tolist()
    with pytest.raises(UsageError, match="an action on a step that asks nothing"):
        mnemogym.import_trials(table.drop(columns="asked"), ID, options={"streak": 1})


def test_an_edit_that_only_good_players_meet_changes_the_fingerprint():
    schedules = [Span().draw(np.random.default_rng(0))]
    before = fingerprint(Span(), schedules)
    assert fingerprint(Span(), schedules) == before
    EDITS[2] = 3  # one more right answer at the longest delay
    assert fingerprint(Span(), schedules) != before


@pytest.mark.parametrize(
    ("edit", "words"),
    [({0: 1}, "has delay 0 on step 1, and a replay gives 1"), ({2: 1}, "a replay ends after 9")],
)
def test_sessions_of_an_edited_paradigm_are_not_fitted(edit, words):
    run = mnemogym.import_trials(lab(a="rrrrrr"), ID)
    assert len(read_sessions(run)) == 1
    EDITS.update(edit)
    with pytest.raises(UsageError, match=words):
        read_sessions(run)


def test_nothing_is_simulated_on_the_rows_that_people_reached():
    table = lab(a="rrrrrr", b="w" * 8)
    run = mnemogym.import_trials(table, ID)
    with pytest.raises(UsageError, match="only the rows that each participant reached"):
        mnemogym.replay(run, "random", simulate=1, **QUIET)
    with pytest.raises(UsageError, match=r"reached.*Leave out `recovery=`"):
        mnemogym.fit(run, "random", folds=2, recovery=1, **QUIET)
    assert not lacks_rows(mnemogym.train("random", ID, participants=1, **QUIET))
    with pytest.raises(UsageError, match="only the rows that someone reached"):
        mnemogym.train("random", ID, schedule=table, **QUIET)


def test_a_missed_response_on_the_page_is_not_action_0():
    paradigm = CardSort(criterion=1)
    cards = paradigm.checked({"colour": [0, 0], "shape": [1, 1], "number": [2, 2]})
    recording = Recording(paradigm, cards, ratings=False, practice=False)
    recording.take(Response())
    recording.take(Response(0))
    assert recording.table()[["rule", "correct"]].values.tolist() == [["colour", 0], ["colour", 1]]
