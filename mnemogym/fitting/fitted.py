"""The runs in which a fitted model is held to the findings."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

from mnemogym.core.seeds import derived_seed
from mnemogym.envs import plain_id
from mnemogym.files import folder_name
from mnemogym.fitting.estimator import Estimator
from mnemogym.fitting.models import ModelSpec
from mnemogym.fitting.penalty import Penalty
from mnemogym.fitting.replay import Recorded, has_own_design, schedules_of
from mnemogym.fitting.results import Fit
from mnemogym.runs.run import Run
from mnemogym.runs.workers import Workers
from mnemogym.studies import find_study
from mnemogym.studies.result import departure


def experiments(
    estimator: Estimator,
    sources: Sequence[Run],
    by_run: Sequence[Sequence[Recorded]],
    fitted: int,
    predicted: Sequence[tuple[str, Mapping[str, Any]]],
) -> dict[str, ModelSpec]:
    """Return the model on each design that it is played on, by the name of the folder.

    It is tuned on the findings of the penalty. Having seen people's choices in an experiment, it
    also predicts no finding about them.
    """
    model, penalised = estimator.model, estimator.penalty.experiments
    chosen = {finding.id for each in penalised for finding in each.findings}
    chosen |= {
        finding.id
        for run in sources[:fitted]
        for finding in find_study(run).findings
        if finding.source == "people" and not departure(finding, run.env, run.options)
    }
    further = [*((each.env, each.options) for each in penalised), *predicted]
    found: dict[str, ModelSpec] = {}
    designs: list[Any] = []
    taken = map(_as_taken, estimator.on_runs, sources, by_run)
    for index, each in enumerate([*taken, *(model.for_design(*pair) for pair in further)]):
        env, own = plain_id(each.job.env), each.job.design
        schedule = own.hand_made and own.hand_made.digest
        if (design := (env, own.paradigm(own.conditions[0]), own.conditions, schedule)) in designs:
            continue
        designs.append(design)
        tuned = [
            finding.id
            for finding in find_study(env).findings
            if finding.id in chosen or (index < fitted and finding.source == "people")
        ]
        name = f"{model.slug}.{len(found)}.{folder_name(env.lower())}" if found else model.slug
        tuned_on = list(dict.fromkeys([*each.tuned_on, *tuned]))
        found[name] = replace(each, tuned_on=tuned_on)
    return found


def _as_taken(model: ModelSpec, run: Run, sessions: Sequence[Recorded]) -> ModelSpec:
    """Return the model on a run's hand-made sessions, or else in all of the run's conditions."""
    if has_own_design(run, sessions):
        return model.taking(hand_made=schedules_of(sessions))
    usual = model.job.design.conditions
    further = [name for name in run.conditions if name not in usual]
    return model.taking(named_conditions=further and [*usual, *further])


def play_fitted(
    model: ModelSpec,
    result: Fit,
    name: str,
    participants: int | None,
    penalty: Penalty,
    workers: Workers,
) -> None:
    """Play the fitted model with fresh seeds, for its verdicts."""
    fitted = result.fitted(model.name)
    simulated = [each.participants for each in penalty.experiments if each.env == model.job.env]
    usual = max(model.player.model.participants, len(fitted), *simulated)
    seed = derived_seed(result.record["design"]["seed"], "fitted")
    model = model.at(fitted).taking(participants=participants or usual, seed=seed)
    model.play(result.folder / "fitted" / name, workers)
