"""What video recorders and libraries such as skrl ask of an environment."""

import gymnasium as gym
import numpy as np
import pytest

from mnemogym.errors import UsageError
from mnemogym.wrappers import Flatten, History

PURPLE = (130, 60, 200)


@pytest.mark.parametrize("env_id", ["EGO-FleschEasy-v0", "Classic-CardSort-v0"])
def test_a_frame_shows_the_last_choice_and_its_feedback(env_id):
    env, centres = gym.make(env_id, render_mode="rgb_array"), []
    for action in range(env.action_space.n):
        env.reset(seed=0)
        assert len(np.unique(env.render()[:, :320].reshape(-1, 3), axis=0)) == 1
        env.step(action)
        panel = env.render()[:, :320]
        top_of_options = panel[170:190]
        centres.append(np.nonzero(np.abs(top_of_options - np.array(PURPLE)).sum(2) < 60)[1].mean())
        assert (panel[320:460] == 255).all(axis=2).any()  # the feedback's tile
    assert (np.diff(centres) > 50).all()


@pytest.mark.parametrize("env_id", ["EGO-MomennejadEasy-v0", "Classic-CardSort-v0"])
def test_call_gives_what_separate_environments_give(env_id):
    given = {"conditions": "all", "render_mode": "rgb_array"}
    ours = Flatten(History(gym.make_vec(env_id, 3, **given), 2))
    theirs = gym.make_vec(env_id, 3, vectorization_mode="sync", **given)
    for envs in (ours, theirs):
        envs.reset(seed=0)
        envs.step(np.array([0, 1, 1]))
    np.testing.assert_equal(ours.call("render"), theirs.call("render"))
    for name in ("paradigm", "action_space", "observation_space", "np_random_seed", "render_mode"):
        assert ours.get_attr(name) == theirs.get_attr(name)
    ours.set_attr("render_mode", "ansi")
    assert all(isinstance(frame, str) for frame in ours.call("render"))
    with pytest.raises(AttributeError, match='vectorization_mode="sync"'):
        ours.get_attr("schedule")
    with pytest.raises(UsageError, match='vectorization_mode="sync"'):
        ours.set_attr("paradigm", None)
