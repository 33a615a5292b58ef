"""People's sessions as rows of a run, from their schedules and their responses."""

from collections.abc import Sequence

import numpy as np
import pandas as pd
import pyarrow as pa

from mnemogym.envs.paradigm import Paradigm, Schedule
from mnemogym.envs.sessions import Sessions
from mnemogym.interface import Array

RESPONSES = ("action", "p_action_1", "p_correct", "correct", "reward")  # every run has them


def follow(
    paradigm: Paradigm, schedules: Sequence[Schedule], actions: Array
) -> tuple[dict[str, Array], Array]:
    """Replay equally many actions in each of some sessions. NaN is a missed response.

    Returns:
        The columns as the actions shaped them, (sessions, steps), and how many steps each session
        has. One that responds may end before the actions do, or go on after them.
    """
    steps = actions.shape[1]
    if paradigm.responds:  # a spare row shows who would have played on
        schedules = [{k: np.append(v, v[-1:]) for k, v in each.items()} for each in schedules]
    sessions = Sessions.of(paradigm, schedules)
    rewards = [
        np.zeros(len(taken)) if sessions.over else sessions.advance(taken * sessions.asked())
        for taken in np.nan_to_num(actions, nan=-1).astype(int).T
    ]
    history = {name: column[:, :steps] for name, column in sessions.history().items()}
    return scored(history, actions, np.transpose(rewards)), sessions.lengths


def scored(history: dict[str, Array], actions: Array, rewards: Array) -> dict[str, Array]:
    """Add the responses to a session's history. A miss is an error, and earns nothing."""
    best, actions = history["correct_action"], np.where(history["asked"], actions, np.nan)
    return history | {
        "action": actions,
        "correct": np.where(best < 0, np.nan, actions == best),
        "reward": np.where(np.isnan(actions), 0.0, rewards),
    }


def rated(table: pd.DataFrame) -> pd.DataFrame:
    """Store the column `rating` as the probability given to action 1.

    One in the very middle is half right. A missed one is left out, because as an error it would
    count as a sure preference.
    """
    rating, best = table["rating"].where(table["asked"]), table["correct_action"]
    p_correct = rating.where(best == 1, 1 - rating).where(best >= 0)
    correct = table["correct"].mask(p_correct == 0.5, 0.5).where(table["action"].notna())
    return table.drop(columns="rating").assign(
        p_action_1=rating, p_correct=p_correct, correct=correct
    )


def as_stored(table: pd.DataFrame) -> pa.Table:
    """Put the columns in the order of a model's run. Responses that are unknown are missing."""
    first = ["condition", "participant", "trial", "phase"]
    middle = [name for name in table if name not in (*first, *RESPONSES, "response_time")]
    last = [*RESPONSES, *(["response_time"] if "response_time" in table else [])]
    ordered = table.reindex(columns=[*first, *middle, *last]).astype(dict.fromkeys(last, float))
    return pa.Table.from_pandas(ordered, preserve_index=False).replace_schema_metadata()
