from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

from mnemogym.papers.winn import PAPER
from mnemogym.runs import simulate
from mnemogym.runs.job import Job
from mnemogym.runs.train import train
from mnemogym.runs.workers import Workers
from mnemogym.studies import wcst as measures
from mnemogym.studies.estimate import Missing
from mnemogym.studies.result import judge
from mnemogym.studies.wcst import STUDY

OPTIONS = {"sequences": 2, "rules_per_factor": 1, "block_trials": 12, "validation_trials": 4}
JOB = Job("WiNN-WCST-v0", "winn", 2, settings={"max_inner_steps": 3}, options=OPTIONS)


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    return train(JOB, tmp_path_factory.mktemp("wcst") / "run", Workers(jobs=1))


def session(run):
    return run.table().query("probe < 0").reset_index(drop=True)


@pytest.mark.parametrize(
    ("answers", "expected"),
    [([1] * 30, 10), ([1] * 9 + [0] + [1] * 15, 20), ([1, 0] * 20, 40), ([1] * 4, 4)],
)
def test_trials_to_criterion(answers, expected):
    assert measures.trials_to_criterion(pd.Series(answers)) == expected


def test_relations_by_hand():
    a, b, c = np.array([[1, 1, -1, -1], [1, -1, 1, -1], [1, -1, -1, 1]])  # uncorrelated
    tests = [
        ("seen", [2, -1, -1, -1], a),
        ("seen", [-1, 3, -1, -1], b),
        ("seen", [-1, -1, 5, -1], c),
        ("seen", [-1, -1, -1, 3], -a),  # shape 3 is no hue
        ("unseen", [3, -1, -1, -1], 3 * a - 4 * b),
        ("compositional", [2, 3, -1, -1], 3 * a + 4 * b),
    ]
    kinds, rules, contexts = map(np.array, zip(*tests, strict=True))
    assert measures.relations(rules, kinds, contexts) == pytest.approx(
        {"same factor": 0.6, "same hue": -0.8, "neither": 0, "its parts": 0.7, "other rules": -0.3}
    )


def test_measures_agree_with_the_table(run):
    table = run.table()

    def mean(query):
        return table.query(query).groupby("participant")["correct"].mean().to_numpy()

    expected = mean("phase == 'validation' and after_trial > 48")
    assert measures.validation(run).to_numpy() == pytest.approx(expected)
    first, final = (
        mean(f"phase == 'inference' and rule_kind == 'unseen' and after_trial == {t}")
        for t in (48, 96)
    )
    assert measures.context_only(run, "unseen").to_numpy() == pytest.approx(final)
    assert measures.context_only_gain(run, "unseen").to_numpy() == pytest.approx(final - first)


def test_probing_leaves_no_mark_on_the_session(run, tmp_path):
    options = OPTIONS | {"context_tests": "none", "validation_trials": 2}
    other = train(replace(JOB, options=options), tmp_path / "other", Workers(jobs=1))
    learning = ["scene", "p_action_1", "loss", "inner_steps"]
    assert session(other)[learning].equals(session(run)[learning])
    contexts = [each.representations("seen")["context"] for each in (run, other)]
    assert np.array_equal(*contexts)


def test_a_session_stopped_midway_resumes_to_the_same_trials(run, tmp_path, monkeypatch):
    save, saves = simulate.save_tensors, []

    def save_and_stop(*arguments):
        saves.append(save(*arguments))
        if len(saves) == 5:
            raise KeyboardInterrupt

    monkeypatch.setattr(simulate, "CHECKPOINT_SECONDS", 0)
    monkeypatch.setattr(simulate, "save_tensors", save_and_stop)
    with pytest.raises(KeyboardInterrupt):
        train(JOB, tmp_path / "run", Workers(jobs=1))
    assert train(JOB, tmp_path / "run", Workers(jobs=1)).table().equals(run.table())
    assert len(saves) == 2 * 11  # no block was played twice


def test_winn_gets_every_figure_and_an_agent_without_a_context_gets_the_reason(run, tmp_path):
    assert all(figure.draw({"winn": run}).axes for figure in STUDY.figures)
    guessing = train(replace(JOB, agent="random", settings={}), tmp_path / "run", Workers(jobs=1))
    results = {result.finding.id: result for result in judge(guessing)}
    assert results["wcst-rules-generalise"].estimate.value == 0.5
    with pytest.raises(Missing, match="declares no `context`"):
        measures.context_similarity(guessing)
    with pytest.raises(Missing, match="inner_steps"):
        STUDY.figures[2].draw({"random": guessing})


def test_the_full_arms_serve_every_finding_and_have_the_papers_size():
    assert {finding.arm for finding in PAPER.findings} <= set(PAPER.arms(True))
    jobs = {name: job.checked() for name, job in PAPER.arms(True).items()}
    paradigms = {name: job.design.paradigm("seen") for name, job in jobs.items()}
    assert {(p.sequences, p.block_trials) for p in paradigms.values()} == {(10, 800)}
    assert {job.design.participants for job in jobs.values()} == {10}
    assert paradigms["winn-by-block"].context_tests == "block"
