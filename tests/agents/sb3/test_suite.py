import gymnasium as gym
import numpy as np
import pytest
import torch
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

import mnemogym
from mnemogym.agents.scripted import ShortestPaths
from mnemogym.errors import UsageError
from mnemogym.runs.scores import normalized_returns
from mnemogym.wrappers import History

ENV = "EGO-MomennejadEasy-v0"  # two questions: chance earns 1, and the oracle 2
QUIET = {"jobs": 1, "progress": False}


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    settings = {"n_envs": 10, "n_steps": 14, "checkpoints": 1}
    arguments = {"steps": 300, "models": 2, "participants": 20, "settings": settings}
    out = tmp_path_factory.mktemp("rl")
    return mnemogym.train("sb3-relational-ppo", ENV, out=out, **arguments, **QUIET)


def test_a_runs_score_and_its_curves_are_on_the_common_scale(run):
    by_model = run.table().groupby("model")["reward"].sum() / 10
    assert normalized_returns(run) == pytest.approx(by_model - 1)
    assert mnemogym.suite_score(run).table.loc[ENV].tolist() == pytest.approx(by_model - 1)
    events = EventAccumulator(str(run.curve_folder("model-0"))).Reload()
    (earned,), (scaled,), (speed,) = map(
        events.Scalars, ("rollout/ep_rew_mean", "rollout/normalized_return", "time/fps")
    )
    assert scaled.value == pytest.approx(earned.value - 1, abs=1e-6)
    assert speed.step == run.training["steps"] == 280


def test_probes_are_no_part_of_a_return_and_a_perfect_agent_scores_one():
    perfect = mnemogym.train(ShortestPaths, "Sparsity-TriadsEasy-v0", participants=2, **QUIET)
    assert normalized_returns(perfect) == [1]
    guessing = mnemogym.train("random", "WiNN-WCSTEasy-v0", participants=20, **QUIET)
    assert normalized_returns(guessing) == pytest.approx(0, abs=0.04)


def test_a_loaded_policy_answers_as_the_runs_model_does_whatever_the_history(run):
    plain, wrapped = gym.make(ENV), History(gym.make(ENV), 30)
    policy = mnemogym.load_policy(run, model=1)
    agent = mnemogym.make_agent(run.agent, plain, weights=run.folder, seed=1)
    observation, seen = plain.reset(seed=0)[0], wrapped.reset(seed=0)[0]
    for _ in range(7):
        with torch.no_grad():
            p = policy.get_distribution(policy.obs_to_tensor(seen)[0]).distribution.probs[0]
        assert agent.act(observation) == pytest.approx(p.numpy(), abs=1e-6)
        assert policy.predict(seen, deterministic=True)[0] == p.argmax()
        after, seen = plain.step(0)[0], wrapped.step(0)[0]
        agent.learn(observation, 0, after)
        observation = after
    with pytest.raises(UsageError, match="History"):
        policy.predict(observation)
    with pytest.raises(UsageError, match="from 0 to 1"):
        mnemogym.load_policy(run, model=2)


def test_the_suite_score_is_the_mean_of_the_middle_half():
    score = mnemogym.suite_score({"a": [0, 0.2], "b": [0.4, 9], "c": [0.5, 0.7], "d": [-5, 0.9]})
    assert score.value == pytest.approx((0.2 + 0.4 + 0.5 + 0.7) / 4)
    assert mnemogym.suite_score({"a": 0.2, "b": 0.4}).interval is None


def test_the_interval_is_over_seeds_and_not_over_environments():
    steady = mnemogym.suite_score({env: [env / 8] * 3 for env in range(8)})
    assert steady.interval == pytest.approx((steady.value, steady.value))
    # Four scores a step apart in each of two environments: 6 degrees of freedom, so t is 2.447.
    few = {"a": [0, 1, 2, 3], "b": [0, 1, 2, 3]}
    drawn = np.random.default_rng(0).integers(4, size=(20_000, 8))
    error = np.sort(drawn)[:, 2:6].mean(axis=1).std() * (4 / 3) ** 0.5
    assert np.ptp(mnemogym.suite_score(few).interval) / 2 == pytest.approx(2.447 * error, rel=0.08)
    # The interquartile mean of n normal scores has a standard error of 1.09 / sqrt(n).
    scores = np.random.default_rng(0).normal(size=(4, 100))
    low, high = mnemogym.suite_score(dict(enumerate(scores))).interval
    assert (high - low) / 2 == pytest.approx(1.96 * 1.09 / 20, rel=0.15)


def test_what_would_tilt_the_score_is_refused(run):
    for results, message in [
        ({"a": [1, 2], "b": [1]}, "same number of seeds"),
        ({"a": [1, np.nan]}, "finite number"),
        ([], "nothing to score"),
        ([run, run.folder], "differ in their seed"),
        ([run, mnemogym.train("random", ENV, participants=1, **QUIET)], "one agent at a time"),
    ]:
        with pytest.raises(UsageError, match=message):
            mnemogym.suite_score(results)
