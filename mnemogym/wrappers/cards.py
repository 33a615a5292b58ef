"""What the three wrappers for card tasks ask of the environment inside them."""

import gymnasium as gym
from gymnasium import spaces

from mnemogym.errors import UsageError
from mnemogym.interface import option_keys

_KEYS = {"stimulus", "option_0", "option_1", "asked", "feedback", "feedback_shown"}


def card_spaces(env: gym.Env, wrapper: str) -> tuple[dict[str, spaces.Box], tuple[str, ...]]:
    """Return the observation's spaces and its options' keys, if the task's goal is to earn."""
    parts = getattr(env.observation_space, "spaces", None)
    if not (isinstance(parts, dict) and parts.keys() >= _KEYS):
        raise UsageError(
            f"{wrapper} needs a mnemogym environment's own observations. Put it inside any "
            "wrapper that flattens them, such as EpisodicMemory."
        )
    if len(parts["stimulus"].shape) > 1 or parts["feedback"].shape != (
        parts["option_0"].shape[0] + 1,
    ):
        raise UsageError(
            f"{wrapper} needs vectors as stimuli, and feedback that shows an option with its "
            "payoff. Use it on a task whose goal is 'earn', such as an EpisodicPolicy one."
        )
    return dict(parts), option_keys(sum(key.startswith("option_") for key in parts))
