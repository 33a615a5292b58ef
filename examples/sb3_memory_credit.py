"""Stock A2C learns when to encode and when to retrieve. For the options, pass --help."""

import gymnasium as gym
import numpy as np
import tyro
from stable_baselines3 import A2C
from stable_baselines3.common.env_util import make_vec_env

from mnemogym.wrappers import ColourAverages, EpisodicMemory, Familiarity, MemoryCredit


def main(env_id: str = "EpisodicPolicy-DuncanShohamy-v0", steps: int = 640_000, seed: int = 0):
    def make(correlation):
        cards = gym.make(env_id, correlation=correlation)
        return EpisodicMemory(ColourAverages(Familiarity(cards)))

    envs = make_vec_env(lambda: make(correlation=1), n_envs=16)
    settings = {"n_steps": 200, "gamma": 0.7, "learning_rate": 0.003, "use_rms_prop": False}
    model = A2C("MlpPolicy", envs, seed=seed, **settings).learn(steps, callback=MemoryCredit())

    test = gym.vector.SyncVectorEnv([lambda: make(correlation=0)] * 50)  # scenes now say nothing
    (observation, info), rows = test.reset(seed=seed + 16), []
    for _ in range(200):  # a memory step, then a choice step, for 100 trials
        action, _ = model.predict(observation)
        rows.append((info["scene_familiar"], action))
        observation, *_, info = test.step(action)
    familiar, retrieved = np.stack(rows[::2], axis=1)
    effect = retrieved[familiar == 1].mean() - retrieved[familiar == 0].mean()
    print(f"A familiar scene raises P(retrieve) by {effect:.2f}")


if __name__ == "__main__":
    tyro.cli(main)
