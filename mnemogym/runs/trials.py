"""What measures read: a table of trials, and the record of who played it."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping, Sequence
from copy import copy
from functools import cached_property
from typing import TYPE_CHECKING, Any, TypedDict, cast

import numpy as np

from mnemogym import envs
from mnemogym.errors import UsageError
from mnemogym.interface import Array, Tensors

if TYPE_CHECKING:
    import pandas as pd

PEOPLE = "people"  # the agent of a run that was recorded, not simulated
SESSION = ["condition", "participant"]
# Columns that only an agent can report. A finding reads one only where the agent declares it, so
# that a user's column of the same name stays theirs.
ROLES = (
    *("preference", "retrieved", "card_familiarity", "left_recalled"),
    *("loss", "loss_after_inner_loop", "inner_steps"),
)
PER_SECOND = {"s": 1, "ms": 1000}
# The median response times that people can have, in each unit. They do not overlap.
MEDIANS = {"s": (0, 30), "ms": (100, 60_000)}


class TrainingRecord(TypedDict):
    """How a run's models were pretrained. `checkpoint` is the step that plays, if not the last."""

    steps: int
    models: int
    condition: str
    options: dict[str, Any]
    seed: int
    checkpoint: int | None


class ModelRecord(TypedDict):
    """What `run.json` says of a simulated run."""

    importable: bool  # whether another process can find the agent by its name
    preset: str
    participants: int  # in each condition
    settings: dict[str, Any]
    individuals: list[dict[str, float]]
    pretraining: TrainingRecord | None
    earlier_budgets: list[int]  # the `steps` from which it was continued
    device: str
    backend: str
    chunk: int
    paired: bool
    drawn: bool  # whether its schedules are people's, with payoffs that an import drew
    graded: dict[str, str]
    cautions: dict[str, str]  # what `Run.notes` says if a column is ever above 0
    source_hash: str
    unrepeatable: str  # the reason
    origin: str
    knows: str
    tuned_on: list[str]
    job: dict[str, Any]  # as it was asked for


class PeopleRecord(TypedDict):
    """What `run.json` says of people's sessions, imported or served."""

    given_options: dict[str, Any]
    files: dict[str, int] | None  # the rows of each file under trials/
    trials_hash: str
    unfit: str  # why it cannot be fitted
    stand_ins: list[str]  # unseen columns that an import made up, on which nothing may be simulated
    private: str | None  # the token of its private place
    dataset: str
    credit: str
    licence: str
    notes: list[str]  # what the import assumed
    left_out: list[str]  # the sentences among them that name people who are not in the run
    growing: bool  # a server may add files, and lists each once it is whole
    unfinished: list[str]  # who has begun, and is left out
    pages: dict[str, list[str]]  # by participant, the releases whose page they met
    simulated: str | None  # the agent that answered in place of people
    served: bool
    played: bool
    ratings: bool  # whether the page asked for ratings in place of choices
    instructions: str  # the experimenter's, in place of the paradigm's
    design: dict[str, Any]  # by release and condition, what people were told and a fingerprint
    keep_labels: bool


class RunRecord(ModelRecord, PeopleRecord):
    """The content of `run.json`. A key that the file lacks reads as its default."""

    versions: dict[str, str]
    env: str
    lineage: list[str]  # the IDs whose findings apply, the nearest first
    changes: dict[str, dict[str, str]] | None  # see `envs.variants`; None if it is not known
    n_options: int
    agent: str
    conditions: list[str]
    options: dict[str, Any]
    schedule: str | None  # the digest of a hand-made design
    seed: int


_DEFAULTS: dict[str, Any] = {
    **dict.fromkeys(("unrepeatable", "origin", "knows", "unfit", "dataset", "credit"), ""),
    **dict.fromkeys(("growing", "served", "played", "ratings", "drawn"), False),
    **dict.fromkeys(("changes", "schedule", "pretraining", "files", "simulated", "private")),
    **{"licence": "", "instructions": "", "stand_ins": [], "design": {}, "keep_labels": True},
    **{key: [] for key in ("individuals", "tuned_on", "notes", "left_out", "unfinished")},
    **{key: {} for key in ("versions", "settings", "cautions", "job", "given_options", "pages")},
    **{"earlier_budgets": [], "n_options": 2, "seed": 0, "preset": "default", "importable": True},
}


class _WithDefaults(dict[str, Any]):
    """Defaults are read and never added, so a record that is written again stays as it was."""

    def __missing__(self, key: str) -> Any:
        return copy(_DEFAULTS[key])


def upgraded(stored: Mapping[str, Any]) -> RunRecord:
    """Return a stored record of any version in the current format, with defaults filled in."""
    record = _WithDefaults(stored)
    if "lineage" not in record:
        record["lineage"] = known_lineage(envs.plain_id(record["env"]))
    if "graded" not in record:
        # Release 0.1.0 stored no declaration. Only the built-in agents, whose names have no
        # module, are known to have meant these columns in that way.
        ours = record["agent"] != PEOPLE and ":" not in record["agent"]
        record["graded"] = {role: role for role in (*ROLES, "context") if ours}
    return cast(RunRecord, record)


def known_lineage(env: str) -> list[str]:
    """Return `envs.lineage`, or the ID alone if this process has not registered it."""
    known = ":" in env or env in (*envs.PARADIGMS.names(), *envs.TIERS)
    return envs.lineage(env) if known else [env]


def evident_unit(times: Array) -> str | None:
    """Return the only unit in which these can be people's response times, if there is one."""
    measured = times[times > 0]
    median = np.median(measured) if measured.size else 0
    return next((unit for unit, (low, high) in MEDIANS.items() if low <= median <= high), None)


def without_probes(rows: pd.DataFrame) -> pd.DataFrame:
    return rows[rows["probe"] < 0] if "probe" in rows else rows


class Trials:
    """A table of trials, from which findings and figures are computed. A `Run` is one on disk.

    Args:
        table: One row per step or per response. It needs the columns `condition`, `participant`,
            `trial` and `phase`, and `correct` for people or `p_correct` for a model.
        env: The environment ID.
        options: The environment options that differ from the defaults.
        unit: The column or columns that identify an independent unit of analysis. Use
            `["condition", "participant"]` if the same label means different participants in
            different conditions.
        agent: The agent's name, or `people`. People are scored by `correct`, and a model by
            `p_correct`, its probability of the correct action.
        graded: Maps each model variable that findings can read, such as `preference`, to the column
            or representation that holds it.
        representations: Arrays with one row per participant, in order, keyed by condition and then
            by name.
    """

    whole_sessions = False  # a table in memory may be an excerpt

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
        self.env, self.agent = envs.plain_id(env), agent
        self.options, self.graded = dict(options or {}), dict(graded or {})
        self._table, self._representations = table, representations or {}
        self._unit = [unit] if isinstance(unit, str) else list(unit)
        needed = (*SESSION, "trial", "phase", self._scored, *self._unit)
        if lacking := [name for name in needed if name not in table]:
            raise UsageError(f"The table has no column {', '.join(lacking)}. Add it, or rename it.")
        self.conditions: list[str] = self.answers["condition"].unique().tolist()

    @cached_property
    def record(self) -> RunRecord:
        """The run's metadata, in the format of `run.json`."""
        record: dict[str, Any] = {"env": self.env, "agent": self.agent, "options": self.options}
        record |= {"conditions": self.conditions, "graded": self.graded}
        if self.env in envs.PARADIGMS.names() and self.env not in envs.EXPERIMENTS:
            record["n_options"] = envs.make_paradigm(self.env, self.options).task().n_options
        return upgraded(record)

    @property
    def people(self) -> bool:
        return self.agent == PEOPLE

    @property
    def label(self) -> str:
        return self.agent

    @property
    def chance(self) -> float:
        """The accuracy of random guessing."""
        return 1 / self.record["n_options"]

    def table(
        self,
        columns: Sequence[str] | None = None,
        condition: str | None = None,
        asked: bool = False,
    ) -> pd.DataFrame:
        """Return the trials as a DataFrame with one row per step.

        Args:
            columns: The columns to return. Default: all.
            condition: Return only the rows of this condition.
            asked: Return only the steps that ask for a response.
        """
        rows = self._table
        if asked and "asked" in rows:
            rows = rows[rows["asked"].to_numpy(bool)]
        if condition is not None:
            rows = rows[(rows["condition"] == condition).to_numpy(bool)]
        return rows if columns is None else rows.filter(columns)

    @cached_property
    def answers(self) -> pd.DataFrame:
        """The steps that ask for a response, with two more columns. Do not modify it in place.

        `score` is `p_correct` for a model and `correct` for people. `unit` numbers the independent
        units on which confidence intervals are based: participants or, for a pretrained agent,
        trained models.
        """
        return self._with_scores(self.table(asked=True))

    def units(self, table: pd.DataFrame) -> Array:
        """Return each row's unit of analysis. A unit keeps its number across conditions."""
        return table.groupby(self._unit, observed=True).ngroup().to_numpy()

    def in_parts(self, condition: str, columns: Sequence[str]) -> Iterator[pd.DataFrame]:
        """Yield a model's `answers` in parts that never split a unit, with at least `columns`."""
        yield self.answers[(self.answers["condition"] == condition).to_numpy(bool)]

    def represented(
        self, condition: str, name: str, reduce: Callable[[Array], Array]
    ) -> tuple[Array, Array] | None:
        """Return `reduce` of a representation, and each row's unit; None if it is not stored."""
        if name not in self._representations.get(condition, {}):
            return None
        rows = self.answers[self.answers["condition"] == condition]
        units = np.asarray(rows.groupby("participant")["unit"].first())
        return reduce(self._representations[condition][name]), units

    @property
    def _scored(self) -> str:
        return "correct" if self.people else "p_correct"

    def _with_scores(self, rows: pd.DataFrame) -> pd.DataFrame:
        return rows.assign(score=rows[self._scored].astype(float), unit=self.units(rows))
