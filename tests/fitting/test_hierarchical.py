import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy.special import ndtr

import mnemogym
from mnemogym.errors import AgentError, UsageError
from mnemogym.fitting import fit as fitting
from mnemogym.fitting import hierarchy
from mnemogym.fitting.method import Method
from mnemogym.fitting.models import ModelSpec
from mnemogym.fitting.replay import Draws, read_sessions, replays
from mnemogym.fitting.results import Fit
from mnemogym.report.fit import _warnings
from mnemogym.runs.run import Run
from mnemogym.runs.sweep import Range
from mnemogym.runs.workers import Workers

PLAIN = {"temperature": 1, "lapse": 0}
RULE = {"temperature": 0.25, "lapse": 0.02}
COIN = {"p": Range(0, 1)}


def fitted(run, agents, free, fixed, folder="fit", jobs=1, recovery=0, **method):
    models = [ModelSpec.named(agent).freeing(free, fixed) for agent in agents]
    method = Method("hierarchical", **{"draws": 16, "hold_out": "odd"} | method)
    workers, more = Workers(jobs, progress=False), {"participants": 1, "recovery": recovery}
    return fitting.fit([Run(run)], models, Path(folder), method, workers, **more)


@pytest.fixture
def coins(cli, folder):
    """Import people whose rates of accepting trees rise with age and interleaving."""
    rng = np.random.default_rng(0)
    people = pd.DataFrame({"participant": range(40), "age": rng.integers(20, 60, 40)})
    people["condition"] = np.repeat(["blocked", "interleaved"], 20)
    people["hand"], people["site"] = ["left", "right"] * 20, 1
    shifts = 0.8 * (people["condition"] == "interleaved") + 0.03 * (people["age"] - 40)
    people["p"] = ndtr(shifts - 0.4 + rng.normal(0, 0.4, 40))
    imported(people.assign(iq=people["age"].where(people["participant"] != 3)), rng)
    return people


def imported(people, rng, out="run"):
    rows = people.merge(pd.DataFrame({"trial": range(30)}), how="cross")
    rows = rows.assign(phase="test", context=1, leafiness=4, branchiness=1, reward_if_accepted=25)
    rows["action"] = (rng.random(len(rows)) < rows.pop("p")).astype(int)
    rows.to_csv("t.csv", index=False)
    keep = [*people.columns.drop(["participant", "condition", "p"])]
    return mnemogym.import_trials("t.csv", env="EGO-Flesch-v0", keep=keep, out=out)


def fitted_by_age(people, **more):
    run = imported(people, np.random.default_rng(0))
    agents, quick = {"toys:Leaning": PLAIN | COIN}, {"jobs": 1, "participants": 1, "draws": 16}
    more = {"covariates": "age", "hold_out": "odd", "out": "fit", "progress": False} | more
    return mnemogym.fit(run, agents, by="hierarchical", **quick, **more)


def test_spread_and_reliability_count_what_a_covariate_explains():
    people = pd.DataFrame({"participant": range(60), "condition": "blocked", "age": range(60)})
    people["p"] = ndtr((people["age"] - 30) / 25)
    report = fitted_by_age(people)
    assert report.group["spread"][0] == pytest.approx(people["p"].std(), abs=0.03)
    assert Fit("fit").searches("toys:Leaning", True)[0]["reliability"]["p"] > 0.9
    assert not [text for text in report.warnings if "differ" in text or "U-shaped" in text]


def test_a_population_that_gathers_at_both_bounds_is_named():
    people = pd.DataFrame({"participant": range(24), "condition": "blocked"})
    imported(people.assign(p=[0.01, 0.01, 0.99, 0.99, 0.4, 0.6] * 4), np.random.default_rng(0))
    said = _warnings(fitted("run", ["toys:Leaning"], COIN, PLAIN))
    assert any("p in toys:Leaning is U-shaped" in text for text in said)


@pytest.mark.parametrize(
    ("columns", "words"),
    [
        ({"participant": [0, 0, 1, 1], "age": [20, 20, 30, 30]}, "took several conditions"),
        ({"age": [20, 30, 40, 50]}, "whose condition is interleaved are odd"),
        ({"condition": "blocked", "age": ["young", "old"] * 2}, "whose age is old are odd"),
        ({"condition": "blocked", "age": [20, 30, 20, 40]}, "whose age is 30.0 are odd"),
    ],
)
def test_a_predictor_that_the_fitted_people_cannot_inform_is_refused(columns, words):
    usual = {"participant": range(4), "condition": ["blocked", "interleaved"] * 2, "p": 0.5}
    with pytest.raises(UsageError, match=words):
        fitted_by_age(pd.DataFrame(usual | columns))
    assert not Path("fit").exists()


def test_a_plain_class_gives_people_conditions_and_covariates_their_planted_values(coins, cli):
    words = "fit run --agent toys:Leaning --free p=0:1 --set lapse=0 --set temperature=1 --jobs 1"
    words += " --by hierarchical --covariate age --covariate hand --participants 2 --draws 16"
    status, printed = cli(*words.split(), "--out", "fit", "--prior", "p=0.1:0.9")
    assert status == 0 and "interleaved - blocked" in printed
    report = mnemogym.evaluate("fit")
    assert "--covariate age" in report.commands[0] and "--prior p=0.1:0.9" in report.commands[0]
    assert not [text for text in report.warnings if "converge" in text or "determine" in text]

    people = report.estimates.assign(participant=lambda rows: rows["participant"].astype(int))
    people = people.merge(coins, on=["participant", "condition"])
    rates = mnemogym.load("run").groupby("participant")["action"].mean().rename(int)
    assert people["p"].between(people["low"], people["high"]).mean() >= 0.85
    assert people["estimate"].std() < 0.95 * rates.std()  # as they are shrunk
    assert (people["estimate"] - people["p"]).std() < np.sqrt((rates * (1 - rates)).mean() / 30)
    # The effects, by least squares on the people's rates:
    columns = [coins["condition"] == "interleaved", coins["age"] / coins["age"].std(ddof=0)]
    x = np.column_stack([*columns, coins["hand"] == "right"]).astype(float)
    planted = np.linalg.lstsq(x - x.mean(axis=0), rates.sort_index())[0]
    means = rates.mean() + planted[0] * np.array([-0.5, 0.5])
    assert report.group["estimate"].tolist() == pytest.approx(means, abs=0.04)
    found = report.differences.set_index("contrast")
    assert (found["low"] > 0).tolist() == [True, True, False] and found["high"].iloc[2] > 0
    assert found["estimate"].tolist() == pytest.approx(planted, abs=0.03)

    true = coins.groupby("condition")["p"].var().mean() ** 0.5  # conditions share a covariance
    assert report.group["spread_low"].max() < true < report.group["spread_high"].min()

    scores = report.scores.query("model == 'toys:Leaning'")
    assert scores["condition"].value_counts().tolist() == [20, 20]
    assert scores["held_out"].sum() < scores["log_likelihood"].sum()
    assert len(pd.read_csv("fit/estimates.csv")) == 40 and Path("fit/differences.csv").exists()
    played = Fit("fit").played("toys:Leaning")[0].record["individuals"]
    means = pd.DataFrame(played).groupby("condition")["p"].mean()
    assert means.tolist() == pytest.approx(
        coins.groupby("condition")["p"].mean().tolist(), abs=0.06
    )
    for changed in (["--prior", "p=0.2:0.9"], [], ["--prior", "p=0.1:0.9", "--draws", "16"]):
        status, printed = cli(*words.split(), "--out", "fit", *changed)
        assert ("Nothing was left" if changed[2:] else "different fit") in printed


def test_a_reused_fit_starts_with_a_fair_sample_and_a_design_pools_its_people(coins):
    result, quick = fitted("run", ["toys:Leaning"], COIN, PLAIN), {"jobs": 1, "progress": False}
    stored = pd.DataFrame(result.played("toys:Leaning")[0].record["individuals"])
    assert stored["condition"][:20].nunique() == 1  # as they took their own sessions
    own = pd.DataFrame(result.fitted_model("toys:Leaning", "EGO-Flesch-v0").player.individuals)
    assert sorted(own["p"]) == sorted(stored["p"]) and own["condition"][:6].nunique() == 2
    assert own.query("condition == 'blocked'")["p"].tolist() != stored["p"][:20].tolist()
    run = mnemogym.train("fit", "EGO-Beukers-v0", participants=20, conditions="blocked", **quick)
    assert run.table()["p_action_1"].mean() == pytest.approx(stored["p"].mean(), abs=0.07)

    small = {"trials": 4, "segments": 1, "generations": 1, "search_participants": 2}
    mnemogym.design("random", fit="fit", participants=10, out="design", **small, **quick)
    (played,) = Path("design/confirmed").glob("*eaning*")
    rates = Run(played).table().groupby("condition")["p_action_1"].mean()
    assert len(rates) > 2 and np.ptp(rates) < 1e-6


def test_a_held_out_score_is_the_integral_over_the_population(coins):
    result = fitted("run", ["toys:Leaning"], COIN, PLAIN)
    (stored,) = result.searches("toys:Leaning", final=True)
    sd = np.sqrt(stored["covariance"][0][0] + 2 * stored["mean_covariance"][0][0])
    nodes, weights = np.polynomial.hermite_e.hermegauss(60)
    ones = mnemogym.load("run").groupby("participant")["action"].sum()
    scores = result.scores.query("model == 'toys:Leaning'").set_index("participant")["held_out"]
    assert sorted(map(int, scores.dropna().index)) == [*range(1, 40, 2)]
    errors = []
    for person in stored["people"][1::2]:
        p, k = ndtr(person["expected"][0] + sd * nodes), ones[person["participant"]]
        exact = np.log(np.average(p**k * (1 - p) ** (30 - k), weights=weights))
        errors.append(scores[person["participant"]] - exact)
    assert abs(np.mean(errors)) < 0.08 and np.std(errors) < 0.15


def test_a_stochastic_model_without_free_settings_gets_its_mixtures_likelihood(answered):
    result = fitted(answered(p0=[1, 0], p1=[1, 1, 1]), ["toys:Stubborn"], {}, PLAIN, draws=64)
    held_out = result.table.set_index("model").loc["toys:Stubborn", "held_out"]
    assert np.exp(held_out) == pytest.approx((0.8**3 + 0.2**3) / 2, rel=0.15)


def test_people_are_told_apart_by_their_model_and_an_idle_setting_is_named(simulated):
    run = simulated(participants=24, individuals=[{"rate": 0.1}, {"rate": 0.3}, {"rate": 0.6}])
    agents, free = ["toys:TRACKING", "toys:REPEATING"], {"rate": None, "idle": None}
    result = fitted(run, agents, free, RULE, hold_out="folds", rounds=8, recovery=1)
    table = result.table.set_index("model")
    assert table.loc[agents[0], "frequency"] > 0.85 and table.loc[agents[0], "exceedance"] > 0.99
    assert any(f"do not determine idle in {agents[0]}" in text for text in _warnings(result))
    assert not any(f"rate of {agents[0]}" in text for text in _warnings(result))
    group = result.group.set_index(["model", "setting"])["estimate"][agents[0]]
    scores = result.scores[result.scores["model"] == agents[0]]
    assert np.isnan([group["idle"], *scores["idle"]]).all()
    assert np.isfinite([group["rate"], *scores["rate"]]).all()
    assert result.recovery(agents[0], "rate")[1].value > 0.8
    assert result.recovered[0][2] == agents[0]


def test_a_short_fit_says_that_it_has_not_converged(simulated):
    result = fitted(simulated(), ["toys:TRACKING"], {"rate": None}, RULE, rounds=3)
    assert any("has not converged in 3 rounds, for rate" in text for text in _warnings(result))
    assert "`rounds=`" in " ".join(_warnings(result))
    result.record["design"]["rounds"] = 4  # as if it had stopped by itself
    assert "`rounds=`" not in (said := " ".join(_warnings(result))) and "`seed=`" in said
    assert "In a fold" not in said
    result.searches("toys:TRACKING", final=True)[0]["fold_r_hat"]["rate"] = 1.3
    assert any("In a fold" in text for text in _warnings(result))


def test_a_stopped_fit_resumes_and_workers_change_nothing(simulated, monkeypatch):
    run, calls = simulated(), []
    monkeypatch.setattr(hierarchy, "_MEMBERS_AT_ONCE", 1)
    monkeypatch.setattr(hierarchy, "cohort_members", lambda model: 48)

    class Noisy:
        def __init__(self, rng, p=0.5):
            self.p = p * rng.uniform(0.9, 1)

        def act(self, observation):
            return [1 - self.p, self.p]

        def learn(self, observation, action, after):
            pass

    def fit(folder, jobs=1):
        return fitted(run, [Noisy], COIN, PLAIN, folder, jobs, rounds=4, max_draws=16)

    def counting(*arguments):
        calls.append(1)
        if len(calls) == 6:
            raise KeyboardInterrupt
        return replays(*arguments)

    shared = fit("shared", jobs=2)
    monkeypatch.setattr(hierarchy, "replays", counting)
    with pytest.raises(KeyboardInterrupt):
        fit("fit")
    resumed, needed = fit("fit"), len(calls) - 1
    fit("again")
    assert len(calls) == 2 * needed + 1  # no batch was replayed twice
    for name in ("scores", "estimates", "group"):
        pd.testing.assert_frame_equal(getattr(resumed, name), getattr(shared, name))
    assert not [*Path("fit").rglob("*.rounds")]


def test_settings_that_diverge_get_no_weight(simulated):
    run = simulated(settings={"rate": 0.9})
    result = fitted(run, ["toys:EXPLODING"], {"rate": None}, RULE, rounds=6)
    assert result.estimates["high"].max() <= 0.6 and result.estimates["estimate"].min() > 0.45
    shutil.rmtree("fit")
    with pytest.raises(AgentError, match="diverge"):
        fitted(run, ["toys:EXPLODING"], {"rate": Range(0.599999, 1)}, RULE, rounds=3)


@pytest.mark.parametrize("agent", ["toys:Restless", "random"])
def test_copies_of_ragged_responding_sessions_get_what_each_would_alone(agent):
    env, short = "Classic-CardSort-v0", {"participants": 3, "jobs": 1, "progress": False}
    run = mnemogym.train("random", env, **short)
    sessions, models = read_sessions(run), [ModelSpec.named(agent).for_run(run)]
    for session, steps in zip(sessions, (20, 9, 14), strict=True):
        session.responses[steps:] = session.responses[3] = np.nan
        vars(session).update(actions=session.responses[:steps])
        del vars(session)["answered"]
    lapses = np.random.default_rng(0).random((3, 2))
    together = {i: p for i, _, p in replays(models, sessions, {"lapse": lapses}, Draws(2))}
    for i, session in enumerate(sessions):
        ((_, _, alone),) = replays(models, [session], {"lapse": lapses[i : i + 1, :1]}, Draws(1))
        np.testing.assert_array_equal(together[i][:1], alone)


def test_settings_that_exclude_each_other_spare_the_other_copies(simulated):
    run = simulated(participants=1, trials=4)
    model = ModelSpec.named("toys:EXCLUSIVE").for_run(run)
    values = {"rate": np.array([[0.3, 0.8]]), "idle": np.array([[0.3, 0.8]])}
    ((_, _, p),) = replays([model], read_sessions(run), values, Draws(2))
    assert np.isfinite(p[0]).all() and np.isnan(p[1]).all()


def test_a_bad_request_is_refused_before_any_work(coins, cli):
    for flags, words in [
        ("--by group --covariate age", "--by hierarchical"),
        ("--by group --prior p=0.2:0.4", "--by hierarchical"),
        ("--covariate ag", "Did you mean 'age'"),
        ("--covariate iq", "Participant 3 has 0 values"),
        ("--covariate trial", "has 30 values"),
        ("--covariate site", "the same site"),
        ("--prior p=0:0.5", "strictly inside"),
        ("--prior p", "two ends"),
        ("--set lapse=0 --prior lapse=0.1:0.2", "is not free"),
        ("--generations 3", "--rounds"),
        ("--rounds 1", "from 3 to 200"),
        ("--max-draws 8", "from 32"),
        ("--finding all", "one set of parameters"),
    ]:
        given = flags if "--by" in flags else f"{flags} --by hierarchical"
        status, printed = cli(*f"fit run --agent toys:Leaning --free p=0:1 --out f {given}".split())
        assert status == 2 and words in printed and not Path("f").exists(), flags
