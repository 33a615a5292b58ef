from copy import deepcopy

import numpy as np
import pytest

from mnemogym.core.playthrough import Playthrough

STORIES, TREES, REVALUATION = "EGO-Beukers-v0", "EGO-Flesch-v0", "EGO-Momennejad-v0"
FEW_STORIES = {"curriculum": "few=A2 B2", "test_stories": 1}
FEW_TREES = {"curriculum": "few=A15 B15", "test_trials": 5}
MANY_SCENES = {"observation": "factors", "sequences": 1, "rules_per_factor": 1, "block_trials": 12}
OWN = [{}, {"learning_rate": 0.3, "gate_bias": 0.2, "state_weight": 0.4, "noise": 0.05}]

CASES = [
    (STORIES, "reference", {}, FEW_STORIES),
    (STORIES, "bounded", {"bias_limit": 0.2}, FEW_STORIES),
    (STORIES, "paper", {"context": "rnn"}, {"curriculum": "long=I35", "test_stories": 1}),
    (TREES, "reference", {}, FEW_TREES),
    (TREES, "paper", {"updates": 2}, FEW_TREES),
    (TREES, "gated-replay", {}, FEW_TREES),
    (REVALUATION, "reference", {"rollouts": 130}, {}),
    (REVALUATION, "paper", {}, {"experiment": 2}),
    ("Sparsity-Triads-v0", None, {}, {"repetitions": 2}),
    ("EpisodicPolicy-LuckyColor-v0", None, {"semantic_units": 5}, {"trials": 20}),
    ("WiNN-WCST-v0", None, {"read_offset": 1e-3}, MANY_SCENES),  # more kinds than there is room for
]


@pytest.mark.parametrize(("env", "preset", "settings", "options"), CASES)
def test_the_kernels_equal_autograd(play, env, preset, settings, options):
    compiled, defined = (
        play(env, [0, 1], preset, settings | {"backend": backend, "temperature": 1}, OWN, **options)
        for backend in ("auto", "torch")
    )
    assert compiled.numbers.keys() == defined.numbers.keys()
    for name, values in compiled.numbers.items():
        np.testing.assert_allclose(values, defined.numbers[name], 1e-5, 1e-6, err_msg=name)


@pytest.mark.parametrize(("env", "preset", "settings", "options"), CASES)
def test_a_participant_is_the_same_in_any_company(play, env, preset, settings, options):
    together = play(env, [0, 1], preset, settings, OWN, **options)
    alone = play(env, [1], preset, settings | OWN[1], **options)
    for name, values in alone.numbers.items():
        np.testing.assert_array_equal(values[0], together.numbers[name][1], name)


@pytest.mark.parametrize("backend", ["auto", "torch"])
def test_participants_may_get_feedback_on_different_trials(play, backend):
    settings = {"backend": backend, "updates": 2, "learning_rate": 0.5, "temperature": 1}
    usual, other = play(TREES, [0, 1], "gated-replay", **FEW_TREES).schedules
    sparse = other | {"phase": np.where(np.arange(35) % 3 == 2, "train", "test")}
    together = play(TREES, [0, 1], "gated-replay", settings, schedules=[usual, sparse])
    alone = play(TREES, [1], "gated-replay", settings, schedules=[sparse])
    assert together.cohort.memory.filled.tolist() == [30, 11]
    for name, values in alone.numbers.items():
        np.testing.assert_allclose(values[0], together.numbers[name][1], 1e-6, 1e-9, err_msg=name)


@pytest.mark.parametrize("backend", ["auto", "torch"])
def test_a_frozen_copy_stores_episodes_and_keeps_its_weights(play, backend):
    run = play(TREES, [0], None, {"backend": backend}, **FEW_TREES)
    catalogue, outputs = run.paradigm.catalogue(run.schedules[0])[None], []
    for frozen in (True, False):
        copy = deepcopy(run.cohort)
        if frozen:
            copy.freeze()
        Playthrough(copy, run.paradigm, run.schedules, ["a copy"], np.zeros((1, 35))).run()
        assert copy.memory.filled.tolist() == [60]
        assert copy.representations(None)["context"].shape[1] == (35 if frozen else 70)
        outputs.append(copy.representations(catalogue)["hidden"])
    np.testing.assert_allclose(outputs[0], run.numbers["hidden"], atol=1e-6)
    assert np.abs(outputs[1] - run.numbers["hidden"]).max() > 0.01
    assert run.cohort.memory.filled.tolist() == [30]
