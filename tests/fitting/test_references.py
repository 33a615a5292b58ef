import numpy as np
import pytest

from mnemogym.fitting.references import HABIT, MIXTURE, RATES, _track, reference_levels
from mnemogym.runs.run import Run


def test_each_person_is_predicted_from_the_others_alone(answered):
    levels = reference_levels(Run(answered(a=[1, 1], b=[1, 1, 1, 1], c=[0, 0, "", 0]))).loc["a"]
    assert levels["chance"] == pytest.approx(2 * np.log(0.5))
    # By hand: the others accepted 4 of 7, and half a response of each kind is added.
    rate = 4.5 / 8
    assert levels[RATES] == pytest.approx(2 * np.log(rate))
    like_b, like_c = (4 + 8 * rate) / 12, 8 * rate / 11
    assert levels[MIXTURE] == pytest.approx(np.log((like_b**2 + like_c**2) / 2))


def test_a_habit_is_found_where_people_have_one_and_nowhere_else(answered):
    rng = np.random.default_rng(0)
    gains = []
    for name, leanings in (("fickle", [0.5] * 12), ("set", [0.05, 0.05, 0.95, 0.95] * 3)):
        people = {f"p{i}": (rng.random(50) < p).astype(int) for i, p in enumerate(leanings)}
        levels = reference_levels(Run(answered(name, **people))).mean()
        gains.append(levels[HABIT] - levels["chance"])
    assert gains[0] < 0.5 and gains[1] > 15


def test_attention_is_inferred_from_the_choices_so_far():
    log_odds, choices, nothing = np.full(2, 2.0), np.zeros(2), np.full(2, np.nan)
    parameters = np.array([1, 3, 1, 0.1, 0, 0, 0, 1, 0.0])
    one = np.zeros(2, int), np.zeros(1), np.zeros((1, 1), int), np.ones((1, 1))
    found = np.exp(_track(log_odds, choices, nothing, *one, parameters))
    # By hand, as a hidden Markov model over the four levels.
    levels = np.arange(4) / 3
    usual, rejects = (
        np.exp(-levels) / np.exp(-levels).sum(),
        1 / (1 + np.exp(2 * np.exp(-3 * levels))),
    )
    belief = 0.9 * usual * rejects / (usual @ rejects) + 0.1 * usual
    assert found == pytest.approx([usual @ rejects, belief @ rejects])
