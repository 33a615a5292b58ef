"""Whether an agent's settings suit a task. PyTorch is loaded only to build a memory."""

from mnemogym.agents.sb3.config import Config, MemoryPPOConfig, RelationalPPOConfig
from mnemogym.errors import UsageError
from mnemogym.interface import Task
from mnemogym.registry import locate

_MIN_SIDE = 36  # pixels; the stock CNN fails on less
MAX_IMAGES = 21  # of 64 rows; with more, Stable-Baselines3 takes the rows for the channels
_MAX_ROLLOUT = 500_000_000  # numbers in the observations of one rollout


def check(config: Config, task: Task) -> None:
    if isinstance(config, RelationalPPOConfig):
        _check_relational(config, task)
    steps = config.n_steps
    if isinstance(config, MemoryPPOConfig):
        from mnemogym.agents.sb3.policy import new_policy

        new_policy(config, task)  # building it checks the memory
        steps += config.lookback
    elif task.pixels:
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
    if (numbers := size * config.n_envs * steps) > _MAX_ROLLOUT:
        raise UsageError(
            f"One rollout would hold {numbers:,} numbers, and the limit is {_MAX_ROLLOUT:,}. "
            f"Lower n_envs, n_steps or {'history' if steps == config.n_steps else 'lookback'}."
        )


def _check_relational(config: RelationalPPOConfig, task: Task) -> None:
    if task.pixels and max(config.history, config.test_history or 0) > MAX_IMAGES:
        raise UsageError(
            f"The relational policy remembers at most {MAX_IMAGES} images. Use the preset "
            f"`pixels`, or set history and test_history to {MAX_IMAGES} or less."
        )
    if config.memory is not None:
        from mnemogym.agents.sb3.relational import IMAGE_FEATURES, build_memory

        size = IMAGE_FEATURES if task.pixels else task.size("stimulus")
        build_memory(locate(config.memory), size, task.size("option_0"), task.n_options)
