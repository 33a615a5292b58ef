from collections import Counter
from itertools import groupby

import gymnasium as gym
import numpy as np
import pytest

import mnemogym  # noqa: F401
from mnemogym.envs.flesch import Flesch
from mnemogym.envs.stimuli import trees
from mnemogym.errors import UsageError

RECORDED = {
    "context": [1, 2, 2, 1],
    "leafiness": [3, 4, 1, 5],
    "branchiness": [4, 5, 2, 1],
    "reward_if_accepted": [0, -50, 25, 50],
}


def draw(seed=0, **options):
    return Flesch(**options).draw(np.random.default_rng(seed))


def recorded(**options):
    paradigm = Flesch(test_trials=1, **options)
    return paradigm.script(paradigm.checked(RECORDED))


@pytest.mark.parametrize("condition", Flesch.CONDITIONS)
def test_each_tree_comes_equally_often_in_each_garden(condition):
    schedule = draw(condition=condition)
    trials = list(zip(*(schedule[k] for k in ("context", "leafiness", "branchiness")), strict=True))
    assert schedule["phase"].tolist() == ["train"] * 400 + ["test"] * 200
    assert list(Counter(trials[:400]).values()) == [8] * 50
    assert list(Counter(trials[400:]).values()) == [4] * 50
    assert len(set(schedule["exemplar"])) == 600


@pytest.mark.parametrize(
    ("condition", "run"), [("blocked", 200), ("blocked-20", 20), ("blocked-2", 2)]
)
def test_gardens_alternate_in_runs(condition, run):
    contexts = draw(condition=condition)["context"][:400]
    assert {len(list(same)) for _, same in groupby(contexts)} == {run}


def test_people_are_counterbalanced_and_the_simulation_is_not():
    def roles(schedule):
        slopes = []
        for context, feature in ((1, "leafiness"), (2, "branchiness")):
            rows = (schedule["context"] == context) & (schedule[feature] != 3)
            (slope,) = set(schedule["reward_if_accepted"][rows] / (schedule[feature][rows] - 3))
            slopes.append(slope)
        return schedule["context"][0], schedule["garden"][0], *slopes

    assert len({roles(draw(seed)) for seed in range(100)}) == 16
    for options in ({"protocol": "sim"}, {"shuffle_roles": False}):
        assert {roles(draw(seed, **options)) for seed in range(5)} == {(1, 0, 25, 25)}


def test_a_person_is_paid_and_told_the_level_only_in_training():
    script = recorded()
    assert script.seen["stimulus"][0].tolist() == [
        1,
        1,
        1,
        0,
        0,
        1,
        1,
        1,
        1,
        0,
        1,
        0,
    ]  # the paper's
    assert script.seen["feedback"].sum(axis=1).tolist() == [3, 1, 4, 0]
    assert script.seen["feedback_shown"].tolist() == [True, True, True, False]
    assert script.rewards.tolist() == [[0, 0], [0, -50], [0, 25], [0, 0]]
    assert script.info["correct_action"].tolist() == [-1, 0, 1, 1]


def test_the_simulation_accepts_the_middle_level_and_teaches_to_the_end():
    script = recorded(protocol="sim", cue_width=2)
    assert script.seen["stimulus"][1, -4:].tolist() == [0, 0, 1, 1]
    assert script.seen["feedback"].sum(axis=1).tolist() == [3, 1, 4, 5]
    assert script.info["correct_action"].tolist() == [1, 0, 1, 1]
    assert len(draw(protocol="sim")["phase"]) == 601


@pytest.mark.parametrize(("protocol", "boundary"), [("human", 3), ("sim", 2.5)])
def test_the_boundary_lies_halfway_between_the_labels(protocol, boundary):
    seen = recorded(protocol=protocol).seen
    assert (seen["option_0"][0].sum() + seen["option_1"][0].sum()) / 2 == boundary


def test_feedback_does_not_depend_on_the_choice():
    def feedback(action):
        env = gym.make("EGO-Flesch-v0")
        env.reset(seed=0)
        return [env.step(action)[0]["feedback"] for _ in range(50)]

    np.testing.assert_array_equal(feedback(0), feedback(1))


def test_a_blob_follows_the_published_formula():
    i, j = np.indices((5, 5)) / 4
    bump = np.exp(-((i - 0.5) ** 2 + (j - 0.65) ** 2) / 0.16)  # leafiness 3, branchiness 4
    stimulus = recorded(observation="blobs").seen["stimulus"][0]
    np.testing.assert_allclose(stimulus, [*(bump / bump.max()).ravel(), 1, 0], rtol=1e-5)


def test_the_catalogue_is_in_order_of_role_whichever_garden_is_north():
    paradigm = Flesch()
    for seed in range(6):
        schedule = draw(seed)
        row = 25 * schedule["context"] + 5 * schedule["leafiness"] + schedule["branchiness"] - 31
        shown = paradigm.script(schedule).seen["stimulus"]
        np.testing.assert_array_equal(paradigm.catalogue(schedule)[row], shown)


@pytest.mark.parametrize("garden", [0, 1])
def test_both_levels_can_be_read_from_the_pixels_of_new_trees(garden):
    rng = np.random.default_rng(0)
    levels = rng.integers(1, 6, size=(400, 2))
    crowns = np.array(
        [trees.draw(garden, *pair, rng.integers(trees.EXEMPLARS))[:44] for pair in levels.tolist()]
    )
    # Leaves darken a picture's red more than its green, and wood darkens both.
    red, green = crowns.mean(axis=(1, 2))[:, :2].T
    ink = np.column_stack([red, green - red])
    ink /= ink.std(axis=0)
    nearest = np.linalg.norm(ink[300:, None] - ink[:300], axis=2).argmin(axis=1)
    assert ((levels[nearest] == levels[300:]).mean(axis=0) > 0.85).all()


def test_no_picture_comes_twice_in_a_session():
    env = gym.make("EGO-Flesch-v0", observation="pixels")
    pictures = [env.reset(seed=0)[0]] + [env.step(0)[0] for _ in range(599)]
    assert len({observation["stimulus"].tobytes() for observation in pictures}) == 600


def test_a_payoff_between_the_levels_is_refused():
    with pytest.raises(UsageError, match="step 2, reward_if_accepted is 10"):
        Flesch().checked(RECORDED | {"reward_if_accepted": [0, -50, 10, 50]})


def test_diagonal_rules_pay_as_in_experiment_1b():
    # By leafiness and branchiness, in steps of 25 points, from the authors' release.
    first = [
        [-2, -2, -2, -1, 0],
        [-2, -2, -1, 0, 1],
        [-2, -1, 0, 1, 2],
        [-1, 0, 1, 2, 2],
        [0, 1, 2, 2, 2],
    ]
    grids, signs = 25 * np.array([first, np.fliplr(first)]), set()
    for seed in range(20):
        drawn = Flesch(rules="diagonal").draw(np.random.default_rng(seed))
        usual = grids[drawn["context"] - 1, drawn["leafiness"] - 1, drawn["branchiness"] - 1]
        sign = np.sign(
            [(drawn["reward_if_accepted"] * usual)[drawn["context"] == c].sum() for c in (1, 2)]
        )
        assert (drawn["reward_if_accepted"] == usual * sign[drawn["context"] - 1]).all()
        signs.add(tuple(sign))
    assert len(signs) == 4


@pytest.mark.parametrize("rules", ["cardinal", "diagonal"])
def test_recorded_payoffs_show_their_rules(rules):
    recorded = Flesch(rules=rules).draw(np.random.default_rng(0))
    assert Flesch().evident_options(recorded) == {"rules": rules}
    assert Flesch().evident_options({"context": recorded["context"]}) == {}


def test_a_rewarded_test_pays_and_still_shows_no_feedback():
    schedule = Flesch().draw(np.random.default_rng(0))
    hidden, paid = Flesch().script(schedule), Flesch(reward_test=True).script(schedule)
    assert not hidden.rewards[400:].any()
    assert (paid.rewards[:, 1] == schedule["reward_if_accepted"]).all()
    np.testing.assert_equal(paid.seen, hidden.seen)
