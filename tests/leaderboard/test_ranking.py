"""How a leaderboard adds up an agent's scores, where it fails on one paradigm of two."""

from pathlib import Path

import numpy as np
import pytest

import mnemogym

TRIADS, REVALUATION = "Sparsity-Triads-v0", "EGO-Momennejad-v0"
QUICK = {"participants": 4, "jobs": 1, "progress": False}


class Leaning:
    def act(self, observation):
        return [0.1, 0.9]

    def learn(self, observation, action, after):
        pass


class Fussy(Leaning):
    def __init__(self, task):
        assert task.goal == "match", "no payoffs, please"


def always_one(env, condition):
    """Import invented people who always choose action 1. Also return how often each chooses."""
    table = mnemogym.train("random", env, conditions=[condition], **QUICK).table()
    table = table.drop(columns=["p_action_1", "p_correct", "correct", "reward"])
    table["action"] = np.where(table["asked"], 1, np.nan)
    people = mnemogym.import_trials(table, env, out=condition, progress=False)
    return people, table["asked"].sum() / 4


def test_a_failure_counts_as_chance_in_the_totals_and_the_ranks(folder):
    triads, _ = always_one(TRIADS, "hybrid")
    revaluation, choices = always_one(REVALUATION, "reward")
    envs, people = [TRIADS, REVALUATION], [triads, revaluation]
    table = mnemogym.compare([Fussy, Leaning], envs, people=people, out="board", **QUICK).table
    fussy, leaning = (
        table[table["agent"].str.endswith(name)].iloc[0] for name in ("Fussy", "Leaning")
    )
    assert np.isnan(fussy["prediction:reward"])
    assert fussy["prediction"] == pytest.approx(fussy["prediction:hybrid"] + choices * np.log(0.5))
    assert (leaning["prediction_rank"], fussy["prediction_rank"]) == (1, 2)

    # Skill is the mean of one measured return and an exact 0, so it has half that return's error.
    (played,) = Path("board/runs").glob(f"*[Ff]ussy*/{TRIADS}/default")
    earned = mnemogym.load(played).groupby(["condition", "participant"])["reward"].sum().unstack(0)
    returns = earned.apply(lambda own: mnemogym.normalized_return(TRIADS, own, condition=own.name))
    skill = returns.mean(axis=1)
    assert [fussy["skill"], fussy["skill_error"]] == pytest.approx(
        [skill.mean() / 2, skill.sem() / 2]
    )
