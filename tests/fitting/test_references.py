import numpy as np
import pytest
from scipy.optimize import approx_fprime

from mnemogym.envs.card_sort import CardSort
from mnemogym.fitting.references import (
    _TRACKING,
    HABIT,
    MIXTURE,
    RATES,
    _estimate,
    _track,
    reference_levels,
    reference_logs,
)
from mnemogym.fitting.replay import Recorded
from mnemogym.runs.run import Run


def test_each_person_is_predicted_from_the_others_alone(answered):
    levels = reference_levels(Run(answered(a=[1, 1], b=[1, 1, 1, 1], c=[0, 0, "", 0]))).loc["a"]
    assert levels["chance"] == pytest.approx(2 * np.log(0.5))
    # By hand: the others accepted 4 of 7, and half a response of each kind is added.
    rate = 4.5 / 8
    assert levels[RATES] == pytest.approx(2 * np.log(rate))
    like_b, like_c = (4 + 8 * rate) / 12, 8 * rate / 11
    assert levels[MIXTURE] == pytest.approx(np.log((like_b**2 + like_c**2) / 2))


def sorted_cards(paradigm, **people):
    """Return the first person's reference levels, from each one's right keys and chosen keys."""
    sessions = []
    for name, (correct, chosen) in people.items():
        steps, actions = np.arange(len(chosen)), np.array(chosen, float)
        schedule = {"phase": np.full(len(steps), "test"), "shape": steps // 2}
        sessions.append(
            Recorded(name, "standard", schedule, steps, actions, actions, np.array(correct))
        )
    return {name: logs[0].sum() for name, logs in reference_logs(sessions, paradigm).items()}


def test_four_options_in_sessions_that_respond_and_differ_in_length():
    b, c = ([3, 2, 1, 0], [3, 2, 1, 0]), ([1, 1, 2, 2], [0, 3, np.nan, 2])
    levels = sorted_cards(CardSort(), a=([0, 2], [0, 1]), b=b, c=c)
    # By hand: all lie in the first tenth of 128 cards. The others were right on 5 of 7, their
    # errors are shared among three keys, and each of four keys has half a response added.
    right, wrong = 5.5 / 9, (2 / 3 + 0.5) / 9
    like_b = (4 + 8 * right) / 12 * 8 * wrong / 12
    like_c = (1 + 8 * right) / 11 * (2 / 3 + 8 * wrong) / 11
    by_hand = {"chance": 1 / 16, RATES: right * wrong, MIXTURE: (like_b + like_c) / 2}
    assert levels == pytest.approx({name: np.log(p) for name, p in by_hand.items()})


def test_a_paradigm_names_its_types_of_trial_and_without_a_right_answer_each_option_has_a_rate():
    class ByShape(CardSort):
        def trial_types(self, schedule):
            return schedule["shape"][:, None]

    none = [-1] * 3
    levels = sorted_cards(ByShape(), a=(none, [2, 0, 3]), b=(none, [2, 2, 3]), c=(none, [1, 2, 0]))
    # By hand: the others chose keys 2 and 0 on 3 and 0 of four cards, and key 3 on one of two.
    assert levels[RATES] == pytest.approx(np.log(3.5 / 6 * 0.5 / 6 * 1.5 / 4))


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
    found = np.exp(_track(log_odds, choices, nothing, *one, parameters)[0])
    # By hand, as a hidden Markov model over the four levels.
    levels = np.arange(4) / 3
    usual, rejects = (
        np.exp(-levels) / np.exp(-levels).sum(),
        1 / (1 + np.exp(2 * np.exp(-3 * levels))),
    )
    belief = 0.9 * usual * rejects / (usual @ rejects) + 0.1 * usual
    assert found == pytest.approx([usual @ rejects, belief @ rejects])


def invented(rng, rated=False, steps=36):
    """Return what `_track` takes of a session with three questions, and feedback on most."""
    log_odds, question = rng.normal(0, 1, steps), rng.integers(3, size=steps)
    p = 1 / (1 + np.exp(-log_odds - rng.normal(0, 1, 3)[question]))
    choices, taught = (
        p if rated else 1.0 * (rng.random(steps) < p),
        rng.choice([0, 1, np.nan], steps),
    )
    which = np.abs(np.subtract.outer(range(3), range(3)))
    return log_odds, choices, taught, question, np.array([0, 1.0, 4]), which, np.cos(which)


@pytest.mark.parametrize("rated", [False, True])
def test_the_gradient_is_the_slope_of_the_log_likelihood(rated):
    session = invented(np.random.default_rng(0), rated)
    parameters = np.array([1.5, 2, 0.7, 0.1, 0.2, 0.9, 0.4, 0.5, 0.05])
    slopes = approx_fprime(parameters, lambda x: _track(*session, x)[0].sum())
    assert _track(*session, parameters)[1] == pytest.approx(slopes, rel=1e-4, abs=1e-5)


@pytest.mark.parametrize("seed", range(10))
def test_the_habit_is_fitted_to_a_peak_that_rounding_does_not_move(seed):
    rng = np.random.default_rng(seed)
    sessions, other = [invented(rng), invented(rng)], invented(rng)
    best = _estimate(sessions)
    _, low, high = np.transpose([*_TRACKING.values()])
    nudged = np.clip(best * np.exp(np.vstack([np.eye(9), -np.eye(9)]) / 100), low, high)
    top, *near = (sum(_track(*own, x)[0].sum() for own in sessions) for x in (best, *nudged))
    assert max(near) < top + 1e-6

    rounded = [(np.nextafter(log_odds, 9), *rest) for log_odds, *rest in sessions]
    scores = [_track(*other, x)[0].sum() for x in (best, _estimate(rounded))]
    assert scores[0] == pytest.approx(scores[1], abs=1e-4)


def test_the_habit_is_fitted_on_other_people_than_it_scores(answered):
    # The odd-numbered people never change their answer, and the others change it every time.
    people = {f"p{i}": [i // 2] * 40 if i % 2 else [0, 1] * 20 for i in range(4)}
    levels = reference_levels(Run(answered(**people)))
    # Their own fit would predict them almost surely. The others' fit has no use for a habit.
    assert (levels.loc[["p1", "p3"], HABIT] < 0.9 * 40 * np.log(0.5)).all()
