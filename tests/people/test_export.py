import io
import json
import re
from pathlib import Path

import pandas as pd
import pytest

import mnemogym
from mnemogym.envs import PARADIGMS
from mnemogym.people import export


def lines(path):
    return [json.loads(line) for line in Path(path).read_text().splitlines()]


def choices(line):
    assert line["text"].count("<<") == line["text"].count(">>")
    return [line["keys"].index(key) for key in re.findall("<<(.*?)>>", line["text"], re.DOTALL)]


@pytest.fixture(autouse=True)
def small_batches(monkeypatch):
    monkeypatch.setattr(export, "_BATCH", 37)  # so that sessions span batches


@pytest.mark.parametrize("env", PARADIGMS.names())
def test_a_transcript_marks_each_choice_and_nothing_else(guessed, env):
    table, _ = guessed(env)
    assert mnemogym.export("guessed", "out.jsonl") == 2
    for line in lines("out.jsonl"):
        own = table[(table["participant"] == line["participant"]) & table["asked"]]
        assert choices(line) == own["action"].tolist()


def test_a_persons_transcript_has_their_misses_and_no_feedback_in_the_test(imported, cli, trees):
    imported(trees)
    assert cli("export", "run-0", "--out", "out.jsonl") == (0, "out.jsonl has 2 transcripts.\n")
    first, second = lines("out.jsonl")
    assert (choices(first), choices(second)) == ([0, 0, 1, 1], [1, 0])
    assert second["participant"] == "007" and second["response_times"] == [1.5, 0.25]
    assert second["time_unit"] == "s"
    assert second["text"].count("You do not answer.") == second["text"].count("Feedback") == 1
    assert second["text"].index(">>") < second["text"].index("-50")


def test_a_users_text_cannot_pass_for_a_choice(folder, trees, monkeypatch):
    monkeypatch.setattr(PARADIGMS.load("EGO-Flesch-v0"), "INSTRUCTIONS", "Mind <<this>>, <<<it>>>.")
    table = pd.read_csv(io.StringIO(trees.replace("007", "<<7>>")))
    mnemogym.import_trials(table, "EGO-Flesch-v0", keep_labels=True, out="run-0")
    mnemogym.export("run-0", "out.jsonl")
    assert choices(lines("out.jsonl")[1]) == [1, 0]


def test_a_run_that_cannot_be_replayed_has_no_transcripts(imported, cli):
    table = imported("participant,condition,trial,phase,correct\na,blocked,1,test,1")
    status, printed = cli("export", "run-0", "--out", "out.jsonl")
    assert status == 2 and "cannot be replayed" in printed and not Path("out.jsonl").exists()
    mnemogym.export("run-0", "out.csv")
    assert imported(None, name="out.csv")["correct"].equals(table["correct"])


def test_a_sweeps_export_is_its_table(folder):
    options = {"curriculum": "short=A5 B5", "test_stories": 2}
    mnemogym.sweep(
        "random",
        "EGO-Beukers-v0",
        option_grid={"layout": ["human", "paper"]},
        options=options,
        conditions="short",
        participants=2,
        out="grid",
        jobs=1,
        progress=False,
    )
    assert mnemogym.export("grid", "out.csv", questions=True) == 2 * 2 * 12 * 2
    expected = mnemogym.load("grid").query("asked").to_csv(index=False)
    pd.testing.assert_frame_equal(pd.read_csv("out.csv"), pd.read_csv(io.StringIO(expected)))
    mnemogym.export("grid", "out.jsonl")
    assert [line["varied"]["layout"] for line in lines("out.jsonl")] == ["human"] * 2 + [
        "paper"
    ] * 2
