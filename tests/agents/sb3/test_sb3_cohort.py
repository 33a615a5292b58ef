import json
import shutil
from copy import deepcopy
from dataclasses import replace
from pathlib import Path

import gymnasium as gym
import numpy as np
import pytest
import torch
from stable_baselines3.common.policies import ActorCriticPolicy
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

import mnemogym
from mnemogym.agents.lift import Single
from mnemogym.agents.sb3.training import Learner
from mnemogym.errors import UsageError
from mnemogym.interface import Setup
from mnemogym.runs.job import Job
from mnemogym.runs.train import retest, train
from mnemogym.runs.workers import Workers
from mnemogym.wrappers import Flatten, History


def scrambled(job):
    """Return a policy that reacts to all of its input, and the setup of a cohort with it."""
    learner = Learner(job.config, job.training)
    with torch.no_grad():
        for parameter in learner.algorithm.policy.parameters():
            parameter.normal_(0, 2 / parameter[0].numel() ** 0.5 if parameter.ndim > 1 else 0.1)
    weights = {k: v for k, v in learner.state().items() if k.startswith("policy.")}
    return learner.algorithm, Setup(job.training.task, [], weights)


@pytest.mark.parametrize("agent", ["sb3-ppo", "sb3-recurrent-ppo"])
@pytest.mark.parametrize(
    ("env_id", "options"), [("EGO-Beukers-v0", {}), ("EGO-Flesch-v0", {"observation": "pixels"})]
)
def test_the_cohort_chooses_as_the_algorithm_does_behind_the_wrappers(
    prepare, agent, env_id, options
):
    job = prepare(agent, env_id, 64, options, history=3)
    algorithm, setup = scrambled(job)
    participant = Single(job.model.build([job.config], setup))
    plain, wrapped = job.training.make_env(), History(job.training.make_env(), 3)
    wrapped = wrapped if options else Flatten(wrapped)
    observation, seen, state = plain.reset(seed=3)[0], wrapped.reset(seed=3)[0], None
    answers = []
    for action in np.random.default_rng(0).integers(2, size=20):
        _, state = algorithm.predict(seen, state)
        answers.append(participant.act(observation))
        expected = algorithm.policy.action_dist.distribution.probs[0].numpy()
        assert answers[-1] == pytest.approx(expected, abs=1e-5)
        after, seen = plain.step(action)[0], wrapped.step(action)[0]
        participant.learn(observation, action, after)
        observation = after
    assert np.ptp(answers, axis=0)[0] > 0.01


def test_temperature_is_each_participants_own_and_a_copy_leaves_no_mark(prepare):
    job = prepare("sb3-recurrent-ppo", "EGO-Flesch-v0", 64)
    configs = [replace(job.config, temperature=t) for t in (1, 2, 0)]
    cohort = job.model.build(configs, scrambled(job)[1])
    observation = {
        k: np.stack([v] * 3) for k, v in job.training.make_env().reset(seed=0)[0].items()
    }
    copied, p = deepcopy(cohort).act(observation), cohort.act(observation)
    assert np.array_equal(copied, p)
    assert p[1, 1] / p[1, 0] == pytest.approx((p[0, 1] / p[0, 0]) ** 0.5, rel=1e-5)
    assert p[2, p[0].argmax()] == 1


def test_a_run_logs_saves_and_plays_a_checkpoint_on_another_condition(tmp_path):
    settings = {"n_envs": 4, "n_steps": 51, "checkpoints": 2}
    job = Job("EGO-Momennejad-v0", "sb3-ppo", 4, conditions=["reward"], settings=settings)
    run = train(replace(job, steps=408, models=2), tmp_path / "a", Workers(1))
    events = EventAccumulator(str(tmp_path / "a/tensorboard/model-1")).Reload()
    assert [point.step for point in events.Scalars("train/value_loss")] == [204, 408]
    for tag in ("rollout/ep_rew_mean", "held_out/accuracy_test", "held_out/return"):
        assert [point.step for point in events.Scalars(tag)] == [408]
    early = retest(run, tmp_path / "b", Workers(1), 204, conditions=["transition"])
    assert set(early.table()["condition"]) == {"transition"}
    with pytest.raises(UsageError, match="Keep the history"):
        mnemogym.make_agent("sb3-ppo", gym.make(run.env), weights=run.folder, history=3)


@pytest.mark.parametrize("agent", ["sb3-ppo", "sb3-recurrent-ppo"])
def test_weights_of_release_0_1_0_answer_as_they_did(agent):
    folder = Path(__file__).parent / "format-1" / agent
    stored, env = mnemogym.load(folder), gym.make("EGO-Momennejad-v0")
    participant = mnemogym.make_agent(agent, env, weights=folder)
    observation = env.reset(options={"schedule": stored})[0]
    for row in stored.itertuples():
        assert participant.act(observation)[1] == pytest.approx(row.p_action_1, abs=1e-5)
        after = env.step(row.action)[0]
        participant.learn(observation, row.action, after)
        observation = after
    assert np.ptp(stored["p_action_1"]) > 0.01


def test_an_option_that_is_newer_than_a_pretrained_run_does_not_block_it(tmp_path):
    folder = shutil.copytree(Path(__file__).parent / "format-1" / "sb3-ppo", tmp_path / "run")
    job = json.loads((folder / "run.json").read_text())["job"]
    before = mnemogym.load(folder)
    train(Job(**job | {"participants": 2}), folder, Workers(1))
    after = mnemogym.load(folder)
    assert len(after) == 2 * len(before)
    np.testing.assert_allclose(after["p_action_1"][: len(before)], before["p_action_1"], atol=1e-5)


def test_a_loaded_policy_answers_as_a_stock_one_does():
    policy = mnemogym.load_policy(Path(__file__).parent / "format-1" / "sb3-ppo")
    observation = torch.ones(3, *policy.observation_space.shape)
    ours = policy(observation, deterministic=True)
    theirs = ActorCriticPolicy.forward(policy, observation, deterministic=True)
    torch.testing.assert_close(ours, theirs)
