"""The numbers that a fit and a power analysis report, on cases that can be worked out by hand."""

from itertools import combinations

import numpy as np
import pandas as pd
import pytest

import mnemogym
from mnemogym.fitting import search
from mnemogym.fitting.likelihood import log_likelihood
from mnemogym.fitting.method import Method, held_responses
from mnemogym.fitting.replay import read_sessions
from mnemogym.runs.run import Run

PLAIN = {"temperature": 1, "lapse": 0}
QUIET = {"jobs": 1, "progress": False}


def test_the_monte_carlo_error_of_two_draws_is_half_their_distance(answered):
    run = answered(**{f"p{i}": [1] for i in range(20)})
    table = log_likelihood(run, "toys:Stubborn", draws=2, max_draws=2)
    errors = np.unique(table["session_error"].round(9))
    assert errors == pytest.approx([0, (np.log(0.8) - np.log(0.2)) / 2])


def test_a_model_that_diverges_scores_as_chance(answered):
    table = log_likelihood(answered(a=[1, 0, 1]), "toys:EXPLODING", rate=0.9)
    assert np.exp(table["log_likelihood"]).tolist() == pytest.approx([0.5] * 3)


def test_reported_likelihoods_rest_on_draws_that_the_search_never_met(answered):
    met = []

    class Marked:
        """Its one random number is its probability, so that a likelihood shows its draws."""

        def __init__(self, rng, idle=0.5):
            self.p = rng.uniform(0.1, 0.9)
            met.append((idle, self.p))

        def act(self, observation):
            return [1 - self.p, self.p]

        def learn(self, observation, action, after):
            pass

    agents, run = {Marked: {"idle": (0, 1), **PLAIN}}, answered(p0=[1], p1=[1])
    effort = {"draws": 2, "max_draws": 2, "search_draws": 2, "generations": 1, "participants": 1}
    report = mnemogym.fit(run, agents, hold_out="odd", **effort, **QUIET)
    (model,) = report.parameters["model"]
    best = report.fitted(model)[0]["idle"]
    searched = {p for idle, p in met if idle != best}
    fresh = {p for _, p in met} - searched
    reported = report.scores.set_index(["model", "participant"]).loc[(model, "p0")]
    means = [np.mean(pair) for pair in combinations(fresh, 2)]
    assert searched and np.isclose(means, np.exp(reported["log_likelihood"]), 0, 1e-7).any()


def test_a_fit_by_participant_is_compared_person_by_person(answered):
    people = {"a": [1, 1, 1, 1, 0] * 6, "b": [1, 1, 1, 0] * 3, "c": [1, 1, 1, 0, 0, 0]}
    agents = {"toys:Leaning": {"p": (0.01, 0.99), **PLAIN}}
    report = mnemogym.fit(answered(**people), agents, by="participant", participants=1, **QUIET)
    table = report.table.set_index("model")
    # Each person's best constant is their share of ones, and costs the log of their own count.
    bics = [
        np.log(n) - 2 * n * (p * np.log(p) + (1 - p) * np.log(1 - p))
        for n, p in ((30, 0.8), (12, 0.75), (6, 0.5))
    ]
    assert table.loc["toys:Leaning", "bic"] == pytest.approx(sum(bics), abs=0.3)
    # Each is scored on one response in three, by their share of ones in the other two.
    scores, ones = report.scores.set_index(["model", "participant"])["held_out"], {}
    for session in read_sessions(Run("run")):
        held = held_responses(session, Method())
        ones[session.participant] = k = session.choices[held].sum()
        p = np.clip(session.choices[~held].mean(), 0.01, 0.99)
        by_hand = k * np.log(p) + (held.sum() - k) * np.log(1 - p)
        assert scores["toys:Leaning", session.participant] == pytest.approx(by_hand, rel=0.1)
    wins = (scores["toys:Leaning"] > scores["chance"]).sum()
    assert table["best_for"].dropna().to_dict() == {"toys:Leaning": wins, "chance": 3 - wins}
    # A reference level is scored on that third too: a's 10, by the others' 12 ones of 18.
    by_hand = ones["a"] * np.log(12.5 / 19) + (10 - ones["a"]) * np.log(6.5 / 19)
    assert scores["other people's rates", "a"] == pytest.approx(by_hand)


def test_exact_slopes_lead_to_the_peak_of_a_parabola_in_one_newton_step():
    tried = []

    def score(x):
        tried.append(x[0])
        return -50 * (x[0] - 0.6) ** 2, np.zeros(1)

    def slopes(x, step):
        return search.Slopes(-100 * (x - 0.6), np.array([[100.0]]), np.zeros((1, 1)))

    search.climb(score, slopes, lambda estimates: 0.0, np.array([0.2]), 0.3, 1, 1e-4, print)
    # The radius cuts the first move short. The remaining slope leads to the peak, and no further.
    assert tried == pytest.approx([0.2, 0.5, 0.6], abs=1e-3)


def test_a_contrast_has_welchs_interval_and_the_unbiased_spread_of_its_people(folder):
    env, tree = "EGO-Flesch-v0", {"phase": "test", "context": 1, "leafiness": 4, "branchiness": 1}
    right = [("blocked", 4), ("blocked", 6), ("interleaved", 5), ("interleaved", 5)]  # of 10
    rows = [
        tree | {"condition": condition, "participant": who, "trial": t, "action": int(t < count)}
        for who, (condition, count) in enumerate(right)
        for t in range(10)
    ]
    table = pd.DataFrame(rows).assign(reward_if_accepted=25)
    schedule = {
        condition: pd.DataFrame(tree | {"trial": range(200), "reward_if_accepted": payoff})
        for condition, payoff in (("blocked", 25), ("interleaved", -25))
    }
    report = mnemogym.power(
        {"toys:Leaning": {"p": 0.65}},
        people=mnemogym.import_trials(table, env, out="lab", progress=False),
        schedule=schedule,
        contrast=("blocked", "interleaved"),
        sizes=3,
        participants=30,
        **QUIET,
    )
    # Blocked people lie d = 0.141 above or below the effect of 0.3, and the others do not vary.
    # Three on one side, which is one experiment in four, detect it. Any other three have a mean of
    # at most 0.3 + d/3 and an error of 2d/3, too little for t = 4.30 on 2 degrees of freedom.
    ((effect, power),) = report.table[["effect", "power"]].to_numpy()
    assert (effect, power) == pytest.approx((0.3, 1 / 4), abs=0.03)
