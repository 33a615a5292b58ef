"""Rows and scores of a run, as measures need them. What is not there raises `Missing`."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from typing import Any, TypeVar

import numpy as np
import pandas as pd

from mnemogym.envs import EXPERIMENTS, PARADIGMS, TIERS, make_paradigm
from mnemogym.envs.sessions import lay_out
from mnemogym.envs.variants import Changes, changes
from mnemogym.runs.trials import SESSION
from mnemogym.studies.estimate import Missing, by_unit, mean
from mnemogym.studies.trials import (
    Trials,
    lineage,
    paradigm_of,
    parts,
    questions,
    remembered,
)

T = TypeVar("T")
Runs = Mapping[str, Trials]  # by label, as a figure takes them

ABOVE_CHANCE = 0.55  # the least accuracy that shows an ability, between two options
# A run is at chance if each phase's interval reaches this near to it, and their mean is this near.
_INTERVAL_MARGIN, _MEAN_MARGIN = 0.02, 0.05
_MOST_NAMES = 20  # in a sentence
# Beukers's people had no question in one story of 15, which a table of questions then lacks.
_LENGTH_TOLERANCE = 0.2
_SWITCHES = "changes of context in training"


def answers(run: Trials, needs: Sequence[str] = (), **equal: Any) -> pd.DataFrame:
    """Return the rows of a run that ask for a response, filtered by column, and indexed by unit.

    Each keyword selects rows, as in `phase="test"`. `needs` names other columns that the caller
    will read. It raises `Missing` if a column is absent or no row matches.
    """
    table = questions(run)
    if lacking := [name for name in (*equal, *needs) if name not in table]:
        raise Missing(f"The trials have no column {', '.join(lacking)}.")
    return _where(table, equal).set_index("unit")


def accuracy(data: Trials, **equal: Any) -> pd.Series:
    """Return each unit's mean score on these questions, as in `condition="blocked"`.

    A tuple of values takes the questions that have any of them.
    """
    conditions = [equal.pop("condition")] if "condition" in equal else data.conditions
    table = pd.concat(available(lambda c: totals(data, c, *sorted(equal)), conditions).values())
    sums = _where(table, equal)[["sum", "count"]].groupby(level=0).sum()
    return by_unit(sums["sum"] / sums["count"].where(sums["count"] > 0)).rename("score")


@remembered
def totals(data: Trials, condition: str, *by: str) -> pd.DataFrame:
    """Return the `sum` and `count` of each unit's scores, at each level of some columns."""
    tables = (
        rows.groupby(["unit", *by], observed=True, dropna=False)["score"].agg(["sum", "count"])
        for rows in parts(data, condition, by)
    )
    return pd.concat(tables).reset_index(list(by))


def _where(table: pd.DataFrame, equal: Mapping[str, Any]) -> pd.DataFrame:
    chosen = np.ones(len(table), bool)
    for name, value in equal.items():
        chosen &= table[name].isin(value if isinstance(value, tuple) else [value]).to_numpy(bool)
        if not chosen.any():
            raise Missing(f"The run has no trials with {name} {value}.")
    return table[chosen]


def available(measure: Callable[[Any], T], items: Iterable[Any]) -> dict[str, T]:
    """Measure each item that has the data, and raise `Missing` if none has.

    The items are names, or the values of a mapping, whose keys the result keeps.
    """
    named = items if isinstance(items, Mapping) else {name: name for name in items}
    found, lack = {}, Missing("There is nothing to measure.")
    for name, item in named.items():
        try:
            found[name] = measure(item)
        except Missing as error:
            lack = error
    if not found:
        raise lack
    return found


def tabulate(
    measure: Callable[[Trials, str], T], runs: Runs, groups: Iterable[str] = ()
) -> dict[str, dict[str, T]]:
    """Return what is available by run, then by condition or by the given groups."""

    def by_group(data: Trials) -> dict[str, T]:
        return available(lambda group: measure(data, group), [*groups] or data.conditions)

    return available(by_group, runs)


def at_chance(data: Trials) -> bool:
    """Whether accuracy is at chance, or below, in every phase of every condition."""
    scores = []
    for condition in data.conditions:
        with suppress(Missing):
            table = totals(data, condition, "phase")
            for _, rows in table[table["count"] > 0].groupby("phase", observed=True):
                scores.append(rows["sum"] / rows["count"])
    intervals = filter(None, (mean(sample).interval for sample in scores))
    if not scores or any(low > data.chance + _INTERVAL_MARGIN for low, _ in intervals):
        return False
    # One noisy phase of a small run is high by luck, so the limit is on the mean of all.
    return bool(pd.concat(scores).mean() < data.chance + _MEAN_MARGIN)


def left_out(data: Trials) -> list[str]:
    """Return sentences that name the people who answered nothing, or who took no test."""
    if not data.people:
        return []
    kept = questions(data)
    tested = kept[(kept["phase"] == "test") & kept["score"].notna()]
    everyone, answered, took_test = (
        set(rows[SESSION].drop_duplicates().itertuples(index=False, name=None))
        for rows in (data.answers, kept, tested)
    )
    if not took_test and lineage(data)[-1] not in EXPERIMENTS:  # it may have no test
        took_test = answered
    groups = {
        "Left out of every measure, as they answered nothing": everyone - answered,
        "Counted in training alone, as they have no test": answered - took_test,
    }
    return [f"{text}: {_named(sessions)}." for text, sessions in groups.items() if sessions]


def _named(sessions: set[tuple[str, Any]]) -> str:
    names = [f"{participant} ({condition})" for condition, participant in sorted(sessions)]
    more = f" and {len(names) - _MOST_NAMES:,} more" if len(names) > _MOST_NAMES else ""
    return ", ".join(names[:_MOST_NAMES]) + more


def other_training(data: Trials) -> str:
    """As `other_length`, for findings to which the length of the test does not matter."""
    return other_length(data, False)


@remembered
def other_length(data: Trials, test_matters: bool = True) -> str:
    """Describe how the length of people's sessions departs from the paradigm's; empty if not.

    A table without the stimuli may be an excerpt of the sessions, so it is not checked. Nor is a
    source study's dataset, which defines the design.
    """
    if not (data.people and data.whole_sessions) or data.record["dataset"]:
        return ""
    usual = paradigm_of(lineage(data)[-1], data.options)
    if usual is None:
        return ""
    stimuli = [name for name, column in usual.COLUMNS.items() if not column.derived]
    for condition in (name for name in data.conditions if name in usual.conditions()):
        table = data.table(["participant", "asked", *usual.COLUMNS], condition)
        if not set(stimuli) <= set(table):
            return ""
        paradigm = replace(usual, condition=condition)
        script = lay_out(paradigm, paradigm.draw(np.random.default_rng(0)))
        session = pd.DataFrame({**script.info, "asked": script.seen["asked"] > 0})
        expected = _counts(session[session["asked"]] if table["asked"].all() else session)
        sessions = table.groupby("participant", observed=True)
        found = pd.DataFrame([_counts(rows) for _, rows in sessions]).median()
        for name, count in found.items():
            matters = name in expected and (test_matters or not name.startswith("test"))
            if matters and abs(count - expected[name]) > _LENGTH_TOLERANCE * expected[name]:
                return (
                    f"A typical {condition} session here has {count:,g} {name}, and one of the "
                    f"source study has {expected[name]:,}."
                )
    return ""


def other_sessions(data: Trials, env: str) -> str:
    """Say how a variant's sessions differ from those of its ancestor `env`."""
    if (known := _changes(data)) is None:
        return (
            f"The run does not record what {data.env} changes in {env}. Evaluate it in Python, "
            "after registering that variant."
        )
    for condition in data.conditions:
        if what := known.get(env, {}).get(condition):
            return f"A {condition} session of this variant differs from that of {env} in {what}."
    return ""


@remembered
def _changes(data: Trials) -> Changes | None:
    known = {} if data.env in TIERS else data.record["changes"]
    if known is None and data.env in PARADIGMS.names():
        return changes(data.env, make_paradigm(data.env, data.options))
    return known


def _counts(session: pd.DataFrame) -> dict[str, int]:
    noun = "stories" if "story" in session else "steps"
    trials = session.drop_duplicates("story") if "story" in session else session
    counts = {f"{phase} {noun}": n for phase, n in trials["phase"].value_counts().items()}
    contexts = trials[trials["phase"] == "train"].filter(["context", "graph"]).to_numpy()
    if contexts.size and contexts.min() >= 0:
        counts[_SWITCHES] = np.count_nonzero(np.diff(contexts[:, 0]))
    return counts
