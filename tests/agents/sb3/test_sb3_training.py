import subprocess
import sys

import numpy as np
import pytest
import torch
from sb3_contrib.common.recurrent.policies import RecurrentActorCriticPolicy
from stable_baselines3.common.policies import ActorCriticPolicy
from stable_baselines3.common.torch_layers import NatureCNN

from mnemogym.agents.sb3 import training
from mnemogym.agents.sb3.policy import LstmPolicy, Policy
from mnemogym.agents.sb3.training import Learner, TrainingSessions
from mnemogym.envs import PARADIGMS
from mnemogym.errors import UsageError
from mnemogym.runs.job import Job

AGENTS = ["sb3-a2c", "sb3-ppo", "sb3-recurrent-ppo"]
RELATIONAL_PPO = "sb3-relational-ppo"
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
@pytest.mark.parametrize("env_id", PARADIGMS.names())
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
    for tag in ("time/fps", "time/steps_per_cpu_second"):
        del rest.curves[tag], whole.curves[tag]
    assert rest.curves == {tag: points[1:] for tag, points in whole.curves.items()}


@pytest.mark.parametrize(
    ("env_id", "options", "conditions"),
    [
        ("EGO-Momennejad-v0", {"experiment": 2, "learning_trajectories": 2}, "all"),
        ("EGO-Flesch-v0", TEN_TRIALS | {"observation": "pixels"}, None),
    ],
    ids=["sessions that end apart", "pixels"],
)
def test_the_relational_policy_resumes_exactly(prepare, env_id, options, conditions):
    n_steps = 50 if conditions else 7
    settings = {"conditions": conditions, "n_steps": n_steps, "checkpoints": 2, "history": 6}
    arguments, stop = (RELATIONAL_PPO, env_id, 8 * n_steps, options), 4 * n_steps
    saved = prepare(*arguments, **settings).train()
    assert len(set(saved[stop]["ages"])) == (2 if conditions else 1)
    rest = prepare(*arguments, (stop, saved[stop]), **settings).train()
    np.testing.assert_equal(rest, {2 * stop: saved[2 * stop]})


@pytest.mark.parametrize(
    ("budget", "stops"), [(1, [1]), (30, [28]), (128, [64, 128]), (250, [64, 192])]
)
def test_the_recorded_budget_is_what_is_trained(prepare, monkeypatch, budget, stops):
    job = prepare("sb3-ppo", "EGO-Flesch-v0", budget, TEN_TRIALS, checkpoints=2)
    taken, step = [], TrainingSessions.step
    monkeypatch.setattr(TrainingSessions, "step", lambda s, a: taken.extend(a) or step(s, a))
    assert list(job.train()) == stops
    job = Job("EGO-Flesch-v0", "sb3-ppo", settings=vars(job.config), steps=budget).checked()
    assert job.training["steps"] == len(taken) == stops[-1]


def test_the_first_checkpoint_of_a_long_training_is_early(prepare):
    job = prepare("sb3-ppo", "EGO-Flesch-v0", 10**7, TEN_TRIALS, n_envs=16, n_steps=125)
    assert next(job.model.pretraining.train(job.config, job.training))[0] == 2000


def test_the_lean_policy_scores_and_samples_as_the_stock_one(prepare):
    job = prepare("sb3-ppo", "EGO-Flesch-v0", 64)
    policy = Learner(job.config, job.training).algorithm.policy
    with torch.no_grad():
        policy.action_net.bias[1] = 1
    seen = torch.rand(4000, *policy.observation_space.shape)
    actions, values, log_p = Policy.forward(policy, seen)
    stock = ActorCriticPolicy.evaluate_actions(policy, seen, actions)
    torch.testing.assert_close(policy.evaluate_actions(seen, actions), stock)
    torch.testing.assert_close((values, log_p), stock[:2])
    assert actions.float().mean() == pytest.approx(0.731, abs=0.025)  # the logistic of 1


@pytest.mark.parametrize("agent", ["sb3-a2c", "sb3-ppo"])
def test_the_shortcuts_train_as_the_stock_buffer_and_optimiser_do(prepare, monkeypatch, agent):
    job = prepare(agent, "EGO-Flesch-v0", 1800, TEN_TRIALS, n_steps=150, gamma=0.5)
    fast, ours = job.train()[1800], training.architecture

    def stock(config, task):
        kwargs = ours(config, task)[1]
        return Policy, {key: value for key, value in kwargs.items() if "optimizer" not in key}

    monkeypatch.setattr(training, "architecture", stock)
    plain = job.train()[1800]
    assert fast.keys() == plain.keys()
    for name, values in plain.items():
        np.testing.assert_allclose(fast[name], values, atol=1e-4, err_msg=name)


def test_ppo_does_not_load_pytorchs_compiler(tmp_path):
    code = (
        "import sys, mnemogym;"
        "mnemogym.train('sb3-ppo', 'EGO-BeukersEasy-v0', steps=8, models=1, participants=1,"
        " jobs=1, out=sys.argv[1]);"
        "assert 'torch' in sys.modules and 'torch._dynamo' not in sys.modules"
    )
    subprocess.run([sys.executable, "-c", code, tmp_path], check=True)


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
        Job(env_id, "sb3-ppo", settings=settings).checked()
