"""An imported run can be published as it is. The IDs here are invented."""

import json
import shutil
from pathlib import Path

import pandas as pd
import pytest

import mnemogym
from mnemogym.errors import UsageError
from mnemogym.runs.report_folder import put

TREES = "EGO-Flesch-v0"
IDS = [
    *("5f3c9a1be2d74a0012ab34cd", "5F3C9A1BE2D74A0012AB34CE", "A2QX7KM4ZR91TB", "AKXQWERTYUIOP"),
    *("ann@example.org", "48213", "8812345", "123e4567-e89b-12d3-a456-426614174000"),
    *("R_1kQz8LmN0pXv3Ty", "k3x9w2qa", "Ann Smith", "555-010-0199", "s01_ann@example.org"),
]
pytestmark = pytest.mark.usefixtures("folder")


def table_of(*labels):
    """Person i is right on the first i of as many trials as there are people."""
    trials = range(len(labels))
    rows = [(who, "test", trial < i) for i, who in enumerate(labels) for trial in trials]
    return pd.DataFrame(rows, columns=["participant", "phase", "correct"])


def read(trials, out="run", **arguments):
    return mnemogym.import_trials(trials, TREES, conditions="blocked", out=out, **arguments)


def key(run="run"):
    return pd.read_csv(f"{run}.key.csv", dtype=str).set_index("participant")["id"]


def published(run="run"):
    return Path(run, "run.json").read_text() + mnemogym.load(run).to_csv()


@pytest.mark.parametrize("label", IDS)
def test_an_id_gets_a_pseudonym_and_plain_labels_beside_it_stay(label):
    read(table_of("s01", "007", label))
    ((name, original),) = key().items()
    assert original == label and label not in published()
    right = mnemogym.load("run").groupby("participant")["correct"].sum()
    assert right.to_dict() == {"s01": 0, "007": 1, name: 2}


def test_plain_labels_need_no_key():
    labels = ["s01", "007", "sub-12", "1001", "pilot", "exp2_s01", "P7b", "blocked-original-03"]
    assert set(read(table_of(*labels)).table()["participant"]) == set(labels)
    assert [path.name for path in Path().iterdir()] == ["run"]


@pytest.mark.parametrize("heading", ["sona_id", "User name", "participant_id"])
def test_plain_labels_get_pseudonyms_under_a_platforms_heading_or_on_request(heading):
    trials = table_of("4217", "jsmith92").rename(columns={"participant": heading})
    columns, asked = {"participant": heading}, heading == "participant_id"
    read(trials, columns=columns, pseudonyms=asked)
    assert set(key()) == {"4217", "jsmith92"}
    assert set(mnemogym.load("run")["participant"]) == set(key().index)
    kept = read(trials, "kept", columns=columns, keep_labels=not asked)
    assert set(kept.table()["participant"]) == {"4217", "jsmith92"}


def test_unused_headings_are_printed_and_never_published(capsys):
    read(table_of("s1", "s2").assign(**{"note jo@example.org": ""}))
    assert "jo@" in capsys.readouterr().out and "jo@" not in published()


def test_labels_can_be_kept():
    assert set(read(table_of(*IDS), keep_labels=True).table()["participant"]) == set(IDS)


def test_neither_a_pseudonym_nor_the_order_of_rows_follows_from_the_ids():
    first, second = read(table_of(*IDS), "a"), read(table_of(*reversed(IDS)), "b")
    pd.testing.assert_frame_equal(first.table(), second.table())
    assert first.record["trials_hash"] == second.record["trials_hash"]


def test_people_with_the_same_trials_stay_apart():
    read(table_of(*IDS[:3]).assign(correct=1), between=True)
    assert mnemogym.load("run")["participant"].nunique() == 3 and set(key()) == set(IDS[:3])


def test_files_names_and_excluded_values_are_printed_and_never_published(capsys):
    empty, passed, excluded, absent, recoded, silent, odd = (f"{c * 20}1234" for c in "abcdefg")
    Path("lab").mkdir()
    trials = table_of("s1", excluded, recoded, silent).assign(response_time="0.5")
    trials = trials.assign(correct=trials["correct"].mask(trials["participant"] == silent))
    trials[1:].to_csv("lab/all.csv", index=False)
    trials[:1].assign(participant="s9", response_time="slow").to_csv(f"lab/{odd}.csv", index=False)
    Path(f"lab/{empty}.csv").write_text("participant,phase\n")
    Path(f"lab/{passed}.log").write_text("log")
    exclude, recode = {"participant": [excluded, absent]}, {"participant": {recoded: "s2"}}
    run = read("lab", exclude=exclude, recode=recode)
    printed = capsys.readouterr().out
    assert all(name in printed for name in (empty, passed, excluded, absent, silent, odd))
    assert "1234" not in published() and "lab/" not in published()
    assert run.notes == [f"Left out, for giving no response: {key().index[0]!r} in blocked."]


def test_importing_again_keeps_the_run_and_the_keys_own_columns(snapshot):
    read(table_of(*IDS[:2]))
    pd.read_csv("run.key.csv").assign(paid="yes").to_csv("run.key.csv", index=False)
    before = snapshot()
    read(table_of(*IDS[:2]))
    assert snapshot() == before
    with pytest.raises(UsageError, match="other trials"):
        read(table_of(*IDS[:3]))
    assert snapshot() == before
    shutil.rmtree("run")
    read(table_of(*IDS[:3]))
    assert set(mnemogym.load("run")["participant"]) <= set(key().index)
    assert pd.read_csv("run.key.csv")["paid"].count() == 2
    Path("run").rename("moved")
    with pytest.raises(UsageError, match="another run"):
        read(table_of(*IDS[:3]))


def test_an_old_import_opens_and_importing_again_makes_it_private():
    shutil.copytree(Path(__file__).with_name("imported-0.2.0"), "run")
    put(Path("run"), "Old", dict.fromkeys(["report.html", "tables/all.csv"], b"ann@"), ())
    assert mnemogym.load("run")["participant"].tolist() == ["ann@example.org"] * 2 + ["s02"]
    trials = {"participant": ["ann@example.org"] * 2 + ["s02"], "correct": [1, 0, 1]}
    trials = pd.DataFrame(trials).assign(phase="test", response_time=[800, 1250, 500])
    with pytest.raises(UsageError, match="other trials"):
        read(trials.assign(correct=1))
    assert read(trials).table()["response_time"].tolist() == [0.8, 1.25, 0.5]
    assert "ann@" not in published() and not Path("run/report.html").exists()
    assert not Path("run/tables/all.csv").exists() and not Path("run/.report.json").exists()
    assert json.loads(Path("run/run.json").read_text())["format"] > 1
