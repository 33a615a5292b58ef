"""People's sessions as rows of a run, from their schedules and their responses."""

from collections.abc import Sequence
from functools import cache

import numpy as np
import pandas as pd
import pyarrow as pa

from mnemogym.envs.paradigm import Paradigm, Schedule
from mnemogym.envs.responding import Format, Session, columns_of
from mnemogym.envs.sessions import Sessions, lay_out, paths
from mnemogym.interface import Array
from mnemogym.runs.run import Run
from mnemogym.runs.store import schedule_file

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
    rewards = sessions.follow(actions)
    history = {name: column[:, :steps] for name, column in sessions.history().items()}
    return scored(history, actions, rewards), sessions.lengths


def difference(paradigm: Paradigm, schedule: Schedule, rows: pd.DataFrame) -> str:
    """Describe how a stored adaptive session differs from its replay; empty if it does not."""
    session, steps = Session(paradigm, Format(paradigm.task()), schedule), []
    for action in rows["action"].fillna(-1).astype(int).tolist():
        if not session.over:
            steps.append(session.info | {"reward": session.take(action)})
    for name, now in columns_of(steps).items():
        if name not in rows or (name == "correct_action" and (rows[name] < 0).all()):
            continue  # an import with stand-ins has no right answers
        then = rows[name].to_numpy()[: len(steps)]
        same = np.isclose(then, now, equal_nan=True) if now.dtype.kind == "f" else then == now
        if not same.all():
            t = same.argmin()
            return f"has {name} {then[t]} on step {t}, and a replay gives {now[t]}"
    ended = len(steps) < len(rows)
    return f"has {len(rows):,} steps, and a replay ends after {len(steps):,}" if ended else ""


@cache
def _sample(paradigm: Paradigm) -> list[tuple[Schedule, Array]]:
    return paths(paradigm, paradigm.draw_each(np.random.default_rng(0).spawn(3)))


def leaves_rows(paradigm: Paradigm) -> bool:
    """Whether a participant's choices can leave some rows of the schedule unreached."""
    sample = _sample(paradigm) if paradigm.responds else []
    return any(len(actions) < len(schedule["phase"]) for schedule, actions in sample)


def lacks_rows(run: Run) -> str:
    """Return why a model cannot be simulated on a run's truncated schedules; empty if it can."""
    kept = any(schedule_file(file).is_file() for file in run.trial_files())
    if kept or not any(leaves_rows(run.paradigm(name)) for name in run.conditions):
        return ""
    return (
        f"{run.folder} has only the rows that each participant reached, and a model that chose "
        "otherwise would need the rest."
    )


def questions_if_skipping(paradigm: Paradigm) -> set[int] | None:
    """Return how many questions it takes to reach the last row; None if no rows are skipped."""
    counts, skips = set(), False
    for schedule, actions in _sample(paradigm):
        steps, form = len(actions), Format(paradigm.task())
        row = Session(paradigm, form, schedule, actions=actions[:-1]).step.row
        skips |= row not in (None, steps - 1)
        if len(schedule["phase"]) - 1 in (row, steps - 1):
            counts.add(int(lay_out(paradigm, schedule, actions).seen["asked"].sum()))
    return counts if skips else None


def scored(history: dict[str, Array], actions: Array, rewards: Array) -> dict[str, Array]:
    """Add the responses to a session's history. A miss is an error, and earns nothing."""
    best, actions = history["correct_action"], np.where(history["asked"], actions, np.nan)
    return history | {
        "action": actions,
        "correct": np.where(best < 0, np.nan, actions == best),
        "reward": np.where(np.isnan(actions), 0.0, rewards),
    }


def rated(table: pd.DataFrame) -> pd.DataFrame:
    """Store the column `rating` as the probability of action 1.

    A rating at the midpoint counts as half correct. A missed rating is left unscored, because
    scoring it as an error would amount to a definite preference.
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
