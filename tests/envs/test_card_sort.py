import gymnasium as gym
import numpy as np
import pandas as pd
import pytest

import mnemogym
from mnemogym.envs.card_sort import CardSort
from mnemogym.envs.returns import reference_returns
from mnemogym.envs.sessions import lay_out

ID = "Classic-CardSort-v0"
RULES = ["colour", "shape", "number"]
# Card i matches key i % 4 in colour, the next key in shape, and the one after that in number.
UNAMBIGUOUS = {rule: (np.arange(128) + i) % 4 for i, rule in enumerate(RULES)}


def sort(policy, schedule=None, **options):
    env = gym.make(ID, **options)
    observation, info = env.reset(seed=0, options=schedule and {"schedule": schedule})
    rows, ended = [], False
    while not ended:
        action = policy(observation, info)
        observation, reward, ended, truncated, after = env.step(action)
        assert not truncated
        rows.append(info | {"action": action, "reward": reward})
        info = after
    table = pd.DataFrame(rows)
    wrong = table["action"] != table["correct_action"]
    return table.assign(
        wrong=wrong, perseverative=wrong & (table["action"] == table["perseverative_action"])
    )


class Eliminator:
    """Sees only observations. It keeps its rule while that is right, and else tries the next."""

    def __init__(self, direction):
        self.rule, self.direction = 0, direction

    def __call__(self, observation, info):
        if observation["feedback_shown"][0] and not observation["feedback"][-1]:
            self.rule = (self.rule + self.direction) % 3
        part = slice(4 * self.rule, 4 * self.rule + 4)
        keys = np.array([observation[f"option_{i}"] for i in range(4)])
        return int(np.argmax(keys[:, part] @ observation["stimulus"][part]))


def test_a_perfect_sorter_needs_six_times_ten_cards():
    table = sort(lambda _, info: info["correct_action"])
    assert list(table["rule"]) == [rule for rule in RULES * 2 for _ in range(10)]
    assert list(table["streak"]) == list(range(10)) * 6
    assert table["reward"].sum() == 0


def test_a_sorter_who_never_leaves_colour_perseverates_on_all_the_other_118_cards():
    table = sort(Eliminator(0), UNAMBIGUOUS)
    assert len(table) == 128 and table["rules_completed"].iloc[-1] == 1
    assert table["wrong"].sum() == table["perseverative"].sum() == -table["reward"].sum() == 118


@pytest.mark.parametrize(("direction", "cards", "errors"), [(1, 65, 5), (-1, 70, 10)])
def test_each_of_five_changes_costs_one_perseverative_error(direction, cards, errors):
    """Whoever tries the rules backwards makes a second error each time, of the other kind."""
    table = sort(Eliminator(direction), UNAMBIGUOUS)
    assert (len(table), table["wrong"].sum(), table["perseverative"].sum()) == (cards, errors, 5)


def test_an_error_restarts_the_count_and_a_miss_does_not():
    paradigm = CardSort(criterion=3, n_rules=1)
    schedule = paradigm.checked(UNAMBIGUOUS)  # the right keys are 0, 1, 2, 3, 0, 1, 2
    assert list(lay_out(paradigm, schedule, [0, 1, 0, 3, 0, 1, 2]).info["streak"]) == [0, 1, 2] * 2
    # As action 0, the first miss would have been right and the second wrong.
    missed = lay_out(paradigm, schedule, [-1, 1, np.nan, 3, 0, 1, 2])
    assert list(missed.info["streak"]) == [0, 0, 1, 1, 2]
    assert list(missed.seen["feedback_shown"]) == [0, 1, 0, 1, 1]


def test_the_cards_are_two_whole_decks():
    cards = pd.DataFrame(CardSort().draw(np.random.default_rng(1)))[RULES]
    assert [len(deck.drop_duplicates()) for deck in (cards[:64], cards[64:])] == [64, 64]
    fixed = [CardSort(shuffle_roles=False).draw(np.random.default_rng(seed)) for seed in (1, 2)]
    assert (fixed[0]["shape"] == fixed[1]["shape"]).all()


def test_guessing_gets_three_in_four_of_128_wrong_and_the_oracle_none():
    assert reference_returns(CardSort()) == pytest.approx((-96, 0))
    assert mnemogym.normalized_return(ID, [-96, -24, 0]) == pytest.approx([0, 0.75, 1])
    mnemogym.check(ID)


def test_the_screen_tells_the_cards_and_then_the_verdict():
    env = gym.make(ID, render_mode="ansi")
    env.reset(options={"schedule": UNAMBIGUOUS})
    assert env.render().splitlines() == [
        "You see: three orange stars",
        "Which key card does this card belong with?",
        "[0] one orange triangle    [1] two blue stars    [2] three pink crosses    "
        "[3] four black circles",
    ]
    for action, verdict in ((0, "Correct"), (0, "Wrong")):
        env.step(action)
        assert env.render().startswith(f"Feedback: {verdict}\n")
