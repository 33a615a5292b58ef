"""Card sorting to criterion: the rule changes once it has been learnt."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import partial
from itertools import product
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
    outcomes,
    rows,
    vector,
)
from mnemogym.envs.stimuli.sorting_cards import draw_card, name_card
from mnemogym.settings import setting

RULES = ("colour", "shape", "number")
DECK = list(product(range(4), repeat=3))
"""Each card, as the key card that it matches in colour, in shape and in number."""

_RIGHT = np.eye(4, dtype=np.float32)  # row k: 1 for action k, and 0 for the others
_CARDS = {card: _RIGHT[list(card)].ravel() for card in DECK}
_KEY_CARDS = np.array([_CARDS[key, key, key] for key in range(4)])
_FEEDBACK = [outcomes(_KEY_CARDS, right) for right in _RIGHT]
_REWARDS = (_RIGHT - 1).tolist()


@dataclass(frozen=True)
class CardSort(Paradigm):
    """Sort cards by a hidden rule, which changes unannounced after ten correct answers in a row.

    Source study: The procedure of the Wisconsin Card Sorting Test (Berg 1948; Grant & Berg 1948),
        with cards that we render ourselves. It is not the clinical test, whose norms do not apply.
        We have no human data for it.
    Trial: One step. A card shows one to four figures of one colour and shape. The participant
        matches it to one of four key cards, which all differ in colour, shape and number, and is
        told whether the match is correct. The rule cycles twice through colour, shape and number.
        The session ends after six rules or 128 cards, which are two shuffled decks of all 64. A
        missed response uses up its card, and neither extends nor breaks the streak of correct
        answers.
    Observation: A card is its colour, shape and number, each one-hot: 12 numbers. The options are
        the key cards. Feedback is the chosen key card, then 1 for right or 0 for wrong.
    Action: The key card, from 0 to 3.
    Reward: -1 for a wrong answer and 0 for a right one, so finishing early never earns less.
    Measures: The usual measures are rules completed and perseverative errors, which are wrong
        answers that the previous rule would have made correct. To compute them, `info` has the
        `rule`, the `rules_completed`, the `streak` of correct answers before this card, and
        `perseverative_action`: the answer under the previous rule, or -1 during the first rule.
    """

    CONDITIONS = ("standard",)
    COLUMNS: ClassVar[Mapping[str, Column]] = {
        "phase": Column("Always `test`.", choices=("test",), derived=True),
        **{rule: Column(f"The key card that has this card's {rule}.", 0, 3) for rule in RULES},
    }
    INSTRUCTIONS = (
        "You will see one card at a time, above four key cards. Choose the key card that it "
        "belongs with. A hidden rule says how cards are matched, and you have to work it out: "
        "after each choice you are told whether it was right or wrong. The rule may change "
        "without warning. Make as few mistakes as you can."
    )
    LENGTH_OPTIONS = ("n_cards",)
    SHORT: ClassVar[Mapping[str, Any]] = {"criterion": 5, "n_rules": 3, "n_cards": 48}

    shuffle_roles: bool = setting(
        True, "Shuffle the cards anew for each session. Otherwise everyone gets the same order."
    )
    criterion: int = setting(10, "Consecutive correct answers that end a rule.", low=1, high=100)
    n_rules: int = setting(6, "Completed rules that end the session.", low=1, high=1000)
    n_cards: int = setting(128, "The most cards in a session.", low=1, high=100_000)

    def play(self, schedule: Schedule) -> Play:
        completed, streak = 0, 0
        for row in rows(schedule):
            card = row.colour, row.shape, row.number
            rule = completed % len(RULES)
            right = card[rule]
            action = yield Step(
                stimulus=_CARDS[card],
                options=_KEY_CARDS,
                feedback=_FEEDBACK[right],
                rewards=_REWARDS[right],
                correct_action=right,
                info={
                    "rule": RULES[rule],
                    "rules_completed": completed,
                    "streak": streak,
                    "perseverative_action": card[rule - 1] if completed else -1,
                },
            )
            if action is not None:
                streak = streak + 1 if action == right else 0
            if streak == self.criterion:
                completed, streak = completed + 1, 0
            if completed == self.n_rules:
                return

    def task(self) -> Task:
        return Task(observation_space(vector(12), vector(12), vector(13), options=4), "earn")

    def n_steps(self) -> int:
        return self.n_cards

    def draw(self, rng: np.random.Generator) -> Schedule:
        rng = rng if self.shuffle_roles else np.random.default_rng(0)
        decks = [rng.permutation(len(DECK)) for _ in range(0, self.n_cards, len(DECK))]
        matches = np.unravel_index(np.concatenate(decks)[: self.n_cards], (4, 4, 4))
        return {"phase": np.full(self.n_cards, "test"), **dict(zip(RULES, matches, strict=True))}

    def view(self, info: Mapping[str, Any]) -> View:
        return View(
            "Which key card does this card belong with?",
            _tile(*(info[rule] for rule in RULES)),
            tuple(_tile(key, key, key) for key in range(4)),
            Tile("Correct" if info["action"] == info["correct_action"] else "Wrong"),
        )


def _tile(colour: int, shape: int, number: int) -> Tile:
    return LazyTile(name_card(colour, shape, number), partial(draw_card, colour, shape, number))
