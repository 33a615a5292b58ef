import numpy as np
import pytest

from mnemogym.envs.beukers import Beukers
from mnemogym.errors import UsageError

A, B, ALTERNATING = [0] * 40, [1] * 40, [0, 1] * 20


def draw(seed=0, **options):
    return Beukers(**options).draw(np.random.default_rng(seed))


def stories(schedule):
    return np.append(schedule["state"], schedule["next_state"][-1]).reshape(-1, 5)


@pytest.mark.parametrize(
    ("condition", "graphs"),
    [
        ("blocked", A + B + A + B),
        ("interleaved", ALTERNATING * 4),
        ("early", A + B + ALTERNATING * 2),
        ("middle", ALTERNATING + A + B + ALTERNATING),
        ("late", ALTERNATING * 2 + A + B),
    ],
)
def test_the_curricula_are_those_of_the_source_study(condition, graphs):
    schedule = draw(condition=condition)
    assert schedule["phase"].tolist() == ["train"] * 800 + ["test"] * 199
    assert schedule["graph"][:800:5].tolist() == graphs
    assert 10 < schedule["graph"][800::5].sum() < 30


@pytest.mark.parametrize(
    ("layout", "first", "second"),
    [
        ("human", {(0, 1, 3, 5, 7), (0, 1, 4, 6, 8)}, {(0, 2, 3, 6, 7), (0, 2, 4, 5, 8)}),
        ("paper", {(0, 1, 3, 5, 7), (0, 2, 4, 6, 8)}, {(0, 1, 4, 5, 8), (0, 2, 3, 6, 7)}),
        ("reference", {(9, 1, 3, 5, 7), (9, 2, 4, 6, 8)}, {(10, 1, 4, 5, 8), (10, 2, 3, 6, 7)}),
    ],
)
def test_each_graph_has_its_two_paths(layout, first, second):
    schedule = draw(layout=layout, shuffle_roles=False)
    graph = schedule["graph"][::5]
    assert [set(map(tuple, stories(schedule)[graph == g])) for g in (0, 1)] == [first, second]


def test_a_question_sets_the_next_state_against_its_sibling():
    paradigm, schedule = Beukers(), draw()
    script = paradigm.script(schedule)
    asked, best = script.seen["asked"], script.info["correct_action"]
    np.testing.assert_array_equal(asked, np.isin(schedule["position"], (2, 3)))
    options = np.stack([script.seen["option_0"], script.seen["option_1"]], axis=1)[asked]
    np.testing.assert_array_equal(
        options[np.arange(400), best[asked]], script.seen["feedback"][asked]
    )
    for position in (2, 3):
        here = schedule["position"] == position
        offered = np.sort([schedule["left"][here], schedule["right"][here]], axis=0)
        assert (np.unique(schedule["next_state"][here]) == offered.T).all()
    assert (best[~asked] == -1).all()
    assert script.rewards.sum() == 400


def test_roles_and_sides_are_drawn_anew_for_each_session():
    schedules = [draw(seed) for seed in range(60)]
    assert {schedule["state"][0] for schedule in schedules} == set(range(9))
    assert len(set(schedules[0]["left"][2::5])) == 2


def test_a_recorded_schedule_gets_its_positions_and_phases():
    drawn = draw(test_stories=3)
    kept = {key: drawn[key] for key in ("state", "next_state", "left", "right")}
    completed = Beukers(test_stories=3).checked(kept | {"story": 10 * drawn["story"] + 1})
    for key in ("phase", "position"):
        np.testing.assert_array_equal(completed[key], drawn[key])


def test_a_state_beyond_the_layout_is_refused():
    with pytest.raises(UsageError, match="layout=reference"):
        Beukers().checked(draw(layout="reference"))


def moves(schedule):
    """Return each question as (graph, state, next state)."""
    asked = schedule["left"] >= 0
    return np.array([schedule[key][asked] for key in ("graph", "state", "next_state")]).T


@pytest.mark.parametrize("layout", ["human", "paper", "reference"])
def test_more_graphs_each_lead_a_state_to_another_sibling(layout):
    options = {"graphs": 4, "story_states": 7, "layout": layout, "condition": "interleaved"}
    schedule = Beukers(**options).checked(draw(**options))
    assert len(schedule["state"]) == 200 * 7 - 1
    assert len(set(schedule["state"])) == Beukers(**options).n_states - (layout == "reference")
    # Four positions are asked, with four siblings each, in four graphs.
    kinds = np.unique(moves(schedule), axis=0)
    assert len(kinds) == len(np.unique(kinds[:, :2], axis=0)) == 64
    assert len(np.unique(kinds[:, 1:], axis=0)) == 64
    asked = schedule["left"] >= 0
    on_left, on_right = (
        schedule[k][asked] == schedule["next_state"][asked] for k in ("left", "right")
    )
    assert (on_left != on_right).all() and on_left.mean() == pytest.approx(0.5, abs=0.05)


def test_each_new_block_brings_the_next_graph():
    graph = draw(graphs=3, curriculum="(A1 B1)x2 I4", test_stories=1)["graph"]
    assert graph[::5][:8].tolist() == [0, 1, 2, 0, 0, 1, 2, 0]


@pytest.mark.parametrize("graphs", [1, 2, 5])
def test_noise_is_the_share_of_moves_that_leave_their_graph(graphs):
    kinds, counts = np.unique(
        moves(draw(graphs=graphs, noise=0.2, test_stories=3000)), axis=0, return_counts=True
    )
    _, start = np.unique(kinds[:, :2], axis=0, return_inverse=True)
    usual = sum(counts[start == i].max() for i in set(start))
    assert usual / counts.sum() == pytest.approx(0.8, abs=0.015)
