"""A fit's predictive check: each person's fitted model takes that person's schedule."""

import json
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from mnemogym.core.seeds import derived_seed
from mnemogym.errors import AgentError
from mnemogym.files import write_text
from mnemogym.fitting import latents
from mnemogym.fitting.models import ModelSpec
from mnemogym.fitting.replay import Draws, Recorded
from mnemogym.fitting.results import Fit
from mnemogym.fitting.reuse import own_values
from mnemogym.fitting.simulation import cannot_simulate
from mnemogym.records import read_result
from mnemogym.runs.run import Run
from mnemogym.runs.workers import Workers

SIMULATIONS = 4  # of each session
PARTS = 15  # of a session, so that its thirds and its fifths end where a part does
_KEYS = ["condition", "participant", "part"]


def store_check(
    fit: Fit,
    models: Sequence[ModelSpec],
    runs: Sequence[Run],
    by_run: Sequence[Sequence[Recorded]],
    workers: Workers,
) -> None:
    """Store one model's check, unless it is there. `models` is that model on each run's design.

    The report only reads the result, as it must also work where the model's code is absent.
    """
    name = models[0].name
    if read_result(file := _file(fit, name)) is not None:
        return
    draws = Draws(SIMULATIONS, derived_seed(fit.record["design"]["seed"], "check"), stratified=True)
    checks: list[dict[str, Any]] = []
    quiet = replace(workers, progress=False)
    for index, (model, run, sessions) in enumerate(zip(models, runs, by_run, strict=True)):
        values = own_values(fit, name, index, sessions)
        follows = bool(cannot_simulate(run, sessions))
        work = latents.replay if follows else latents.simulate
        try:
            table = work(model, run, sessions, values, draws, quiet)
        except AgentError as error:  # it may diverge on its own choices, and not on the people's
            checks.append({"failure": str(error)})
            continue
        graded = any((each.correct >= 0).any() for each in sessions)
        rows = _compared(run, sessions, table, graded).round(6)
        checks.append({"follows": follows, "graded": graded, "rows": rows.to_dict("list")})
    write_text(file, json.dumps(checks))


def read_checks(fit: Fit, index: int) -> dict[str, dict]:
    """Return each model's check on one of the runs. A fit from before release 0.3.0 has none."""
    stored = {model: read_result(_file(fit, model)) for model in fit.models}
    return {model: checks[index] for model, checks in stored.items() if checks}


def _file(fit: Fit, model: str) -> Path:
    return fit.folder / "checks" / f"{fit.models[model]['folder']}.json"


def _compared(
    run: Run, sessions: Sequence[Recorded], table: pd.DataFrame, graded: bool
) -> pd.DataFrame:
    """Return the person's and the model's accuracy in each part of each session.

    If no question is `graded` by a best action, action 0 stands in for it.
    """
    people = pd.concat(
        pd.DataFrame({"correct_action": each.correct, "response": each.responses}).assign(
            condition=each.condition, participant=each.participant
        )
        for each in sessions
    )
    if not graded:
        people["correct_action"] = np.where(people["response"].isna(), -1, 0)
        table = table.assign(correct_action=np.where(table["asked"], 0, -1))
    people["score"] = np.maximum(1 - (people["response"] - people["correct_action"]).abs(), 0)
    later = table.filter(regex=r"^p_action_[1-9]\d*$").to_numpy()
    p = np.column_stack([1 - later.sum(axis=1), later])
    table = table.assign(score=p[np.arange(len(p)), table["correct_action"]])
    labels = table["participant"].astype(str)
    if not (run.people or run.record["paired"]):
        labels = table["condition"] + "/" + labels
    both = {
        "person": _by_part(people),
        "model": _by_part(table.assign(participant=labels)),
    }
    return pd.DataFrame(both).dropna().reset_index()


def _by_part(table: pd.DataFrame) -> pd.Series:
    table = table[table["correct_action"] >= 0].reset_index(drop=True)
    session = table.groupby(list(table.filter(["condition", "participant", "simulation"])))["score"]
    parts = session.cumcount() * PARTS // session.transform("size")
    return table.assign(part=parts).groupby(_KEYS)["score"].mean()
