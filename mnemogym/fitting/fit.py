"""From runs and models to a finished fit. What its folder holds is not done again."""

import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import zip_longest
from math import ceil
from pathlib import Path
from typing import Any

import joblib
import numpy as np
from scipy.stats import qmc

from mnemogym.envs import plain_id
from mnemogym.errors import AgentError, UsageError
from mnemogym.files import folder_name, write_text
from mnemogym.fitting.estimator import Estimator, Method
from mnemogym.fitting.folder import NOTHING_LEFT, claim_models, finish, part_of, read_result
from mnemogym.fitting.likelihood import likelihoods
from mnemogym.fitting.models import CHANCE, ModelSpec, check_models, from_unit, to_unit
from mnemogym.fitting.penalty import Penalty
from mnemogym.fitting.references import reference_logs
from mnemogym.fitting.replay import (
    Recorded,
    Replayer,
    Values,
    by_person,
    fingerprint,
    odd_numbered,
    read_sessions,
)
from mnemogym.fitting.results import Fit, check_nobody_left
from mnemogym.records import check_same, lock
from mnemogym.runs.job import MAX_PARTICIPANTS, Plan, check_whole
from mnemogym.runs.run import Run
from mnemogym.runs.schedules import Schedules
from mnemogym.runs.seeds import derived_seed
from mnemogym.runs.store import is_finished
from mnemogym.runs.workers import Workers
from mnemogym.studies import find_study
from mnemogym.studies.result import departure

LATER = 1 / 3  # of a session's responses are held out from one person's fit
SPREAD = 0.2  # in recovery, true values lie within this share of their range around the fit
MAX_PROBABILITIES = 250_000_000  # of one candidate, which are in memory at once
MAX_RECOVERY = 1_000
_CLUSTER = 16  # the workers that a scheduler is taken to have
_NO_PENALTY = Penalty()


@dataclass(frozen=True)
class Split:
    """The sessions of one search, and those that its result is scored on.

    Attributes:
        final: Whether its values are the fit's result. Otherwise it serves only for holding out.
        after: The splits whose results it starts from. None of those saw more than it does.
    """

    name: str
    fitted: Sequence[Recorded]
    scored: Sequence[Recorded]
    final: bool
    after: Sequence[str] = ()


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
        command: What the report gives for running it again.
    """
    sources = [*runs, *left_out]
    by_run = [read_sessions(run, index) for index, run in enumerate(sources)]
    splits = _splits(by_run[: len(runs)], [s for own in by_run[len(runs) :] for s in own], method)
    sessions = [session for own in by_run[: len(runs)] for session in own]
    people = len(by_person(sessions))
    size = (people if method.by == "group" else 1) if recovery_size is None else recovery_size
    check_models(models)
    check_whole("recovery", recovery, 0, MAX_RECOVERY)
    check_whole("recovery_size", size, 1, people)
    if participants is not None:
        check_whole("participants", participants, 1, MAX_PARTICIPANTS)
    _check(method, splits, len(sources), penalty, recovery)
    workers.check()
    workers = workers.for_one_call()
    if held := check_same(folder, "fit", {}):  # an effort that is left out is the folder's own
        for index, (run, was) in enumerate(zip(sources, held.get("runs", ()), strict=False)):
            if was["folder"] == str(run.folder.resolve()):
                check_nobody_left(folder, index, run)
        effort = held["design"]["effort"]
        method = replace(method, **{k: v for k, v in effort.items() if getattr(method, k) is None})

    estimators, played, about = [], {}, {}
    for model in models:
        estimator = Estimator(model, [model.for_run(run) for run in sources], method, penalty)
        played[model.name] = _experiments(estimator, sources, by_run, len(runs), predicted)
        estimates = penalty.sample(model)
        found = estimator.examine(sessions)
        estimators.append(replace(estimator, **found))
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
    }
    record = identity | {"models": about, "runs": described, "command": command}
    record |= {"parts": [split.name for split in splits], "recovery": [recovery, size]}
    result = Fit(folder, json.loads(json.dumps(record)))

    def play(model: str) -> None:
        for name, each in played[model].items():
            _play(each, result, name, participants, penalty, workers)

    def vouch(model: str) -> bool:
        runs = (folder / "fitted" / name for name in played[model])
        if stored := result.is_searched(model) and all(map(is_finished, runs)):
            play(model)
        return stored

    defaults = {"left_out": 0, "predicted": [], "design": Method().record()}
    held = claim_models(folder, "fit", identity, result.models, vouch, defaults)
    searches = _search_all(estimators, splits, result, workers)
    if not all(map(result.is_searched, about)):
        return None
    if read_result(result.references_file) is None:
        write_text(result.references_file, json.dumps(_references(sources, by_run, method)))
    for model in models:
        with part_of(folder):
            play(model.name)
    searches += _recover_all(estimators, sessions, result, workers)
    if workers.shard is not None:
        return None
    finish(folder, "fit", result.record)
    if not searches and held["models"].keys() == about.keys():
        workers.say(NOTHING_LEFT.format(folder))
    return Fit(folder)


def _check(
    method: Method, splits: Sequence[Split], runs: int, penalty: Penalty, recovery: int
) -> None:
    if method.by == "participant" and (runs > 1 or penalty.experiments or method.hold_out == "odd"):
        raise UsageError(
            "Several runs, `findings=` and `hold_out=` are for one set of parameters. Leave them "
            "out, or fit by group."
        )
    if recovery and penalty.experiments:
        raise UsageError("`recovery=` tests what choices alone reveal. Leave out `findings=`.")
    choices = max(sum(session.answered.size for session in split.fitted) for split in splits)
    if (size := method.search_draws * choices) > MAX_PROBABILITIES:
        raise UsageError(
            f"A candidate would hold {size:,} probabilities, and the limit is "
            f"{MAX_PROBABILITIES:,}. Lower `search_draws=`."
        )


def _splits(
    by_run: Sequence[Sequence[Recorded]], left_out: Sequence[Recorded], method: Method
) -> list[Split]:
    sessions = [session for own in by_run for session in own]
    people = by_person(sessions)
    if method.by == "participant":
        splits = []
        for i, own in enumerate(people.values()):
            early = [session.first(_early(session)) for session in own]
            splits.append(Split(f"person-{i}", own, own, True, [f"early-{i}"]))
            splits.append(Split(f"early-{i}", early, own, False))
        return splits
    if method.hold_out == "odd":
        odd = [odd_numbered(own) for own in by_run]
        if any(own.all() or not own.any() for own in odd):
            raise UsageError(
                "To hold out the odd-numbered participants, each run needs both even and odd "
                "ones. Leave out `hold_out=`."
            )
        even = [s for s, out in zip(sessions, np.concatenate(odd), strict=True) if not out]
        return [Split("even", even, [*sessions, *left_out], True)]
    if (fewest := min(len(by_person(own)) for own in by_run)) < method.folds:
        raise UsageError(
            f"{method.folds} folds need as many participants, and a run has {fewest}. "
            "Fit with `by=` participant, or with fewer `folds=`."
        )
    groups = _by_condition(sessions, np.random.default_rng(derived_seed(method.seed, "folds")))
    dealt = [person for group in sorted(groups, key=lambda g: g[0][0]) for person in group]
    folds = []
    for fold in range(method.folds):
        out = set(dealt[fold :: method.folds])
        kept = [session for session in sessions if session.person not in out]
        folds.append(Split(f"fold-{fold}", kept, [s for s in sessions if s.person in out], False))
    return [Split("all", sessions, [*sessions, *left_out], True, [f.name for f in folds]), *folds]


def _early(session: Recorded) -> int:
    """Return how many of a session's responses are fitted when the later ones are held out."""
    return max(1, session.answered.size - ceil(LATER * session.answered.size))


def _by_condition(
    sessions: Sequence[Recorded], rng: np.random.Generator
) -> list[list[tuple[int, str]]]:
    """Return the people of each condition in random order. Each counts for their first."""
    firsts = [own[0] for own in by_person(sessions).values()]
    groups: dict[tuple[int, str], list[tuple[int, str]]] = {}
    for first in (firsts[i] for i in rng.permutation(len(firsts))):
        groups.setdefault((first.run, first.condition), []).append(first.person)
    return list(groups.values())


def _some(sessions: Sequence[Recorded], size: int, rng: np.random.Generator) -> list[Recorded]:
    """Return the sessions of this many people of each run, taken from its conditions in turn."""
    people = by_person(sessions)
    in_turn = [person for row in zip_longest(*_by_condition(sessions, rng)) for person in row]
    chosen: dict[int, list[tuple[int, str]]] = {}
    for person in filter(None, in_turn):
        chosen.setdefault(person[0], []).append(person)
    return [session for own in chosen.values() for p in own[:size] for session in people[p]]


def _describe(
    runs: Sequence[Run], by_run: Sequence[Sequence[Recorded]], fitted: int
) -> list[dict[str, Any]]:
    labels = [run.record.get("dataset") or run.folder.resolve().name for run in runs]
    described = []
    for index, (run, sessions, label) in enumerate(zip(runs, by_run, labels, strict=True)):
        # A served run grows, and is read again as it stood.
        grown = ("conditions", "files", "unfinished") if run.record.get("growing") else ()
        described.append(
            {
                "label": label if labels.count(label) == 1 else f"{label} ({index + 1})",
                "folder": str(run.folder.resolve()),
                "people": _are_people(run),
                "fitted": index < fitted,
                "trials": fingerprint(sessions),
                "state": {key: run.record.get(key) for key in grown},
            }
        )
    if len({each["trials"] for each in described}) < len(described):
        raise UsageError("Two of the runs hold the same trials. Name each run once.")
    return described


def _are_people(run: Run) -> bool:
    return run.people and not run.record.get("simulated")


def _search_all(
    estimators: Sequence[Estimator], splits: Sequence[Split], result: Fit, workers: Workers
) -> int:
    """Run the searches that are not stored, and return their number."""
    count, crew = 0, _CLUSTER if workers.scheduler else workers.jobs or joblib.cpu_count()
    for final in (False, True):
        tasks = []
        stage = [(each, split) for each in estimators for split in splits if split.final == final]
        for estimator, split in workers.share(stage):
            file = partial(result.file, estimator.model.name)
            earlier = [read_result(file(name)) for name in split.after]
            if all(earlier) and read_result(file(split.name)) is None:
                near = [each["values"] for each in earlier]
                tasks.append(partial(_search, estimator, split, near, file(split.name)))
        count += len(tasks)
        if workers.shard is None and (len(tasks) == 1 or len(tasks) < crew):
            for task in tasks:  # too few to keep the workers busy, so they share each generation
                task(workers)
        else:
            workers.run(tasks, "Fitting" if final else "Fitting with data held out")
    return count


def _search(
    estimator: Estimator,
    split: Split,
    near: Sequence[Values],
    file: Path,
    workers: Workers | None = None,
) -> None:
    """Search, score and store one split, unless it is stored."""
    with lock(file.parent, file.stem):
        if read_result(file) is not None:  # by another command, while we waited
            return
        method, journal, fitted = estimator.method, file.with_suffix(".journal"), split.fitted
        if method.search_people:
            rng = np.random.default_rng(derived_seed(method.seed, "search people"))
            fitted = _some(fitted, method.search_people, rng)
        values, gain = estimator.search(fitted, split.name, journal, near, workers)
        # Fresh draws, because the search has chosen settings that suit its own.
        replayer = Replayer(estimator.on_runs, derived_seed(method.seed, "scoring"), True)
        draws = method.draws if estimator.has_chance else 1
        seen = {(s.person, s.condition): s.answered.size for s in split.fitted}
        scores = []
        found = likelihoods(replayer, split.scored, values, draws)
        for session, likelihood in zip(split.scored, found, strict=True):
            known = seen.get((session.person, session.condition), 0)
            start = 0 if split.final else known
            value, error = likelihood.total(start)
            scores.append(
                {
                    "run": session.run,
                    "participant": session.participant,
                    "held_out": not (split.final and known),
                    "choices": session.answered.size - start,
                    "log_likelihood": value,
                    "error": error,
                    "diverged": likelihood.diverged,
                }
            )
        late_gain = gain * len(by_person(split.fitted))
        stored = {"held_out": not split.final, "values": values, "late_gain": late_gain}
        write_text(file, json.dumps(stored | {"scores": scores}))
        journal.unlink(missing_ok=True)


def _references(
    runs: Sequence[Run], by_run: Sequence[Sequence[Recorded]], method: Method
) -> list[dict[str, Any]]:
    """Score the reference levels on the responses that the models can be held out from."""
    rows = []
    for run, sessions in zip(runs, by_run, strict=True):
        levels = reference_logs(sessions, run.paradigm()) if _are_people(run) else {}
        for level in filter(lambda level: level != CHANCE, levels):
            for session, logs in zip(sessions, levels[level], strict=True):
                later = logs[_early(session) :] if method.by == "participant" else logs
                who = {"model": level, "run": session.run, "participant": session.participant}
                rows.append(who | {"held_out": float(later.sum())})
    return rows


def _experiments(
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
        env, plan = plain_id(each.job.env), Plan(each.job)
        schedule = each.job.schedule and each.job.schedule.digest
        if (
            design := (env, plan.paradigm(plan.conditions[0]), plan.conditions, schedule)
        ) in designs:
            continue
        designs.append(design)
        tuned = [
            finding.id
            for finding in find_study(env).findings
            if finding.id in chosen or (index < fitted and finding.source == "people")
        ]
        name = f"{model.slug}.{len(found)}.{folder_name(env.lower())}" if found else model.slug
        tuned_on = list(dict.fromkeys([*each.job.tuned_on, *tuned]))
        found[name] = replace(each, job=replace(each.job, tuned_on=tuned_on))
    return found


def _as_taken(model: ModelSpec, run: Run, sessions: Sequence[Recorded]) -> ModelSpec:
    """Return the model on a run's hand-made sessions, or else in all of the run's conditions."""
    if run.record.get("schedule"):
        schedules: dict[str, Any] = {}
        for session in sessions:
            schedules.setdefault(session.condition, []).append(session.schedule)
        return replace(model, job=replace(model.job, schedule=Schedules(schedules)))
    usual = Plan(model.job).conditions
    further = [name for name in run.conditions if name not in usual]
    return replace(model, job=replace(model.job, conditions=further and [*usual, *further]))


def _play(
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
    usual = max(Plan(model.job).model.participants, len(fitted), *simulated)
    model.at(fitted).play(
        result.folder / "fitted" / name,
        workers,
        participants=max(participants or usual, model.job.models or 1),
        seed=derived_seed(result.record["design"]["seed"], "fitted"),
    )


def _recover_all(
    estimators: Sequence[Estimator], sessions: Sequence[Recorded], result: Fit, workers: Workers
) -> int:
    """Can the fit find settings, and a model, that we know to be true?

    Returns the number of data sets that were still to be simulated and fitted.
    """
    (count, size), work = result.record["recovery"], []
    for source in estimators if count else ():
        name, free = source.model.name, source.model.free
        rng = np.random.default_rng(derived_seed(source.method.seed, f"recovery of {name}"))
        fitted = result.fitted(name)
        for index, shifts in enumerate(qmc.LatinHypercube(len(free), rng=rng).random(count)):
            centre, values = fitted[int(rng.integers(len(fitted)))], {}
            for (setting, bounds), shift in zip(free.items(), shifts, strict=True):
                middle = np.clip(to_unit(bounds, centre[setting]), SPREAD, 1 - SPREAD)
                values[setting] = from_unit(bounds, middle + SPREAD * (2 * shift - 1))
            data = _some(sessions, size, rng), int(rng.integers(2**63))
            work.append((source, values, *data, result.recovery_folder(name, index)))
    tasks = [
        partial(_recover, estimators, *each)
        for each in workers.share(work)
        if not result.is_recovered(each[-1])
    ]
    workers.run(tasks, "Recovering")
    return len(tasks)


def _recover(
    estimators: Sequence[Estimator],
    source: Estimator,
    values: Values,
    sessions: Sequence[Recorded],
    seed: int,
    folder: Path,
) -> None:
    """Let a model with known settings take these sessions, and fit each model to its choices."""
    replayer, rng = Replayer(source.on_runs), np.random.default_rng(seed)
    try:
        made = [replayer.simulate(session, values, rng) for session in sessions]
    except (AgentError, UsageError):  # near the fit, settings may diverge or exclude each other
        write_text(folder / "truth.json", json.dumps({"values": None}))
        return
    for estimator in estimators:
        file = folder / "fits" / f"{estimator.model.slug}.json"
        _search(estimator, Split(f"recovery-{seed}", made, made, True), (), file)
    write_text(folder / "truth.json", json.dumps({"values": values}))
