import numpy as np
import pytest
from scipy.stats import trim_mean

from mnemogym import policy_return
from mnemogym.agents import shortcuts
from mnemogym.agents.scripted import FOR_TIER, ShortestPaths
from mnemogym.agents.shortcuts import FOR_TASK, UntrainedFeature
from mnemogym.envs import EXPERIMENTS, make_paradigm, tier_id
from mnemogym.errors import UsageError

HARD = {middle: tier_id(middle, "Hard") for middle in EXPERIMENTS}


def score(env, policy, steps=3_000):
    return policy_return(env, policy, steps // make_paradigm(env, {}).n_steps())


@pytest.mark.parametrize(
    ("env", "policy", "least"),
    [
        ("EGO-MomennejadHard-v0", shortcuts.OneSlot, 1),
        ("EGO-MomennejadHard-v0", shortcuts.Elimination, 0.5),  # guesses once, then is right
        ("EGO-BeukersHard-v0", shortcuts.LastTwoStates, 0.15),
        ("EGO-FleschHard-v0", shortcuts.WeightsFromRewards, 0.7),
        ("EGO-FleschHard-v0", shortcuts.AnyGarden, 0.4),
        ("EpisodicPolicy-DuncanShohamyHard-v0", shortcuts.DelayLine, 0.6),
        ("EpisodicPolicy-LuckyColorHard-v0", shortcuts.Clock, 0.6),
        ("Sparsity-TriadsHard-v0", shortcuts.SidesFromRewards, 0.8),
        ("Sparsity-GraphDistanceHard-v0", shortcuts.PairsFromRewards, 0.3),
        ("WiNN-WCSTHard-v0", shortcuts.LastScene, 0.5),
    ],
)
def test_each_first_version_has_a_shortcut(env, policy, least):
    assert score(env, policy, 2_000) >= least


@pytest.mark.parametrize("middle", EXPERIMENTS)
def test_no_shortcut_gets_a_quarter_on_the_newest_version(middle):
    close = ("ColourOnly", "CardsOnly", "ValueTraces", "OneFeature", "ExtremeLeaves", "EveryThird")
    scores = {
        policy.__name__: score(HARD[middle], policy, 20_000 if policy.__name__ in close else 3_000)
        for policy in FOR_TASK[middle]
    }
    # Far below 0, the opposite answers would be a shortcut.
    assert max(map(abs, scores.values())) < 0.25, scores


def test_the_scripted_learners_keep_their_suite_score():
    assert trim_mean([score(env, FOR_TIER[env]) for env in HARD.values()], 0.25) >= 0.85


def test_scores_equal_hand_calculations():
    # Four cues lie 1 to 11 links from eight places: 3 of the 32 pairs are within two links.
    assert policy_return("Sparsity-TriadsHard-v1", shortcuts.TwoLinks, 101) == pytest.approx(
        3 / 32, abs=0.02
    )
    # One of five questions offers the start that it kept.
    assert policy_return("EGO-MomennejadHard-v1", shortcuts.OneChain, 4) == pytest.approx(1 / 5)
    # Right at the baseline always, and at the test in one of three conditions.
    cached = policy_return("EGO-Momennejad-v0", shortcuts.CachedReturns, 2, conditions="all")
    assert cached == pytest.approx(1 / 3)


def test_the_best_untrained_feature_follows_short_chains_and_not_long_ones():
    # A walk of four links either way arrives at every object of a triad, on one side or the other.
    assert policy_return("Sparsity-Triads-v0", UntrainedFeature, 4, repetitions=1) > 0.6
    assert abs(policy_return("Sparsity-TriadsHard-v1", UntrainedFeature, 100)) < 0.25


def test_only_a_policy_that_asks_is_told_the_rewards():
    told = []

    class Listener(shortcuts.OneSide):
        def rewarded(self, observation, action, reward):
            told.append(reward)

    scaled = policy_return("Sparsity-TriadsHard-v1", Listener, 3)
    assert len(told) == 3 * 16 and scaled == pytest.approx(2 * np.mean(told) - 1)
    assert not any(hasattr(learner, "rewarded") for learner in FOR_TIER.values())


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (("WiNN-WCST-v0", shortcuts.OneSide), "observation='factors'"),
        (("Classic-RLWM-v0", shortcuts.OneSide), "two options"),
        (("Sparsity-Triads-v0", shortcuts.OneSide()), "no class"),
        (("Sparsity-Triads-v0", ShortestPaths, 0), "sessions"),
    ],
)
def test_bad_input_is_refused(arguments, message):
    with pytest.raises(UsageError, match=message):
        policy_return(*arguments)


def test_a_policy_that_raises_is_named_with_its_error():
    class Broken:
        def act(self, observation):
            return observation["absent"]

    with pytest.raises(RuntimeError, match=r"Broken failed on EGO.* KeyError: 'absent'"):
        policy_return("EGO-FleschEasy-v0", Broken, 2)
