"""Our PPO agents, against the scripts that a user of the libraries would write."""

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
GOAL, MOST_STEPS = 0.8, 1_000_000
SHARED: dict = {"learning_rate": 0.005, "gamma": 0, "ent_coef": 0.01, "device": "cpu"}


def _sessions(envs: gym.vector.VectorEnv, largest: float) -> VecEnv:
    """Rewards are scaled for the algorithm, and the logged returns are not."""

    class Scaled(SB3VecEnv):
        def step_wait(self):
            observation, rewards, *rest = super().step_wait()
            return observation, rewards / largest, *rest

    return Scaled(envs, info=False)


def _recurrent_ppo(env: str, seed: int) -> OnPolicyAlgorithm:
    """The library's own policy, with the settings of `sb3-recurrent-ppo` on these IDs."""
    envs = _sessions(Flatten(History(gym.make_vec(env, 40), 1)), RACES[env][1])
    network = {"lstm_hidden_size": 64, "shared_lstm": True, "enable_critic_lstm": False}
    own: dict = {"n_steps": 25, "batch_size": 500, "n_epochs": 4, "seed": seed}
    own["policy_kwargs"] = network | {"net_arch": [64], "activation_fn": torch.nn.ReLU}
    return RecurrentPPO("MlpLstmPolicy", envs, **own, **SHARED)


def _memory_ppo(env: str, seed: int) -> OnPolicyAlgorithm:
    length, largest = RACES[env]
    envs = _sessions(gym.make_vec(env, 40), largest)
    return MemoryPPO(envs, "gru", n_steps=length, minibatches=5, seed=seed, **SHARED)


def _to_the_goal(model: OnPolicyAlgorithm, env: str) -> tuple[float, int]:
    """Return the CPU time and the steps until the last 40 training sessions reach the goal."""
    zero, one = mnemogym.normalized_return(env, [0, 1])
    model.set_logger(Logger(None, []))
    started = time.process_time()
    while model.num_timesteps < MOST_STEPS:
        model.learn(1, log_interval=None, reset_num_timesteps=False)  # type: ignore[arg-type]
        returns = [session["r"] for session in model.ep_info_buffer or ()][-40:]
        if returns and zero + (one - zero) * np.mean(returns) >= GOAL:
            return time.process_time() - started, model.num_timesteps
    raise RuntimeError(f"{type(model).__name__} did not reach {GOAL} on {env}.")


def _race(env: str, seed: int = 0) -> Ratio:
    ours, steps = _to_the_goal(_memory_ppo(env, seed), env)
    theirs, their_steps = _to_the_goal(_recurrent_ppo(env, seed), env)
    detail = f"{ours:.1f} s and {steps:,} steps against {theirs:.1f} s and {their_steps:,}"
    what = f"`MemoryPPO` with a GRU, to a normalised return of {GOAL} on {env}"
    return Ratio(what, "sb3-contrib's `RecurrentPPO`", theirs / ours, detail=detail)


def measure() -> list[Ratio]:
    return [_through_train_py(), *map(_race, RACES)]
