from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from mnemogym.envs.paradigm import Column, Paradigm, Tile, View, observation_space, one_hot, vector
from mnemogym.interface import Fork, Script, Task
from mnemogym.settings import setting


@dataclass(frozen=True)
class Reversal(Paradigm):
    """Choose between two arms; halfway through, the better arm may become the worse.

    Source study: None. It is an example.
    Trial: One step. The second half of the session is the test.
    Observation: The two arms as options; the chosen arm and its payoff as feedback.
    Action: The arm.
    Reward: 1 if the arm paid.
    """

    CONDITIONS = ("reversal", "stable")
    COLUMNS: ClassVar = {
        "phase": Column("`test` for the second half.", choices=("train", "test")),
        "better": Column("The arm that pays more often.", 0, 1),
        "paying": Column("The arm that pays on this trial.", 0, 1),
    }
    INSTRUCTIONS = "One of two arms pays more often than the other. Win all you can."
    SHORT: ClassVar = {"trials": 20}

    trials: int = setting(80, "In a session.", low=2, high=10_000)
    p_win: float = setting(0.8, "How often the better arm pays.", low=0.5, high=1)

    def task(self):
        return Task(observation_space(vector(1), vector(2), vector(3)), "earn")

    def draw(self, rng):
        test = np.arange(self.trials) >= self.trials // 2
        first = rng.integers(2) if self.shuffle_roles else 0
        better = first ^ (test & (self.condition == "reversal"))
        paying = better ^ (rng.random(self.trials) > self.p_win)
        return {"phase": np.where(test, "test", "train"), "better": better, "paying": paying}

    def script(self, schedule):
        steps = len(schedule["phase"])
        payoffs = one_hot(schedule["paying"], 2)
        arms = [one_hot(np.full(steps, arm), 2) for arm in (0, 1)]
        feedback = [np.column_stack([arms[arm], payoffs[:, arm]]) for arm in (0, 1)]
        seen = {
            "stimulus": np.ones((steps, 1)),
            "option_0": arms[0],
            "option_1": arms[1],
            "asked": np.ones(steps),
            "start": np.arange(steps) == 0,
            "feedback": feedback[0],
            "feedback_shown": np.ones(steps),
        }
        # A script is written for action 0. Action 1 replaces that step's feedback.
        fork = Fork(np.arange(steps), {"feedback": feedback[1]})
        return Script(seen, payoffs, schedule | {"correct_action": schedule["better"]}, [fork])

    def view(self, info):
        arms = (Tile("Left"), Tile("Right"))
        return View("Pick an arm.", None, arms, Tile(f"{arms[info['paying']].text} paid."))
