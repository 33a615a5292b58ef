from dataclasses import replace

import gymnasium as gym
import numpy as np
import pandas as pd
import pytest
from sklearn.feature_extraction.text import CountVectorizer
from sklearn.linear_model import RidgeClassifier

from mnemogym.envs import EXPERIMENTS, make_paradigm
from mnemogym.envs.card_sort import CardSort
from mnemogym.envs.sessions import Sessions
from mnemogym.envs.stimuli import cards, scenes, trees
from mnemogym.envs.text import Narrator


def told(env, seed, **options):
    """Return a narrator, and each step's text with its right answer."""
    paradigm = make_paradigm(env, make_paradigm(env, {}).SHORT | options)
    session, names, choices = np.random.default_rng(seed).spawn(3)
    sessions, narrator = Sessions.of(paradigm, [paradigm.draw(session)]), Narrator(paradigm, names)
    steps = []
    while sessions.t < sessions.steps:
        row, before = sessions.rows(0)
        steps.append((narrator.text(row, before), row["correct_action"]))
        sessions.advance(choices.integers(2, size=1) * sessions.asked())
    return narrator, steps


def readable(rows):
    """Whether a classifier of words and pairs of words, trained on other sessions, beats chance."""
    seeds, texts, answers = map(np.array, zip(*rows, strict=True))
    counts = CountVectorizer(ngram_range=(1, 3), token_pattern=r"[^\s,]+").fit_transform(texts)
    known = seeds % 2 == 0
    guesses = RidgeClassifier(100).fit(counts[known], answers[known]).predict(counts[~known])
    by_session = pd.Series(guesses == answers[~known]).groupby(seeds[~known]).mean()
    return by_session.mean() > 0.5 + 3.5 * by_session.sem()


@pytest.mark.parametrize("env", EXPERIMENTS)
def test_no_right_answer_can_be_read_from_one_steps_text(env):
    sessions = 300 if "Momennejad" in env else 50  # its sessions have only two questions
    rows = [(s, *step) for s in range(sessions) for step in told(env, s)[1] if step[1] >= 0]
    assert not readable(rows)
    # The classifier does find an answer that is given away on two steps in three.
    leaks = [
        (s, f"{text} hint{best * (i % 3 < 2)}", best) for i, (s, text, best) in enumerate(rows)
    ]
    assert readable(leaks)


@pytest.mark.parametrize("env", EXPERIMENTS)
def test_text_draws_no_image(env, monkeypatch):
    for module, name in (
        (trees, "draw"),
        (scenes, "draw"),
        (cards, "draw_card"),
        (cards, "draw_scene"),
    ):
        monkeypatch.setattr(module, name, lambda *_: pytest.fail("An image was drawn."))
    assert all(text.endswith("\n") for text, _ in told(env, 0)[1])


@pytest.mark.parametrize("env", [env for env in EXPERIMENTS if "WCST" not in env])
def test_one_session_is_told_with_other_names_and_keys_each_time(env):
    game = gym.make(env, shuffle_roles=False)
    game.reset(seed=0)
    paradigm, rows = game.unwrapped.paradigm, game.unwrapped.rows()
    narrators = [Narrator(paradigm, np.random.default_rng(seed)) for seed in (0, *range(12))]
    names = [narrator.view(*rows).stimulus.text for narrator in narrators]
    assert names[0] == names[1] and len(set(names)) > 3
    assert len({narrator.keys for narrator in narrators}) > 9


def test_a_step_has_the_feedback_of_the_one_before_and_not_its_own():
    env = gym.make("EGO-Flesch-v0")
    schedule = {"context": [1, 1], "leafiness": [5, 1], "branchiness": [2, 2]}
    schedule |= {"reward_if_accepted": [50, -50], "phase": ["train", "test"]}
    env.reset(options={"schedule": schedule})
    narrator, texts = Narrator(env.unwrapped.paradigm, np.random.default_rng(0)), []
    for _ in range(2):
        texts.append(narrator.text(*env.unwrapped.rows()))
        env.step(1)
    assert "pays" not in texts[0] and "+50" in texts[1] and "-50" not in texts[1]
    assert narrator.text(*env.unwrapped.rows()) == "The session is over.\n"  # a test hides it
    assert f"[{narrator.keys[1]}] Accept" in texts[0] and narrator.keys[1] in narrator.instructions
    assert not any(word in narrator.instructions + "".join(texts) for word in ("leaf", "branch"))


def test_a_card_keeps_its_name_and_a_tile_draws_its_picture_on_demand():
    env = gym.make("EpisodicPolicy-DuncanShohamyEasy-v0")
    env.reset(seed=0)
    narrator, views = Narrator(env.unwrapped.paradigm, np.random.default_rng(0)), []
    for _ in range(2):
        env.step(1)
        views.append(narrator.view(*env.unwrapped.rows()))
    chosen, again = views[0].options[1], views[1].options[env.unwrapped.rows()[0]["old_side"]]
    assert chosen.text == again.text != views[0].options[0].text
    assert chosen.image.shape == (320, 240, 3) and (chosen.image == again.image).all()


def test_a_notice_is_told_once_where_it_begins_also_after_a_miss():
    class Announced(CardSort):
        def view(self, info):
            return replace(super().view(info), notice="Part 2." if info["streak"] else "")

    paradigm = Announced()
    sessions = Sessions.of(paradigm, [paradigm.draw(np.random.default_rng(0))])
    narrator, texts = Narrator(paradigm, np.random.default_rng(0)), []
    for missed in (False, True, False):
        sessions.advance(np.array([-1]) if missed else sessions.info()["correct_action"])
        texts.append(narrator.text(*sessions.rows(0), missed))
    assert texts[0].startswith("Feedback: Correct\nPart 2.\nYou see")
    assert texts[1].startswith("You see") and "Part" not in texts[2]
