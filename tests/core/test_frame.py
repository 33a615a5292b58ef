"""Runs, fits and power analyses on three options, and on sessions that end at different times."""

import sys
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from pandas.testing import assert_frame_equal

import mnemogym
from mnemogym.core.play import play
from mnemogym.core.playthrough import Playthrough
from mnemogym.errors import AgentError
from mnemogym.fitting import fit as fitting
from mnemogym.fitting.likelihood import RuleFit, log_likelihood
from mnemogym.fitting.method import Method
from mnemogym.fitting.models import ModelSpec
from mnemogym.fitting.replay import Draws, predict, read_sessions
from mnemogym.runs import simulate
from mnemogym.runs.job import Job
from mnemogym.runs.run import Run
from mnemogym.runs.train import train
from mnemogym.runs.workers import Workers

ENV, QUIET = "arms:Arms-v0", {"jobs": 1, "progress": False}
ARMS = """
    from dataclasses import dataclass

    import numpy as np

    import mnemogym
    from mnemogym.agents.choice import choose, leads_of
    from mnemogym.agents.model import Model
    from mnemogym.envs.paradigm import Column, Paradigm, Step, View, rows
    from mnemogym.envs.paradigm import observation_space, outcomes, vector
    from mnemogym.interface import Task
    from mnemogym.settings import Settings, each, setting

    EYE = np.eye(3, dtype=np.float32)


    @dataclass(frozen=True)
    class Arms(Paradigm):
        "Three arms, of which the last is the best. The session ends after ten wins."

        CONDITIONS = ("rich", "poor")
        COLUMNS = {
            "phase": Column("", choices=("test",), derived=True),
            **{f"pays_{arm}": Column("", 0, 1) for arm in range(3)},
        }
        INSTRUCTIONS, SHORT = "", {}

        def task(self):
            return Task(observation_space(vector(1), vector(3), vector(4), options=3), "earn")

        def draw(self, rng):
            rates = (0.1, 0.1, 0.8 if self.condition == "rich" else 0.2)
            pays = {f"pays_{arm}": (rng.random(60) < p) * 1 for arm, p in enumerate(rates)}
            return {"phase": np.full(60, "test"), **pays}

        def play(self, schedule):
            wins = 0
            for row in rows(schedule):
                pays = np.array([row.pays_0, row.pays_1, row.pays_2])
                action = yield Step(
                    options=EYE,
                    feedback=outcomes(EYE, pays),
                    rewards=pays,
                    correct_action=2,
                    info={"wins": wins},
                )
                wins += 0 if action is None else int(pays[action])
                if wins == 10:
                    return

        def view(self, info):
            return View("")

        def curve_bin(self):
            return 5


    mnemogym.register("Arms-v0", "arms:Arms")


    @dataclass(frozen=True)
    class Config(Settings):
        rate: float = setting(0.5, "", low=0, high=1)


    class Delta:
        "Like a kernel, it steps every member, and would count a finished one's steps too."

        stop = None

        def __init__(self, configs, setup):
            self.rate, self.members = each(configs, "rate"), np.arange(len(configs))
            self.values, self.steps = np.zeros((len(configs), 3)), np.zeros(len(configs))

        def act(self, observation):
            if self.steps[0] == Delta.stop and len(self.steps) > 2:
                Delta.stop = None
                raise KeyboardInterrupt
            return choose(leads_of(self.values), 0.25)

        def learn(self, observation, action, after):
            error = after["feedback"][:, 3] - self.values[self.members, action]
            self.values[self.members, action] += self.rate * error * after["feedback_shown"][:, 0]
            self.steps += 1

        def representations(self, catalogue):
            return {"steps": self.steps, "trace": np.ones((len(self.steps), int(self.steps[0])))}

        def state(self):
            return {"values": self.values, "steps": self.steps}

        def restore(self, state):
            self.values, self.steps = state["values"].copy(), state["steps"].copy()


    DELTA = Model("", Config, Delta, chunk=8)


    class Fixed:
        def __init__(self, answer=(0.2, 0.3, 0.5)):
            self.answer, self.steps = answer, 0

        def act(self, observation):
            assert observation["asked"][0], "called after its session"
            return self.answer

        def learn(self, observation, action, after):
            self.steps += 1

        def representations(self, catalogue):
            return {"steps": self.steps}
"""


@pytest.fixture(autouse=True)
def arms(module, monkeypatch):
    monkeypatch.setattr("mnemogym.envs.PARADIGMS.paths", dict(mnemogym.envs.PARADIGMS.paths))
    monkeypatch.setattr("mnemogym.runs.verify._IMPORTED_AT", float("inf"))  # spares a process
    monkeypatch.setattr("gymnasium.envs.registration.logger.warn", lambda *_: None)
    module("arms", ARMS)
    yield
    sys.modules["gymnasium"].registry.pop("Arms-v0", None)


def played(agent="arms:DELTA", participants=8, out="run", conditions=("rich",), **job):
    return train(Job(ENV, agent, participants, conditions=conditions, **job), out, Workers(1))


def test_actions_follow_the_choice_rule_over_three_options():
    run = played("arms:Fixed", 60, individuals=[{"temperature": 0.5, "lapse": 0.3}])
    # By hand: the squares are 4, 9 and 25 parts in 38, and a guess adds 0.1 to each.
    expected, table = 0.1 + 0.7 * np.array([4, 9, 25]) / 38, run.table()
    np.testing.assert_allclose(table[["p_action_1", "p_action_2"]] - expected[1:], 0, atol=1e-12)
    assert table["p_correct"].equals(table["p_action_2"]) and run.record["n_options"] == 3
    assert np.bincount(table["action"]) / len(table) == pytest.approx(expected, abs=0.035)


@pytest.mark.parametrize(
    ("answer", "words"), [((0.5, 0.5), "task has 3 options"), ((0.5,) * 3, "3 probabilities that")]
)
def test_an_answer_that_is_no_distribution_over_the_options_is_named(answer, words):
    with pytest.raises(AgentError, match=words):
        played("arms:Fixed", settings={"answer": answer})


@pytest.mark.parametrize("agent", ["arms:DELTA", "arms:Fixed"])
def test_each_session_ends_at_its_tenth_win_and_its_agent_learns_no_more(agent):
    run = played(agent, 11)
    sessions = run.table().groupby("participant")
    lengths = sessions.size().to_numpy()
    assert len(set(lengths)) > 3 and (sessions["trial"].max() == lengths - 1).all()
    assert (sessions["reward"].sum() == 10).all() and (sessions["reward"].last() == 1).all()
    shown = run.representations("rich")
    np.testing.assert_array_equal(shown["steps"], lengths)
    if "trace" in shown:
        np.testing.assert_array_equal(shown["trace"].sum(axis=1), lengths)


def test_a_participant_is_the_same_alone_in_memory_and_after_an_extension():
    alone, extended = played(participants=1).table(), played().table()
    assert_frame_equal(alone, extended.query("participant == 0"))
    ((in_memory, _),) = simulate.in_memory(Job(ENV, "arms:DELTA", 8, conditions=["rich"]))
    assert_frame_equal(in_memory, extended, check_dtype=False)
    assert [file.name for file in Path("run/schedules").iterdir()] == ["rich.000000-000007.parquet"]
    drawn = mnemogym.schedule(ENV, participants=8, conditions="rich")
    assert_frame_equal(pd.read_parquet("run/schedules"), drawn, check_dtype=False)


def test_sessions_go_on_from_a_checkpoint_that_some_had_ended_before(monkeypatch):
    monkeypatch.setattr(simulate, "CHECKPOINT_SECONDS", 0)
    unbroken = played(out="unbroken")
    lengths = unbroken.table().groupby("participant").size()
    assert lengths.min() <= 15 < 16 < lengths.max()
    sys.modules["arms"].Delta.stop = 16
    with pytest.raises(KeyboardInterrupt):
        played()
    assert any(Path("run/checkpoints").iterdir())
    assert_frame_equal(played().table(), unbroken.table(), check_exact=True)
    np.testing.assert_equal(Run("run").representations("rich"), unbroken.representations("rich"))


def test_recorded_sessions_of_different_lengths_replay_side_by_side(monkeypatch):
    run, calls = played(), []
    monkeypatch.setattr(
        "mnemogym.fitting.replay.Playthrough",
        lambda *a, **k: calls.append(a) or Playthrough(*a, **k),
    )
    found = predict([ModelSpec.named(run.agent).for_run(run)], read_sessions(run), [{}], Draws(1))
    stored = run.table()[["p_action_1", "p_action_2"]]
    np.testing.assert_allclose(np.concatenate(found, axis=2)[0, 0, :, 1:], stored, rtol=1e-12)
    assert len(calls) == 1


def test_a_missed_response_steers_nothing_and_teaches_nothing():
    job = Job(ENV, "arms:DELTA", conditions=["rich"])
    (session,) = job.design.sessions("rich", [0])
    always = {f"pays_{arm}": np.ones(60, int) for arm in range(3)}
    session = replace(session, schedule=session.schedule | always)
    table = play(job.player, [session], [np.array([np.nan, 2, np.nan, 0])]).table()
    assert table["wins"].tolist() == [0, 0, 1, 1] and table["reward"].tolist() == [0, 1, 0, 1]
    after_a_win = np.exp(2) / (2 + np.exp(2))  # a value of 0.5, at a temperature of 0.25
    assert table["p_action_2"] == pytest.approx([1 / 3, 1 / 3, after_a_win, after_a_win])


def test_a_likelihood_takes_the_chosen_one_of_three_probabilities():
    run = played(participants=2)
    found = np.exp(log_likelihood(run.folder, "arms:Fixed", lapse=0.3)["log_likelihood"])
    np.testing.assert_allclose(found, np.array([0.24, 0.31, 0.45])[run.table()["action"]])


def test_the_best_rule_for_runs_of_two_and_of_four_options_is_the_top_of_a_grid():
    rng = np.random.default_rng(0)
    values = [rng.normal(0, 2, (2, 150, options - 1)) for options in (2, 4)]

    def rule(leads, temperature, lapse):
        weights = np.exp(np.insert(leads, 0, 0, axis=-1) / temperature)
        return lapse / weights.shape[-1] + (1 - lapse) * weights / weights.sum(-1, keepdims=True)

    choices = [np.array([rng.choice(len(p), p=p) for p in rule(v[0], 0.7, 0.2)]) for v in values]

    def by_definition(*settings):
        chosen = [
            rule(v, *settings)[:, range(150), y] for v, y in zip(values, choices, strict=True)
        ]
        return sum(np.log(p.prod(axis=1).mean()) for p in chosen)

    best, *settings = RuleFit([1.0 * y for y in choices], (0.001, 100), (0.001, 1)).best(values)
    assert best == pytest.approx(by_definition(*settings))
    grid = [(t, x) for t in np.geomspace(0.2, 2, 20) for x in np.linspace(0.01, 0.5, 20)]
    assert best >= max(by_definition(*point) for point in grid) - 1e-4


def test_a_fit_finds_a_planted_rate_and_its_chance_is_a_third():
    run = played(participants=80, settings={"rate": 0.2})
    model = ModelSpec.named(run.agent).freeing({"rate": None}, {"temperature": 1, "lapse": 0})
    method = Method(hold_out="odd", generations=3)
    fit = fitting.fit([run], [model], Path("fit"), method, Workers(1), participants=2, recovery=4)
    assert fit.fitted(model.name)[0]["rate"] == pytest.approx(0.2, abs=0.04)
    assert fit.compare("run")["chance"].per_choice == pytest.approx(1 / 3)
    pairs, _ = fit.recovery(model.name, "rate")
    np.testing.assert_allclose(*pairs.T, rtol=0.25)  # the error grows with the rate
    assert {winner for *_, winner in fit.recovered} == {model.name}
    assert "chance" in set(mnemogym.evaluate("fit").table["model"])


def test_power_detects_that_a_rich_arm_is_easier_to_find():
    small = {"sizes": (2, 30), "experiments": 200, "participants": 30}
    agents = ["arms:DELTA", "random"]
    report = mnemogym.power(agents, ENV, contrast=("rich", "poor"), **small, **QUIET)
    assert report.notes[0].startswith("Accuracy is higher in rich")  # there is only one phase
    power = report.table.set_index(["model", "participants"])["power"]
    assert power["arms:DELTA", 30] > 0.9 > power["arms:DELTA", 2] and power["random", 30] < 0.3


def test_make_agent_answers_for_every_option():
    import gymnasium as gym

    env = gym.make("Classic-CardSort-v0")
    assert mnemogym.make_agent("random", env).act(env.reset(seed=0)[0]).tolist() == [0.25] * 4
