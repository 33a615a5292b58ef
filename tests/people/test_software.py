"""What experiment software and browsers leave behind, on invented trials."""

import io
import json
import shutil
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import mnemogym
from mnemogym.envs.flesch import Flesch
from mnemogym.errors import UsageError

TREES = "EGO-Flesch-v0"
pytestmark = pytest.mark.usefixtures("folder")


def read(trials, **arguments):
    if isinstance(trials, str) and "\n" in trials:
        Path("t.txt").write_text(trials, "utf-8")
        trials = "t.txt"
    if "condition" not in getattr(trials, "columns", ()):
        arguments = {"conditions": "blocked"} | arguments
    return mnemogym.import_trials(trials, TREES, progress=False, **arguments)


def accuracies(run):
    return run.table().query("phase == 'test'").groupby("participant")["correct"].mean().to_dict()


def person(seed, skill=0.7):
    """Someone on the schedule that everyone has, who is right with this probability."""
    trials = mnemogym.schedule(TREES, conditions="blocked")
    right = np.random.default_rng(seed).random(len(trials)) < skill
    return trials.assign(action=((trials["reward_if_accepted"] > 0) == right).astype(int))


def together(**people):
    return pd.concat(people, names=["participant", "trial"]).reset_index()


ROUTINES = """\
participant,phase,context,leafiness,branchiness,reward_if_accepted,learn.keys,learn.rt,probe.keys,probe.rt,
s1,,,,,,,,,,
s1,train,1,4,2,25,1,0.9,,,
s1,train,2,2,1,-50,0,0.4,,,
s1,test,1,5,5,50,,,1,1.1,
s1,test,2,1,4,25,,,None,,
"""


def test_a_column_for_each_routine_is_merged():
    columns = {"action": ["learn.keys", "probe.keys"], "response_time": ["learn.rt", "probe.rt"]}
    table = read(ROUTINES, columns=columns).table()
    np.testing.assert_equal(table["action"].to_numpy(), [1, 0, 1, np.nan])
    np.testing.assert_equal(table["response_time"].to_numpy(), [0.9, 0.4, 1.1, np.nan])
    no_go = read(ROUTINES, columns=columns, recode={"action": {"None": 0}})
    assert no_go.table()["action"].tolist() == [1, 0, 1, 0]
    with pytest.raises(UsageError, match="Row 4 has different values of action in learn"):
        read(ROUTINES.replace("0,0.4,,", "0,0.4,1,"), columns=columns)
    with pytest.raises(UsageError, match=r"no column exam\.keys"):
        read(ROUTINES, columns={"action": ["learn.keys", "exam.keys"]})


def results(*lists):
    return "".join(f"{json.dumps(trials)}\n" for trials in lists)


def scores(*correct, phase="test"):
    return [{"phase": phase, "correct": bool(each)} for each in correct]


def test_an_id_on_one_row_is_that_of_its_whole_list():
    first = [{"participant": "a"}, *scores(1, 0, 0, 0)]
    second = [*scores(1, 1, 1), {"participant": "b", "phase": "test", "correct": False}]
    run = read(results(first, second))
    assert accuracies(run) == {"a": 0.25, "b": 0.75}
    assert "which are left out: 1, the first in row 1." in " ".join(run.record["notes"])
    with pytest.raises(UsageError, match="Row 6 has participant ''"):
        read(results(first, scores(1, 1)))
    with pytest.raises(UsageError, match="Row 4 has participant ''"):  # it may be someone else's
        read("participant,phase,correct\na,test,1\na,test,1\n,test,0\n,test,0\n")


def test_without_an_id_each_list_is_one_person_unless_that_is_in_doubt():
    assert accuracies(read(results(scores(0, 1), scores(1, 1)))) == {"1": 0.5, "2": 1}
    a_list_a_phase = scores(0, 1, phase="train"), scores(1, 1)
    a_list_a_trial = scores(0), scores(1)
    named_otherwise = [{"subject_id": 4}, *scores(0, 1)], [{"subject_id": 4}, *scores(1, 1)]
    a_list_a_block = [[row | {"sender": name} for row in scores(0, 1)] for name in "abab"]
    numbered_on = [[{**row, "trial": n + i} for i, row in enumerate(scores(0, 1))] for n in (0, 2)]
    for lists in (a_list_a_phase, a_list_a_trial, named_otherwise, a_list_a_block, numbered_on):
        with pytest.raises(UsageError, match="no column participant"):
            read(results(*lists))


EVENTS = """\
Event Index,participant,Trial Number,Zone Type,Correct,phase,correct
1,7,1,fixation,0,test,right
2,7,1,response_button,1,test,right
3,7,2,fixation,0,test,left
4,7,2,response_button,1,test,left
5,7,3,fixation,0,test,left
6,7,3,response_button,0,test,left
7,7,4,fixation,0,test,left
8,7,4,timelimit_screen,0,test,left
END OF FILE,,,,,,
"""


def test_of_two_headings_that_differ_in_case_the_named_one_is_taken():
    where = {"Zone Type": ["response_button", "timelimit_screen"]}
    run = read(EVENTS, columns={"correct": "Correct"}, where=where, keep="correct")
    assert accuracies(run) == {"7": 0.5}
    assert run.table()["own_correct"].tolist() == ["right", "left", "left", "left"]
    with pytest.raises(UsageError, match="two columns for correct: 'Correct' and 'correct'"):
        read(EVENTS, where=where)


@pytest.mark.parametrize("trial", ["", "Trial Number"])
def test_rows_that_are_no_trials_are_named_and_never_counted(trial):
    with pytest.raises(UsageError, match=r"5 where Zone Type is 'fixation' .*row 2\)"):
        read(EVENTS, columns={"correct": "Correct", "trial": trial})


def test_rows_that_are_only_watched_are_trials(guessed):
    table, _ = guessed("EGO-Beukers-v0")
    table["trial_type"] = np.where(table["asked"], "question", "story")
    options = mnemogym.envs.make_paradigm("EGO-Beukers-v0", {}).SHORT
    run = mnemogym.import_trials(table, "EGO-Beukers-v0", options=options, progress=False)
    assert len(run.table()) == len(table)


@pytest.mark.parametrize("copy", ["sub-2 (1).csv", "sub-2(2).csv", "sub-2 - Copy.csv"])
def test_a_file_that_was_saved_twice_is_refused(copy):
    for name in ("sub-1.csv", "sub-2.csv", copy):
        Path(name).write_text("phase,correct\ntest,1\n")
    with pytest.raises(UsageError, match=r"second copy of sub-2\.csv"):
        read(".", name="sub-{participant}.csv")


def test_a_session_that_comes_twice_is_refused_unless_two_people_could_give_it():
    with pytest.raises(UsageError, match=r"row 1200, participant 'c' .* participant 'a' .* row 0"):
        read(together(a=person(0), b=person(1), c=person(0)))
    with pytest.raises(UsageError, match="From row 600, participant 'a'"):
        read(together(a=pd.concat([person(0)] * 2, ignore_index=True)))
    with pytest.raises(UsageError, match="participant 'a' in blocked repeats what participant 'c'"):
        read(together(a=person(0)[:599], b=person(1), c=person(0)))
    assert len(accuracies(read(together(a=person(0), c=person(0).assign(age=9)), keep="age"))) == 2
    perfect = together(a=person(0, 1), b=person(1, 1))
    assert "may be copies: 'b' and 'a'" in " ".join(read(perfect).record["notes"])
    with pytest.raises(UsageError, match="repeats"):
        read(perfect.assign(response_time=1 + perfect["trial"] / 1000))


def test_a_payoff_column_that_holds_earnings_is_refused_at_its_row():
    trials = together(a=person(0))
    earned = trials.assign(reward_if_accepted=trials["reward_if_accepted"] * trials["action"])
    with pytest.raises(UsageError, match=r"^Row \d+, of participant 'a'") as refusal:
        read(earned.set_axis(earned.index + 5000))
    assert int(str(refusal.value).split()[1].rstrip(",")) >= 5000


def test_response_times_are_stored_in_seconds(trees):
    seconds = pd.read_csv(io.StringIO(trees))
    expected = read(seconds).table()

    def scaled(factor):
        return seconds.assign(response_time=seconds["response_time"] * factor)

    run = read(scaled(1000))
    pd.testing.assert_frame_equal(run.table(), expected)
    assert "read as milliseconds" in " ".join(run.record["notes"])
    with pytest.raises(UsageError, match=r"median response time is 60,.*`time_unit=`"):
        read(scaled(60))
    assert read(scaled(60), time_unit="ms").table()["response_time"][0] == 0.075
    assert read(scaled(1000), time_unit="s").table()["response_time"][0] == 1250
    with pytest.raises(UsageError, match="Row 4 begins a session whose response times are not"):
        read(scaled([1] * 4 + [1000] * 3))
    with pytest.raises(UsageError, match="Row 4 begins a session whose response times are not"):
        read(scaled([1000] * 4 + [1] * 3))


def test_an_old_import_in_milliseconds_is_read_and_exported_in_seconds():
    shutil.copytree(Path(__file__).with_name("imported-0.2.0"), "old")
    assert mnemogym.load("old")["response_time"].tolist() == [0.8, 1.25, 0.5]
    mnemogym.export("old", "old.csv")
    assert pd.read_csv("old.csv")["response_time"].tolist() == [0.8, 1.25, 0.5]


def test_an_id_on_a_line_of_its_own_goes_with_its_trials_or_is_refused():
    a, b, c = ({"participant": name} for name in "abc")
    poor, good = scores(1, 0, 0, 0), scores(1, 1, 1, 0)
    for lines in (
        (a, poor, b, good),
        (poor, a, good, b),
        ([a], poor[:2], poor[2:], [b], good[:1], good[1:]),
        (a, poor, a, b, good, b),
    ):
        assert accuracies(read(results(*lines))) == {"a": 0.25, "b": 0.75}
    for lines in ((a, poor, b, good, c), (a, b, poor, good), (poor, a, poor, good, b)):
        with pytest.raises(UsageError, match="Put the ID in every list"):
            read(results(*lines))
    lines = a | {"condition": "blocked"}, poor, b | {"condition": "interleaved"}, good
    table = read(results(*lines), conditions=None).table()
    assert table.groupby("condition")["correct"].sum().to_dict() == {"blocked": 1, "interleaved": 3}


def with_fixations(heading):
    trials = person(0).assign(participant="a")
    fixations = trials.assign(action=np.nan, **{heading: "fixation"})
    fixations.loc[5, "action"] = 1  # a stray key
    both = pd.concat([fixations, trials.assign(**{heading: "choice"})])
    return both.sort_index(kind="stable").reset_index(drop=True)


@pytest.mark.parametrize("heading", ["type", "part", "routine", "event_name", "stim_type", "label"])
def test_fixations_are_named_in_spite_of_a_stray_key(heading):
    with pytest.raises(UsageError, match=f"600 where {heading} is 'fixation'"):
        read(with_fixations(heading))


def test_a_column_of_stimuli_names_no_kinds_of_row():
    trials = together(a=person(0)).assign(label=range(600))
    trials.loc[3, "action"] = np.nan
    assert len(read(trials).table()) == 600


def test_half_of_the_questions_missed_is_refused_under_any_heading_unless_allowed():
    trials = with_fixations("Abschnitt")
    with pytest.raises(UsageError, match=r"test, 200 of 400 questions .*`allow_missed=`"):
        read(trials)
    assert read(trials, allow_missed=True).table()["action"].isna().sum() == 599


def gorilla(*zones):
    """Return a fixation and then one of these zones, for each trial."""
    names = {"fixation": 1, "response_keyboard": 2, "timelimit_screen": 4}
    kinds = [kind for zone in zones for kind in ("fixation", zone)]
    table = pd.DataFrame({"Zone Type": kinds, "Zone Name": [f"Zone{names[k]}" for k in kinds]})
    right = table["Zone Type"] == "response_keyboard"
    return table.assign(participant="a", phase="test", Correct=right.astype(int))


def test_gorillas_timeouts_may_have_a_zone_of_their_own():
    zones = ["response_keyboard", "timelimit_screen"]
    table, where = gorilla(*zones[:1] * 3, zones[1]), {"Zone Type": zones}
    assert accuracies(read(table, where=where)) == {"a": 0.75}
    assert accuracies(read(table, exclude={"Zone Type": "fixation"})) == {"a": 0.75}
    with pytest.raises(UsageError, match=r"5 where Zone Type is .*; 5 where Zone Name is"):
        read(table)
    with pytest.raises(UsageError, match="4 where Zone Type is 'fixation'"):
        read(table, exclude={"Zone Type": "timelimit_screen"})
    with pytest.raises(UsageError, match="4 where Zone Type is 'fixation'"):
        read(
            table.assign(display="trial"),
            where={"display": "trial"},
            exclude={"Zone Name": "Zone4"},
        )
    with pytest.raises(UsageError, match="30 of 60 questions"):  # timed screens of feedback
        read(gorilla(*zones * 30), where=where)


def test_a_row_that_is_no_trial_is_named_before_its_faults():
    table = gorilla("response_keyboard")
    table.loc[0, ["Zone Type", "phase"]] = ""
    with pytest.raises(UsageError, match=r"^Some rows .* Zone Type is empty.* trials: Row 0 has"):
        read(table)


def test_merged_response_times_need_one_unit():
    columns = {"action": ["learn.keys", "probe.keys"], "response_time": ["learn.rt", "probe.rt"]}
    with pytest.raises(UsageError, match=r"650 in learn\.rt and 1\.1 in probe\.rt"):
        read(ROUTINES.replace("0.9", "900").replace("0.4", "400"), columns=columns)


def test_arguments_that_contradict_each_other_are_refused():
    trials = pd.DataFrame({"participant": "a", "phase": "test", "correct": ["j", "f"]})
    assert accuracies(read(trials, recode={"correct": {"f": 0, "j": 1, "J": 1.0}})) == {"a": 0.5}
    for arguments, words in (
        ({"recode": {"correct": {"f": 0, "j": 1, "J": 0}}}, "'J' both 1 and 0"),
        ({"constant": {"condition": "interleaved"}}, "both set the condition"),
        ({"keep_labels": True, "pseudonyms": True}, "contradict"),
    ):
        with pytest.raises(UsageError, match=words):
            read(trials, **arguments)


@dataclass(frozen=True)
class OneException(Flesch):
    def check_recorded(self, schedule, actions):
        pass


def test_a_design_that_really_differs_is_imported_as_a_variant(monkeypatch):
    monkeypatch.setattr(mnemogym.envs.PARADIGMS, "paths", dict(mnemogym.envs.PARADIGMS.paths))
    trials = together(a=person(0, skill=1))
    odd = trials.eval("phase == 'test' and leafiness == 5 and branchiness == 5")
    trials.loc[odd, "reward_if_accepted"] *= -1
    with pytest.raises(UsageError, match="variant that overrides check_recorded"):
        read(trials)
    mnemogym.register("OneException-v0", OneException)
    run = mnemogym.import_trials(trials, "OneException-v0", conditions="blocked")
    assert (run.table()["correct"] == 0).sum() == odd.sum() == 8


def test_an_export_states_its_unit_of_time(imported, trees, cli):
    imported(trees)
    assert "times are in seconds" in cli("export", "run-0", "--out", "all.csv")[1]
