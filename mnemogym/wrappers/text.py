"""Observations as text, for language models."""

import string
from typing import Any

import gymnasium as gym
from gymnasium import spaces

from mnemogym.errors import UsageError


class TextObservation(gym.Wrapper, gym.utils.RecordConstructorArgs):
    """Replace each observation by the text that a language model reads as a participant.

    The first observation begins with the instructions, and each later one with any feedback on the
    previous step. Actions are still integers. `info["keys"]` has the letter that stands for each
    action in this session's text, and `info["asked"]` says whether the step asks for a response.

    Args:
        env: A single (not vector) mnemogym environment.
        max_length: The maximum number of characters in an observation.
        charset: All characters that can occur. The built-in paradigms use only ASCII.
    """

    def __init__(self, env: gym.Env, max_length: int = 2000, charset: str = string.printable):
        if not hasattr(env.unwrapped, "narrator"):
            raise UsageError(
                "TextObservation needs a single mnemogym environment, as gym.make returns it. For "
                'several, call gym.make_vec(..., vectorization_mode="sync", '
                "wrappers=[TextObservation])."
            )
        gym.utils.RecordConstructorArgs.__init__(self, max_length=max_length, charset=charset)
        gym.Wrapper.__init__(self, env)
        self.observation_space = spaces.Text(max_length, charset=charset)

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[str, dict[str, Any]]:
        _, info = self.env.reset(seed=seed, options=options)
        return self._tell(info)

    def step(self, action: Any) -> tuple[str, Any, bool, bool, dict[str, Any]]:
        _, reward, terminated, truncated, info = self.env.step(action)
        text, info = self._tell(info)
        return text, reward, terminated, truncated, info

    def _tell(self, info: dict[str, Any]) -> tuple[str, dict[str, Any]]:
        session: Any = self.unwrapped
        narrator, (row, before) = session.narrator(), session.rows()
        asked = narrator.view(row, None).options is not None
        text = (narrator.instructions if before is None else "") + narrator.text(row, before)
        return text, info | {"keys": "".join(narrator.keys), "asked": asked}
