"""Reading `Trials` for measures in parts, each reduced as it is read, to save memory."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import fields
from functools import wraps
from typing import Any, TypeVar
from weakref import WeakKeyDictionary

import numpy as np
import pandas as pd

from mnemogym import envs
from mnemogym.envs.paradigm import Paradigm
from mnemogym.errors import UsageError
from mnemogym.interface import Array
from mnemogym.runs.trials import ROLES, SESSION, known_lineage
from mnemogym.runs.trials import Trials as Trials  # the manual shows it here
from mnemogym.studies.estimate import Missing

T = TypeVar("T")

_ALWAYS = (*SESSION, "trial", "phase", "score", "unit")
_KNOWN: WeakKeyDictionary[Trials, dict[object, Any]] = WeakKeyDictionary()


def remembered(function: Callable[..., T]) -> Callable[..., T]:
    """Cache the results of `function(data, *arguments)` for as long as `data` exists."""

    @wraps(function)
    def cached(data: Trials, *arguments: Any) -> T:
        known, key = _KNOWN.setdefault(data, {}), (function, arguments)
        if key not in known:
            known[key] = function(data, *arguments)
        return known[key]

    return cached


def lineage(data: Trials | str) -> list[str]:
    """Return the ids whose findings apply, the nearest first. It imports no module of a run's."""
    return known_lineage(data) if isinstance(data, str) else data.record["lineage"]


def is_tier(env: Trials | str) -> bool:
    return any(name in envs.TIERS for name in lineage(env))


def paradigm_of(env: Trials | str, options: Mapping[str, Any]) -> Paradigm | None:
    """Return the nearest paradigm of a lineage that is registered, with those options it has."""
    for name in lineage(env):
        if name in envs.PARADIGMS.names():
            known = {spec.name for spec in fields(envs.PARADIGMS.load(name))}
            with suppress(UsageError):  # a variant may allow values that its parent does not
                return envs.make_paradigm(name, {k: v for k, v in options.items() if k in known})
    return None


@remembered
def questions(data: Trials) -> pd.DataFrame:
    """Return the rows that ask for a response, without sessions in which a person gave none."""
    rows = data.answers
    if not data.people:
        return rows
    answered = rows["score"].notna()
    if "action" in rows and rows["action"].notna().any():  # a miss is scored, as an error
        answered = rows["action"].notna() | (rows["score"] > 0)
    if answered.all():
        return rows
    return rows[answered.groupby([rows[key] for key in SESSION], observed=True).transform("any")]


def parts(
    data: Trials, condition: str, columns: Sequence[str] = (), optional: Sequence[str] = ()
) -> Iterator[pd.DataFrame]:
    """Yield a condition's questions, indexed by unit, in tables that each hold whole units.

    They have `condition`, `participant`, `trial`, `phase`, `score` and the given columns, among
    which `choice` is a person's action or a model's probability of action 1.
    """
    if condition not in data.conditions:
        raise Missing(f"The run has no trials with condition {condition}.")
    stored = {name: _stored_name(data, name) for name in (*_ALWAYS, *columns, *optional)}
    stored |= {name: declared(data, name) for name in columns if name in ROLES}
    tables: Iterable[pd.DataFrame] = data.in_parts(condition, [*filter(None, stored.values())])
    if data.people:
        tables = [questions(data)[(questions(data)["condition"] == condition).to_numpy(bool)]]
    for table in tables:
        if lacking := [stored[name] for name in columns if stored[name] not in table]:
            raise Missing(f"The trials have no column {', '.join(lacking)}.")
        if table.empty:
            raise Missing(f"Nobody answered a question in the condition {condition}.")
        found = {name: table[source].array for name, source in stored.items() if source in table}
        yield pd.DataFrame(found, copy=False).set_index("unit")


def summary(
    *columns: str, optional: Sequence[str] = ()
) -> Callable[[Callable[..., Any]], Callable[..., Any]]:
    """Turn a function of one of the `parts` into a function of `(data, condition, *arguments)`.

    The function is called on each part, and the results are concatenated and cached. It must
    therefore treat each unit independently.
    """

    def decorate(reduce: Callable[..., Any]) -> Callable[..., Any]:
        @remembered
        @wraps(reduce)
        def joined(data: Trials, condition: str, *arguments: Any) -> Any:
            tables = parts(data, condition, columns, optional)
            return pd.concat([reduce(rows, *arguments) for rows in tables])

        return joined

    return decorate


def represented(
    data: Trials, condition: str, name: str, reduce: Callable[[Array], Array] = np.asarray
) -> tuple[Array, pd.Index]:
    """Return a representation with a row for each participant, and those participants' units.

    `reduce` is applied to a few participants' rows at a time, so that the whole is never held.
    """
    if condition not in data.conditions:
        raise Missing(f"The run has no trials with condition {condition}.")
    if (found := data.represented(condition, name, reduce)) is None:
        raise Missing(f"{data.agent} shows no representation named {name}.")
    return found[0], pd.Index(found[1], name="unit")


def responses(
    data: Trials, condition: str, stimuli: int, reduce: Callable[[Array], Array]
) -> tuple[Array, pd.Index]:
    """As `represented`, for `hidden`: the responses to the stimuli of the paradigm's catalogue."""

    def checked(hidden: Array) -> Array:
        if hidden.ndim < 3 or hidden.shape[1] != stimuli:
            raise Missing(f"The representation hidden has no row for each of {stimuli} inputs.")
        return reduce(hidden.reshape(*hidden.shape[:2], -1))

    return represented(data, condition, "hidden", checked)


def declared(data: Trials, role: str) -> str:
    """Return the name of the column or representation that the agent declares for a role."""
    if data.people:
        raise Missing(f"Only a model can report `{role}`.")
    if role not in data.graded:
        raise Missing(f"{data.agent} declares no `{role}` in its GRADED.")
    return data.graded[role]


def _stored_name(data: Trials, name: str) -> str:
    if name == "choice":
        return "action" if data.people else "p_action_1"
    if name == "probe" and data.people:
        return ""  # people take no probes, so such a column is a lab's own
    return data.graded.get(name, "") if name in ROLES else name
