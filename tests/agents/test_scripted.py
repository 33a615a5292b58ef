import gymnasium as gym
import numpy as np
import pytest

import mnemogym
from mnemogym.agents.scripted import FOR_TIER, CardRecogniser, Planner
from mnemogym.envs import TIERS


def accuracy(agent, env_id, sessions, last=0, options=(), **settings):
    """The mean probability of the oracle's answer, on all questions or the last of a session."""
    env, right = gym.make(env_id, **dict(options)), []
    for seed in range(sessions):
        participant = mnemogym.make_agent(f"{agent.__module__}:{agent.__name__}", env, **settings)
        (observation, info), ended, answers = env.reset(seed=seed), False, []
        while not ended:
            p = participant.act(observation)
            if info["correct_action"] >= 0 and info.get("old_side", 0) >= 0:
                answers.append(p[info["correct_action"]])
            after, _, ended, _, info = env.step(action := int(p[1] > 0.5))
            participant.learn(observation, action, after)
            observation = after
        right += answers[-last:]
    return np.mean(right)


def test_every_hard_tier_has_a_learner():
    assert set(FOR_TIER) == {name for name, tier in TIERS.items() if tier.level == "Hard"}


@pytest.mark.parametrize(
    ("env_id", "options", "last"),
    [
        ("EGO-MomennejadHard-v0", {}, 0),
        ("EGO-BeukersHard-v0", {"noise": 0, "curriculum": "long=R120"}, 40),
        ("EGO-FleschHard-v0", {"curriculum": "long=R20"}, 20),
        ("Sparsity-TriadsHard-v0", {}, 0),
        ("Sparsity-GraphDistanceHard-v0", {}, 0),
    ],
)
def test_it_is_perfect_where_the_observations_settle_the_answer(env_id, options, last):
    assert accuracy(FOR_TIER[env_id], env_id, 3, last, options) == 1


def test_the_planner_takes_the_best_door_in_every_condition():
    options = {"experiment": 2, "conditions": "all"}
    assert accuracy(Planner, "EGO-Momennejad-v0", 12, options=options) == 1


def test_the_rule_filter_has_found_a_double_rule_by_the_end_of_a_long_block():
    env_id, trials = "WiNN-WCSTHard-v0", {"block_trials": 40}
    assert accuracy(FOR_TIER[env_id], env_id, 3, 20, trials, **trials) == 1


def test_clean_old_cards_are_always_recognised_and_noisy_ones_mostly():
    design = {"noise": 0, "min_lag": 5, "max_lag": 30}
    assert accuracy(CardRecogniser, "EpisodicPolicy-DuncanShohamy-v0", 3, **design) == 1
    assert 0.85 < accuracy(CardRecogniser, "EpisodicPolicy-DuncanShohamyHard-v0", 6) < 1
