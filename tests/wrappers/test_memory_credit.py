import runpy
from pathlib import Path

import gymnasium as gym
import numpy as np
import pytest
from stable_baselines3 import A2C, DQN, PPO
from stable_baselines3.common.env_util import make_vec_env

from mnemogym.errors import UsageError
from mnemogym.wrappers import EpisodicMemory, MemoryCredit, SB3VecEnv

DS = "EpisodicPolicy-DuncanShohamy-v0"


class Recorded(gym.Wrapper):
    """Keeps each step's `source`, which the callback never sees."""

    def __init__(self):
        super().__init__(EpisodicMemory(gym.make(DS, trials=40), cues=()))
        self.sources = []

    def step(self, action):
        result = super().step(action)
        self.sources.append(result[4]["source"])
        return result


@pytest.mark.parametrize(("algorithm", "settings"), [(A2C, {}), (PPO, {"batch_size": 160})])
def test_only_encodings_that_were_retrieved_gain_credit(algorithm, settings):
    def first_rollout(callback):
        envs = make_vec_env(Recorded, n_envs=2)
        model = algorithm("MlpPolicy", envs, n_steps=80, seed=0, **settings)
        model.train = lambda: None  # it would reshape the buffer
        return model.learn(160, callback).rollout_buffer, envs.get_attr("sources")

    (plain, sources), (credited, _) = first_rollout(None), first_rollout(MemoryCredit(0.25))
    expected = np.zeros((80, 2))
    for member in range(2):
        retrieved, paid = plain.actions[::2, member, 0], plain.rewards[1::2, member]
        for trial, source in enumerate(np.array(sources[member][::2]) - 10):
            if source >= 0 and retrieved[trial] and not retrieved[source]:
                expected[2 * source, member] = 0.25 * paid[trial]
    assert expected.any(axis=0).all()
    np.testing.assert_allclose(credited.advantages - plain.advantages, expected, atol=1e-5)
    np.testing.assert_allclose(credited.returns - plain.returns, expected, atol=1e-5)


@pytest.mark.filterwarnings("ignore:With n_steps")
@pytest.mark.parametrize(
    ("env_id", "options", "mode"),
    [(DS, {"trials": 40}, None), ("CliffWalking-v1", {"max_episode_steps": 7}, "sync")],
)
def test_a_vector_environment_gets_the_credit_of_single_ones(env_id, options, mode):
    def credit(make):
        buffers = []
        for callback in None, MemoryCredit():
            model = A2C("MlpPolicy", make(), n_steps=80, seed=0, gamma=0.9)
            model.train = lambda: None
            buffers.append(model.learn(160, callback).rollout_buffer)
        return buffers[1].returns - buffers[0].returns

    ours = credit(lambda: SB3VecEnv(EpisodicMemory(gym.make_vec(env_id, 2, mode, **options))))
    theirs = credit(lambda: make_vec_env(lambda: EpisodicMemory(gym.make(env_id, **options)), 2))
    assert ours.any()
    np.testing.assert_array_equal(ours, theirs)
    if mode:  # it pays whole numbers, and the value of a truncated episode is no part of them
        np.testing.assert_allclose(2 * ours, np.round(2 * ours), atol=1e-3)


def test_a_rollout_that_cuts_a_session_is_warned_of():
    with pytest.warns(UserWarning, match="n_steps=5"):
        A2C("MlpPolicy", Recorded(), seed=0).learn(80, MemoryCredit())


def test_misuse_is_refused():
    with pytest.raises(UsageError, match="Use A2C or PPO"):
        DQN("MlpPolicy", Recorded(), buffer_size=10).learn(1, MemoryCredit())
    with pytest.raises(UsageError, match="wrapped in EpisodicMemory"):
        A2C("MultiInputPolicy", gym.make(DS)).learn(1, MemoryCredit())
    silent = SB3VecEnv(EpisodicMemory(gym.make_vec(DS, 2)), info=False)
    with pytest.raises(UsageError, match="leave `info=` at True"):
        A2C("MlpPolicy", silent).learn(1, MemoryCredit())
    with pytest.raises(UsageError, match="discount=2"):
        MemoryCredit(2)


@pytest.mark.filterwarnings("error:With n_steps")
@pytest.mark.parametrize("env_id", [DS, "EpisodicPolicy-LuckyColor-v0"])
def test_the_example_runs(env_id, capsys):
    example = Path(__file__).parents[2] / "examples" / "sb3_memory_credit.py"
    runpy.run_path(str(example))["main"](env_id, steps=1)
    assert abs(float(capsys.readouterr().out.split()[-1])) < 0.15  # it has learned nothing yet
