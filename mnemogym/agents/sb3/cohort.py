"""A trained policy as a cohort. Only its history and its LSTM's state move."""

from collections.abc import Sequence
from typing import Any

import torch
from stable_baselines3.common.policies import ActorCriticPolicy

from mnemogym.agents.choice import choose
from mnemogym.agents.sb3.config import Config
from mnemogym.agents.sb3.policy import LstmPolicy
from mnemogym.agents.sb3.view import View
from mnemogym.interface import Array, Observation, Task
from mnemogym.settings import each


class FrozenPolicy:
    def __init__(self, policy: ActorCriticPolicy, configs: Sequence[Config], task: Task):
        self.policy = policy
        self._view = View(task, configs[0].history, len(configs))
        self._temperature = each(configs, "temperature")
        zeros = torch.zeros(1, len(configs), configs[0].units, device=policy.device)
        self._state: Any = (zeros, zeros)
        self._no_start = torch.zeros(len(configs), device=policy.device)

    @torch.no_grad()
    def act(self, observation: Observation) -> Array:
        inputs: Any = self.policy.obs_to_tensor(self._view.see(observation))[0]
        choice: Any
        if isinstance(self.policy, LstmPolicy):
            choice, self._state = self.policy.get_distribution(inputs, self._state, self._no_start)
        else:
            choice = self.policy.get_distribution(inputs)
        logits = choice.distribution.logits.numpy(force=True)
        return choose(logits[:, 1] - logits[:, 0], self._temperature)

    def learn(self, observation: Observation, action: Array, after: Observation) -> None:
        self._view.note(observation, action)
