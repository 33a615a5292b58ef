"""The episodic-policy model's sense of familiarity, for any agent."""

from typing import Any

import gymnasium as gym
import numpy as np
from gymnasium import spaces

from mnemogym.interface import Observation
from mnemogym.memory.colours import ColourConfig, check_colours
from mnemogym.memory.familiarity import FamiliarityConfig, Recognition, burn_in
from mnemogym.wrappers.cards import Annotating, card_spaces

LIMIT = 10.0  # standard deviations; an error of zero is about 7 below a novel stimulus's


class Familiarity(Annotating, gym.utils.RecordConstructorArgs):
    """Add the observation key `familiarity`, with two entries: the scene's and the best card's.

    The second entry is the familiarity of whichever card on offer is the most familiar. Familiarity
    comes from an autoencoder that takes one gradient step on each stimulus shown, and is reset for
    each session. It is a z-score: how far the reconstruction error lies below the error on novel
    stimuli.

    Args:
        env: A single or vector environment whose feedback is an option followed by its payoff, as
            in the card tasks.
        seed: Random seed of the autoencoder's initial weights. Use the same seed for training and
            testing.
        colours: Number of entries at the end of an option's vector that code its colour. The
            autoencoder does not see them.
        **settings: `autoencoder_units` and `autoencoder_rate`, as for the agent `episodic-a2c`.
    """

    def __init__(self, env: gym.Env, seed: int = 0, colours: int = 2, **settings: Any):
        gym.utils.RecordConstructorArgs.__init__(self, seed=seed, colours=colours, **settings)
        gym.ObservationWrapper.__init__(self, env)
        parts, self._options = card_spaces(env, "Familiarity")
        self._config, colour = FamiliarityConfig.of(settings), ColourConfig(colours)
        check_colours(colour, parts["option_0"].shape[0])
        self._colours = colour.colours
        features = max(parts["stimulus"].shape[0], parts["option_0"].shape[0] - self._colours)
        self._weights = burn_in(self._config, features, np.random.default_rng(seed))
        self.observation_space = spaces.Dict(
            parts | {"familiarity": spaces.Box(-LIMIT, LIMIT, (2,))}
        )

    def begin(self) -> None:
        self._recognition = Recognition(
            [self._config], self._weights, self._colours, n_options=len(self._options)
        )

    def observation(self, observation: Observation) -> Observation:
        cohort_of_one = {key: value[None] for key, value in observation.items()}
        familiarity = self._recognition.see(cohort_of_one)[0]
        return observation | {"familiarity": np.maximum(np.minimum(familiarity, LIMIT), -LIMIT)}
