"""From agents and paradigms to a finished leaderboard. A repeated call reuses stored results."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np

from mnemogym.envs import plain_id
from mnemogym.errors import AgentError, UsageError
from mnemogym.fitting.results import Fit
from mnemogym.fitting.reuse import for_env
from mnemogym.leaderboard import prediction
from mnemogym.leaderboard.folder import DEFAULT, WINNER, Entry, agent_folder, check_folder, store
from mnemogym.leaderboard.protocol import (
    RANDOM,
    Budget,
    default_job,
    has_own_preset,
    search_jobs,
    winner_job,
)
from mnemogym.leaderboard.scores import store_scores
from mnemogym.records import part_of
from mnemogym.runs.job import Job, check_sizes
from mnemogym.runs.run import Run
from mnemogym.runs.train import train_all
from mnemogym.runs.verify import examine
from mnemogym.runs.workers import Workers
from mnemogym.studies.accuracy import by_condition


def compare(
    agents: Sequence[str],
    envs: Sequence[str],
    folder: Path,
    budget: Budget,
    workers: Workers,
    people: Sequence[Run] = (),
    fitted: Sequence[tuple[Fit, str]] = (),
) -> None:
    """Play agents into a folder, beside those that it holds, and predict any people given.

    An agent enters the record only when it is finished, so a stopped call leaves the rest readable.
    `fitted` models predict nobody, as their fits may have seen the people.
    """
    held = check_folder(folder, budget)
    described = prediction.describe(people, folder)
    workers.check()
    known = {entry.agent for entry in held}
    of_fits = _named(fitted, held)
    plays = dict.fromkeys([*agents, *of_fits], envs)
    with_random = {plain_id(entry.env) for entry in held if entry.agent == RANDOM}
    if lacking := [env for env in envs if plain_id(env) not in with_random]:
        plays.setdefault(RANDOM, lacking)
    store(folder, budget)
    # An edited agent is refused before any new one is played.
    order = sorted(plays, key=lambda agent: agent not in known)
    for number, agent in enumerate(order, 1):
        workers.say(f"Agent {number} of {len(order)}: {agent}")
        # Its earlier paradigms are checked too, or they might show another version of it.
        earlier = [entry.env for entry in held if entry.agent == agent]
        budgets = {plain_id(env): (env, replace(budget, participants=1)) for env in earlier}
        budgets |= {plain_id(env): (env, budget) for env in plays[agent]}
        entries = _play(agent, dict(budgets.values()), folder, workers, of_fits.get(agent))
        store(folder, budget, entries)
    if people:
        entries = [entry for entry in check_folder(folder, budget) if entry.agent in agents]
        prediction.predict(entries, people, described, folder, budget.seed, workers)
        store(folder, budget, people=described)


def _named(fitted: Sequence[tuple[Fit, str]], held: Sequence[Entry]) -> dict[str, tuple[Fit, str]]:
    """Check the fitted models and name them. The name has the fit's folder if it would be taken."""
    named, taken = {}, {entry.agent: entry.fit[0] for entry in held if entry.fit}
    for fit, model in fitted:
        if fit.fitted_model(model, fit.record["env"]).weights:
            raise UsageError(
                f"{model} is pretrained, and a leaderboard trains its own weights. Pick the fit's "
                "other models with `model=`, and play this one with `mnemogym train`."
            )
        name, place = f"{model} (fitted)", str(fit.folder.resolve())
        free = taken.setdefault(name, place) == place
        named[name if free else f"{model} (fitted in {place})"] = fit, model
    return named


def _play(
    agent: str,
    budgets: dict[str, Budget],
    folder: Path,
    workers: Workers,
    fitted: tuple[Fit, str] | None,
) -> list[Entry]:
    entries, jobs = [], {}
    fit = [str(fitted[0].folder.resolve()), fitted[1]] if fitted else []
    code = fitted[0].models[fitted[1]]["agent"] if fitted else agent
    for env, budget in budgets.items():
        entry = Entry(agent, env, has_own_preset(code, env), fit=fit)
        try:
            job = default_job(code, env, budget, fitted and for_env(*fitted, env))
            check_sizes([job.checked()])
            examine(job)
            jobs[env] = job, search_jobs(job)
        except (UsageError, AgentError) as refusal:
            entry = replace(entry, refusal=str(refusal))
        entries.append(entry)
    played = [entry for entry in entries if not entry.refusal]

    work = {}
    for entry in played:
        job, candidates = jobs[entry.env]
        work[entry.folder(folder)] = job
        if not (entry.folder(folder) / "run.json").is_file():
            prediction.forget(entry, folder)
        work |= {entry.folder(folder, f"search-{i}"): each for i, each in enumerate(candidates)}
    work = _train(work, agent_folder(folder, agent), workers)

    searched, winners = {}, {}
    for entry in played:
        if candidates := jobs[entry.env][1]:
            runs = [Run(entry.folder(folder, f"search-{i}")) for i in range(len(candidates))]
            searched[entry.env] = settings = candidates[np.argmax([*map(_accuracy, runs)])].settings
            if settings:
                job = winner_job(work[entry.folder(folder, DEFAULT)], settings)
                winners[entry.folder(folder, WINNER)] = job
    _train(winners, agent_folder(folder, agent), replace(workers, progress=False))
    scored = [*(entry.folder(folder) for entry in played), *winners]
    workers.run([partial(store_scores, each) for each in scored], "Judging")
    return [replace(entry, searched=searched.get(entry.env)) for entry in entries]


def _train(jobs: dict[Path, Job], own: Path, workers: Workers) -> dict[Path, Job]:
    """Play jobs, each with at least the participants that its folder has, and return them so."""
    for place, job in jobs.items():
        with suppress(UsageError):
            held = Run(place)
            if held.finished and held.record["participants"] > job.design.participants:
                jobs = jobs | {place: replace(job, participants=held.record["participants"])}
    with part_of(own, f"To rank the agent anew, delete {own}. To keep both, give it another name."):
        train_all(jobs, workers, keep_going=True)
    return jobs


def _accuracy(run: Run) -> float:
    """Test accuracy alone picks the winner: the search never sees a finding."""
    scores = [] if run.error() else [estimate.value for estimate in by_condition(run).values()]
    return float(np.mean(scores)) if scores else -1.0
