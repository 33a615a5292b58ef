"""From runs and models to a finished fit. A repeated call reuses stored results."""

import hashlib
import json
from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import joblib

from mnemogym.core.design import MAX_PARTICIPANTS
from mnemogym.errors import UsageError
from mnemogym.files import write_text
from mnemogym.fitting.estimator import Estimator
from mnemogym.fitting.fitted import experiments, play_fitted
from mnemogym.fitting.folder import NOTHING_LEFT, claim_models, finish
from mnemogym.fitting.forecast import cannot_forecast
from mnemogym.fitting.held_out_forecast import store_forecast
from mnemogym.fitting.hierarchy import Hierarchy, read_covariates
from mnemogym.fitting.method import Method, Split, held_responses, make_splits
from mnemogym.fitting.models import CHANCE, ModelSpec, check_distinct, check_models
from mnemogym.fitting.penalty import Penalty
from mnemogym.fitting.predictive import store_check
from mnemogym.fitting.recovery import Fitter, recover_all
from mnemogym.fitting.references import reference_logs, reference_sums
from mnemogym.fitting.replay import Recorded, by_person, fingerprint, read_sessions
from mnemogym.fitting.results import Fit, check_nobody_left
from mnemogym.fitting.simulation import cannot_simulate
from mnemogym.records import Folder, as_json, part_of, read_result
from mnemogym.runs.run import Run
from mnemogym.runs.store import is_finished
from mnemogym.runs.workers import Workers
from mnemogym.settings import check_whole

MAX_PROBABILITIES = 500_000_000  # of one candidate, which are in memory at once
MAX_RECOVERY = 1_000
_CLUSTER = 16  # the workers that a scheduler is taken to have
_NO_PENALTY = Penalty()
_OF_A_SEARCH = (
    *("start", "step", "newton_steps", "population", "generations"),
    *("search_draws", "search_people"),
)


def fit(
    runs: Sequence[Run],
    models: Sequence[ModelSpec],
    folder: Path,
    method: Method,
    workers: Workers,
    *,
    penalty: Penalty = _NO_PENALTY,
    left_out: Sequence[Run] = (),
    predicted: Sequence[tuple[str, Mapping[str, Any]]] = (),
    covariates: Sequence[str] = (),
    participants: int | None = None,
    recovery: int = 0,
    recovery_size: int | None = None,
    command: str = "",
) -> Fit | None:
    """Fit, score and play each model. Return None if this is one shard of the work.

    Args:
        runs: Those whose choices are fitted, with one set of parameters.
        left_out: Further runs, which are only scored.
        predicted: Further environments with their options, on which the fitted models are played.
        covariates: Columns of the run that shift the mean of a hierarchical fit's population.
        command: What the report gives for running it again.
    """
    sources = [*runs, *left_out]
    by_run = [read_sessions(run, index) for index, run in enumerate(sources)]
    sessions = [session for own in by_run[: len(runs)] for session in own]
    _check_hierarchy(method, models, covariates)
    shifts = read_covariates(runs[0], by_run[0], covariates)
    only_scored = [session for own in by_run[len(runs) :] for session in own]
    splits = make_splits(by_run[: len(runs)], only_scored, method, {} if runs[1:] else shifts)
    people = len(by_person(sessions))
    size = (1 if method.by == "participant" else people) if recovery_size is None else recovery_size
    check_models(models)
    check_distinct(models, sources)
    check_whole("recovery", recovery, 0, MAX_RECOVERY)
    check_whole("recovery_size", size, 1, people)
    if participants is not None:
        check_whole("participants", participants, 1, MAX_PARTICIPANTS)
    _check(method, splits, sources, penalty, recovery)
    for run, own in zip(runs, by_run, strict=False):
        if recovery and (reason := cannot_simulate(run, own)):
            raise UsageError(f"{reason} Leave out `recovery=`.")
    workers.check()
    workers = workers.for_one_call()
    place = Folder(folder, "fit", command)
    if held := place.check():  # an effort that is left out is the folder's own
        for index, (run, was) in enumerate(zip(sources, held.get("runs", ()), strict=False)):
            if was["folder"] == str(run.folder.resolve()):
                check_nobody_left(folder, index, run)
        effort = held["design"]["effort"]
        method = replace(method, **{k: v for k, v in effort.items() if getattr(method, k) is None})

    fitters: list[Fitter] = []
    played, about = {}, {}
    for model in models:
        on_runs = [model.for_run(run) for run in sources]
        estimator = Estimator(model, on_runs, method, penalty)
        hierarchy = Hierarchy(model, on_runs, method, shifts)
        if method.by == "hierarchical" or recovery:
            hierarchy.check(sessions)
        played[model.name] = experiments(
            model, on_runs, penalty, sources, by_run, len(runs), predicted
        )
        estimates = penalty.sample(model)
        found = estimator.examine(sessions)
        fitters.append(hierarchy if method.by == "hierarchical" else replace(estimator, **found))
        first, *others = played[model.name].values()
        about[model.name] = first.record(others) | found
        about[model.name]["played"] = list(played[model.name])
        about[model.name]["code"]["samples"].append(estimates)
    described = _describe(sources, by_run, len(runs))
    identity = {
        "env": runs[0].record["env"],
        "trials": "+".join(each["trials"] for each in described),
        "left_out": len(left_out),
        "predicted": [[env, options] for env, options in predicted],
        "penalty": penalty.record(),
        "design": method.record(),
        "covariates": {
            name: hashlib.sha256(repr(values).encode()).hexdigest()[:16]
            for name, values in shifts.items()
        },
    }
    record = identity | {"models": about, "runs": described}
    record |= {"parts": [split.name for split in splits], "recovery": [recovery, size, "people"]}
    result = Fit(folder, as_json(record))

    def play(model: str) -> None:
        for name, each in played[model].items():
            play_fitted(each, result, name, participants, penalty, workers)

    def vouch(model: str) -> bool:
        runs = (folder / "fitted" / name for name in played[model])
        if stored := result.is_searched(model) and all(map(is_finished, runs)):
            play(model)
        return stored

    defaults = {"left_out": 0, "predicted": [], "covariates": {}}
    defaults["design"] = Method().record() | {"held_out": "the last third"}
    held = claim_models(place, identity, result.models, vouch, defaults)
    searches = _search_all(fitters, splits, result, workers)
    if not all(map(result.is_searched, about)):
        return None
    if read_result(result.references_file) is None:
        write_text(result.references_file, json.dumps(_references(sources, by_run, method)))
    for model in models:
        with part_of(folder):
            play(model.name)
    searches += recover_all(fitters, sessions, result, workers)
    if workers.shard is not None:
        return None
    for each in fitters:
        store_check(result, each.on_runs, sources, by_run, workers)
        store_forecast(result, each.on_runs, sources, by_run, workers)
    finish(place, result.record)
    if not searches and held["models"].keys() == about.keys():
        workers.say(NOTHING_LEFT.format(folder))
    return Fit(folder)


def _check_hierarchy(
    method: Method, models: Sequence[ModelSpec], covariates: Sequence[str]
) -> None:
    """Refuse an argument that this kind of fit would ignore."""
    own = {"prior": any(model.prior for model in models), "covariates": covariates}
    if method.by != "hierarchical":
        for name in filter(own.get, own):
            raise UsageError(f"`{name}=` describes a population. Fit with `by=` hierarchical.")
        return
    usual = Method()
    for name in _OF_A_SEARCH:
        if getattr(method, name) != getattr(usual, name):
            raise UsageError(
                f"A hierarchical fit has no search for `{name}=` to steer. Leave it out, and set "
                "the effort with `draws=` and `rounds=`."
            )


def _check(
    method: Method, splits: Sequence[Split], runs: Sequence[Run], penalty: Penalty, recovery: int
) -> None:
    if method.by != "group" and (runs[1:] or penalty.experiments):
        raise UsageError(
            "Several runs and `findings=` are for one set of parameters. Leave them out, or fit by "
            "group."
        )
    if method.by == "participant" and method.hold_out == "odd":
        raise UsageError(
            "A fit by participant holds out responses, and no people. Leave out `hold_out=`."
        )
    if recovery and penalty.experiments:
        raise UsageError("`recovery=` tests what choices alone reveal. Leave out `findings=`.")
    options = [run.paradigm().task().n_options for run in runs]
    choices = max(sum(s.answered.size * options[s.run] for s in split.fitted) for split in splits)
    if (size := method.search_draws * choices) > MAX_PROBABILITIES:
        raise UsageError(
            f"A candidate would hold {size:,} probabilities, and the limit is "
            f"{MAX_PROBABILITIES:,}. Lower `search_draws=`."
        )


def _describe(
    runs: Sequence[Run], by_run: Sequence[Sequence[Recorded]], fitted: int
) -> list[dict[str, Any]]:
    labels = [run.record["dataset"] or run.folder.resolve().name for run in runs]
    described = []
    for index, (run, sessions, label) in enumerate(zip(runs, by_run, labels, strict=True)):
        # A served run grows, and is read again as it stood.
        grown = ("conditions", "files", "unfinished") if run.record["growing"] else ()
        described.append(
            {
                "label": label if labels.count(label) == 1 else f"{label} ({index + 1})",
                "folder": str(run.folder.resolve()),
                "people": _are_people(run),
                "fitted": index < fitted,
                "trials": fingerprint(sessions),
                "n_options": run.paradigm().task().n_options,
                "state": {key: run.record.get(key) for key in grown},
            }
        )
    if len({each["trials"] for each in described}) < len(described):
        raise UsageError("Two of the runs hold the same trials. Name each run once.")
    return described


def _are_people(run: Run) -> bool:
    return run.people and not run.record["simulated"]


def _search_all(
    fitters: Sequence[Fitter], splits: Sequence[Split], result: Fit, workers: Workers
) -> int:
    """Run the searches that are not stored, and return their number."""
    count, crew = 0, _CLUSTER if workers.scheduler else workers.jobs or joblib.cpu_count()
    for final in (False, True):
        tasks = []
        stage = [(each, split) for each in fitters for split in splits if split.final == final]
        for fitter, split in workers.share(stage):
            file = partial(result.file, fitter.model.name)
            earlier = [read_result(file(name)) for name in split.after]
            if all(earlier) and read_result(file(split.name)) is None:
                near = [each["values"] for each in earlier]
                tasks.append(partial(fitter.fit, split, near, file(split.name)))
        count += len(tasks)
        if workers.shard is None and (len(tasks) == 1 or len(tasks) < crew):
            for task in tasks:  # too few to keep the workers busy, so they share each generation
                task(workers)
        else:
            workers.run(tasks, "Fitting" if final else "Fitting with data held out")
    return count


def _references(
    runs: Sequence[Run], by_run: Sequence[Sequence[Recorded]], method: Method
) -> list[dict[str, Any]]:
    """Score the reference levels on the responses that the models can be held out from."""
    rows = []
    for run, sessions in zip(runs, by_run, strict=True):
        levels = reference_logs(sessions, run.paradigm()) if _are_people(run) else {}
        for level in filter(lambda level: level != CHANCE, levels):
            for session, logs in zip(sessions, levels[level], strict=True):
                held = logs[held_responses(session, method)] if method.by == "participant" else logs
                who = {"model": level, "run": session.run, "participant": session.participant}
                rows.append(who | {"held_out": float(held.sum())})
        if levels and not cannot_forecast(run, sessions):
            sums = reference_sums(run, sessions, forecast=True).drop(columns=CHANCE)
            rows += [
                {"model": level, "run": sessions[0].run, "participant": person, "forecast": value}
                for level in sums
                for person, value in sums[level].items()
            ]
    return rows
