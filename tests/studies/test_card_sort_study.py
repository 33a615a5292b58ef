"""Sorters whose scores are worked out by hand, on a deck in which no card is ambiguous."""

import numpy as np
import pandas as pd
import pytest

from mnemogym.envs import make_paradigm
from mnemogym.envs.sessions import Sessions
from mnemogym.report.figure_data import figure_data
from mnemogym.studies import find_study
from mnemogym.studies.overview import measured
from mnemogym.studies.trials import Trials

ENV = "Classic-CardSort-v0"
COLOUR, SHAPE, NUMBER, NO_MATCH, MISS = 0, 1, 2, 3, -1
LATER_RULES = (SHAPE, NUMBER, COLOUR, SHAPE, NUMBER)
PERFECT = [key for key in (COLOUR, *LATER_RULES) for _ in range(10)]
STUCK = [COLOUR] * 128
# After each change: three more by the old rule, one by no rule, then ten right.
SLOW = [COLOUR] * 10 + [
    key for new in LATER_RULES for key in [(new - 1) % 3] * 3 + [NO_MATCH] + [new] * 10
]
# An error after seven right loses the set. One after four does not, and neither does a miss.
LAPSING = [COLOUR] * 7 + [SHAPE] + [COLOUR] * 4 + [SHAPE] + [COLOUR] * 6 + [MISS] + PERFECT[6:]


def sorted_by(*sorters, **options):
    paradigm, tables = make_paradigm(ENV, options), []
    deck = {"colour": [COLOUR] * 128, "shape": [SHAPE] * 128, "number": [NUMBER] * 128}
    for participant, keys in enumerate(sorters):
        sessions = Sessions.of(paradigm, [paradigm.checked(deck)])
        while not sessions.over:
            sessions.advance(np.array([keys[sessions.t]]))
        table = pd.DataFrame({k: v[sessions.played()] for k, v in sessions.history().items()})
        action = pd.Series(keys[: len(table)]).replace(MISS, np.nan)
        table = table.assign(action=action, correct=action == table["correct_action"])
        tables.append(
            table.assign(condition="standard", participant=participant, trial=table.index)
        )
    return Trials(pd.concat(tables, ignore_index=True), ENV, options)


def scores(trials):
    found = measured(find_study(trials).measures, trials)
    return [own["standard"].value for own in found.values()]


@pytest.mark.parametrize(
    ("keys", "expected"),
    [
        # Rules, perseverative errors, other errors, cards, cards on the first rule, lost sets
        (PERFECT, [6, 0, 0, 60, 10, 0]),
        (STUCK, [1, 118, 0, 128, 10, 0]),
        (SLOW, [6, 15, 5, 80, 10, 0]),
        (LAPSING, [6, 0, 3, 74, 24, 1]),
        ([NO_MATCH] * 128, [0, 0, 128, 128, 128, 0]),
    ],
    ids=["perfect", "stuck", "slow", "lapsing", "never right"],
)
def test_the_usual_measures(keys, expected):
    assert scores(sorted_by(keys)) == expected


def test_the_measures_follow_the_criterion_and_weigh_participants_equally():
    assert scores(sorted_by(STUCK, criterion=3))[:2] == [1, 125]
    assert scores(sorted_by(PERFECT, STUCK)) == [3.5, 59, 0, 94, 10, 0]


def drawn(name, trials):
    figure = next(each for each in find_study(trials).figures if each.id == name)
    return figure_data(figure.draw({"sorters": trials}))


def test_no_curve_is_of_the_slow_learners_alone():
    trials = sorted_by(PERFECT, SLOW, STUCK)
    shown = drawn("card-sort-learning", trials)
    assert shown.query("mark == 'line'")["x"].max() <= 60
    assert shown.query("series == 'chance'")["y"].tolist() == [0.25]
    left = drawn("card-sort-lengths", trials).query("mark == 'line'")
    assert left["x"].tolist() == [1, 61, 81, 129]
    assert left["y"].tolist() == pytest.approx([1, 2 / 3, 1 / 3, 0])


def test_the_cards_after_a_change_of_rule():
    shown = drawn("card-sort-changes", sorted_by(SLOW)).query("mark == 'line'")
    assert shown["y"].tolist() == [0] * 4 + [1] * 6 + [1] * 3 + [0] * 7
