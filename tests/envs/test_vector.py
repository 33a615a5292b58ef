"""The native vector environment, case by case beside Gymnasium's own `SyncVectorEnv`."""

import copy
import pickle

import gymnasium as gym
import numpy as np
import pytest
from gymnasium.vector import AutoresetMode

from mnemogym.envs import EXPERIMENTS, make_paradigm
from mnemogym.envs.batch import OneStream, Streams
from mnemogym.envs.sessions import Sessions
from mnemogym.errors import UsageError

REVALUATION, CARDS = "EGO-MomennejadEasy-v0", "EpisodicPolicy-LuckyColorEasy-v0"
STORIES = "EGO-BeukersEasy-v0"
UNEQUAL = {"curriculum": "a=A1; b=R3", "test_stories": 1, "conditions": ["a", "b"]}


def both(env, mode=AutoresetMode.NEXT_STEP, **options):
    native = gym.make_vec(env, 4, autoreset_mode=mode, **options)
    return native, gym.make_vec(env, 4, "sync", {"autoreset_mode": mode}, **options)


def plain(value):
    """Return a result as lists. An entry of `info` that its mask hides becomes None."""
    if isinstance(value, dict):
        shown = {key: plain(each) for key, each in value.items()}
        for key, each in shown.items():
            if f"_{key}" in value and isinstance(each, list):
                shown[key] = [x if m else None for x, m in zip(each, value[f"_{key}"], strict=True)]
        return shown
    if isinstance(value, np.ndarray | tuple | list):
        return [plain(each) for each in (value.tolist() if hasattr(value, "dtype") else value)]
    return value


def agree_for(steps, native, looped):
    for actions in np.random.default_rng(0).integers(2, size=(steps, 4)):
        assert plain(native.step(actions)) == plain(looped.step(actions))


@pytest.mark.parametrize("mode", [AutoresetMode.NEXT_STEP, AutoresetMode.SAME_STEP])
@pytest.mark.parametrize(
    ("env", "options"),
    [
        (CARDS, {"shuffle_roles": True, "noise": 0.2, "trials": 6}),
        (STORIES, UNEQUAL),
        (STORIES, UNEQUAL | {"numeric_info": True, "max_episode_steps": 9}),
        (REVALUATION, {"conditions": "all", "render_mode": None}),
        ("Sparsity-TriadsEasy-v0", {"numeric_info": True}),
    ],
)
def test_whole_and_partial_resets_and_endings_agree(env, options, mode):
    native, looped = both(env, mode, **options)
    assert plain(native.reset(seed=3)) == plain(looped.reset(seed=3))
    agree_for(3, native, looped)
    for mask, seed in (([1, 0, 0, 1], None), ([0, 1, 0, 1], [1, 2, 3, None]), ([1, 1, 1, 1], 7)):
        ours, theirs = (
            each.reset(seed=seed, options={"reset_mask": np.array(mask, bool)})
            for each in (native, looped)
        )
        assert plain(ours) == plain(theirs)
        agree_for(23, native, looped)


def test_without_autoreset_the_caller_resets():
    native, looped = both(REVALUATION, AutoresetMode.DISABLED)
    native.reset(seed=0), looped.reset(seed=0)
    agree_for(7, native, looped)
    with pytest.raises(gym.error.ResetNeeded):
        native.step(np.zeros(4, int))
    assert plain(native.reset()) == plain(looped.reset())
    agree_for(7, native, looped)


def test_a_seed_of_none_keeps_a_members_generator():
    native, looped = both(STORIES)
    for seed in (5, [None, 0, None, 9], None, (4, 3, 2, 1)):
        assert plain(native.reset(seed=seed)) == plain(looped.reset(seed=seed))
        assert native.np_random_seed == looped.np_random_seed
    assert [rng.random() for rng in native.np_random] == [rng.random() for rng in looped.np_random]


def test_rendering_agrees():
    native, looped = both(CARDS, render_mode="ansi")
    native.reset(seed=0), looped.reset(seed=0)
    agree_for(3, native, looped)
    assert native.render() == looped.render()


def test_copies_go_on_as_the_original_does():
    envs = gym.make_vec(CARDS, 4)
    envs.reset(seed=0)
    envs.step(np.ones(4, int))
    twins = copy.deepcopy(envs), pickle.loads(pickle.dumps(envs))
    for actions in np.random.default_rng(0).integers(2, size=(30, 4)):
        expected = plain(envs.step(actions))
        assert all(plain(twin.step(actions)) == expected for twin in twins)


def test_overwriting_what_was_returned_changes_nothing():
    native, looped = both("EGO-FleschEasy-v0")
    native.reset(seed=0), looped.reset(seed=0)
    for _ in range(3):
        observation, *_, info = result = native.step(np.ones(4, int))
        assert plain(result) == plain(looped.step(np.ones(4, int)))
        for array in (*observation.values(), *info.values()):
            array[...] = 0


@pytest.mark.parametrize(
    ("arguments", "error"),
    [
        ({"seed": [1, 2]}, ValueError),
        ({"options": {"reset_mask": [True] * 4}}, TypeError),
        ({"options": {"reset_mask": np.ones(4)}}, TypeError),
        ({"options": {"reset_mask": np.ones(3, bool)}}, ValueError),
        ({"options": {"reset_mask": np.zeros(4, bool)}}, ValueError),
    ],
)
def test_a_bad_reset_raises_what_gymnasium_raises(arguments, error):
    with pytest.raises(error):
        gym.make_vec(STORIES, 4).reset(**arguments)


def test_too_many_members_are_refused_with_the_estimate():
    with pytest.raises(UsageError, match=r"could take \d+ GB.*at most"):
        gym.make_vec("WiNN-WCST-v0", 4096)


def test_mixed_conditions_come_equally_often():
    envs = gym.make_vec(STORIES, 400, draw="together", **UNEQUAL)
    envs.reset(seed=0)
    for _ in range(7):  # the shorter condition has two stories of four states
        ended = envs.step(np.zeros(400, int))[2]
    assert ended.mean() == pytest.approx(0.5, abs=0.08)


def test_drawn_together_one_seed_gives_the_same_members_and_they_differ():
    first, second = (gym.make_vec("EGO-Flesch-v0", 20, draw="together") for _ in range(2))
    _, info = first.reset(seed=1)
    assert plain(info) == plain(second.reset(seed=1)[1]) != plain(second.reset(seed=2)[1])
    assert len(set(info["exemplar"])) == 20


@pytest.mark.parametrize("env", [env for env in EXPERIMENTS if "WCST" not in env])
def test_drawn_together_sessions_have_the_same_distribution(env):
    """Compares, at every step, each column's mean and how often it repeats the step before."""
    paradigm, count = make_paradigm(env, make_paradigm(env, {}).SHORT), 1500
    apart = Sessions.of(paradigm, paradigm.draw_each(np.random.default_rng(0).spawn(count)))
    together = Sessions.drawn(paradigm, OneStream(np.random.default_rng(1), count))
    for name, ours in together.history().items():
        columns = np.array([ours, apart.history()[name]])
        if columns.dtype.kind == "U":
            columns = np.unique(columns, return_inverse=True)[1].reshape(columns.shape)
        for values in (columns.astype(float), columns[..., 1:] == columns[..., :-1]):
            error = np.sqrt(values.var(axis=1).sum(axis=0) / count)
            assert (np.abs(np.subtract(*values.mean(axis=1))) <= 4.5 * error).all(), name


@pytest.mark.parametrize("top", [2, 127, 128, 40_000])  # the last needs keys of 64 bits
def test_drawn_together_every_order_is_equally_likely(top):
    values, count = np.array([0, 1, top, top]), 6000
    orders = OneStream(np.random.default_rng(0), count).shuffled(values)
    assert (np.sort(orders, axis=0) == values[:, None]).all()
    counts = np.unique(orders, axis=1, return_counts=True)[1]
    assert counts / count == pytest.approx([1 / 12] * 12, abs=0.015)  # 4! / 2! orders


def test_groups_come_in_order_and_are_shuffled_within():
    rng, count = np.random.default_rng(0), 2000
    groups = np.array([[1, 0], [0, 1], [1, 0], [0, 1]]).repeat(count // 2, axis=1)
    for streams in (OneStream(rng, count), Streams([rng] * count)):
        orders = streams.shuffled_within(np.arange(4), groups)
        assert (np.take_along_axis(groups, orders, axis=0).T == [0, 0, 1, 1]).all()
        assert (orders[::2] < orders[1::2]).mean(axis=1) == pytest.approx(0.5, abs=0.04)


@pytest.mark.parametrize("dtype", [np.int8, np.uint8, np.int32, np.uint64])
def test_actions_of_any_integer_type_are_taken_and_other_numbers_refused(dtype):
    native, looped = both(CARDS)
    native.reset(seed=0), looped.reset(seed=0)
    actions = np.array([1, 9, 0, 9, 1, 9, 1, 9], dtype)[::2]
    for _ in range(3):
        assert plain(native.step(actions)) == plain(looped.step(actions))
    for bad in (2, -1):
        with pytest.raises(UsageError, match="0 or 1"):
            native.step(np.array([1, 0, bad, 1]).astype(dtype))


def test_an_unknown_autoreset_mode_is_refused_with_the_choices():
    with pytest.raises(UsageError, match="NextStep, SameStep, Disabled"):
        gym.make_vec(STORIES, 4, autoreset_mode="same_step")


def test_numeric_info_numbers_the_labels_and_reaches_torch():
    pytest.importorskip("array_api_compat")
    import torch
    from gymnasium.wrappers.vector import NumpyToTorch

    envs = NumpyToTorch(gym.make_vec(REVALUATION, 2, numeric_info=True))
    infos = [envs.reset(seed=0)[1], *(envs.step(torch.ones(2).long())[-1] for _ in range(7))]
    assert [int(info["phase"][0]) for info in infos] == [0, 0, 0, 1, 2, 2, 3, -1]


@pytest.mark.filterwarnings("ignore")
def test_torchrl_plays_single_and_vector_environments():
    envs = pytest.importorskip("torchrl.envs")
    vector = gym.make_vec(REVALUATION, 3, numeric_info=True, autoreset_mode="SameStep")
    for env, members in ((envs.GymEnv(REVALUATION), 1), (envs.GymWrapper(vector), 3)):
        rollout = env.rollout(21, break_when_any_done=False)
        assert rollout["next", "terminated"].sum() == 3 * members  # sessions of seven steps
