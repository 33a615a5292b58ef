"""The window, driven by scripted keys on a display that nobody sees."""

from itertools import chain, cycle

import numpy as np
import pytest

import mnemogym
from mnemogym.envs import PARADIGMS
from mnemogym.fitting.likelihood import log_likelihood
from mnemogym.people import window
from mnemogym.people.recording import Recording

pytestmark = pytest.mark.filterwarnings("ignore:no fast renderer")
pygame = window.pygame
LEFT, RIGHT, ESCAPE = pygame.K_LEFT, pygame.K_RIGHT, pygame.K_ESCAPE
TINY = ["--env-set", "curriculum=tiny=A2 B2", "--env-set", "test_trials=2"]


@pytest.fixture
def play(cli, monkeypatch):
    monkeypatch.setenv("SDL_VIDEODRIVER", "dummy")
    # Scaling every frame in software would take most of the time.
    monkeypatch.setattr(pygame.display, "flip", lambda: None)

    def run(keys, *words, env="EGO-Flesch-v0"):
        keys = chain([LEFT], keys)  # the first leaves the instructions
        monkeypatch.setattr(
            pygame.event, "wait", lambda _: pygame.event.Event(pygame.KEYDOWN, key=next(keys))
        )
        return cli("play", env, "--out", "run", "--pace", 0, *words)

    return run


@pytest.mark.parametrize("env", PARADIGMS.names())
def test_every_experiment_can_be_begun_and_scored(play, env):
    status, printed = play([RIGHT, pygame.K_a, LEFT, ESCAPE], "--short", env=env)
    assert status == 0, printed
    answers = mnemogym.load("run").query("asked")
    assert answers["action"].tolist() == [1, 0]
    assert (answers["response_time"] > 0).all()
    assert log_likelihood("run", "random", 2)["log_likelihood"].tolist() == [np.log(0.5)] * 2


def test_a_stopped_session_goes_on_and_a_finished_one_is_kept(play, cli):
    assert "To go on" in play([RIGHT, RIGHT, ESCAPE], *TINY)[1]
    begun = mnemogym.load("run")
    assert play(cycle([LEFT]), *TINY, "--participant", "player-1")[0] == 0
    table = mnemogym.load("run")
    assert table["action"].tolist() == [1, 1, 0, 0, 0, 0]
    assert table[:2].equals(begun)
    assert table["reward"].tolist() == [*table["reward_if_accepted"][:2], 0, 0, 0, 0]

    assert "has finished" in play([], *TINY, "--participant", "player-1")[1]
    assert "other options" in play([], "--short")[1]
    play(cycle([RIGHT]), *TINY)
    play([RIGHT, ESCAPE], *TINY, "--participant", "../<b>", "--condition", "blocked")
    sizes = mnemogym.load("run").groupby("participant").size()
    assert sizes.to_dict() == {"player-1": 6, "player-2": 6, "../<b>": 1}
    assert cli("evaluate", "run")[0] == 0


def test_each_answer_is_stored_before_its_feedback_and_the_chosen_card_is_turned(folder):
    class Watching:
        def instruct(self, title, text):
            pass

        def ask(self, view, done):
            return 1, 0.4

        def show(self, view, done, action):
            if action is not None:
                last = mnemogym.load("run").iloc[-1]
                assert last["trial"] == recording.sessions.t - 1
                assert view.feedback.text == f"{view.options[1].text} pays ${last['reward']:.2f}"

    options = {"trials": 8, "min_lag": 1}
    recording = Recording("EpisodicPolicy-LuckyColor-v0", "run", options=options)
    assert recording.take(Watching())
    assert mnemogym.load("run")["response_time"].dropna().tolist() == [0.4] * 8


def test_without_a_display_it_says_so(cli, monkeypatch, folder):
    monkeypatch.setenv("SDL_VIDEODRIVER", "offscreen")
    status, printed = cli("play", "EGO-Flesch-v0")
    assert status == 2 and "Cannot open a window" in printed
    assert list(folder.iterdir()) == []
