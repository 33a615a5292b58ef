"""A hand-made schedule is read as people's trials are."""

from pathlib import Path

import pandas as pd
import pytest

import mnemogym
from mnemogym.api.schedule import hand_made
from mnemogym.errors import UsageError
from mnemogym.runs.run import Run

TREES, STORIES = "EGO-Flesch-v0", "EGO-Beukers-v0"


@pytest.fixture(scope="module")
def design():
    return mnemogym.schedule(TREES, conditions="blocked", participants=3)


def played(table, env=TREES):
    """Return the sessions that a table gives, one after another."""
    sources = hand_made(table, env).sources
    return pd.concat([pd.DataFrame(each) for own in sources.values() for each in own])


def test_a_schedule_is_read_as_people_save_it(folder):
    header = "Context;Leafiness;Branchiness;Reward if accepted;notes"
    Path("mine.csv").write_text(f"My design\n{header}\n2;1;2;−25,0;x\n", "utf-8")
    assert played("mine.csv")[["context", "reward_if_accepted"]].to_numpy().tolist() == [[2, -25]]


def test_numbers_that_restart_in_the_test_follow_the_training(design):
    restarting = design.assign(trial=design.groupby(["participant", "phase"]).cumcount())
    by_number = restarting.sort_values(["trial", "participant"])
    pd.testing.assert_frame_equal(played(by_number), played(design))


def test_stories_that_start_again_are_counted_on():
    stories = mnemogym.schedule(STORIES).drop(columns="position")
    first = stories.groupby("phase")["story"].transform("min")
    restarting = stories.assign(story=stories["story"] - first)
    pd.testing.assert_frame_equal(played(restarting, STORIES), played(stories, STORIES))


def test_sessions_keep_the_order_of_the_table(design):
    renamed = design.assign(participant=design["participant"].map({0: 9, 1: 10, 2: 1}))
    assert played(renamed)["leafiness"].tolist() == design["leafiness"].tolist()


@pytest.mark.parametrize(
    ("change", "words"),
    [
        (lambda t: t.rename(columns={"participant": "subject"}), "several values of subject"),
        (lambda t: t.rename(columns={"participant": "Subj ID"}).drop(columns="trial"), "Subj ID"),
        (lambda t: t.rename(columns={"participant": "vp"}), "Row 600 is a duplicate of row 0"),
        (lambda t: t.rename(columns={"participant": "vp"}).drop(columns="trial"), "Row 600 "),
        (lambda t: t.assign(participant=0, group=t["participant"]).drop(columns="trial"), "group"),
        (
            lambda t: t.rename(columns={"participant": "list"}).drop(columns=["trial", "phase"]),
            "list",
        ),
        (lambda t: t.rename(columns={"participant": "run"}), "several values of run"),
        (lambda t: t.rename(columns={"participant": "subject"}).assign(trial=t.index), "subject"),
        (lambda t: t[::-1].assign(trial=t["trial"] % 400), "begins a phase that usually comes"),
        (lambda t: t.assign(trial=t["trial"] % 50), "duplicate"),
        (lambda t: t.assign(reward_if_accepted=t.index // 700 * 10), "Row 700, of participant '1'"),
    ],
)
def test_sessions_are_never_merged_or_shuffled(design, change, words):
    with pytest.raises(UsageError, match=words):
        played(change(design))


@pytest.mark.parametrize("heading", ["run", "session"])
def test_one_numbered_session_may_have_parts_and_the_notes_are_printed(design, heading, capsys):
    one = design[:600].drop(columns="participant")
    parts = one.assign(**{heading: one["trial"] // 100})
    pd.testing.assert_frame_equal(played(parts), played(one))
    mnemogym.train("random", TREES, schedule=parts, participants=1, jobs=1)
    assert f"Columns left out: '{heading}'." in capsys.readouterr().out


def test_sessions_may_differ_in_length(design, folder):
    uneven = design[design["trial"] < 10 + design["participant"]]
    run = mnemogym.train("random", TREES, schedule=uneven, participants=4, jobs=1, progress=False)
    assert run.table().groupby("participant").size().tolist() == [10, 11, 12, 10]


def test_a_written_schedule_of_sessions_that_respond_gives_the_same_run(folder):
    env, options = "Classic-CardSort-v0", {"criterion": 1, "n_rules": 3, "n_cards": 30}
    assert len(mnemogym.schedule(env, participants=4, options=options, out="s.csv")) == 4 * 30
    given, drawn = (
        mnemogym.train("random", env, schedule=each, options=options, participants=4, jobs=1)
        for each in ("s.csv", None)
    )
    pd.testing.assert_frame_equal(given.table(), drawn.table(), check_like=True)
    assert given.table().groupby("participant").size().nunique() > 1


def test_a_run_is_no_schedule(imported, trees):
    imported(trees)
    with pytest.raises(UsageError, match="Export the run"):
        played(Run(Path("run-0")))
