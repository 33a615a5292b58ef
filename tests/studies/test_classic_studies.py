"""Scripted participants, whose effects in the classic experiments are known beforehand."""

import numpy as np
import pandas as pd
import pytest

import mnemogym
from mnemogym.envs import make_paradigm
from mnemogym.envs.sessions import Sessions
from mnemogym.studies import find_study
from mnemogym.studies.result import judge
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
