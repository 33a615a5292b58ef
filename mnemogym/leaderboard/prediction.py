"""Prediction: each agent is fitted to half of the people, and scored on the others' choices."""

import json
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial
from numbers import Real
from pathlib import Path
from typing import Any

import numpy as np

from mnemogym.core.seeds import derived_seed
from mnemogym.envs import plain_id
from mnemogym.errors import AgentError, UsageError
from mnemogym.files import folder_name, write_text
from mnemogym.fitting.estimator import Estimator
from mnemogym.fitting.likelihood import likelihoods
from mnemogym.fitting.method import Method
from mnemogym.fitting.models import ModelSpec
from mnemogym.fitting.penalty import Penalty
from mnemogym.fitting.references import reference_levels
from mnemogym.fitting.replay import Draws, by_person, fingerprint, odd_numbered, read_sessions
from mnemogym.leaderboard.folder import KIND, Entry, agent_folder
from mnemogym.records import Folder, read_result
from mnemogym.runs.run import Run
from mnemogym.runs.sweep import Range
from mnemogym.runs.workers import Workers

DATASETS = {"beukers2024": "EGO-Beukers-v0", "flesch2018-1a": "EGO-Flesch-v0"}
# The budget of fitting, which is the same for every agent.
METHOD = Method(hold_out="odd", generations=2, search_draws=2, search_people=12, draws=8)
MOST_FREE = 2  # of an agent's own settings, beside its temperature and lapse rate


def describe(people: Sequence[Run], folder: Path) -> list[dict[str, Any]]:
    """Return what the record says of each run of people, or refuse one that cannot be predicted."""
    held = {each["label"]: each for each in Folder(folder, KIND).check().get("people", ())}
    described = []
    for run in people:
        if not run.people:
            raise UsageError(f"{run.folder} holds {run.agent}. Give runs of people as `people=`.")
        sessions = read_sessions(run)
        if len(set(odd_numbered(sessions))) < 2:
            raise UsageError(f"{run.folder} needs both even- and odd-numbered participants.")
        label = run.record["dataset"] or run.folder.resolve().name
        about = {"label": label, "env": run.env, "trials": fingerprint(sessions)}
        if held.setdefault(label, about)["trials"] != about["trials"]:
            raise UsageError(
                f"Other trials than those in {run.folder} already have the name {label} here. "
                "Give the same run again, rename this one, or give another `out=`. If somebody has "
                f"withdrawn, delete {folder}, which still holds their scores. If their labels "
                "have changed, serve or import them again with `keep_labels=` as it was."
            )
        described.append(about | {"folder": str(run.folder), "notes": run.notes})
    return described


def predict(
    entries: Sequence[Entry],
    people: Sequence[Run],
    described: Sequence[Mapping[str, Any]],
    folder: Path,
    seed: int,
    workers: Workers,
) -> None:
    """Fit and score the entries on the people of their paradigms, and the reference levels too."""
    tasks = []
    for run, about in zip(people, described, strict=True):
        if read_result(file := result_file(folder, about)) is None:
            tasks.append(partial(_references, run.folder, file))
        for entry in entries:
            if plain_id(entry.env) == run.env and not entry.refusal:
                file = result_file(folder, about, entry.agent)
                if "scores" not in (read_result(file) or {}):
                    tasks.append(partial(_fit, entry.folder(folder), run.folder, seed, file))
    workers.run(tasks, "Fitting people's choices")


def forget(entry: Entry, folder: Path) -> None:
    """Delete an entry's predictions. Only its run could show that they are of today's code."""
    people = Folder(folder, KIND).check().get("people", ())
    others = [each for each in people if each["env"] != plain_id(entry.env)]
    kept = {result_file(folder, about, entry.agent) for about in others}
    for file in agent_folder(folder, entry.agent).glob("*.j*"):  # results and journals
        if file not in kept:
            file.unlink()


def result_file(folder: Path, about: Mapping[str, Any], agent: str | None = None) -> Path:
    """Return where an agent's scores on some people are stored, or the reference levels'."""
    place = folder / "references" if agent is None else agent_folder(folder, agent)
    return place / f"{folder_name(about['label'])}.{about['trials']}.json"


def _references(people: Path, file: Path) -> None:
    levels = reference_levels(run := Run(people))
    sessions = read_sessions(run)
    odd = [s.participant for s, out in zip(sessions, odd_numbered(sessions), strict=True) if out]
    write_text(file, json.dumps(levels[levels.index.isin(odd)].to_dict()))


def _fit(played: Path, people: Path, seed: int, file: Path) -> None:
    try:
        result = _scores(Run(played), Run(people), replace(METHOD, seed=seed), file)
    except (AgentError, UsageError) as error:
        result = {"failure": str(error)}
    write_text(file, json.dumps(result))
    file.with_suffix(".journal").unlink(missing_ok=True)


def _scores(played: Run, people: Run, method: Method, file: Path) -> dict[str, Any]:
    if played.error():
        raise AgentError(played.error())
    model = replace(ModelSpec.named(played), name=played.agent)
    model = model.freeing(_free(model, people))
    sessions = read_sessions(people)
    odd = odd_numbered(sessions)
    held_out = [session for session, out in zip(sessions, odd, strict=True) if out]
    even = [*by_person([s for s, out in zip(sessions, odd, strict=True) if not out]).values()]
    # Sessions are in order of condition, so evenly spaced people cover all conditions.
    chosen = np.unique(np.linspace(0, len(even) - 1, method.search_people or len(even), dtype=int))
    fitted = [session for index in chosen for session in even[index]]

    estimator = Estimator(model, [model.for_run(people)], method, Penalty())
    # Watching the generator would raise the score of latent-cause, and so needs a new version.
    estimator = replace(estimator, **estimator.examine(fitted, watch=False))
    values, _ = estimator.search(fitted, "even", file.with_suffix(".journal"))
    # Fresh draws, because the search has chosen settings that suit its own.
    count = method.draws if estimator.has_chance else 1
    draws = Draws(count, derived_seed(method.seed, "scoring"), stratified=True)
    found = likelihoods(estimator.on_runs, held_out, values, draws)
    scores = dict.fromkeys((session.participant for session in held_out), 0.0)
    for session, likelihood in zip(held_out, found, strict=True):
        scores[session.participant] += float(likelihood.total()[0])
    return {"values": values, "scores": scores}


def _free(model: ModelSpec, people: Run) -> dict[str, Range | None]:
    """Return the first continuous settings that the agent offers for a search, with their span.

    A pretrained agent offers those of its training, so only its choice rule is fitted.
    """
    free: dict[str, Range | None] = {}
    config = model.job.player.config
    for name, listed in ({} if model.weights else model.player.model.search).items():
        values = [*listed, getattr(config, name)]
        if all(isinstance(v, Real) and not isinstance(v, bool) for v in values):
            with suppress(UsageError):  # it is a whole number, or has a single value
                low, high = float(min(values)), float(max(values))
                bounds = Range(low, high, log=0 < 10 * low <= high)
                model.freeing({name: bounds}).for_run(people)
                free[name] = bounds
    return dict([*free.items()][:MOST_FREE])
