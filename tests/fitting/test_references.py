from dataclasses import replace

import numpy as np
import pytest
from scipy.optimize import approx_fprime
from scipy.special import softmax

from mnemogym.envs.card_sort import CardSort
from mnemogym.envs.memory_load import MemoryLoad
from mnemogym.envs.sessions import lay_out
from mnemogym.fitting.references import (
    _TRACKING,
    HABIT,
    HABIT_ALONE,
    MIXTURE,
    RATES,
    _estimate,
    _track,
    reference_levels,
    reference_logs,
)
from mnemogym.fitting.replay import Recorded, read_sessions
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
    sessions = []  # all are even-numbered, so no habit is fitted
    for name, (correct, chosen) in people.items():
        steps, actions = np.arange(len(chosen)), np.array(chosen, float)
        schedule = {"phase": np.full(len(steps), "test"), "shape": steps // 2}
        sessions.append(
            Recorded(f"{name}0", "standard", schedule, steps, actions, actions, np.array(correct))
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
        gains.append(levels[[HABIT, HABIT_ALONE]] - levels["chance"])
    assert (gains[0] < 0.5).all() and (gains[1] > 15).all()


def copied(paradigm, choose, people=4):
    """Return the mean levels of people who `choose` from a generator, their number and the step."""
    sessions, rng = [], np.random.default_rng(0)
    for person in range(people):
        schedule = paradigm.draw(rng)
        steps = np.arange(len(schedule["phase"]))
        actions = np.array([choose(rng, person, step) for step in steps], float)
        script = lay_out(paradigm, schedule, actions)
        steps, correct = steps[: len(script)], script.info["correct_action"]
        actions = np.where(script.seen["asked"].ravel(), actions[steps], np.nan)
        sessions.append(Recorded(str(person), "standard", schedule, steps, *[actions] * 2, correct))
    return {name: np.concatenate(own) for name, own in reference_logs(sessions, paradigm).items()}


@pytest.mark.parametrize("paradigm", [CardSort(), MemoryLoad(set_sizes="2 3")])
def test_a_favourite_key_is_found_among_any_number_and_in_sessions_that_respond(paradigm):
    n = paradigm.task().n_options
    loyal = copied(paradigm, lambda rng, person, step: person % n)
    fickle = copied(paradigm, lambda rng, person, step: rng.integers(n))
    assert np.exp(loyal[HABIT_ALONE].mean()) > 0.8 and np.exp(loyal[HABIT].mean()) > 0.7
    assert np.exp(fickle[HABIT_ALONE].mean()) == pytest.approx(1 / n, abs=0.02)


def test_habit_alone_sees_neither_feedback_nor_the_right_answers(answered):
    rng = np.random.default_rng(0)
    run = Run(answered(**{f"p{i}": (rng.random(30) < 0.8).astype(int) for i in range(4)}))

    def taught(payoff):
        trees = {"phase": np.full(30, "train"), "reward_if_accepted": np.full(30, payoff)}
        correct = np.full(30, int(payoff > 0))
        own = [replace(s, schedule=s.schedule | trees, correct=correct) for s in read_sessions(run)]
        return reference_logs(own, run.paradigm())

    first, second = taught(25), taught(-25)
    assert np.array(first[HABIT_ALONE]) == pytest.approx(np.array(second[HABIT_ALONE]))
    assert np.array(first[HABIT]) != pytest.approx(np.array(second[HABIT]))


def test_attention_is_inferred_from_the_choices_so_far():
    log_rates, choices, nothing = np.array([[0, 2.0]] * 2), np.eye(2)[[0, 0]], np.full(2, -1)
    parameters = np.array([1, 3, 1, 0.1, 0, 0, 0, 1, 0.0, 1])
    one = np.zeros(2, int), np.array([[[-0.5], [0.5]]] * 2), np.zeros((1, 1))
    found = np.exp(_track(log_rates, choices, nothing, *one, parameters)[0])
    # By hand, as a hidden Markov model over the four levels.
    levels = np.arange(4) / 3
    usual, rejects = (
        np.exp(-levels) / np.exp(-levels).sum(),
        1 / (1 + np.exp(2 * np.exp(-3 * levels))),
    )
    belief = 0.9 * usual * rejects / (usual @ rejects) + 0.1 * usual
    assert found == pytest.approx([usual @ rejects, belief @ rejects])


def invented(rng, rated=False, steps=36, n=2):
    """Return what `_track` takes of a session with three stimuli, and feedback on most steps."""
    log_rates, stimulus = rng.normal(0, 0.7, (steps, n)), rng.integers(3, size=steps)
    p = softmax(log_rates + rng.normal(0, 0.7, (3, n))[stimulus], axis=1)
    choices = p if rated else 1.0 * rng.multinomial(1, p)
    options = np.eye(n) + rng.normal(0, 0.1, (steps, n, n))
    options = (options - options.mean(axis=1, keepdims=True)) / np.sqrt(2)
    distances = np.subtract.outer(range(3), range(3)) ** 2.0
    return log_rates, choices, rng.integers(-1, n, steps), stimulus, options, distances


@pytest.mark.parametrize(("rated", "n"), [(False, 2), (True, 2), (False, 4)])
def test_the_gradient_is_the_slope_of_the_log_likelihood(rated, n):
    session = invented(np.random.default_rng(0), rated, n=n)
    parameters = np.array([1.5, 2, 0.7, 0.1, 0.2, 0.9, 0.4, 0.5, 0.05, 0.8])
    slopes = approx_fprime(parameters, lambda x: _track(*session, x)[0].sum())
    assert _track(*session, parameters)[1] == pytest.approx(slopes, rel=1e-4, abs=1e-5)


@pytest.mark.parametrize("seed", range(10))
def test_the_habit_is_fitted_to_a_peak_that_rounding_does_not_move(seed):
    rng = np.random.default_rng(seed)
    sessions, other = [invented(rng), invented(rng)], invented(rng)
    best = _estimate(sessions)
    _, low, high = np.transpose([*_TRACKING.values()])
    nudged = np.clip(best * np.exp(np.vstack([np.eye(10), -np.eye(10)]) / 100), low, high)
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
