import io
import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import mnemogym
from mnemogym.envs import PARADIGMS, make_paradigm
from mnemogym.runs.run import Run
from mnemogym.studies.accuracy import by_condition
from mnemogym.studies.result import judge

REVALUATION, CARDS = "EGO-Momennejad-v0", "EpisodicPolicy-DuncanShohamy-v0"


def results(folder):
    return {result.finding.id: result for result in judge(Run(folder))}


def test_right_answers_follow_from_stimuli_and_a_miss_is_an_error(imported, trees):
    table = imported(trees)
    assert table["participant"].tolist() == ["Zoë"] * 4 + ["007"] * 3
    assert table["trial"].tolist() == [1, 2, 4, 10, 1, 2, 3]
    np.testing.assert_equal(table["correct"].to_numpy(), [0, 1, 1, np.nan, 0, 0, 1])
    np.testing.assert_equal(table["action"].to_numpy(), [0, 0, 1, 1, 1, np.nan, 0])
    assert table["reward"].tolist() == [0, 0, 0, 0, -50, 0, 0]
    accuracy = {name: each.value for name, each in by_condition(Run("run-0")).items()}
    assert accuracy == {"blocked": 1, "interleaved": 0.5}
    assert "The run can be fitted" in imported.printed


def test_options_translate_a_labs_own_names(imported, trees):
    own = trees.replace("participant", "ID").replace(",action", ",key").replace("blocked", "B=200")
    own = own.replace("25,1,", "25,J,").replace("train", "Learning 1")
    flags = ["--column", "participant=id", "--column", "action=key", "--recode", "action:j=1"]
    table = imported(own, *flags, "--condition", "B=200=blocked")
    assert "counted as training: learning1" in imported.printed
    pd.testing.assert_frame_equal(table, imported(trees))


def test_one_condition_can_stand_for_a_missing_column(imported, trees):
    table = pd.read_csv(io.StringIO(trees)).drop(columns="condition")
    assert set(imported(table, "--condition", "blocked-2")["condition"]) == {"blocked-2"}
    assert "has a condition column" in imported(trees, "--condition", "blocked-2")


def test_numbering_may_restart_with_the_test(imported):
    rows = ["a,blocked,2,test,1", "a,blocked,1,test,0", "a,blocked,1,x,1", "a,blocked,2,x,1"]
    table = imported("\n".join(["participant,condition,trial,phase,correct", *rows]))
    assert table[["trial", "correct"]].to_numpy().tolist() == [[1, 1], [2, 1], [3, 0], [4, 1]]


def test_the_least_table_gives_accuracies_and_names_what_it_lacks(imported, cli):
    lines = ["participant,condition,trial,phase,correct"]
    for condition, scores in (("blocked", [9, 10, 8]), ("interleaved", [6, 7, 8])):
        for person, right in enumerate(scores):
            lines += [
                f"{condition}{person},{condition},{7 * t},test,{t < right}" for t in range(10)
            ]
    imported("\n".join(lines))
    assert "cannot be fitted" in imported.printed and "leafiness" in imported.printed
    found = results("run-0")
    assert found["flesch-blocked-beats-interleaved"].estimate.value == pytest.approx(0.2)
    assert found["flesch-switch-cost"].verdict == "not-applicable"
    assert "context" in found["flesch-switch-cost"].reason
    status, printed = cli("fit", "run-0", "--agent", "random", "--out", "fit")
    assert status == 2 and "leafiness" in printed


@pytest.mark.parametrize("env", PARADIGMS.names())
def test_a_schedule_is_rebuilt_from_the_columns_that_cannot_be_derived(imported, guessed, env):
    simulated, flags = guessed(env)
    needed = [name for name, c in make_paradigm(env, {}).COLUMNS.items() if not c.derived]
    # What nobody saw: what pays most, and where one block ends if the next has the same rule.
    unseen = ["lucky", "block", "feature", *simulated.filter(like="chance_")]
    saved = simulated.filter(["participant", "condition", "trial", *needed, "action", *unseen])
    table = imported(saved.replace(-1, np.nan).sample(frac=1, random_state=0), *flags, env=env)
    assert "The run can be fitted" in imported.printed
    for name in ("phase", "asked", "correct", "reward", *needed):
        np.testing.assert_array_equal(table[name].to_numpy(), simulated[name].to_numpy(), name)


@pytest.mark.parametrize("env", ["EGO-Beukers-v0", "Sparsity-Triads-v0"])
def test_questions_alone_are_scored_but_cannot_be_fitted(imported, guessed, env):
    simulated, flags = guessed(env)
    questions = simulated[simulated["asked"]]
    table = imported(questions.drop(columns=["phase", "correct"]), *flags, env=env)
    assert "merely watched" in imported.printed
    assert table[["phase", "correct"]].to_numpy().tolist() == (
        questions[["phase", "correct"]].to_numpy().tolist()
    )


def test_the_test_is_not_found_by_counting_when_rows_are_missing(imported, guessed):
    simulated, flags = guessed("EGO-Flesch-v0")
    assert "Add a column phase" in imported(simulated.drop(columns="phase", index=60), *flags)


def test_a_reversed_response_is_caught_by_the_tables_own_correct(imported, guessed):
    simulated, flags = guessed("EGO-Flesch-v0")
    reversed_ = simulated.assign(action=1 - simulated["action"])
    assert "which response is action 1" in imported(reversed_, *flags)
    assert len(imported(reversed_, *flags, "--column", "correct=")) == len(simulated)


def test_an_old_card_must_be_the_one_that_was_chosen(imported):
    header = "participant,condition,trial,scene,left,right,left_value,right_value,action\n"
    first = "a,orthogonal,1,0,1,2,0.25,1,1\n"
    table = imported(header + first + "a,orthogonal,2,1,2,3,1,0,0", env=CARDS)
    assert table["reward"].tolist() == [1, 1] and table["correct"].iloc[1] == 1
    assert "Row 3 has left 1" in imported(
        header + first + "a,orthogonal,2,1,1,3,0.25,0,0", env=CARDS
    )


def test_ratings_of_several_conditions_a_person_give_revaluation_scores(imported):
    lines = ["participant;condition;trial;phase;rating"]
    for person, before in enumerate([90, 80, 100]):
        for condition, fall in (("reward", 60), ("transition", 40 + person), ("control", 0)):
            lines += [f"p{person};{condition};1;before;{before}"]
            lines += [f"p{person};{condition};2;test;{before - fall}"]
    lines += ["p3;reward;1;before;90", "p3;reward;2;test;"]  # a miss, which must not count
    assert "--rating-scale" in imported("\n".join(lines), env=REVALUATION)
    imported("\n".join(lines), "--rating-scale", "0:100", env=REVALUATION)
    found = {name: result.estimate for name, result in results("run-0").items()}
    assert found["momennejad-reward-revalues"].value == pytest.approx(0.6)
    assert found["momennejad-control-stays"].value == pytest.approx(0)
    lead = found["momennejad-reward-beats-transition"]
    assert (lead.value, lead.n) == (pytest.approx(0.19), 3)
    assert lead.error == pytest.approx(0.01 / 3**0.5)  # paired


def test_counterbalanced_ratings_are_read_by_their_better_side(imported):
    # Both fall by 0.6 from the start that was better: p0 had it at the top, and p1 at the bottom.
    rows = ["p0,reward,1,before,0.9,1", "p0,reward,2,test,0.3,0"]
    rows += ["p1,reward,1,before,0.1,0", "p1,reward,2,test,0.7,1"]
    header = "participant,condition,trial,phase,rating"
    imported("\n".join([f"{header},correct_action", *rows]), env=REVALUATION)
    assert results("run-0")["momennejad-reward-revalues"].estimate.value == pytest.approx(0.6)
    all_right = [f"{row[:-1]}1" for row in rows]
    refusal = imported("\n".join([f"{header},correct", *all_right]), env=REVALUATION)
    assert "Row 4" in refusal and "correct_action" in refusal


def test_one_label_in_two_conditions_is_one_person_unless_told(imported, trees):
    assert imported(trees.replace("007", "Zoë"))["participant"].nunique() == 1
    assert "--between" in imported.printed
    assert imported(trees.replace("007", "Zoë"), "--between")["participant"].nunique() == 2


def test_an_export_keeps_labels_as_text_and_imports_as_the_same_table(imported, cli, trees):
    table = pd.read_csv(io.StringIO(trees.replace("007", "=1+1")))
    table = mnemogym.import_trials(table, "EGO-Flesch-v0", keep_labels=True, out="run-0").table()
    assert cli("export", "run-0", "--out", "out.csv")[0] == 0
    assert ",'=1+1," in Path("out.csv").read_text("utf-8")
    again = mnemogym.import_trials("out.csv", "EGO-Flesch-v0", keep_labels=True)
    pd.testing.assert_frame_equal(again.table(), table)
    Path("mine.csv").write_text("mine")
    assert cli("export", "run-0", "--out", "mine.csv")[0] == 2
    assert Path("mine.csv").read_text() == "mine"


def test_an_import_never_replaces_other_trials(imported, cli, trees, snapshot):
    imported(trees)
    again = ("import", "trials.csv", "--env", "EGO-Flesch-v0", "--out", "run-0")
    before = snapshot()
    assert cli(*again)[0] == 0 and snapshot() == before
    Path("trials.csv").write_text(trees.replace("25,1,", "25,0,"), "utf-8")
    before = snapshot()
    assert cli(*again)[0] == 2 and snapshot() == before
    assert json.loads(Path("run-0/run.json").read_text())["agent"] == "people"
