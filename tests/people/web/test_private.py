"""What a study keeps private, the key file, withdrawal, and what a restart refuses."""

import json
import shutil
from dataclasses import dataclass, replace
from itertools import repeat
from pathlib import Path

import gymnasium as gym
import numpy as np
import pandas as pd
import pytest

import mnemogym
from mnemogym.envs import PARADIGMS
from mnemogym.envs.flesch import Flesch
from mnemogym.envs.paradigm import Tile
from mnemogym.errors import UsageError
from mnemogym.people.private import KeyFile
from mnemogym.people.web import roster

ENV, TINY = "EGO-Flesch-v0", {"curriculum": "tiny=A2 B2", "test_trials": 2}
ID = "5f3c9a0b1d2e4f6a7b8c9d0e"


def key(name="run.key.csv", **reading):
    return pd.read_csv(name, dtype=str, keep_default_na=False, **reading)


def holders(name, *folders):
    """Return the files whose name or content holds a text. Tables are searched unpacked."""
    files = [path for folder in folders for path in Path(folder).rglob("*") if path.is_file()]
    return [
        path
        for path in files
        if name.lower() in str(path).lower()
        or name.encode() in path.read_bytes()
        or (path.suffix == ".parquet" and name in pd.read_parquet(path).to_csv())
    ]


@pytest.fixture
def study(served, visitor):
    """Serve with the default of pseudonyms, let each ID accept all six trees, and stop."""

    def run(*ids, **given):
        with served(**{"keep_labels": False} | given) as server:
            for name in ids:
                visitor(server.address, id=name).take(repeat(1))
        return server

    return run


def test_whatever_a_link_carries_stays_out_of_the_run(served, visitor, capsys):
    links = [
        *({"participant": name} for name in (ID.upper(), f"{ID}/", "jo@uni.example", "A2XKQ9Z7")),
        {"PROLIFIC_PID": ID, "STUDY_ID": "study7", "SESSION_ID": "visit9"},
        {"workerId": "WORKER1", "assignmentId": "TASK22"},
        {"sona_id": "991177"},
    ]
    with served(keep_labels=False) as server:
        for link in links:
            visitor(server.address, **link).take(repeat(1))
    mnemogym.export("run", "run/sessions.jsonl")
    printed = capsys.readouterr().out
    for value in (value for link in links for value in link.values()):
        assert not holders(value, "run") and value not in printed
    assert key()["id"].tolist() == [next(iter(link.values())) for link in links]
    assert key()["link"][5] == "assignmentid=TASK22" and key()["session_id"][4] == "visit9"
    assert set(key()["participant"]) == set(mnemogym.load("run")["participant"])
    # Neither the files' times nor the record's order tells who came when.
    assert len({path.stat().st_mtime for path in Path("run/trials").iterdir()}) == 1
    record = json.loads(Path("run/run.json").read_text())
    assert all(list(record[name]) == sorted(record[name]) for name in ("files", "pages"))
    assert not list(Path("run").glob("*.sqlite*"))
    assert Path("run.private").stat().st_mode & 0o077 == 0
    with pytest.raises(UsageError, match="not valid"):
        visitor(served().address, participant=min(record["pages"])).post("open")


def test_the_key_file_lists_everyone_with_what_they_did_and_earned(served, visitor):
    with served() as server:
        visitor(server.address, participant="ann").take(repeat(1))
        visitor(server.address, id="=1+1").take([0, 1])
    pays = mnemogym.schedule(ENV, participants=2, options=TINY)["reward_if_accepted"]
    rows = key()
    assert rows[["id", "condition", "finished", "steps"]].to_numpy().tolist() == [
        ["ann", "tiny", "yes", "6"],
        ["'=1+1", "tiny", "no", "2"],
    ]
    assert rows["earned"].astype(float).tolist() == [pays[:4].sum(), pays[7]]  # no pay at test
    began, ended = pd.to_datetime(rows.loc[0, ["started_at", "finished_at"]])
    assert began <= ended <= pd.Timestamp.now("UTC") and rows["finished_at"][1] == ""


@pytest.mark.parametrize(
    ("separator", "encoding", "title"),
    [(",", "utf-8-sig", ""), (";", "cp1252", "Zahlungen;;\r\n;;\r\n"), ("\t", "utf-16", "")],
)
def test_a_spreadsheet_may_edit_and_save_the_key_file(study, visitor, separator, encoding, title):
    long = "123456789012345678"
    study("004217", long)
    saved = key().assign(id=["4217", "1.23457E+17"], paid=["-1,50 €", "März"])[::-1]
    saved = saved.rename(columns=str.title).to_csv(
        sep=separator, index=False, lineterminator="\r\n"
    )
    Path("run.key.csv").write_bytes(f"{title}{saved}\r\nin all\r\n".encode(encoding))
    assert study("004217", "new").summary() == "Finished: tiny 3. Unfinished: 0."
    reading = {"sep": separator, "skiprows": title.count("\n")}
    reading["encoding"] = "cp1252" if encoding == "cp1252" else "utf-8"
    rows = key(**reading)
    assert rows["Id"].tolist() == [long, "004217", "", "", "new"]
    assert rows["Paid"][:2].tolist() == ["März", "-1,50 €"] and rows["Participant"][3] == "in all"
    mnemogym.withdraw("run", "004217")
    assert key(**reading)["Paid"][:2].tolist() == ["März", ""]
    assert mnemogym.load("run")["participant"].nunique() == 2


def test_the_key_file_is_never_the_only_copy_and_never_stops_the_study(study, monkeypatch, capsys):
    def locked(*_):
        raise PermissionError("Another program has it open")

    study("a1")
    before = key()
    Path("run.key.csv").unlink()
    study()
    assert key().equals(before)
    with monkeypatch.context() as patch:
        patch.setattr(KeyFile, "save", locked)
        assert study("b2").summary() == "Finished: tiny 2. Unfinished: 0."
    assert "out of date" in capsys.readouterr().out
    Path("run.key.csv").write_text("thesis,chapter\n1,2\n")
    with pytest.raises(UsageError, match="is no key file"):
        study()


def test_runs_that_share_a_key_file_keep_each_others_rows(served, visitor):
    servers = [served(out=name, key="all.csv") for name in ("one", "two")]
    for server, name in zip(servers * 2, ("a1", "a1", "b2", "c3"), strict=True):
        visitor(server.address, id=name).take(repeat(1))
    for server in servers:
        server.stop()
    mnemogym.withdraw("one", "a1")  # the run remembers its key file
    assert key("all.csv")[["id", "finished"]].to_numpy().tolist() == [
        [name, "yes"] for name in ("a1", "b2", "c3")
    ]
    assert mnemogym.load("two")["participant"].nunique() == 2


def test_a_renamed_run_keeps_its_people_and_a_new_one_does_not_take_them(study, snapshot):
    study("a1", "b2")
    Path("run").rename("wave1")
    before = snapshot()
    with pytest.raises(UsageError, match=r"another run, which is now .*wave1\.private"):
        study("c3")
    assert snapshot() == before
    mnemogym.withdraw("wave1", "a1")
    for suffix in (".private", ".key.csv"):
        Path(f"run{suffix}").rename(f"wave1{suffix}")
    study("c3")
    with pytest.raises(UsageError, match="Nobody in run"):
        mnemogym.withdraw("run", "b2")
    assert study("b2", out="wave1").summary() == "Finished: tiny 1. Unfinished: 0."
    assert key("wave1.key.csv")["id"].tolist() == ["b2"] and key()["id"].tolist() == ["c3"]
    shutil.copytree("wave1", "copy")
    with pytest.raises(UsageError, match="is a copy of"):
        mnemogym.withdraw("copy", "b2")


@pytest.mark.parametrize(
    ("given", "renamed", "run", "listed"),
    [
        ("lab/pay/list.csv", {"lab": "lab2"}, "lab2/run", "lab2/pay/list.csv"),
        ("list.csv", {"lab": "deep/lab"}, "deep/lab/run", "list.csv"),
        (None, {"lab/run": "lab/b", "lab/run.key.csv": "lab/b.key.csv"}, "lab/b", "lab/b.key.csv"),
        (
            None,
            {"lab/run": "lab/b", "lab/run.private": "lab/b.private"},
            "lab/b",
            "lab/run.key.csv",
        ),
    ],
)
def test_a_withdrawal_finds_the_list_after_a_move(study, given, renamed, run, listed):
    study("ALICE", "BOB", out="lab/run", key=given)
    for old, new in renamed.items():
        Path(new).parent.mkdir(exist_ok=True)
        Path(old).rename(new)
    with pytest.raises(UsageError, match="There is no key file"):
        mnemogym.withdraw(run, "ALICE", key="list.cvs")
    with pytest.raises(UsageError, match="a second list"):
        study(out=run, key="second.csv")
    mnemogym.withdraw(run, "ALICE")
    assert not holders("ALICE", ".") and list(Path().rglob("*.csv")) == [Path(listed)]


def test_a_restored_backup_keeps_later_rows_and_a_stale_list_brings_nobody_back(study):
    study("ALICE", out="lab/run", key="list.csv")
    shutil.copytree("lab", "backup")
    study("BOB", out="lab/run")
    stale = Path("list.csv").read_bytes()
    study(out="backup/run")
    assert key("list.csv")["id"].tolist() == ["ALICE", "BOB"]
    mnemogym.withdraw("lab/run", "BOB")
    Path("list.csv").write_bytes(stale)
    study(out="lab/run")
    assert key("list.csv")["id"].tolist() == ["ALICE"]


def test_a_kill_before_the_first_person_is_listed_frees_nothing(study):
    study()
    empty = Path("run/run.json").read_bytes()
    study("a1")
    Path("run/run.json").write_bytes(empty)
    with pytest.raises(UsageError, match=r"its pace is 0, not 2\. Everyone in a run"):
        study(pace=2)


def test_after_a_withdrawal_no_file_holds_the_person(study, served, visitor, folder):
    study(ID, "other")
    with served(keep_labels=False) as server:
        visitor(server.address, id="half-way").take([1])
    done, _, slow = key()["participant"]
    mnemogym.evaluate("run")
    assert Path("run/report.html") in holders(slow, "run")
    # What a kill leaves between writing a file and renaming it.
    for path in map(Path, ("run.key.csv", "run/run.json", f"run/trials/tiny.{done}.parquet")):
        shutil.copy(path, path.with_name(f".{path.name}.{'0' * 32}.part"))
    mnemogym.export("run", "run/mine.csv")
    Path("run/readme.txt").write_text("About this study")
    with pytest.raises(UsageError, match=r"may hold this person: 'mine.csv'\. Delete"):
        mnemogym.withdraw("run", ID)
    Path("run/mine.csv").unlink()
    assert [mnemogym.withdraw("run", name) for name in (ID, slow)] == [done, slow]
    assert not any(holders(name, folder) for name in (ID, done, slow, "half-way"))
    assert key()["id"].tolist() == ["other"] and Path("run/readme.txt").exists()
    assert len(mnemogym.load("run")) == 6


def test_a_fit_that_included_someone_who_withdrew_says_so(study, cli):
    study("a1", "b2", "c3")
    mnemogym.fit("run", "random", out="fit", participants=2, jobs=1)
    mnemogym.withdraw("run", "a1")
    status, printed = cli("evaluate", "fit")
    assert status == 2 and "withdr" in printed, printed


def test_a_restart_must_tell_people_the_same(study):
    for name, text in (("consent", "I agree."), ("hint", "Leaves matter."), ("other", "Plant!")):
        Path(name).write_text(text)
    study(seed=3)  # nobody has begun, so this binds nothing
    study("a1", consent="consent", instructions="hint")
    for given, cause in [
        ({"instructions": "hint"}, "another `consent=`"),
        ({"instructions": "hint", "consent": "other"}, "another `consent=`"),
        ({"consent": "consent"}, "another `instructions=`"),
        ({"consent": "consent", "instructions": "other"}, "another `instructions=`"),
    ]:
        with pytest.raises(UsageError, match=cause):
            study(**given)
    Path("consent").write_text("I agree.\n")
    study("b2", consent="consent", instructions="hint")
    assert json.loads(Path("run/run.json").read_text())["instructions"] == "Leaves matter."


def test_a_restart_refuses_an_edited_schedule_function(study):
    rows = mnemogym.schedule(ENV, options=TINY)
    study("a1", schedule={"mine": lambda rng: rows[:4]})
    with pytest.raises(UsageError, match="another version of the paradigm or the schedule"):
        study(schedule={"mine": lambda rng: rows[1:5]})
    study("b2", schedule={"mine": lambda rng: rows[:4]})
    unseeded = {
        "mine": lambda rng: rows.assign(exemplar=np.random.default_rng().integers(4, size=6))
    }
    with pytest.raises(UsageError, match="Draw everything random from the `rng`"):
        study(schedule=unseeded, out="other")


@pytest.mark.parametrize("edit", ["draw", "rewards", "prompt", "picture", "instructions"])
def test_a_restart_refuses_an_edited_paradigm(study, monkeypatch, edit):
    edits = set()

    @dataclass(frozen=True)
    class Mine(Flesch):
        def instructions(self):
            return "Hurry." if "instructions" in edits else "Plant."

        def draw(self, rng):
            drawn = super().draw(rng)
            return drawn | {"exemplar": drawn["exemplar"] * ("draw" not in edits)}

        def script(self, schedule):
            script = super().script(schedule)
            return replace(script, rewards=script.rewards + ("rewards" in edits))

        def view(self, info):
            view = super().view(info)
            image = 255 - view.stimulus.image if "picture" in edits else view.stimulus.image
            prompt = view.prompt + "!" * ("prompt" in edits)
            return replace(view, prompt=prompt, stimulus=Tile("", image))

    monkeypatch.setattr(PARADIGMS, "paths", dict(PARADIGMS.paths))
    mnemogym.register("Mine-v0", Mine)
    try:
        for name in ("a1", "b2"):
            study(name, env="Mine-v0", options=TINY)
        edits.add(edit)
        with pytest.raises(UsageError, match="another version of the paradigm"):
            study(env="Mine-v0", options=TINY)
    finally:
        del gym.registry["Mine-v0"]


def test_whoever_was_offered_a_place_gets_it(served, visitor, monkeypatch):
    with served(participants=1) as server:
        ticket = visitor(server.address, id="slow").post("open")["ticket"]
    assert not holders("slow", ".")
    server = served(participants=1)
    visitor(server.address, id="quick").take(repeat(1))
    with pytest.raises(UsageError, match="load it again"):
        visitor(server.address, id="other").post("start", ticket=ticket)
    assert visitor(server.address, id="slow").post("start", ticket=ticket)["state"]["step"] == 0
    monkeypatch.setattr(roster, "READING", 0)
    address = served(participants=1, out="second").address
    assert all(visitor(address, id=name).post("open")["ticket"] for name in ("a1", "b2"))


def test_the_completion_link_carries_each_persons_code(served, visitor):
    url = "https://example.org/credit?token=a%2Fb&survey_code={sona_id}"
    address = served(completion_url=url).address
    state = visitor(address, SONA_ID="12 &x=/é#").take(repeat(1))
    assert state["completion_url"] == url.format(sona_id="12%20%26x%3D%2F%C3%A9%23")
    for code in "12":  # `id` is here the study's, and names nobody
        state = visitor(address, id="study7", sona_id=code).post("start")["state"]
        assert state["step"] == 0 and visitor(address, sona_id=code).take([1])["step"] == 1
    visitor(address, participant="s1", sona_id="555").take([1])
    assert visitor(address, participant="s1").take(repeat(1))["completion_url"].endswith("=555")
    with pytest.raises(UsageError, match="lacks your sona_id"):
        visitor(address, id="7").post("open")


def test_any_parameter_can_name_people(served, visitor):
    server = served(id_parameter="RID")
    for name in ("a1", "b2", "a1"):
        visitor(server.address, rid=name, id="shared").take(repeat(1))
    assert key()["id"].tolist() == ["a1", "b2"]
    server.stop()
    with pytest.raises(UsageError, match="does not say who you are"):
        visitor(served().address, id="7").post("open")  # the run remembers the parameter


def test_a_broken_link_is_refused(served, visitor):
    server = served()
    unfilled = [
        "{{%PROLIFIC_PID%}}",
        "%SURVEY_CODE%",
        "${e://Field/id}",
        "[ID]",
        "null",
        "XXXX",
        "",
    ]
    for name in (*unfilled, "\ufffdCOUNT%", "a\x1b[2J", "x" * 201):
        with pytest.raises(UsageError, match="go back to where you were invited"):
            visitor(server.address, PROLIFIC_PID=name).post("start")
    with pytest.raises(UsageError, match="does not say who you are"):
        visitor(server.address, assignmentId="ASSIGNMENT_ID_NOT_AVAILABLE").post("open")
    assert server.summary().endswith("Unfinished: 0.")


@pytest.fixture
def old(folder):
    """A study of release 0.2.0, with scripted answers: two have finished, and 004217 has not."""
    shutil.copytree(Path(__file__).with_name("served-0.2.0"), folder, dirs_exist_ok=True)
    Path("consent.txt").write_text("I agree.")
    return {"consent": "consent.txt", "practice": True, "keep_labels": False}


def test_a_study_of_release_0_2_0_goes_on_whole(old, served, visitor):
    before, label = mnemogym.load("run"), "SCRIPTED0WORKER"
    mnemogym.evaluate("run")
    Path("run.key.csv").rename("kept.csv")
    with pytest.raises(UsageError, match="would count as new"):
        served(**old)
    key("kept.csv").assign(paid=["yes", ""]).to_csv("run.key.csv", index=False, sep=";")
    with pytest.raises(UsageError, match="another `consent=`"):
        served(**old | {"consent": None})
    assert Path("run/responses.sqlite").exists() and not Path("run.private").exists()
    with served(**old) as server:
        for link in ({"PROLIFIC_PID": "a" * 24}, {"participant": label}):
            assert "screen" not in visitor(server.address, **link).post("open")["state"]
        visitor(server.address, id="004217", workerId="ignored then").take([1, 1, 0])
    rows = key(sep=";")
    assert rows[["id", "session_id", "finished", "paid", "page"]].to_numpy().tolist() == [
        ["a" * 24, "visit9", "yes", "yes", "0.2.0"],
        ["004217", "", "yes", "", f"0.2.0 {mnemogym.__version__}"],
        [label, "", "yes", "", "0.2.0"],
    ]
    table = mnemogym.load("run").set_index("participant")
    assert table.loc[rows["participant"][1], "action"].tolist() == [1, 0, 1, 1, 1, 0]
    earned = table.groupby("participant")["reward"].sum()[rows["participant"]]
    assert rows["earned"].astype(float).tolist() == earned.tolist()
    assert len({path.stat().st_mtime for path in Path("run/trials").iterdir()}) == 1
    assert not holders(label, "run") and not list(Path("run").glob("*.sqlite*"))
    served(**old | {"keep_labels": True}).stop()
    after = mnemogym.load("run")
    earlier = after[after["participant"].isin(before["participant"])].reset_index(drop=True)
    pd.testing.assert_frame_equal(earlier, before, check_like=True)


def test_someone_withdraws_from_a_study_of_release_0_2_0(old, folder):
    gone = mnemogym.withdraw("run", "a" * 24)
    assert not holders(gone, folder) and not holders("a" * 24, folder)
    assert set(mnemogym.load("run")["participant"]) == {"SCRIPTED0WORKER"}
    assert key()["id"].tolist() == ["004217", "SCRIPTED0WORKER"]
