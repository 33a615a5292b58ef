"""Train memories on POPGym (pip install popgym). For the options, pass --help."""

import gymnasium as gym
import numpy as np
import tyro
from stable_baselines3.common.env_util import make_vec_env
from stable_baselines3.common.evaluation import evaluate_policy

from mnemogym.agents.sb3.memory_ppo import MemoryPPO

N_ENVS, TEST_EPISODES = 64, 256


def train_and_score(
    env_id: str,
    memory: str,
    steps: int,
    seed: int,
    device: str = "cpu",
    learning_rate: float = 0.002,
) -> float:
    """Return the mean return of sampled actions on fresh episodes."""

    def make():
        return gym.make(f"popgym:{env_id}", disable_env_checker=True)

    # Members take the seeds that count up from one, so spread the runs' seeds apart.
    train_seed, test_seed = np.random.SeedSequence(seed).generate_state(2).tolist()
    model = MemoryPPO(
        make_vec_env(make, N_ENVS),
        memory,
        learning_rate=learning_rate,
        n_steps=51,  # one episode of the Easy card tasks
        n_epochs=1,
        gamma=0.95 if "CartPole" in env_id else 0.5,  # the card tasks pay each answer at once
        seed=train_seed // 2,
        device=device,
    )
    model.learn(steps)
    fresh = make_vec_env(make, N_ENVS, seed=test_seed)
    return float(evaluate_policy(model, fresh, TEST_EPISODES, deterministic=False)[0])


def main(
    envs: tuple[str, ...] = (
        "popgym-RepeatPreviousEasy-v0",
        "popgym-RepeatFirstEasy-v0",
        "popgym-CountRecallEasy-v0",
    ),
    memories: tuple[str, ...] = ("gru", "lstm", "transformer", "ego"),
    steps: int = 300_000,
    seed: int = 0,
    device: str = "cpu",
):
    for env_id in envs:
        for memory in memories:
            print(f"{env_id} {memory}: {train_and_score(env_id, memory, steps, seed, device):.2f}")


if __name__ == "__main__":
    tyro.cli(main)
