"""A fit's `forecast` column: its models forecast each held-out person, at the fitted settings."""

import json
from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import partial
from itertools import chain
from typing import Any

import numpy as np

from mnemogym.core.seeds import derived_seed
from mnemogym.errors import AgentError
from mnemogym.files import write_text
from mnemogym.fitting.forecast import cannot_forecast, common_parts, forecasts
from mnemogym.fitting.models import ModelSpec
from mnemogym.fitting.replay import Recorded, Values
from mnemogym.fitting.results import Fit
from mnemogym.records import read_result
from mnemogym.runs.run import Run
from mnemogym.runs.workers import Workers

SIMULATED = 8  # participants for each session
_SESSIONS_A_TASK = 50


def store_forecast(
    fit: Fit,
    models: Sequence[ModelSpec],
    runs: Sequence[Run],
    by_run: Sequence[Sequence[Recorded]],
    workers: Workers,
) -> None:
    """Store one model's forecasts, unless they are there. `models` is it on each run's design."""
    name, seed = models[0].name, derived_seed(fit.record["design"]["seed"], "forecast")
    if read_result(file := fit.forecast_file(name)) is not None:
        return
    rows: list[dict[str, Any]] = []
    reasons, rng = [], np.random.default_rng(seed)
    for index, (model, run, everyone) in enumerate(zip(models, runs, by_run, strict=True)):
        reason = cannot_forecast(run, everyone)
        values = {} if reason else _values(fit, name, index, rng)
        sessions = [
            s for s in common_parts(run, everyone) if (s.participant, s.condition) in values
        ]
        starts = range(0, len(sessions), _SESSIONS_A_TASK)
        parts = (sessions[start : start + _SESSIONS_A_TASK] for start in starts)
        tasks = [
            partial(_rows, model, part, [values[s.participant, s.condition] for s in part], seed)
            for part in parts
        ]
        try:
            rows += chain(*replace(workers, progress=False).run(tasks))
        except AgentError as error:  # it may diverge on its own choices, and not on the people's
            reason = str(error)
        reasons.append(reason)
    write_text(file, json.dumps({"scores": rows, "reasons": reasons}))


def _values(
    fit: Fit, model: str, run: int, rng: np.random.Generator
) -> dict[tuple[str, str | None], list[Values]]:
    """Return the settings of each held-out session's simulated participants.

    A person's own fitted settings follow from their answers, so those of other people stand in.
    """

    def who(each: Mapping[str, Any]) -> tuple[str, str | None]:
        return each["participant"], each.get("condition")

    held_out, fitted = {}, set()
    for search in (*fit.searches(model, final=True), *fit.searches(model, final=False)):
        for score in (score for score in search["scores"] if score.get("run", 0) == run):
            if score.get("held_out", search["held_out"]):
                held_out[who(score)] = [search["values"]] * SIMULATED
            else:
                fitted.add(who(score))
    if fit.by_group:
        return held_out
    people = [each for each in fit.people(model) if who(each) in fitted]
    found = {}
    for participant, condition in held_out:
        others = [each for each in people if each["participant"] != participant]
        if others := [each for each in others if each["condition"] == condition] or others:
            chosen = (others[i] for i in rng.integers(len(others), size=SIMULATED))
            found[participant, condition] = [each.get("draw", each["values"]) for each in chosen]
    return found


def _rows(
    model: ModelSpec, sessions: Sequence[Recorded], values: Sequence[Sequence[Values]], seed: int
) -> list[dict[str, Any]]:
    individuals = np.arange(len(sessions) * SIMULATED).reshape(-1, SIMULATED)
    found = forecasts(model.at([*chain(*values)]), sessions, individuals, seed)
    return [
        session.label | vars(each) | {"choices": session.answered.size}
        for session, each in zip(sessions, found, strict=True)
    ]
