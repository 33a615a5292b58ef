"""Credit through the retrieved memory, for Stable-Baselines3's A2C and PPO."""

import warnings

import numpy as np
import torch
from stable_baselines3.common.callbacks import BaseCallback
from stable_baselines3.common.on_policy_algorithm import OnPolicyAlgorithm

from mnemogym.errors import UsageError
from mnemogym.interface import Array
from mnemogym.nn.episodic_policy import add_memory_credit


class MemoryCredit(BaseCallback):
    """A callback for A2C or PPO that credits the action that encoded a useful memory.

    Use it with `EpisodicMemory`. When a retrieval is followed by reward r, `discount * r` is added
    to the advantage and the return of the step that encoded the retrieved memory. The credit does
    not propagate to earlier steps.

    A memory that was encoded in an earlier rollout gets no credit, so make `n_steps` a multiple of
    the episode length (200 steps for 100 trials). If episodes vary in length, make `n_steps` much
    longer than an episode.

    Args:
        discount: The discount factor (gamma) for one trial, from 0 to 1.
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

    def _on_rollout_start(self) -> None:
        self._rewards: list[Array] = []
        self._ago: list[Array] = []

    def _on_step(self) -> bool:
        infos = self.locals["infos"]
        if not all("encoded_ago" in info for info in infos):
            raise UsageError(
                "MemoryCredit needs the environment to be wrapped in EpisodicMemory, and its "
                "`info` to be passed on. With SB3VecEnv, leave `info=` at True."
            )
        self._ago.append(np.array([info["encoded_ago"] for info in infos]))
        # A copy, because the library goes on to add a value to the reward of a truncated episode.
        self._rewards.append(self.locals["rewards"].astype(np.float32))
        return True

    def _on_rollout_end(self) -> None:
        rewards, ago = (torch.as_tensor(np.stack(x, axis=1)) for x in (self._rewards, self._ago))
        credit = add_memory_credit(torch.zeros_like(rewards), rewards, ago, self.discount).numpy().T
        self.model.rollout_buffer.advantages += credit
        self.model.rollout_buffer.returns += credit
        self.logger.record("memory/credit", credit.mean())
        if (ago > torch.arange(len(credit))[:, None]).any():
            warnings.warn(
                f"With n_steps={self.model.n_steps}, some memories were encoded in an earlier "
                "rollout and got no credit. Make n_steps a multiple of the session's length, or "
                "much longer than an episode.",
                stacklevel=1,
            )
