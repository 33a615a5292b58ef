import gymnasium as gym
import numpy as np
import pytest
from gymnasium.utils.env_checker import check_env
from stable_baselines3.common.env_checker import check_env as sb3_check_env

from mnemogym.errors import UsageError
from mnemogym.wrappers import Flatten, History


def test_it_shows_the_last_steps_oldest_first_with_only_the_answers_that_were_asked_for():
    plain, env = gym.make("EGO-Beukers-v0"), History(gym.make("EGO-Beukers-v0"), 3)
    states = [plain.reset(seed=1)[0]["stimulus"]]
    seen, _ = env.reset(seed=1)
    assert seen["stimulus"].tolist() == [0] * 18 + states[0].tolist()
    for action in (1, 1, 1, 0):  # a story asks on its third and fourth steps
        states.append(plain.step(action)[0]["stimulus"])
        seen, *_ = env.step(action)
    assert seen["stimulus"].tolist() == np.concatenate(states[2:]).tolist()
    assert seen["previous_action"].tolist() == [0, 0, 0, 1, 1, 0]


def test_neither_an_earlier_session_nor_the_callers_writing_leaves_a_trace():
    used, fresh = (History(gym.make("EGO-Flesch-v0"), 4) for _ in range(2))
    used.reset(seed=0)
    used.step(1)
    for value in used.reset(seed=1)[0].values():
        value[:] = 9
    fresh.reset(seed=1)
    np.testing.assert_equal(used.step(0)[0], fresh.step(0)[0])


def test_images_gain_channels():
    env = History(gym.make("EGO-Flesch-v0", observation="pixels"), 2)
    first, second = env.reset(seed=0)[0]["stimulus"], env.step(0)[0]["stimulus"]
    assert (second.shape, second.dtype) == ((64, 64, 6), np.uint8)
    assert first[..., 3:].any()
    assert np.array_equal(second[..., :3], first[..., 3:])


def test_it_wraps_an_environment_from_elsewhere():
    env = History(gym.make("CartPole-v1"), 2)
    env.reset(seed=0)
    seen, *_ = env.step(1)
    assert seen in env.observation_space
    assert seen["previous_action"].tolist() == [0, 0, 0, 1]


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("wrap", [History, Flatten, lambda env: Flatten(History(env, 2))])
def test_both_libraries_accept_the_wrapped_environment(wrap):
    env = wrap(gym.make("EGO-Momennejad-v0"))
    sb3_check_env(env)
    with pytest.warns(UserWarning, match="different from the unwrapped"):
        check_env(env, skip_render_check=True)
    assert gym.make(env.spec).observation_space == env.observation_space


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: History(gym.make("EGO-Beukers-v0"), 0), "from 1 to 1,000"),
        (lambda: History(gym.make("EGO-Beukers-v0"), 2.5), "whole number"),
        (lambda: History(History(gym.make("EGO-Beukers-v0"))), "only once"),
        (lambda: History(gym.make("Pendulum-v1")), "Discrete actions"),
        (lambda: History(gym.make("FrozenLake-v1")), "FlattenObservation"),
    ],
)
def test_bad_input_is_named(make, message):
    with pytest.raises(UsageError, match=message):
        make()
