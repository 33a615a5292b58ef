import json
from dataclasses import replace
from itertools import product
from pathlib import Path

import numpy as np
import pytest

import mnemogym as mg
from mnemogym.envs.sessions import lay_out
from mnemogym.files import write_text
from mnemogym.fitting.forecast import Forecast, Forecaster, cannot_forecast, common_parts, forecasts
from mnemogym.fitting.method import Method
from mnemogym.fitting.models import ModelSpec
from mnemogym.fitting.penalty import Penalty
from mnemogym.fitting.references import HABIT_ALONE, RATES
from mnemogym.fitting.replay import read_sessions
from mnemogym.leaderboard import prediction
from mnemogym.leaderboard.prediction import FORECAST, PREDICTION
from mnemogym.runs.job import Job
from mnemogym.runs.run import Run
from mnemogym.runs.sweep import Range
from mnemogym.runs.train import train
from mnemogym.runs.workers import Workers

COPYCATS = """
    class Echo:
        "Repeats its last answer."

        def __init__(self):
            self.p = 0.5

        def act(self, observation):
            return [1 - self.p, self.p]

        def learn(self, observation, action, after):
            self.p = 0.9 if action else 0.1


    class Constant(Echo):
        def act(self, observation):
            return [1.0, 0.0]


    class Unsure(Echo):
        def __init__(self, units=3, rate: float = 1, decay=0.05, bias=0.0):
            self.p = 0.5


    class Sticky(Echo):
        def __init__(self, stickiness=0.0):
            self.p, self.stickiness = 0.5, stickiness

        def learn(self, observation, action, after):
            self.p = 0.5 + self.stickiness * (action - 0.5)


    class Sure(Echo):
        "At a low temperature, its probabilities round to 0 and 1."

        def __init__(self, temperature=1.0):
            self.p = 1 / (1 + 2.718281828 ** (-8 / temperature))

        def learn(self, observation, action, after):
            pass
"""

OPPOSITE_PAIRS = """
    import numpy as np
    from mnemogym.agents.model import Model
    from mnemogym.settings import Settings

    class Pairs:
        def __init__(self, configs, setup):
            self.answers = np.array([[0.9, 0.1], [0.1, 0.9]])[np.arange(len(configs)) % 2]

        def act(self, observation):
            return self.answers

        def learn(self, observation, action, after):
            pass

    MODEL = Model("Neighbours give opposite answers.", Settings, Pairs)
"""


@pytest.fixture(autouse=True)
def copycats(module):
    module("copycats", COPYCATS)


@pytest.fixture
def loyal(answered):
    """Twelve invented people. Among both the even and the odd, half always accept."""
    return Run(answered(**{f"p{i}": [i // 2 % 2] * 30 for i in range(12)}))


def scored(agent, people, measure):
    file = Path(f"{agent}.{measure}.json".replace(":", "-"))
    prediction.fit_and_score(ModelSpec.named(agent), people, measure, 0, file)
    found = prediction._by_person(json.loads(file.read_text()))
    return found | {"mean": np.mean([*found["scores"].values()])}


def test_copying_wins_the_prediction_and_gains_nothing_in_the_forecast(loyal):
    chance = 30 * np.log(0.5)
    assert scored("copycats:Echo", loyal, PREDICTION)["mean"] > chance + 15
    for agent in ("copycats:Echo", "copycats:Constant"):
        assert scored(agent, loyal, FORECAST)["mean"] == pytest.approx(chance, abs=1)


def test_the_forecast_is_fitted_to_the_even_numbered_and_scored_on_the_odd(answered):
    people = {f"p{i}": [1, 0] * 10 if i % 2 else [1, 1, 1, 0] * 5 for i in range(4)}
    found = scored("toys:Leaning", Run(answered(**people)), FORECAST)
    by_hand = 10 * np.log(0.75) + 10 * np.log(0.25)
    assert found["scores"] == pytest.approx({"p1": by_hand, "p3": by_hand}, abs=0.05)
    assert not found["lower_bound"] and not any(found["errors"].values())


def test_a_planted_model_is_forecast_as_well_as_its_true_settings_do(simulated):
    people = simulated(participants=16, settings={"rate": 0.6, "temperature": 0.5})
    true = ModelSpec.named(people).for_run(people).at([{}])
    odd = read_sessions(people)[1::2]
    truth = np.mean([each.value for each in forecasts(true, odd, np.zeros((8, 2), int), 0)])
    assert truth > 62 * np.log(0.5) + 5
    assert scored("toys:TRACKING", people, FORECAST)["mean"] == pytest.approx(truth, abs=1)


def test_a_refitted_choice_rule_forecasts_well_where_choices_steer_the_learning(folder):
    true = {"temperature": 0.2, "lapse": 0.0}
    quiet = {"participants": 16, "jobs": 1, "progress": False}
    people = mg.train("feature-rl", "Classic-HiddenFeature-v0", settings=true, **quiet)
    sessions, model = read_sessions(people), ModelSpec.named("feature-rl").freeing({})
    fitter = Forecaster(model, [model.for_run(people)], Method(search_draws=8), Penalty())
    fitter = replace(fitter, **fitter.examine(sessions))

    def forecast(rule):
        found = forecasts(model.for_run(people).at([rule]), sessions, np.zeros((16, 8), int), 1)
        return np.mean([each.value for each in found])

    # A single refit to these greedy participants' probabilities is far too soft.
    refitted = fitter.best_rule(sessions, {"temperature": 0.03, "lapse": 0.01})
    assert forecast(refitted) > forecast(true) - 3


def test_a_choice_rule_is_refitted_rightly_from_a_temperature_that_saturates(answered):
    people = Run(answered(a=[1, 1, 1, 0] * 5, b=[1, 1, 1, 0] * 5))
    sessions, model = read_sessions(people), ModelSpec.named("copycats:Sure").freeing({})
    fitter = Forecaster(model, [model.for_run(people)], Method(), Penalty())
    fitter = replace(fitter, **fitter.examine(sessions))
    rule = fitter.best_rule(sessions, {"temperature": 0.02, "lapse": 0.1})
    p = rule["lapse"] / 2 + (1 - rule["lapse"]) / (1 + np.exp(-8 / rule["temperature"]))
    assert p == pytest.approx(0.75, abs=0.01)


def test_choices_steer_a_model_whose_free_stickiness_starts_at_zero(loyal):
    for free, steered in (({}, False), ({"stickiness": Range(0, 1)}, True)):
        model = ModelSpec.named("copycats:Sticky").freeing(free)
        fitter = Forecaster(model, [model.for_run(loyal)], Method(), Penalty())
        assert fitter.examine(read_sessions(loyal))["steered"] == steered


def test_a_likelihood_that_rests_on_few_samples_is_marked(answered):
    people = Run(answered(**{f"p{i}": [1] * 40 for i in range(8)}))
    assert scored("toys:Seldom", people, PREDICTION)["lower_bound"]
    assert not scored("toys:Leaning", people, PREDICTION)["lower_bound"]


def test_neither_answers_nor_misses_reach_the_model(answered):
    run = Run(answered(a=[1, "", 1, 1], b=[0, 0, 0, 0]))
    model = ModelSpec.named("toys:Sulking").for_run(run).at([{}])
    found = forecasts(model, read_sessions(run), np.zeros((2, 2), int), 0)
    assert [each.value for each in found] == pytest.approx([3 * np.log(0.6), 4 * np.log(0.4)])


def test_a_cohort_gains_nothing_by_answering_in_opposite_pairs(loyal, module):
    module("pairs", OPPOSITE_PAIRS)
    sessions = read_sessions(loyal)
    model = ModelSpec.named("pairs:MODEL").for_run(loyal).at([{}])
    found = forecasts(model, sessions, np.zeros((len(sessions), 8), int), seed=0)
    assert np.mean([each.value for each in found]) <= 30 * np.log(0.5)


def test_a_stochastic_model_scores_as_a_deterministic_one_with_the_same_mean():
    """Every way in which eight simulated participants can each lean one way or the other."""
    ways = np.array([*product([0.2, 0.8], repeat=8)]).T
    found = Forecast.of(np.stack([1 - ways, ways], axis=-1), np.ones(256))
    assert np.log(ways.mean(axis=0)).mean() < np.log(0.5) - 0.02  # uncorrected
    assert found.value / 256 == pytest.approx(np.log(0.5), abs=0.001)
    assert not found.lower_bound
    rare = np.array([[[0.01, 0.99]]] + [[[0.99, 0.01]]] * 7)
    assert Forecast.of(rare, np.ones(1)).lower_bound


@pytest.mark.parametrize(
    ("env", "exists"),
    [
        ("Classic-RLWM-v0", True),
        ("Classic-HiddenFeature-v0", True),
        ("Classic-TwoStep-v0", False),
        ("Classic-CardSort-v0", False),
        ("EpisodicPolicy-DuncanShohamy-v0", False),
    ],
)
def test_there_is_a_forecast_only_where_the_questions_ignore_the_answers(env, exists):
    run = train(Job(env, "random", 1), "run", Workers(1))
    assert (not cannot_forecast(run, read_sessions(run))) == exists


def test_a_class_is_freed_as_ours_are_by_its_search_and_then_its_float_settings(loyal):
    def freed(agent):
        found = prediction._free(ModelSpec.named(agent), loyal)
        return {name: (bounds.low, bounds.high) for name, bounds in found}

    expected = {"rate": (0.1, 10), "decay": (0.005, 0.5), "bias": (0, 1)}
    assert freed("copycats:Unsure") == expected
    # It offers 0.05 to 0.8 around a default of 0.2.
    assert next(iter(freed("mlp").items())) == ("learning_rate", (0.02, 1))


@pytest.mark.parametrize("by", ["group", "participant", "hierarchical"])
def test_a_fit_forecasts_each_person_with_settings_that_never_saw_them(answered, by):
    people = {f"p{i}": [1] * 11 + [0] if i else [0] * 11 + [1] for i in range(6)}
    effort = {"rounds": 3, "draws": 16} if by == "hierarchical" else {}
    settings = {"p": (0.05, 0.95), "temperature": 1, "lapse": 0}
    report = mg.fit(
        answered(**people), {"toys:Leaning": settings}, by=by, participants=1, jobs=1, **effort
    )
    scores = report.scores.pivot(index="participant", columns="model", values="forecast")
    # The others accept 11 times in 12, so the one who does not is forecast badly.
    by_hand = 11 * np.log(1 / 12) + np.log(11 / 12)
    assert scores["toys:Leaning"]["p0"] == pytest.approx(by_hand, rel=0.35)
    assert scores["chance"].to_numpy() == pytest.approx(12 * np.log(0.5))
    table = report.table.set_index("model")["forecast"]
    assert table["toys:Leaning"] == pytest.approx(scores["toys:Leaning"].mean())
    assert np.isfinite(table[RATES]) and np.isnan(table[HABIT_ALONE])


def test_stories_that_were_the_same_for_all_cannot_be_known_by_heart(folder):
    quiet = {"participants": 8, "conditions": ["blocked"], "jobs": 1, "progress": False}
    run = mg.train("random", "EGO-Beukers-v0", **quiet)
    first = read_sessions(run)[0]
    parts = common_parts(run, [replace(first, participant=str(i)) for i in range(8)])
    assert len({part.schedule["state"][0] for part in parts}) > 2
    for part in parts:
        codes = {*zip(first.schedule["state"], part.schedule["state"], strict=True)}
        assert len(codes) == len({*part.schedule["state"]}) == 9
        assert (
            lay_out(run.paradigm(), part.schedule).info["correct_action"] == first.correct
        ).all()


def test_pictures_that_had_the_same_keys_for_all_cannot_be_known_by_heart(folder):
    run = mg.train("random", "Classic-RLWM-v0", participants=1, jobs=1, progress=False)
    first, paradigm = read_sessions(run)[0], run.paradigm()
    parts = common_parts(run, [replace(first, participant=str(i)) for i in range(30)])
    for part in parts:
        paradigm.check_recorded(paradigm.complete(part.schedule), part.actions)
        assert len({*zip(first.schedule["picture"], part.schedule["picture"], strict=True)}) == 67
        assert (part.schedule["key"] == first.schedule["key"]).all()
    places = {(p.schedule["picture"][1] - p.schedule["first_picture"][1]) % 66 for p in parts}
    assert len(places) == first.schedule["set_size"][1]
    assert len({part.schedule["first_picture"][0] for part in parts}) > 15


def test_trials_that_were_added_until_a_criterion_are_left_out():
    nine, twelve = (
        train(Job("Classic-RLWM-v0", "random", 1, options=options), f"run{i}", Workers(1))
        for i, options in enumerate([{"set_sizes": "2 3"}, {"set_sizes": "2 3", "showings": 12}])
    )
    (part,) = common_parts(nine, read_sessions(twelve))
    assert part.answered.size == 9 * (2 + 3) and len(part.schedule["picture"]) == 2 + 45


def test_the_scores_of_version_2_are_read_as_predictions(folder):
    about = {"label": "people", "trials": "0"}
    old = {"values": {"lapse": 0.1}, "scores": {"p1": -3.0}}
    write_text(prediction.result_file(folder, about, "ego"), json.dumps(old))
    write_text(prediction.result_file(folder, about), json.dumps({"chance": {"p1": -4.0}}))
    scores = prediction.read_scores(folder, about, "ego")
    assert [*scores] == [PREDICTION] and scores[PREDICTION]["scores"] == {"p1": -3.0}
    assert prediction.read_references(folder, about) == {PREDICTION: {"chance": {"p1": -4.0}}}
