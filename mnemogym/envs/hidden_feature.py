"""Finding a hidden feature: one of nine makes a card pay, until another takes its place."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import partial
from itertools import permutations, product
from typing import Any, ClassVar

import numpy as np

from mnemogym.envs.batch import Batch, BatchParadigm, Coded, Streams, repeated, rows_of
from mnemogym.envs.paradigm import (
    Column,
    LazyTile,
    Schedule,
    Task,
    Tile,
    View,
    observation_space,
    vector,
)
from mnemogym.envs.recorded import refuse
from mnemogym.envs.stimuli.feature_cards import draw_card, name_card
from mnemogym.errors import UsageError
from mnemogym.interface import Array, Fork, Script
from mnemogym.settings import setting

DIMENSIONS = ("colour", "shape", "pattern")
PLACES = range(3)
P_WITHIN = 1 / 3  # the share of changes that stay within a dimension, as it was for people
_DEALS = np.array(list(permutations(PLACES)))
# Each place's level in every deal, at two bits a deal: a shift is faster than a look-up.
_PACKED = (4 ** np.arange(len(_DEALS)) @ _DEALS).astype(np.int16)
# Row 9 colour + 3 shape + pattern is a card. Row 2 card + payoff is what follows its choice.
_CARDS = np.array([np.hstack(card) for card in product(np.eye(3), repeat=3)], np.float32)
_FEEDBACK = np.array([[*card, payoff] for card in _CARDS for payoff in (0, 1)], np.float32)
_REWARDS = np.array(list(product((0, 1), repeat=3)), np.float32)
_CHANGES = "Now and then, without warning, another feature takes its place."


@dataclass(frozen=True)
class HiddenFeature(BatchParadigm):
    """Pick one of three cards. The one with a hidden feature pays most, and that feature changes.

    Source study: The shift task of Eisenberg et al. (2019), Nature Communications, a relative of
        the dimensions task of Niv et al. (2015). We render the cards ourselves, and omit the 65
        practice trials. In people's sessions, 6% of the changes picked the same feature again; here
        the feature always changes.
    Trial: One step. Three colours, three shapes and three patterns are distributed over three
        cards, each feature on one card. The card with the hidden target feature pays a point with
        probability 0.8, and the others with probability 0.2. After 16 to 25 trials the target
        changes without notice, regardless of the choices. A third of the changes are to another
        feature of the same dimension. There are 410 trials, and no separate test.
    Observation: The options are the cards: colour, shape and pattern, each one-hot. Nothing else is
        shown, so the stimulus is a single 0. Feedback is the chosen card, then its payoff.
    Action: The left, middle or right card, from 0 to 2. `correct_action` is the place of the card
        that has the hidden feature.
    Reward: 1 point or none.
    """

    CONDITIONS = ("standard",)
    COLUMNS: ClassVar[Mapping[str, Column]] = {
        "phase": Column("Always `test`.", choices=("test",), derived=True),
        **{
            f"{dimension}_{k}": Column(f"The {dimension} of card {k}.", 0, 2)
            for dimension in DIMENSIONS
            for k in PLACES
        },
        **{f"pays_{k}": Column(f"What card {k} pays.", 0, 1, stand_in="reward") for k in PLACES},
        "feature": Column(
            "The hidden feature: 0 to 2 are the colours, 3 to 5 the shapes and 6 to 8 the "
            "patterns; -1 if unknown.",
            -1,
            8,
            derived=True,
        ),
    }
    INSTRUCTIONS = (
        "You will choose among three cards. They differ in colour, in shape and in pattern, which "
        "makes nine features. One of these is the lucky feature, such as one of the colours or one "
        "of the shapes, and you have to find it. The card that has it is more likely to win a "
        "point than the others. The place of a card does not matter.\n\n"
        f"{_CHANGES} Win all you can."
    )
    DRAWN_FROM = ("feature",)
    LENGTH_OPTIONS = ("trials",)
    SHORT: ClassVar[Mapping[str, Any]] = {"trials": 60}

    shuffle_roles: bool = setting(
        True,
        "Randomise the target features for each session. Otherwise all sessions have the same "
        "sequence of targets.",
    )
    trials: int = setting(410, "Choices in a session.", low=1, high=100_000)
    min_game: int = setting(16, "The fewest trials between changes.", low=1, high=100_000)
    max_game: int = setting(25, "The most trials between changes.", low=1, high=100_000)
    p_feature: float = setting(
        0.8, "The probability that the card with the feature pays.", low=0, high=1
    )
    p_other: float = setting(0.2, "The probability that another card pays.", low=0, high=1)

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.min_game > self.max_game:
            raise UsageError(
                f"min_game={self.min_game} is above max_game. Lower it, or raise that."
            )
        if self.p_other >= self.p_feature:
            raise UsageError(f"p_other={self.p_other} must be below p_feature={self.p_feature}.")

    def instructions(self) -> str:
        if self.trials > self.max_game:
            return self.INSTRUCTIONS
        may = "Without warning, another feature may take its place."
        return self.INSTRUCTIONS.replace(
            _CHANGES, may if self.trials > self.min_game else "The lucky feature never changes."
        )

    def task(self) -> Task:
        return Task(observation_space(vector(1), vector(9), vector(10), options=3), "earn")

    def n_steps(self) -> int:
        return self.trials

    def draw_batch(self, streams: Streams) -> Batch:
        schedule = {"phase": np.full((self.trials, 1), "test")}
        for dimension in DIMENSIONS:
            shift = 2 * streams.integers(len(_DEALS), self.trials)
            for k in PLACES:
                schedule[f"{dimension}_{k}"] = (_PACKED[k] >> shift).astype(np.int8) & 3
        feature = self._draw_features(streams)
        best = best_card(schedule | {"feature": feature})
        for k in PLACES:
            luck = streams.random(self.trials)
            pays = (luck < self.p_other) | (best == k) & (luck < self.p_feature)
            schedule[f"pays_{k}"] = pays.view(np.int8)
        return schedule | {"feature": feature}

    def draw_unseen(self, schedule: Schedule, rng: np.random.Generator) -> Schedule:
        best = best_card(schedule)
        chances = [np.where(best == k, self.p_feature, self.p_other) for k in PLACES]
        pays = (rng.random(np.shape(chances)) < chances).astype(int)
        return {f"pays_{k}": pays[k] for k in PLACES} if (best >= 0).all() else {}

    def _draw_features(self, streams: Streams) -> Array:
        games = 1 + (self.trials - 1) // self.min_game
        longer = streams.integers(self.max_game - self.min_game + 1, games)
        ends = np.minimum((self.min_game + longer.astype(int)).cumsum(axis=0), self.trials)
        if not self.shuffle_roles:
            streams = Streams([np.random.default_rng(0)])
        # Each game moves the dimension and the level on, by steps that wrap around.
        within = streams.random(games) < P_WITHIN
        within[0] = False
        across = np.where(within, 0, 1 + streams.coins(games))
        across[0] = streams.integers(3, 1)[0]
        along = np.where(within, 1 + streams.coins(games), streams.integers(3, games))
        features = 3 * (across.cumsum(axis=0) % 3) + along.cumsum(axis=0) % 3
        return repeated(features.astype(np.int8), np.diff(ends, axis=0, prepend=0))

    def script_batch(self, schedule: Batch) -> Script:
        colour, shape, pattern, pays = (
            [schedule[f"{name}_{k}"] for k in PLACES] for name in (*DIMENSIONS, "pays")
        )
        cards = [9 * colour[k] + 3 * shape[k] + pattern[k] for k in PLACES]
        feedback: Any = [rows_of(_FEEDBACK, 2 * cards[k] + pays[k]) for k in PLACES]
        step = np.indices(cards[0].shape, sparse=True)[0]
        always, zero = step >= 0, np.zeros(step.shape, np.int8)
        seen: Batch = {
            "stimulus": Coded(zero, _nothing),
            **{f"option_{k}": rows_of(_CARDS, cards[k]) for k in PLACES},
            "asked": always,
            "start": step == 0,
            "feedback": feedback[0],
            "feedback_shown": always,
        }
        rewards: Any = rows_of(_REWARDS, 4 * pays[0] + 2 * pays[1] + pays[2])
        forks = [Fork(step, {"feedback": feedback[k], "chosen": zero + k}, k) for k in (1, 2)]
        info = schedule | {"correct_action": best_card(schedule), "chosen": zero}
        return Script(seen, rewards, info, forks)

    def expected_rewards(self, history: Mapping[str, Array]) -> Array:
        best = np.equal.outer(history["correct_action"], PLACES)
        return np.where(best, self.p_feature, self.p_other)

    def complete(self, schedule: Schedule) -> Schedule:
        for dimension in DIMENSIONS:
            first, second, third = (schedule[f"{dimension}_{k}"] for k in PLACES)
            refuse(
                (first == second) | (first == third) | (second == third),
                f"two cards have the same {dimension}. Give each card its own.",
            )
        return {"feature": np.full(len(first), -1)} | super().complete(schedule)

    def check_recorded(self, schedule: Schedule, actions: Array) -> None:
        """The hidden feature lasts for a game."""
        known = schedule["feature"] >= 0
        changes = known & (np.diff(schedule["feature"], prepend=schedule["feature"][0]) != 0)
        if changes.sum() > known.sum() / min(self.min_game, 4):
            refuse(
                changes,
                f"feature makes the first of {changes.sum()} changes in {known.sum()} trials. That "
                "column must hold the hidden feature, and not its card or a chosen feature. If the "
                "games were that short, set min_game in `options=`.",
            )

    def trial_types(self, schedule: Schedule) -> Array:
        """People should answer alike at the same trial after a change."""
        step, feature = np.arange(len(schedule["feature"])), schedule["feature"]
        latest = np.maximum.accumulate(step * (np.diff(feature, prepend=-1) != 0))
        return np.minimum(step - latest, self.max_game)[:, None]

    def view(self, info: Mapping[str, Any]) -> View:
        cards = [[info[f"{dimension}_{k}"] for dimension in DIMENSIONS] for k in PLACES]
        tiles = tuple(LazyTile(name_card(*card), partial(draw_card, *card)) for card in cards)
        outcome = Tile("1 point" if info[f"pays_{info['chosen']}"] else "0 points")
        return View("Which card do you choose?", None, tiles, outcome)


def best_card(schedule: Mapping[str, Array]) -> Array:
    """Return the place of the card that has the hidden feature, or -1 where that is unknown."""
    feature = schedule["feature"]
    best = -(feature < 0).view(np.int8)
    for i, dimension in enumerate(DIMENSIONS):
        level = feature - 3 * i
        for k in (1, 2):
            best += np.int8(k) * (schedule[f"{dimension}_{k}"] == level)
    return best


def _nothing(codes: Array) -> Array:
    return np.zeros((*codes.shape, 1), np.float32)
