import gymnasium as gym
import numpy as np
import pytest

import mnemogym
from mnemogym.envs import EXPERIMENTS, TIERS
from mnemogym.errors import UsageError

SOLVED = {env: experiment.middle.solved for env, experiment in EXPERIMENTS.items()}
SOLVED |= {env: tier.solved for env, tier in TIERS.items()}


@pytest.mark.parametrize(
    ("env", "options", "chance", "oracle"),
    [
        ("EGO-Beukers-v0", {}, 200, 400),  # 200 stories with two questions each
        ("EGO-Beukers-v0", {"curriculum": "a=A1; b=A3", "conditions": "a,b"}, 42, 84),
        ("EGO-Beukers-v0", {"num_envs": 8, "autoreset_mode": "SameStep"}, 200, 400),
        ("EGO-Flesch-v0", {"render_mode": None}, 0, 400 * (25 + 50) / 5),
        ("EGO-Flesch-v0", {"reward_test": True}, 0, 600 * (25 + 50) / 5),
        ("EGO-Flesch-v0", {"rules": "diagonal"}, 0, 400 * (4 * 25 + 6 * 50) / 25),
        # Every other trial has an old card, where the oracle earns 0.65 and chance 0.5.
        ("EpisodicPolicy-DuncanShohamy-v0", dict(min_lag=1, max_lag=1, p_old=1), 50, 57.5),  # noqa: C408
    ],
)
def test_chance_is_0_and_the_oracle_1(env, options, chance, oracle):
    scores = mnemogym.normalized_return(env, [chance, oracle, (chance + oracle) / 2], **options)
    assert scores == pytest.approx([0, 1, 0.5], abs=0.015)


def test_an_oracle_that_really_plays_the_lucky_colour_scores_1():
    env = "EpisodicPolicy-LuckyColor-v0"
    envs, returns = gym.make_vec(env, 300), 0
    _, info = envs.reset(seed=0)
    for guesses in np.random.default_rng(0).integers(2, size=(110, 300)):
        best = info["correct_action"]
        _, rewards, _, _, info = envs.step(np.where(best < 0, guesses, best))
        returns += rewards
    assert mnemogym.normalized_return(env, returns.mean()) == pytest.approx(1, abs=0.03)


@pytest.mark.parametrize("env", SOLVED)
def test_each_threshold_is_its_stated_share_of_the_scale(env):
    score = mnemogym.normalized_return(env, gym.spec(env).reward_threshold)
    assert score == pytest.approx(SOLVED[env], abs=0.025)


def test_one_condition_and_a_mixture_are_refused_together_as_by_gym_make():
    with pytest.raises(UsageError, match="not both"):
        mnemogym.normalized_return("EGO-Beukers-v0", 1, condition="blocked", conditions="all")


def test_a_task_without_a_better_answer_has_no_scale():
    with pytest.raises(UsageError, match="no more than chance"):
        mnemogym.normalized_return("EpisodicPolicy-DuncanShohamy-v0", 1, p_old=0, trials=2)
