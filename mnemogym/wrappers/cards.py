"""What the three wrappers for card tasks ask of the environment inside them."""

import gymnasium as gym
from gymnasium import spaces

from mnemogym.errors import UsageError

_KEYS = {"stimulus", "option_0", "option_1", "asked", "feedback", "feedback_shown"}


def card_spaces(env: gym.Env, wrapper: str) -> dict[str, spaces.Box]:
    """Return the parts of the observation space, if feedback is an option and its payoff."""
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
            "payoff. Use it on an EpisodicPolicy environment."
        )
    return dict(parts)
