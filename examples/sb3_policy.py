"""Train stock PPO, then hold it to the human findings. For the options, pass --help."""

from functools import cache
from pathlib import Path

import gymnasium as gym
import numpy as np
import torch
import tyro
from stable_baselines3 import PPO

import mnemogym
from mnemogym.report.scorecard import show
from mnemogym.wrappers import SB3VecEnv
from mnemogym.wrappers.flatten import Flatten, flatten
from mnemogym.wrappers.history import History, blank, history_space, push

ENV = "mnemogym:EGO-Beukers-v0"
OPTIONS = {"shuffle_roles": False}  # with roles redrawn, PPO stays at chance
HISTORY = 8

load = cache(PPO.load)  # it unpickles: load only archives that you trust


class TrainedPPO:
    """The saved policy, frozen. It is shown what the wrappers showed it in training."""

    def __init__(self, observation_space, archive: str = "ppo.zip"):
        self.policy = load(archive, device="cpu").policy
        self.recent = blank(history_space(observation_space, HISTORY))
        self.answer = np.zeros(2)

    @torch.no_grad()
    def act(self, observation):
        self.recent = push(self.recent, observation, self.answer)
        seen, _ = self.policy.obs_to_tensor(flatten(self.recent))
        return self.policy.get_distribution(seen).distribution.probs[0]

    def learn(self, observation, action, after):
        self.answer = np.eye(2)[action] * observation["asked"]


def main(
    out: Path = Path("runs/sb3-policy"),
    steps: int = 40_000,
    participants: int = 5,
    conditions: tuple[str, ...] = ("blocked", "interleaved"),
    seed: int = 0,
):
    if out.exists():
        raise SystemExit(f"{out} exists. Give another --out, or delete it.")
    envs = SB3VecEnv(Flatten(History(gym.make_vec(ENV, 16, **OPTIONS), HISTORY)), info=False)
    settings = {"n_steps": 125, "batch_size": 500, "n_epochs": 4, "learning_rate": 0.002}
    model = PPO("MlpPolicy", envs, gamma=0, seed=seed, tensorboard_log=str(out), **settings)
    model.learn(steps).save(archive := out / "ppo.zip")

    run = mnemogym.train(
        f"{Path(__file__).stem}:TrainedPPO",
        ENV,
        participants=participants,
        seed=seed,
        conditions=conditions,
        settings={"archive": archive},
        options=OPTIONS,
        out=out / "sessions",
        jobs=1,
    )
    show(mnemogym.evaluate(run))


if __name__ == "__main__":
    tyro.cli(main)
