from dataclasses import replace

import numpy as np
import pytest
import torch

from mnemogym.agents.episodic_a2c import MODEL, kernel, network
from mnemogym.agents.episodic_a2c.cohort import Deliberation, Rollout, roll_out
from mnemogym.agents.episodic_a2c.config import EpisodicConfig
from mnemogym.agents.episodic_a2c.training import actor_critic, losses, memory_targets
from mnemogym.errors import AgentError
from mnemogym.interface import Setup

DS, LUCKY = "EpisodicPolicy-DuncanShohamy-v0", "EpisodicPolicy-LuckyColor-v0"
train = MODEL.pretraining.train


def play(config, weights, training, rng, backend=kernel):
    sessions = training.draw_sessions(rng, config.sessions_per_update)
    setup = Setup(training.task, rng.spawn(len(sessions)), weights)
    return roll_out(config, setup, sessions, backend)


@pytest.mark.parametrize(("credit", "on_the_encoding"), [(True, 0.5 * 0.75), (False, 0)])
def test_credit_on_a_hand_worked_session(credit, on_the_encoding):
    # A lead-in scene, then four trials. Step 4 retrieves what step 2 encoded, and pays 0.75.
    asked = np.array([[False, True, True, True, True]])
    payoff = np.array([[0, 1, 0.25, 0, 0.75]])
    encoded_at = np.array([[[-1, -1]] * 4 + [[-1, 2]]])
    rollout = Rollout(Deliberation(asked, None, None, None, encoded_at, None), None, payoff)
    targets = memory_targets(rollout, EpisodicConfig(discount=0.5, memory_credit=credit))
    # From the end: 0.25; -0.5 + 0.125; -0.25 - 0.1875; 0.5 - 0.21875. Step 1 gets no credit.
    assert targets[asked].tolist() == [0.28125, -0.4375 + on_the_encoding, -0.375, 0.25]


def test_the_actor_critic_gradient_by_hand():
    output = torch.tensor([[np.log(3), 0.1]], requires_grad=True)  # P(action 1) = 0.75
    actor, critic, entropy = actor_critic(output, torch.ones(1).double(), torch.tensor([0.5]))
    (actor + critic - entropy).backward()
    assert entropy.item() == pytest.approx(0.5623, abs=1e-4)
    # The advantage is 0.4, and the entropy's slope is -p (1 - p) logit.
    assert output.grad[0].tolist() == pytest.approx([-0.25 * 0.4 + 0.1875 * np.log(3), -0.4])


@pytest.mark.parametrize(
    ("env_id", "settings"),
    [
        (DS, {}),
        (LUCKY, {"colour_rate": 0.6}),
        (LUCKY, {"colour_rule": "mirrored", "temperature": 0}),
        (LUCKY, {"autoencoder_rate": 0.3}),
        ("EGO-Momennejad-v0", {"colours": 0}),
    ],
)
def test_the_compiled_rollout_equals_the_cohort_s(env_id, settings, training, weights):
    config = EpisodicConfig(sessions_per_update=3, **settings)
    whole, by_step = (
        play(config, weights, training(env_id), np.random.default_rng(1), backend)
        for backend in (kernel, network)
    )
    assert (whole.deliberation.encoded_at >= 0).any() == (env_id in (DS, LUCKY))
    for ours, theirs in zip((*whole[0], *whole[1:]), (*by_step[0], *by_step[1:]), strict=True):
        np.testing.assert_allclose(ours, theirs, atol=1e-4)


def test_cutting_the_gradient_leaves_the_loss_as_it_is(training, weights):
    config = EpisodicConfig(sessions_per_update=2)
    rollout = play(config, weights, training(DS), np.random.default_rng(0))
    networks = network.Network(config, weights, "cpu").module
    whole, *cut = (
        losses(networks, rollout, replace(config, backprop_steps=steps))["loss/total"].item()
        for steps in (1000, 1, 7)
    )
    assert cut == pytest.approx([whole] * 2, abs=1e-5)


def test_both_back_ends_train_the_same_weights(training):
    (_, fast), (_, plain) = (
        train(EpisodicConfig(sessions_per_update=2, backend=name), training(LUCKY, 180, trials=20))
        for name in ("auto", "torch")
    )
    assert fast[0] == plain[0] == 180
    for name, weight in fast[1].items():  # the burn-in's 4,000 steps magnify rounding
        np.testing.assert_allclose(weight, plain[1][name], atol=1e-3, err_msg=name)


def test_resumed_training_ends_with_the_weights_of_unbroken_training(training):
    config, budget = EpisodicConfig(sessions_per_update=1), 55 * 30
    _, midway, unbroken = train(config, training(DS, budget, trials=20))
    torch.manual_seed(1)
    (resumed,) = train(config, training(DS, budget, trials=20, resume=midway))
    np.testing.assert_equal(resumed, unbroken)
    assert (midway[1]["decision.0.weight"] != unbroken[1]["decision.0.weight"]).any()


def test_training_learns_from_exactly_its_budget(training):
    def last(steps):
        logged = {}
        given = training(DS, steps, log=lambda tag, value, step: logged.update({tag: value}))
        *_, (step, tensors) = train(EpisodicConfig(), given)
        assert step == steps
        return logged.get("train/reward"), tensors

    rng = np.random.default_rng([0, 1])
    first = play(EpisodicConfig(), last(5)[1], training(DS), rng)  # the lead-in teaches nothing
    assert last(5)[0] is None
    assert last(100)[0] == pytest.approx(first.payoff[0, 10:100].mean())
    assert last(1760)[0] == pytest.approx(first.payoff[:, 10:].mean())


def test_the_seed_alone_decides_the_weights(training):
    def first_layer(seed):
        ((_, tensors),) = train(EpisodicConfig(sessions_per_update=1), training(DS, 110, seed=seed))
        return tensors["policy.cell.weight_ih"]

    before, first = torch.get_rng_state(), first_layer(0)
    assert torch.get_rng_state().equal(before)
    torch.rand(1)
    assert (first == first_layer(0)).all()
    assert not np.allclose(first, first_layer(1), atol=0.05)


def test_training_teaches_it_to_retrieve_after_a_familiar_scene(training):
    curves = {}

    def log(tag, value, step):
        curves.setdefault(tag, []).append(value)

    config = EpisodicConfig(sessions_per_update=16)
    *_, (_, tensors) = train(config, training(DS, 176_000, log=log, condition="correlated"))
    test = play(config, tensors, training(DS), np.random.default_rng(0)).deliberation
    scene, retrieved = test.familiarity[test.asked][:, 0], test.retrieved[test.asked]
    assert retrieved[scene > 1].mean() - retrieved[scene <= 1].mean() > 0.15
    assert np.mean(curves["train/reward"][-10:]) > 0.53
    assert np.add(curves["memory/encode"], curves["memory/retrieve"]) == pytest.approx(1)
    assert curves["entropy/memory"][0] == pytest.approx(np.log(2), abs=0.05)


def test_diverging_is_reported(training, weights):
    broken = weights | {"policy.head.bias": np.float32([np.nan, 0])}
    with pytest.raises(AgentError, match="diverged on update 1"):
        list(train(EpisodicConfig(sessions_per_update=1), training(DS, 110, resume=(0, broken))))


def test_it_trains_on_sessions_that_end_at_different_times(training, to_criterion):
    job = training(to_criterion(choices=2, trials=40, criterion=2), steps=320)
    config = EpisodicConfig(colours=0, autoencoder_units=4, sessions_per_update=4)
    checkpoints = dict(train(config, job))
    assert list(checkpoints) == [160, 320]
    fast, slow = (
        play(config, checkpoints[320], job, np.random.default_rng(0), backend)
        for backend in (kernel, network)
    )
    asked = fast.deliberation.asked
    assert asked.sum(axis=1).min() < asked.sum(axis=1).max() == asked.shape[1] < 40
    np.testing.assert_array_equal(asked, slow.deliberation.asked)
    np.testing.assert_array_equal(fast.action, slow.action)
    # Each session ends on its second payoff in a row.
    for payoffs, length in zip(fast.payoff, asked.sum(axis=1), strict=True):
        assert payoffs[length - 2 : length].tolist() == [1, 1] and not payoffs[length:].any()
