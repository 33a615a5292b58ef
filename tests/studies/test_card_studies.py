import io
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

from mnemogym.papers import episodic_policy
from mnemogym.papers.reproduce import Arms, reproduce
from mnemogym.runs.job import Job
from mnemogym.runs.train import train
from mnemogym.runs.workers import Workers
from mnemogym.studies import cards as measures
from mnemogym.studies import find_study
from mnemogym.studies.estimate import Missing
from mnemogym.studies.result import judge
from mnemogym.studies.trials import Trials

DS, LUCKY = "EpisodicPolicy-DuncanShohamy-v0", "EpisodicPolicy-LuckyColor-v0"
GATED = """
import numpy as np

class Gated:
    '''Perfect memory, used only after a familiar scene or formed only after a novel one.'''

    def __init__(self, gate="choice"):
        self.gate, self.scenes, self.values = gate, set(), {}

    def act(self, observation):
        self.familiar = observation["stimulus"].tobytes() in self.scenes
        if self.gate == "choice" and not self.familiar:
            return [0.5, 0.5]
        left, right = (self.values.get(observation[f"option_{i}"].tobytes(), 0.5) for i in (0, 1))
        return 0.5 + np.sign(right - left) * np.array([-0.5, 0.5])

    def learn(self, observation, action, after):
        self.scenes.add(observation["stimulus"].tobytes())
        if self.gate == "choice" or not self.familiar:
            self.values[after["feedback"][:-1].tobytes()] = after["feedback"][-1]
"""


def made_up(env, condition, agent="people", **columns):
    """Return a run in the form of people's: two participants with the same made-up trials."""
    one = pd.DataFrame(
        {"condition": condition, "phase": "test", "correct": 1, "trial": 0} | columns
    )
    table = pd.concat([one.assign(participant=name, p_correct=1) for name in "ab"])
    return Trials(table, env, agent=agent, graded={"retrieved": "retrieved"})


def values(run):
    return {r.finding.id: r.estimate and r.estimate.value for r in judge(run)}


def draw_all(figures, data):
    """Return the ids of the figures that the data suffice for."""
    drawn = []
    for figure in figures:
        try:
            figure.draw(data).savefig(io.BytesIO(), dpi=20)
        except Missing:
            continue
        drawn.append(figure.id)
    return drawn


@pytest.mark.parametrize(("gate", "other"), [("choice", "encoding"), ("encoding", "choice")])
def test_a_gate_on_memory_shows_in_its_own_finding_alone(gate, other, module, folder):
    module("gated", GATED)
    job = Job(DS, "gated:Gated", 40, conditions=["orthogonal"], settings={"gate": gate})
    results = {r.finding.id: r for r in judge(train(job, folder / "run", Workers(jobs=1)))}
    own = results[f"duncan-shohamy-scene-at-{gate}"]
    # By hand: P(old) of 0, 0, 0.5, 1, 1 has a slope of 0.75 / 0.625 on five equally likely values.
    assert (own.verdict, own.estimate.value) == ("holds", pytest.approx(1.2, abs=0.05))
    assert results[f"duncan-shohamy-scene-at-{other}"].estimate.value == pytest.approx(0, abs=0.15)
    assert "declares no `retrieved`" in results["duncan-shohamy-scene-effect"].reason


def test_recorded_choices_by_hand():
    # Cards 1 and 2 are learned after novel scenes, and 3 and 4 after familiar ones. They come back
    # worth 0, 1, 0 and 1, and only card 2 is taken. The last response was missed.
    run = made_up(
        DS,
        "orthogonal",
        trial=[3, 5, 8, 9, 10, 20, 21, 22, 23, 24],
        scene_familiar=[0, 0, 1, 1, 1, 0, 1, 1, 0, 1],
        left=[1, 12, 3, 4, 5, 1, 2, 17, 18, 5],
        right=[11, 2, 13, 14, 10, 15, 16, 3, 4, 19],
        left_value=[0, 0.5, 0, 1, 1, 0, 1, 0.5, 0.5, 1],
        right_value=[0.5, 1, 0.5, 0.5, 0.5, 0.5, 0.5, 0, 1, 0.5],
        old_side=[-1] * 5 + [0, 0, 1, 1, 0],
        action=pd.array([0, 1, 0, 0, 0, 1, 0, 0, 0, None], "Int8"),
    )
    found = values(run)
    assert found["duncan-shohamy-old-value"] == pytest.approx(0.5)
    assert found["duncan-shohamy-scene-at-encoding"] == pytest.approx(1)
    assert found["duncan-shohamy-scene-at-choice"] == pytest.approx(1)
    assert draw_all(find_study(DS).figures, {"a $ run $": run}) == ["cards-scenes"]


def test_the_reversal_curve_by_hand():
    run = made_up(
        LUCKY,
        "pro-episodic",
        since_reversal=[-1, 0, 1, 0, 1],
        lucky=[0, 1, 1, 0, 0],
        left_colour=[0, 0, 1, 1, 1],
        action=[0, 0, 0, 1, 1],
    )
    assert measures.reversal_curve(run, "pro-episodic").loc[0].to_dict() == {0: 0.5, 1: 1}


def test_the_scene_effect_weighs_both_kinds_of_pair_alike():
    # It retrieves just when a card is old, and old cards mostly follow familiar scenes.
    old = np.array([1, 1, 1, 0, 1, 0, 0, 0])
    run = made_up(
        DS, "orthogonal", "mine", scene_familiar=[1] * 4 + [0] * 4, old_side=old - 1, retrieved=old
    )
    assert measures.retrieval_effect(run, "scene").tolist() == [0, 0]
    assert measures.retrieval_effect(run, "card").tolist() == [1, 1]


@pytest.mark.parametrize(("env", "condition"), [(DS, "orthogonal"), (LUCKY, "pro-episodic")])
def test_bare_trials_get_no_verdict(env, condition):
    run = made_up(env, condition, trial=[0, 1])
    assert {result.verdict for result in judge(run)} == {"not-applicable"}
    assert draw_all(find_study(env).figures, {"people": run}) == []


def test_every_finding_and_figure_of_the_paper_on_a_tiny_run(folder, monkeypatch):
    paper = episodic_policy.PAPER
    tiny = {
        name: replace(job, participants=8, models=2, steps=1)
        for name, job in paper.arms(False).items()
    }
    monkeypatch.setattr(episodic_policy, "PAPER", replace(paper, arms=lambda full: tiny))
    monkeypatch.setattr("mnemogym.studies.estimate.RESAMPLES", 10)
    assert reproduce("episodic-policy", folder / "paper", Workers(jobs=1))
    arms = Arms(folder / "paper")
    results = arms.results()
    assert all(result.estimate.n == 2 for result in results)
    tuned = {id for name in tiny for id in arms.run(name).record["tuned_on"]}
    assert len(tuned) == 3 and tuned <= {result.finding.id for result in results}
    drawn = draw_all(paper.figures, arms)
    for name in ("full", "mirrored"):
        drawn += draw_all(find_study(arms.run(name).env).figures, {name: arms.run(name)})
    assert {result.finding.figure for result in results} == set(drawn)
