"""However a run is stopped, the same command ends with the trials of an unbroken one."""

import os
import resource
import shlex
import shutil
import signal
import socket
import subprocess
import sys
import time
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

import numpy as np
import pandas as pd
import psutil
import pytest
from pandas.testing import assert_frame_equal
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

import mnemogym
from mnemogym.errors import UsageError
from mnemogym.runs import simulate, verify
from mnemogym.runs.run import Run

# It waits while a file named `hold` exists, so that a test can stop it in mid-run.
AGENT = """
import os, pathlib, time

class Slow:
    def __init__(self, rng):
        self.p = rng.random()
        if os.path.exists("hold") and len(list(pathlib.Path("run/trials").glob("*.parquet"))) >= 2:
            pathlib.Path(f"held-{os.getpid()}").touch()
            while os.path.exists("hold"):
                time.sleep(0.02)

    def act(self, observation):
        return [1 - self.p, self.p]

    def learn(self, observation, action, after):
        self.p = (self.p + action) / 2.5

    def representations(self, catalogue):
        return {"p": self.p}
"""
TRAIN = shlex.split("train --env EGO-Momennejad-v0 --agent slow:Slow --participants 40")


@pytest.fixture
def unbroken(module, cli):
    module("slow", AGENT)
    assert cli(*TRAIN, "--out", "unbroken", "--jobs", 1)[0] == 0
    return mnemogym.load("unbroken")


@pytest.fixture
def finishes_unbroken(unbroken, cli):
    def check():
        Path("hold").unlink(missing_ok=True)
        assert cli(*TRAIN, "--out", "run", "--jobs", 1)[0] == 0
        assert_frame_equal(mnemogym.load("run"), unbroken)
        ours, theirs = (Run(name).representations("control")["p"] for name in ("run", "unbroken"))
        assert (ours == theirs).all()

    return check


@contextmanager
def started(*words, **options):
    command = [sys.executable, "-m", *map(str, words)]
    with subprocess.Popen(command, start_new_session=True, text=True, **options) as process:
        try:
            yield process
        finally:
            with suppress(ProcessLookupError):
                os.killpg(process.pid, signal.SIGKILL)


def wait_for(pattern, count=1):
    deadline = time.monotonic() + 90
    while len(found := list(Path().glob(pattern))) < count:
        assert time.monotonic() < deadline, f"{pattern} never appeared"
        time.sleep(0.002)
    return found[0]


def test_ctrl_c(finishes_unbroken):
    Path("hold").touch()
    # A shell ignores the signal in background jobs, and their children inherit that.
    heed = {"preexec_fn": lambda: signal.signal(signal.SIGINT, signal.SIG_DFL)}
    words = ("mnemogym", *TRAIN, "--out", "run", "--jobs", 2)
    with started(*words, stderr=subprocess.PIPE, **heed) as process:
        wait_for("held-*", count=2)
        os.killpg(process.pid, signal.SIGINT)
        printed = process.communicate()[1]
    assert process.returncode == 130 and "Stopped" in printed and "Traceback" not in printed
    finishes_unbroken()


def test_sigkill_at_one_moment_after_another(finishes_unbroken):
    moments = ["run/.locks", "run/tensorboard", "run/representations/*", "run/trials/control*"]
    for moment in moments:
        with started("mnemogym", *TRAIN, "--out", "run", "--jobs", 1):
            wait_for(moment)
    finishes_unbroken()


def test_a_full_disk(finishes_unbroken):
    def fill():  # a write past this size fails, as on a full disk
        resource.setrlimit(resource.RLIMIT_FSIZE, (9000, 9000))

    words = ("mnemogym", *TRAIN, "--out", "run", "--jobs", 1)
    with started(*words, preexec_fn=fill, stderr=subprocess.PIPE) as process:
        printed = process.communicate()[1]
    assert process.returncode == 1 and "File too large" in printed and "Traceback" not in printed
    assert not list(Path("run/trials").iterdir())
    finishes_unbroken()


@pytest.mark.parametrize("kind", ["trials", "representations"])
def test_a_truncated_chunk(finishes_unbroken, kind):
    finishes_unbroken()
    file = sorted(Path("run", kind).glob("control*"))[1]
    os.truncate(file, file.stat().st_size - 9)
    with pytest.raises(UsageError, match="1 of 12 chunks are missing or damaged"):
        mnemogym.load("run")
    finishes_unbroken()


def test_two_commands_on_one_folder(unbroken, cli):
    Path("hold").touch()
    words = ("mnemogym", *TRAIN, "--out", "run", "--jobs", 1)
    with started(*words) as first, started(*words) as second:
        wait_for("held-*")
        status, printed = cli(*TRAIN, "--out", "run", "--seed", 1)
        Path("hold").unlink()
        assert (first.wait(), second.wait()) == (0, 0)
    assert status == 2 and "different run" in printed
    assert_frame_equal(mnemogym.load("run"), unbroken)


def test_a_killed_dask_worker(unbroken):
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        port = probe.getsockname()[1]
    address, quiet = f"tcp://127.0.0.1:{port}", {"stderr": subprocess.DEVNULL}
    local = ("--host", "127.0.0.1", "--no-dashboard", "--dashboard-address", "127.0.0.1:0")
    Path("hold").touch()
    with ExitStack() as stack:
        scheduler = ("dask", "scheduler", "--port", port, "--scheduler-file", "up.json", *local)
        stack.enter_context(started(*scheduler, **quiet))
        for _ in range(2):
            worker = ("dask", "worker", address, "--nthreads", 1, "--no-nanny", *local)
            stack.enter_context(started(*worker, cwd="/", **quiet))
        wait_for("up.json")
        with started("mnemogym", *TRAIN, "--out", "run", "--scheduler", address) as command:
            os.kill(int(wait_for("held-*").name.removeprefix("held-")), signal.SIGKILL)
            Path("hold").unlink()
            assert command.wait() == 0
    assert_frame_equal(mnemogym.load("run"), unbroken)


RESUMABLE = """
import os
import numpy as np
from mnemogym.agents.model import Model, Pretraining
from mnemogym.settings import Settings

calls = []

def work():
    calls.append(None)
    if os.path.exists("stop") and len(calls) == int(open("stop").read()):
        raise KeyboardInterrupt

class Counter:
    def __init__(self, configs, setup):
        self.total = np.array([rng.random() for rng in setup.rngs]) + setup.weights["w"]

    def act(self, observation):
        work()
        return np.stack([1 - self.total % 1, self.total % 1], axis=1)

    def learn(self, observation, action, after):
        self.total += 0.1 + 0.03 * action

    def columns(self):
        return {"total": self.total}

    def representations(self, catalogue):
        return {"total": self.total}

    def state(self):
        return {"total": self.total}

    def restore(self, state):
        self.total = state["total"].copy()

def train(config, training):
    done, weights = training.resume or (0, {"w": np.zeros(())})
    for step in range(done + 1, training.steps + 1):
        weights = {"w": weights["w"] + np.random.default_rng([training.seed, step]).random()}
        training.log("w", weights["w"], step)
        work()
        if step % 5 == 0:
            yield step, weights

MODEL = Model("", Settings, Counter, pretraining=Pretraining(train, 20, 1))
"""
SORTING = shlex.split(
    "train --env WiNN-WCST-v0 --agent long:MODEL --participants 2 --condition seen --jobs 1 "
    "--env-set observation=factors --env-set sequences=2 --env-set rules_per_factor=1 "
    "--env-set block_trials=16 --env-set validation_trials=10"
)


@pytest.mark.parametrize("stop", [13, 150], ids=["in pretraining", "in the session"])
def test_long_work_resumes_from_a_checkpoint(module, cli, monkeypatch, stop):
    monkeypatch.setattr(simulate, "CHECKPOINT_SECONDS", 0)
    module("long", RESUMABLE)
    assert cli(*SORTING, "--out", "unbroken")[0] == 0
    calls = sys.modules["long"].calls
    needed = len(calls)
    calls.clear()
    Path("stop").write_text(str(stop))
    assert cli(*SORTING, "--out", "run")[0] == 130
    monkeypatch.setattr(verify, "REPLAYED_STEPS", 1)
    assert cli(*SORTING, "--out", "run")[0] == 0
    # Most of the stopped work was not done again, beside the replays: 5 steps of training, and one
    # block of the session.
    assert len(calls) < needed + stop / 2 + 5 + 16
    assert_frame_equal(mnemogym.load("run"), mnemogym.load("unbroken"))
    ours, theirs = (Run(name).representations("seen") for name in ("run", "unbroken"))
    np.testing.assert_equal(ours, theirs)
    for curve, tag in (("model-0", "w"), ("seen", "live/total")):
        ours, theirs = (
            EventAccumulator(f"{name}/tensorboard/{curve}").Reload().Scalars(tag)
            for name in ("run", "unbroken")
        )
        assert [(p.step, p.value) for p in ours] == [(p.step, p.value) for p in theirs]


def test_saved_weights_play_fresh_sessions_without_training(module, cli):
    module("long", RESUMABLE)
    words = ("--env", "EGO-Momennejad-v0", "--agent", "long:MODEL", "--condition", "reward")
    cli("train", *words, "--participants", 4, "--models", 2, "--out", "run", "--jobs", 1)
    calls = sys.modules["long"].calls
    calls.clear()
    fresh = ("evaluate", "run", "--condition", "control", "--jobs", 1)
    status, printed = cli(*fresh, "--checkpoint", 7, "--out", "no")
    assert status == 2 and "5, 10, 15, 20" in printed and not Path("no").exists()
    assert cli(*fresh, "--checkpoint", 5, "--out", "early")[0] == 0
    assert len(calls) == 2 * 102  # two models' sessions, and no training
    early, late = mnemogym.load("early"), mnemogym.load("run")
    assert set(early["condition"]) == {"control"}
    assert early.groupby("participant")["model"].first().tolist() == [0, 1, 0, 1]
    assert early["total"].max() < late["total"].max()  # the weight only grows
    assert early["state"].tolist()[:60] != late["state"].tolist()[:60]


def test_a_stopped_extension_leaves_the_finished_run_as_it_was(module, cli, monkeypatch):
    module("slow", AGENT)
    words = (*TRAIN[:-2], "--condition", "reward", "--out", "run", "--jobs", 1)
    cli(*words, "--participants", 13)
    cli("evaluate", "run")
    shutil.copytree("run/trials", "run/trials_n13")
    before, store, stored = mnemogym.load("run"), simulate.store_chunk, []

    def store_two(*arguments):
        if len(stored) == 2:
            raise KeyboardInterrupt
        stored.append(store(*arguments))

    with monkeypatch.context() as patch:
        patch.setattr(simulate, "store_chunk", store_two)
        assert cli(*words, "--participants", 100_000)[0] == 130
    assert Path("run/report.html").exists()
    assert_frame_equal(mnemogym.load("run"), before)
    assert "Nothing was left" in cli(*words, "--participants", 13)[1]

    assert cli(*words, "--participants", 60)[0] == 0
    assert len(pd.read_parquet("run/trials")) == len(mnemogym.load("run")) == len(before) * 60 / 13
    assert len(pd.read_parquet("run/trials_n13")) == len(before)
    assert not Path("run/report.html").exists()  # it was about 13 people


def is_running(pid):
    with suppress(psutil.NoSuchProcess):
        return psutil.Process(pid).status() != psutil.STATUS_ZOMBIE
    return False


@pytest.mark.parametrize(
    ("whom", "number", "status", "message"),
    [
        ("command", signal.SIGTERM, 143, "Stopped"),
        ("command", signal.SIGKILL, -9, ""),
        ("worker", signal.SIGKILL, 1, "A worker was killed"),
    ],
)
def test_no_worker_outlives_its_command(module, whom, number, status, message):
    module("slow", AGENT)
    Path("hold").touch()
    words = ("mnemogym", *TRAIN, "--out", "run", "--jobs", 2)
    with started(*words, stderr=subprocess.PIPE) as process:
        wait_for("held-*", count=2)
        workers = [int(file.name.removeprefix("held-")) for file in Path().glob("held-*")]
        os.kill(process.pid if whom == "command" else workers[0], number)
        printed = process.communicate(timeout=90)[1]  # returns once all have closed the pipe
        assert process.returncode == status and message in printed and "Traceback" not in printed
        assert not any(map(is_running, workers))


def test_a_chunk_that_was_saved_again_counts_as_damaged(finishes_unbroken):
    finishes_unbroken()
    file = sorted(Path("run/trials").iterdir())[0]
    pd.read_parquet(file).iloc[1:].to_parquet(file)
    with pytest.raises(UsageError, match=f"such as {file.stem}"):
        mnemogym.load("run")
    finishes_unbroken()


@pytest.mark.parametrize(
    "text", ['{"format": 1, "lr": 0.1}', '{"lr": 0.1}', "[1]", '{"format": "a"}']
)
def test_another_programs_run_json_is_named(cli, text):
    Path("run").mkdir()
    Path("run/run.json").write_text(text)
    for words in (("evaluate", "run"), (*TRAIN[:4], "random", "--out", "run")):
        status, printed = cli(*words)
        assert status == 2 and "another program's" in printed
    assert Path("run/run.json").read_text() == text


def test_weights_from_a_gpu_are_retested_on_a_cpu(module, cli):
    module("long", RESUMABLE)
    cli(*TRAIN[:4], "long:MODEL", "--participants", 2, "--out", "run", "--jobs", 1)
    record = Path("run/run.json")
    record.write_text(record.read_text().replace('"device": "cpu"', '"device": "cuda"'))
    assert cli("evaluate", "run", "--out", "again", "--jobs", 1)[0] == 0
    assert Run("again").record["device"] == "cpu"
