import gymnasium as gym
import numpy as np
import pytest
import torch
from gymnasium import spaces
from stable_baselines3.common.callbacks import EvalCallback, StopTrainingOnMaxEpisodes
from stable_baselines3.common.env_util import make_vec_env
from stable_baselines3.common.evaluation import evaluate_policy
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

from mnemogym.agents.sb3.memory_ppo import MemoryPPO
from mnemogym.errors import UsageError
from mnemogym.nn import GRUMemory
from mnemogym.wrappers import EpisodicMemory, MemoryCredit, SB3VecEnv


class Delay(gym.Env):
    """A cue, one to three blank steps, and a question. Only memory beats a return of a half."""

    observation_space, action_space = spaces.Discrete(4, start=-1), spaces.Discrete(2, start=1)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.cue, self.left = self.np_random.integers(1, 3), self.np_random.integers(2, 5)
        return self.cue, {}

    def step(self, action):
        self.left -= 1
        over = bool(self.left < 0)
        return -int(self.left == 0), float(over and action == self.cue), over, False, {}


class Noise(gym.Env):
    """Random observations and a reward of 1, in episodes of random length."""

    def __init__(self, observation_space, action_space=None):
        self.observation_space = observation_space
        self.action_space = action_space or spaces.Discrete(3)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        return self.observation_space.sample(), {}

    def step(self, action):
        assert self.action_space.contains(np.asarray(action, self.action_space.dtype))
        ended, cut = (self.np_random.random(2) < 0.1).tolist()
        return self.observation_space.sample(), 1.0, ended, cut, {}


def noise(*spaces, n=3):
    return make_vec_env(lambda: Noise(*spaces), n, seed=0)


def test_it_learns_across_rollouts_and_survives_saving(tmp_path):
    # A rollout is shorter than any episode, so the cue is always in the steps that are run again.
    settings = {"n_steps": 2, "minibatches": 1, "learning_rate": 0.005, "gamma": 0}
    model = MemoryPPO(make_vec_env(Delay, 32), "gru", seed=0, **settings).learn(3200)
    model.save(tmp_path / "model")
    loaded = MemoryPPO.load(tmp_path / "model")
    assert evaluate_policy(loaded, make_vec_env(Delay, 8, seed=99), 40)[0] == 1
    loaded = MemoryPPO.load(tmp_path / "model", make_vec_env(Delay, 2))
    assert loaded.learn(4, reset_num_timesteps=False).num_timesteps == 3204
    assert loaded.policy.optimizer.state[0]["step"] == 2 * 51


@pytest.mark.parametrize(
    ("memory", "observations", "actions"),
    [
        ("gru", spaces.MultiDiscrete([[2, 3], [4, 2]]), spaces.MultiDiscrete([2, 4], start=[1, 0])),
        ("lstm", spaces.Tuple([spaces.Discrete(3), spaces.Box(-2, 2, (2, 2))]), None),
        ("transformer", spaces.Box(-1, 1, ()), spaces.MultiBinary(2)),
        ("ego", spaces.Dict(a=spaces.MultiBinary(3), b=spaces.Box(0, 255, (24, 20, 3), "B")), None),
    ],
)
def test_an_update_sees_what_acting_saw(memory, observations, actions):
    model = MemoryPPO(noise(observations, actions), memory, n_steps=6, n_epochs=1, seed=0)
    model.learn(18)
    model.train = lambda: None
    rollout = model.learn(18, reset_num_timesteps=False).rollout_buffer
    assert rollout.inputs.shape[1] > 6 and rollout.starts[:, -5:].any()
    with torch.no_grad():
        again, _ = model.policy(torch.tensor(rollout.inputs), None, torch.tensor(rollout.starts))
    np.testing.assert_allclose(again[:, -6:], rollout.outputs, atol=1e-5)
    action, _ = model.predict(observations.sample())
    assert model.action_space.contains(action.astype(model.action_space.dtype))


def test_the_input_is_the_observation_and_the_action_before():
    space = spaces.Tuple([spaces.Discrete(2, start=5), spaces.Box(-9, 9, (1,))])
    inputs = MemoryPPO(noise(space), "gru").policy.inputs
    seen = (np.array([6, 5]), np.array([[-3], [4]]))
    vectors = inputs(seen, inputs.answers(seen, np.array([[2], [0]])))
    assert vectors.tolist() == [[0, 1, -3, 0, 0, 1], [1, 0, 4, 1, 0, 0]]


@pytest.mark.parametrize(("terminated", "last"), [(True, -3), (False, -1)])
def test_only_a_truncated_episode_is_credited_with_its_future(terminated, last):
    class Two(Noise):
        steps = 0

        def step(self, action):
            self.steps += 1
            over = self.steps % 2 == 0
            return 0, 1.0, over and terminated, over and not terminated, {}

    model = MemoryPPO(Two(spaces.Discrete(2)), n_steps=3, gamma=0.5, gae_lambda=0.5)
    model.policy.out.weight.data[-1], model.policy.out.bias.data[-1] = 0, 4  # every value is 4
    # A step that goes on has the error 1 + 0.5 * 4 - 4 = -1, and a final one has 1 - 4.
    advantages = model.learn(3).rollout_buffer.advantages
    assert advantages[:, 0].tolist() == [-1 + 0.25 * last, last, -1]


def test_callbacks_and_tensorboard(tmp_path):
    scored = EvalCallback(make_vec_env(Delay), n_eval_episodes=2, eval_freq=8, verbose=0)
    model = MemoryPPO(Delay(), n_steps=8, tensorboard_log=str(tmp_path), seed=0)
    model.learn(1000, [scored, StopTrainingOnMaxEpisodes(9)])
    assert 27 <= model.num_timesteps <= 45
    tags = EventAccumulator(str(next(tmp_path.iterdir()))).Reload().Tags()["scalars"]
    assert {"eval/mean_reward", "rollout/ep_rew_mean", "train/approx_kl"} <= set(tags)


def test_memory_credit_reaches_the_step_that_encoded():
    def first_rollout(callback):
        envs = EpisodicMemory(gym.make_vec("EpisodicPolicy-DuncanShohamy-v0", 2, trials=40))
        model = MemoryPPO(envs, n_steps=80, n_epochs=1, seed=0).learn(160, callback)
        return model.rollout_buffer, model.policy.out.weight

    (plain, before), (credited, after) = first_rollout(None), first_rollout(MemoryCredit())
    credit = credited.advantages - plain.advantages
    assert credit[::2].any() and not credit[1::2].any()  # a trial's first step decides to encode
    np.testing.assert_allclose(credited.returns - plain.returns, credit, atol=1e-5)
    assert not torch.equal(before, after)


def test_a_vector_environment_that_restarts_every_member_is_refused():
    with pytest.raises(UsageError, match="ignores `reset_mask`"):
        MemoryPPO(gym.make_vec("CartPole-v1", 4), n_steps=100, seed=0).learn(400)


def test_a_tuple_is_kept_as_the_last_observation():
    envs = SB3VecEnv(gym.make_vec("Blackjack-v1", 4))
    first = envs.reset()
    infos = envs.step(np.zeros(4, int))[3]  # sticking ends the game, and changes no card
    assert [info["terminal_observation"] for info in infos] == list(zip(*first, strict=True))


def test_a_copy_that_acts_follows_the_updates():
    """This is how a GPU trains."""
    weights = []
    for apart in (False, True):
        model = MemoryPPO(make_vec_env(Delay, 2), "ego", n_steps=5, seed=0, device="cpu")
        model._actor = model._new_policy() if apart else model._actor
        torch.manual_seed(0)
        weights.append(model.learn(30).policy.state_dict())
    torch.testing.assert_close(*weights)


def test_lookback_bounds_an_update():
    model = MemoryPPO(gym.make_vec("EGO-Beukers-v0", 2), n_steps=4, lookback=6, n_epochs=1)
    assert model.learn(32).rollout_buffer.inputs.shape[1] == 10


class Stateless(GRUMemory):
    def forward(self, x, state=None, start=None):
        return super().forward(x, None, start)


class NeverEmptied(GRUMemory):
    def forward(self, x, state=None, start=None):
        return super().forward(x, state)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"memory": Stateless}, "step by step"),
        ({"memory": NeverEmptied}, "past an episode's start"),
        ({"memory": torch.nn.Linear}, "built from input_size"),
        ({"policy_kwargs": {"option_read": True}}, "Leave it off"),
        ({"memory": GRUMemory(6)}, "not an instance"),
        ({"gamma": 2}, "from 0 to 1"),
        ({"n_steps": 0}, "at least 1"),
        ({"env": "Pendulum-v1"}, "must be Discrete"),
        ({"env": "MlpPolicy"}, "environment and then the memory"),
    ],
)
def test_refusals(arguments, message):
    with pytest.raises(UsageError, match=message):
        MemoryPPO(**{"env": Delay()} | arguments)
