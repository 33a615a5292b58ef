"""A third party's package adds a paradigm, an agent and a finding without editing ours."""

import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

PLUGIN = Path(__file__).parents[2] / "examples" / "plugin"
SCRIPT = """
import gymnasium as gym
import mnemogym
from gymnasium.utils.env_checker import check_env
from mnemogym.cli import main

job = "--env Reversal-v0 --agent delta-rule --participants 40 --jobs 2 --out run"
assert main(["train", *job.split()]) == main(["evaluate", "run"]) == 0
mnemogym.check("Reversal-v0")
check_env(gym.make("mnemogym_reversal:Reversal-v0").unwrapped)
"""


def test_the_installed_example_runs_through_the_findings(folder):
    shutil.copytree(PLUGIN, "source")
    install = ("install", "--quiet", "--no-deps", "--no-build-isolation", "--target", "site")
    subprocess.run([sys.executable, "-m", "pip", *install, "./source"], check=True)
    environment = os.environ | {"PYTHONPATH": str(folder / "site")}
    subprocess.run([sys.executable, "-c", SCRIPT], check=True, env=environment)
    (finding,) = json.loads(Path("run/findings.json").read_text())
    assert (finding["id"], finding["agent"]) == ("reversal-perseveration", "delta-rule")
    assert finding["verdict"] == "holds"  # no agent can know of a reversal before its feedback
