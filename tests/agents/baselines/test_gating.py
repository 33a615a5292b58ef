import subprocess
import sys
from itertools import product

import numpy as np
import pytest

from mnemogym.agents.baselines.gating import HEBBIAN, MLP
from mnemogym.agents.baselines.gating.kernel import Network
from mnemogym.envs import make_paradigm
from mnemogym.errors import UsageError
from mnemogym.interface import Setup

TREES = "EGO-Flesch-v0"
SHORT = {"curriculum": "short=A30 B30 R20", "test_trials": 10}


def floats(values):
    return np.array(values, np.float32)


def test_one_step_of_both_rules_by_hand():
    network = Network(floats([[[0.2]]]), floats([[0.0]]), floats([0.5]), floats([0.1]), "cpu")
    x = floats([[2.0]])
    assert network.respond(x) == [0]
    network.learn(floats([2.0]), np.array([True]))
    # The step is .5 * 2 * .25, so v = .25 * (.4 + .1) and v0 = .25. As v was 0, only Oja's rule
    # moves V, to .2 + .1 * .4 * (2 - .4 * .2) = .2768.
    assert network.respond(x) == pytest.approx([0.125 * (2 * 0.2768 + 0.1) + 0.25])


@pytest.mark.parametrize(("env", "options"), [(TREES, SHORT), ("EGO-Beukers-v0", {})])
def test_the_kernel_equals_the_pytorch_definition(watch, env, options):
    own = [{"learning_rate": 0.05, "hebbian_rate": 0.004}, {"learning_rate": 0.2, "cue_rate": 0.3}]
    options = options or {"curriculum": "short=A8 B8", "test_stories": 2}
    compiled, defined = (
        watch(HEBBIAN, env, [0, 1], settings=[s | {"backend": backend} for s in own], **options)
        for backend in ("auto", "torch")
    )
    assert np.ptp(compiled.p_action_1) > 0.1
    np.testing.assert_allclose(compiled.p_action_1, defined.p_action_1, atol=1e-4)
    if env == TREES:
        catalogue = np.stack(compiled.catalogue)
        hidden = [run.cohort.representations(catalogue)["hidden"] for run in (compiled, defined)]
        assert hidden[0].shape == (2, 50, 100)
        np.testing.assert_allclose(*hidden, atol=1e-4)


def test_a_participant_does_not_depend_on_the_rest_of_the_cohort(watch):
    own = {"learning_rate": 0.3, "cue_gain": 5, "cue_rate": 0.9, "temperature": 2}
    alone = watch(HEBBIAN, TREES, [7], settings=own, **SHORT)
    among = watch(HEBBIAN, TREES, [3, 7, 5], settings=[{}, own, {}], **SHORT)
    np.testing.assert_array_equal(alone.p_action_1[0], among.p_action_1[1])


def test_the_plain_network_forgets_its_first_block_and_the_hebbian_one_does_not(watch):
    def first_garden_at_test(model):
        run = watch(model, TREES, range(20), condition="blocked", shuffle_roles=False)
        return np.nanmean(run.p_correct[(run.phase == "test") & (run.context == 1)])

    assert first_garden_at_test(MLP) < 0.7
    assert first_garden_at_test(HEBBIAN) > 0.9


def test_the_cue_lags_while_there_is_feedback_and_not_after():
    paradigm = make_paradigm(TREES, {})
    config = HEBBIAN.config(cue_gain=2, cue_rate=0.25)
    cohort = HEBBIAN.build([config], Setup(paradigm.task(), [np.random.default_rng(0)]))
    cues = []
    for cue, shown in (([1, 0], 0), ([0, 1], 1), ([0, 1], 0)):
        cohort.act({"stimulus": floats([[1] * 10 + cue]), "feedback_shown": floats([[shown]])})
        cues.append(cohort.cue[0].tolist())
    # Centred and scaled, the cues are (1, 0) before the second garden is seen, then (-1, 1).
    assert cues == [[1, 0], [0.5, 0.25], [-1, 1]]


def test_nothing_is_learnt_without_feedback(watch):
    trial = {"context": 1, "leafiness": 5, "branchiness": 2, "reward_if_accepted": 50}
    schedule = {name: [value] * 6 for name, value in trial.items()}
    p = watch(MLP, TREES, [0], schedule=schedule, test_trials=3).p_action_1[0]
    assert p[0] < p[1] < p[2] < p[3] == p[4] == p[5]


def test_no_corner_of_the_valid_settings_diverges(watch):
    names = ("learning_rate", "hebbian_rate", "cue_gain")
    corners = [dict(zip(names, v, strict=True)) for v in product((0, 1), (0, 0.005), (0, 8))]
    for condition in ("blocked", "interleaved"):
        run = watch(HEBBIAN, TREES, range(8), settings=corners, condition=condition)
        assert np.isfinite(run.p_action_1).all()


@pytest.mark.parametrize(
    ("env", "options", "settings", "message"),
    [
        (TREES, {"observation": "pixels"}, {}, "observation=blobs"),
        (TREES, {}, {"cue_size": 13}, "at most 12"),
        ("EGO-Momennejad-v0", {}, {}, "payoffs"),
    ],
)
def test_a_task_that_makes_no_sense_is_refused(env, options, settings, message):
    with pytest.raises(UsageError, match=message):
        MLP.check(MLP.config(**settings), make_paradigm(env, options).task())


def test_the_compiled_path_does_not_load_torch():
    code = """
import sys, numpy as np
from mnemogym.agents.baselines.gating import MLP
from mnemogym.envs.flesch import Flesch
from mnemogym.interface import Setup
MLP.build([MLP.config()], Setup(Flesch().task(), [np.random.default_rng(0)]))
sys.exit("torch" in sys.modules)
"""
    subprocess.run([sys.executable, "-c", code], check=True)
