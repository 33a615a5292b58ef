import pandas as pd
import pytest

import mnemogym
from mnemogym.runs.trials import upgraded
from mnemogym.studies.accuracy import FinalAccuracy
from mnemogym.studies.measures import at_chance, left_out
from mnemogym.studies.trials import Trials


@pytest.mark.parametrize(
    ("train", "test", "expected"),
    [
        ([0.4, 0.5, 0.45], [0.4, 0.6, 0.8], True),  # one phase is lucky
        ([0.1, 0.1, 0.1], [0.9, 0.9, 0.9], False),  # one phase is clearly learned
        ([0.9], [0.9], False),  # no interval, and far above chance
    ],
)
def test_chance(train, test, expected):
    rows = [
        {"condition": "only", "phase": phase, "participant": unit, "trial": 0, "correct": score}
        for phase, scores in (("train", train), ("test", test))
        for unit, score in enumerate(scores)
    ]
    assert at_chance(Trials(pd.DataFrame(rows), "Mine-v0")) is expected


@pytest.mark.parametrize(("env", "units"), [("EGO-Flesch-v0", 6), ("Sparsity-GraphDistance-v0", 3)])
def test_conditions_are_paired_only_where_participants_share_their_seeds(env, units):
    conditions = ["blocked", "interleaved"]
    run = mnemogym.train("random", env, participants=3, conditions=conditions, jobs=1)
    assert FinalAccuracy(*conditions)(run).n == units


def test_an_old_record_reads_as_a_new_one_and_is_written_as_it_was():
    stored = {"env": "EGO-BeukersEasy-v0", "agent": "ego", "seed": 3}
    record = upgraded(stored)
    assert record["lineage"] == ["EGO-BeukersEasy-v0", "EGO-Beukers-v0"]
    assert (record["seed"], record["n_options"], record["schedule"]) == (3, 2, None)
    assert record["graded"]["loss"] == "loss"
    assert upgraded(stored | {"agent": "mine:Agent"})["graded"] == {}
    record["tuned_on"].append("a finding")
    assert record["tuned_on"] == [] and set(record) == {*stored, "lineage", "graded"}


def three_options(accuracy):
    rows = [
        {"participant": who, "trial": 0, "phase": "train", "p_correct": accuracy + who / 1000}
        for who in range(5)
    ]
    trials = Trials(pd.DataFrame(rows).assign(condition="a"), "Unregistered-v0", agent="agent")
    trials.record["n_options"] = 3
    return trials


def test_chance_is_one_in_the_number_of_options():
    assert at_chance(three_options(0.33)) and not at_chance(three_options(0.45))


def test_nobody_is_named_for_lacking_a_test_that_the_paradigm_lacks():
    table = three_options(0.5).answers.assign(correct=1)
    assert left_out(Trials(table, "Unregistered-v0")) == []
    assert "no test" in left_out(Trials(table, "EGO-Flesch-v0"))[0]
