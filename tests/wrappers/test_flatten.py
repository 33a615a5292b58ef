import gymnasium as gym
import numpy as np
import pytest
from gymnasium.wrappers import FlattenObservation

from mnemogym.errors import UsageError
from mnemogym.wrappers import Flatten


def test_vectors_are_laid_out_as_gymnasium_does():
    ours, theirs = (w(gym.make("EGO-Beukers-v0")) for w in (Flatten, FlattenObservation))
    assert ours.observation_space == theirs.observation_space
    assert np.array_equal(ours.reset(seed=0)[0], theirs.reset(seed=0)[0])
    for _ in range(5):
        assert np.array_equal(ours.step(1)[0], theirs.step(1)[0])


def test_slices_find_each_key_and_pixels_run_to_one():
    env = Flatten(gym.make("EGO-Flesch-v0", observation="pixels"))
    plain, flat = env.env.reset(seed=0)[0], env.reset(seed=0)[0]
    assert flat in env.observation_space
    assert env.observation_space.high.max() == 1
    assert flat[env.slices["stimulus"]] == pytest.approx(plain["stimulus"].ravel() / 255)
    assert np.array_equal(flat[env.slices["option_1"]], plain["option_1"])


def test_another_kind_of_space_is_refused():
    with pytest.raises(UsageError, match="flat Dict of Boxes"):
        Flatten(gym.make("CartPole-v1"))
