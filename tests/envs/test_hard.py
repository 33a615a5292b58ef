"""The designs of the `Hard-v1` tiers keep what their pages promise."""

import gymnasium as gym
import numpy as np
import pytest

from mnemogym.envs import lineage, make_paradigm, tier_id
from mnemogym.envs.batch import OneStream
from mnemogym.envs.sessions import Sessions
from mnemogym.envs.stimuli import scenes
from mnemogym.envs.wcst import RULE_COLUMNS, pools
from mnemogym.errors import UsageError

CHAINS, TREES, ROOMS = "EGO-MomennejadHard-v1", "EGO-FleschHard-v1", "WiNN-WCSTHard-v1"
TRIADS, GRAPH = "Sparsity-TriadsHard-v1", "Sparsity-GraphDistanceHard-v1"


@pytest.fixture(params=["apart", "together"])
def drawn(request):
    def schedules(env, count=8, **options):
        paradigm = make_paradigm(env, options)
        if request.param == "apart":
            return [paradigm.draw(np.random.default_rng(seed)) for seed in range(count)]
        history = Sessions.drawn(paradigm, OneStream(np.random.default_rng(0), count)).history()
        return [{name: rows[i] for name, rows in history.items()} for i in range(count)]

    return schedules


@pytest.mark.parametrize("condition", ["both", "reward", "transition", "control"])
def test_the_better_start_leads_to_10_by_the_latest_moves(drawn, condition):
    changes = np.zeros(2, bool)
    for s in drawn(CHAINS, condition=condition):
        rows = list(zip(s["state"], zip(s["next_state"], s["payoff"], strict=True), strict=True))
        first, latest = dict(rows[::-1]), dict(rows)
        changes |= np.not_equal([first[k] for k in latest], [*latest.values()]).any(axis=0)
        asked = s["left"] >= 0
        assert len({*s["left"][asked], *s["right"][asked]}) == 10
        for side in ("left", "right"):
            for state, better in zip(
                s[side][asked], s["better"][asked] == s[side][asked], strict=True
            ):
                for _ in range(5):
                    state, payoff = latest[state]
                assert (state, payoff) == (-1, 10 if better else 1)
    assert [*changes] == [condition in ("both", "transition"), condition in ("both", "reward")]


def test_only_the_asked_moves_of_a_story_follow_its_graph(drawn):
    for s in drawn("EGO-BeukersHard-v1", 2, shuffle_roles=False):
        assert set(s["position"][s["left"] >= 0]) == {6}
        obeys = (s["next_state"] - s["state"]) % 3 == s["graph"]
        assert [p for p in range(2, 7) if obeys[s["position"] == p].all()] == [6]


def test_each_garden_has_one_diagonal_rule_and_one_question_on_an_unseen_tree(drawn):
    for s in drawn(TREES):
        tree = np.column_stack([s["leafiness"], s["branchiness"]]) - 3
        fitting = 25 * np.clip(tree @ [[1, 1, -1, -1], [1, -1, 1, -1]], -2, 2)
        for garden in range(24):
            *study, test = rows = np.flatnonzero(s["garden"] == garden)
            assert s["phase"][rows].tolist() == ["train"] * 4 + ["test"]
            assert (s["reward_if_accepted"][rows] == fitting[rows].T).all(axis=1).any()
            assert abs(s["reward_if_accepted"][test]) == 25
            assert abs(tree[study] - tree[test]).sum(axis=1).min() >= 2


def test_watched_trees_ask_and_pay_nothing():
    paradigm = make_paradigm(TREES, {})
    script = paradigm.script(paradigm.draw(np.random.default_rng(0)))
    assert script.seen["asked"].tolist() == [False] * 96 + [True] * 24
    assert not (script.rewards[:96].any() or script.seen["feedback"][96:].any())


@pytest.mark.parametrize("env", [TRIADS, GRAPH])
def test_every_object_is_in_one_question(drawn, env):
    for s in drawn(env):
        asked = s["left"] >= 0
        assert sorted([*s["item"][asked], *s["left"][asked], *s["right"][asked]]) == [*range(48)]
        cue, answer, foil = (s[key][asked] for key in ("role", "partner_role", "foil_role"))
        if env == TRIADS:  # the foil has the answer's place in another chain
            assert (cue // 12 == answer // 12).all() and (abs(foil - answer) == 12).all()
        else:
            near, far = (np.minimum((cue - x) % 48, (x - cue) % 48) for x in (answer, foil))
            assert (near >= 2).all() and (far > near).all()


def test_every_room_meets_two_of_four_rules_and_blocks_vary(drawn):
    lengths = set()
    for s in drawn(ROOMS):
        rules = np.column_stack([s[column] for column in RULE_COLUMNS])
        levels = scenes.levels(s["scene"])[:, [0, 1, 2, 4]]
        commonest = [np.bincount(column).argmax() for column in levels.T]
        assert ((levels == commonest).sum(axis=1) == 2).all()
        assert ((rules < 0) | (rules == commonest)).all()
        assert (np.diff(rules, axis=0).any(axis=1) == np.diff(s["block"])).all()
        assert (pools()[s["scene"]] == (s["phase"] == "test")).all()
        lengths |= {*np.bincount(s["block"])[:-1]}
    assert lengths == {*range(5, 16)}


@pytest.mark.parametrize(
    ("env", "options", "message"),
    [
        (CHAINS, {"chains": 3}, "must be even"),
        (CHAINS, {"relearning_trajectories": 7}, "all 10 chains"),
        (CHAINS, {"experiment": 2}, "needs experiment=1"),
        (TREES, {"observation": "pixels"}, "needs observation=features"),
        (GRAPH, {"graph": [(0, 1), (0, 2), (0, 3), (0, 4), (4, 5)]}, "too close"),
        (ROOMS, {"rules_per_factor": 2}, "needs rules_per_factor=1"),
    ],
)
def test_options_that_a_design_cannot_have_are_refused(env, options, message):
    with pytest.raises(UsageError, match=message):
        gym.make(env, **options)


def test_the_newest_version_is_found_and_inherits_from_the_older():
    assert tier_id("EGO-Flesch-v0", "Easy") == "EGO-FleschEasy-v0"
    assert tier_id("EGO-Flesch-v0", "Hard") == TREES
    assert lineage(TREES) == [TREES, "EGO-FleschHard-v0", "EGO-Flesch-v0"]
    with pytest.warns(UserWarning, match="latest"):
        assert gym.make("EGO-FleschHard").spec.id == TREES
    with pytest.raises(UsageError, match="Hard"):
        tier_id("EGO-Flesch-v0", "hard")
