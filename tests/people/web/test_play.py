"""`mnemogym play`, with a script in the browser's place."""

import shutil
import webbrowser
from itertools import repeat
from pathlib import Path

import gymnasium as gym
import numpy as np
import pytest

import mnemogym
from mnemogym.envs import PARADIGMS
from mnemogym.fitting.likelihood import log_likelihood

TINY = ["--env-set", "curriculum=tiny=A2 B2", "--env-set", "test_trials=2"]
JOURNEYS = ["--env-set", "learning_trajectories=2", "--env-set", "relearning_trajectories=2"]


@pytest.fixture
def play(cli, visitor, monkeypatch):
    def run(answers, *words, env="EGO-Flesch-v0"):
        def browse(link):
            person = visitor(link, participant="you")
            run.about = person.post("open")["about"]
            if "screen" in person.take(answers):
                person.post("leave", stopped=True)

        monkeypatch.setattr(webbrowser, "open", browse)
        return cli("play", env, "--out", "run", *words)

    return run


@pytest.mark.parametrize("env", PARADIGMS.names())
def test_every_experiment_can_be_begun_and_scored(play, env):
    status, printed = play([1, 0], "--short", env=env)
    assert status == 0, printed
    answers = mnemogym.load("run").query("asked")
    assert answers[["action", "response_time"]].to_numpy().tolist() == [[1, 0.5], [0, 0.5]]
    chance = -np.log(gym.make(env).action_space.n)
    assert log_likelihood("run", "random", 2)["log_likelihood"].tolist() == pytest.approx(
        [chance] * 2
    )


def test_a_stopped_session_goes_on_and_a_finished_one_is_kept(play):
    assert "no answer" in play([], *TINY)[1]
    assert "To go on" in play([1, 1], *TINY)[1]
    begun = mnemogym.load("run")
    assert "For the findings" in play(repeat(0), *TINY, "--participant", "player-1")[1]
    table = mnemogym.load("run")
    assert table["action"].tolist() == [1, 1, 0, 0, 0, 0]
    assert table[:2].equals(begun)
    assert table["reward"].tolist() == [*table["reward_if_accepted"][:2], 0, 0, 0, 0]

    assert "has finished" in play([], *TINY, "--participant", "player-1")[1]
    assert "holds a different run" in play([], "--short")[1]
    play(repeat(1), *TINY)
    play([1], *TINY, "--participant", "../<b>", "--condition", "blocked")
    sizes = mnemogym.load("run").groupby("participant").size()
    assert sizes.to_dict() == {"player-1": 6, "player-2": 6, "../<b>": 1}


def test_ratings_go_on_as_ratings(play):
    play([0.2], *JOURNEYS, env="EGO-Momennejad-v0")
    play([0.9], *JOURNEYS, "--participant", "player-1", env="EGO-Momennejad-v0")
    assert play.about["ratings"]
    probes = mnemogym.load("run").query("asked")
    assert probes[["p_action_1", "action"]].to_numpy().tolist() == [[0.2, 0], [0.9, 1]]


def test_a_session_of_release_0_1_0_goes_on_with_choices(play):
    shutil.copytree(Path(__file__).with_name("played-0.1.0"), "run")
    begun = mnemogym.load("run")
    status, printed = play([0], *JOURNEYS, "--participant", "player-1", env="EGO-Momennejad-v0")
    assert status == 0 and not play.about["ratings"], printed
    table = mnemogym.load("run")
    assert table[list(begun)][: len(begun)].equals(begun)
    probes = table.query("asked")
    assert probes[["action", "response_time"]].to_numpy().tolist() == [[1, 0.75], [0, 0.5]]
    assert probes["p_action_1"].isna().all()


def test_a_short_session_goes_on_with_the_short_version_of_its_release(play):
    shutil.copytree(Path(__file__).with_name("played-0.1.0"), "run")
    status, printed = play([0], "--short", "--participant", "player-1", env="EGO-Momennejad-v0")
    assert status == 0 and "For the findings" in printed, printed
    assert len(mnemogym.load("run")) == 12  # 2 journeys of 3 steps, 2 of 2, and 2 questions
