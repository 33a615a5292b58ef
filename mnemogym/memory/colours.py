"""The incremental learner: an exponentially weighted average of each colour's payoffs."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

import numpy as np

from mnemogym.errors import UsageError
from mnemogym.interface import Array, Observation, option_keys
from mnemogym.settings import Settings, each, setting


@dataclass(frozen=True)
class ColourConfig(Settings):
    colours: int = setting(
        2, "The number of entries at the end of an option that give its colour.", low=0
    )
    colour_rate: float = setting(
        0.3, "The weight of the latest payoff in a colour's average, alpha.", low=0, high=1
    )
    colour_rule: Literal["independent", "mirrored"] = setting(
        "independent", "`mirrored` also sets the other colour's average to 1 minus the new one."
    )


class Averages:
    """One set of averages for each participant of a cohort."""

    def __init__(self, configs: Sequence[ColourConfig], n_options: int = 2):
        self.options = option_keys(n_options)
        self.colours = configs[0].colours
        self.mirrored = configs[0].colour_rule == "mirrored"
        self.rate = each(configs, "colour_rate")[:, None]
        self.values = np.zeros((len(configs), self.colours))  # 2Q - 1

    def of_options(self, observation: Observation) -> Array:
        """Return 2Q - 1 for the colour of each option, or 0 for an option without one."""
        values = np.empty((len(self.values), len(self.options)), np.float32)
        for side, key in enumerate(self.options):
            values[:, side] = (self._colour(observation[key]) * self.values).sum(axis=1)
        return values

    def update(self, feedback: Array) -> None:
        """Take in a card and its payoff. Feedback without a colour changes nothing."""
        colour, payoff = self._colour(feedback[:, :-1]), feedback[:, -1:]
        change = self.rate * colour * (2 * payoff - 1 - self.values)
        self.values += change - change[:, ::-1] if self.mirrored else change

    def _colour(self, cards: Array) -> Array:
        return cards[:, cards.shape[1] - self.colours :]


def check_colours(config: ColourConfig, option_size: int) -> None:
    if config.colours >= option_size:
        raise UsageError(
            f"colours={config.colours} leaves nothing of an option, which has {option_size} "
            "entries. Lower it; the card tasks have 2."
        )
    if config.colour_rule == "mirrored" and config.colours != 2:
        raise UsageError(
            f"colour_rule=mirrored needs two colours, but colours={config.colours}. "
            "Use colour_rule=independent."
        )
