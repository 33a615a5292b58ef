"""What each agent gets on each paradigm: the design, the participants and the search."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from itertools import product
from typing import Any

import numpy as np

from mnemogym.agents import AGENTS, find_model
from mnemogym.core.design import MAX_PARTICIPANTS
from mnemogym.core.player import LAPSE, Player
from mnemogym.core.seeds import derived_seed
from mnemogym.envs import lineage
from mnemogym.fitting.models import ModelSpec
from mnemogym.leaderboard.distance import counted, plain_distance
from mnemogym.leaderboard.scores import shown_findings
from mnemogym.runs.job import MAX_MODELS, Job
from mnemogym.settings import check_whole
from mnemogym.studies.trials import is_tier

RANDOM = "random"  # a reference level, which every leaderboard includes
ANSWER_KEY = "answer-key"
CONTROLS = (ANSWER_KEY, "win-stay", "parrot", "constant", RANDOM)  # they get no rank
CANDIDATES = 3  # that the search tries beside the defaults, whatever the model
SEARCH_PARTICIPANTS = 4  # in each condition, for each candidate
WINNER_PARTICIPANTS = 30  # and for the one that wins

_CARD_SORTING = "WiNN-WCST-v0"
# In each condition: enough to decide the verdicts of an agent that varies as much as people do.
_PARTICIPANTS = {
    "EGO-Momennejad-v0": 400,
    "EGO-Beukers-v0": 300,
    "EGO-Flesch-v0": 400,
    "EpisodicPolicy-DuncanShohamy-v0": 200,
    "EpisodicPolicy-LuckyColor-v0": 1_000,
    "Sparsity-Triads-v0": 250,
    "Sparsity-GraphDistance-v0": 50,
    _CARD_SORTING: 10,
}
_USUAL_PARTICIPANTS = 100
# A slow agent gets the participants who fit into so many steps a condition. So does one that more
# participants would tell nothing about: a coin, or one whose intervals are over trained models.
_FEW_STEPS = 30_000
_MOST_STEPS = {"winn": _FEW_STEPS, "cnn": _FEW_STEPS, "sparsity": 100_000, RANDOM: _FEW_STEPS}
_FEWEST_PARTICIPANTS = 3
_ONLY_IF_NAMED = ("llm",)
_LAPSES = [{LAPSE: tenths / 10} for tenths in range(10)]  # that the answer key is tried with
_LAPSE_PARTICIPANTS = 12
_SHORTENED = {"sequences": 3, "block_trials": 200, "context_tests": "none"}


@dataclass(frozen=True)
class Budget:
    """How much each agent gets on each paradigm. `mnemogym.compare` describes each field."""

    participants: int | None = None
    seed: int = 0
    steps: int = 30_000
    models: int = 3

    def __post_init__(self) -> None:
        if self.participants is not None:
            check_whole("participants", self.participants, 1, MAX_PARTICIPANTS)
        check_whole("seed", self.seed, 0, 2**63 - 1)
        check_whole("steps", self.steps, 1, 10**10)
        check_whole("models", self.models, 1, MAX_MODELS)


def usual_agents() -> list[str]:
    """Return the agents that are played when none is named."""
    return [name for name in AGENTS.names() if name not in _ONLY_IF_NAMED]


def has_own_preset(agent: str, env: str) -> bool:
    """Whether the agent has a named preset for this very paradigm, as a paper's model has."""
    model, ids = find_model(agent), lineage(env)
    return any(name in model.presets for name in ids) and model.preset(ids, None)[0] != "default"


def default_job(agent: str, env: str, budget: Budget, given: ModelSpec | None = None) -> Job:
    """Return the run that is ranked, or raise `UsageError` if the agent refuses the paradigm."""
    own, design, encoding = has_own_preset(agent, env), {}, {}
    sorting = _CARD_SORTING in lineage(env) and not is_tier(env)
    if sorting:
        design, encoding = _SHORTENED, {} if own else {"observation": "factors"}
    # All take the same design. A preset may only say how its stimuli are encoded.
    model = (given or ModelSpec(agent, Player(agent))).for_design(env, design | encoding)
    job = replace(model.job, participants=None, seed=budget.seed).checked()
    if job.training and own:  # its participants are shared among its own number of models
        return job
    participants = _participants(job)
    if budget.participants:
        participants = min(budget.participants, participants) if sorting else budget.participants
    if not job.training:
        return replace(job, participants=participants)
    shorter: Mapping[str, Any] = job.player.preset.train_options
    return replace(
        job,
        participants=max(participants, budget.models),
        steps=budget.steps,
        models=budget.models,
        train_options={**shorter, **encoding} if shorter else None,
    )


def with_fitted_lapse(job: Job) -> Job:
    """Return the job with the lapse that brings it nearest to people, on other participants."""
    if not (findings := counted(shown_findings(job.env))):
        return job
    model = ModelSpec(job.agent, job.player).on(job.env, job.options).at(_LAPSES)
    runs = model.simulate_copies(
        _LAPSE_PARTICIPANTS, derived_seed(job.seed, "search"), len(_LAPSES)
    )
    best = np.argmin([plain_distance(run, findings) for run in runs])
    return replace(job, individuals=[_LAPSES[best]])


def search_jobs(job: Job) -> list[Job]:
    """Return the defaults and the candidates as small jobs on another seed; none if not searched.

    A model with given or fitted settings is not searched, nor an agent that was made, tuned or
    pretrained for a paradigm.
    """
    if job.individuals or job.settings:
        return []
    if job.training or job.player.preset.tuned_on or has_own_preset(job.agent, job.env):
        return []
    values = job.player.model.search
    points = [dict(zip(values, each, strict=True)) for each in product(*values.values())]
    others = [p for p in points if any(getattr(job.player.config, k) != v for k, v in p.items())]
    order = np.random.default_rng(0).permutation(len(others))[:CANDIDATES]
    small = replace(job, participants=SEARCH_PARTICIPANTS, seed=derived_seed(job.seed, "search"))
    if max(job.design.lengths) * SEARCH_PARTICIPANTS > _FEW_STEPS:
        small = replace(small, participants=1)
    return [small, *(replace(small, settings=others[i]) for i in order)] if others else []


def winner_job(job: Job, settings: Mapping[str, Any]) -> Job:
    """Return the run of the search's winner, which meets the first of the same participants."""
    most = min(WINNER_PARTICIPANTS, _fitting_into(_FEW_STEPS, job), job.design.participants)
    return replace(job, settings=settings, participants=most)


def _participants(job: Job) -> int:
    known = (_PARTICIPANTS[name] for name in lineage(job.env) if name in _PARTICIPANTS)
    usual = next(known, _USUAL_PARTICIPANTS)
    if steps := _FEW_STEPS if job.training else _MOST_STEPS.get(job.agent):
        return min(usual, _fitting_into(steps, job))
    slow = job.player.model.participants < _USUAL_PARTICIPANTS  # by its own account
    return min(usual, job.player.model.participants) if slow else usual


def _fitting_into(steps: int, job: Job) -> int:
    return max(steps // max(job.design.lengths), _FEWEST_PARTICIPANTS)
