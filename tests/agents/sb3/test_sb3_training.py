import numpy as np
import pytest
import torch
from sb3_contrib.common.recurrent.policies import RecurrentActorCriticPolicy
from stable_baselines3.common.torch_layers import NatureCNN
from stable_baselines3.common.vec_env import DummyVecEnv

from mnemogym.agents.sb3.policy import LstmPolicy
from mnemogym.agents.sb3.sessions import TrainingSessions, seed_of
from mnemogym.agents.sb3.training import Learner
from mnemogym.envs import PARADIGMS
from mnemogym.errors import UsageError
from mnemogym.runs.job import Job, Plan
from mnemogym.wrappers import Flatten, History

AGENTS = ["sb3-a2c", "sb3-ppo", "sb3-recurrent-ppo"]
TEN_TRIALS = {"curriculum": "short=A3 B3", "test_trials": 4}


@pytest.mark.parametrize("agent", AGENTS)
def test_it_learns_a_task_with_fixed_roles(prepare, agent):
    options = {"shuffle_roles": False, "curriculum": "short=A25", "test_trials": 2}
    job = prepare(agent, "EGO-Flesch-v0", 4800, options, n_envs=32, n_steps=5, units=64, history=1)
    job.train()
    assert job.curves["held_out/accuracy_train"][-1][1] > 0.7
    returns = [value for _, value in job.curves["rollout/ep_rew_mean"]]
    assert returns[-1] > max(returns[0], 100)  # in points; guessing earns 0


@pytest.mark.parametrize("agent", AGENTS)
@pytest.mark.parametrize("env_id", list(PARADIGMS.paths))
def test_it_trains_on_every_environment(prepare, agent, env_id):
    job = prepare(agent, env_id, 16, n_steps=4, gamma=0.5)
    learner = Learner(job.config, job.training)
    before = learner.state()["policy.action_net.weight"]
    learner.learn(16)
    after = learner.state()["policy.action_net.weight"]
    assert np.isfinite(after).all()
    assert not np.array_equal(before, after)


def test_ppo_builds_a_cnn_for_card_sorting_and_trains_it(prepare):
    job = prepare("sb3-ppo", "WiNN-WCST-v0", 64)
    learner = Learner(job.config, job.training)
    extractor = learner.algorithm.policy.features_extractor.extractors["stimulus"]
    assert isinstance(extractor, NatureCNN)
    before = extractor.cnn[0].weight.clone()
    learner.learn(64)
    assert before.shape[1] == 6  # two RGB images
    assert not torch.equal(before, extractor.cnn[0].weight)


@pytest.mark.parametrize("agent", AGENTS)
@pytest.mark.parametrize("n_steps", [7, 10], ids=["within a session", "between sessions"])
def test_resuming_gives_the_weights_and_curves_of_unbroken_training(prepare, agent, n_steps):
    stop = 8 * n_steps
    arguments = (agent, "EGO-Flesch-v0", 2 * stop, TEN_TRIALS)
    whole = prepare(*arguments, n_steps=n_steps, checkpoints=2)
    saved = whole.train()
    np.random.seed(1)  # noqa: NPY002
    rest = prepare(*arguments, (stop, saved[stop]), n_steps=n_steps, checkpoints=2)
    np.testing.assert_equal(rest.train(), {2 * stop: saved[2 * stop]})
    assert rest.curves == {tag: points[1:] for tag, points in whole.curves.items()}


@pytest.mark.parametrize(
    ("budget", "stops"), [(1, [1]), (30, [28]), (128, [64, 128]), (250, [64, 192])]
)
def test_training_stays_within_the_budget(prepare, budget, stops):
    job = prepare("sb3-ppo", "EGO-Flesch-v0", budget, TEN_TRIALS, checkpoints=2)
    assert list(job.train()) == stops


def test_the_training_sessions_equal_the_public_wrappers_in_a_dummy_vec_env(prepare):
    training = prepare("sb3-ppo", "EGO-Momennejad-v0", 1).training
    ours = TrainingSessions(training, history=3, members=1)
    theirs = DummyVecEnv([lambda: Flatten(History(training.make_env(), 3))])
    assert ours.observation_space == theirs.observation_space
    theirs.seed(seed_of(0, 0, 0))
    assert np.array_equal(ours.reset(), theirs.reset())
    rng, ended = np.random.default_rng(0), [False]
    while not ended[0]:
        actions = rng.integers(2, size=1)
        (seen, reward, ended, _), expected = ours.step(actions), theirs.step(actions)
        assert (reward, ended) == expected[1:3]
        assert ended[0] or np.array_equal(seen, expected[0])
    assert np.array_equal(seen[0], theirs.envs[0].reset(seed=seed_of(0, 1, 0))[0])


def test_the_fast_lstm_trains_as_the_stock_one(prepare, monkeypatch):
    job = prepare("sb3-recurrent-ppo", "EGO-Flesch-v0", 128, TEN_TRIALS, n_epochs=1)
    fast = job.train()[128]
    stock = staticmethod(RecurrentActorCriticPolicy._process_sequence)
    monkeypatch.setattr(LstmPolicy, "_process_sequence", stock)
    for name, values in job.train()[128].items():
        np.testing.assert_allclose(fast[name], values, atol=1e-4, err_msg=name)


@pytest.mark.parametrize(
    ("env_id", "settings", "message"),
    [
        ("EGO-Beukers-v0", {"minibatches": 7}, "does not divide"),
        ("WiNN-WCST-v0", {"history": 22}, "21 or less"),
        ("WiNN-WCST-v0", {"n_steps": 10_000}, "Lower n_envs"),
    ],
)
def test_bad_settings_are_refused_before_training(env_id, settings, message):
    with pytest.raises(UsageError, match=message):
        Plan(Job(env_id, "sb3-ppo", settings=settings))
