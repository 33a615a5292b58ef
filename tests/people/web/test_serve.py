"""The server, as scripts meet it."""

import atexit
import gc
import json
import shutil
import subprocess
import sys
from itertools import repeat
from pathlib import Path

import httpx
import numpy as np
import pandas as pd
import pytest

import mnemogym
from mnemogym.api.serve import withdraw
from mnemogym.envs.flesch import Flesch
from mnemogym.envs.paradigm import Tile, View
from mnemogym.errors import UsageError
from mnemogym.fitting.results import Fit
from mnemogym.people.web import app, roster, store

TWO = {"curriculum": "a=A2 B2;b=I4", "test_trials": 2}
PROLIFIC = {
    "PROLIFIC_PID": "5f3c9a0b1d2e4f6a7b8c9d0e",
    "STUDY_ID": "study7",
    "SESSION_ID": "visit9",
}
WORDS = {"symbol", "notice", "announce"}


def record():
    return json.loads(Path("run/run.json").read_text())


def test_an_answer_counts_once_and_its_repeat_gets_the_same_reply(served, visitor):
    person = visitor(served().address, participant="ann")
    person.post("start")
    first, again = (person.post("answer", step=0, answer=answer) for answer in (1, 0))
    assert first["counted"] and again == first | {"counted": False}
    early = person.post("answer", step=3, answer=1)
    assert early == {"counted": False, "state": first["state"]}
    person.take(repeat(0))
    assert not person.post("answer", step=6, answer=1)["counted"]
    assert mnemogym.load("run")["action"].tolist() == [1, 0, 0, 0, 0, 0]


def test_a_reply_tells_nothing_but_the_screen(served, visitor):
    address = served(completion_url="https://example.org/done").address
    person = visitor(address, participant="ann")
    assert "example.org" not in json.dumps([person.post("open"), person.take([])])
    state = person.take([])
    assert set(state) == {"step", "steps", "screen"}
    screen = state["screen"]
    assert set(screen) == {"prompt", "stimulus", "options", "feedback", "pausable"} | WORDS
    assert screen["feedback"] is None and set(screen["stimulus"]) == {"image"}
    assert person.take(repeat(0))["completion_url"] == "https://example.org/done"
    for path in ("run.json", "people.sqlite", "docs", "openapi.json"):
        assert httpx.get(address + path, trust_env=False).status_code == 404


def test_a_killed_server_loses_nothing(folder, served, visitor):
    words = [
        "serve",
        "EGO-Flesch-v0",
        "--out",
        "run",
        "--port",
        "0",
        "--pace",
        "0",
        "--no-practice",
    ]
    words += ["--env-set", "curriculum=tiny=A2 B2", "--env-set", "test_trials=2"]
    with subprocess.Popen(
        [sys.executable, "-m", "mnemogym", *words], stdout=subprocess.PIPE
    ) as old:
        try:
            address = old.stdout.readline().decode().split()[-1]
            assert address.startswith("http://127.0.0.1:")
            before = visitor(address, **PROLIFIC).take([1, 0, 1])
            with pytest.raises(UsageError, match="Another command is serving"):
                served()
        finally:
            old.kill()
    person = visitor(served().address, **PROLIFIC)
    assert person.post("open")["state"] == before
    person.take([1, 1, 0])
    assert mnemogym.load("run")["action"].tolist() == [1, 0, 1, 1, 1, 0]


def test_a_last_answer_whose_file_was_not_written_still_finishes(served, visitor, monkeypatch):
    def full_disk(*_):
        raise OSError("No space left on device")

    server = served()
    with monkeypatch.context() as patch:
        patch.setattr(store, "write_trials", full_disk)
        with pytest.raises(UsageError, match=r"507.*cannot save"):
            visitor(server.address, participant="ann").take(repeat(1))
    server.stop()
    assert served().run.table()["action"].tolist() == [1] * 6


def test_the_folder_is_a_run_of_those_who_have_finished(served, visitor, cli, capsys):
    server = served()
    visitor(server.address, participant="slow").take([1])
    with pytest.raises(UsageError, match=r"Nobody has finished.*left out: slow"):
        mnemogym.evaluate("run")
    for name in ("ann", "=<b>/.."):
        visitor(server.address, participant=name).take(repeat(1))
    assert set(mnemogym.load("run")["participant"]) == {"ann", "=<b>/.."}
    server.stop()
    printed = capsys.readouterr().out
    assert "slow started tiny" in printed and "ann finished tiny" in printed
    for words in (
        ["evaluate", "run"],
        ["fit", "run", "--agent", "random", "--out", "fit", "--jobs", 1],
    ):
        status, printed = cli(*words)
        assert status == 0 and "left out: slow" in printed, printed


def test_a_fit_outlasts_newcomers_and_refuses_an_edit_of_the_same_length(served, visitor, cli):
    server = served()
    for name in ("ann", "bob"):
        visitor(server.address, participant=name).take(repeat(1))
    mnemogym.fit("run", "random", out="fit", participants=2, jobs=1)
    visitor(server.address, participant="cat").take(repeat(0))
    assert set(Fit(Path("fit")).source(0).table()["participant"]) == {"ann", "bob"}
    assert cli("evaluate", "fit")[0] == 0
    file = Path("run/trials/tiny.ann.parquet")
    pd.read_parquet(file).assign(action=0.0).to_parquet(file)
    for words in (["evaluate", "fit"], ["power", "--fit", "fit", "--out", "power"]):
        status, printed = cli(*words)
        assert status == 2 and "have changed since the fit" in printed, printed


def test_a_person_who_withdraws_leaves_no_trace_and_frees_a_place(served, visitor, folder, cli):
    server = served(options=TWO, participants=1)
    visitor(server.address, participant="ann").take(repeat(0))
    visitor(server.address, participant="half-way").take([1])
    visitor(server.address, participant="half-way").post("leave")
    visitor(server.address, **PROLIFIC).take(repeat(1))
    with pytest.raises(UsageError, match="Stop it first"):
        withdraw("run", "half-way")
    server.stop()
    with pytest.raises(UsageError, match="Nobody in run"):
        withdraw("run", "anne")
    gone = withdraw("run", PROLIFIC["PROLIFIC_PID"]), "half-way"
    assert cli("withdraw", "run", "half-way")[0] == 0
    files = [path for path in folder.rglob("*") if path.is_file()]
    left = b"".join(bytes(path) + path.read_bytes() for path in files)
    assert not any(name.encode() in left for name in (*gone, *PROLIFIC.values()))
    assert mnemogym.load("run")["participant"].tolist() == ["ann"] * 6
    server = served(options=TWO, participants=1)
    visitor(server.address, participant="bob").take(repeat(1))
    assert server.summary() == "Finished: a 1, b 1. Unfinished: 0."


def test_a_picture_that_cannot_be_sent_is_refused_before_anyone_comes(served, folder, monkeypatch):
    grey = View("Plant?", Tile("A tree", np.zeros((4, 4))))
    monkeypatch.setattr(Flesch, "view", lambda *_: grey)
    with pytest.raises(UsageError, match=r"float64, of shape \(4, 4\)"):
        served()
    assert list(folder.iterdir()) == []


def test_conditions_are_balanced_over_those_who_finish(served, visitor, monkeypatch):
    server = served(options=TWO, participants=3)
    for number in range(6):
        if number % 2:
            visitor(server.address, participant=f"stays {number}").take(repeat(1))
        else:  # taking turns would send all of these to one condition
            quitter = visitor(server.address, participant=f"quits {number}")
            quitter.take([1])
            quitter.post("leave")
    for number in range(3):
        visitor(server.address, participant=f"silent {number}").take([1])
    with pytest.raises(UsageError, match="All places"):
        visitor(server.address, participant="early").post("open")
    monkeypatch.setattr(roster, "SILENCE", 0)
    for number in range(3):
        visitor(server.address, participant=f"late {number}").take(repeat(1))
    assert server.summary() == "Finished: a 3, b 3. Unfinished: 6."
    # The finishers have met the schedules of a model's first three participants.
    model = mnemogym.train(
        "random", "EGO-Flesch-v0", participants=3, conditions=["a", "b"], options=TWO, jobs=1
    )
    met = [
        sorted(run.table(["condition", "exemplar"]).to_numpy().tolist())
        for run in (server.run, model)
    ]
    assert met[0] == met[1]


def test_requests_that_the_page_never_makes_are_refused(served, visitor, monkeypatch):
    server = served()
    person = visitor(server.address, participant="ann")
    person.post("start")
    for body, refusal in [
        ({"answer": 0.5}, "takes a choice"),
        ({}, "takes an answer"),
        ({"answer": 2}, "from 0 to 1"),
        ({"answer": -1}, "422"),
        ({"answer": 1, "response_time": float("nan")}, "422"),
        ({"answer": 1, "note": "x" * 2000}, "413"),
    ]:
        with pytest.raises(UsageError, match=refusal):
            person.post("answer", step=0, **body)
    assert person.post("open")["state"]["step"] == 0
    form = httpx.post(f"{server.address}api/start?id=x", data={"a": 1}, trust_env=False)
    assert form.status_code == 415
    monkeypatch.setitem(app.RATES, "steps", 3)
    with pytest.raises(UsageError, match="429"):
        person.post("open")
    assert visitor(server.address, participant="bob").post("start")["state"]["step"] == 0
    monkeypatch.setitem(app.RATES, "arrivals", 2)
    with pytest.raises(UsageError, match="429"):
        visitor(server.address, participant="cat").post("start")


@pytest.mark.parametrize(
    ("words", "cause"),
    [
        (["--key", "run/key.csv"], "lies in the run"),
        (["--completion-url", "javascript:alert(1)"], "--completion-url"),
        (["--completion-url", "https://{host}/done"], "--completion-url"),
        (["--completion-url", "https://example.org/?survey_code=XXXX"], "between single braces"),
        (["--return-url", "https://example.org/?code=${code}"], "--return-url"),
        (["--id-parameter", "?id="], "name alone"),
        (["--consent", "missing.txt"], "Cannot read --consent"),
        (["--pace", "nan"], "--pace"),
        (["--condition", "blokced"], "Did you mean 'blocked'"),
        (["--env-set", "test_trials=30000"], "limit is 20,000"),
        (["--set", "drift=1"], "--simulate"),
    ],
)
def test_bad_flags_are_refused_before_anything_is_written(cli, folder, words, cause):
    status, printed = cli("serve", "EGO-Flesch-v0", "--out", "run", "--port", 0, *words)
    assert status == 2 and cause in printed, printed
    assert list(folder.iterdir()) == []


def test_a_folder_goes_on_only_as_it_began(served, visitor):
    server = served()
    visitor(server.address, participant="ann").take(repeat(1))
    with pytest.raises(UsageError, match="Cannot listen"):
        served(out="other", port=httpx.URL(server.address).port)
    server.stop()
    before = record()
    for change in ({"seed": 1}, {"pace": 2}, {"options": TWO}, {"simulate": "random"}):
        with pytest.raises(UsageError, match="holds a different run"):
            served(**change)
    shutil.move("run.private", "kept")
    with pytest.raises(UsageError, match="missing or damaged"):
        served()
    assert record() == before


def test_a_server_that_nobody_holds_goes_on(folder, visitor, monkeypatch):
    stops = []
    monkeypatch.setattr(atexit, "register", stops.append)
    address = mnemogym.serve("EGO-Flesch-v0", out="run", short=True, port=0).address
    gc.collect()
    assert visitor(address, participant="ann").take([])["step"] == 0
    stops[-1]()


def test_a_hand_made_schedule_is_served_as_it_stands(served, visitor):
    design = mnemogym.schedule("EGO-Flesch-v0", participants=2, options=TWO, seed=5)
    design.assign(condition="mine").to_csv("design.csv", index=False)
    server = served(schedule="design.csv", options={})
    for name in ("ann", "bob"):
        visitor(server.address, participant=name).take(repeat(1))
    table, columns = server.run.table(), list(design)[2:]
    assert table[columns].to_numpy().tolist() == design[columns].to_numpy().tolist()
    assert set(table["condition"]) == {"mine"}
    with pytest.raises(UsageError, match="All places"):
        visitor(server.address, participant="cat").post("open")


def test_a_dry_run_gives_the_models_answers_and_says_that_it_is_simulated(served, cli):
    given = {"participants": 2, "options": {"trials": 8, "min_lag": 1, "lead_in": 1}}
    env = "EpisodicPolicy-LuckyColor-v0"
    run = served(env, simulate="random", practice=True, **given).run
    model = mnemogym.train("random", env, jobs=1, **given)
    columns = ["condition", "left", "right", "action", "reward"]
    given_by = [
        sorted(r.table(columns, asked=True)[columns].to_numpy().tolist()) for r in (run, model)
    ]
    assert given_by[0] == given_by[1]
    assert run.table()["participant"].str.startswith("simulated-").all()
    assert "simulated" in run.label and "simulated by random" in cli("evaluate", "run")[1]
    with pytest.raises(UsageError, match="its simulated is 'random'"):
        served(env, practice=True, **given)
