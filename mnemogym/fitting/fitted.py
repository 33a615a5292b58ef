"""Simulating a fitted model, to test it against the findings."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from mnemogym.core.player import CONDITION
from mnemogym.core.seeds import derived_seed
from mnemogym.envs import plain_id
from mnemogym.files import folder_name
from mnemogym.fitting.models import ModelSpec
from mnemogym.fitting.penalty import Penalty
from mnemogym.fitting.replay import Recorded, has_own_design, schedules_of
from mnemogym.fitting.results import Fit
from mnemogym.runs.run import Run
from mnemogym.runs.workers import Workers
from mnemogym.studies import find_study
from mnemogym.studies.result import departure


def experiments(
    model: ModelSpec,
    on_runs: Sequence[ModelSpec],
    penalty: Penalty,
    sources: Sequence[Run],
    by_run: Sequence[Sequence[Recorded]],
    fitted: int,
    predicted: Sequence[tuple[str, Mapping[str, Any]]],
) -> dict[str, ModelSpec]:
    """Return the model on each design that it is played on, by the name of the folder.

    It is tuned on the findings of the penalty. Having seen people's choices in an experiment, it
    also predicts no finding about them.
    """
    penalised = penalty.experiments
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
    taken = map(_as_taken, on_runs, sources, by_run)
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
    seed = derived_seed(result.record["design"]["seed"], "fitted")
    fitted = _individuals(model, result, seed)
    most = max(Counter(each.get(CONDITION) for each in fitted).values())
    simulated = [each.participants for each in penalty.experiments if each.env == model.job.env]
    usual = max(model.player.model.participants, most, *simulated)
    model = model.at(fitted).taking(participants=participants or usual, seed=seed)
    model.play(result.folder / "fitted" / name, workers)


def _individuals(model: ModelSpec, result: Fit, seed: int) -> list[dict[str, Any]]:
    """Return the group's settings, or each session's, to be played in its own condition.

    Posterior means differ less than people do, so a hierarchical fit gives a draw for each.
    """
    if result.by_group:
        return result.fitted(model.name)
    people = result.people(model.name)
    if not model.job.design.hand_made:  # there, participant p takes the p-th person's session
        # Shuffled, so that the first few are a fair sample. A person's conditions stay together.
        labels = [*dict.fromkeys(each["participant"] for each in people)]
        ranks = dict(zip(labels, np.random.default_rng(seed).permutation(len(labels)), strict=True))
        people = sorted(people, key=lambda each: ranks[each["participant"]])
    several = len({each[CONDITION] for each in people}) > 1
    return [
        each.get("draw", each["values"]) | ({CONDITION: each[CONDITION]} if several else {})
        for each in people
    ]
