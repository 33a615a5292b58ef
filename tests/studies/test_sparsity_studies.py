import json
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy.stats import pearsonr, spearmanr

from mnemogym.papers import sparsity
from mnemogym.papers.sparsity import readouts, regressions
from mnemogym.papers.sparsity.readouts import GRAPH, TRIADS, arms
from mnemogym.report.evaluate import evaluate
from mnemogym.runs.job import Job
from mnemogym.runs.sweep import Sweep
from mnemogym.runs.train import train
from mnemogym.runs.workers import Workers
from mnemogym.studies.estimate import Missing
from mnemogym.studies.result import judge

# It always answers left. In blocked triads C has A's code; all other codes are orthogonal.
PLANTED = """
    import numpy as np

    class Planted:
        def act(self, observation):
            return [1, 0]

        def learn(self, observation, action, after):
            pass

        def representations(self, catalogue):
            before = np.eye(len(catalogue))
            hidden = before.copy()
            hidden[[2, 5, 8]] = before[[0, 3, 6]]
            return {"hidden": hidden, "hidden_before": before, "output": 0 * before,
                    "retrieval": before}
"""


@pytest.fixture
def planted(module):
    module("planted", PLANTED)

    def play(env, **job):
        return train(Job(env, "planted:Planted", 2, **job), Path("run"), Workers(jobs=1))

    return play


def test_the_full_grids_have_the_papers_numbers_of_networks():
    sizes = {
        name: len(arm.cells()) * len(arm.job.conditions) * arm.job.participants
        for name, arm in arms(True).items()
        if name in ("triads-hybrid", "triads-pure", "graph")
    }
    assert sizes == {"triads-hybrid": 3300, "triads-pure": 3300, "graph": 2750}


def test_triad_readouts_of_planted_codes(planted):
    run = planted(TRIADS, options={"repetitions": 1})
    triads = readouts.triads(run)
    means = triads.groupby("interleaved").mean()
    assert means["ac"].tolist() == means["ac_accuracy"].tolist() == [1, 0]
    assert (triads[["ab", "bc", "foil"]] == 0).all(axis=None)
    assert triads.groupby("unit")["hybrid"].all().tolist() == [True] * 2 + [False] * 4
    # By hand, for one active unit of 18: the softmax is e / (e + 17) once, and 1 / (e + 17).
    code = means.loc[0, ["sparsity", "entropy", "treves_rolls"]]
    assert code.tolist() == pytest.approx([1, 4.1025, 17 / 18], abs=1e-3)
    cells = readouts.changes(run)
    assert (cells["change"] == (cells["template"] == 1)).all()
    assert (cells["solved"] == (cells["a_triad"] < 3)).all()
    found = {result.finding.id: result.estimate.value for result in judge(run)}
    assert found["triads-pure-blocking-integrates"] == 1
    assert found["triads-hybrid-interleaving-integrates"] == -1


def test_graph_integration_on_right_answers_and_on_all(planted):
    # On a path of five nodes, only 0 and 2 have come to share a code.
    options = {"graph": [(0, 1), (1, 2), (2, 3), (3, 4)], "repetitions": 1, "shuffle_roles": False}
    from_path = PLANTED.replace("hidden[[2, 5, 8]] = before[[0, 3, 6]]", "hidden[2] = before[0]")
    Path("planted.py").write_text(from_path.replace("\n    ", "\n"))
    run = planted(GRAPH, options=options, conditions=["blocked"])
    asked = run.answers.query("participant == 0")
    gains = (asked["role"] == 0) & (asked["partner_role"] == 2)
    row = readouts.judgments(run).query("unit == 0 and difference == 0").iloc[0]
    # The lower node is on the left: right from sources 0 and 1, and wrong from 3 and 4.
    assert row["accuracy"] == 0.5
    assert row["integration_all"] == pytest.approx(gains.sum() / 68)
    assert row["integration"] == pytest.approx(gains.sum() / 34) != 0


def test_an_agent_without_representations_gets_no_verdict_on_them(folder):
    run = train(Job(TRIADS, "random", 3), folder / "run", Workers(jobs=1))
    verdicts = {result.finding.id: result.verdict for result in evaluate(run.folder).results}
    assert verdicts.pop("triads-inference") == "fails"
    assert set(verdicts.values()) == {"not-applicable"}


def test_the_template_fit_is_spearmans_and_needs_six_cells():
    rng, units = np.random.default_rng(0), np.repeat([0, 1, 2], [18, 9, 5])
    columns = {"change": rng.normal(size=32), "template": rng.integers(-1, 2, 32)}
    cells = pd.DataFrame(columns | {"capacity": 6, "alpha": 0}, units)
    expected = [spearmanr(cells["change"][i], cells["template"][i]).statistic for i in (0, 1)]
    assert readouts.template_fit(cells)["rho"].tolist() == pytest.approx(expected)


def test_repeating_a_networks_rows_does_not_narrow_an_interval():
    x, noise = np.random.default_rng(0).normal(size=(2, 200))
    rows = pd.DataFrame({"x": x, "y": x + noise})
    once, often = (regressions.correlation(t["x"], t["y"]) for t in (rows, pd.concat([rows] * 25)))
    assert once.value == pytest.approx(pearsonr(x, x + noise).statistic)
    assert (often.error, often.n) == (pytest.approx(once.error, rel=0.01), 200)


def test_the_crossover_is_the_linear_contrast_of_a_z_scored_outcome(monkeypatch):
    rows = pd.DataFrame({"capacity": [6, 32, 256] * 8, "interleaved": [0, 1] * 12})
    rows["sparsity"] = rows.index % 5
    rows["ac"] = rows["interleaved"] * rows["capacity"].map({6: -1, 32: 0, 256: 1})
    monkeypatch.setattr(regressions, "gather", lambda *_: rows)
    fit = regressions.after_training.__wrapped__(None)
    assert fit["linear:interleaved"].value == pytest.approx(np.sqrt(2) / rows["ac"].std())
    with pytest.raises(Missing, match="no network"):
        regressions.regress(rows.query("capacity == 6"), "ac ~ interleaved + capacity")


def test_a_small_reproduction_measures_every_finding_and_draws_every_figure(cli, monkeypatch):
    def small(name, arm):
        settings = {"epochs": 11, "pretraining_epochs": 2, "penalty": 0.01}
        job = arm.job if isinstance(arm, Sweep) else arm
        settings = {**job.settings, **settings}
        job = replace(job, participants=2, settings=settings, options={"repetitions": 1})
        if not isinstance(arm, Sweep):
            return job
        if name == "triads-hybrid":  # enough must solve their triads at every width
            job = replace(job, participants=20, settings=settings | {"learning_rate": 0.05})
        alphas = {"graph": [0.1, 0.2, 0.3, 0.4, 0.8], "triads-hybrid": [0.1, 0.5, 0.8]}
        widths = [6, 32, 256] if job.env == TRIADS else [6, 64, 256]
        return replace(arm, job=job, settings={"capacity": widths, "alpha": alphas.get(name, [0])})

    shrunk = {name: small(name, arm) for name, arm in arms(False).items()}
    monkeypatch.setattr(sparsity, "PAPER", replace(sparsity.PAPER, arms=lambda full: shrunk))
    status, printed = cli("reproduce", "sparsity", "--out", "paper", "--jobs", 1)
    assert status == 0, printed
    found = {entry["id"]: entry for entry in json.loads(Path("paper/findings.json").read_text())}
    ids = [finding.id for finding in sparsity.PAPER.findings]
    assert {id.split("-")[1] for id in ids} == {f"f{number}" for number in range(1, 16)}
    assert [id for id in ids if found[id]["measured"] is None] == []
    drawn = {file.stem for file in Path("paper/figures").iterdir()}
    assert {figure.id for figure in sparsity.PAPER.figures} <= drawn
    assert {entry["figure"] for entry in found.values()} <= drawn


def test_trimming_drops_extremes_even_where_they_tie():
    cells = pd.DataFrame({"similarity": [0, 0, 0.3, 0.6, 1, 1]})
    assert regressions.without_extremes(cells)["similarity"].tolist() == [0.3, 0.6]
