"""A policy's score on sessions that it never trains on."""

from collections import defaultdict
from dataclasses import replace

import numpy as np
from stable_baselines3.common.policies import ActorCriticPolicy

from mnemogym.agents.model import Training
from mnemogym.agents.sb3.cohort import FrozenPolicy
from mnemogym.agents.sb3.config import Config
from mnemogym.agents.sb3.sessions import stack

SESSIONS = 8
MAX_STEPS = 1000  # of each; only card sorting has more


def score(policy: ActorCriticPolicy, config: Config, training: Training) -> dict[str, float]:
    """Return the mean return and the accuracy in each phase, on the same sessions every time."""
    rng = np.random.default_rng(training.seed)
    envs = [training.make_env() for _ in range(SESSIONS)]
    seen, infos = zip(*(env.reset(seed=int(rng.integers(2**63))) for env in envs), strict=True)
    cohort = FrozenPolicy(policy, [replace(config, temperature=1)] * SESSIONS, training.task)
    observation, earned, p_correct = stack(seen), 0.0, defaultdict(list)
    for _ in range(MAX_STEPS):
        probabilities = cohort.act(observation)
        for p, info in zip(probabilities, infos, strict=True):
            if info["correct_action"] >= 0:
                p_correct[info["phase"]].append(p[info["correct_action"]])
        actions = (rng.random(SESSIONS) < probabilities[:, 1]).astype(int)
        seen, rewards, ended, _, infos = zip(
            *(env.step(action) for env, action in zip(envs, actions, strict=True)), strict=True
        )
        after = stack(seen)
        cohort.learn(observation, actions, after)
        observation, earned = after, earned + sum(rewards)
        if ended[0]:
            break
    accuracy = {f"accuracy_{phase}": float(np.mean(p)) for phase, p in p_correct.items()}
    return accuracy | {"return": earned / SESSIONS}
