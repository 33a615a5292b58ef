"""Credit through the retrieved memory, for Stable-Baselines3's A2C and PPO."""

import warnings

import numpy as np
from stable_baselines3.common.callbacks import BaseCallback
from stable_baselines3.common.on_policy_algorithm import OnPolicyAlgorithm

from mnemogym.errors import UsageError
from mnemogym.wrappers.episodic_memory import EpisodicMemory


class MemoryCredit(BaseCallback):
    """When a retrieval is followed by reward r, add `discount` * r to the action that encoded it.

    The credit goes into that step's advantage and return, and flows to no earlier step. An
    encoding from an earlier rollout is out of reach, so make `n_steps` a whole number of sessions:
    a multiple of 200 for 100 trials.

    Args:
        discount: gamma for one trial, from 0 to 1.
    """

    model: OnPolicyAlgorithm

    def __init__(self, discount: float = 0.5):
        super().__init__()
        if not 0 <= discount <= 1:
            raise UsageError(f"discount={discount} is out of range. It must be from 0 to 1.")
        self.discount = discount

    def _init_callback(self) -> None:
        if not isinstance(self.model, OnPolicyAlgorithm):
            raise UsageError(
                f"MemoryCredit edits a rollout, and {type(self.model).__name__} has none. "
                "Use A2C or PPO."
            )
        if not all(self.training_env.env_is_wrapped(EpisodicMemory)):
            raise UsageError("MemoryCredit needs the environment to be wrapped in EpisodicMemory.")

    def _on_rollout_start(self) -> None:
        self._credit = np.zeros_like(self.model.rollout_buffer.rewards)
        self._lost = 0

    def _on_step(self) -> bool:
        ago = np.array([info["encoded_ago"] for info in self.locals["infos"]])
        for member, side in np.argwhere(ago >= 0):
            encoding = self.model.rollout_buffer.pos - ago[member, side]
            if encoding >= 0:
                self._credit[encoding, member] += self.discount * self.locals["rewards"][member]
            else:
                self._lost += 1
        return True

    def _on_rollout_end(self) -> None:
        self.model.rollout_buffer.advantages += self._credit
        self.model.rollout_buffer.returns += self._credit
        self.logger.record("memory/credit", self._credit.mean())
        if self._lost:
            warnings.warn(
                f"With n_steps={self.model.n_steps}, some memories were encoded in an earlier "
                "rollout and got no credit. Make n_steps a multiple of the session's length.",
                stacklevel=1,
            )
