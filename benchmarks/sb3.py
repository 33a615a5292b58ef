"""Our PPO agents, against the scripts that a user of the libraries would write."""

import math
import resource
import subprocess
import sys
import tempfile
import time

import gymnasium as gym
import numpy as np
import torch
from sb3_contrib import RecurrentPPO
from stable_baselines3.common.logger import Logger
from stable_baselines3.common.on_policy_algorithm import OnPolicyAlgorithm
from stable_baselines3.common.vec_env import VecEnv

import mnemogym
from benchmarks.ratio import Ratio
from mnemogym.agents.sb3.memory_ppo import MemoryPPO
from mnemogym.runs.run import Run
from mnemogym.runs.scores import normalized_returns
from mnemogym.wrappers import Flatten, History
from mnemogym.wrappers.sb3_vec_env import SB3VecEnv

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


def _through_train_py() -> Ratio:
    theirs, printed = _python("-c", PLAIN)
    with tempfile.TemporaryDirectory() as folder:
        ours = _python(*OURS.split(), folder)[0]
        (score,) = normalized_returns(Run(folder))
    detail = (
        f"{ours:.1f} s against {theirs:.1f} s for {STEPS:,} steps, start-up included; "
        f"normalised returns {score:.3f} and {float(printed):.3f}"
    )
    baseline = "A plain script on `make_vec_env`"
    return Ratio("`sb3-ppo` through `train.py`", baseline, theirs / ours, detail=detail)


# Two tasks that need a memory and that both learn: a session's length, and its largest reward.
RACES = {"EGO-FleschEasy-v0": (51, 50), "WiNN-WCSTEasy-v0": (400, 1)}
GOAL, MOST_STEPS, SEEDS = 0.8, 300_000, (0, 1, 2)
SHARED: dict = {"gamma": 0, "ent_coef": 0.01, "device": "cpu"}
# Each side's fastest of 8 to 10 settings on seed 100. They varied in these values.
RECURRENT: dict[str, dict] = {
    "EGO-FleschEasy-v0": {"learning_rate": 0.005, "n_epochs": 4, "n_steps": 51, "batch_size": 408},
    "WiNN-WCSTEasy-v0": {"learning_rate": 0.015, "n_epochs": 2, "n_steps": 25, "batch_size": 500},
}
MEMORY: dict[str, dict] = {
    "EGO-FleschEasy-v0": {"learning_rate": 0.005, "n_epochs": 4, "minibatches": 5},
    "WiNN-WCSTEasy-v0": {"learning_rate": 0.005, "n_epochs": 2, "minibatches": 10},
}


def _sessions(envs: gym.vector.VectorEnv, largest: float) -> VecEnv:
    """Rewards are scaled for the algorithm, and the logged returns are not."""

    class Scaled(SB3VecEnv):
        def step_wait(self):
            observation, rewards, *rest = super().step_wait()
            return observation, rewards / largest, *rest

    return Scaled(envs, info=False)


def _recurrent_ppo(env: str, seed: int) -> OnPolicyAlgorithm:
    """The library's own policy, with the small network of `sb3-recurrent-ppo`, which is faster."""
    envs = _sessions(Flatten(History(gym.make_vec(env, 40), 1)), RACES[env][1])
    network = {"lstm_hidden_size": 64, "shared_lstm": True, "enable_critic_lstm": False}
    own = {"policy_kwargs": network | {"net_arch": [64], "activation_fn": torch.nn.ReLU}}
    return RecurrentPPO("MlpLstmPolicy", envs, seed=seed, **own | RECURRENT[env] | SHARED)


def _memory_ppo(env: str, seed: int) -> OnPolicyAlgorithm:
    length, largest = RACES[env]
    envs = _sessions(gym.make_vec(env, 40), largest)
    return MemoryPPO(envs, "gru", n_steps=length, seed=seed, **MEMORY[env] | SHARED)


def _to_the_goal(model: OnPolicyAlgorithm, env: str) -> float:
    """Return the CPU time until the last 40 training sessions reach the goal, or infinity."""
    zero, one = mnemogym.normalized_return(env, [0, 1])
    model.set_logger(Logger(None, []))
    started = time.process_time()
    while model.num_timesteps < MOST_STEPS:
        model.learn(1, log_interval=None, reset_num_timesteps=False)  # type: ignore[arg-type]
        returns = [session["r"] for session in model.ep_info_buffer or ()][-40:]
        if returns and zero + (one - zero) * np.mean(returns) >= GOAL:
            return time.process_time() - started
    return math.inf


def _race(env: str) -> Ratio:
    makers = _memory_ppo, _recurrent_ppo
    times = np.array([[_to_the_goal(make(env, seed), env) for make in makers] for seed in SEEDS])
    ours, theirs = np.median(times, axis=0)
    detail = "medians of {} s and {} s".format(*times.T.round(1).tolist())
    what = f"`MemoryPPO` with a GRU, to a normalised return of {GOAL} on {env}"
    return Ratio(what, "sb3-contrib's `RecurrentPPO`", theirs / ours, detail=detail)


def measure() -> list[Ratio]:
    return [_through_train_py(), *map(_race, RACES)]
