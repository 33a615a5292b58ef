"""A user's agent on the leaderboard, against playing the same runs and nothing else."""

from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np

import mnemogym
from benchmarks.ratio import Ratio, cpu_seconds
from mnemogym.agents import agent_name
from mnemogym.envs import EXPERIMENTS
from mnemogym.leaderboard.protocol import Budget, default_job
from mnemogym.runs.train import train_all
from mnemogym.runs.workers import Workers


class DeltaRule:
    """Predicts the feedback from the stimulus or, where options pay, from the chosen option."""

    def __init__(self, task):
        self.earns = task.goal == "earn"
        cue = task.size("option_0" if self.earns else "stimulus")
        self.weights = np.zeros((cue, task.size("feedback")))

    def act(self, observation):
        if not observation["asked"][0]:
            return [0.5, 0.5]
        options = observation["option_1"] - observation["option_0"]
        expected = self.weights[:, -1] if self.earns else observation["stimulus"] @ self.weights
        p = (1 + np.tanh(3 * expected @ options)) / 2
        return [1 - p, p]

    def learn(self, observation, action, after):
        if after["feedback_shown"][0]:
            cue = observation[f"option_{action}" if self.earns else "stimulus"]
            error = after["feedback"] - cue @ self.weights
            self.weights += 0.3 * np.outer(cue, error) / max(cue @ cue, 1)


def measure() -> list[Ratio]:
    whole = cpu_seconds(lambda: mnemogym.compare(DeltaRule, [*EXPERIMENTS], jobs=1, progress=False))
    with TemporaryDirectory() as folder:
        agent = agent_name(DeltaRule)
        jobs = {Path(folder, env): default_job(agent, env, Budget()) for env in EXPERIMENTS}
        played = cpu_seconds(lambda: train_all(jobs, Workers(1, progress=False)))
    what, detail = "compare, for a delta rule in NumPy", f"{whole:.0f} CPU-seconds in all"
    return [Ratio(what, "playing its eight runs alone", played / whole, detail)]
