"""From agents and paradigms to a finished leaderboard. A repeated call reuses stored results."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from mnemogym.agents.baselines.controls import AnswerKey
from mnemogym.core.player import Player
from mnemogym.envs import plain_id
from mnemogym.errors import AgentError, UsageError
from mnemogym.fitting.models import ModelSpec, for_each
from mnemogym.fitting.results import Fit
from mnemogym.fitting.reuse import for_env
from mnemogym.leaderboard import prediction
from mnemogym.leaderboard.folder import DEFAULT, WINNER, Entry, agent_folder, check_folder, store
from mnemogym.leaderboard.protocol import (
    ANSWER_KEY,
    RANDOM,
    Budget,
    default_job,
    has_own_preset,
    search_jobs,
    winner_job,
    with_fitted_lapse,
)
from mnemogym.leaderboard.scores import store_scores
from mnemogym.records import as_json, part_of
from mnemogym.runs.job import Job, check_sizes
from mnemogym.runs.run import Run
from mnemogym.runs.train import train_all
from mnemogym.runs.verify import examine
from mnemogym.runs.workers import Workers
from mnemogym.studies.accuracy import by_condition


@dataclass(frozen=True)
class Entrant:
    """An agent as it enters a leaderboard: as it is, with given settings, or from a fit."""

    code: str
    settings: Mapping[str, Any] = field(default_factory=dict)
    fit: tuple[Fit, str] | None = None

    @property
    def name(self) -> str:
        """Other settings are another row."""
        given = ", ".join(f"{k}={_spelt(value)}" for k, value in sorted(self.settings.items()))
        return f"{self.code} ({given})" if given else self.code

    def model(self, env: str = "") -> ModelSpec:
        if self.fit:
            return for_env(*self.fit, env)
        return ModelSpec(self.code.removeprefix("__main__:"), Player(self.code)).fixing(
            self.settings
        )


def _spelt(value: Any) -> str:
    """Spell a number in one way, so that 0.10 and 0.1 are the same row."""
    with suppress(ValueError):
        return repr(float(str(value))).removesuffix(".0")
    return str(value)


def with_settings(agents: Sequence[str], settings: Mapping[str, Any] | None) -> list[Entrant]:
    """Give each agent the settings that are meant for it, or refuse a wrong one."""
    if not settings:
        return [*map(Entrant, agents)]
    if not agents:
        raise UsageError("A fit brings its settings. Leave out `settings=`, or name an agent too.")
    dealt = for_each([Entrant(agent).model() for agent in agents], as_json(settings))
    entrants = [Entrant(agent, own) for agent, own in zip(agents, dealt, strict=True)]
    for entrant in entrants:
        entrant.model().player.member(0)
    return entrants


def compare(
    agents: Sequence[str],
    envs: Sequence[str],
    folder: Path,
    budget: Budget,
    workers: Workers,
    people: Sequence[Run] = (),
    fitted: Sequence[tuple[Fit, str]] = (),
    settings: Mapping[str, Any] | None = None,
) -> None:
    """Play agents into a folder, beside those that it holds, and predict any people given.

    An agent enters the record only when it is finished, so a stopped call leaves the rest readable.
    `fitted` models predict nobody, as their fits may have seen the people.
    """
    held = check_folder(folder, budget)
    described = prediction.describe(people, folder)
    workers.check()
    known = {entry.agent for entry in held}
    named = {each.name: each for each in with_settings(agents, settings)}
    entrants = {RANDOM: Entrant(RANDOM)} | named | (of_fits := _named(fitted, held))
    plays = dict.fromkeys([*named, *of_fits], envs)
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
        entries = _play(agent, entrants[agent], dict(budgets.values()), folder, workers)
        store(folder, budget, entries)
    if people:
        entries = [entry for entry in check_folder(folder, budget) if entry.agent in named]
        prediction.predict(entries, people, described, folder, budget.seed, workers)
        store(folder, budget, people=described)


def _named(fitted: Sequence[tuple[Fit, str]], held: Sequence[Entry]) -> dict[str, Entrant]:
    """Check the fitted models and name them. The name has the fit's folder if it would be taken."""
    named, taken = {}, {entry.agent: entry.fit[0] for entry in held if entry.fit}
    for fit, model in fitted:
        if fit.fitted_model(model, fit.record["env"]).weights:
            raise UsageError(
                f"{model} is pretrained, and a leaderboard trains its own weights. Pick the fit's "
                "other models with `model=`, and play this one with `mnemogym train`."
            )
        name, place = f"{model} (fitted)", str(fit.folder.resolve())
        name = name if taken.setdefault(name, place) == place else f"{model} (fitted in {place})"
        named[name] = Entrant(fit.models[model]["agent"], fit=(fit, model))
    return named


def _play(
    agent: str, entrant: Entrant, budgets: dict[str, Budget], folder: Path, workers: Workers
) -> list[Entry]:
    entries, jobs, code = [], {}, entrant.code
    fit = [str(entrant.fit[0].folder.resolve()), entrant.fit[1]] if entrant.fit else []
    for env, budget in budgets.items():
        own = has_own_preset(code, env)
        entry = Entry(agent, env, own, fit=fit, code=code, settings=entrant.settings)
        try:
            job = default_job(code, env, budget, entrant.model(env))
            if job.player.model.build is AnswerKey and code != ANSWER_KEY:
                raise UsageError(f"It is told the right answers. Enter it as {ANSWER_KEY}.")
            job = with_fitted_lapse(job) if agent == ANSWER_KEY else job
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
