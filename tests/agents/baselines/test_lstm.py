from copy import deepcopy

import numpy as np
import pytest
import torch
from torch import nn

from mnemogym.agents.baselines.lstm import MODEL
from mnemogym.core.playthrough import Playthrough
from mnemogym.envs import PARADIGMS, make_paradigm
from mnemogym.errors import UsageError
from mnemogym.interface import Setup

STORIES, TREES, CARDS = "EGO-Beukers-v0", "EGO-Flesch-v0", "EpisodicPolicy-LuckyColor-v0"
FEW_STORIES = {"curriculum": "few=A4 B4", "test_stories": 1}


def test_it_equals_the_library_cell_and_optimiser(watch):
    run = watch(MODEL, STORIES, [0], **FEW_STORIES)
    rng = np.random.default_rng([1, 0])
    layer, readout = (torch.tensor(rng.uniform(-1, 1, s) / 32**0.5) for s in ((42, 128), (33, 9)))
    cell, linear = nn.LSTMCell(9, 32).double(), nn.Linear(32, 9).double()
    loaded = layer[:9].T, layer[9:41].T, layer[41], 0 * layer[41], readout[:32].T, readout[32]
    parameters = [*cell.parameters(), *linear.parameters()]
    for parameter, values in zip(parameters, loaded, strict=True):
        parameter.data.copy_(values)
    cell.bias_hh.requires_grad = False
    optimiser, losses = torch.optim.Adam(parameters, 0.1), []
    for story in torch.tensor(run.state[0, :40]).view(8, 5):
        state, logits = None, []
        for x in torch.eye(9).double()[story[:4]]:
            state = cell(x, state)
            logits.append(linear(state[0]))
        loss = nn.functional.cross_entropy(torch.stack(logits), story[1:])
        optimiser.zero_grad()
        loss.backward()
        optimiser.step()
        losses.append(loss.item())
    assert run.loss[0, 4::5] == pytest.approx(losses, rel=1e-6)


@pytest.mark.parametrize(
    ("env", "settings", "options"),
    [
        (STORIES, {}, FEW_STORIES),
        (TREES, {"window": 4}, {"curriculum": "few=A9 B9", "test_trials": 6}),
        (CARDS, {"window": 3}, {"trials": 15}),
        ("EGO-Momennejad-v0", {"resets": True, "window": 2}, {}),
    ],
)
def test_the_kernel_equals_autograd_in_any_company(watch, env, settings, options):
    own = [settings, settings | {"learning_rate": 0.02, "temperature": 2}]
    compiled, defined = (
        watch(MODEL, env, [0, 1], settings=[s | {"backend": backend} for s in own], **options)
        for backend in ("auto", "torch")
    )
    np.testing.assert_allclose(compiled.p_action_1, defined.p_action_1, 1e-6)
    np.testing.assert_allclose(compiled.loss, defined.loss, 1e-6)
    alone = watch(MODEL, env, [1], settings=own[1], **options)
    np.testing.assert_array_equal(alone.p_action_1[0], compiled.p_action_1[1])


def test_stories_of_unequal_length_update_apart():
    paradigm = make_paradigm(STORIES, FEW_STORIES)
    whole = paradigm.draw(np.random.default_rng(0))
    schedules = [{k: v[first : first + 40] for k, v in whole.items()} for first in (0, 2)]
    losses = []
    for backend in ("auto", "torch"):
        config = MODEL.config.of({**MODEL.preset(STORIES, None)[1].settings, "backend": backend})
        cohort = MODEL.build(
            [config] * 2, Setup(paradigm.task(), np.random.default_rng(0).spawn(2))
        )
        session = Playthrough(cohort, paradigm, schedules, "ab", np.zeros((2, 40)))
        session.run()
        losses.append(session.table()["loss"])
    assert np.isfinite(losses[0]).argmax(axis=1).tolist() == [4, 2]
    np.testing.assert_allclose(*losses, 1e-6)


@pytest.mark.parametrize(("condition", "accuracy"), [("blocked", 0.77), ("interleaved", 0.957)])
def test_interleaving_helps_it_on_the_stories(watch, condition, accuracy):
    run = watch(MODEL, STORIES, range(25), condition=condition)
    assert np.nanmean(run.p_correct[run.phase == "test"]) == pytest.approx(accuracy, abs=0.06)


def test_it_learns_studied_pairs_and_infers_nothing(watch):
    run = watch(MODEL, "Sparsity-Triads-v0", range(10))
    assert np.nanmean(run.p_correct[run.pair != "AC"]) > 0.75
    assert np.nanmean(run.p_correct[run.pair == "AC"]) == pytest.approx(0.5, abs=0.1)


def test_it_learns_which_side_pays():
    task = make_paradigm(CARDS, {}).task()
    cohort = MODEL.build([MODEL.config()], Setup(task, [np.random.default_rng(0)]))
    seen = {key: np.zeros((1, *task.shape(key))) for key in task.observation_space}
    seen["asked"][:] = seen["feedback_shown"][:] = 1
    for action in [0, 1] * 50:
        cohort.act(seen)
        after = deepcopy(seen)
        after["feedback"][0, -1] = (0.25, 0.75)[action]
        cohort.learn(seen, np.array([action]), after)
    assert cohort.act(seen)[0, 1] == pytest.approx(0.9, abs=0.05)  # odds of 3 over odds of 1/3


@pytest.mark.parametrize("env", PARADIGMS.names())
def test_it_takes_every_paradigm(watch, env):
    run = watch(MODEL, env, [0], **make_paradigm(env, {}).SHORT)
    answers = run.p_action_1[run.asked]
    assert ((answers >= 0) & (answers <= 1)).all()
    assert np.ptp(answers) > 0


def test_a_frozen_copy_stops_learning(watch):
    options = {"curriculum": "few=A9 B9", "test_trials": 2, "observation": "pixels"}
    run, paradigm = watch(MODEL, TREES, [0], **options), make_paradigm(TREES, options)
    catalogue, schedules = np.stack(run.catalogue), [paradigm.draw(np.random.default_rng(1))]
    before, frozen = run.cohort.representations(catalogue)["hidden"], deepcopy(run.cohort)
    frozen.freeze()
    for cohort, same in ((frozen, True), (run.cohort, False)):
        Playthrough(cohort, paradigm, schedules, "a", np.zeros((1, 20))).run()
        assert np.array_equal(cohort.representations(catalogue)["hidden"], before) == same


def test_a_softmax_is_refused_where_options_pay(watch):
    with pytest.raises(UsageError, match="readout=logistic"):
        watch(MODEL, CARDS, [0], settings={"readout": "softmax"})
