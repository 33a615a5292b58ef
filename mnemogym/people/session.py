"""One person's session as rows of a run, from its schedule and their responses."""

import numpy as np
import pandas as pd
import pyarrow as pa

from mnemogym.envs.paradigm import Paradigm, Schedule
from mnemogym.envs.sessions import Sessions
from mnemogym.interface import Array

RESPONSES = ("action", "p_action_1", "p_correct", "correct", "reward")  # every run has them


def follow(paradigm: Paradigm, schedule: Schedule, actions: Array) -> dict[str, Array]:
    """Return the columns of a session as the actions shaped it. NaN is a missed response."""
    sessions = Sessions(paradigm, [paradigm.script(schedule)])
    rewards = np.array([sessions.advance((a == 1) & sessions.asked() * 1)[0] for a in actions])
    return scored({name: rows[0] for name, rows in sessions.history().items()}, actions, rewards)


def scored(history: dict[str, Array], actions: Array, rewards: Array) -> dict[str, Array]:
    """Add the responses to a session's history. A miss is an error, and earns nothing."""
    best, actions = history["correct_action"], np.where(history["asked"], actions, np.nan)
    return history | {
        "action": actions,
        "correct": np.where(best < 0, np.nan, actions == best),
        "reward": np.where(np.isnan(actions), 0.0, rewards),
    }


def as_stored(table: pd.DataFrame) -> pa.Table:
    """Put the columns in the order of a model's run. Responses that are unknown are missing."""
    first = ["condition", "participant", "trial", "phase"]
    middle = [name for name in table if name not in (*first, *RESPONSES, "response_time")]
    last = [*RESPONSES, *(["response_time"] if "response_time" in table else [])]
    ordered = table.reindex(columns=[*first, *middle, *last]).astype(dict.fromkeys(last, float))
    return pa.table(
        {name: pa.array(ordered[name].to_numpy(), from_pandas=True) for name in ordered}
    )
