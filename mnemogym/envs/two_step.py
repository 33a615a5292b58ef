"""The two-step task: a choice of ship decides, on most flights, which two aliens can be asked."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import partial
from typing import Any, ClassVar

import numpy as np

from mnemogym.envs.paradigm import (
    Column,
    LazyTile,
    Paradigm,
    Play,
    Schedule,
    Step,
    Task,
    Tile,
    View,
    observation_space,
    rows,
    vector,
)
from mnemogym.envs.recorded import changed, previous, refuse
from mnemogym.envs.stimuli import space
from mnemogym.interface import Array
from mnemogym.settings import setting

SHIP, PLANET, ALIEN, HOME = 0, 2, 4, 8  # the first entry of each kind, in an observation
ALIENS = range(4)  # two on planet 0, then two on planet 1
LOWEST, HIGHEST = 0.25, 0.75  # of an alien's probability of paying
_STARTS = np.array([[0.25, 0.75], [0.4, 0.6]])  # one planet's aliens, and the other's
_THINGS = np.eye(HOME + 1, dtype=np.float32)
_OUTCOMES = [[np.append(thing, np.float32(payoff)) for payoff in (0, 1)] for thing in _THINGS]
_ASTRAY = " It goes there on most flights, but may land on the other planet."
_DRIFTS = "Each alien's chance of paying changes slowly, and on its own."


@dataclass(frozen=True)
class TwoStep(Paradigm):
    """Pick a ship, which usually flies to one of two planets. There, ask one of two aliens to pay.

    Source study: The task of Daw et al. (2011), in the version of Kool, Cushman & Gershman (2016),
        PLoS Computational Biology 12, e1005090. We render the pictures ourselves, and omit the
        practice.
    Trial: Two steps, called a flight: the choice of a ship (first stage) and of an alien (second
        stage). Each ship flies to its usual planet with probability 0.7 (a common transition), and
        otherwise to the other planet (a rare one). Each of the four aliens pays with a probability
        that drifts between 0.25 and 0.75. The options' sides are randomised on every step. There
        are 125 flights, and no separate test. After a missed choice of ship, the second step asks
        nothing.
    Observation: Stimuli and options are one-hot among nine items: ships 0 and 1, planets 0 and 1,
        the two aliens of planet 0, the two of planet 1, and home. At home, which `start` marks, the
        options are the ships, and the feedback is the planet reached, then a payoff of 0. On a
        planet, the options are its aliens, and the feedback is the chosen alien, then its payoff.
    Action: The left or the right option. `correct_action` is the alien that is more likely to pay,
        or the ship whose usual planet has the best of all four aliens.
    Reward: 1 point or none, from the alien. The return does not measure planning: an agent that
        picks its ship at random, and learns only which aliens pay, has a normalised return of 0.42.
    Measures: The usual measure is the stay probability: how often the previous ship is chosen
        again, by whether the previous flight was rewarded and whether its transition was common. On
        the second step, `info` has the `ship` and the `planet`.
    """

    CONDITIONS = ("standard",)
    COLUMNS: ClassVar[Mapping[str, Column]] = {
        "phase": Column("Always `test`.", choices=("test",), derived=True),
        "flight": Column("The trial, from 0.", 0),
        "stage": Column("1 for the choice of a ship, and 2 for that of an alien.", 1, 2),
        "left": Column(
            "Which of the two ships, or of a planet's two aliens, is on the left.", 0, 1
        ),
        "pairing": Column("The usual planet of ship 0. Ship 1 has the other.", 0, 1),
        "common": Column("1 if this flight goes to its ship's usual planet.", 0, 1),
        **{
            f"chance_{i}": Column(
                f"The probability that alien {i % 2} of planet {i // 2} pays; -1 if unknown.",
                -1,
                1,
                derived=True,
                whole=False,
            )
            for i in ALIENS
        },
        **{
            f"pays_{i}": Column(
                f"What alien {i % 2} of planet {i // 2} pays.", 0, 1, stand_in="reward"
            )
            for i in ALIENS
        },
    }
    INSTRUCTIONS = (
        "You will fly to two planets to win points. Each flight has two choices.\n\n"
        "First choose a ship. Each of the two ships has its own usual planet, which never changes."
        f"{_ASTRAY}\n\n"
        "Then choose one of the two aliens who live where you land. The alien pays you a point, or "
        f"nothing. {_DRIFTS}\n\n"
        "The side on which a ship or an alien appears does not matter. Win all you can."
    )
    TRIAL_COLUMN = "flight"
    DRAWN_FROM = tuple(f"chance_{i}" for i in ALIENS)
    LENGTH_OPTIONS = ("trials",)
    SHORT: ClassVar[Mapping[str, Any]] = {"trials": 30}

    shuffle_roles: bool = setting(
        True,
        "Randomise, for each session, which ship goes with which planet and which aliens start "
        "as the best.",
    )
    trials: int = setting(125, "Flights in a session.", low=1, high=100_000)
    p_common: float = setting(
        0.7, "The probability that a ship flies to its usual planet.", low=0.55, high=1
    )
    drift: float = setting(
        0.025,
        "The SD of the random walk of each alien's reward probability, per flight.",
        low=0,
        high=0.25,
    )

    def instructions(self) -> str:
        fixed = "Each alien has its own chance of paying, which never changes."
        text = self.INSTRUCTIONS if self.drift else self.INSTRUCTIONS.replace(_DRIFTS, fixed)
        return text if self.p_common < 1 else text.replace(_ASTRAY, "")

    def task(self) -> Task:
        thing = vector(HOME + 1)
        return Task(observation_space(thing, thing, vector(HOME + 2)), "earn")

    def n_steps(self) -> int:
        return 2 * self.trials

    def draw(self, rng: np.random.Generator) -> Schedule:
        pairing, starts = 0, _STARTS
        if self.shuffle_roles:
            pairing, starts = int(rng.integers(2)), rng.permuted(rng.permutation(_STARTS), axis=1)
        moves = rng.normal(0, self.drift, (self.trials, 4))
        moves[0] = starts.ravel() - LOWEST
        # A free walk, folded back and forth into the range, is one that bounces off its ends.
        span = HIGHEST - LOWEST
        chances = HIGHEST - abs(moves.cumsum(axis=0) % (2 * span) - span)
        pays = (rng.random(chances.shape) < chances).astype(int)
        by_flight = {
            "flight": np.arange(self.trials),
            "pairing": np.full(self.trials, pairing),
            "common": (rng.random(self.trials) < self.p_common).astype(int),
            **{f"chance_{i}": chances[:, i] for i in ALIENS},
            **{f"pays_{i}": pays[:, i] for i in ALIENS},
        }
        schedule = {name: column.repeat(2) for name, column in by_flight.items()} | {
            "phase": np.full(self.n_steps(), "test"),
            "stage": np.tile([1, 2], self.trials),
            "left": rng.integers(2, size=self.n_steps()),
        }
        return {name: schedule[name] for name in TwoStep.COLUMNS}

    def play(self, schedule: Schedule) -> Play:
        ship = planet = -1
        for row in rows(schedule):
            sides = row.left, 1 - row.left
            chances = (row.chance_0, row.chance_1), (row.chance_2, row.chance_3)
            if row.stage == 1:
                usual = [each ^ row.pairing for each in sides]
                reached = usual if row.common else usual[::-1]
                action = yield Step(
                    stimulus=_THINGS[HOME],
                    options=[_THINGS[SHIP + each] for each in sides],
                    feedback=[_OUTCOMES[PLANET + each][0] for each in reached],
                    correct_action=_better(*(max(chances[each]) for each in usual)),
                    start=True,
                    info={"ship": -1, "planet": -1},
                )
                ship, planet = (-1, -1) if action is None else (sides[action], reached[action])
            elif planet < 0:
                yield Step(info={"ship": -1, "planet": -1})
            else:
                pays = ((row.pays_0, row.pays_1), (row.pays_2, row.pays_3))[planet]
                first = ALIEN + 2 * planet
                yield Step(
                    stimulus=_THINGS[PLANET + planet],
                    options=[_THINGS[first + each] for each in sides],
                    feedback=[_OUTCOMES[first + each][pays[each]] for each in sides],
                    rewards=[pays[each] for each in sides],
                    correct_action=_better(*(chances[planet][each] for each in sides)),
                    info={"ship": ship, "planet": planet},
                )

    def expected_rewards(self, history: Mapping[str, Array]) -> Array:
        planet, left = history["planet"][..., None], history["left"][..., None]
        chances = np.stack([history[f"chance_{i}"] for i in ALIENS], axis=-1)
        offered = 2 * np.maximum(planet, 0) + (left ^ np.arange(2))
        return np.take_along_axis(chances, offered, axis=-1) * (planet >= 0)

    def complete(self, schedule: Schedule) -> Schedule:
        stage = schedule["stage"]
        refuse(
            stage != 1 + np.arange(len(stage)) % 2,
            "stage does not alternate from 1 to 2. Give each flight two rows, also after a miss.",
        )
        unknown = {f"chance_{i}": np.full(len(stage), -1.0) for i in ALIENS}
        return unknown | super().complete(schedule)

    def draw_unseen(self, schedule: Schedule, rng: np.random.Generator) -> Schedule:
        chances = np.array([schedule[f"chance_{i}"] for i in ALIENS])
        pays = (rng.random(chances.shape) < chances).astype(int)
        return {f"pays_{i}": pays[i] for i in ALIENS} if (chances >= 0).all() else {}

    def check_recorded(self, schedule: Schedule, actions: Array) -> None:
        """A ship keeps its usual planet, and a flight is common or rare on both its rows."""
        refuse(
            changed(schedule["pairing"], previous(schedule["phase"])),
            "pairing changes. That column must hold the usual planet of ship 0, and not the planet "
            "that was reached.",
        )
        refuse(
            changed(schedule["common"], previous(np.arange(len(actions)) // 2)),
            "common differs between the two rows of a flight. Give both the same value.",
        )

    def view(self, info: Mapping[str, Any]) -> View:
        sides, planet = (info["left"], 1 - info["left"]), info["planet"]
        chosen = sides[max(info["action"], 0)]
        if info["stage"] == 1:
            reached = PLANET + (chosen ^ info["pairing"] ^ (1 - info["common"]))
            ships = tuple(_tile(SHIP + each) for each in sides)
            landing = Tile(f"It lands on {space.NAMES[reached]}")  # a picture would hide the ship
            return View("Which ship do you take?", None, ships, landing)
        if planet < 0:
            return View("You chose no ship, so there is no flight this time.")
        return View(
            "Which alien do you ask?",
            _tile(PLANET + planet),
            tuple(_tile(ALIEN + 2 * planet + each) for each in sides),
            Tile("1 point" if info[f"pays_{2 * planet + chosen}"] else "0 points"),
        )


def _better(left: float, right: float) -> int:
    return -1 if left == right else int(right > left)


def _tile(thing: int) -> Tile:
    return LazyTile(space.NAMES[thing], partial(space.draw, thing))
