"""Ranks and ties, and ways to a good rank that must not work."""

from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy.stats import ttest_rel

import mnemogym
from mnemogym.agents.scripted import Planner
from mnemogym.envs import CLASSICS, EXPERIMENTS
from mnemogym.leaderboard import published
from mnemogym.leaderboard.distance import Gap, counted, distance
from mnemogym.leaderboard.ranking import Leaderboard
from mnemogym.leaderboard.rows import paired
from mnemogym.leaderboard.scores import shown_findings
from mnemogym.leaderboard.ties import Score, ranks

TRIADS, REVALUATION, TWO_STEP = "Sparsity-Triads-v0", "EGO-Momennejad-v0", "Classic-TwoStep-v0"
QUICK = {"participants": 6, "jobs": 1, "progress": False}


def table_of(*arguments, **keywords):
    table = mnemogym.compare(*arguments, **QUICK | keywords).table
    return table.set_index(table["agent"].str.rpartition(":")[2])


def test_ranks_are_tied_where_intervals_do_not_separate():
    # 0.03 is less than hypot(0.03, 0.03), and 0.06 is more.
    scores = {"a": Score(0.9, 0.03), "b": Score(0.87, 0.03), "c": Score(0.84, 0.03)}
    assert ranks(scores, chance=0) == {"a": 1, "b": 1, "c": 3}
    assert not Score(round(-619.2669462, 4)).beats(Score(-619.2669462))  # as a published row is
    counts = {"a": Score(16), "b": Score(13, above=3), "c": Score(12, above=3)}
    assert ranks(counts, chance=0) == {"a": 1, "b": 1, "c": 3}


@pytest.mark.parametrize(
    "noisy", [Score(0.1, 2.0), Score(0.95, 0.8), Score(0.1, above=5), Score(1.0, None)]
)
def test_noise_buys_no_first_place(noisy):
    found = ranks({"good": Score(0.6, 0.02), "noisy": noisy}, chance=0)
    assert found["good"] == 1 and found.get("noisy") != 1


def test_forecasts_are_compared_as_by_a_paired_t_test():
    rng, outcomes = np.random.default_rng(0), set()
    for lead in np.linspace(0, 1.5, 20):
        chance, first = pd.Series(np.full(12, -400.0)), pd.Series(rng.normal(-300, 50, 12))
        second = first - rng.normal(lead, 1, 12)
        expected = ttest_rel(first, second, alternative="greater").pvalue < 0.025
        assert paired(first, chance).beats(paired(second[::-1], chance)) == expected
        outcomes.add(expected)
    assert outcomes == {True, False}


def test_distance_by_hand():
    first, second = (
        replace(finding, published_sd=0.2, published_error=0.02)
        for finding in counted(shown_findings(REVALUATION))
    )
    own = {first.id: Gap(-1.0, 0.1, True), second.id: Gap(0.5, 0.3, False)}
    guessing = {first.id: Gap(-3.0, 0.0, False), second.id: Gap(-2.0, 0.1, False)}
    found = distance([first, second], own, guessing)
    # The unearned 0.5 counts as guessing's 2. People's error is 0.1 SD on both measures.
    half = np.hypot(0.1, 1.96 * 0.1)
    assert found.interval == pytest.approx((1.5 - half, 1.5 + half))
    assert distance([first, second], {first.id: own[first.id]}, guessing) is None


@pytest.mark.parametrize(
    "env", [env for env in (*EXPERIMENTS, *CLASSICS) if counted(shown_findings(env))]
)
def test_no_counted_value_of_people_is_a_copy_sum_mean_or_difference_of_others(env):
    # Curves are gaps, whose published value is 0, and a spread is no mean.
    means = [f for f in counted(shown_findings(env)) if f.published not in (0, f.published_sd)]
    values = np.array([finding.published for finding in means])
    for i, value in enumerate(values):
        a, b = np.meshgrid(*[np.delete(values, i)] * 2)
        assert np.abs(np.array([a, a + b, a - b, (a + b) / 2]) - value).min(initial=1) > 1.1e-4


class Quitter(Planner):
    """It plays well, and fails at the last question."""

    questions = 0

    def learn(self, observation, action, after):
        self.questions += observation["asked"][0]
        assert self.questions < 2, "enough"
        super().learn(observation, action, after)


class Forgetter(Planner):
    """It learns the better start, and guesses at test. It also reports whatever suits it."""

    GRADED = {"preference": "claimed"}  # noqa: RUF012
    questions = 0

    def act(self, observation):
        self.questions += observation["asked"][0]
        answer = super().act(observation) if self.questions < 2 else [0.5, 0.5]
        self.claimed = 1.8 * (answer[1] - 0.5)
        return answer

    def columns(self):
        return {"claimed": self.claimed}


def test_failing_and_forgetting_gain_nothing(folder, no_figures):
    table = table_of([Quitter, Forgetter, "latent-cause", "successor"], REVALUATION)
    assert (
        table.loc[["Quitter", "latent-cause"]].filter(regex="_rank|^distance").isna().all(axis=None)
    )
    # Its preferences move by a half, as people's do, but also without any change.
    assert table.loc["Forgetter", "distance"] == pytest.approx(table.loc["random", "distance"])
    assert table.loc["Forgetter", "holds"] == 0
    assert table.loc["successor", ["likeness_rank", "distance_rank"]].tolist() == [1, 1]


def test_guessing_earns_no_rank(folder, no_figures):
    report = mnemogym.compare(
        ["model-based", "hybrid"], REVALUATION, settings={"lapse": 1}, **QUICK
    )
    assert report.headline == f"On {REVALUATION}, no agent has a rank."
    assert report.table.filter(like="_rank").isna().all(axis=None)


def test_the_answer_key_gets_no_rank_under_another_name(folder, no_figures):
    alias = "mnemogym.agents.baselines.controls:ANSWER_KEY"
    assert table_of(alias, REVALUATION).loc["ANSWER_KEY"].filter(like="_rank").isna().all()


def test_the_parrot_and_the_constant_do_no_better_than_chance(folder, no_figures):
    # These people repeat their first answer, so a parrot that sees it predicts the second.
    repeating = {"conditions": ["control"], "settings": {"rate": 1, "temperature": 0}}
    trials = mnemogym.train("parrot", REVALUATION, seed=1, **repeating, **QUICK).table()
    trials = trials.drop(columns=["p_action_1", "p_correct", "correct", "reward"])
    people = mnemogym.import_trials(trials, REVALUATION, out="lab", progress=False)
    controls = ["parrot", "constant"]
    table = table_of(controls, [REVALUATION, TWO_STEP], people=people, out="board")
    own, coin, chance = table.loc[controls], table.loc["random"], table.loc["chance"]
    for group in ("", "classic_"):
        assert (own[f"{group}skill_low"] <= 0).all() and (own[f"{group}holds"] == 0).all()
        assert (own[f"{group}distance"] >= coin[f"{group}distance"]).all()
    assert (own["forecast_low"] <= chance["forecast"]).all()
    assert own.loc["parrot", "prediction"] > chance["prediction"] + 0.5
    assert own.filter(like="_rank").isna().all(axis=None)


def test_published_rows_stand_beside_a_users_only_where_they_are_comparable(folder, no_figures):
    table = mnemogym.train("hybrid", REVALUATION, conditions=["reward"], **QUICK).table()
    table = table.drop(columns=["p_action_1", "p_correct", "correct", "reward", "preference"])
    people, others = (
        mnemogym.import_trials(table[table["participant"] < n], REVALUATION, out=f"{n}/lab")
        for n in (6, 5)
    )
    agents = ["model-free", "successor"]
    whole = table_of(agents, REVALUATION, people=people, out="whole").drop(columns="published")
    board = Leaderboard(Path("whole"))
    published.write(board.played, board.about_people, board.people)

    report = mnemogym.compare("model-free", REVALUATION, people=people, out="mine", **QUICK)
    mine = report.table.set_index("agent", drop=False)
    assert mine.index[mine.pop("published")].tolist() == ["successor"]
    pd.testing.assert_frame_equal(mine, whole, atol=1e-3, check_names=False)
    assert not Path("mine/runs/successor").exists()
    assert "successor (published)" in [row[0] for row in report.summary.rows]

    elsewhere = table_of("model-free", REVALUATION, people=others).loc["successor"]
    assert elsewhere["skill"] > 0 and np.isnan(elsewhere["forecast"])
    published.FILE.write_text(
        published.FILE.read_text().replace('"versions": [', '"versions": [0,')
    )
    assert "successor" not in mnemogym.evaluate("mine").table["agent"].tolist()
