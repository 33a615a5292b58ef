import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from mnemogym.fitting import search
from mnemogym.fitting.contender import Contender
from mnemogym.fitting.fit import fit
from mnemogym.fitting.parts import Design
from mnemogym.fitting.replay import Replayer
from mnemogym.fitting.search import Effort
from mnemogym.report.fit import with_fit
from mnemogym.report.report import Report
from mnemogym.runs.run import Run
from mnemogym.runs.workers import Workers

QUICK = Effort(generations=6)


def fitted(run, agents, free=("rate",), fixed=None, folder="fit", by="group", shard=None, **more):
    options = {"curriculum": "one=R60", "test_trials": 2} if not run.people else {}
    contenders = [
        Contender.named(agent, run.env, options).freeing(dict.fromkeys(free), fixed or {})
        for agent in agents
    ]
    design, workers = Design(by, draws=4, effort=QUICK), Workers(1, shard=shard)
    return fit(run, contenders, folder, design, workers, participants=1, **more)


def test_a_fit_finds_the_true_model_and_its_settings(simulated):
    run = simulated(participants=60, individuals=[{"rate": 0.5, "lapse": 0.2}])
    result = fitted(run, ["toys:REPEATING", "toys:TRACKING"])
    (values,) = result.fitted("toys:TRACKING")
    assert values == pytest.approx({"rate": 0.5, "temperature": 0.25, "lapse": 0.2}, abs=0.05)
    standings = result.standings()
    assert list(standings) == ["toys:TRACKING", "toys:REPEATING", "chance"]
    assert standings["toys:REPEATING"].behind.interval[1] < 0
    assert standings["chance"].held_out == pytest.approx(62 * np.log(0.5))
    played = Run(result.played_folder("toys:TRACKING")).record
    assert played["individuals"] == [values]
    assert "flesch-blocked-accuracy" in played["tuned_on"]


def test_a_group_is_scored_on_people_whom_its_fit_did_not_see(answered):
    run = Run(answered(a=[1] * 8 + [0] * 2, b=[1] * 3 + [0] * 7))
    result = fitted(run, ["toys:Flat"], free=(), fixed={"lapse": 0})
    assert not result.models["toys:Flat"]["logistic"]
    scores = result.scores.loc["toys:Flat"]
    # The best constant is the share of ones: b's 0.3 scores a, and a's 0.8 scores b.
    by_hand = [8 * np.log(0.3) + 2 * np.log(0.7), 3 * np.log(0.8) + 7 * np.log(0.2)]
    assert scores["held_out"].tolist() == pytest.approx(by_hand, rel=0.1)
    bic = np.log(20) - 2 * (11 * np.log(0.55) + 9 * np.log(0.45))
    assert result.standings()["toys:Flat"].bic == pytest.approx(bic, abs=0.1)


def test_a_person_is_scored_on_later_choices_than_their_fit_saw(answered):
    run = Run(answered(a=[1] * 15 + [0] * 15))
    scores = fitted(run, ["toys:Flat"], (), {"lapse": 0}, by="participant").scores.loc["toys:Flat"]
    assert scores["held_out_choices"].tolist() == [10]
    assert scores["held_out"].tolist() == pytest.approx([10 * np.log(5 / 20)], rel=0.1)
    assert scores["temperature"].tolist() == pytest.approx([1], rel=0.1)


def test_recovery_names_a_setting_that_does_nothing(simulated):
    fixed = {"temperature": 0.25, "lapse": 0.05}
    result = fitted(simulated(), ["toys:TRACKING"], ("rate", "idle"), fixed, recovery=16)
    parameters, _ = with_fit(Report(""), result).tables
    assert {row[1]: row[-2] for row in parameters.rows} == {"rate": "yes", "idle": "cannot be"}


def test_recovery_tells_models_apart(simulated):
    agents = ["toys:TRACKING", "toys:REPEATING"]
    result = fitted(simulated(), agents, (), {"temperature": 0.25, "lapse": 0.05}, recovery=3)
    _, models = with_fit(Report(""), result).tables
    assert models.rows == [["toys:TRACKING", "3", "0", "0"], ["toys:REPEATING", "0", "3", "0"]]


def test_a_stopped_search_goes_on_to_the_same_result(simulated, monkeypatch):
    run, calls, predict = simulated(), [], Replayer.predict

    def counting(self, sessions, configs, draws):
        calls.extend(configs)
        if len(calls) > limit:
            raise KeyboardInterrupt
        return predict(self, sessions, configs, draws)

    monkeypatch.setattr(Replayer, "predict", counting)
    monkeypatch.setattr(search, "SAVE_SECONDS", 0)
    limit = np.inf
    unbroken, needed = fitted(run, ["toys:TRACKING"], folder="unbroken").scores, len(calls)
    limit = needed + 15  # three trial replays, two generations of five, and part of a third
    with pytest.raises(KeyboardInterrupt):
        fitted(run, ["toys:TRACKING"])
    limit = np.inf
    calls.clear()
    pd.testing.assert_frame_equal(fitted(run, ["toys:TRACKING"]).scores, unbroken)
    assert len(calls) < needed - 5

    assert fitted(run, ["toys:TRACKING"], folder="shards", shard="1/2") is None
    pd.testing.assert_frame_equal(fitted(run, ["toys:TRACKING"], folder="shards").scores, unbroken)


def test_candidates_that_diverge_lose_without_stopping_the_search(simulated):
    result = fitted(simulated(settings={"rate": 0.9}), ["toys:EXPLODING"])
    assert 0.5 < result.fitted("toys:EXPLODING")[0]["rate"] <= 0.6


def test_a_pretrained_model_is_fitted_from_its_run(simulated):
    run = simulated("toys:TRAINED", folder="trained")
    result = fitted(run, ["trained"], free=())
    assert result.models["trained"]["has_chance"]  # which of the trained models it is
    played = Run(result.played_folder("trained"))
    assert played.weight_file(1).read_bytes() == run.weight_file(1).read_bytes()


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
    assert "<h3>Comparison</h3>" in Path("fit/report.html").read_text("utf-8")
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
        ("--agent mlp --draws 100000", "1,000"),
        ("--agent mlp --recovery 5 --recovery-size 3", "from 1 to 2"),
    ],
)
def test_a_bad_request_is_refused_before_any_work(cli, answered, flags, words):
    status, printed = cli("fit", answered(a=[1], b=[0]), "--out", "fit", *flags.split())
    assert status == 2 and words in printed
    assert not Path("fit").exists()
