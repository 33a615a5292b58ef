"""A lab's own files and names, on invented trials."""

import io
import json
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import mnemogym
from mnemogym.envs import make_paradigm
from mnemogym.errors import UsageError
from mnemogym.fitting.replay import read_sessions
from mnemogym.runs.run import Run

TREES, STORIES = "EGO-Flesch-v0", "EGO-Beukers-v0"
SCREENS = """\
kind,part,context,leafiness,branchiness,reward_if_accepted,key,age
welcome,,,,,,,{age}
tree,train,1,5,1,50,j,{age}
pause,,,,,,,{age}
tree,test,1,4,4,25,j,{age}
tree,test,2,3,5,50,{last},{age}
"""
FLAGS = [
    *("--env", TREES, "--name", "sub-{participant}_{condition}.*", "--where", "kind=tree"),
    *("--column", "phase=part", "--column", "action=key"),
    *("--recode", "action:f=0", "--recode", "action:j=1"),
]


def read(trials, env=TREES, **arguments):
    if isinstance(trials, str):
        trials = pd.read_csv(io.StringIO(trials), dtype={"participant": str})
    return mnemogym.import_trials(trials, env, progress=False, **arguments)


def said(run):
    return " ".join(run.record["notes"])


def accuracies(table):
    return table[table["phase"] == "test"].groupby("participant")["correct"].mean().to_dict()


@pytest.fixture
def lab(folder):
    """01 is always right, 02 errs once, 03 leaves before the test, and 04 never responds."""
    lab = folder / "lab"
    lab.mkdir()
    whole = SCREENS.format(age=20, last="j")
    (lab / "sub-01_blocked.csv").write_text(whole)
    second = pd.read_csv(io.StringIO(SCREENS.format(age=31, last="f")))
    second.to_json(lab / "sub-02_interleaved.json", orient="records")  # as jsPsych writes it
    (lab / "sub-03_blocked.csv").write_text("".join(whole.splitlines(True)[:4]))
    (lab / "sub-04_blocked.csv").write_text(whole.replace(",j,", ",null,"))
    (lab / "sub-05_blocked.csv").write_text("")
    (lab / "readme.txt").write_text("Collected in May.")
    return lab


def test_a_folder_imports_in_one_command_and_names_who_is_missing(cli, lab):
    status, printed = cli("import", lab, *FLAGS, "--keep", "age", "--out", "run")
    table = mnemogym.load("run")
    assert status == 0 and accuracies(table) == {"01": 1, "02": 0.5}
    assert table["participant"].tolist() == ["01"] * 3 + ["03"] + ["02"] * 3
    assert table["trial"].tolist() == [0, 1, 2, 0, 0, 1, 2]
    assert table["age"].tolist() == [20] * 4 + [31] * 3
    for words in ("still count: '03' in", "no response: '04' in", "sub-05", "readme.txt"):
        assert words in printed


def test_dropouts_and_named_rows_can_be_left_out(cli, lab):
    files = sorted(lab.glob("sub-*"))
    assert cli("import", *FLAGS, *files, "--exclude-dropouts", "--out", "a")[0] == 0
    assert set(mnemogym.load("a")["participant"]) == {"01", "02"}
    _, printed = cli("evaluate", "a")
    assert "no response: '04' in" in printed and "left out: '03' in" in printed
    (lab / "sub-06_blocked.csv").write_text("".join(SCREENS.splitlines(True)[:2]))  # never began
    status, printed = cli("import", lab, *FLAGS, "--exclude", "participant=01", "--out", "b")
    assert status == 0 and "no row left: '01', '06'." in printed
    assert set(mnemogym.load("b")["participant"]) == {"02", "03"}


def test_without_phases_a_short_session_can_be_left_out(guessed):
    simulated, _ = guessed(TREES)
    options = make_paradigm(TREES, {}).SHORT
    cut = simulated.drop(columns="phase").iloc[:-5]
    run = read(cut, options=options, exclude_dropouts=True)
    assert set(run.table()["participant"]) == {"0"} and "left out: '1' in" in said(run)


@pytest.mark.parametrize(
    ("flags", "words"),
    [
        (["--where", "part=exam"], "It holds '', 'train', 'test'"),
        (["--where", "colour=red"], "no column colour"),
        (["--where", "part!=test"], "--exclude"),
        (["--exclude", "participant=1"], "no cell of participant"),
        (["--keep", "height"], "no column height"),
        (["--constant", "phase=test"], "has a phase column"),
        (["--name", "{participant}.tsv"], "no file that fits"),
    ],
)
def test_what_matches_nothing_is_refused(cli, lab, flags, words):
    usual = FLAGS[:2] + FLAGS[4:] if "--name" in flags else FLAGS
    status, printed = cli("import", lab, *usual, *flags, "--out", "run")
    assert status == 2 and words in printed and not Path("run").exists()


def test_a_refusal_names_the_file_and_a_second_copy_is_refused(cli, lab):
    shutil.copy(lab / "sub-01_blocked.csv", lab / "sub-01_blocked.old.csv")
    printed = cli("import", lab, *FLAGS, "--out", "run")[1]
    assert "Row 3 of" in printed and "blocked.old.csv is a duplicate of row 3 of" in printed


def test_a_dataframe_gives_the_run_of_its_file(imported, trees):
    frame = pd.read_csv(io.StringIO(trees), dtype={"participant": str})
    before, clean = frame.copy(), imported(trees)
    for form in (frame, frame.convert_dtypes(), frame.set_index(["participant", "trial"])):
        pd.testing.assert_frame_equal(read(form).table(), clean)
    pd.testing.assert_frame_equal(read(frame.astype("category")).table(), clean)
    pd.testing.assert_frame_equal(frame, before)
    with pytest.raises(UsageError, match="Row 1 has leafiness '9'"):
        read(frame.assign(leafiness=[5, 9, 4, 2, 1, 3, 2]))


def test_a_constant_stands_for_a_column():
    frame = pd.DataFrame({"participant": "a", "correct": [True, False, True, True]})
    run = read(frame, conditions="blocked", constant={"phase": "test"})
    assert accuracies(run.table()) == {"a": 0.75}


def test_a_recode_matches_a_number_however_it_is_written(imported, trees):
    frame = pd.read_csv(io.StringIO(trees), dtype={"participant": str})
    swapped = frame.assign(action=1 - frame["action"])  # pandas writes 0.0 and 1.0
    flags = ("--recode", "action:0=1", "--recode", "action:1=0")
    pd.testing.assert_frame_equal(imported(swapped, *flags), imported(trees))
    assert len(imported(swapped, *flags, "--recode", "action:up=1")) == 7
    assert "in --recode that no cell of action has: 'up'" in imported.printed
    assert "It holds '0', '1', ''" in imported(trees, "--recode", "action:up=1")
    assert "no cell of condition" in imported(trees, "--condition", "INT=interleaved")


def test_a_covariate_never_takes_one_of_our_names(trees):
    frame = pd.read_csv(io.StringIO(trees)).assign(score=7, reward=3, code="012")
    run = read(frame, keep=["score", "reward", "code"])
    table = run.table()
    assert table[["own_score", "own_reward", "code"]].iloc[0].tolist() == [7, 3, "012"]
    assert table["reward"].tolist() == [0, 0, 0, 0, -50, 0, 0] and "own_score" in said(run)


def stories(numbers, phases):
    story = {"state": [0, 1, 3, 5, 7], "next_state": [1, 3, 5, 7, 0]}
    story |= {"left": [-1, -1, 5, 7, -1], "right": [-1, -1, 6, 8, -1], "action": 0}
    parts = [
        pd.DataFrame(story).assign(story=n, phase=p) for n, p in zip(numbers, phases, strict=True)
    ]
    return pd.concat(parts).assign(participant="a", condition="blocked")


def test_stories_that_start_again_are_counted_on_and_can_be_fitted():
    run = read(stories([1, 2, 1, 1], ["train", "train", "train", "test"]), STORIES)
    (session,) = read_sessions(run)
    assert session.schedule["story"][::5].tolist() == [1, 2, 3, 4]
    assert session.schedule["position"].tolist() == [0, 1, 2, 3, 4] * 4
    with pytest.raises(UsageError, match="lower story"):
        read(stories([1, 5, 3], ["train"] * 3), STORIES)


def test_a_run_that_a_fit_would_refuse_is_not_said_to_fit():
    run = read(stories([1, 1], ["test", "test"]), STORIES)  # one story of ten steps
    assert "position=5" in run.record["unfit"]


def test_diagonal_trees_are_not_taken_for_straight_ones():
    schedule = make_paradigm(TREES, {"rules": "diagonal"}).draw(np.random.default_rng(0))
    frame = pd.DataFrame(schedule).assign(participant="a", condition="blocked", action=1)
    run = read(frame)
    assert run.options["rules"] == "diagonal" and "rules=diagonal" in said(run)
    with pytest.raises(UsageError, match="rules=diagonal"):
        read(frame, options={"rules": "cardinal"})


def test_a_run_with_a_missing_doubled_or_changed_file_is_refused(folder, trees):
    def spoilt(name, spoil):
        read(trees, out=name)
        spoil(Path(name, "trials", "blocked.people.parquet"))
        with pytest.raises(UsageError, match="blocked"):
            Run(name).table()

    spoilt("missing", Path.unlink)
    spoilt("doubled", lambda file: shutil.copy(file, file.with_name("blocked.copy.parquet")))
    spoilt("changed", lambda file: pd.read_parquet(file)[:-1].to_parquet(file))
    assert len(read(trees, out="missing").table()) == 7  # importing again mends it


def test_a_colon_in_a_path_is_part_of_its_name(folder, trees):
    pd.read_csv(io.StringIO(trees)).to_parquet(folder / "in:1.parquet")
    run = mnemogym.import_trials("in:1.parquet", TREES, out="lr:0.1", progress=False)
    assert len(run.table()) == mnemogym.export("lr:0.1", "lr:0.1.csv") == 7


def test_an_import_of_the_first_release_opens_and_is_the_same_import(folder, trees):
    shutil.copytree(Path(__file__).with_name("format-1"), "old")
    assert "files" not in json.loads(Path("old/run.json").read_text())
    assert accuracies(Run("old").table()) == {"Zoë": 1, "007": 0.5}
    assert len(read(trees, out="old").table()) == 7


def test_the_same_trials_have_the_digest_that_release_0_2_0_gave_them():
    # Otherwise importing again into that release's folder is refused.
    assert read(stories([1], ["test"]), STORIES).record["trials_hash"] == "98524df8dd17d0fd"
