"""What people are told and shown is true of the session that they take."""

from dataclasses import dataclass
from itertools import pairwise

import numpy as np
import pytest
from PIL import Image

from mnemogym.envs import make_paradigm
from mnemogym.envs.sessions import Sessions
from mnemogym.envs.stimuli import cards, places, scenes
from mnemogym.envs.tiers import EXPERIMENTS, TIERS
from mnemogym.envs.wcst import CardSorting

TREES, STORIES, JOURNEYS = "EGO-Flesch-v0", "EGO-Beukers-v0", "EGO-Momennejad-v0"
CARDS, COLOURS = "EpisodicPolicy-DuncanShohamy-v0", "EpisodicPolicy-LuckyColor-v0"
TRIADS, GRAPH, ROOMS = "Sparsity-Triads-v0", "Sparsity-GraphDistance-v0", "WiNN-WCST-v0"


def short(env, **options):
    return make_paradigm(env, {**make_paradigm(env, {}).SHORT, **options})


def screens(paradigm, schedule=None):
    """Return each step's row and view."""
    sessions = Sessions.of(paradigm, [schedule or paradigm.draw(np.random.default_rng(0))])
    rows = [sessions.row(0, step) for step in range(paradigm.n_steps())]
    return [(row, paradigm.view(row)) for row in rows]


@pytest.mark.parametrize(
    ("env", "options", "said", "unsaid"),
    [
        (STORIES, {}, "five events", "at random"),
        ("EGO-BeukersEasy-v0", {}, "four events", "five"),
        ("EGO-BeukersHard-v0", {}, "eight events", "five"),
        (STORIES, {"noise": 0.1}, "break the rules at random", "number"),
        (STORIES, {"graphs": 8}, "differ only in a number", "at random"),
        (TREES, {}, "pays no points", "still count"),
        ("EGO-FleschHard-v0", {}, "points still count", "no points"),
        (TREES, {"protocol": "sim"}, "worth 0 or more", "no longer"),
        (JOURNEYS, {}, "Twice", "new to you"),
        (JOURNEYS, {"experiment": 2}, "two ways onward", "door"),
        (JOURNEYS, {"experiment": 2, "learning_trajectories": 4}, "may be new to you", "door"),
        ("EGO-MomennejadEasy-v0", {}, "may be new to you", "two ways"),
        (CARDS, {}, "may come back", "frame"),
        (CARDS, {}, "colour vision", "frame"),
        (CARDS, {"p_old": 0}, "without cards", "come back"),
        (COLOURS, {}, "blue or an orange frame", "throughout"),
        (COLOURS, {"trials": 20}, "may change", "now and then"),
        ("EpisodicPolicy-LuckyColorEasy-v0", {}, "throughout", "without warning"),
        (TRIADS, {}, "partner that they share", "chain"),
        ("Sparsity-TriadsHard-v0", {}, "chain of pairs", "share"),
        (GRAPH, {}, "both ways", "block"),
        (ROOMS, {"condition": "compositional"}, "two of these", "compositional"),
        (ROOMS, {}, "colour vision", "block"),
    ],
)
def test_instructions_follow_the_options(env, options, said, unsaid):
    text = make_paradigm(env, options).instructions()
    assert said in text and unsaid not in text


@pytest.mark.parametrize("env", [*EXPERIMENTS, *TIERS])
def test_instructions_do_not_give_the_condition_away(env):
    assert len({each.instructions() for each in make_paradigm(env, {}).mixture("all")}) == 1


@pytest.mark.parametrize("env", EXPERIMENTS)
def test_a_variant_keeps_its_own_instructions(env):
    for tier in (tier for tier in TIERS if TIERS[tier].middle == env):
        variant = type("Variant", (type(make_paradigm(tier, {})),), {"INSTRUCTIONS": "Bonjour."})
        assert variant().instructions() == "Bonjour."


@pytest.mark.parametrize(
    ("env", "options", "announced"),
    [
        (TREES, {}, ["test"]),
        (TREES, {"protocol": "sim"}, []),
        (STORIES, {}, []),
        (JOURNEYS, {}, ["baseline", "relearning", "test"]),
        (CARDS, {}, ["test"]),
        (COLOURS, {}, ["test"]),
        (TRIADS, {}, ["test"]),
        (GRAPH, {}, ["test"]),
        (ROOMS, {"condition": "compositional"}, []),
    ],
)
def test_a_new_task_is_announced_and_a_hidden_change_is_not(env, options, announced):
    steps = screens(short(env, **options))
    new = [(a, b) for (a, old), (b, view) in pairwise(steps) if view.notice != old.notice]
    assert not steps[0][1].notice
    assert [row["phase"] for _, row in new] == announced
    assert all(before["phase"] != row["phase"] for before, row in new)


@pytest.mark.parametrize("options", [{}, {"chain_length": 5}, {"experiment": 2}])
def test_a_journeys_start_and_end_are_marked(options):
    for paradigm in short(JOURNEYS, **options).mixture("all"):
        schedule = paradigm.draw(np.random.default_rng(0))
        starts = np.asarray(paradigm.script(schedule).seen["start"]).ravel()
        for start, (row, view) in zip(starts, screens(paradigm, schedule), strict=True):
            assert ("starts" in view.prompt) == bool(start)
            assert ("ends" in view.prompt) == (row["state"] >= 0 > row["next_state"])
            assert "door" not in view.prompt


@pytest.mark.parametrize("experiment", [1, 2])
def test_short_revaluation_shows_every_path(experiment):
    paradigm = short(JOURNEYS, experiment=experiment, condition="transition")
    # With 8 trajectories a phase, one session in 64 would miss a start or a changed path.
    for schedule in paradigm.draw_each([np.random.default_rng(seed) for seed in range(500)]):
        phase, state = schedule["phase"], schedule["state"]
        assert {schedule["left"][-1], schedule["right"][-1]} <= set(state[phase == "learning"])
        assert {2, 3} <= set(schedule["role"][phase == "relearning"])


def test_a_trees_feedback_is_true_whatever_was_chosen():
    def feedback(payoff, **options):
        row, _ = screens(paradigm := short(TREES, **options))[0]
        return paradigm.view(row | {"reward_if_accepted": payoff}).feedback.text

    assert feedback(-50) == "If rejected: 0. If accepted: -50"
    assert feedback(0) == "If rejected: 0. If accepted: 0"
    assert feedback(0, protocol="sim") == "Worth 0: Accept was right"
    assert feedback(-25, protocol="sim") == "Worth -25: Reject was right"


@pytest.mark.parametrize(("env", "symbol"), [(GRAPH, "—"), (TRIADS, "+")])
def test_a_pair_is_shown_without_a_direction(env, symbol):
    assert screens(short(env))[0][1].symbol == symbol


def test_a_hundred_objects_have_names_of_their_own():
    paradigm = make_paradigm(TRIADS, {"triads": 10, "chain_length": 10, "repetitions": 1})
    row, _ = screens(short(TRIADS))[0]
    names = {paradigm.view(row | {"item": item}).stimulus.text for item in range(100)}
    assert len(names) == 100 and all(name.isalpha() for name in names)


def test_scenes_differ_in_shape_and_not_only_in_tint():
    def outline(scene):
        grey = np.array(Image.fromarray(cards.draw_scene(scene)).convert("L").reduce(6), float)
        return (np.hypot(*np.gradient(grey)) > 8).ravel()

    outlines = np.array([outline(10**9 + scene) for scene in range(110)], float)
    shared = outlines @ outlines.T
    overlap = shared / (np.add.outer(shared.diagonal(), shared.diagonal()) - shared)
    assert np.triu(overlap, 1).max() < 0.75  # a scene in another tint would have nearly 1


def test_the_longest_session_repeats_no_scene():
    counts = [len(places.LANDMARKS), len(places.SETTINGS)]
    assert np.lcm.reduce(counts) == 689
    assert np.lcm.reduce([*counts, len(places._COLOURS), len(places._LAYOUTS)]) > 11_000


@pytest.mark.parametrize("scene", [0, 123_456, 345_678, 479_999])
def test_people_see_the_agents_room_sharply(scene):
    row, _ = screens(paradigm := short(ROOMS))[0]
    large, small = paradigm.view(row | {"scene": scene}).stimulus.image, scenes.draw(scene)
    assert large.shape == (384, 384, 3)
    assert np.abs(large.reshape(64, 6, 64, 6, 3).mean((1, 3)) - small).mean() < 1
    # The sky ends within two pixels, where an enlarged picture would take six.
    column = large[:, 100].astype(int)
    first = (column != column[0]).any(axis=1).argmax()
    assert np.abs(column[first + 2] - column[first + 8]).max() < 5


def test_people_see_a_variants_own_rooms():
    @dataclass(frozen=True)
    class Dark(CardSorting):
        def picture(self, code):
            return super().picture(code) // 2

    row, view = screens(Dark(**Dark.SHORT))[0]
    assert np.array_equal(view.stimulus.image[::6, ::6], scenes.draw(row["scene"]) // 2)
