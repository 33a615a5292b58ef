import json
import re
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import mnemogym
from mnemogym.agents import AGENTS
from mnemogym.errors import UsageError
from mnemogym.leaderboard import VERSION, halves, play, protocol
from mnemogym.leaderboard.folder import read_entries
from mnemogym.leaderboard.protocol import Budget, default_job
from mnemogym.leaderboard.ranking import Leaderboard
from mnemogym.runs.run import Run

TRIADS, REVALUATION = "Sparsity-Triads-v0", "EGO-Momennejad-v0"
QUICK = {"participants": 5, "jobs": 1, "progress": False}

# It looks up what followed a state, unless `blind`; and it cannot cope with payoffs.
LOOKUP = """
import numpy as np

class Lookup:
    SEARCH = {"blind": (True, False)}

    def __init__(self, task, blind=True):
        assert task.goal == "match", "no payoffs, please"
        self.blind, self.links = blind, np.zeros((task.size("stimulus"), task.size("feedback")))

    def act(self, observation):
        known = observation["stimulus"] @ self.links
        lead = 0 if self.blind else known @ (observation["option_1"] - observation["option_0"])
        return [0.5 - np.sign(lead) / 2, 0.5 + np.sign(lead) / 2]

    def learn(self, observation, action, after):
        self.links += np.outer(observation["stimulus"], after["feedback"])
"""


def biased(p):
    class Biased:
        def act(self, observation):
            return [1 - p, p]

        def learn(self, observation, action, after):
            pass

    return Biased


def rows(report):
    return report.table.set_index("agent")


def test_a_users_agent_is_searched_judged_and_set_beside_ours(cli, module):
    module("mine", LOOKUP)
    words = ("compare", "--env", f"{TRIADS},{REVALUATION}", "--participants", 5, "--jobs", 1)
    for agent in ("mine:Lookup", "successor"):
        status, printed = cli(*words, "--agent", agent, "--out", "board")
        assert status == 0, printed
    assert "at chance" in printed and "no payoffs, please" in printed
    assert "too few for an overall rank" in printed
    entries = {(entry.agent, entry.env): entry for entry in read_entries(Path("board"))}
    assert entries["successor", REVALUATION].searched is None
    assert entries["successor", TRIADS].refusal

    searched = entries["mine:Lookup", TRIADS]
    assert searched.searched == {"blind": False}
    runs = [Run(searched.folder(Path("board"), name)) for name in ("search-1", "tuned")]
    assert runs[0].record["seed"] != runs[1].record["seed"]

    records = json.loads(Path("board/findings.json").read_text())
    verdicts = {(record["label"], record["id"]): record["verdict"] for record in records}
    assert verdicts["mine:Lookup", "triads-studied-accuracy"] == "not-applicable"
    assert verdicts["mine:Lookup, tuned", "triads-studied-accuracy"] != "not-applicable"
    # The successor representation follows rewards, and cannot follow transitions.
    assert verdicts["successor", "momennejad-reward-revalues"] == "holds"
    assert verdicts["successor", "momennejad-transition-revalues"] == "fails"

    table = pd.read_csv("board/leaderboard.csv", index_col="agent")
    ours, mine, coin = (table.loc[name] for name in ("successor", "mine:Lookup", "random"))
    assert (table["version"] == VERSION).all() and table.loc["oracle", "skill"] == 1
    assert (ours[f"likeness_rank:{REVALUATION}"], ours["findings"]) == (1, 6 + 8)
    assert ours["paradigms"] == mine["paradigms"] == 1 and ours[f"skill_rank:{REVALUATION}"] == 1
    assert table.filter(regex="_rank$").isna().all(axis=None)  # neither took both
    # A coin revalues nothing, so it is people's own values away: mean over standard deviation.
    by_hand = np.mean([0.52 / 0.155, 0.45 / 0.174])
    assert coin[f"distance:{REVALUATION}"] == pytest.approx(by_hand, abs=0.02)
    both = coin[f"distance:{REVALUATION}"], coin[f"distance:{TRIADS}"]
    assert (coin["distance"], coin["distance_paradigms"]) == pytest.approx((np.mean(both), 2))
    assert 0 < table.loc[halves.HALVES, "distance"] < 0.5

    page = Path("board/report.html").read_text()
    links = set(re.findall(r'href="#(.*?)"', page))
    assert links and links <= set(re.findall(r'id="(.*?)"', page))
    assert "mnemogym compare --agent mine:Lookup,successor --env" in page


def test_tuned_findings_are_counted_apart(folder, no_figures):
    report = mnemogym.compare("hybrid", REVALUATION, **QUICK | {"participants": 60})
    own = [result for result in report.results if result.label == "hybrid"]
    tuned = [result for result in own if result.fitted]
    row = rows(report).loc["hybrid"]
    assert row["tuned"] == len(tuned) == 2 and row["tuned_holds"] > 0
    assert row["holds"] + row["tuned_holds"] == sum(result.verdict == "holds" for result in own)
    assert row["holds"] + row["fails"] + row["undecided"] == 4
    assert report.summary.rows[0][2] == f"{row['holds']} of 4, and {row['tuned_holds']} of 2†"


def test_settings_make_a_row_of_their_own(cli, no_figures):
    words = ("--env", REVALUATION, "--participants", 5, "--jobs", 1, "--out", "board")
    assert cli("compare", "--agent", "model-based,answer-key", "--set", "lapse=1", *words)[0] == 0
    report = mnemogym.compare("model-based", REVALUATION, out="board", **QUICK)
    table = rows(report)
    # Those who only guess revalue nothing.
    assert table.loc["model-based (lapse=1)", "distance"] == table.loc["random", "distance"]
    assert table.loc["model-based", "holds"] > 0 == table.loc["model-based (lapse=1)", "holds"]
    assert table.loc["answer-key (lapse=1)", "reference"]
    assert any(
        "--agent model-based,answer-key" in c and "--set lapse=1" in c for c in report.commands
    )
    again = mnemogym.compare(
        "model-based", REVALUATION, settings={"lapse": 1.0}, out="board", **QUICK
    )
    assert [*rows(again).index] == [*table.index]


def test_an_edited_class_is_never_mixed_with_its_old_rows(folder, no_figures):
    first = mnemogym.compare(biased(0.9), REVALUATION, out="board", **QUICK)
    with pytest.raises(UsageError, match="To rank the agent anew, delete") as refusal:
        mnemogym.compare(biased(0.1), TRIADS, out="board", **QUICK)  # on another paradigm
    assert mnemogym.evaluate("board").table.equals(first.table)
    assert "mnemogym.compare([Biased]" in first.commands[1]

    shutil.rmtree(re.search(r"delete (\S+)\. ", str(refusal.value))[1])
    again = mnemogym.compare(biased(0.1), TRIADS, out="board", **QUICK)
    assert again.table["paradigms"].dropna().tolist() == [1, 2]  # the agent's, and the coin's
    assert any(f"not played on {REVALUATION}" in warning for warning in again.warnings)


def test_a_class_that_shares_state_is_refused_and_stops_nobody_else(folder, no_figures):
    class Shared(biased(0.5)):
        seen = []  # noqa: RUF012

        def act(self, observation):
            self.seen.append(1)
            return [1, 0] if len(self.seen) < 150 else [0, 1]

    report = mnemogym.compare([Shared, "successor"], REVALUATION, **QUICK)
    assert rows(report).loc["successor", "holds"] > 0
    assert any("shared by all of them" in warning for warning in report.warnings)


def test_a_stopped_addition_leaves_the_leaderboard_readable(folder, monkeypatch, no_figures):
    first = mnemogym.compare("successor", REVALUATION, out="board", **QUICK)
    more = QUICK | {"participants": 8, "out": "board"}

    def stop(folder):
        raise KeyboardInterrupt

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(play, "store_scores", stop)
        mnemogym.compare("model-based", REVALUATION, **more)
    assert mnemogym.evaluate("board").table.equals(first.table)
    table = rows(mnemogym.compare(["model-based", "successor"], REVALUATION, **more))
    assert table[f"participants:{REVALUATION}"].dropna().to_dict() == {
        "model-based": 8,
        "successor": 8,  # extended, and judged again
        "random": 5,
    }
    assert Leaderboard(Path("board")).scores["successor"][REVALUATION].skill.n == 8


def test_prediction_is_of_the_odd_numbered_people_by_a_fit_to_the_even(folder, no_figures):
    trials = mnemogym.train("random", TRIADS, conditions=["hybrid"], **QUICK | {"participants": 6})
    table = trials.table().drop(columns=["p_action_1", "p_correct", "correct", "reward"])
    # The even-numbered people choose 1 three times in four, and the others every time.
    asked = table["asked"].to_numpy()
    ones = (table["participant"] % 2 == 1) | (np.cumsum(asked) % 4 > 0)
    table["action"] = np.where(asked, ones, np.nan)
    people = mnemogym.import_trials(table, TRIADS, out="lab", progress=False)

    report = mnemogym.compare(biased(0.9), TRIADS, people=people, out="board", **QUICK)
    scores, choices = report.table.set_index("agent")["prediction:lab"], asked.sum() / 6
    assert scores["chance"] == pytest.approx(choices * np.log(0.5))
    assert scores.iloc[0] == pytest.approx(choices * np.log(0.75), rel=0.01)
    assert {"habit alone", "other people's rates"} <= set(scores.dropna().index)
    first = report.table.iloc[0]
    assert first["forecast"] == pytest.approx(choices * np.log(0.75), rel=0.01)
    assert first["forecast_rank"] == 1 and "prediction_rank" not in first

    lapsing = {"people": people, "settings": {"lapse": 1}}
    held = mnemogym.compare(biased(0.9), TRIADS, **lapsing, **QUICK).table.iloc[0]
    assert [held["forecast"], held["prediction"]] == pytest.approx([scores["chance"]] * 2)

    # An agent that joined without the people is not fitted by the report's commands either.
    _, fitted, joined = mnemogym.compare("latent-cause", TRIADS, out="board", **QUICK).commands
    assert "Biased" in fitted and "people=" in fitted
    assert "latent-cause" in joined and "people=" not in joined

    (stored,) = Path("board/runs").glob("*/lab.*.forecast.json")
    stored.rename(stored.with_suffix(".failure.json")).write_text('{"failure": "It diverges."}')
    report = mnemogym.evaluate("board")
    assert any("could not be fitted to lab: It diverges" in each for each in report.warnings)
    assert report.table["forecast_rank"].isna().all()


def test_a_comparison_of_release_0_3_0_opens_with_its_scores(folder, no_figures):
    shutil.copytree(Path(__file__).with_name("format-2"), "old")
    then = pd.read_csv("old/leaderboard.csv", index_col="agent")
    report = mnemogym.evaluate("old")
    kept = ["skill", "holds", "fails", "prediction", "prediction:lab"]
    played = then.index.drop("latent-cause")
    now = rows(report).loc[played, kept].astype(float)
    pd.testing.assert_frame_equal(now, then.loc[played, kept])
    # It refused, and so ranked first on distance.
    assert rows(report).loc["latent-cause"].filter(like="_rank").isna().all()
    assert "version 2" in report.warnings[0] and report.tables[-1].title == "Prediction"
    with pytest.raises(UsageError, match="version is 2"):
        mnemogym.compare("hybrid", REVALUATION, out="old", **QUICK)


def test_a_comparison_of_release_0_1_0_opens_with_its_measures(folder):
    shutil.copytree(Path(__file__).with_name("format-1"), "old")
    then = json.loads(Path("old/findings.json").read_text())
    report = mnemogym.evaluate("old")
    now = report.table.set_index("agent")
    records = json.loads(Path("old/findings.json").read_text())
    measured = {(record["label"], record["id"]): record["measured"] for record in records}
    assert measured == pytest.approx({(old["label"], old["id"]): old["measured"] for old in then})
    assert now.loc["successor", "paradigms"] == 1 and now.loc["latent-cause", "paradigms"] == 0
    assert "version 1" in report.warnings[0]
    with pytest.raises(UsageError, match="version is 1"):
        mnemogym.compare("hybrid", REVALUATION, out="old", **QUICK)


@pytest.mark.parametrize(
    ("words", "cause"),
    [
        (("--agent", "eg"), "Did you mean 'ego'"),
        (("--agent", "ego@paper"), "give other values as --set"),
        (("--env", "EGO-Beuker-v0"), "EGO-Beukers-v0"),
        (("--participants", 0), "participants=0 is out of range"),
        (("--env", TRIADS, "--prediction"), "--prediction needs EGO-Beukers-v0"),
        (("--agent", "hybrid", "--set", "temperatur=1"), "Did you mean 'temperature'"),
        (("--agent", "hybrid", "--set", "lapse=2"), "lapse=2.0 is out of range"),
        (("--people", "nowhere"), "nowhere holds no run"),
    ],
)
def test_bad_input_is_refused_before_any_work(cli, words, cause):
    status, printed = cli("compare", *words, "--out", "board")
    assert status == 2 and cause in printed and not Path("board").exists()


def test_all_take_the_same_design_with_enough_participants():
    def job(agent, env, **budget):
        return default_job(agent, env, Budget(**budget))

    assert job("ego", "EpisodicPolicy-LuckyColor-v0").design.participants == 1000
    assert job("winn", "EGO-Beukers-v0").design.participants == 30
    assert job("winn", "EGO-Beukers-v0", participants=77).design.participants == 77
    # Its preset changes the trials, where that of mlp only encodes them.
    assert job("sparsity", TRIADS).design.paradigm("hybrid").directions == "per-trial"
    assert job("mlp", "EGO-Flesch-v0").design.paradigm("blocked").observation == "blobs"
    sorting = job("sb3-relational-ppo", "WiNN-WCST-v0")
    assert sorting.design.paradigm("seen").block_trials == 200
    assert sorting.training["options"]["block_trials"] == 50
    assert {*AGENTS.names()} - {*protocol.usual_agents()} == {"llm"}


def test_halves_lie_as_far_apart_as_their_standard_error_says(folder):
    run = mnemogym.train("random", TRIADS, conditions=["hybrid"], **QUICK | {"participants": 40})
    table = run.table().drop(columns=["p_action_1", "p_correct", "correct", "reward"])
    rng = np.random.default_rng(0)
    wrong = rng.random(len(table)) < rng.uniform(0, 0.5, 40)[table["participant"]]
    table["action"] = np.where(table["asked"], table["correct_action"] ^ wrong, np.nan)
    people = mnemogym.import_trials(table, TRIADS, progress=False)
    finding = "triads-inference-blocked"
    error = mnemogym.evaluate(people).table.set_index("id").loc[finding, "error"]
    gap = halves.between_halves(people, splits=40)[finding]
    assert gap == pytest.approx(np.sqrt(2 / np.pi) * 2 * error, rel=0.3)
