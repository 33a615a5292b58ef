import json
import random
import shutil
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import mnemogym
from mnemogym.agents import agent_name, find_model
from mnemogym.agents.model import Preset
from mnemogym.errors import UsageError
from mnemogym.fitting import fit as fitting
from mnemogym.fitting import search
from mnemogym.fitting.estimator import INVALID, Estimator
from mnemogym.fitting.method import Method, held_responses
from mnemogym.fitting.models import ModelSpec, check_distinct
from mnemogym.fitting.penalty import Penalty, bounds, shortfalls
from mnemogym.fitting.replay import predict, read_sessions
from mnemogym.fitting.results import Fit
from mnemogym.report.fit import _confusion, _parameters, _warnings
from mnemogym.runs.run import Run
from mnemogym.runs.sweep import Range
from mnemogym.runs.workers import Workers
from mnemogym.studies.estimate import mean
from mnemogym.studies.finding import Finding, above, within
from mnemogym.studies.measures import answers

PLAIN = {"temperature": 1, "lapse": 0}
NEWTON = {"newton_steps": 8, "generations": 0}
QUICK = {"participants": 1, "jobs": 1, "progress": False}


def fitted(
    runs, agents, free=(("rate", None),), fixed=None, folder="fit", method=None, shard=None, **more
):
    """Fit without drawing a report."""
    models = [ModelSpec.named(agent).freeing(dict(free), fixed) for agent in agents]
    runs = [Run(run) for run in (runs if isinstance(runs, list) else [runs])]
    method, workers = Method(draws=4, **method or {}), Workers(1, shard=shard, progress=False)
    return fitting.fit(runs, models, Path(folder), method, workers, participants=1, **more)


def scores_of(result, model):
    return result.scores[result.scores["model"] == model].set_index("participant")


def test_a_fit_finds_the_true_model_and_its_settings(simulated):
    run = simulated(participants=60, individuals=[{"rate": 0.5, "lapse": 0.2}])
    result = fitted(run, ["toys:REPEATING", "toys:TRACKING"])
    (values,) = result.fitted("toys:TRACKING")
    assert values == pytest.approx({"rate": 0.5, "temperature": 0.25, "lapse": 0.2}, abs=0.05)
    table = result.table.set_index("model")
    assert list(table.index) == ["toys:TRACKING", "toys:REPEATING", "chance"]
    assert table.loc["toys:REPEATING", "behind_high"] < 0
    assert table.loc["chance", "held_out"] == pytest.approx(62 * np.log(0.5))
    (played,) = result.played("toys:TRACKING")
    assert played.record["individuals"] == [values]
    assert "flesch-blocked-accuracy" in played.record["tuned_on"]


def test_a_group_is_scored_on_people_whom_its_fit_did_not_see(answered):
    run = answered(a=[1] * 8 + [0] * 2, b=[1] * 3 + [0] * 7)
    result = fitted(run, ["toys:Flat"], {}, {"lapse": 0})
    assert not result.models["toys:Flat"]["logistic"]
    # The best constant is the share of ones: b's 0.3 scores a, and a's 0.8 scores b.
    by_hand = [8 * np.log(0.3) + 2 * np.log(0.7), 3 * np.log(0.8) + 7 * np.log(0.2)]
    assert scores_of(result, "toys:Flat")["held_out"].tolist() == pytest.approx(by_hand, rel=0.1)
    bic = np.log(20) - 2 * (11 * np.log(0.55) + 9 * np.log(0.45))
    assert result.compare("run")["toys:Flat"].bic == pytest.approx(bic, abs=0.1)


def test_a_person_is_scored_on_choices_from_all_over_the_session_that_their_fit_did_not_see(
    answered,
):
    run, method = answered(a=(actions := [1] * 21 + [0] * 9)), {"by": "participant"}
    scores = scores_of(fitted(run, ["toys:Flat"], {}, {"lapse": 0}, method=method), "toys:Flat")
    assert scores["held_out_choices"].tolist() == [10]
    # Whichever one of each three is held out, 7 of them are ones, as are 14 of the other 20.
    by_hand = 7 * np.log(0.7) + 3 * np.log(0.3)
    assert scores["held_out"].tolist() == pytest.approx([by_hand], rel=0.02)
    assert scores["temperature"].tolist() == pytest.approx([3 / 7], rel=0.1)
    (session,) = read_sessions(Run(run))
    held = held_responses(session, Method())
    assert len(set(np.flatnonzero(held) % 3)) == 3  # so that it follows no rhythm of a design
    assert session.without(held).actions.tolist() == actions
    assert not np.isin(np.flatnonzero(held), session.without(held).answered).any()


def test_fitted_people_are_played_in_their_own_conditions(folder):
    lines = ["participant,condition,trial,phase,context,leafiness,branchiness,"]
    lines[0] += "reward_if_accepted,action"
    for person, ones in enumerate([9, 9, 2, 2]):
        condition = "blocked" if person < 2 else "interleaved"
        lines += [f"{person},{condition},{t},test,1,4,1,25,{int(t < ones)}" for t in range(10)]
    Path("t.csv").write_text("\n".join(lines))
    run = mnemogym.import_trials("t.csv", env="EGO-Flesch-v0", out="run")
    free, method = {"p": Range(0, 1)}, {"by": "participant"}
    result = fitted(run, ["toys:Leaning"], free, PLAIN, method=method)  # and plays one of each
    played = result.played("toys:Leaning")[0].table().groupby("condition")["p_action_1"].mean()
    assert played.to_dict() == pytest.approx({"blocked": 0.9, "interleaved": 0.2}, abs=0.05)
    conditions = scores_of(result, "toys:Leaning")["condition"]
    assert conditions.tolist() == ["blocked"] * 2 + ["interleaved"] * 2


@pytest.mark.parametrize("by", ["group", "participant"])
def test_a_setting_that_does_nothing_is_given_no_number(simulated, by):
    run, free = simulated(participants=2, trials=300), {"rate": None, "idle": None}
    result = fitted(run, ["toys:TRACKING"], free, {"lapse": 0.01}, method={"by": by})
    values = result.parameters.set_index("setting")["value"]
    assert values.isna().to_dict() == {"rate": False, "idle": True, "temperature": False}
    assert scores_of(result, "toys:TRACKING")["idle"].isna().all()
    assert _parameters(result).rows[1][3] == "not determined"
    assert any("do not determine idle" in text for text in _warnings(result))


def test_a_model_whose_draws_seldom_differ_is_not_scored_as_deterministic(answered):
    run = answered(**{f"p{i}": [1] * 30 for i in range(12)})
    model = ModelSpec.named("toys:Seldom").freeing({}, PLAIN)
    estimator = Estimator(model, [model.for_run(Run(run))], Method(), Penalty())
    assert all(estimator.examine([each])["has_chance"] for each in read_sessions(Run(run)))
    scores = scores_of(
        fitted(run, ["toys:Seldom"], {}, PLAIN, method={"max_draws": 512}), model.name
    )
    exact = np.log(0.1 * 0.97**30 + 0.9 * 0.5**30)
    assert (scores["held_out"] - exact).abs().max() < 1.2 and (scores["held_out_error"] > 0).all()


def test_a_model_that_is_stochastic_only_in_some_sessions_gets_its_draws_there(answered):
    run = answered(long=[0] * 9, short=[1] * 5)
    result = fitted(run, ["toys:Provoked", "toys:Leaning"], {}, PLAIN)
    assert not any(about["has_chance"] for about in result.models.values())
    scores = scores_of(result, "toys:Provoked")
    assert scores.loc["long", "held_out_error"] == 0 < scores.loc["short", "held_out_error"]
    assert scores.loc["short", "held_out"] == pytest.approx(np.log((0.8**4 + 0.2**4) / 4), abs=0.5)


@pytest.mark.parametrize(
    ("take", "stochastic"),
    [
        (lambda rng: None, False),
        (lambda rng: rng.integers(2**63), True),  # as for PyTorch's seed
        (lambda rng: rng.spawn(1), True),
        (lambda rng: np.random.rand(), True),  # noqa: NPY002
        (lambda rng: random.random(), True),
    ],
)
def test_a_model_is_stochastic_if_it_takes_a_random_number(answered, take, stochastic):
    class Taking:
        def __init__(self, rng):
            take(rng)

        def act(self, observation):
            return [0.5, 0.5]

        def learn(self, observation, action, after):
            pass

    run, model = Run(answered(a=[1])), ModelSpec.named(Taking)
    estimator = Estimator(model, [model.for_run(run)], Method(), Penalty())
    assert estimator.examine(read_sessions(run))["has_chance"] == stochastic


def test_freeing_the_setting_that_defines_a_preset_is_refused(folder):
    run = mnemogym.train("two-step", "Classic-TwoStep-v0", participants=2, jobs=1)
    agents, out = ["two-step", "two-step@model-free"], folder / "fit"
    with pytest.raises(UsageError, match=r"differ only in planning_weight.*AGENT\.planning_w"):
        mnemogym.fit(run, agents, free={"planning_weight": None}, out=out, **QUICK)
    assert not out.exists()
    report = mnemogym.fit(run, agents, free={"two-step.planning_weight": None}, **QUICK)
    models = Fit(report.folder).models
    assert ["planning_weight" in models[name]["free"] for name in agents] == [True, False]


def test_models_are_distinct_by_their_encoding_and_not_by_earlier_values_of_what_is_free():
    run = mnemogym.train("random", "EGO-Flesch-v0", conditions="blocked", participants=1, jobs=1)
    presets = {"a": Preset("ours"), "b": Preset("ours", options={"observation": "blobs"})}
    agent = replace(find_model("random"), presets={"EGO-Flesch-v0": presets})
    name = agent_name(agent)
    check_distinct([ModelSpec.named(f"{name}@{each}").freeing({}) for each in presets], [run])
    refitted = [ModelSpec.named("random").at([{"lapse": x}]).freeing({}) for x in (0.1, 0.2)]
    with pytest.raises(UsageError, match="the same model"):
        check_distinct(refitted, [run])


def test_a_lower_bound_is_flagged_and_decides_no_comparison(answered):
    run = answered(**{f"p{i}": [1] * 20 for i in range(4)})
    agents = ["toys:Rare", "toys:Leaning", "random"]
    report = mnemogym.fit(run, agents, settings=PLAIN, max_draws=64, **QUICK)
    flags = report.scores.groupby("model")["lower_bound"].mean()
    assert flags[flags > 0].to_dict() == {"toys:Rare": 1}
    row = report.table.set_index("model").loc["toys:Rare"]
    assert row["lower_bound"] and row[["behind_high", "best_for", "exceedance"]].isna().all()
    assert "lower bounds, which decide no comparison. Of the others, toys:Lean" in report.headline
    assert any("toys:Rare are lower bounds for 4 of 4 held-out" in text for text in report.warnings)


def test_a_few_lower_bounds_leave_only_those_people_out(answered):
    run = answered(odd=[1] * 20, **{f"p{i}": [0] * 5 for i in range(20)})
    result = fitted(run, ["toys:Rare", "toys:Leaning"], {}, PLAIN)
    assert scores_of(result, "toys:Rare")["lower_bound"].sum() == 1
    scores = result.compare("run")
    assert scores["toys:Leaning"].behind.n == scores["toys:Rare"].best_for == 20
    assert scores["toys:Rare"].exceedance > 0.99 > scores["toys:Rare"].frequency > 0.9


def test_a_fitted_persons_lower_bound_leaves_the_held_out_comparison_alone(answered):
    run = answered(p0=[1] * 20, p1=[0] * 5, p2=[0] * 5, p3=[0] * 5)
    agents = ["toys:Rare", "toys:Leaning"]
    report = mnemogym.fit(run, agents, settings=PLAIN, hold_out="odd", max_draws=32, **QUICK)
    flags = report.scores[["lower_bound", "fitted_lower_bound"]].sum()
    assert flags.tolist() == [0, 1] and report.headline.startswith("toys:Rare predicts")
    row = report.table.set_index("model").loc["toys:Rare"]
    assert row["best_for"] == 2 and pd.isna(row["bic_behind"]) and not row["lower_bound"]
    assert any("lower bounds for 1 of 2 fitted" in text for text in report.warnings)


@pytest.mark.parametrize(("ones", "left_open"), [(20, True), (37, False)])
def test_settings_that_trade_off_are_open_unless_their_bounds_pin_them(answered, ones, left_open):
    run = answered(**{f"p{i}": [1] * ones + [0] * (40 - ones) for i in range(6)})
    free = dict.fromkeys("ab", Range(0, 1))
    result = fitted(run, ["toys:Averaging"], free, PLAIN, method={"hold_out": "odd"})
    assert result.parameters["value"].isna().tolist() == [left_open] * 2


def test_a_class_without_a_temperature_is_fitted_and_played_with_one(answered):
    run = answered(a=[1] * 9 + [0], b=[1] * 9 + [0])
    result = fitted(run, ["toys:Leaning"], {}, {"lapse": 0})
    expected = np.log(0.6 / 0.4) / np.log(0.9 / 0.1)
    assert result.fitted("toys:Leaning") == [pytest.approx({"temperature": expected}, rel=0.01)]
    assert result.played("toys:Leaning")[0].table()["p_action_1"][0] == pytest.approx(0.9, abs=0.01)


def test_one_set_of_parameters_serves_two_paradigms_and_predicts_the_odd(answered, stored):
    trees = answered(p0=[1] * 9 + [0], p1=[0] * 10, p2=[1] * 9 + [0])
    other = answered("other", p0=[0, 1], p1=[0, 0])
    free, method = {"p": Range(0.01, 0.99)}, {"hold_out": "odd", "start": "neutral"}
    result = fitted(
        [trees, "people"], ["toys:Leaning"], free, PLAIN, "joint", method, left_out=[Run(other)]
    )
    # Each run counts as its average even-numbered person.
    even = mnemogym.load("people").query("asked and participant in ['0', '2']")["action"]
    p = result.fitted("toys:Leaning")[0]["p"]
    assert p == pytest.approx((9 + even.sum() / 2) / (10 + len(even) / 2), abs=0.04)
    scores = scores_of(result, "toys:Leaning").groupby("run")["held_out"]
    assert scores.count().to_dict() == {"run": 1, "people": 2, "other": 2}
    assert scores.sum()["run"] == pytest.approx(10 * np.log(1 - p))
    assert scores.sum()["other"] == pytest.approx(np.log(p) + 3 * np.log(1 - p))
    envs = [Run(each).env for each in (trees, "people", other)]  # each has a design of its own
    assert [run.env for run in result.played("toys:Leaning")] == envs


@pytest.mark.parametrize("how", [{}, NEWTON])
def test_a_finding_without_trials_pulls_the_fit_and_is_marked_as_tuned(answered, monkeypatch, how):
    monkeypatch.setattr("mnemogym.studies._REGISTERED", [])
    shy = Finding(
        "shy", "", "people", "", lambda run: mean(answers(run)["p_action_1"]), within(0.1, of=0.3)
    )
    mnemogym.register_study(replace(shy, pattern=False), "EGO-Momennejad-v0")
    run, agents = answered(p0=[1, 1, 1, 0], p1=[1, 0]), {"toys:Leaning": {"p": (0, 1), **PLAIN}}
    common = QUICK | how | {"hold_out": "odd", "penalty_participants": 2, "participants": 2}
    for leave_out, p, verdict in (((), 0.375, "holds"), ("EGO-Momennejad-v0", 0.75, "fails")):
        report = mnemogym.fit(run, agents, findings="shy", leave_out=leave_out, **common)
        assert report.parameters["value"].tolist() == pytest.approx([p], abs=0.04)
        marked = {r.finding.id: r for r in report.results if r.env == "EGO-Momennejad-v0"}
        assert marked["shy"].verdict == verdict
        assert [name for name, r in marked.items() if r.fitted] == ([] if leave_out else ["shy"])


def test_newton_steps_alone_find_the_true_settings_and_resume(simulated, monkeypatch):
    run = simulated(participants=60, individuals=[{"rate": 0.5, "lapse": 0.2}])
    monkeypatch.setattr("mnemogym.fitting.estimator._TOO_MANY_TO_SURVEY", 1)
    monkeypatch.setattr(search, "SAVE_SECONDS", 0)
    method, free = NEWTON | {"hold_out": "odd", "start": "neutral"}, {"rate": Range(0.4, 1)}
    slopes, steps = Estimator._slopes, []

    def stopping(self, sessions, workers, point, step):
        steps.append(step)
        if steps == [0, 1]:
            raise KeyboardInterrupt
        return slopes(self, sessions, workers, point, step)

    monkeypatch.setattr(Estimator, "_slopes", stopping)
    with pytest.raises(KeyboardInterrupt):
        fitted(run, ["toys:TRACKING"], free, method=method)
    method = {key: value for key, value in method.items() if key not in NEWTON}  # the folder's
    (values,) = fitted(run, ["toys:TRACKING"], free, method=method).fitted("toys:TRACKING")
    assert values == pytest.approx({"rate": 0.5, "temperature": 0.25, "lapse": 0.2}, abs=0.07)
    assert steps[:3] == [0, 1, 1]


def leaning(answered, monkeypatch, agent="toys:Leaning", **responses):
    """Return a search over p, with a finding whose estimate is p itself, and its sessions."""
    monkeypatch.setattr("mnemogym.studies._REGISTERED", [])
    rate = Finding("p", "", "people", "", lambda run: mean(answers(run)["p_action_1"]), above(0))
    mnemogym.register_study(replace(rate, pattern=False), "EGO-Momennejad-v0")
    run, model = Run(answered(**responses)), ModelSpec.named(agent)
    model, penalty = model.freeing({"p": Range(0, 1)}, PLAIN), Penalty.of(["p"], participants=2)
    return Estimator(model, [model.for_run(run)], Method(), penalty), read_sessions(run)


@pytest.mark.parametrize(("step", "nudged"), [(0, 0.52), (1, 0.48)])
def test_the_slopes_of_a_newton_step_by_hand(answered, monkeypatch, step, nudged):
    estimator, sessions = leaning(answered, monkeypatch, a=[1, 1, 1, 0], b=[0, 0])
    one, zero = np.log([nudged / 0.5, (1 - nudged) / 0.5]) / (nudged - 0.5)
    people = np.array([3 * one + zero, 2 * zero])
    gradient, curvature, jacobian = estimator._slopes(sessions, None, np.array([0.5]), step)
    np.testing.assert_allclose(gradient, [people.mean()])
    np.testing.assert_allclose(curvature, [[(people**2).mean()]])
    np.testing.assert_allclose(jacobian, [[1]], atol=1e-5)


class Fragile:
    """Diverges above p = 0.4, and only on revaluation."""

    def __init__(self, task, p=0.5):
        self.p = np.nan if p > 0.4 and task.goal == "earn" else p

    def act(self, observation):
        return [1 - self.p, self.p]

    def learn(self, observation, action, after):
        pass


def test_a_candidate_that_diverges_in_the_penalty_spares_the_others(answered, monkeypatch):
    estimator, sessions = leaning(answered, monkeypatch, Fragile, a=[1, 0])
    scores = [outcome[0] for outcome in estimator.score(sessions, np.array([[0.9], [0.25]]))]
    assert scores == pytest.approx([INVALID, np.log(0.25 * 0.75)])

    monkeypatch.setattr("mnemogym.fitting.estimator._TOO_MANY_TO_SURVEY", 1)
    estimator = replace(estimator, method=Method(**NEWTON))  # which starts at 0.5
    assert 0.3 < estimator.search(sessions, "all", Path("journal"))[0]["p"] <= 0.4


def test_candidates_that_are_simulated_together_get_what_each_would_alone():
    penalty = Penalty.of(["EGO-Momennejad-v0", "triads-pure-blocking-integrates"], participants=3)
    model = ModelSpec.named("episodic-schema")
    candidates = [{"gain": 1.0, "lapse": 0.3}, {"onward": 0.4, "temperature": 2.0}, {}]
    alone = [penalty.measure(model, [own], 5)[0] for own in candidates]
    assert len({tuple(own) for own in alone}) == 3
    np.testing.assert_allclose(penalty.measure(model, candidates, 5), alone)


def test_a_finding_costs_nothing_from_a_margin_inside_its_rule():
    finding = Finding("x", "", "people", "", len, above(0.1), published=0.3, published_error=0.02)
    assert shortfalls(np.array([0.5, 0.12, 0.1, 0.04]), *bounds(finding)) == pytest.approx(
        [0, 0, 1, 4]
    )


def test_all_findings_are_those_about_people_on_the_default_designs():
    penalty = Penalty.of(["all"], ["EGO-Beukers-v0", "flesch-blocked-accuracy"])
    ids = {finding.id for each in penalty.experiments for finding in each.findings}
    assert "flesch-interleaved-accuracy" in ids and "flesch-blocked-accuracy" not in ids
    assert not any(name.startswith(("beukers", "flesch-1b")) for name in ids)
    (named,) = Penalty.of(["flesch-1b-blocked-accuracy"]).experiments
    assert named.options == {"rules": "diagonal"}


def test_recovery_names_a_setting_that_does_nothing(simulated):
    fixed, free = {"temperature": 0.25, "lapse": 0.05}, {"rate": None, "idle": None}
    run = simulated(trials=200, individuals=[{"rate": rate} for rate in (0.05, 0.1, 0.3)])
    result = fitted(run, ["toys:TRACKING"], free, fixed, recovery=16, recovery_size=2)
    # The truths lie where the participants do: skewed, and some far below the group's value.
    true = result.recovery("toys:TRACKING", "rate")[0][:, 0]
    assert true.min() < 0.06 and 0.05 < np.median(true) < 0.2
    assert {row[1]: row[-2] for row in _parameters(result).rows} == {
        "rate": "yes",
        "idle": "cannot be",
    }


def test_recovery_tells_models_apart(simulated):
    agents = ["toys:TRACKING", "toys:REPEATING"]
    result = fitted(simulated(), agents, {}, {"temperature": 0.25, "lapse": 0.05}, recovery=3)
    assert _confusion(result).rows == [[agents[0], "3", "0", "0"], [agents[1], "0", "3", "0"]]


def test_a_stopped_search_goes_on_to_the_same_result(simulated, monkeypatch):
    run, calls = simulated(), []

    def counting(models, sessions, candidates, draws):
        calls.extend(candidates)
        if len(calls) > limit:
            raise KeyboardInterrupt
        return predict(models, sessions, candidates, draws)

    for module in ("estimator", "likelihood"):
        monkeypatch.setattr(f"mnemogym.fitting.{module}.predict", counting)
    monkeypatch.setattr(search, "SAVE_SECONDS", 0)
    limit = np.inf
    unbroken, needed = fitted(run, ["toys:TRACKING"], folder="unbroken").scores, len(calls)
    limit = needed + 18  # three trial replays, nine to look around, a generation, and part of one
    with pytest.raises(KeyboardInterrupt):
        fitted(run, ["toys:TRACKING"])
    limit = np.inf
    calls.clear()
    pd.testing.assert_frame_equal(fitted(run, ["toys:TRACKING"]).scores, unbroken)
    assert len(calls) <= needed - 13

    assert fitted(run, ["toys:TRACKING"], folder="shards", shard="1/2") is None
    pd.testing.assert_frame_equal(fitted(run, ["toys:TRACKING"], folder="shards").scores, unbroken)

    limit = len(calls) + 8  # a stopped extension leaves the finished fit as it was
    with pytest.raises(KeyboardInterrupt):
        fitted(run, ["toys:TRACKING", "toys:REPEATING"])
    pd.testing.assert_frame_equal(Fit("fit").scores, unbroken)


def test_results_of_other_behaviour_are_never_reused(answered):
    class Local:
        power = 1

        def __init__(self, rate=0.0):
            self.p = 0.5 + 0.4 * rate**self.power  # the default hides the change

        def act(self, observation):
            return [1 - self.p, self.p]

        def learn(self, observation, action, after):
            pass

    run, free = answered(a=[1, 1, 0], b=[0, 1, 1]), {"rate": Range(0, 1)}
    assert fitted(run, [Local], free, PLAIN, shard="0/2") is None
    Local.power = 2
    with pytest.raises(UsageError, match="no longer behaves"):
        fitted(run, [Local], free, PLAIN)


def test_workers_share_a_generation_of_a_local_class_with_the_same_result(stored, monkeypatch):
    class Local:
        def __init__(self, rng, p=0.5):
            self.p = p * rng.uniform(0.9, 1)

        def act(self, observation):
            return [1 - self.p, self.p]

        def learn(self, observation, action, after):
            pass

    monkeypatch.setattr("mnemogym.fitting.estimator._STEPS_AT_ONCE", 2_000)
    models = [ModelSpec.named(Local).freeing({"p": Range(0, 1)}, PLAIN)]
    method = Method(hold_out="odd", generations=2)
    alone, shared = (
        fitting.fit([Run("people")], models, Path(f"{jobs}"), method, Workers(jobs), participants=1)
        for jobs in (1, 2)
    )
    pd.testing.assert_frame_equal(alone.scores, shared.scores)


def test_candidates_that_diverge_lose_without_stopping_the_search(simulated):
    result = fitted(simulated(settings={"rate": 0.9}), ["toys:EXPLODING"])
    assert 0.5 < result.fitted("toys:EXPLODING")[0]["rate"] <= 0.6


def test_a_pretrained_model_is_fitted_from_its_run(simulated):
    run = simulated("toys:TRAINED", folder="trained")
    result = fitted(run, ["trained"], {})
    assert result.models["trained"]["has_chance"]  # which of the trained models it is
    (played,) = result.played("trained")
    assert played.weight_file(1).read_bytes() == run.weight_file(1).read_bytes()


def test_a_run_whose_preset_chose_its_experiment_is_fitted_on_that_one(folder):
    run = mnemogym.train("successor", "EGO-Momennejad-v0", preset="experiment-2", **QUICK)
    (played,) = fitted(run, ["model-free"], {}).played("model-free")
    assert played.options == run.options != mnemogym.train("model-free", run.env, **QUICK).options


def test_a_stored_fit_opens_with_its_numbers_and_gains_a_model(cli, stored):
    before = pd.read_csv("fit/participants.csv")
    shutil.copytree("fit", "unfinished", ignore=shutil.ignore_patterns("fitted"))
    mnemogym.evaluate("fit")
    pd.testing.assert_frame_equal(pd.read_csv("fit/participants.csv")[before.columns], before)
    words = "fit people --agent successor --free successor.learning_rate --participants 2 --jobs 1"
    assert "does not record" in cli(*words.split(), "--out", "unfinished")[1]
    assert cli(*words.split(), "--agent", "random", "--out", "fit")[0] == 0
    after = pd.read_csv("fit/participants.csv")
    pd.testing.assert_frame_equal(after[before.columns].head(4), before.head(4), check_dtype=False)
    assert "random" in set(after["model"])


def test_a_held_out_search_that_was_still_improving_is_named(stored):
    assert not _warnings(Fit(Path("fit")))
    file = Path("fit/models/successor/fold-0.json")
    file.write_text(json.dumps(json.loads(file.read_text()) | {"late_gain": 100}))
    (warning,) = _warnings(Fit(Path("fit")))
    assert "1 of 3 searches for successor" in warning


def test_a_person_who_answered_nothing_is_named_and_left_out(stored):
    (file,) = Path("people/trials").iterdir()
    rows = pd.read_parquet(file)
    asleep = rows["participant"] == "3"
    rows.assign(action=rows["action"].mask(asleep), correct=rows["correct"].mask(asleep, 0)).assign(
        participant=rows["participant"].mask(asleep, "asleep")
    ).to_parquet(file)
    report = mnemogym.fit("people", "random", **QUICK)
    assert set(report.scores["participant"]) == {"0", "1", "2"}
    assert any("answered nothing" in text and "asleep" in text for text in report.warnings)


def test_the_command_writes_a_report_in_which_labels_stay_text(cli, answered, snapshot):
    run = answered(**{"=cmd": [1, 1, 0], "<b>": [0, 1, 1]})
    words = [
        "fit",
        run,
        "--out",
        "fit",
        "--agent",
        "toys:TRACKING",
        "--participants",
        2,
        "--jobs",
        1,
    ]
    status, printed = cli(*words)
    assert status == 0 and "chance" in printed and "untested" in printed
    assert ",'=cmd," in Path("fit/participants.csv").read_text()
    page = Path("fit/report.html").read_text("utf-8")
    assert page.index(">Comparison<") < page.index(">Parameters<") < page.index("<img")
    assert "Nothing was left" not in printed and "Nothing was left" in cli(*words)[1]
    verdicts = json.loads(Path("fit/findings.json").read_text())
    assert {each["agent"] for each in verdicts} == {"people", "toys:TRACKING"}

    before = snapshot()
    for more, reason in [(["--seed", 1], "seed is 0"), (["--free", "rate"], "different fit")]:
        status, printed = cli(*words, *more)
        assert status == 2 and reason in printed
    assert snapshot() == before


@pytest.mark.parametrize(
    ("flags", "words"),
    [
        ("", "--agent"),
        ("--agent hybrid", "EGO-Momennejad-v0"),
        ("--agent toys:TRAINED", "mnemogym train"),
        ("--agent mlp,mlp", "different models"),
        ("--agent mlp --free learning_rat", "Did you mean 'learning_rate'"),
        ("--agent mlp --free ego.learning_rate", "Unknown agent"),
        ("--agent mlp --free hidden_size=1:9", "not continuous"),
        ("--agent mlp --free learning_rate=0:2", "at most 1"),
        ("--agent mlp --free learning_rate=0:1:log", "above 0"),
        ("--agent mlp --free learning_rate=0,5", "LOW:HIGH"),
        ("--agent mlp --free lapse --set lapse=0", "both free and set"),
        ("--agent mlp --set lapse=2", "from 0 to 1"),
        ("--agent ego --free gate_bias", "no natural bounds"),
        ("--agent mlp --folds 3", "--by participant"),
        ("--agent mlp --finding flesch-blocked", "Did you mean"),
        ("--agent mlp --finding all --by participant", "one set of parameters"),
        ("--agent mlp --finding all", "EGO-Flesch-v0"),
        ("--agent mlp --leave-out EGO-Flesch-v0", "no run to fit"),
        ("--agent mlp --leave-out no/run", "holds no run"),
        ("--agent mlp --step 2", "--step"),
        ("--agent mlp --generations 0", "--newton-steps"),
        ("--agent mlp --draws 100000", "1,000"),
        ("--agent mlp --recovery 5 --recovery-size 3", "from 1 to 2"),
    ],
)
def test_a_bad_request_is_refused_before_any_work(cli, answered, flags, words):
    status, printed = cli("fit", answered(a=[1], b=[0]), "--out", "fit", *flags.split())
    assert status == 2 and words in printed
    assert not Path("fit").exists()


def test_a_fit_to_a_hand_made_schedule_plays_its_models_on_that_schedule(folder):
    short = mnemogym.schedule("EGO-Flesch-v0", conditions="blocked").iloc[390:410]
    run = mnemogym.train(
        "random", "EGO-Flesch-v0", schedule={"mine": short}, participants=2, jobs=1
    )
    (played,) = fitted(run, ["toys:Leaning"], {}).played("toys:Leaning")
    assert played.conditions == ["mine"] and played.record["schedule"]
    assert played.table()["leafiness"].tolist() == short["leafiness"].tolist()
    assert Fit("fit").fitted_model(next(iter(Fit("fit").models)), run.env)  # which replays that run


def test_a_fit_that_holds_somebody_who_has_left_says_so(answered):
    fitted(run := answered(a=[1], b=[0], c=[1]), ["toys:Leaning"], {})
    shutil.rmtree(run)
    answered(a=[1], b=[1], c=[1])
    with pytest.raises(UsageError, match="have changed since the fit"):
        mnemogym.evaluate("fit")
    shutil.rmtree(run)
    answered(a=[1], c=[1])
    for again in (lambda: mnemogym.evaluate("fit"), lambda: fitted(run, ["toys:Leaning"], {})):
        with pytest.raises(
            UsageError, match=r"no longer in.*withdraw.*delete fit, which still.*keep_labels"
        ):
            again()


@pytest.mark.parametrize(("steps", "played_steps"), [((20, 30), 20), ((20, 600), 600)])
def test_imported_people_have_their_own_design_unless_one_took_the_usual(
    answered, steps, played_steps
):
    result = fitted(answered(a=[1] * steps[0], b=[0] * steps[1]), ["toys:Leaning"], {})
    (played,) = result.played("toys:Leaning")
    assert len(played.table(condition="blocked")) == played_steps
    assert not any("built-in" in text for text in _warnings(result))
    del result.models["toys:Leaning"]["code"]  # as release 0.2.0 stored it
    assert any("built-in" in text for text in _warnings(result)) == (played_steps == 20)
