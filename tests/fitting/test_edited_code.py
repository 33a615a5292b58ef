"""No folder reuses results of code that has changed, whatever part of it is deleted."""

import json
import shutil
from dataclasses import replace
from pathlib import Path

import pytest

import mnemogym
from mnemogym.errors import OtherWorkError
from mnemogym.studies.estimate import mean
from mnemogym.studies.finding import Finding, above
from mnemogym.studies.measures import answers

TREES, QUIET = "EGO-Flesch-v0", {"jobs": 1, "progress": False}
WHOLE = [1] * 599 + [0]  # a session of the built-in length
# It changes only late in a session, in any condition but the first.
LATE = """
    from pathlib import Path

    class Late:
        def __init__(self):
            self.steps, self.switches, self.garden = 0, 0, None
            self.late = float(Path("late.txt").read_text())

        def act(self, observation):
            p = self.late if self.steps > 450 and self.switches > 150 else 0.6
            return [1 - p, p] if self.steps < {} else [0.5, 0.5]

        def learn(self, observation, action, after):
            garden = observation["stimulus"][-1]
            self.steps, self.switches = self.steps + 1, self.switches + (garden != self.garden)
            self.garden = garden
"""


@pytest.fixture
def edit(module, monkeypatch):
    """Change the model's data file, or its code where no sample reaches."""
    monkeypatch.setattr("mnemogym.runs.verify._IMPORTED_AT", float("inf"))  # spares a process
    module("late", LATE.format(10_000))
    Path("late.txt").write_text("0.6")
    edits = {
        "code": lambda: module("late", LATE.format(20_000)),
        "data": lambda: Path("late.txt").write_text("0.7"),
    }
    return lambda what: edits[what]()


def fit(people):
    return mnemogym.fit(people, "late:Late", participants=1, out="out", shard="0/1", **QUIET)


def power(people):
    contrast = {"contrast": ("blocked", "interleaved"), "experiments": 10, "participants": 10}
    return mnemogym.power("late:Late", TREES, **contrast, out="out", shard="0/1", **QUIET)


def design(people):
    small = {"segments": 1, "generations": 1, "search_participants": 2, "participants": 10}
    return mnemogym.design(["late:Late", "random"], TREES, trials=2, **small, out="out", **QUIET)


@pytest.mark.parametrize(
    ("work", "runs", "what"),
    [
        (fit, "fitted", "code"),
        (fit, "fitted", "data"),
        (power, "pools", "data"),
        (design, "confirmed", "code"),
    ],
)
def test_deleting_the_runs_inside_brings_no_old_results_back(
    answered, edit, monkeypatch, work, runs, what
):
    monkeypatch.setattr("mnemogym.report.evaluate.evaluate", lambda folder: None)
    people = answered(a=WHOLE, b=[1, 1])
    work(people)
    shutil.rmtree(Path("out", runs))
    edit(what)
    with pytest.raises(OtherWorkError, match="has changed") as refusal:
        work(people)
    assert runs not in str(refusal.value)


def test_a_fit_of_an_earlier_release_is_vouched_for_by_its_runs_or_refused(answered, edit):
    fit(people := answered(a=WHOLE, b=[1, 1]))
    record = json.loads(Path("out/fit.json").read_text())
    del record["begun"]["late:Late"]["code"]
    Path("out/fit.json").write_text(json.dumps(record))
    edit("data")
    with pytest.raises(OtherWorkError, match=r"again gives another.*delete all of out"):
        fit(people)
    shutil.rmtree("out/fitted")
    with pytest.raises(OtherWorkError, match="does not record"):
        fit(people)


def test_power_is_not_reused_for_an_edited_measure(folder, monkeypatch):
    monkeypatch.setattr("mnemogym.report.evaluate.evaluate", lambda folder: None)
    env, scale = "EGO-Momennejad-v0", [1]
    own = Finding("own", "", "model", "", lambda t: mean(answers(t)["action"] * scale[0]), above(0))
    mnemogym.register_study(replace(own, pattern=False), env)
    same = {"finding": "own", "sizes": 5, "experiments": 10, "participants": 10, "out": "out"}
    mnemogym.power("random", env, **same, **QUIET)
    scale[0] = 2
    with pytest.raises(OtherWorkError, match="another measure"):
        mnemogym.power("random", env, **same, **QUIET)


def test_a_leaderboard_predicts_anew_when_the_agents_run_was_deleted(answered, module, monkeypatch):
    from mnemogym.leaderboard import play
    from mnemogym.leaderboard.protocol import Budget
    from mnemogym.runs.run import Run
    from mnemogym.runs.workers import Workers

    monkeypatch.setattr("mnemogym.runs.verify._IMPORTED_AT", float("inf"))
    monkeypatch.setattr(play, "store_scores", lambda folder: None)
    people, scores = Run(answered(p0=[1, 1, 1, 0], p1=[1, 1])), []
    for p in (0.75, 0.25):
        module("mine", f"import toys\nclass Mine(toys.Leaning):\n  def __init__(s): s.p = {p}")
        play.compare(["mine:Mine"], [TREES], Path("out"), Budget(1), Workers(1), [people])
        (file,) = Path("out/runs").glob("mine*/*.prediction.json")
        scores.append(json.loads(file.read_text())["scores"][0]["log_likelihood"])
        shutil.rmtree(file.parent / TREES)
    # By hand: twice the log of 0.75, and of 0.5 for a model that leans the wrong way.
    assert scores == pytest.approx([-0.575, -1.386], abs=0.02)


@pytest.mark.parametrize("what", ["code", "data"])
def test_fitted_values_are_not_given_to_edited_code(answered, edit, monkeypatch, what):
    monkeypatch.setattr("mnemogym.report.evaluate.evaluate", lambda folder: None)
    people = answered(a=WHOLE, b=[1, 1])
    mnemogym.fit(
        people, {"late:Late": {"lapse": 0, "temperature": 1}}, participants=1, out="fit", **QUIET
    )
    same = {"fit": "fit", "contrast": ("blocked", "interleaved"), "participants": 10}
    edit(what)
    with pytest.raises(OtherWorkError, match="parameters are those of the old code"):
        mnemogym.power(**same, **QUIET)
