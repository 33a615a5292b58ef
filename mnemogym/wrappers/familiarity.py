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
    """Add the key `familiarity`: that of the scene, and that of the most familiar card.

    An autoencoder takes a gradient step on everything that is shown, and starts afresh with each
    session. Familiarity is how far its error lies below that on novel stimuli, in their standard
    deviations.

    Args:
        env: An environment or a vector environment whose feedback is an option and its payoff.
        seed: Of the autoencoder. Keep it the same in training and at test.
        colours: Entries at the end of an option that are no part of its object.
        **settings: `autoencoder_units` and `autoencoder_rate`, as for `episodic-a2c`.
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
