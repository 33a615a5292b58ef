"""Hand-made schedules, variants of a paradigm, and agents that read."""

from dataclasses import dataclass

import gymnasium as gym
import numpy as np
import pandas as pd
import pytest
from pandas.testing import assert_frame_equal

import mnemogym
from mnemogym.envs import PARADIGMS
from mnemogym.envs.beukers import Beukers
from mnemogym.errors import UsageError

TREES, STORIES = "EGO-Flesch-v0", "EGO-Beukers-v0"
HERE = {"jobs": 1, "progress": False}


def test_a_written_schedule_gives_the_run_that_it_came_from(cli):
    own = ("--env-set", "curriculum=a=A3 B2; b=I4", "--condition", "a,b", "--participants", 3)
    assert cli("schedule", STORIES, *own, "--out", "s.csv")[0] == 0
    words = ("train", "--env", STORIES, "--agent", "latent-cause", "--jobs", 1)
    assert cli(*words, *own, "--out", "drawn")[0] == 0
    assert cli(*words, "--schedule", "s.csv", "--out", "given")[0] == 0
    assert_frame_equal(mnemogym.load("given"), mnemogym.load("drawn"), check_like=True)
    assert not mnemogym.evaluate("given").table["counted"].any()

    pd.read_csv("s.csv").query("trial < 20").to_csv("s.csv", index=False)
    status, printed = cli(*words, "--schedule", "s.csv", "--out", "given")
    assert status == 2 and "another schedule" in printed


def test_a_function_draws_each_participants_schedule(folder):
    session = mnemogym.schedule(TREES).query("phase == 'train'").head(30)

    def shuffled(rng):
        return session.iloc[rng.permutation(30)]

    table = mnemogym.train("random", TREES, schedule=shuffled, participants=4, **HERE).table()
    orders = table.groupby("participant")["leafiness"].agg(tuple)
    assert set(table["condition"]) == {"custom"} and orders.is_unique
    assert all(sorted(order) == sorted(session["leafiness"]) for order in orders)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda t: t.drop(columns="leafiness"), "leafiness"),
        (lambda t: t.assign(leafiness=9), "leafiness"),
        (lambda t: t.assign(condition="../x"), "cannot be named"),
        (lambda t: t.iloc[:0], "no trials"),
    ],
)
def test_a_bad_schedule_names_its_fault(snapshot, change, message):
    table = change(mnemogym.schedule(TREES, participants=2))
    with pytest.raises(UsageError, match=message):
        mnemogym.train("random", TREES, schedule=table, out="run", **HERE)
    assert not snapshot()


@dataclass(frozen=True)
class Same(Beukers):
    """Nothing changed."""


def test_an_unchanged_subclass_has_the_presets_of_its_parent(folder, monkeypatch):
    monkeypatch.setattr(PARADIGMS, "paths", dict(PARADIGMS.paths))
    mnemogym.register("Same-v0", Same)
    arguments = {"participants": 2, "conditions": "blocked", **HERE}
    ours, theirs = (
        mnemogym.train("latent-cause", env, **arguments) for env in ("Same-v0", STORIES)
    )
    assert ours.record["preset"] == "reference"
    assert_frame_equal(ours.table(), theirs.table())


def test_variants_that_a_loop_defines_stay_apart(folder, monkeypatch):
    monkeypatch.setattr(PARADIGMS, "paths", dict(PARADIGMS.paths))
    for stories in (10, 20):

        @dataclass(frozen=True)
        class Variant(Beukers):
            test_stories: int = stories

        mnemogym.register(f"Test{stories}-v0", Variant)
    for stories in (10, 20):
        env = f"Test{stories}-v0"
        run = mnemogym.train("random", env, participants=1, conditions="blocked", **HERE)
        assert run.table().query("phase == 'test'")["story"].nunique() == stories
        assert run.record["lineage"] == [env, STORIES]
        assert gym.make(env).unwrapped.paradigm.test_stories == stories


class Reader:
    """Answers by the words alone: the first option, unless the text lacks its own keys."""

    def read_instructions(self, text, keys):
        self.keys, self.told = keys, keys[0] in text

    def read_step(self, text, view):
        self.asked = view.options is not None
        self.sure = self.told and f"[{self.keys[0]}]" in text

    def act(self, observation):
        assert self.asked == bool(observation["asked"][0])
        return [1, 0] if self.sure else [0.5, 0.5]

    def learn(self, observation, action, after):
        pass


def test_an_agent_can_read_the_instructions_and_each_step(folder):
    table = mnemogym.train(Reader, STORIES, participants=2, conditions="blocked", **HERE).table()
    assert (table["p_action_1"] == np.where(table["asked"], 0, 0.5)).all()
