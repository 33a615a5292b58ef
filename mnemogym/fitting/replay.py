"""A run's sessions, and a model that is taken through them and made to take the same actions."""

import hashlib
import re
from collections.abc import Mapping, Sequence
from copy import deepcopy
from dataclasses import dataclass, replace
from functools import cached_property, lru_cache
from itertools import count, product
from math import ceil
from typing import Self
from zlib import crc32

import numpy as np
import pyarrow.parquet as pq
from scipy.special import ndtr

from mnemogym.envs.paradigm import Paradigm, Schedule
from mnemogym.errors import UsageError
from mnemogym.fitting.models import ModelSpec
from mnemogym.interface import Array, Cohort, Defers, Misses, Observation, Reads, Setup
from mnemogym.runs.job import Plan
from mnemogym.runs.playthrough import Playthrough, failure, forced
from mnemogym.runs.run import Run
from mnemogym.runs.seeds import derived_seed, stream
from mnemogym.runs.simulate import WIDER
from mnemogym.settings import Settings

Values = Mapping[str, float]  # of a model's free settings
_Member = tuple[Settings, float, float]  # its settings, its lapse rate, and an added temperature
MAX_STEPS = 5_000_000  # of all sessions together


@dataclass(frozen=True)
class Recorded:
    """One session. Each array has one entry a step.

    Attributes:
        trials: The numbers that the run gives the steps.
        actions: What the participant did; NaN where they did nothing.
        responses: What a model must predict: the action, or a rating of action 1 from 0 to 1.
        correct: The right action, or -1 where there is none.
        run: Which of a fit's runs it is from.
        names_rng: Draws the words in which it is told, as in its exported transcript.
    """

    participant: str
    condition: str
    schedule: Schedule
    trials: Array
    actions: Array
    responses: Array
    correct: Array
    run: int = 0
    names_rng: np.random.Generator | None = None

    @property
    def person(self) -> tuple[int, str]:
        return self.run, self.participant

    @cached_property
    def answered(self) -> Array:
        """The steps that have a response."""
        return np.flatnonzero(~np.isnan(self.responses))

    @cached_property
    def choices(self) -> Array:
        """The responses on those steps."""
        return self.responses[self.answered]

    def first(self, choices: int) -> Self:
        """Return the session as far as this many responses."""
        end = self.answered[choices - 1] + 1
        return replace(
            self,
            schedule={name: values[:end] for name, values in self.schedule.items()},
            trials=self.trials[:end],
            actions=self.actions[:end],
            responses=self.responses[:end],
            correct=self.correct[:end],
        )


def read_sessions(run: Run, index: int = 0) -> list[Recorded]:
    """Return every session that has a response, without any probes."""
    if unfit := run.record.get("unfit"):
        raise UsageError(f"{run.folder} cannot be fitted. {unfit} Import a fuller table.")
    if (steps := sum(pq.read_metadata(file).num_rows for file in run.trial_files())) > MAX_STEPS:
        raise UsageError(
            f"{run.folder} has {steps:,} steps, and the limit for a fit is {MAX_STEPS:,}. "
            "Fit a run with fewer participants."
        )
    table = run.table()
    if "probe" in table:
        table = table[table["probe"] < 0]
    spanning = run.people or run.record["paired"]
    sessions = []
    for (condition, participant), rows in table.groupby(["condition", "participant"], sort=False):
        actions = rows["action"].where(rows["asked"]).to_numpy(float)
        ratings = rows["p_action_1"].to_numpy(float) if run.people else actions
        session = Recorded(
            str(participant) if spanning else f"{condition}/{participant}",
            condition,
            run.paradigm(condition).checked(rows),
            rows["trial"].to_numpy(),
            actions,
            np.where(np.isnan(ratings), actions, ratings),
            rows["correct_action"].to_numpy(),
            index,
            run.names_rng(condition, participant),
        )
        if session.answered.size:
            sessions.append(session)
    if not sessions:
        raise UsageError(f"{run.folder} holds no response. Fit a run that does.")
    return sessions


def by_person(sessions: Sequence[Recorded]) -> dict[tuple[int, str], list[Recorded]]:
    people: dict[tuple[int, str], list[Recorded]] = {}
    for session in sessions:
        people.setdefault(session.person, []).append(session)
    return people


def odd_numbered(sessions: Sequence[Recorded]) -> Array:
    """Return whether each session's participant is odd-numbered.

    The number ends their label. Where a label ends otherwise, all are counted in order, from 0.
    """
    labels = list(dict.fromkeys(session.participant for session in sessions))
    ends = [re.search(r"\d$", label) for label in labels]
    numbers = [int(end[0]) for end in ends if end] if all(ends) else range(len(labels))
    odd = {label: number % 2 == 1 for label, number in zip(labels, numbers, strict=True)}
    return np.array([odd[session.participant] for session in sessions])


def fingerprint(sessions: Sequence[Recorded]) -> str:
    digest = hashlib.sha256()
    for session in sessions:
        digest.update(repr((session.participant, session.condition)).encode())
        for values in (*session.schedule.values(), np.nan_to_num(session.responses, nan=-1)):
            digest.update(values.tobytes())
    return digest.hexdigest()[:16]


class Replayer:
    """One model, ready for any values of its settings.

    Args:
        models: The model on the design of each run that the sessions are from.
        seed: Of the draws. A draw is one outcome of all the chance that the model has of its
            own, including which trained model it is. It does not depend on the settings.
        stratified: Spread the draws' first normal deviates evenly over their distribution.
    """

    def __init__(self, models: Sequence[ModelSpec], seed: int = 0, stratified: bool = False):
        self.models, self.seed, self.stratified = models, seed, stratified
        self.plans = [Plan(model.job) for model in models]
        for plan in self.plans:
            plan.model = replace(plan.model, chunk=WIDER * plan.model.chunk)
        self.weights = models[0].load_weights()

    def accepts(self, values: Values) -> bool:
        """Settings that are valid alone need not be together."""
        try:
            for run in range(len(self.models)):
                self._members(run, [values])
        except UsageError:
            return False
        return True

    def predict(
        self, sessions: Sequence[Recorded], candidates: Sequence[Values], draws: int
    ) -> list[Array]:
        """Return each session's P(action 1) as (candidates, draws, responses).

        It is NaN where the model has diverged.
        """
        found = [np.empty((len(candidates), draws, s.answered.size)) for s in sessions]
        alike: dict[tuple[int, str, int, int], list[tuple[int, int, int]]] = {}
        for i, candidate, draw in product(*map(range, (len(sessions), len(candidates), draws))):
            own = sessions[i]
            kind = own.run, own.condition, len(own.trials), draw % len(self.weights)
            alike.setdefault(kind, []).append((i, candidate, draw))
        settings = {run: self._members(run, candidates) for run in {s.run for s in sessions}}
        for (run, *_, trained), members in alike.items():
            for cohort in np.array_split(members, ceil(len(members) / self.plans[run].chunk())):
                who = [sessions[i] for i in cohort[:, 0]]
                rngs = [self._rng(sessions[i], draw, draws) for i, _, draw in cohort]
                answers = self._replay(who, [settings[run][c] for c in cohort[:, 1]], rngs, trained)
                for (i, candidate, draw), answer in zip(cohort, answers, strict=True):
                    found[i][candidate, draw] = answer[sessions[i].answered]
        return found

    def simulate(self, session: Recorded, values: Values, rng: np.random.Generator) -> Recorded:
        """Return a session with the model's own choices in place of the participant's."""
        members, trained = self._members(session.run, [values]), rng.integers(len(self.weights))
        cohort = self._build([session], members, rng.spawn(1), int(trained))
        played = self._begin(cohort, [session], members, rng.random((1, len(session.trials))))
        played.run()
        table = played.table()
        actions = np.where(table["asked"], table["action"], np.nan)[0]
        return replace(session, actions=actions, responses=actions)

    def _members(self, run: int, candidates: Sequence[Values]) -> list[_Member]:
        plan = Plan(self.models[run].at(candidates).job)
        return [(*plan.individual(i), plan.temperature(i)) for i in range(len(candidates))]

    def _replay(
        self,
        sessions: Sequence[Recorded],
        members: Sequence[_Member],
        rngs: Sequence[np.random.Generator],
        trained: int,
    ) -> Array:
        """Return P(action 1) as (sessions, steps), for equally long sessions of one condition."""
        actions = np.array([session.actions for session in sessions])
        earns = self._paradigm(sessions[0]).task().goal == "earn"
        cohort = _Following(self._build(sessions, members, rngs, trained), actions.shape, earns)
        missed = np.isnan(actions) if earns or isinstance(cohort.cohort, Misses) else None
        played = self._begin(cohort, sessions, members, forced(actions), missed)
        with np.errstate(all="ignore"):
            played.run()
        return np.where(cohort.diverged, np.nan, played.p_action_1).T

    def _build(
        self,
        sessions: Sequence[Recorded],
        members: Sequence[_Member],
        rngs: Sequence[np.random.Generator],
        trained: int,
    ) -> Cohort:
        setup = Setup(self._paradigm(sessions[0]).task(), rngs, self.weights[trained])
        try:
            return self.plans[0].model.build([config for config, *_ in members], setup)
        except (UsageError, OSError):
            raise
        except Exception as error:
            raise failure(error, _names(sessions), "before the first trial") from error

    def _begin(
        self,
        cohort: Cohort,
        sessions: Sequence[Recorded],
        members: Sequence[_Member],
        draws: Array,
        missed: Array | None = None,
    ) -> Playthrough:
        lapse, temperature = np.array([rule for _, *rule in members], float).T
        rngs = [session.names_rng for session in sessions if session.names_rng]
        return Playthrough(
            cohort,
            self._paradigm(sessions[0]),
            [session.schedule for session in sessions],
            _names(sessions),
            draws,
            lapse,
            missed=missed,
            temperature=temperature,
            name_rngs=(lambda: [deepcopy(rng) for rng in rngs]) if rngs else None,
        )

    def _paradigm(self, session: Recorded) -> Paradigm:
        return self.plans[session.run].paradigm(session.condition)

    def _rng(self, session: Recorded, draw: int, draws: int) -> np.random.Generator:
        paired = self._paradigm(session).PAIRED
        who = None if paired else session.condition, crc32(session.participant.encode())
        return stream(_draw_seeds(self.seed, who, draws, self.stratified)[draw], *who, "agent")


@lru_cache(maxsize=10_000)
def _draw_seeds(seed: int, who: tuple[str | None, int], draws: int, stratified: bool) -> list[int]:
    """Return a seed for each draw. Stratified, draw d is the first in quantile d that comes."""
    seeds: dict[int, int] = {}
    for attempt in count():
        own, draw = derived_seed(seed, f"draw-{attempt}"), attempt
        if stratified:
            draw = min(int(ndtr(stream(own, *who, "agent").standard_normal()) * draws), draws - 1)
        seeds.setdefault(draw, own)
        if len(seeds) == draws:
            break
    return [seeds[draw] for draw in range(draws)]


class _Following:
    """Hides the outcomes of missed choices, and lets a cohort go on when a member diverges.

    Args:
        earns: Whether options pay. Feedback is then the outcome of a choice, so a miss has none.
    """

    def __init__(self, cohort: Cohort, shape: tuple[int, ...], earns: bool):
        self.cohort, self.earns = cohort, earns
        self.diverged = np.zeros(shape[::-1], bool)
        self.hidden: Array | None = None
        self.step = 0
        if isinstance(cohort, Reads):
            self.read_instructions, self.read_step = cohort.read_instructions, cohort.read_step
        if isinstance(cohort, Defers):
            self.score = cohort.score

    def act(self, observation: Observation) -> Array:
        answer = np.asarray(self.cohort.act(observation), float)
        if np.isfinite(answer).all():
            return answer
        self.diverged[self.step] = ~np.isfinite(answer).all(axis=1)
        return np.where(self.diverged[self.step, :, None], 0.5, answer)

    def miss(self, mask: Array) -> None:
        if isinstance(self.cohort, Misses):
            self.cohort.miss(mask)
        self.hidden = mask if self.earns else None

    def learn(self, observation: Observation, action: Array, after: Observation) -> None:
        if self.hidden is not None:
            # In place, because `after` is also the next step's observation.
            after["feedback"][self.hidden] = after["feedback_shown"][self.hidden] = 0
            self.hidden = None
        self.cohort.learn(observation, action, after)
        self.step += 1


def _names(sessions: Sequence[Recorded]) -> list[str]:
    return [f"participant {s.participant!r} of {s.condition}" for s in sessions]
