"""The episodic-policy model's running averages of what each colour pays, for any agent."""

from typing import Any

import gymnasium as gym
from gymnasium import spaces

from mnemogym.interface import Observation
from mnemogym.memory.colours import Averages, ColourConfig, check_colours
from mnemogym.wrappers.cards import Annotating, card_spaces


class ColourAverages(Annotating, gym.utils.RecordConstructorArgs):
    """Add the observation key `colour_averages`: the recent payoff of each option's colour.

    Each entry is 2Q - 1, where Q is an exponentially weighted average of that colour's payoffs. Q
    starts each session at 0.5.

    Args:
        env: A single or vector environment whose feedback is an option followed by its payoff, as
            in the card tasks.
        **settings: `colours`, `colour_rate` and `colour_rule`, as for the agent `episodic-a2c`.
    """

    def __init__(self, env: gym.Env, **settings: Any):
        gym.utils.RecordConstructorArgs.__init__(self, **settings)
        gym.ObservationWrapper.__init__(self, env)
        parts, self._options = card_spaces(env, "ColourAverages")
        self._config = ColourConfig.of(settings)
        check_colours(self._config, parts["option_0"].shape[0])
        averages = spaces.Box(-1, 1, (len(self._options),))
        self.observation_space = spaces.Dict(parts | {"colour_averages": averages})

    def begin(self) -> None:
        self._averages = Averages([self._config], len(self._options))

    def observation(self, observation: Observation) -> Observation:
        self._averages.update(observation["feedback"][None])
        cards = {key: observation[key][None] for key in self._options}
        return observation | {"colour_averages": self._averages.of_options(cards)[0]}
