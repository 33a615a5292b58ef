"""Training with Stable-Baselines3, from one checkpoint to the next."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import torch
from sb3_contrib import RecurrentPPO
from sb3_contrib.common.recurrent.type_aliases import RNNStates
from stable_baselines3 import A2C, PPO
from stable_baselines3.common.logger import Logger
from stable_baselines3.common.utils import set_random_seed

from mnemogym.agents.model import Training
from mnemogym.agents.sb3 import held_out
from mnemogym.agents.sb3.config import Config, PPOConfig, RecurrentPPOConfig
from mnemogym.agents.sb3.policy import LstmPolicy, architecture, get_weights, set_weights
from mnemogym.agents.sb3.sessions import TrainingSessions, seed_of
from mnemogym.interface import Tensors

_LOG_STEPS = 2000  # between two points of a curve, at least


def train(config: Config, training: Training) -> Iterator[tuple[int, Tensors]]:
    """Train for as many whole rollouts as the budget holds."""
    learner = Learner(config, training)
    algorithm = learner.algorithm
    if training.resume:
        learner.restore(*training.resume)
    rollout = algorithm.n_envs * algorithm.n_steps
    rollouts, stride = training.steps // rollout, -(-_LOG_STEPS // rollout) * rollout
    for i in range(1, config.checkpoints + 1):
        stop = i * rollouts // config.checkpoints * rollout
        if stop <= algorithm.num_timesteps:
            continue
        # Stable-Baselines3 draws from the global generators.
        set_random_seed(seed_of(training.seed, algorithm.num_timesteps) % 2**32)
        while left := stop - algorithm.num_timesteps:
            learner.learn(min(left, stride))
        for name, value in held_out.score(algorithm.policy, config, training).items():
            training.log(f"held_out/{name}", value, stop)
        yield stop, learner.state()


class Learner:
    """An algorithm with its environments, and all that changes in them as tensors."""

    def __init__(self, config: Config, training: Training):
        self._log = training.log
        self._sessions = TrainingSessions(
            training, config.history, min(config.n_envs, training.steps)
        )
        self.algorithm = _algorithm(config, training, self._sessions)
        self.algorithm.set_logger(Logger(None, []))

    def learn(self, steps: int) -> None:
        algorithm, sessions = self.algorithm, self._sessions
        algorithm.learn(steps, log_interval=None, reset_num_timesteps=False)
        points = algorithm.logger.name_to_value.copy()
        points["rollout/reward_per_step"] = algorithm.rollout_buffer.rewards.mean() * sessions.scale
        if sessions.returns:
            points["rollout/ep_rew_mean"] = np.mean(sessions.returns)
            sessions.returns.clear()
        for tag, value in points.items():
            if np.isfinite(value):  # explained variance is NaN in a rollout that pays nothing
                self._log(tag, float(value), algorithm.num_timesteps)

    def state(self) -> Tensors:
        policy = self.algorithm.policy
        tensors = get_weights(policy)
        for index, moments in policy.optimizer.state_dict()["state"].items():
            for name, value in moments.items():
                tensors[f"optimiser.{index}.{name}"] = value.numpy(force=True).copy()
        tensors["counts"] = np.array([self._sessions.round, self.algorithm._n_updates])
        tensors["actions"] = np.array(self._sessions.actions, np.int8)
        if isinstance(policy, LstmPolicy):
            tensors["lstm"] = torch.stack(self.algorithm._last_lstm_states.pi).numpy(force=True)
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
        self._sessions.round, algorithm._n_updates = tensors["counts"].tolist()
        observation = algorithm.env.reset()
        for actions in tensors["actions"]:
            observation = algorithm.env.step(actions)[0]
        algorithm._last_obs = observation
        algorithm._last_episode_starts = np.full(algorithm.n_envs, not tensors["actions"].size)
        if isinstance(algorithm.policy, LstmPolicy):
            state = tuple(torch.tensor(tensors["lstm"], device=algorithm.device))
            algorithm._last_lstm_states = RNNStates(state, state)


def _algorithm(config: Config, training: Training, envs: TrainingSessions) -> Any:
    policy, policy_kwargs = architecture(config, training.task)
    n_steps = min(config.n_steps, training.steps // envs.num_envs)  # a small budget still trains
    shared = ("learning_rate", "gamma", "gae_lambda", "ent_coef")
    kwargs = {name: getattr(config, name) for name in shared}
    kwargs |= {"n_steps": n_steps, "policy_kwargs": policy_kwargs}
    kwargs |= {"seed": training.seed, "device": training.device}
    if not isinstance(config, PPOConfig):
        return A2C(policy, envs, **kwargs)
    rollout = n_steps * envs.num_envs
    size = rollout // int(np.gcd(rollout, config.minibatches))
    kwargs |= {"batch_size": size, "normalize_advantage": size > 1}
    kwargs |= {"n_epochs": config.n_epochs, "clip_range": config.clip_range}
    kind: Any = RecurrentPPO if isinstance(config, RecurrentPPOConfig) else PPO
    return kind(policy, envs, **kwargs)
