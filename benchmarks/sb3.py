"""`sb3-ppo` through `train.py`, against the script that a user of the library would write."""

import resource
import subprocess
import sys
import tempfile

from benchmarks.ratio import Ratio
from mnemogym.runs.run import Run
from mnemogym.runs.scores import normalized_returns

ENV, STEPS = "EGO-Beukers-v0", 200_000
# The agent's own settings, so that the two learn alike. Each ends by playing eight sessions.
PLAIN = f"""
import gymnasium as gym, mnemogym, torch
from mnemogym.wrappers import Flatten, History
from stable_baselines3 import PPO
from stable_baselines3.common.env_util import make_vec_env
from stable_baselines3.common.evaluation import evaluate_policy

def make():
    return Flatten(History(gym.make("{ENV}", shuffle_roles=False), 8))

network = dict(activation_fn=torch.nn.ReLU)
model = PPO("MlpPolicy", make_vec_env(make, 16), 0.002, n_steps=125, batch_size=500, n_epochs=4,
            gamma=0, ent_coef=0.01, policy_kwargs=network, seed=0).learn({STEPS})
earned = evaluate_policy(model, make_vec_env(make, 8), 8, deterministic=False)[0]
print(mnemogym.normalized_return("{ENV}", earned, shuffle_roles=False))
"""
OURS = (
    f"-m mnemogym train --env {ENV} --agent sb3-ppo --env-set shuffle_roles=false --steps {STEPS} "
    "--models 1 --participants 8 --condition blocked --jobs 1 --out"
)


def _python(*words: str) -> tuple[float, str]:
    """Return the CPU time of a fresh interpreter, and what it printed."""
    before = resource.getrusage(resource.RUSAGE_CHILDREN)
    done = subprocess.run([sys.executable, *words], capture_output=True, text=True, check=True)
    after = resource.getrusage(resource.RUSAGE_CHILDREN)
    return sum(after[:2]) - sum(before[:2]), done.stdout


def measure() -> list[Ratio]:
    theirs, printed = _python("-c", PLAIN)
    with tempfile.TemporaryDirectory() as folder:
        ours = _python(*OURS.split(), folder)[0]
        (score,) = normalized_returns(Run(folder))
    detail = (
        f"{ours:.1f} s against {theirs:.1f} s for {STEPS:,} steps, start-up included; "
        f"normalised returns {score:.3f} and {float(printed):.3f}"
    )
    baseline = "A plain script on `make_vec_env`"
    return [Ratio("`sb3-ppo` through `train.py`", baseline, theirs / ours, detail=detail)]
