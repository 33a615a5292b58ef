"""Runs: their table, their seeds, and what a folder accepts."""

import json
import re
import shutil
import subprocess
import sys
import time
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from urllib.error import HTTPError
from urllib.request import urlopen

import gymnasium as gym
import numpy as np
import pandas as pd
import pytest
import threadpoolctl
import torch
from pandas.testing import assert_frame_equal
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator
from tensorboard.plugins.hparams.plugin_data_pb2 import HParamsPluginData

import mnemogym
from mnemogym.agents import agent_name, find_model
from mnemogym.errors import AgentError, UsageError
from mnemogym.report.evaluate import evaluate
from mnemogym.runs.job import Job
from mnemogym.runs.run import Run
from mnemogym.runs.train import train
from mnemogym.runs.workers import Workers

ONE = Workers(jobs=1)
JOB = Job(
    "EGO-Beukers-v0",
    "latent-cause",
    participants=60,
    conditions=["a", "b"],
    options={"curriculum": "a=A4 B4; b=I8", "test_stories": 2},
)
FIXTURE = Path(__file__).parent / "format-1"

FIXED = """
class Fixed:
    def __init__(self, rng, p=0.8):
        self.p, self.mark = p, rng.random()

    def act(self, observation):
        return (1 - self.p, self.p)

    def learn(self, observation, action, after):
        pass

    def columns(self):
        return {"mark": self.mark}
"""


def names(folder):
    return sorted(path.name for path in Path(folder).iterdir())


def test_the_table_follows_from_the_probabilities(module):
    module("mine", FIXED)
    train(replace(JOB, agent="mine:Fixed"), "run", ONE)
    table = mnemogym.load("run")
    assert len(table) == 2 * 60 * 49
    assert not table.duplicated(["condition", "participant", "trial"]).any()
    asked = table[table["asked"]]
    right = asked["right"] == asked["next_state"]
    assert np.allclose(asked["p_correct"], np.where(right, 0.8, 0.2))
    assert (asked["correct"] == (asked["action"] == right)).all()
    assert (asked["reward"] == asked["correct"]).all()
    assert table.loc[~table["asked"], ["p_correct", "correct"]].isna().all().all()
    assert asked["action"].mean() == pytest.approx(0.8, abs=0.03)  # 3.5 standard errors


def test_a_single_agent_in_a_users_loop_answers_as_the_runner_does(folder):
    job = replace(JOB, participants=2, settings={"concentration_sd": 0})
    table = train(job, "run", ONE).table().query("condition == 'a' and participant == 1")
    env = gym.make(JOB.env)
    agent = mnemogym.make_agent("latent-cause", env, concentration_sd=0)
    observation, _ = env.reset(options={"schedule": table})
    for row in table.itertuples():
        assert agent.act(observation)[1] == pytest.approx(row.p_action_1)
        after, *_ = env.step(row.action)
        agent.learn(observation, row.action, after)
        observation = after


def test_a_named_preset_asks_for_its_options():
    with pytest.raises(UsageError, match="cue_width=2"):
        mnemogym.make_agent("ego", gym.make("EGO-Flesch-v0"), preset="gated-replay")


def test_runs_with_neighbouring_seeds_share_no_participant(module):
    module("mine", FIXED)
    tables = [
        train(replace(JOB, agent="mine:Fixed", seed=seed), f"run{seed}", ONE).table()
        for seed in (0, 1)
    ]
    people = pd.concat(tables, keys=[0, 1], names=["seed"]).groupby(
        ["seed", "condition", "participant"]
    )
    assert people["state"].agg(tuple).is_unique and people["mark"].first().is_unique


def test_workers_shards_and_extensions_give_the_trials_of_one_run(folder):
    whole = train(JOB, "whole", ONE).table()
    np.random.seed(1)  # noqa: NPY002
    assert_frame_equal(train(JOB, "two", Workers(jobs=2)).table(), whole)

    for shard in ("2/3", "0/3"):
        train(JOB, "shards", Workers(jobs=1, shard=shard))
    with pytest.raises(UsageError, match="unfinished: 1 of 4"):
        mnemogym.load("shards")
    assert_frame_equal(train(JOB, "shards", Workers(jobs=1, shard="1/3")).table(), whole)

    train(replace(JOB, participants=53, conditions=["a"]), "grown", ONE)
    first = Path("grown/trials/a.000000-000049.parquet")
    written = first.stat().st_mtime_ns
    assert_frame_equal(train(JOB, "grown", ONE).table(), whole)
    assert first.stat().st_mtime_ns == written
    assert names("grown/trials") == names("whole/trials")


def test_individuals_take_their_own_settings_and_lapse(module):
    module("mine", FIXED)
    job = replace(JOB, agent="mine:Fixed", individuals=[{"p": 1.0, "lapse": 0.5}, {"p": 0.1}])
    by_person = train(job, "run", ONE).table().groupby("participant")["p_action_1"].mean()
    assert by_person[:4].tolist() == pytest.approx([0.75, 0.1, 0.75, 0.1])


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"seed": 1}, "its seed is 0, not 1"),
        ({"settings": {"stickiness": 1}}, "its stickiness is 5.0568, not 1.0"),
        ({"agent": "random"}, "its agent is 'latent-cause'"),
        ({"participants": 10}, "holds a larger run"),
        ({"conditions": ["a"]}, "holds a larger run"),
    ],
)
def test_a_folder_refuses_a_different_run(snapshot, change, message):
    train(JOB, "run", ONE)
    before = snapshot()
    with pytest.raises(UsageError, match=message):
        train(replace(JOB, **change), "run", ONE)
    assert snapshot() == before


def test_changed_code_stops_a_resume_but_a_comment_does_not(module):
    job = replace(JOB, agent="mine:Fixed", participants=2)
    module("part", "P = 0.8")
    module("mine", "import part\n" + FIXED)
    train(job, "run", ONE)
    module("mine", '"""Now with a docstring."""\nimport part  # and a comment\n' + FIXED)
    train(replace(job, participants=3), "run", ONE)
    module("part", "P = 0.9")
    with pytest.raises(UsageError, match="code has changed"):
        train(replace(job, participants=4), "run", ONE)


@pytest.mark.parametrize(
    ("answer", "cause"),
    [
        ("[float('nan'), 0.5]", r"\[nan, 0.5\]"),
        ("[0.7, 0.7]", "sum to 1"),
        ("[-0.5, 1.5]", "sum to 1"),
        ("1", "two probabilities"),
        ("1 / 0", r"ZeroDivisionError.*mine.py, line"),
    ],
)
def test_a_failing_agent_is_named_with_its_participant_and_trial(module, answer, cause):
    source = """
        import itertools
        numbers = itertools.count()

        class Faulty:
            def __init__(self):
                self.number, self.step = next(numbers), -1

            def act(self, observation):
                self.step += 1
                return ANSWER if (self.number, self.step) == (3, 7) else [0.5, 0.5]

            def learn(self, observation, action, after):
                pass
    """
    job = replace(JOB, agent="mine:Faulty", participants=5)
    module("mine", source.replace("ANSWER", answer))
    with pytest.raises(AgentError, match=f"participant 3 of a on trial 7.*{cause}"):
        train(job, "run", ONE)
    with pytest.raises(UsageError, match="unfinished"):
        evaluate("run")
    module("mine", source.replace("ANSWER", "[1, 0]"))
    assert train(job, "run", ONE).table()["p_action_1"].min() == 0  # mended, in the same folder


def test_tensorboard_equals_the_table_and_never_doubles(folder):
    job = replace(JOB, options={"curriculum": "a=A20 B20; b=I8", "test_stories": 2})
    train(replace(job, participants=20), "run", ONE)
    train(job, "run", ONE)
    table = train(job, "run", ONE).table().query("condition == 'a'")
    assert names("run/tensorboard") == ["a", "b"]
    events = EventAccumulator("run/tensorboard/a", {"scalars": 0}).Reload()
    for tag, rows in (("accuracy", table), ("live/accuracy", table.query("participant < 50"))):
        points = events.Scalars(tag)
        assert [point.step for point in points] == [50, 100, 150, 200, 209]
        expected = rows.groupby(rows["trial"] // 50)["p_correct"].mean()
        assert [point.value for point in points] == pytest.approx(expected.tolist())
    (final,) = events.Scalars("test_accuracy")
    assert final.value == pytest.approx(table.query("phase == 'test'")["p_correct"].mean())
    (content,) = events.PluginTagToContent("hparams").values()
    hparams = HParamsPluginData.FromString(content).session_start_info.hparams
    assert (hparams["stickiness"].number_value, hparams["condition"].string_value) == (5.0568, "a")


@pytest.mark.parametrize("jobs", [1, 2])
def test_each_job_has_one_thread_whatever_the_user_set(module, monkeypatch, jobs):
    monkeypatch.setenv("OMP_NUM_THREADS", "8")
    module(
        "counting",
        """
        import pathlib, threadpoolctl, torch

        def count(name):
            pools = [pool["num_threads"] for pool in threadpoolctl.threadpool_info()]
            pathlib.Path(name).write_text(str(max(torch.get_num_threads(), *pools)))
        """,
    )
    task = "from mnemogym.registry import locate; locate('counting:count')({!r})".format
    with threadpoolctl.threadpool_limits(8):
        torch.set_num_threads(8)
        Workers(jobs).run([lambda name=name: exec(task(name)) for name in "ab"], "Counting")
        assert torch.get_num_threads() == 8
    torch.set_num_threads(1)
    assert Path("a").read_text() == Path("b").read_text() == "1"


def test_a_stored_run_of_format_1_opens_whole(folder):
    shutil.copytree(FIXTURE, "run")
    table = mnemogym.load("run")
    expected = pd.read_csv(FIXTURE.with_suffix(".csv"))
    assert_frame_equal(table, expected, check_dtype=False, atol=1e-6)
    assert Run("run").representations("reward")["context"].shape == (2, 22, 6)
    assert evaluate("run").results[0].estimate.n == 2


def test_a_newer_format_is_refused_by_name(folder):
    train(JOB, "run", ONE)
    record = Path("run/run.json")
    record.write_text(json.dumps(json.loads(record.read_text()) | {"format": 3}))
    for use in (mnemogym.load, evaluate, lambda run: train(JOB, run, ONE)):
        with pytest.raises(UsageError, match=r"format 3.*Upgrade"):
            use("run")


@pytest.mark.parametrize("out", ["lr:0.1", "a[1]*", "s3://x", "Zoë #1?"])
def test_any_path_holds_a_run_whose_table_can_be_changed(folder, out):
    train(replace(JOB, participants=2, conditions=["a"]), out, ONE)
    table = mnemogym.load(out)
    table.loc[0, ["trial", "p_action_1"]] = 7
    assert table["trial"].to_numpy()[:2].tolist() == [7, 1] and evaluate(out).results


def test_an_open_tensorboard_shows_a_rerun(module):
    module("mine", FIXED)
    Path("logs").mkdir()
    flags = "--logdir logs --host 127.0.0.1 --port 0 --reload_interval 1 --load_fast true"
    command = [sys.executable, "-m", "tensorboard.main", *flags.split()]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as board:
        try:
            address = next(
                m[0] for line in board.stderr if (m := re.search(r"http://127\S+", line))
            )
            query = f"{address}data/plugin/scalars/scalars?run=tensorboard/a&tag=test_accuracy"
            for p in (1.0, 0.5):
                shutil.rmtree("logs/tensorboard", ignore_errors=True)
                shutil.rmtree("run", ignore_errors=True)
                job = replace(JOB, agent="mine:Fixed", participants=1, settings={"p": p})
                table = train(job, "run", ONE).table().query("condition == 'a' and phase == 'test'")
                shutil.copytree("run/tensorboard", "logs/tensorboard")
                deadline, shown = time.monotonic() + 60, []
                while shown != pytest.approx([table["p_correct"].mean()]):
                    assert time.monotonic() < deadline, shown
                    time.sleep(0.2)
                    with suppress(HTTPError), urlopen(query) as reply:
                        shown = [value for *_, value in json.load(reply)]
        finally:
            board.kill()  # it can ignore SIGTERM, and the test would wait for ever


def test_chunks_shrink_with_the_session_and_what_cannot_fit_is_refused(snapshot):
    def hungry(gigabytes, **more):
        model = replace(find_model("random"), memory=lambda *_: gigabytes * 1e9, **more)
        return replace(JOB, agent=agent_name(model))

    with pytest.raises(UsageError, match=r"about 3.0 GB.*Shorten"):
        train(hungry(3), "run", ONE)
    with pytest.raises(UsageError, match="about 120 CPU-hours"):
        train(hungry(0, seconds=lambda *_: 3600), "run", ONE)
    assert not snapshot()
    assert train(hungry(0.12), "run", ONE).record["chunk"] == 4  # in 0.5 GB


def test_long_work_begins_with_an_estimate_of_what_is_left(folder, capsys):
    model = replace(find_model("random"), seconds=lambda *_: 600, chunk=1, largest_chunk=1)
    for participants, minutes in ((2, 20), (5, 30)):
        job = replace(
            JOB, agent=agent_name(model), conditions=["blocked"], participants=participants
        )
        train(job, "run", Workers(1))
        assert f"roughly {minutes} CPU-minutes" in capsys.readouterr().err


def test_any_agent_can_be_given_a_temperature(module):
    module("mine", FIXED)
    job = replace(JOB, agent="mine:Fixed", participants=1, individuals=[{"temperature": 2}])
    # Odds of 4 to 1 become odds of 2 to 1.
    assert np.allclose(train(job, "run", ONE).table()["p_action_1"], 2 / 3)
