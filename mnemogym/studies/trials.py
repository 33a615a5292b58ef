"""What measures read: a table of trials, its paradigm and its unit.

A `Run` supplies these, and so does `Trials` for a table in memory. A run is read a few files at a
time and reduced as it is read, so that judging it takes little memory at any size.
"""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import fields
from functools import wraps
from itertools import groupby
from typing import Any, TypeVar
from weakref import WeakKeyDictionary

import numpy as np
import pandas as pd
import pyarrow as pa

from mnemogym import envs
from mnemogym.envs.paradigm import Paradigm
from mnemogym.errors import UsageError
from mnemogym.interface import Array, Tensors
from mnemogym.runs.run import PEOPLE, Run
from mnemogym.runs.tensors import load_tensors
from mnemogym.studies.estimate import Missing

T = TypeVar("T")

# Columns that only an agent can report. A finding reads one only where the agent declares it, so
# that a user's own column of the same name stays theirs.
ROLES = (
    *("preference", "retrieved", "card_familiarity", "left_recalled"),
    *("loss", "loss_after_inner_loop", "inner_steps"),
)
SESSION = ["condition", "participant"]
_ALWAYS = (*SESSION, "trial", "phase", "score", "unit")
_ROWS_AT_ONCE = 50_000


class Trials:
    """A table of trials, which findings and figures take in place of a run.

    Args:
        table: One row a step or a question, with at least `condition`, `participant`, `trial`,
            `phase` and the column that is scored.
        env: The id of its paradigm.
        options: The options under which it was taken, where they are not the defaults.
        unit: The column or columns that name an independent unit. Use `["condition",
            "participant"]` if one label means different participants in different conditions.
        agent: Who answered. People are scored by `correct`, and any other agent by `p_correct`.
        graded: For each role that the agent fills, its column or representation.
        representations: By condition and name, arrays with a row for each participant, in order.

    Attributes:
        answers: The rows of questions, with their `score` and `unit`.
    """

    def __init__(
        self,
        table: pd.DataFrame,
        env: str,
        options: Mapping[str, Any] | None = None,
        *,
        unit: str | Sequence[str] = "participant",
        agent: str = PEOPLE,
        graded: Mapping[str, str] | None = None,
        representations: Mapping[str, Tensors] | None = None,
    ):
        self.env, self.agent, self.label = envs.plain_id(env), agent, agent
        self.people = agent == PEOPLE
        self.options, self.graded = dict(options or {}), dict(graded or {})
        self.represented = representations or {}
        self.record: dict[str, Any] = {}
        score = "correct" if self.people else "p_correct"
        keys = [unit] if isinstance(unit, str) else list(unit)
        if lacking := [name for name in (*_ALWAYS[:4], score, *keys) if name not in table]:
            raise UsageError(f"The table has no column {', '.join(lacking)}. Add it, or rename it.")
        rows = table[table["asked"].to_numpy(bool)] if "asked" in table else table
        units = rows.groupby(keys, observed=True).ngroup().to_numpy()
        self.answers = rows.assign(score=rows[score].astype(float), unit=units)
        self.conditions: list[str] = rows["condition"].unique().tolist()


Data = Run | Trials
_KNOWN: WeakKeyDictionary[Data, dict[object, Any]] = WeakKeyDictionary()


def remembered(function: Callable[..., T]) -> Callable[..., T]:
    """Keep the results of `function(data, *arguments)` for as long as the data live."""

    @wraps(function)
    def cached(data: Data, *arguments: Any) -> T:
        known, key = _KNOWN.setdefault(data, {}), (function, arguments)
        if key not in known:
            known[key] = function(data, *arguments)
        return known[key]

    return cached


def lineage(data: Data | str) -> list[str]:
    """Return the ids whose findings apply, the nearest first. It imports no module of a run's."""
    if isinstance(data, str):
        known = ":" in data or data in (*envs.PARADIGMS.names(), *envs.TIERS)
        return envs.lineage(data) if known else [data]
    return data.record.get("lineage") or lineage(data.env)


def is_tier(env: Data | str) -> bool:
    return any(name in envs.TIERS for name in lineage(env))


def paradigm_of(env: Data | str, options: Mapping[str, Any]) -> Paradigm | None:
    """Return the nearest paradigm of a lineage that is registered, with those options it has."""
    for name in lineage(env):
        if name in envs.PARADIGMS.names():
            known = {spec.name for spec in fields(envs.PARADIGMS.load(name))}
            with suppress(UsageError):  # a variant may allow values that its parent does not
                return envs.make_paradigm(name, {k: v for k, v in options.items() if k in known})
    return None


def questions(data: Data) -> pd.DataFrame:
    """Return all rows of questions, but those of a session in which a person answered nothing."""
    return _answered(data) if data.people else data.answers


@remembered
def _answered(data: Data) -> pd.DataFrame:
    rows = data.answers
    answered = rows["score"].notna()
    if "action" in rows and rows["action"].notna().any():  # a miss is scored, as an error
        answered = rows["action"].notna() | (rows["score"] > 0)
    if answered.all():
        return rows
    return rows[answered.groupby([rows[key] for key in SESSION], observed=True).transform("any")]


def parts(
    data: Data, condition: str, columns: Sequence[str] = (), optional: Sequence[str] = ()
) -> Iterator[pd.DataFrame]:
    """Yield a condition's questions, indexed by unit, in tables that each hold whole units.

    They have `condition`, `participant`, `trial`, `phase`, `score` and the given columns, among
    which `choice` is a person's action or a model's probability of action 1.
    """
    if condition not in data.conditions:
        raise Missing(f"The run has no trials with condition {condition}.")
    stored = {name: _stored_name(data, name) for name in (*_ALWAYS, *columns, *optional)}
    stored |= {name: declared(data, name) for name in columns if name in ROLES}
    if isinstance(data, Run) and not data.people:
        tables: Iterable[pd.DataFrame] = _read(data, condition, [*filter(None, stored.values())])
    else:
        rows = questions(data)
        tables = [rows[(rows["condition"] == condition).to_numpy(bool)]]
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
    """Make a function of some `parts` into one of `(data, condition, *arguments)`.

    The function is given each part with the arguments, and its results are joined and kept. So it
    must treat every unit on its own.
    """

    def decorate(reduce: Callable[..., Any]) -> Callable[..., Any]:
        @remembered
        @wraps(reduce)
        def joined(data: Data, condition: str, *arguments: Any) -> Any:
            tables = parts(data, condition, columns, optional)
            return pd.concat([reduce(rows, *arguments) for rows in tables])

        return joined

    return decorate


def represented(
    data: Data, condition: str, name: str, reduce: Callable[[Array], Array] = np.asarray
) -> tuple[Array, pd.Index]:
    """Return a representation with a row for each participant, and those participants' units.

    `reduce` is applied to a few participants' rows at a time, so that the whole is never held.
    """
    if condition not in data.conditions:
        raise Missing(f"The run has no trials with condition {condition}.")
    lack = Missing(f"{data.agent} shows no representation named {name}.")
    if isinstance(data, Trials):
        if name not in data.represented.get(condition, {}):
            raise lack
        rows = data.answers[data.answers["condition"] == condition]
        units = rows.groupby("participant")["unit"].first()
        return reduce(data.represented[condition][name]), pd.Index(units, name="unit")
    data.trial_files(condition)  # refuses an unfinished run
    found: list[Array] = []
    who: list[int] = []
    for chunk in data.chunks():
        if chunk.condition == condition:
            file = data.representation_file(chunk)
            tensors = load_tensors(file) if file.exists() else {}
            if name not in tensors:
                raise lack
            found.append(reduce(tensors[name]))
            who += chunk.participants
    if not found:
        raise lack
    order = np.argsort(who)
    sessions = pd.DataFrame({"condition": condition, "participant": np.sort(who)})
    return np.concatenate(found)[order], pd.Index(data.units(sessions), name="unit")


def responses(
    data: Data, condition: str, stimuli: int, reduce: Callable[[Array], Array]
) -> tuple[Array, pd.Index]:
    """As `represented`, for `hidden`: the responses to the stimuli of the paradigm's catalogue."""

    def checked(hidden: Array) -> Array:
        if hidden.ndim < 3 or hidden.shape[1] != stimuli:
            raise Missing(f"The representation hidden has no row for each of {stimuli} inputs.")
        return reduce(hidden.reshape(*hidden.shape[:2], -1))

    return represented(data, condition, "hidden", checked)


def declared(data: Data, role: str) -> str:
    """Return the name of the column or representation that the agent declares for a role."""
    if data.people:
        raise Missing(f"Only a model can report `{role}`.")
    if role not in data.graded:
        raise Missing(f"{data.agent} declares no `{role}` in its GRADED.")
    return data.graded[role]


def _stored_name(data: Data, name: str) -> str:
    if name == "choice":
        return "action" if data.people else "p_action_1"
    if name == "probe" and data.people:
        return ""  # people take no probes, so such a column is a lab's own
    return data.graded.get(name, "") if name in ROLES else name


def _read(run: Run, condition: str, columns: Sequence[str]) -> Iterator[pd.DataFrame]:
    """Read a simulated run's files. Those of one trained model, which is one unit, go together."""
    run.trial_files(condition)  # refuses an unfinished run
    wanted = ["p_correct", *(name for name in columns if name not in ("score", "unit"))]
    chunks = [chunk for chunk in run.chunks() if chunk.condition == condition]
    held: list[pa.Table] = []
    for _, together in groupby(chunks, lambda chunk: chunk.model if run.pretrained else chunk):
        for chunk in together:
            held.append(run._read(run.trial_file(chunk), wanted, True))
        if sum(map(len, held)) >= _ROWS_AT_ONCE or chunk is chunks[-1]:
            joined = pa.concat_tables(held, promote_options="permissive")
            table, held = joined.to_pandas(use_threads=False), []
            yield table.assign(score=table["p_correct"].astype(float), unit=run.units(table))
