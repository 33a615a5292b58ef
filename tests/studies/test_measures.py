import pandas as pd
import pytest

import mnemogym
from mnemogym.runs.trials import upgraded
from mnemogym.studies.accuracy import FinalAccuracy
from mnemogym.studies.measures import at_chance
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
