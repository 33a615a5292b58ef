"""Rows and scores of a run, as measures need them. What is not there raises `Missing`."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any, TypeVar

import numpy as np
import pandas as pd

from mnemogym.interface import Array
from mnemogym.runs.run import Run
from mnemogym.studies.estimate import Missing, by_unit, mean

T = TypeVar("T")
Runs = Mapping[str, Run]  # by label, as a figure takes them

_CHANCE_CEILING = 0.55  # of the mean over all phases and conditions
_CHANCE_MARGIN = 0.52  # which the interval of each must reach down to


def answers(run: Run, needs: Sequence[str] = (), **equal: Any) -> pd.DataFrame:
    """Return the questions whose columns have these values, indexed by unit.

    `needs` names further columns that the caller will read.
    """
    table = run.answers
    if lacking := [name for name in (*equal, *needs) if name not in table]:
        raise Missing(f"The trials have no column {', '.join(lacking)}.")
    chosen = np.ones(len(table), bool)
    for name, value in equal.items():
        chosen &= (table[name] == value).to_numpy(bool)
        if not chosen.any():
            raise Missing(f"The run has no trials with {name} {value}.")
    return table[chosen].set_index("unit")


def accuracy(run: Run, **equal: Any) -> pd.Series:
    """Return each unit's mean score on these questions, as in `condition="blocked"`."""
    return by_unit(answers(run, **equal)["score"])


def represented(run: Run, condition: str, name: str) -> tuple[Array, pd.Index]:
    """Return a representation with a row for each participant, and those participants' units."""
    if condition not in run.conditions:
        raise Missing(f"The run has no trials with condition {condition}.")
    found = {} if run.people else run.representations(condition, [name])
    if name not in found:
        raise Missing(f"{run.agent} shows no representation named {name}.")
    who = pd.DataFrame({"condition": condition, "participant": np.arange(len(found[name]))})
    return found[name], pd.Index(run.units(who), name="unit")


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
    measure: Callable[[Run, str], T], runs: Runs, groups: Iterable[str] = ()
) -> dict[str, dict[str, T]]:
    """Return what is available by run, then by condition or by the given groups."""

    def by_group(run: Run) -> dict[str, T]:
        return available(lambda group: measure(run, group), [*groups] or run.conditions)

    return available(by_group, runs)


def at_chance(run: Run) -> bool:
    """Whether accuracy is at chance, or below, in every phase of every condition."""
    scores = run.answers.groupby(["condition", "phase", "unit"])["score"].mean().dropna()
    for _, group in scores.groupby(level=["condition", "phase"]):
        estimate = mean(group.droplevel(["condition", "phase"]))
        if estimate.interval and estimate.interval[0] > _CHANCE_MARGIN:
            return False
    # One noisy phase of a small run passes the ceiling by luck, so it is held to their mean.
    return bool(scores.mean() < _CHANCE_CEILING)
