from copy import deepcopy

import gymnasium as gym
import numpy as np
import pytest
from stable_baselines3 import PPO
from stable_baselines3.common.env_util import make_vec_env
from stable_baselines3.common.evaluation import evaluate_policy

from mnemogym.errors import UsageError
from mnemogym.wrappers import EpisodicMemory, Flatten, History, SB3VecEnv

# In each, the members end on different steps, but for the first.
CASES = [
    ("EGO-Beukers-v0", {"curriculum": "short=A2 B2", "test_stories": 1}, None),
    ("EGO-Momennejad-v0", {"experiment": 2, "learning_trajectories": 1, "conditions": "all"}, None),
    ("CartPole-v1", {}, "sync"),
]
WRAPS = [lambda env: History(env, 3), lambda env: Flatten(History(env, steps=2))]


@pytest.mark.parametrize("wrap", WRAPS)
@pytest.mark.parametrize(("env_id", "options", "mode"), CASES)
def test_a_vector_form_equals_the_wrapper_around_each_member(env_id, options, mode, wrap):
    ours = wrap(gym.make_vec(env_id, 4, mode, **options))
    theirs = gym.make_vec(env_id, 4, "sync", wrappers=[wrap], **options)
    assert ours.observation_space == theirs.observation_space
    np.testing.assert_equal(ours.reset(seed=0)[0], theirs.reset(seed=0)[0])
    endings = 0
    for t, actions in enumerate(np.random.default_rng(0).integers(2, size=(90, 4))):
        seen, *rest, _ = ours.step(actions)
        np.testing.assert_equal([seen, *rest], list(theirs.step(actions)[:4]))
        endings += rest[1].sum()
        for values in seen.values() if isinstance(seen, dict) else [seen]:
            values[:] = 9  # the caller may write into them
        if t == 50:
            mask = np.array([True, False, False, True])
            np.testing.assert_equal(
                *(e.reset(options={"reset_mask": mask})[0] for e in (ours, theirs))
            )
    assert endings >= 4


@pytest.mark.parametrize("wrap", WRAPS)
@pytest.mark.parametrize(("env_id", "options", "mode"), CASES)
def test_the_vec_env_equals_the_librarys_own(env_id, options, mode, wrap):
    ours = SB3VecEnv(wrap(gym.make_vec(env_id, 4, mode, **options)))
    theirs = make_vec_env(lambda: wrap(gym.make(env_id, **options)), 4)
    ours.seed(5), theirs.seed(5)
    np.testing.assert_equal(ours.reset(), theirs.reset())
    endings = 0
    for actions in np.random.default_rng(0).integers(2, size=(90, 4)):
        (*step, infos), (*expected, expected_infos) = ours.step(actions), theirs.step(actions)
        np.testing.assert_equal(step, expected)
        for info, other, ended in zip(infos, expected_infos, step[2], strict=True):
            other.get("episode", {}).pop("t", None)
            if not ended:
                del other["TimeLimit.truncated"]
            np.testing.assert_equal(info, other)
        endings += step[2].sum()
    assert endings >= 4


@pytest.mark.filterwarnings("error")
def test_the_library_trains_and_evaluates_on_it():
    native = gym.make_vec("EGO-MomennejadEasy-v0", 4, draw="together", render_mode="rgb_array")
    envs = SB3VecEnv(Flatten(History(native)), info=False)
    model = PPO("MlpPolicy", envs, n_steps=14, batch_size=56, n_epochs=1, seed=0).learn(56)
    assert [episode["l"] for episode in model.ep_info_buffer] == [7] * 8
    assert evaluate_policy(model, envs, 4, return_episode_rewards=True)[1] == [7] * 4
    assert envs.render().shape[0] == 2 * native.render()[0].shape[0]


def test_a_wrapped_environment_can_be_copied():
    env = Flatten(History(gym.make("EGO-Beukers-v0")))
    env.reset(seed=0)
    assert np.array_equal(deepcopy(env).step(1)[0], env.step(1)[0])


def test_what_cannot_work_is_refused():
    same_step = gym.make_vec("EGO-Beukers-v0", 2, autoreset_mode="SameStep")
    for wrap in (History, SB3VecEnv):
        with pytest.raises(UsageError, match="NEXT_STEP"):
            wrap(same_step)
    with pytest.raises(UsageError, match=r"gym\.make_vec"):
        SB3VecEnv(gym.make("EGO-Beukers-v0"))


@pytest.mark.parametrize("wrap", [lambda envs: envs, History, EpisodicMemory])
def test_a_vector_environment_that_resets_all_members_at_once_is_refused(wrap):
    with pytest.raises(UsageError, match='vectorization_mode="sync"'):
        SB3VecEnv(wrap(gym.make_vec("CartPole-v1", 4)))


def test_another_librarys_vector_environment_is_taken_if_it_resets_single_members():
    class Foreign(gym.vector.VectorWrapper):
        unwrapped = property(lambda self: self)

    envs = SB3VecEnv(Foreign(gym.make_vec("Blackjack-v1", 3)))
    envs.reset()
    assert envs.step(np.zeros(3, int))[2].all()  # sticking ends a hand
