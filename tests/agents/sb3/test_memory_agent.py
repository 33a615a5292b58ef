import gymnasium as gym
import numpy as np
import pytest

import mnemogym
from mnemogym.agents import find_model
from mnemogym.envs.tiers import EXPERIMENTS, TIERS
from mnemogym.errors import UsageError
from mnemogym.interface import Setup
from mnemogym.runs.job import Job

AGENT = "sb3-memory-ppo"


@pytest.mark.parametrize("env", [*EXPERIMENTS, *TIERS])
def test_a_rollout_of_each_preset_is_whole_sessions(env):
    job = Job(env, AGENT)
    assert env in find_model(AGENT).presets
    for paradigm in job.training_paradigms():
        assert job.player.config.n_steps % paradigm.n_steps() == 0, paradigm.n_steps()


@pytest.mark.parametrize("memory", ["gru", "ego"])
def test_resuming_among_sessions_of_different_ages_is_exact(prepare, to_criterion, memory):
    arguments = AGENT, to_criterion(trials=25, criterion=2), 128
    settings = {"memory": memory, "checkpoints": 2, "minibatches": 2}
    unbroken = prepare(*arguments, **settings).train()
    assert len(set(unbroken[64]["ages"])) > 1 and unbroken[64]["carried.inputs"].size
    resumed = prepare(*arguments, resume=(64, unbroken[64]), **settings).train()
    np.testing.assert_equal(resumed[128], unbroken[128])


@pytest.mark.parametrize(
    ("env", "options"),
    [("EGO-Flesch-v0", {"observation": "pixels"}), ("Classic-CardSort-v0", {})],
    ids=["pixels", "four options"],
)
def test_it_trains_and_plays(prepare, env, options):
    job = prepare(AGENT, env, 16, options, n_envs=2, n_steps=4, option_read=True)
    weights, task = job.train()[16], job.training.task
    cohort = job.model.build([job.config] * 2, Setup(task, [None] * 2, weights))
    answer = cohort.act(job.training.make_vec(2).reset(seed=0)[0])
    assert answer.shape == (2, task.n_options) and answer.sum(1) == pytest.approx(1)


def test_a_loaded_policy_answers_as_the_agent_of_the_run(tmp_path):
    name = "EpisodicPolicy-DuncanShohamyEasy-v0"
    settings = {"n_envs": 2, "n_steps": 21, "checkpoints": 1, "learning_rate": 0.02}
    sizes = {"steps": 84, "models": 1, "participants": 1, "jobs": 1, "progress": False}
    run = mnemogym.train(AGENT, name, settings=settings, out=tmp_path, **sizes)
    env, policy, state = gym.make(name), mnemogym.load_policy(run), None
    agent = mnemogym.make_agent(AGENT, env, weights=run.folder, temperature=0)
    observation, actions = env.reset(seed=0)[0], []
    for _ in range(21):
        action, state = policy.predict(observation, state, deterministic=True)
        assert agent.act(observation)[action] == 1
        after = env.step(action)[0]
        agent.learn(observation, int(action), after)
        observation = after
        actions.append(int(action))
    assert set(actions) == {0, 1}


def test_a_misspelt_memory_is_refused_before_training():
    with pytest.raises(UsageError, match="transformer"):
        Job("EGO-Flesch-v0", AGENT, settings={"memory": "transfomer"}).checked()
