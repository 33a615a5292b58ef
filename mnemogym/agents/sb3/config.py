"""The settings of the three algorithms. Names are those of Stable-Baselines3 where it has one."""

from dataclasses import dataclass

from mnemogym.errors import UsageError
from mnemogym.interface import Task
from mnemogym.settings import Settings, setting
from mnemogym.wrappers.history import MAX_STEPS

_MIN_SIDE = 36  # pixels; the stock CNN fails on less
_MAX_ROLLOUT = 500_000_000  # numbers in the observations of one rollout


@dataclass(frozen=True)
class Config(Settings):
    """What the three have in common."""

    history: int = setting(
        8, "Steps that the policy sees, each with the action before it.", low=1, high=MAX_STEPS
    )
    units: int = setting(64, "Width of each layer after the input or the CNN.", low=1, high=2048)
    learning_rate: float = setting(0.002, "Of the optimiser.", low=0, high=1)
    gamma: float = setting(0.0, "Discount for one step.", low=0, high=1)
    gae_lambda: float = setting(0.95, "Decay of the advantage estimate.", low=0, high=1)
    ent_coef: float = setting(0.01, "Weight of the entropy bonus.", low=0, high=10)
    n_envs: int = setting(16, "Sessions that are played side by side.", low=1, high=1024)
    n_steps: int = setting(125, "Steps of each between two updates.", low=1, high=100_000)
    checkpoints: int = setting(5, "How many are saved, evenly spaced.", low=1, high=1000)
    temperature: float = setting(
        1.0, "Of choices at test: 1 samples from the policy, and 0 is greedy.", low=0
    )


@dataclass(frozen=True)
class A2CConfig(Config):
    learning_rate: float = setting(0.0007, "Of the optimiser.", low=0, high=1)
    n_steps: int = setting(5, "Steps of each between two updates.", low=1, high=100_000)


@dataclass(frozen=True)
class PPOConfig(Config):
    n_epochs: int = setting(4, "Passes over each rollout.", low=1, high=100)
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


def check(config: Config, task: Task) -> None:
    if task.pixels:
        *sides, channels = task.shape("stimulus")
        if min(sides) < _MIN_SIDE:
            raise UsageError(f"The CNN needs images of at least {_MIN_SIDE} pixels a side.")
        # Stable-Baselines3 takes an image's shortest axis for its channels.
        if config.history > (most := (min(sides) - 1) // channels):
            raise UsageError(
                f"history={config.history} gives the images more channels than rows. "
                f"Set it to {most} or less."
            )
    size = sum(map(task.size, task.observation_space)) * config.history
    if (numbers := size * config.n_envs * config.n_steps) > _MAX_ROLLOUT:
        raise UsageError(
            f"One rollout would hold {numbers:,} numbers, and the limit is {_MAX_ROLLOUT:,}. "
            "Lower n_envs, n_steps or history."
        )
