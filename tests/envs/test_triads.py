from collections import Counter

import gymnasium as gym
import numpy as np
import pandas as pd
import pytest

from mnemogym.envs.triads import Triads
from mnemogym.errors import UsageError


def drawn(seed=0, **options):
    table = pd.DataFrame(Triads(**options).draw(np.random.default_rng(seed)))
    return table[table.phase == "study"], table[table.phase == "test"]


@pytest.mark.parametrize("condition", Triads.CONDITIONS)
def test_twelve_pairs_are_studied_thirty_times_and_blocked_ab_precedes_bc(condition):
    study, _ = drawn(condition=condition)
    counts = Counter(map(frozenset, zip(study["item"], study.partner, strict=True)))
    assert list(counts.values()) == [30] * 12
    assert len(frozenset.union(*counts)) == 18
    assert study[study.stream == "blocked"].pair.tolist() == ["AB"] * 90 + ["BC"] * 90
    assert set(study[study.stream == "interleaved"].pair[:90]) == {"AB", "BC"}


@pytest.mark.parametrize(
    ("condition", "streams"),
    [
        ("hybrid", ["blocked", "interleaved"] * 180),
        ("blocked-first", ["blocked"] * 180 + ["interleaved"] * 180),
        ("interleaved-first", ["interleaved"] * 180 + ["blocked"] * 180),
    ],
)
def test_the_condition_orders_the_streams(condition, streams):
    assert drawn(condition=condition)[0].stream.tolist() == streams


def test_directions():
    def shown(seed=0, **options):
        study, _ = drawn(seed, **options)
        return set(zip(study["item"], study.partner, strict=True))

    assert len(shown()) == 24
    assert len(shown(directions="per-pair")) == 12
    fixed = {"shuffle_roles": False}
    assert shown(0, directions="per-pair", **fixed) != shown(1, directions="per-pair", **fixed)
    assert shown(directions="authors", **fixed) == {
        *[(34, 29), (29, 21), (30, 9), (30, 26), (19, 0), (8, 0)],
        *[(16, 12), (4, 12), (35, 17), (17, 5), (15, 31), (13, 31)],
    }
    assert shown(0, directions="authors") != shown(1, directions="authors")


@pytest.mark.parametrize("seed", range(20))
def test_questions_are_distinct_with_like_foils_and_no_triad_twice_running(seed):
    _, test = drawn(seed)
    assert len(test.drop_duplicates(["role", "partner_role", "foil_role"])) == 36
    assert test.groupby(["stream", "pair"]).size().tolist() == [6] * 6
    assert (test.role // 3 == test.partner_role // 3).all()
    assert (test.foil_role // 3 != test.role // 3).all()
    assert (test.foil_role // 9 == test.role // 9).all()
    assert (test.foil_role % 3 == test.partner_role % 3).all()
    assert np.diff(test.role // 3).all()


def test_chaining_the_observed_pairs_earns_everything_and_the_test_gives_no_feedback():
    env, links, total, actions = gym.make("Sparsity-Triads-v0"), np.eye(36), 0, []
    seen, _ = env.reset(seed=3)
    for _ in range(396):
        reach = seen["stimulus"] @ links @ links
        action = int(reach @ seen["option_1"] > reach @ seen["option_0"])
        after, reward, done, _, _ = env.step(action)
        pair = np.outer(seen["stimulus"], after["feedback"])
        assert pair.sum() == after["feedback_shown"][0] == 1 - seen["asked"][0]
        links, seen, total = links + pair + pair.T, after, total + reward
        actions.append(action)
    assert done and total == 36
    assert 8 < sum(actions) < 28


def test_the_catalogue_lists_items_by_role():
    paradigm = Triads(shuffle_roles=False)
    catalogue = paradigm.catalogue(paradigm.draw(np.random.default_rng(0)))
    assert catalogue.argmax(axis=1)[:6].tolist() == [34, 29, 21, 9, 30, 26]


def test_a_recorded_question_must_offer_its_answer():
    recorded = {"item": [0, 0], "partner": [1, 1], "left": [-1, 2], "right": [-1, 1]}
    recorded |= {"stream": ["blocked"] * 2, "pair": ["AB"] * 2}
    assert Triads().checked(recorded)["phase"].tolist() == ["study", "test"]
    with pytest.raises(UsageError, match="step 1, the question must offer"):
        Triads().checked(recorded | {"right": [-1, 3]})


@pytest.mark.parametrize(("triads", "foils"), [(2, 1), (4, 1), (8, 3)])
def test_longer_chains_are_studied_by_neighbours_and_tested_at_every_distance(triads, foils):
    paradigm = Triads(triads=triads, chain_length=5, repetitions=2)
    drawn = paradigm.checked(paradigm.draw(np.random.default_rng(0)))
    role, partner, foil = (drawn[key] for key in ("role", "partner_role", "foil_role"))
    test = drawn["phase"] == "test"
    assert (role // 5 == partner // 5).all() and (abs(role - partner)[~test] == 1).all()
    assert (~test).sum() == triads * 4 * 2
    distances = np.bincount((role - partner)[test]).tolist()
    assert distances == [triads * foils * count for count in (0, 4, 3, 2, 1)]
    assert (foil % 5 == partner % 5)[test].all() and (foil != partner).all()
    assert set(drawn["pair"][role - partner == 4]) == {"AE"}
    blocked = drawn["pair"][~test & (drawn["stream"] == "blocked")].tolist()
    assert blocked == sorted(blocked) and len(blocked) == triads * 4


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"triads": 5}, "even"),
        ({"objects": 17}, "need 18 objects"),
        ({"triads": 4, "directions": "authors"}, "per-pair"),
    ],
)
def test_a_design_that_cannot_be_is_refused(options, cause):
    with pytest.raises(ValueError, match=cause):
        Triads(**options)
