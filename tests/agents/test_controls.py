import gymnasium as gym
import numpy as np
import pytest

import mnemogym
from mnemogym.errors import UsageError

QUICK = {"participants": 2, "jobs": 1, "progress": False}


def test_the_answer_key_is_right_but_for_its_lapse(folder):
    run = mnemogym.train("answer-key", "Classic-CardSort-v0", settings={"lapse": 0.2}, **QUICK)
    assert run.table()["p_correct"].to_numpy() == pytest.approx(0.8 + 0.2 / 4)
    env = gym.make("Classic-CardSort-v0")
    with pytest.raises(UsageError, match="told the right answers"):
        mnemogym.make_agent("answer-key", env).act(env.reset(seed=0)[0])


def test_win_stay_repeats_a_ship_after_a_win_alone(folder):
    table = mnemogym.train("win-stay", "Classic-TwoStep-v0", **QUICK).table()
    flights = table.query("stage == 2 and participant == 0")
    stayed, won = np.diff(flights["ship"]) == 0, flights["reward"].to_numpy()[:-1] > 0
    assert stayed.tolist() == won.tolist()


def test_the_parrot_repeats_its_first_key_for_each_picture(folder):
    settings = {"rate": 1, "temperature": 0}
    table = mnemogym.train("parrot", "Classic-RLWM-v0", settings=settings, **QUICK).table()
    keys = table[table["asked"]].groupby(["participant", "block", "picture"])["action"]
    assert (keys.nunique() == 1).all() and set(keys.first()) == {0, 1, 2}


def test_the_constant_takes_action_0(folder):
    table = mnemogym.train("constant", "Classic-HiddenFeature-v0", **QUICK).table()
    assert set(table["action"]) == {0}
