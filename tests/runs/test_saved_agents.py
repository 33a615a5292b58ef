"""An agent in a user's own loop is saved, and goes on from its file."""

import shutil
from pathlib import Path

import gymnasium as gym
import numpy as np
import pytest
from safetensors.numpy import load_file

import mnemogym
from mnemogym.envs import make_paradigm
from mnemogym.errors import UsageError
from mnemogym.runs import single


class Counting:
    drift = 0.0

    def __init__(self, rng, rate=0.1, kind=np.float32):
        self.rng, self.rate, self.p = rng, kind(rate), 0.5

    def act(self, observation):
        return [1 - self.p, self.p]

    def learn(self, observation, action, after):
        self.p += self.rate * (self.rng.random() * action + self.drift - self.p)


def short(env_id, **options):
    return gym.make(env_id, **make_paradigm(env_id, {}).SHORT | options)


def steps_of(env, most=400):
    observation, rng, steps, ended = env.reset(seed=0)[0], np.random.default_rng(0), [], False
    while not ended and len(steps) < most:
        after, _, ended, *_ = env.step(action := int(rng.integers(2)))
        steps.append((observation, action, after))
        observation = after
    return steps


def answers(agent, steps):
    return np.array([(np.array(agent.act(step[0])), agent.learn(*step))[0] for step in steps])


def assert_goes_on(agent, env, file, most=400):
    steps = steps_of(env, most)
    cut = len(steps) * 3 // 4
    answers(agent, steps[: cut - 2])
    agent.save(file)
    loaded = mnemogym.load_agent(file, env)
    answers(loaded, steps[cut - 2 : cut])
    loaded.act(steps[cut][0])
    loaded.save(file)  # of an agent that was itself loaded, and between `act` and `learn`
    loaded = mnemogym.load_agent(file, env)
    loaded.learn(*steps[cut])
    expected = answers(agent, steps[cut - 2 :])[3:]
    np.testing.assert_array_equal(answers(loaded, steps[cut + 1 :]), expected)
    assert np.ptp(expected[:, 1]) > 0


@pytest.mark.parametrize(
    ("name", "env_id", "settings"),
    [
        ("ego", "EGO-Beukers-v0", {"preset": "bounded"}),
        ("sparsity", "Sparsity-Triads-v0", {}),
        ("winn", "WiNN-WCST-v0", {}),
        (Counting, "EGO-Beukers-v0", {"rate": 0.3}),
    ],
)
def test_a_loaded_agent_goes_on_as_the_saved_one(tmp_path, name, env_id, settings):
    env = short(env_id)
    agent = mnemogym.make_agent(name, env, seed=3, **settings)
    assert_goes_on(agent, env, tmp_path / "agent.safetensors", 24 if name == "winn" else 400)


def test_a_pretrained_agents_file_needs_no_run(folder):
    shutil.copytree(Path(__file__).parents[1] / "agents/sb3/format-1/sb3-recurrent-ppo", "run")
    env = gym.make("EGO-Momennejad-v0")
    agent = mnemogym.make_agent("sb3-recurrent-ppo", env, weights="run")
    shutil.rmtree("run")
    assert_goes_on(agent, env, "agent.safetensors")
    assert any(name.startswith("weights/") for name in load_file("agent.safetensors"))


def test_what_cannot_be_loaded_or_saved_is_refused(folder, monkeypatch):
    agent = mnemogym.make_agent(Counting, env := short("EGO-Beukers-v0"))
    answers(agent, steps := steps_of(env, 10))
    agent.save("agent")
    with pytest.raises(UsageError, match="this environment has"):
        mnemogym.load_agent("agent", gym.make("EGO-Flesch-v0"))
    with pytest.raises(UsageError, match="the file first"):
        mnemogym.load_agent(env, "agent")
    for file in (".", "agent/inside"):
        with pytest.raises(UsageError, match=r"is a (folder|file)"):
            agent.save(file)
    for file in ("absent", __file__, "."):
        with pytest.raises(UsageError, match="missing or damaged"):
            mnemogym.load_agent(file, env)
    monkeypatch.setattr(Counting, "drift", 0.1)
    with pytest.raises(UsageError, match="does not answer as it did"):
        mnemogym.load_agent("agent", env)
    monkeypatch.setattr(single, "MAX_KEPT_BYTES", 100)
    answers(agent, steps)
    with pytest.raises(UsageError, match="cannot be saved, as its steps take more"):
        agent.save("agent")
