"""Scripted participants, whose effects in the classic experiments are known beforehand."""

import numpy as np
import pandas as pd
import pytest

import mnemogym
from mnemogym.envs import make_paradigm
from mnemogym.envs.sessions import Sessions
from mnemogym.people.datasets import DATASETS
from mnemogym.studies import find_study
from mnemogym.studies.result import departure, judge, judge_one
from mnemogym.studies.trials import Trials

LOAD, FEATURE, FLIGHTS = "Classic-RLWM-v0", "Classic-HiddenFeature-v0", "Classic-TwoStep-v0"


def played(env, policy, count=12):
    """Return the trials of a policy that takes its session's earlier rows and the present one."""
    paradigm = make_paradigm(env, {})
    sessions = Sessions.of(paradigm, paradigm.draw_each(np.random.default_rng(0).spawn(count)))
    rows = [[] for _ in range(count)]
    while not sessions.over:
        info = pd.DataFrame(sessions.info()).assign(asked=sessions.asked(), trial=sessions.t)
        now = info.to_dict("records")
        actions = np.array([policy(*pair) for pair in zip(rows, now, strict=True)]) * info["asked"]
        for i, reward in enumerate(sessions.advance(actions.to_numpy())):
            rows[i].append(now[i] | {"participant": i, "action": actions[i], "reward": reward})
    table = pd.DataFrame([row for own in rows for row in own])
    table = table.assign(condition="standard", correct=table["action"] == table["correct_action"])
    return {r.finding.id: r.estimate.value for r in judge(Trials(table, env)) if r.estimate}


def answer(row, right):
    return (row["correct_action"] + (not right)) % 3


def test_a_learner_who_needs_a_showing_for_each_picture_of_the_set():
    def policy(past, row):
        earlier = sum(each["picture"] == row["picture"] for each in past[-54:])
        return answer(row, earlier >= row["set_size"] - 1)

    found = played(LOAD, policy, 3)
    assert [found[f"rlwm-set-size-{n}"] for n in (2, 6)] == pytest.approx([8 / 9, 4 / 9])
    assert found["rlwm-load"] == pytest.approx(4 / 9)
    assert found["rlwm-load-fades"] == pytest.approx(1)
    # Of showings 2 to 4, sets of 2, 3 and 4 get 3, 2 and 1 right. They have 12, 9 and 12 pictures.
    assert found["rlwm-learning"] == pytest.approx(1 - (36 + 18 + 12) / (3 * 66))
    assert (found["rlwm-forgetting"], found["rlwm-spread"]) == pytest.approx((0, 0), abs=1e-6)


def test_a_memory_of_five_trials_forgets_all_after_a_long_delay():
    def policy(past, row):
        return answer(row, any(each["picture"] == row["picture"] for each in past[-5:]))

    assert played(LOAD, policy, 3)["rlwm-forgetting"] == 1


def test_a_searcher_who_is_slower_within_a_dimension():
    def policy(past, row):
        others = [
            (n, each) for n, each in enumerate(past[::-1][:26]) if each["feature"] != row["feature"]
        ]
        if not others:
            return answer(row, True)
        since, before = others[0]
        return answer(row, since >= (11 if before["feature"] // 3 == row["feature"] // 3 else 5))

    found = played(FEATURE, policy, 3)
    assert found["feature-kind-of-change"] == pytest.approx(
        6 / 15, abs=0.02
    )  # the last game is cut
    assert (found["feature-recovery"], found["feature-perseveration"]) == pytest.approx((1, 1 / 3))


@pytest.mark.parametrize(
    ("stays", "win", "planning"),
    [
        (lambda last: last["reward"] == 1, 2, 0),
        (lambda last: last["reward"] == last["common"], 0, 2),
        (lambda last: True, 0, 0),
    ],
    ids=["win-stay", "planner", "stubborn"],
)
def test_staying_after_wins_and_rare_flights(stays, win, planning):
    def policy(past, row):
        if row["stage"] == 2 or not past:
            return 0
        return past[-1]["ship"] ^ (not stays(past[-1])) ^ row["left"]

    found = played(FLIGHTS, policy, 3)
    assert (found["two-step-win"], found["two-step-planning"]) == (win, planning)
    assert found["two-step-stay-after-common-win"] == 1


@pytest.mark.parametrize("env", [LOAD, FEATURE, FLIGHTS])
def test_guessing_meets_no_rule_and_its_report_speaks_of_no_test(env):
    run = mnemogym.train(env=env, agent="random", participants=12, jobs=1, progress=False)
    report = mnemogym.evaluate(run, progress=False)
    assert {r.finding.rule.verdict(r.estimate) for r in report.results} == {"fails"}
    assert list(report.figures) == [figure.id for figure in find_study(env).figures]
    assert "est accuracy" not in (run.folder / "report.html").read_text("utf-8")


class RepeatsAKey:
    """It repeats a key that was right, and never looks at the picture."""

    p = np.full(3, 1 / 3)

    def act(self, observation):
        return self.p

    def learn(self, observation, action, after):
        if after["feedback_shown"][0]:
            same = np.eye(3)[action]
            self.p = same if after["feedback"][-1] else (1 - same) / 2


def test_ignoring_the_picture_earns_no_effect_of_load_or_delay():
    run = mnemogym.train(RepeatsAKey, LOAD, participants=12, jobs=1, progress=False)
    results = {each.id: judge_one(each, run, run, "") for each in find_study(LOAD).findings}
    for result in (results["rlwm-load"], results["rlwm-forgetting"]):
        assert result.finding.rule.verdict(result.estimate) == "holds"
        assert result.cause == "ability"
    assert "holds" not in {result.verdict for result in results.values()}


@pytest.mark.parametrize(
    ("env", "options"),
    [(LOAD, {"showings": 8}), (FEATURE, {"p_other": 0}), (FLIGHTS, {"p_common": 1})],
)
def test_no_finding_is_judged_under_another_design(env, options):
    assert all(departure(finding, env, options) for finding in find_study(env).findings)


def test_the_blocks_of_2014_are_held_to_the_four_effects_alone():
    options = DATASETS["collins2014"].options
    judged = [each.id for each in find_study(LOAD).findings if not departure(each, LOAD, options)]
    assert judged == ["rlwm-learning", "rlwm-load", "rlwm-load-fades", "rlwm-forgetting"]


class RunningMeans:
    """It averages what each ship and alien paid, and never notes where a ship went."""

    def __init__(self, rate=0.1, for_ships=10.0, for_aliens=10.0):
        self.values, self.rate, self.gains = np.full(9, 0.5), rate, (for_aliens, for_ships)

    def act(self, observation):
        lead = (observation["option_1"] - observation["option_0"]) @ self.values
        right = 1 / (1 + np.exp(-self.gains[int(observation["start"][0])] * lead))
        return [1 - right, right]

    def learn(self, observation, action, after):
        chosen = observation[f"option_{action}"].argmax()
        if observation["start"][0]:
            self.ship = chosen
        else:
            taken = [self.ship, chosen]
            self.values[taken] += self.rate * (after["feedback"][-1] - self.values[taken])


def flown(**settings):
    quiet = {"jobs": 1, "progress": False}
    return mnemogym.train(RunningMeans, FLIGHTS, participants=200, settings=settings, **quiet)


def test_slow_model_free_learning_looks_a_little_like_planning_as_the_note_says():
    result = next(each for each in judge(flown()) if each.finding.id == "two-step-planning")
    low, high = result.estimate.interval
    assert 0 < low < 0.026 < high and "0.026" in result.finding.note


def test_a_random_ship_earns_the_return_that_the_manual_gives():
    rows = flown(rate=0.15, for_ships=0.0, for_aliens=30.0).table().query("stage == 2")
    chances = rows.filter(like="chance_").to_numpy()
    # The oracle asks a planet's better alien, and reaches the better planet 70% of the time.
    oracle = (np.sort(chances.reshape(-1, 2, 2).max(axis=2)) @ [0.3, 0.7]).mean()
    earned, chance = rows["reward"].mean(), chances.mean()
    assert (earned - chance) / (oracle - chance) == pytest.approx(0.42, abs=0.08)
