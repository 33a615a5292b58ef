import re
import subprocess
import sys
from pathlib import Path

import pandas as pd
import pytest

import mnemogym
from mnemogym.agents import AGENTS
from mnemogym.api import listed
from mnemogym.commands import COMMANDS
from mnemogym.envs import PARADIGMS
from mnemogym.errors import UsageError
from mnemogym.flags import as_flags
from mnemogym.papers import PAPERS

ROOT = Path(__file__).parents[2]
GOOD = {"--env": "EGO-Beukers-v0", "--agent": "latent-cause", "--out": "run"}


@pytest.mark.parametrize(
    ("flag", "value", "message"),
    [
        ("--env", "EGO-Beukers", "Did you mean 'EGO-Beukers-v0'"),
        ("--agent", "eggo", "Did you mean 'ego'"),
        ("--agent", "absent:Agent", "No module named 'absent'"),
        ("--agent", "mine.py:Agent", "without .py"),
        ("--agent", "json:JSONDecoder", "act(observation)"),
        ("--condition", "blockd", "blocked, interleaved, early, middle, late"),
        ("--preset", "best", "Choose from: reference"),
        ("--set", "stickyness=1", "Did you mean 'stickiness'"),
        ("--set", "stickiness=-1", "at least 0"),
        ("--set", "stickiness=nan", "finite number"),
        ("--set", "stickiness=0,5", "a point for decimals"),
        ("--set", "stickiness", "NAME=VALUE"),
        ("--env-set", "layout=humans", "human, paper, reference"),
        ("--participants", "0", "from 1 to 100,000"),
        ("--participants", "100001", "from 1 to 100,000"),
        ("--env-set", "curriculum=A100001", "limit in all is 100,000"),
        ("--seed", "-1", "from 0 to"),
        ("--steps", "1000", "not pretrained"),
        ("--jobs", "0", "from 1 to"),
        ("--shard", "3/3", "from 0 to n-1"),
        ("--device", "gpu", "cpu, cuda"),
        ("--out", "notes", "holds other files"),
        ("--out", "notes/thesis.txt", "is a file"),
    ],
)
def test_bad_input_gets_one_message_and_changes_no_file(cli, snapshot, flag, value, message):
    Path("notes").mkdir()
    Path("notes/thesis.txt").write_text("precious")
    before = snapshot()
    status, printed = cli("train", *(f"{k}={v}" for k, v in (GOOD | {flag: value}).items()))
    assert status == 2 and message in printed and len(printed.splitlines()) == 1
    assert snapshot() == before


def test_a_run_past_the_limit_on_steps_is_refused(cli):
    status, printed = cli(
        "train", "--env=WiNN-WCST-v0", "--agent=random", "--participants=9999", "--out=run"
    )
    assert status == 2 and "limit is 500,000,000" in printed


@pytest.mark.parametrize("command", COMMANDS)
def test_every_command_has_help(cli, command):
    status, printed = cli(command, "--help")
    assert status == 0 and f"mnemogym {command}" in printed


def test_list_describes_every_name(cli):
    names = [*PARADIGMS.names(), *AGENTS.names(), *PAPERS.names()]
    overview = cli("list")[1]
    assert all(name in overview and cli("list", name)[0] == 0 for name in names)
    assert "stickiness" in cli("list", "latent-cause")[1]


def test_the_root_scripts_run_the_same_job(folder):
    flags = [f"{k}={v}" for k, v in GOOD.items()]
    for script, words in (
        ("train", [*flags, "--participants=2", "--jobs=1"]),
        ("evaluate", ["run"]),
    ):
        subprocess.run([sys.executable, ROOT / f"{script}.py", *words], check=True)
    assert mnemogym.load("run")["condition"].nunique() == 5
    assert Path("run/report.html").exists()


def test_an_exported_schedule_is_the_one_that_the_participant_met(cli):
    own = ("--env-set", "curriculum=mine=A3 B2", "--condition", "mine", "--seed", 4)
    cli("train", *(f"{k}={v}" for k, v in GOOD.items()), *own, "--participants", 3)
    assert cli("schedule", "EGO-Beukers-v0", *own, "--participant", 2, "--out", "s.csv")[0] == 0
    schedule, met = pd.read_csv("s.csv"), mnemogym.load("run").query("participant == 2")
    assert schedule.to_numpy().tolist() == met[schedule.columns].to_numpy().tolist()
    status, printed = cli("schedule", "EGO-Beukers-v0", "--out", "s.csv")
    assert status == 2 and "exists" in printed


def test_a_scorecard_can_be_piped_on_windows(cli, monkeypatch):
    cli("train", "--env=EGO-Momennejad-v0", "--agent=successor", "--jobs=1", "--out=run")
    monkeypatch.setenv("PYTHONIOENCODING", "cp1252")
    printed = subprocess.check_output([sys.executable, "-m", "mnemogym", "evaluate", "run"])
    assert "\N{MINUS SIGN}" in printed.decode()


def test_each_argument_that_a_message_names_is_spelled_as_a_real_flag():
    sources = [path for path in (ROOT / "mnemogym").rglob("*.py") if "wrappers" not in path.parts]
    named = {name for path in sources for name in re.findall(r"`\w+=`", path.read_text("utf-8"))}
    flags = re.findall(r"`(--[\w-]+)", (ROOT / "docs" / "commands.md").read_text("utf-8"))
    assert {*map(as_flags, named)} - {*flags} == set()


def test_python_arguments_of_the_wrong_kind_are_refused_with_the_right_one():
    with pytest.raises(UsageError, match="comes after the agent"):
        mnemogym.train("EGO-Beukers-v0", object)
    with pytest.raises(UsageError, match=r"`free=` by name.*\(0, 1\)"):
        mnemogym.fit("people", "ego", free=["learning_rate"])


def test_one_thing_or_any_collection_may_stand_for_several():
    table = pd.DataFrame({"a": [1]})
    assert [listed(each) for each in (None, "ab", Path("ab"))] == [[], ["ab"], [Path("ab")]]
    assert listed(pd.Series([10, 20])) == listed(iter([10, 20])) == [10, 20]
    assert listed(table)[0] is table
