"""Training with Stable-Baselines3, from one checkpoint to the next."""

import time
from collections.abc import Iterator
from typing import Any

import numpy as np
import torch
from sb3_contrib import RecurrentPPO
from sb3_contrib.common.recurrent.type_aliases import RNNStates
from stable_baselines3 import A2C, PPO
from stable_baselines3.common.buffers import RolloutBuffer
from stable_baselines3.common.logger import Logger
from stable_baselines3.common.on_policy_algorithm import OnPolicyAlgorithm
from stable_baselines3.common.utils import set_random_seed
from stable_baselines3.common.vec_env import VecEnv, VecTransposeImage

from mnemogym.agents.model import Training
from mnemogym.agents.sb3.config import (
    Config,
    MemoryPPOConfig,
    PPOConfig,
    RecurrentPPOConfig,
    flat,
    rollout_shape,
)
from mnemogym.agents.sb3.memory_ppo import MemoryPPO
from mnemogym.agents.sb3.policy import (
    FlatPolicy,
    LstmPolicy,
    Policy,
    architecture,
    get_weights,
    set_weights,
)
from mnemogym.interface import Array, Tensors
from mnemogym.wrappers.flatten import VectorFlatten
from mnemogym.wrappers.history import VectorHistory
from mnemogym.wrappers.sb3_vec_env import SB3VecEnv

_SCORED_AT_ONCE = 512  # steps, whose activity then fits in the cache
_LOG_STEPS = 2000  # between two points of a curve, at least


def train(config: Config, training: Training) -> Iterator[tuple[int, Tensors]]:
    """Train for as many whole rollouts as the budget holds."""
    learner = Learner(config, training)
    algorithm = learner.algorithm
    rollout = algorithm.n_envs * algorithm.n_steps
    # A budget that held no whole rollout was trained in another shape, and is not built on.
    if training.resume and training.resume[0] >= rollout:
        learner.restore(*training.resume)
    rollouts, stride = training.steps // rollout, -(-_LOG_STEPS // rollout) * rollout
    stops = {i * rollouts // config.checkpoints * rollout for i in range(1, config.checkpoints + 1)}
    scored = sorted(stops, reverse=True)[:: -(-training.held_out_every * len(stops) // max(stops))]
    # One early checkpoint lets the runner check stored weights by a short replay.
    for stop in sorted(stops | {min(stride, max(stops))}):
        if stop <= algorithm.num_timesteps:
            continue
        while left := stop - algorithm.num_timesteps:
            # Stable-Baselines3 draws from the global generators.
            set_random_seed(seed_of(training.seed, algorithm.num_timesteps) % 2**32)
            learner.learn(min(left, stride))
        state = learner.state()
        if stop in scored:
            for tag, value in training.held_out(state).items():
                learner.log(tag, value)
        yield stop, state


class Learner:
    """An algorithm with its environments, and all that changes in them as tensors."""

    def __init__(self, config: Config, training: Training):
        self._training = training
        n_envs, n_steps = rollout_shape(config, training.steps)
        self._sessions = TrainingSessions(training, config, n_envs)
        self.algorithm = _algorithm(config, training, self._sessions, n_steps)
        self.algorithm.set_logger(Logger(None, []))
        if isinstance(self.algorithm.policy, FlatPolicy):
            self.algorithm.rollout_buffer = Rollouts(self.algorithm)

    def learn(self, steps: int) -> None:
        algorithm, sessions = self.algorithm, self._sessions
        started, cpu = time.perf_counter(), time.process_time()
        algorithm.learn(steps, log_interval=None, reset_num_timesteps=False)
        points = algorithm.logger.name_to_value.copy()
        points["time/fps"] = steps / (time.perf_counter() - started)
        points["time/steps_per_cpu_second"] = steps / max(time.process_time() - cpu, 1e-6)
        points["rollout/reward_per_step"] = algorithm.rollout_buffer.rewards.mean() * sessions.scale
        if sessions.returns:
            points["rollout/ep_rew_mean"] = earned = float(np.mean(sessions.returns))
            points["rollout/normalized_return"] = self._training.normalize(earned)
            sessions.returns.clear()
        for tag, value in points.items():
            self.log(tag, value)

    def log(self, tag: str, value: float) -> None:
        if np.isfinite(value):  # explained variance is NaN in a rollout that pays nothing
            self._training.log(tag, float(value), self.algorithm.num_timesteps)

    def state(self) -> Tensors:
        policy = self.algorithm.policy
        tensors = get_weights(policy)
        for index, moments in policy.optimizer.state_dict()["state"].items():
            for name, value in moments.items():
                tensors[f"optimiser.{index}.{name}"] = value.numpy(force=True).copy()
        tensors |= self._sessions.state() | {"updates": np.array(self.algorithm._n_updates)}
        if isinstance(policy, LstmPolicy):
            tensors["lstm"] = torch.stack(self.algorithm._last_lstm_states.pi).numpy(force=True)
        if isinstance(self.algorithm, MemoryPPO):
            tensors |= {f"carried.{name}": value for name, value in self.algorithm.carried.items()}
        return tensors

    def restore(self, step: int, tensors: Tensors) -> None:
        algorithm, optimiser = self.algorithm, self.algorithm.policy.optimizer
        set_weights(algorithm.policy, tensors)
        moments: dict[int, dict[str, torch.Tensor]] = {}
        for key, value in tensors.items():
            if key.startswith("optimiser."):
                _, index, name = key.split(".")
                moments.setdefault(int(index), {})[name] = torch.tensor(value)
        optimiser.load_state_dict(optimiser.state_dict() | {"state": moments})
        algorithm.num_timesteps = step
        algorithm._n_updates = int(tensors["updates"])
        algorithm._last_obs = self._sessions.restore(tensors)
        if isinstance(algorithm.env, VecTransposeImage):
            algorithm._last_obs = algorithm.env.transpose_observations(algorithm._last_obs)
        algorithm._last_episode_starts = tensors["ages"] == 0
        if isinstance(algorithm.policy, LstmPolicy):
            state = tuple(torch.tensor(tensors["lstm"], device=algorithm.device))
            algorithm._last_lstm_states = RNNStates(state, state)
        if isinstance(algorithm, MemoryPPO):
            names = ("inputs", "starts", "answers")
            algorithm.carried = {name: tensors[f"carried.{name}"].copy() for name in names}


def _algorithm(config: Config, training: Training, envs: VecEnv, n_steps: int) -> Any:
    policy, policy_kwargs = architecture(config, training.task)
    stock = policy is Policy and policy_kwargs["activation_fn"] is torch.nn.ReLU
    policy = FlatPolicy if stock and flat(config, training.task) else policy
    shared = ("learning_rate", "gamma", "gae_lambda", "ent_coef")
    kwargs = {name: getattr(config, name) for name in shared}
    kwargs |= {"n_steps": n_steps, "policy_kwargs": policy_kwargs}
    kwargs |= {"seed": training.seed, "device": training.device}
    if not isinstance(config, PPOConfig):
        return A2C(policy, envs, **kwargs)
    kwargs |= {"n_epochs": config.n_epochs, "clip_range": config.clip_range}
    if isinstance(config, MemoryPPOConfig):
        return MemoryPPO(envs, minibatches=config.minibatches, lookback=config.lookback, **kwargs)
    rollout = n_steps * envs.num_envs
    size = rollout // int(np.gcd(rollout, config.minibatches))
    kwargs |= {"batch_size": size, "normalize_advantage": size > 1}
    kind: Any = RecurrentPPO if isinstance(config, RecurrentPPOConfig) else PPO
    return kind(policy, envs, **kwargs)


class Rollouts(RolloutBuffer):
    """Works out a rollout's values and log probabilities at its end, so that a step only acts."""

    def __init__(self, algorithm: OnPolicyAlgorithm):
        self.policy = algorithm.policy
        spaces = algorithm.observation_space, algorithm.action_space
        discounts = algorithm.gae_lambda, algorithm.gamma
        super().__init__(algorithm.n_steps, *spaces, algorithm.device, *discounts, algorithm.n_envs)

    def add(self, obs: Array, action: Array, reward: Array, start: Array, *unscored: Any) -> None:
        self.observations[self.pos], self.actions[self.pos] = obs, action
        self.rewards[self.pos], self.episode_starts[self.pos] = reward, start
        self.pos += 1
        self.full = self.pos == self.buffer_size

    @torch.no_grad()
    def compute_returns_and_advantage(self, last_values: torch.Tensor, dones: Array) -> None:
        seen = self.to_torch(self.observations).flatten(0, 1).split(_SCORED_AT_ONCE)
        actions = self.to_torch(self.actions).long().flatten().split(_SCORED_AT_ONCE)
        scores = map(self.policy.evaluate_actions, seen, actions)
        values, log_p, _ = map(torch.cat, zip(*scores, strict=True))
        self.values[:] = values.view(-1, self.n_envs).numpy(force=True)
        self.log_probs[:] = log_p.view(-1, self.n_envs).numpy(force=True)
        super().compute_returns_and_advantage(last_values, dones)

    def to_torch(self, array: Array, copy: bool = False) -> torch.Tensor:
        return super().to_torch(array, copy)  # a minibatch is a copy already


def seed_of(seed: int, *key: int) -> int:
    return int(np.random.SeedSequence(seed, spawn_key=key).generate_state(1, np.uint64)[0])


class TrainingSessions(SB3VecEnv):
    """Sessions that each have a seed of their own, so that their actions restore them. No `info`.

    Attributes:
        scale: The largest reward of a session. The algorithm gets rewards divided by it.
        returns: Of finished sessions, unscaled, until someone takes them.
    """

    def __init__(self, training: Training, config: Config, members: int):
        envs = training.make_vec(members)
        if not isinstance(config, MemoryPPOConfig):
            envs = VectorHistory(envs, config.history)
        super().__init__(VectorFlatten(envs) if flat(config, training.task) else envs, info=False)
        session = training.draw_sessions(np.random.default_rng(training.seed), 1)
        while session.ragged and not session.over:  # one that responds knows only its past steps
            session.advance(np.zeros(1, np.int64))
        self.scale = float(np.abs(session.column("rewards")).max()) or 1.0
        self.returns: list[float] = []
        self._seed = training.seed
        self._begun = np.zeros(members, int)  # sessions of each member
        self._taken: list[Array] = []  # actions, since the oldest present session began

    def step_wait(self) -> Any:
        self._taken.append(self._actions)
        observation, rewards, ended, infos = super().step_wait()
        if np.count_nonzero(ended):
            self.returns += [infos[i]["episode"]["r"] for i in np.flatnonzero(ended)]
        return observation, rewards / self.scale, ended, infos

    def state(self) -> Tensors:
        actions = np.array(self._taken, np.int8).reshape(-1, self.num_envs)
        return {"sessions": self._begun.copy(), "ages": self._lengths.copy(), "actions": actions}

    def restore(self, state: Tensors) -> Any:
        """Replay the present sessions, and return the observation that they have reached."""
        observation, actions = self.reset(), state["actions"]
        for t in range(len(actions) + 1):
            if (starting := state["ages"] == len(actions) - t).any():
                self._begun[starting] = state["sessions"][starting] - 1
                observation = self._begin(starting)
            if t < len(actions):
                observation = self.step(actions[t])[0]
        self.returns.clear()
        return observation

    def _begin(self, members: Array) -> Any:
        for i in np.flatnonzero(members).tolist():
            self._seeds[i] = seed_of(self._seed, int(self._begun[i]), i)
        self._begun += members
        observation = super()._begin(members)
        del self._taken[: len(self._taken) - self._lengths.max()]
        return observation
