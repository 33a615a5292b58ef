"""`defer_rewards` moves the rewards of steps without feedback to the session's last step."""

from dataclasses import dataclass, replace

import gymnasium as gym
import numpy as np
import pytest

import mnemogym
from mnemogym.agents.shortcuts import SidesFromRewards
from mnemogym.envs.card_sort import CardSort
from mnemogym.envs.single import SessionEnv
from mnemogym.envs.vector import SessionVectorEnv
from mnemogym.errors import UsageError
from mnemogym.wrappers import History

TREES = {"curriculum": "few=A3", "test_trials": 4, "reward_test": True}


@dataclass(frozen=True)
class HalfSilent(CardSort):
    """A responding task that gives no feedback on its steps 1, 3, 5 and so on."""

    def play(self, schedule):
        steps, action = super().play(schedule), None
        for t in range(6):
            step = replace(steps.send(action), rewards=[2.0**t] * 4)
            action = yield replace(step, feedback=None) if t % 2 else step


def rewards_of(env, seed=0):
    env.reset(seed=seed)
    rewards, ended = [], False
    while not ended:
        _, reward, terminated, truncated, _ = env.step(1)
        rewards.append(reward)
        ended = terminated or truncated
    return rewards


def test_training_pays_at_once_and_the_test_at_the_end():
    env = gym.make("EGO-Flesch-v0", defer_rewards=True, **TREES)
    for seed in range(4):
        rewards = rewards_of(env, seed)
        payoffs = env.unwrapped.schedule["reward_if_accepted"].tolist()
        assert rewards == [*payoffs[:3], 0, 0, 0, sum(payoffs[3:])]


def test_a_responding_task_defers_too():
    assert rewards_of(SessionEnv(HalfSilent())) == [1, 2, 4, 8, 16, 32]
    assert rewards_of(SessionEnv(HalfSilent(), defer_rewards=True)) == [1, 0, 4, 0, 16, 2 + 8 + 32]


@pytest.mark.parametrize("mode", ["NextStep", "SameStep"])
@pytest.mark.parametrize("task", ["trees", "responding"])
def test_the_vector_environment_equals_single_ones_across_sessions_and_resets(task, mode):
    paradigm, options = HalfSilent(), {}
    if task == "trees":
        paradigm = "mnemogym.envs.flesch:Flesch"
        options = TREES | {"curriculum": "a=A1; b=A3", "conditions": "a,b"}
    ours = SessionVectorEnv(paradigm, 3, defer_rewards=True, autoreset_mode=mode, **options)
    singles = gym.vector.SyncVectorEnv(
        [lambda: SessionEnv(paradigm, defer_rewards=True, **options)] * 3,
        autoreset_mode=gym.vector.AutoresetMode(mode),
    )
    for envs in (ours, singles):
        envs.reset(seed=0)
    for t, actions in enumerate(np.random.default_rng(0).integers(2, size=(30, 3))):
        assert ours.step(actions)[1].tolist() == singles.step(actions)[1].tolist()
        for envs in (ours, singles) if t == 3 else ():
            envs.reset(options={"reset_mask": np.array([True, False, False])})


def test_a_truncated_member_is_paid():
    envs = SessionVectorEnv(HalfSilent(), 1, defer_rewards=True, max_episode_steps=5)
    envs.reset(seed=0)
    assert [envs.step([0])[1].item() for _ in range(7)] == [1, 0, 4, 0, 16 + 2 + 8, 0, 1]


@pytest.mark.parametrize("limit", [6, 100])
def test_a_single_environment_pays_at_its_time_limit(limit):
    plain, deferring = (
        History(gym.make("EGO-Flesch-v0", defer_rewards=defer, max_episode_steps=limit, **TREES))
        for defer in (False, True)
    )
    for seed in range(4):
        paid = rewards_of(plain, seed)
        assert rewards_of(deferring, seed) == [*paid[:3], *[0] * (len(paid) - 4), sum(paid[3:])]


def test_a_time_limit_that_may_count_other_steps_is_refused():
    env = History(gym.make("EGO-Flesch-v0", defer_rewards=True, **TREES))
    with pytest.raises(UsageError, match="Pass max_episode_steps to gym"):
        gym.wrappers.TimeLimit(env, 5).reset()


@pytest.mark.parametrize("make", [gym.make, gym.make_vec])
@pytest.mark.parametrize("flag", ["defer_rewards", "numeric_info"])
def test_text_is_no_flag(make, flag):
    with pytest.raises(UsageError, match=f"{flag}='no' must be True or False"):
        make("EGO-Flesch-v0", **{flag: "no"})


def test_deferring_stops_a_policy_that_reads_rewards():
    def score(**given):
        return mnemogym.policy_return("Sparsity-TriadsHard-v0", SidesFromRewards, 20, **given)

    assert score(render_mode=None) > 0.7
    assert score(defer_rewards=True) == pytest.approx(0, abs=0.15)


def test_the_scale_holds_only_for_whole_sessions():
    env, given = "EGO-Flesch-v0", TREES | {"returns": 5}
    whole = mnemogym.normalized_return(env, **given)
    assert mnemogym.normalized_return(env, max_episode_steps=7, **given) == whole
    with pytest.raises(UsageError, match="up to 7 steps"):
        mnemogym.normalized_return(env, max_episode_steps=6, **given)


def test_the_scale_of_returns_is_the_same():
    assert mnemogym.normalized_return("Sparsity-Triads-v0", 27, defer_rewards=True) == 0.5
