"""Model-based and model-free control in the two-step task (Daw et al. 2011; Kool et al. 2016)."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np

from mnemogym.agents.choice import choose
from mnemogym.agents.model import Model, Preset
from mnemogym.errors import UsageError
from mnemogym.interface import Array, Observation, Setup, Task
from mnemogym.settings import Settings, each, setting

COMMON = 0.7  # how often a ship flies to its usual planet

# The task's one-hot code: two ships, two planets, each planet's two aliens, and home.
_SHIP_1, _PLANET_1, _ALIENS_1, _HOME, _ITEMS = 1, 3, (5, 7), 8, 9
_NEEDS = (
    "two-step chooses one of two ships and then one of two aliens, and this task is not of that "
    "kind. Use it on Classic-TwoStep-v0."
)


@dataclass(frozen=True)
class TwoStepConfig(Settings):
    """The defaults are the medians of Kool et al.'s fits to 197 people."""

    planning_weight: float = setting(
        0.266, "The model-based weight in the choice of a ship, w.", low=0, high=1
    )
    learning_rate: float = setting(0.336, "The learning rate, alpha.", low=0, high=1)
    trace_decay: float = setting(0.646, "The eligibility trace's decay, lambda.", low=0, high=1)
    stickiness: float = setting(
        0.205, "Choice stickiness: the bonus for the previous ship, pi.", low=-2, high=2
    )
    response_stickiness: float = setting(
        0.047, "Response stickiness: the bonus for the previous ship's side, rho.", low=-2, high=2
    )
    temperature: float = setting(
        0.298, "The softmax temperature of both choices in points, 1 / beta.", low=0
    )


class TwoStep:
    """Mix planning through the flights with temporal-difference learning.

    Participants are the last axis of every array. All choose a ship on one step and an alien on
    the next. Nothing is learnt before the outcome, so a trial with a missed response is skipped.
    """

    def __init__(self, configs: Sequence[TwoStepConfig], setup: Setup):
        self.planning_weight = each(configs, "planning_weight")
        self.learning_rate = each(configs, "learning_rate")
        self.trace_decay = each(configs, "trace_decay")
        self.stickiness = each(configs, "stickiness")
        self.response_stickiness = each(configs, "response_stickiness")
        self.temperature = each(configs, "temperature")

        size = len(configs)
        self.members = np.arange(size)
        self.ships = np.zeros((2, size))  # Q1
        self.aliens = np.zeros((2, 2, size))  # Q2, by planet
        self.evidence = np.zeros(size)  # flights that fit "ship 0 to planet 0", less the others
        self.last_ship, self.last_side = np.zeros((2, size))  # -1 for 0, +1 for 1, 0 for none yet

    def act(self, observation: Observation) -> Array:
        stimulus, left = observation["stimulus"], observation["option_0"]
        self.at_home = stimulus[:, _HOME].any()
        if (stimulus[:, _HOME] != observation["asked" if self.at_home else "start"][:, 0]).any():
            raise UsageError(_NEEDS)
        # A lead is the value of item 1 less that of item 0. Swapped, item 1 is on the left.
        if self.at_home:
            self.swapped = left[:, _SHIP_1] > 0
            lead = self._ship_lead() + self.stickiness * self.last_ship
            bonus = self.response_stickiness * self.last_side
        else:
            self.swapped = left[:, _ALIENS_1[0]] + left[:, _ALIENS_1[1]] > 0
            self.planet = stimulus[:, _PLANET_1].astype(int)
            lead, bonus = self._pick(self.aliens[:, 1] - self.aliens[:, 0], self.planet), 0.0
        return choose(lead * (1 - 2.0 * self.swapped) + bonus, self.temperature)

    def learn(self, observation: Observation, action: Array, after: Observation) -> None:
        self._asked = observation["asked"][:, 0] > 0
        self._told = told = after["feedback_shown"][:, 0] > 0  # not after a missed response
        if self.at_home:
            self.ship, self.side = action ^ self.swapped, action
            return
        ships, aliens = self.ships.reshape(-1), self.aliens.reshape(-1)
        ship = self.ship * len(action) + self.members
        alien = (2 * self.planet + (action ^ self.swapped)) * len(action) + self.members
        rate = told * self.learning_rate

        value = aliens[alien]
        ship_error = value - ships[ship]  # delta 1
        error = after["feedback"][:, -1] - value  # delta 2
        aliens[alien] = value + rate * error
        ships[ship] += rate * (ship_error + self.trace_decay * error)
        self.evidence += told * (1 - 2 * (self.ship ^ self.planet))
        self.last_ship = np.where(told, 2 * self.ship - 1, self.last_ship)
        self.last_side = np.where(told, 2 * self.side - 1, self.last_side)

        self._outcome = value, ship_error, error

    def columns(self) -> dict[str, Array]:
        value = planned = cached = ship_error = error = np.full(len(self.members), np.nan)
        if self.at_home:
            planned, cached = self._pick(self.planned, self.ship), self._pick(self.ships, self.ship)
            value = self.planning_weight * planned + (1 - self.planning_weight) * cached
            surprise = np.zeros_like(value)
        else:
            value, ship_error, error = self._outcome
            surprise = -np.log(np.where(self.ship == self.planet, self.belief, 1 - self.belief))
        latent = {
            "value": value,
            "model_based_value": planned,
            "model_free_value": cached,
            "ship_prediction_error": ship_error,
            "prediction_error": error,
        }
        columns = {name: np.where(self._told, x, np.nan) for name, x in latent.items()}
        return columns | {"surprise": np.where(self._asked, surprise, np.nan)}

    def _ship_lead(self) -> Array:
        self.belief = 0.5 + (COMMON - 0.5) * np.sign(self.evidence)  # T
        best = np.maximum(self.aliens[:, 0], self.aliens[:, 1])  # m, on each planet
        self.planned = self.belief * best + (1 - self.belief) * best[::-1]
        values = self.planning_weight * self.planned + (1 - self.planning_weight) * self.ships
        return values[1] - values[0]

    def _pick(self, pair: Array, which: Array) -> Array:
        return pair.take(which * len(which) + self.members)


def _check(config: TwoStepConfig, task: Task) -> None:
    coded = task.shape("stimulus") == task.shape("option_0") == (_ITEMS,)
    if task.goal != "earn" or not coded:
        raise UsageError(_NEEDS)


_KNOWS = "It is told that each ship flies to its usual planet 70% of the time, but not to which."
# The defaults come from fits to the people of these findings.
_TUNED_ON = (
    *(f"two-step-{name}" for name in ("win", "planning", "spread")),
    *(f"two-step-stay-after-{a}-{b}" for a in ("common", "rare") for b in ("win", "loss")),
)
_fitted = partial(Preset, "authors' code", tuned_on=_TUNED_ON)

MODEL = Model(
    "",
    TwoStepConfig,
    TwoStep,
    {
        "Classic-TwoStep-v0": {
            "reference": _fitted(knows=_KNOWS),
            "model-free": _fitted({"planning_weight": 0}),
            "model-based": _fitted({"planning_weight": 1}, knows=_KNOWS),
        }
    },
    _check,
    chunk=100,
    search={"planning_weight": (0.0, 0.266, 1.0), "learning_rate": (0.1, 0.336, 0.7)},
    two_options_because="it chooses between two ships and between two aliens",
)
