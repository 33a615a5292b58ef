"""A trained policy as a cohort. Only its history and its memory's state move."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from stable_baselines3.common.policies import ActorCriticPolicy

from mnemogym.agents.choice import choose, leads_of
from mnemogym.agents.sb3.config import Config, RelationalPPOConfig, flat
from mnemogym.agents.sb3.memory_policy import MemoryPolicy
from mnemogym.agents.sb3.policy import LstmPolicy
from mnemogym.interface import Array, Cohort, Observation, Task
from mnemogym.settings import each
from mnemogym.wrappers.flatten import flatten
from mnemogym.wrappers.history import blank, history_space, push


class FrozenPolicy:
    """It is shown what `History`, and `Flatten` where it was used, showed it in training."""

    def __init__(self, policy: ActorCriticPolicy, configs: Sequence[Config], task: Task):
        config, self._members = configs[0], len(configs)
        self.policy = policy
        self._flat, self._pixels = flat(config, task), task.pixels
        self._temperature = each(configs, "temperature")
        space = history_space(task.observation_space, config.history, task.n_options)
        self._recent = blank(space, self._members)
        self._one_hot = np.eye(task.n_options, dtype=np.float32)
        self._answer = np.zeros((self._members, task.n_options), np.float32)
        zeros = torch.zeros(1, self._members, config.units, device=policy.device)
        self._state: Any = (zeros, zeros)
        self._no_start = torch.zeros(self._members, device=policy.device)

    def act(self, observation: Observation) -> Array:
        self._recent = push(self._recent, observation, self._answer)
        self._answer = np.zeros_like(self._answer)  # a frozen probe never tells the action
        return self._choose(self._recent)

    def learn(self, observation: Observation, action: Array, after: Observation) -> None:
        self._answer = self._one_hot[action] * observation["asked"]

    @torch.no_grad()
    def _choose(self, recent: Observation) -> Array:
        inputs: Any
        if self._flat:
            inputs = torch.as_tensor(flatten(recent, self._members), device=self.policy.device)
        else:
            inputs = {k: torch.as_tensor(v, device=self.policy.device) for k, v in recent.items()}
            if self._pixels:
                inputs["stimulus"] = inputs["stimulus"].permute(0, 3, 1, 2)
        if isinstance(self.policy, LstmPolicy):
            choice: Any
            choice, self._state = self.policy.get_distribution(inputs, self._state, self._no_start)
            logits = choice.distribution.logits
        else:
            logits = self.policy.logits(inputs)  # type: ignore[operator]
        return choose(leads_of(logits.numpy(force=True)), self._temperature)


class FrozenRelationalPolicy(FrozenPolicy):
    """Its window grows with the session, up to `test_history`, and only `learn` writes to it."""

    def __init__(
        self, policy: ActorCriticPolicy, configs: Sequence[RelationalPPOConfig], task: Task
    ):
        super().__init__(policy, configs, task)
        self._limit = configs[0].test_history or configs[0].history
        self._sizes = {k: v.shape[-1] // configs[0].history for k, v in self._recent.items()}
        self._steps = 0
        self._resize(min(configs[0].history, self._limit))

    def act(self, observation: Observation) -> Array:
        if self._steps == (length := self._recent["asked"].shape[1]) < self._limit:
            self._resize(min(length + length // 4 + 1, self._limit))
        self._shown = push(self._recent, observation, self._answer)
        return self._choose(self._shown)

    def learn(self, observation: Observation, action: Array, after: Observation) -> None:
        super().learn(observation, action, after)
        self._recent, self._steps = self._shown, self._steps + 1

    def _resize(self, steps: int) -> None:
        for key, values in self._recent.items():
            width = steps * self._sizes[key]
            older = np.zeros((*values.shape[:-1], width), values.dtype)
            self._recent[key] = np.concatenate([older, values], axis=-1)[..., -width:]


class FrozenMemoryPolicy:
    def __init__(self, policy: MemoryPolicy, configs: Sequence[Config]):
        self.policy, self._temperature = policy, each(configs, "temperature")
        self._state: Any = None
        self._answers: Array | None = None

    @torch.no_grad()
    def act(self, observation: Observation) -> Array:
        seen = self.policy.inputs(observation, self._answers)
        self._answers = None  # a frozen probe never tells the action
        outputs, self._state = self.policy.step(seen, self._state)
        return choose(leads_of(outputs[:, :-1]), self._temperature)

    def learn(self, observation: Observation, action: Array, after: Observation) -> None:
        self._answers = self.policy.inputs.answers(observation, action[:, None])


def frozen(policy: Any, configs: Sequence[Any], task: Task) -> Cohort:
    if isinstance(policy, MemoryPolicy):
        return FrozenMemoryPolicy(policy, configs)
    relational = isinstance(configs[0], RelationalPPOConfig)
    return (FrozenRelationalPolicy if relational else FrozenPolicy)(policy, configs, task)
