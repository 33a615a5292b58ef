"""The environments need only Gymnasium, NumPy, SciPy and Pillow."""

import subprocess
import sys

SCRIPT = """
import pydoc
import sys
from importlib.metadata import packages_distributions

LIGHT = {"mnemogym", "gymnasium", "numpy", "scipy", "pillow"}
LIGHT |= {"cloudpickle", "farama-notifications", "typing-extensions"}  # Gymnasium's own
for module, packages in packages_distributions().items():
    if not LIGHT & {name.lower().replace("_", "-") for name in packages}:
        sys.modules.setdefault(module, None)

import gymnasium as gym
import mnemogym
from mnemogym import wrappers
from mnemogym.agents import shortcuts
from mnemogym.cli import main
from mnemogym.envs import PARADIGMS, TIERS

for name in (*PARADIGMS.names(), *TIERS):
    short = {} if name in TIERS else mnemogym.envs.make_paradigm(name, {}).SHORT
    for env in (
        gym.make(name, render_mode="rgb_array", **short),
        gym.make_vec(name, 1, render_mode="ansi", **short),
    ):
        env = wrappers.Flatten(wrappers.History(env, 2))
        env.reset(seed=0)
        env.step(env.action_space.sample())
        assert len(env.render())
assert mnemogym.normalized_return("EGO-Beukers-v0", 400) == 1
assert mnemogym.policy_return("EGO-FleschHard-v1", shortcuts.AnyGarden, 2) < 1
assert "normalized_return" in pydoc.plain(pydoc.render_doc(mnemogym)) and hasattr(mnemogym, "train")
from mnemogym import *
from mnemogym.wrappers import *

cards = gym.make("EpisodicPolicy-LuckyColor-v0")
for env in (
    wrappers.EpisodicMemory(wrappers.ColourAverages(cards), cues=["asked"]),
    wrappers.TextObservation(cards),
):
    env.reset(seed=0)
    env.step(0)

for statement in (
    "mnemogym.train('ego')",
    "mnemogym.load('run')",
    "mnemogym.make_agent('ego', cards)",
    "SB3VecEnv(cards)",
    "class Mine(MemoryCredit): pass",
    "Familiarity(cards)",
    "import mnemogym.nn",
    "policy_return('EGO-FleschHard-v1', shortcuts.UntrainedFeature)",
):
    try:
        exec(statement)
    except ModuleNotFoundError as error:
        print(error)
assert main(["list"]) == 2
"""


def test_the_environments_work_without_the_other_libraries():
    done = subprocess.run([sys.executable, "-c", SCRIPT], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    messages = [*done.stdout.splitlines(), done.stderr.splitlines()[-1]]
    full, sb3 = "without --no-deps.", "pip install stable_baselines3"
    fixes = [full, full, full, sb3, sb3, "pip install numba", "pip install torch", sb3, full]
    assert all(line.endswith(fix) for line, fix in zip(messages, fixes, strict=True)), messages
