import gymnasium as gym
import numpy as np
import pandas as pd
import pytest

from mnemogym.envs.wcst import RULE_COLUMNS, RULED, CardSorting
from mnemogym.errors import UsageError

RULE = list(RULE_COLUMNS)
STRIDES = {"floor": (48000, 10), "wall": (4800, 10), "object": (480, 10), "shape": (15, 4)}


def table(schedule):
    """Add how many parts of the rule a scene breaks, from the row order of 3D Shapes."""
    rows = pd.DataFrame(schedule)
    broken = [
        (rows[f"rule_{name}"] >= 0) & (rows[f"rule_{name}"] != rows["scene"] // stride % levels)
        for name, (stride, levels) in STRIDES.items()
    ]
    return rows.assign(broken=sum(broken))


def rules(rows):
    return {
        tuple((name, level) for name, level in zip(RULED, row, strict=True) if level >= 0)
        for row in rows[RULE].drop_duplicates().to_numpy().tolist()
    }


def draw(seed=0, **options):
    paradigm = CardSorting(**options)
    schedule = paradigm.draw(np.random.default_rng(seed))
    return schedule, paradigm.probes(schedule, np.random.default_rng(seed + 1))


def test_the_default_session_has_the_papers_size():
    schedule, _ = draw(context_tests="none")
    rows = table(schedule)
    assert rows["phase"].value_counts().to_dict() == {"train": 96_000, "test": 3200}
    blocks = rows.groupby("block")
    assert set(blocks["scene"].nunique()) == {800}
    assert set(blocks["broken"].sum()) == {400}
    training = rows[rows["phase"] == "train"]
    seen = rules(training)
    assert sorted(rule[0][0] for rule in seen) == sorted(RULED * 3)
    sequences = [part for _, part in training.groupby("sequence")]
    assert [rules(part) for part in sequences] == [seen] * 10
    assert len({part[RULE].to_numpy().tobytes() for part in sequences}) == 10
    assert abs(np.corrcoef(rows["broken"][1:], rows["broken"][:-1])[0, 1]) < 0.02


def test_conditions_share_their_training_and_differ_in_the_test():
    played = {
        c: table(draw(condition=c, sequences=1, block_trials=40)[0]) for c in CardSorting.CONDITIONS
    }
    training = played["seen"].query("phase == 'train'")
    assert all(rows.query("phase == 'train'").equals(training) for rows in played.values())
    seen = rules(training)
    tested = {name: rules(rows.query("phase == 'test'")) for name, rows in played.items()}
    assert [len(each) for each in tested.values()] == [4, 4, 4]
    assert tested["seen"] <= seen
    assert not tested["unseen"] & seen
    assert {rule[0][0] for rule in tested["unseen"]} == set(RULED)
    assert all(len(rule) == 2 and {rule[:1], rule[1:]} <= seen for rule in tested["compositional"])
    assert played["compositional"].query("phase == 'test'")["broken"].value_counts().to_dict() == {
        0: 80,
        1: 80,
    }


def test_no_probe_scores_a_scene_that_any_session_learns_from():
    learnt, scored = set(), set()
    for seed in range(3):
        schedule, probes = draw(seed, sequences=1)
        rows = pd.concat(map(pd.DataFrame, [schedule, *(probe.schedule for probe in probes)]))
        scoring = rows["phase"].isin(["validation", "inference"])
        scored |= set(rows["scene"][scoring])
        learnt |= set(rows["scene"][~scoring])
    assert len(scored) > 5000
    assert not scored & learnt


@pytest.mark.parametrize(
    ("when", "tests"),
    [
        ("none", {}),
        ("last", {360: 20}),
        ("ends", {120: 12, 360: 20}),
        ("sequence", {120: 12, 240: 12, 360: 20}),
        ("block", dict.fromkeys(range(10, 360, 10), 12) | {360: 20}),
    ],
)
def test_probes_come_when_asked_for(when, tests):
    schedule, probes = draw(sequences=3, block_trials=10, context_tests=when)
    assert pd.Series([p.after for p in probes if not p.frozen]).value_counts().to_dict() == tests
    validations = [probe for probe in probes if probe.frozen]
    assert [probe.after for probe in validations] == list(range(10, 370, 10))
    plain = draw(sequences=3, block_trials=10, context_tests="none")[1]
    for probe, twin in zip(validations, plain, strict=True):
        assert rules(table(probe.schedule)) == rules(table(schedule).iloc[[probe.after - 1]])
        assert np.array_equal(probe.schedule["scene"], twin.schedule["scene"])


def test_a_context_only_test_is_scored_without_feedback():
    probe = draw(sequences=1, block_trials=10, validation_trials=4)[1][-1]
    seen = CardSorting().script(probe.schedule).seen
    assert seen["feedback_shown"].tolist() == [True] * 10 + [False] * 4
    assert not seen["feedback"][10:].any()


def test_the_largest_blocks_fit_their_pools():
    _, probes = draw(sequences=1, block_trials=2000, validation_trials=500)
    assert {len(set(p.schedule["scene"])) for p in probes} == {500, 2500}


def test_a_recorded_schedule_by_hand():
    # Scene 0 has every level 0; 52,845 = 48,000 + 4,800 + 3 x 15 has floor 1, wall 1 and a capsule.
    recorded = {
        "scene": [0, 52_845, 52_845, 0],
        "rule_floor": [1, 1, 1, 1],
        "rule_shape": [-1, -1, 2, 2],
    }
    recorded |= {"rule_wall": [-1] * 4, "rule_object": [-1] * 4}
    env = gym.make("WiNN-WCST-v0", observation="factors")
    env.reset(options={"schedule": recorded})
    steps = [env.step(1) for _ in range(4)]
    assert [step[1] for step in steps] == [0, 1, 0, 0]
    assert [step[0]["feedback"].tolist() for step in steps[:2]] == [[1, 0], [0, 1]]
    assert np.flatnonzero(steps[0][0]["stimulus"]).tolist() == [1, 11, 20, 30, 41, 42]
    assert env.unwrapped.schedule["block"].tolist() == [0, 0, 1, 1]
    with pytest.raises(UsageError, match="step 0, there is no rule"):
        env.reset(options={"schedule": recorded | {"rule_floor": [-1] * 4}})


def test_rules_are_drawn_anew_unless_roles_are_fixed():
    def seen(seed, **options):
        return rules(table(draw(seed, sequences=1, block_trials=2, **options)[0]))

    assert seen(0) != seen(1)
    assert seen(0, shuffle_roles=False) == seen(1, shuffle_roles=False)


def test_an_odd_block_is_refused():
    with pytest.raises(UsageError, match="block_trials=7 must be even"):
        gym.make("WiNN-WCST-v0", block_trials=7)
