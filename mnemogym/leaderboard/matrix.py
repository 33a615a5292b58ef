"""Every agent on every paradigm: at its defaults and, away from home, after a small search."""

from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass, replace
from itertools import product
from pathlib import Path
from typing import Any

import numpy as np

from mnemogym.agents import find_model
from mnemogym.envs import make_paradigm, plain_id
from mnemogym.errors import UsageError
from mnemogym.files import folder_name
from mnemogym.records import check_same, read_record, write_record
from mnemogym.runs.job import MAX_PARTICIPANTS, Job, Plan, check_whole
from mnemogym.runs.run import Run
from mnemogym.runs.seeds import derived_seed
from mnemogym.runs.train import train_all
from mnemogym.runs.workers import Workers
from mnemogym.studies.accuracy import by_condition

CANDIDATES = 3  # that the search tries beside the defaults, whatever the model
SEARCH_PARTICIPANTS = 4  # in each condition

# Card sorting has its quick protocol for all, and its factors for those who are not at home there.
_MOST_PARTICIPANTS = {"WiNN-WCST-v0": 10}
_OPTIONS = {"WiNN-WCST-v0": {"sequences": 3, "block_trials": 200, "context_tests": "none"}}
_AWAY_OPTIONS = {"WiNN-WCST-v0": {"observation": "factors"}}
# Further rows: an agent on a paradigm, under other options.
_ALSO = {("winn", "EGO-Flesch-v0"): {"observation": "pixels"}}


@dataclass(frozen=True)
class Budget:
    """How much each agent gets on each paradigm.

    Attributes:
        participants: In each condition. A model whose own default is smaller keeps it.
        seed: Of the reported runs. The search has a seed of its own.
        steps: Training steps of each pretrained model that is away from home.
        models: How many of those are trained.
    """

    participants: int = 30
    seed: int = 0
    steps: int = 30_000
    models: int = 3


@dataclass(frozen=True)
class Pair:
    """One agent on one paradigm.

    Attributes:
        row: The agent, with any options that make this a further row of it.
        home: Whether the agent has a published preset for the paradigm.
        refusal: Why the pair makes no sense, if it does not.
        tuned: The settings that the search chose; empty where the defaults won or none was made.
    """

    row: str
    env: str
    home: bool = False
    refusal: str = ""
    tuned: Mapping[str, Any] | None = None

    def folder(self, root: Path, name: str) -> Path:
        return root / "runs" / folder_name(self.row) / plain_id(self.env) / name


def compare(
    agents: Sequence[str], envs: Sequence[str], folder: Path, budget: Budget, workers: Workers
) -> None:
    """Play the pairs into a folder, beside those that it holds."""
    check_whole("participants", budget.participants, budget.models, MAX_PARTICIPANTS)
    check_whole("seed", budget.seed, 0, 2**63 - 1)
    check_whole("steps", budget.steps, 1, 10**10)
    check_whole("models", budget.models, 1, 1000)
    if workers.shard:
        raise UsageError("compare cannot be sharded. Divide it with --agent or --env.")
    if (folder / "matrix.json").is_file():
        if (held := read_record(folder, "matrix")["budget"]) != asdict(budget):
            raise UsageError(f"{folder} holds a comparison with {held}. Give another --out.")
    else:
        check_same(folder, "matrix", {})
    planned = [entry for agent in agents for env in envs for entry in _plan(agent, env, budget)]

    work: dict[Path, Job] = {}
    searches = []
    for pair, job in planned:
        tried = _search(job, budget) if job and not pair.home else []
        searches.append({pair.folder(folder, f"search-{i}"): each for i, each in enumerate(tried)})
        work |= searches[-1] | ({pair.folder(folder, "default"): job} if job else {})
    train_all(work, workers, lambda: _store(folder, budget, []), keep_going=True)

    pairs, work = [], {}
    for (pair, job), search in zip(planned, searches, strict=True):
        if job and search:
            best = search[max(search, key=lambda place: _score(Run(place)))]
            pair = replace(pair, tuned=best.settings)
            if best.settings:
                work[pair.folder(folder, "tuned")] = replace(job, settings=best.settings)
        pairs.append(pair)
    train_all(work, workers, keep_going=True)
    _store(folder, budget, pairs)


def stored_pairs(folder: Path) -> list[Pair]:
    return [Pair(**entry) for entry in read_record(folder, "matrix")["pairs"]]


def _plan(agent: str, env: str, budget: Budget) -> list[tuple[Pair, Job | None]]:
    make_paradigm(env, {})
    model, name = find_model(agent), plain_id(env)
    home = name in model.presets and model.preset(name, None)[0] != "default"
    options = _OPTIONS.get(name, {}) | ({} if home else _AWAY_OPTIONS.get(name, {}))
    most = _MOST_PARTICIPANTS.get(name, model.participants)
    job = Job(env, agent, min(budget.participants, most), budget.seed, options=options)
    if model.pretraining and home:  # its participants are shared among its trained models
        job = replace(job, participants=None)
    elif model.pretraining:
        job = replace(job, steps=budget.steps, models=budget.models)
    jobs = {agent: job}
    if also := _ALSO.get((agent, name)):
        jobs[f"{agent} on {' '.join(also.values())}"] = replace(job, options=options | also)
    planned: list[tuple[Pair, Job | None]] = []
    for row, each in jobs.items():
        try:
            Plan(each)
            planned.append((Pair(row, env, home), each))
        except UsageError as refusal:
            planned.append((Pair(row, env, refusal=str(refusal)), None))
    return planned


def _search(job: Job, budget: Budget) -> list[Job]:
    """Return the defaults and the candidates, as small jobs on other seeds."""
    plan = Plan(job)
    grid = plan.model.search
    points = [dict(zip(grid, values, strict=True)) for values in product(*grid.values())]
    others = [p for p in points if any(getattr(plan.config, k) != v for k, v in p.items())]
    order = np.random.default_rng(0).permutation(len(others))[:CANDIDATES]
    small = replace(
        job,
        participants=SEARCH_PARTICIPANTS,
        seed=derived_seed(budget.seed, "search"),
        models=job.models and 1,
    )
    return [small, *(replace(small, settings=others[i]) for i in order)] if others else []


def _score(run: Run) -> float:
    """Task accuracy alone picks the winner: the search never sees a finding."""
    scores = [] if run.error() else [estimate.value for estimate in by_condition(run).values()]
    return float(np.mean(scores)) if scores else -1.0


def _store(folder: Path, budget: Budget, pairs: Sequence[Pair]) -> None:
    held = stored_pairs(folder) if (folder / "matrix.json").is_file() else []
    merged = {(pair.row, pair.env): asdict(pair) for pair in (*held, *pairs)}
    write_record(folder, "matrix", {"budget": asdict(budget), "pairs": list(merged.values())})
