"""Stand-ins for the library's buffer and optimiser, which give the same numbers sooner."""

from collections.abc import Iterable
from typing import Any

import torch
from stable_baselines3.common.buffers import RolloutBuffer
from stable_baselines3.common.on_policy_algorithm import OnPolicyAlgorithm
from torch.optim.adam import adam

from mnemogym.interface import Array

_SCORED_AT_ONCE = 512  # steps, whose activity then fits in the cache
_USUAL: dict[str, Any] = {"beta1": 0.9, "beta2": 0.999, "weight_decay": 0.0}
_USUAL |= {"amsgrad": False, "maximize": False, "fused": True}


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


class Adam:
    """PyTorch's fused Adam without `torch.optim.Optimizer`, whose imports take over a second."""

    def __init__(self, parameters: Iterable[torch.Tensor], lr: float, eps: float):
        self.parameters = list(parameters)
        self.param_groups: Any = [{"lr": lr, "eps": eps}]  # where the library sets the rate
        self.state: dict[int, dict[str, torch.Tensor]] = {}

    def zero_grad(self) -> None:
        for parameter in self.parameters:
            parameter.grad = None

    @torch.no_grad()
    def step(self) -> None:
        moving = {i: p for i, p in enumerate(self.parameters) if p.grad is not None}
        for index, parameter in moving.items():
            if index not in self.state:
                zeros = {name: torch.zeros_like(parameter) for name in ("exp_avg", "exp_avg_sq")}
                self.state[index] = zeros | {"step": torch.zeros((), device=parameter.device)}
        adam(
            params=list(moving.values()),
            grads=[p.grad for p in moving.values() if p.grad is not None],
            exp_avgs=[self.state[i]["exp_avg"] for i in moving],
            exp_avg_sqs=[self.state[i]["exp_avg_sq"] for i in moving],
            max_exp_avg_sqs=[],
            state_steps=[self.state[i]["step"] for i in moving],
            **_USUAL,
            **self.param_groups[0],
        )

    def state_dict(self) -> dict[str, Any]:
        return {"state": self.state}

    def load_state_dict(self, saved: dict[str, Any]) -> None:
        self.state = {
            index: {name: value.to(self.parameters[index].device) for name, value in held.items()}
            for index, held in saved["state"].items()
        }
