"""What every registered environment promises. A new one inherits all of it."""

import copy
import pickle
import subprocess
import sys
from dataclasses import asdict

import gymnasium as gym
import numpy as np
import pandas as pd
import pytest
from gymnasium.utils.env_checker import check_env, data_equivalence
from gymnasium.wrappers import RecordEpisodeStatistics
from sklearn.ensemble import ExtraTreesClassifier
from stable_baselines3 import A2C, DQN, PPO
from stable_baselines3.common import env_checker
from stable_baselines3.common.env_util import make_vec_env
from stable_baselines3.common.monitor import Monitor
from stable_baselines3.common.vec_env import SubprocVecEnv

from mnemogym.envs import CLASSICS, EXPERIMENTS, make_paradigm

pytestmark = pytest.mark.filterwarnings("error")

IDS = [*EXPERIMENTS, *CLASSICS]
SCRIPTED = pytest.mark.parametrize("env_id", EXPERIMENTS)
OPTIONS = {"Classic-CardSort-v0": 4, "Classic-RLWM-v0": 3, "Classic-HiddenFeature-v0": 3}
KEYS = {"stimulus", "option_0", "option_1", "asked", "start", "feedback", "feedback_shown"}
TAKEN = {"episode", "is_success", "terminal_observation", "TimeLimit.truncated", "final_obs"}


@pytest.fixture(params=IDS)
def env_id(request):
    return request.param


def short(env_id):
    return dict(make_paradigm(env_id, {}).SHORT)


def make(env_id, **options):
    return gym.make(env_id, **short(env_id) | options)


def coin(seed=0):
    rng = np.random.default_rng(seed)
    return lambda info: int(rng.integers(2))


def finish(env, policy, info=None):
    steps = []
    while not (steps and steps[-1][2]):
        steps.append(env.step(policy(steps[-1][4] if steps else info)))
    return steps


def session(env, seed=0, policy=None, options=None):
    first = env.reset(seed=seed, options=options)
    return [first, *finish(env, policy or coin(), first[1])]


def same(first, second):
    return data_equivalence(tuple(first), tuple(second), exact=True)


def test_both_checkers_pass(env_id):
    check_env(make(env_id, render_mode="rgb_array").unwrapped)
    env_checker.check_env(make(env_id))


def test_every_condition_speaks_the_common_language(env_id):
    for condition in make_paradigm(env_id, {}).conditions():
        env = make(env_id, condition=condition)
        (observation, info), *steps = session(env)
        options = OPTIONS.get(env_id, 2)
        keys = KEYS | {f"option_{action}" for action in range(options)}
        assert env.action_space == gym.spaces.Discrete(options)
        assert not observation["feedback_shown"].any()
        for after, reward, _, _, next_info in steps:
            assert set(observation) == keys and after in env.observation_space
            if not observation["asked"][0]:
                assert (reward, info["correct_action"]) == (0, -1)
            if not after["feedback_shown"][0]:
                assert not after["feedback"].any()
            observation, info = after, next_info
        assert not observation["asked"][0] and info["correct_action"] == -1
        assert steps[-2][4]["phase"] == "test"


@SCRIPTED
def test_sessions_are_equally_long_and_end_terminated(env_id):
    env = make(env_id)
    sessions = [session(env, seed)[1:] for seed in range(3)]
    assert {len(steps) for steps in sessions} == {len(env.unwrapped.schedule["phase"])}
    assert not any(truncated for steps in sessions for _, _, _, truncated, _ in steps)
    assert env.spec.max_episode_steps is None


def test_the_seed_alone_decides_a_session(env_id):
    first = session(make(env_id), seed=1)
    np.random.seed(5)  # noqa: NPY002
    assert same(first, session(make(env_id), seed=1))
    assert not same(first, session(make(env_id), seed=2))


def test_a_refused_action_changes_nothing(env_id):
    env, expected = make(env_id), session(make(env_id))
    env.reset(seed=0)
    for action in (-1, env.action_space.n, 0.5, "1", None, [0, 1]):
        with pytest.raises(ValueError, match=r"0 or 1|0 to [23]"):
            env.step(action)
    policy = coin()
    assert same(finish(env, lambda info: np.array(policy(info))), expected[1:])
    with pytest.raises(gym.error.ResetNeeded):
        env.step(0)


def test_nothing_works_before_the_first_reset(env_id):
    env = gym.make(env_id, render_mode="ansi")
    for call in (lambda: env.step(0), env.render):
        with pytest.raises(gym.error.ResetNeeded):
            call()
    env.reset(seed=0)
    assert env.step(0)[0] in env.observation_space


def test_overwriting_what_was_returned_changes_nothing(env_id):
    env, expected = make(env_id), session(make(env_id))
    for _ in range(2):
        policy = coin()
        step = env.reset(seed=0)
        for index, twin in enumerate(expected):
            if index:
                step = env.step(policy(None))
            assert same(step, twin)
            for array in step[0].values():
                array[...] = 7
            step[-1].clear()


def test_copies_finish_a_session_as_the_original_does(env_id):
    env = make(env_id)
    env.reset(seed=0)
    for action in (1, 0, 1, 1, 1):
        env.step(action)
    copies = [copy.deepcopy(env), pickle.loads(pickle.dumps(env))]
    rest = finish(env, coin())
    assert all(same(finish(each, coin()), rest) for each in copies)


def test_info_keeps_its_types_and_avoids_taken_names(env_id):
    env = RecordEpisodeStatistics(make(env_id))
    *steps, last = session(env)
    del last[-1]["episode"]
    types = [{key: type(value) for key, value in step[-1].items()} for step in (*steps, last)]
    assert all(each == types[0] for each in types)
    assert set(types[0].values()) <= {int, float, bool, str}
    assert not [key for key in types[0] if key in TAKEN or key.startswith(("_", "final_"))]
    assert session(Monitor(make(env_id)))[-1][-1]["episode"]["l"] == len(steps)


def test_a_recorded_schedule_replays(env_id):
    env = make(env_id)
    original = session(env, seed=3)
    recorded = pd.DataFrame(env.unwrapped.schedule)
    assert same(session(make(env_id), seed=4, options={"schedule": recorded}), original)
    with pytest.raises(ValueError, match="lacks the columns"):
        env.reset(options={"schedule": recorded[["phase"]]})


def test_the_native_vector_env_equals_single_ones_over_two_sessions(env_id):
    native = gym.make_vec(env_id, 3, **short(env_id))
    looped = gym.make_vec(env_id, 3, vectorization_mode="sync", **short(env_id))
    assert type(native).__name__ == "SessionVectorEnv"
    rng, ends = np.random.default_rng(0), 0
    ours, theirs = native.reset(seed=[5, 1, 9]), looped.reset(seed=[5, 1, 9])
    while ends < 2:
        assert same(ours[:-1], theirs[:-1])
        assert {k: v.tolist() for k, v in ours[-1].items()} == {
            k: v.tolist() for k, v in theirs[-1].items()
        }
        actions = rng.integers(2, size=3)
        ours, theirs = native.step(actions), looped.step(actions)
        ends += ours[2][0]


def test_stable_baselines_sees_the_same_two_sessions(env_id):
    options = short(env_id) | {"condition": make_paradigm(env_id, {}).conditions()[-1]}
    vector, env = make_vec_env(env_id, seed=0, env_kwargs=options), gym.make(env_id, **options)
    vector.reset()
    for seed in (0, None):
        for _, reward, ended, _, info in session(env, seed, lambda info: 1)[1:]:
            _, rewards, dones, infos = vector.step(np.array([1]))
            assert (rewards[0], dones[0]) == (np.float32(reward), ended)
            assert info.items() <= infos[0].items()


@pytest.mark.parametrize(
    ("algorithm", "settings"),
    [
        (PPO, {"n_steps": 16, "batch_size": 16, "n_epochs": 1}),
        (A2C, {}),
        (DQN, {"learning_starts": 8, "buffer_size": 32}),
    ],
)
def test_stable_baselines_learns_from_the_bare_id(env_id, algorithm, settings):
    model = algorithm("MultiInputPolicy", env_id, seed=0, device="cpu", **settings)
    before = copy.deepcopy(model.policy.state_dict())
    model.learn(16)
    assert any((value != before[key]).any() for key, value in model.policy.state_dict().items())
    has_cnn = any(type(part).__name__ == "NatureCNN" for part in model.policy.modules())
    assert has_cnn == make_paradigm(env_id, {}).task().pixels


@pytest.mark.parametrize("mode", ["rgb_array", "ansi"])
def test_rendering_shows_the_session_and_leaves_it_unchanged(env_id, mode):
    env, policy, expected = make(env_id, render_mode=mode), coin(), session(make(env_id))
    env.reset(seed=0)
    frames = []
    for index, twin in enumerate(expected[1:]):
        if index < 6 or index > len(expected) - 4:
            frames.append(env.render())
        assert same(env.step(policy(None)), twin)
    frames.append(env.render())
    if mode == "rgb_array":
        assert {(frame.shape, frame.dtype.name) for frame in frames} == {(frames[0].shape, "uint8")}
    assert len({np.asarray(frame).tobytes() for frame in frames}) > 1


@SCRIPTED
def test_the_oracle_is_at_ceiling(env_id):
    paradigm, gains = make_paradigm(env_id, short(env_id)), []
    for seed in range(20):
        script = paradigm.script(paradigm.draw(np.random.default_rng(seed)))
        best = script.info["correct_action"]
        rows = np.flatnonzero(best >= 0)
        gains.extend(script.rewards[rows, best[rows]] - script.rewards[rows, 1 - best[rows]])
    assert np.mean(gains) > 0
    if not script.forks:  # a new card's value is chance, which even the oracle does not know
        assert min(gains) >= 0
    env = make(env_id)
    oracle, contrary = (
        sum(
            step[1]
            for seed in range(5)
            for step in session(env, seed, lambda i, side=side: int(i["correct_action"] == side))[
                1:
            ]
        )
        for side in (1, 0)
    )
    assert oracle > contrary


@SCRIPTED
def test_nothing_can_be_memorised_across_sessions(env_id):
    """A classifier of single observations, trained on other sessions, stays at chance."""
    env, rows = make(env_id), []
    for seed in range(240):
        steps = [step for step in session(env, seed) if step[-1]["correct_action"] >= 0]
        for step in steps[:: max(len(steps) // 8, 1)]:
            seen = [
                step[0][key].ravel()[::97] if step[0][key].ndim == 3 else step[0][key]
                for key in ("stimulus", "option_0", "option_1")
            ]
            rows.append((seed, step[-1]["correct_action"], np.concatenate(seen)))
    seeds, answers, inputs = map(np.array, zip(*rows, strict=True))
    known = seeds < 120
    classifier = ExtraTreesClassifier(30, random_state=0).fit(inputs[known], answers[known])
    right = pd.Series(classifier.predict(inputs[~known]) == answers[~known])
    by_session = right.groupby(seeds[~known]).mean()
    assert by_session.mean() <= 0.5 + 3.5 * by_session.sem()


def test_a_misspelt_option_or_condition_names_the_valid_ones(env_id):
    with pytest.raises(ValueError, match="Did you mean 'shuffle_roles'"):
        gym.make(env_id, shufle_roles=False)
    with pytest.raises(ValueError, match=make_paradigm(env_id, {}).conditions()[-1]):
        gym.make(env_id, condition="nonsense")


@pytest.mark.parametrize("lines", ["import mnemogym; prefix = ''", "prefix = 'mnemogym:'"])
def test_a_fresh_interpreter_finds_the_ids_without_heavy_modules(lines):
    script = f"""
import sys, gymnasium as gym
{lines}
gym.make(prefix + "EGO-Beukers-v0").reset()
assert not {{"torch", "pandas", "numba"}} & set(sys.modules)
for env_id in {IDS}:
    gym.make(prefix + env_id).reset()
assert not {{"torch", "pandas"}} & set(sys.modules)
"""
    subprocess.run([sys.executable, "-W", "error", "-c", script], check=True)


def test_a_subprocess_worker_finds_the_prefixed_id():
    vector = make_vec_env("mnemogym:EGO-Beukers-v0", seed=0, vec_env_cls=SubprocVecEnv)
    expected = gym.make("EGO-Beukers-v0").reset(seed=0)[0]
    assert (vector.reset()["stimulus"][0] == expected["stimulus"]).all()
    vector.close()


@SCRIPTED
def test_many_sessions_at_once_equal_one_at_a_time(env_id):
    paradigm = make_paradigm(env_id, short(env_id))
    schedules = paradigm.draw_each([np.random.default_rng(seed) for seed in range(3)])
    for seed, script in enumerate(paradigm.script_each(schedules)):
        alone = paradigm.draw(np.random.default_rng(seed))
        assert data_equivalence(schedules[seed], alone, exact=True)
        np.testing.assert_equal(asdict(script), asdict(paradigm.script(alone)))
