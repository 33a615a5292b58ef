"""Values from the authors' code, or from a separate implementation that was checked against it."""

import numpy as np
import pytest
from scipy.spatial.distance import pdist

STORIES, TREES, REVALUATION = "EGO-Beukers-v0", "EGO-Flesch-v0", "EGO-Momennejad-v0"


@pytest.mark.parametrize("backend", ["auto", "torch"])
def test_the_reads_on_a_known_stream(play, backend):
    stream = np.array([9, 1, 3, 5, 7, 9, 2, 4, 6, 8, 10, 1, 4, 5, 8, 9, 1, 3, 5, 7, 9])
    none = np.full(20, -1)
    schedule = {"story": np.arange(20) // 5, "state": stream[:-1], "next_state": stream[1:]}
    schedules = [schedule | {"left": none, "right": none}]
    run = play(STORIES, [0], None, {"backend": backend}, schedules=schedules, layout="reference")
    steps = [11, 16, 17, 18]
    assert run.raw_first[0, steps] == pytest.approx([0.0002, 0.0010, 0.6977, 0.0002], abs=6e-5)
    assert run.raw_last[0, steps] == pytest.approx([0.3292, 0.9777, 0.9903, 0.9802], abs=6e-5)


@pytest.mark.parametrize(
    ("condition", "score", "band"),
    [("reward", 9.9, 0.45), ("transition", 8.35, 0.45), ("control", 0.7, 0.2)],
)
def test_revaluation_scores(play, condition, score, band):
    run = play(REVALUATION, range(200), condition=condition, shuffle_roles=False)
    before, after = 10 * run.preference[run.asked].reshape(-1, 2).mean(axis=0)
    assert before == pytest.approx(-8.76, abs=0.2)
    assert after - before == pytest.approx(score, abs=band)


def test_revaluation_as_printed(play):
    run = play(REVALUATION, range(200), "paper", condition="transition", shuffle_roles=False)
    before, after = 10 * run.preference[run.asked].reshape(-1, 2).mean(axis=0)
    assert after - before == pytest.approx(7.64, abs=0.45)


@pytest.mark.parametrize(
    ("condition", "first", "last", "band"),
    [("blocked", 0.79, 0.87, 0.07), ("interleaved", 0.55, 0.59, 0.04)],
)
def test_blocking_helps_on_the_stories(play, condition, first, last, band):
    run = play(STORIES, range(58), condition=condition, layout="reference")
    assert run.raw_first[run.test].mean() == pytest.approx(first, abs=band)
    assert run.raw_last[run.test].mean() == pytest.approx(last, abs=band)


@pytest.mark.parametrize(
    ("env", "preset", "options", "accuracy"),
    [
        (STORIES, "paper", {"condition": "interleaved", "layout": "paper"}, 0.956),
        (STORIES, "bounded", {"condition": "early"}, 0.958),
        (TREES, "paper", {"condition": "blocked"}, 0.784),
        (TREES, "gated-replay", {"condition": "blocked"}, 0.906),
        (TREES, "gated-replay", {"condition": "blocked-2"}, 0.872),
    ],
)
def test_the_other_presets(play, env, preset, options, accuracy):
    run = play(env, range(30), preset, **options)
    assert np.nanmean(run.p_correct[run.test]) == pytest.approx(accuracy, abs=0.025)


@pytest.mark.parametrize(("condition", "specific"), [("blocked", 0.64), ("interleaved", 0.42)])
def test_the_simulated_trees(play, condition, specific):
    run = play(TREES, range(100), condition=condition, protocol="sim")
    right = [(s > 2.5) == run.correct_action for s in (run.episodic_sum, run.semantic_sum)]
    assert np.mean(right, axis=0)[run.test].mean() == pytest.approx(0.81, abs=0.015)

    features = run.paradigm.catalogue(run.schedules[0])[:, :10].copy()
    features[:25, 5:] = features[25:, :5] = 0
    template = pdist(features, "cosine")
    fits = [np.corrcoef(pdist(u, "cosine"), template)[0, 1] for u in run.numbers["hidden"]]
    assert np.mean(fits) == pytest.approx(specific, abs=0.06)
