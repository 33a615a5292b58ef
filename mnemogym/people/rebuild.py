"""What follows from a table's columns: each person's schedule, the phases and the right answers."""

import re
from dataclasses import dataclass, replace
from functools import cache

import numpy as np
import pandas as pd

from mnemogym.envs.paradigm import Paradigm, Schedule
from mnemogym.errors import UsageError
from mnemogym.people.cells import refuse
from mnemogym.people.layout import SESSION
from mnemogym.people.session import follow


@dataclass(frozen=True)
class Rebuilt:
    """The rows of a run, and why no model can be fitted to them, if none can."""

    table: pd.DataFrame
    unfit: str


def rebuild(trials: pd.DataFrame, paradigm: Paradigm) -> Rebuilt:
    """Complete trials that `read_trials` returned."""
    stimuli = [name for name, column in paradigm.COLUMNS.items() if not column.derived]
    if "rating" in trials and "action" not in trials:
        rating = trials["rating"]
        trials = trials.assign(action=(rating > 0.5).astype(float).where(rating.notna()))
    if "phase" in trials:
        trials = trials.assign(phase=_phases(trials, paradigm))
    lacking = [name for name in (*stimuli, "action") if name not in trials]
    if not lacking:
        table, unfit = _from_schedules(trials, paradigm)
    elif "phase" in trials and ("correct" in trials or "rating" in trials):
        table = _as_recorded(trials, paradigm)
        unfit = f"The table has no column {', '.join(lacking)}."
    else:
        short = [name for name in ("phase", "correct") if name not in trials]
        raise UsageError(
            f"The table has no column {' or '.join(short)}. Add {'them' if short[1:] else 'it'}, "
            f"or else {', '.join(lacking)}. If it has them under other headings, say so, as in "
            f"--column {lacking[-1]}=response."
        )
    return Rebuilt(_rated(table) if "rating" in table else table, unfit)


@cache
def _usual(paradigm: Paradigm, condition: str) -> pd.DataFrame:
    """Return a session as the paradigm itself lays it out."""
    paradigm = replace(paradigm, condition=condition)
    script = paradigm.script(paradigm.draw(np.random.default_rng(0)))
    flags = {name: script.seen[name] > 0 for name in ("asked", "feedback_shown")}
    return pd.DataFrame({**script.info, **flags})


def _phases(trials: pd.DataFrame, paradigm: Paradigm) -> pd.Series:
    """Replace a lab's own words for training with the paradigm's."""
    usual = _usual(paradigm, paradigm.condition)
    training = usual[usual["phase"] != "test"]
    if training.empty:
        return trials["phase"]
    questioning = next(iter(training["phase"][training["asked"]]), training["phase"].iloc[0])
    answered = trials.filter(["action", "correct"]).notna().any(axis=1)
    ours = np.where(answered, questioning, training["phase"].iloc[0])
    return trials["phase"].where(trials["phase"].isin(paradigm.COLUMNS["phase"].choices), ours)


def _as_recorded(trials: pd.DataFrame, paradigm: Paradigm) -> pd.DataFrame:
    """Take the table's word for what was right."""
    usual = _usual(paradigm, paradigm.condition)
    if "asked" in trials:
        asked = trials["asked"] > 0
    elif "left" in trials:
        asked = trials["left"] >= 0
    else:
        answered = trials.filter(["action", "correct"]).notna().any(axis=1)
        asked = answered | trials["phase"].isin(usual["phase"][usual["asked"]])
    table = trials.assign(asked=asked)
    if "rating" in table:
        best = _better_start(table, paradigm).where(asked, -1)
        right = (table["action"] == best).astype(float).where(best >= 0)
        if "correct" in table:
            refuse(
                ((table["correct"] - right).abs() > 0) & ((table["rating"] - 0.5).abs() > 0),
                "has a value of correct that its rating contradicts. Add a column correct_action "
                "with the better end of the scale, or leave this one out with --column correct=",
            )
        return table.assign(correct_action=best, correct=right)
    if "action" in table:
        missed = asked & table["action"].isna()
        refuse(missed & (table["correct"] == 1), "has no action, and yet is correct. Fix either.")
        table["correct"] = table["correct"].mask(missed, 0.0)
    return table


def _better_start(probes: pd.DataFrame, paradigm: Paradigm) -> pd.Series:
    """Return each probe's better side. Without sides, 1 is the start that was better at first."""
    if {"right", "better"} <= set(probes):
        return (probes["right"] == probes["better"]).astype(int).where(probes["better"] >= 0, -1)
    if "correct_action" in probes:
        return probes["correct_action"]
    if {"left", "right", "better"} & set(probes):
        raise UsageError("Ratings that name their sides need both right and better. Add them.")
    kept = {}
    for condition in probes["condition"].unique():
        better = _usual(paradigm, condition).query("asked")["better"]
        kept[condition] = better.nunique() == 1
    return ((probes["phase"] != "test") | probes["condition"].map(kept)).astype(int)


def _rated(table: pd.DataFrame) -> pd.DataFrame:
    """A rating is the probability given to action 1. One in the very middle is half right.

    A missed one is left out, because as an error it would count as a sure preference.
    """
    rating, best = table["rating"].where(table["asked"]), table["correct_action"]
    p_correct = rating.where(best == 1, 1 - rating).where(best >= 0)
    correct = table["correct"].mask(p_correct == 0.5, 0.5).where(table["action"].notna())
    return table.drop(columns="rating").assign(
        p_action_1=rating, p_correct=p_correct, correct=correct
    )


def _from_schedules(trials: pd.DataFrame, paradigm: Paradigm) -> tuple[pd.DataFrame, str]:
    parts, unfit = [], ""
    for (condition, participant), rows in trials.groupby(SESSION, sort=False):
        usual = _usual(paradigm, condition)
        session = _session(rows, replace(paradigm, condition=condition), usual)
        if session["asked"].all() and (usual["feedback_shown"] & ~usual["asked"]).any():
            unfit = unfit or (
                f"Participant {participant!r} has only rows with a question, and a model also "
                "needs the rows that they merely watched."
            )
            # A place in a story cannot be counted from its questions.
            session = session.drop(columns={"position"} - set(rows), errors="ignore")
        parts.append(session)
    table = pd.concat(parts)
    unknown = [name for name in paradigm.COLUMNS if name in table and name not in trials]
    table = table.drop(columns=[name for name in unknown if (table[name] == -1).all()])
    if "correct" in trials and "rating" not in trials:
        refuse(
            (table["correct"] - trials["correct"]).abs() > 0,
            "has a value of correct that its stimulus and action contradict. Check which response "
            "is action 1, or leave the column out with --column correct=",
        )
    return table, unfit or ("No row has a response." if table["action"].isna().all() else "")


def _session(rows: pd.DataFrame, paradigm: Paradigm, usual: pd.DataFrame) -> pd.DataFrame:
    given = {name: rows[name].to_numpy() for name in paradigm.COLUMNS if name in rows}
    who = f"participant {rows['participant'].iloc[0]!r} in {paradigm.condition}"
    try:
        schedule = paradigm.checked(given)
    except UsageError as error:
        step = re.search(r"[Ss]tep (\d+)", str(error))
        place = f"Row {rows.index[int(step[1])]}, of {who}" if step else f"The rows of {who}"
        raise UsageError(f"{place}: {error}") from error
    if "phase" not in given:
        _check_countable(schedule, usual, who)
    columns = follow(paradigm, schedule, rows["action"].to_numpy())
    for name, values in given.items():
        if (odd := np.flatnonzero(columns[name] != values)).size:
            raise UsageError(
                f"Row {rows.index[odd[0]]} has {name} {values[odd[0]]}, but the earlier choices "
                f"of {who} make it {columns[name][odd[0]]}. Correct the row, or those choices."
            )
    kept = rows.filter([*SESSION, "trial", "rating", "response_time"])
    return pd.concat([kept, pd.DataFrame(columns, rows.index)], axis=1)


def _check_countable(schedule: Schedule, usual: pd.DataFrame, who: str) -> None:
    """Unless the questions are the test, it is found by counting, which needs a whole session."""
    if usual["asked"].equals(usual["phase"] == "test"):
        return
    unit = "stories" if "story" in schedule else "rows"
    found, expected = _counts(pd.DataFrame(schedule)), _counts(usual)
    if found != expected:
        raise UsageError(
            f"By counting, {who} has {found[0]:,} {unit} with {found[1]:,} in the test, and a "
            f"session has {expected[0]:,} with {expected[1]:,}. Add a column phase, or describe "
            "your design with --env-set."
        )


def _counts(session: pd.DataFrame) -> tuple[int, int]:
    trials = session.drop_duplicates("story") if "story" in session else session
    return len(trials), int((trials["phase"] == "test").sum())
