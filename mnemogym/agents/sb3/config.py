"""The settings of the agents. Names are those of Stable-Baselines3 where it has one."""

from dataclasses import dataclass
from typing import ClassVar

from mnemogym.errors import UsageError
from mnemogym.interface import Task
from mnemogym.registry import path_of
from mnemogym.settings import Settings, setting
from mnemogym.wrappers.history import MAX_STEPS

_RATE = "The optimiser's learning rate."
_N_ENVS = "Sessions that are played side by side."
_N_STEPS = "Steps of each session between two updates."
_EPOCHS = "Passes over each rollout."


@dataclass(frozen=True)
class Config(Settings):
    """What they have in common."""

    history: int = setting(
        8, "Steps that the policy sees, each with the action before it.", low=1, high=MAX_STEPS
    )
    units: int = setting(64, "Width of each layer after the input or the CNN.", low=1, high=2048)
    learning_rate: float = setting(0.002, _RATE, low=0, high=1)
    gamma: float = setting(0.0, "Discount for one step.", low=0, high=1)
    gae_lambda: float = setting(0.95, "Decay of the advantage estimate.", low=0, high=1)
    ent_coef: float = setting(0.01, "Weight of the entropy bonus.", low=0, high=10)
    n_envs: int = setting(16, _N_ENVS, low=1, high=1024)
    n_steps: int = setting(125, _N_STEPS, low=1, high=100_000)
    checkpoints: int = setting(
        5, "Evenly spaced checkpoints, beside one near the start.", low=1, high=1000
    )
    temperature: float = setting(
        1.0, "Softmax temperature at test: 1 samples from the policy, and 0 is greedy.", low=0
    )


@dataclass(frozen=True)
class A2CConfig(Config):
    learning_rate: float = setting(0.0007, _RATE, low=0, high=1)
    n_steps: int = setting(5, _N_STEPS, low=1, high=100_000)


@dataclass(frozen=True)
class PPOConfig(Config):
    n_epochs: int = setting(4, _EPOCHS, low=1, high=100)
    minibatches: int = setting(4, "Gradient steps in each pass.", low=1)
    clip_range: float = setting(0.2, "How far a probability ratio may move.", low=0, high=1)

    def __post_init__(self) -> None:
        super().__post_init__()
        if (rollout := self.n_envs * self.n_steps) % self.minibatches:
            raise UsageError(
                f"minibatches={self.minibatches} does not divide a rollout of {rollout:,} steps "
                "(n_envs times n_steps). Change one of the three."
            )


@dataclass(frozen=True)
class RecurrentPPOConfig(PPOConfig):
    history: int = setting(
        1, "Steps that the LSTM is shown, each with the action before it.", low=1, high=MAX_STEPS
    )


@dataclass(frozen=True)
class RelationalPPOConfig(PPOConfig):
    history: int = setting(64, "Steps that it remembers in training.", low=2, high=MAX_STEPS)
    units: int = setting(32, "Width of the two networks that read the memory.", low=1, high=2048)
    learning_rate: float = setting(0.01, _RATE, low=0, high=1)
    n_envs: int = setting(40, _N_ENVS, low=1, high=1024)
    n_steps: int = setting(50, _N_STEPS, low=1, high=100_000)
    n_epochs: int = setting(2, _EPOCHS, low=1, high=100)
    test_history: int | None = setting(
        None, "Steps that it remembers at test; `history` if left out.", low=2, high=10_000
    )
    memory: str | None = setting(
        None, "Your own memory module in place of ours, as `package.module:Class`."
    )

    def __post_init__(self) -> None:
        if isinstance(self.memory, type):
            object.__setattr__(self, "memory", path_of(self.memory))
        super().__post_init__()


@dataclass(frozen=True)
class MemoryPPOConfig(PPOConfig):
    history: ClassVar[int] = 1  # type: ignore[misc]
    units: int = setting(128, "Width of the hidden layer after the memory.", low=1, high=2048)
    ent_coef: float = setting(0.02, "Weight of the entropy bonus.", low=0, high=10)
    n_envs: int = setting(64, _N_ENVS, low=1, high=1024)
    n_steps: int = setting(
        128, f"{_N_STEPS} A multiple of a session's length is fastest.", low=1, high=100_000
    )
    n_epochs: int = setting(1, _EPOCHS, low=1, high=100)
    minibatches: int = setting(8, "Gradient steps in each pass; at most `n_envs` are taken.", low=1)
    memory: str = setting(
        "ego", "`gru`, `lstm`, `transformer`, `ego`, or your own as `package.module:Class`."
    )
    size: int | None = setting(
        None, "The memory's `size`; its default if left out.", low=2, high=2048
    )
    option_read: bool = setting(False, "Whether to add a read that is cued by each option.")
    lookback: int = setting(
        1024, "The most steps from before a rollout that an update runs again.", low=0, high=10_000
    )

    def __post_init__(self) -> None:
        if isinstance(self.memory, type):
            object.__setattr__(self, "memory", path_of(self.memory))
        Config.__post_init__(self)  # minibatches need not divide the rollout


def flat(config: Config, task: Task) -> bool:
    """Return whether the policy sees one vector, rather than the keys of `History`."""
    return not (task.pixels or isinstance(config, RelationalPPOConfig | MemoryPPOConfig))


def rollout_shape(config: Config, budget: int) -> tuple[int, int]:
    """Return `n_envs` and `n_steps`, made smaller where the budget holds no whole rollout."""
    n_envs = min(config.n_envs, budget)
    return n_envs, min(config.n_steps, budget // n_envs)


def rounded(config: Config, budget: int) -> int:
    """Return the steps that a budget buys, which are whole rollouts."""
    n_envs, n_steps = rollout_shape(config, budget)
    return budget - budget % (n_envs * n_steps)


def window_bytes(config: Config, task: Task, steps: int) -> float:
    """Return the memory that one participant's history takes at test, with its copies."""
    if isinstance(config, MemoryPPOConfig):  # a cache holds two inputs or 256 numbers a step
        inputs = sum(min(task.size(key), 1024) for key in task.observation_space)
        return 10 * min(steps, 2048) * max(2 * inputs, 256)
    longest = max(config.history, min(steps, getattr(config, "test_history", None) or 0))
    return 16 * longest * sum(map(task.size, task.observation_space))
