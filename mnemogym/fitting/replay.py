"""A run's sessions, and a model that is taken through them and made to take the same actions."""

import hashlib
import re
from collections.abc import Callable, Mapping, Sequence
from copy import deepcopy
from dataclasses import dataclass, replace
from functools import cached_property, lru_cache, partial
from itertools import count, product
from math import ceil
from pathlib import Path
from typing import Any, Self
from zlib import crc32

import numpy as np
import pyarrow.parquet as pq
from scipy.special import ndtr

from mnemogym.core.design import Schedules, Session
from mnemogym.core.play import WIDER, cohort_size, play
from mnemogym.core.seeds import Stream, derived_seed, stream
from mnemogym.envs.paradigm import Schedule
from mnemogym.errors import UsageError
from mnemogym.fitting.models import ModelSpec
from mnemogym.interface import Array
from mnemogym.people.session import difference
from mnemogym.runs.run import Run
from mnemogym.runs.store import schedule_file
from mnemogym.runs.trials import SESSION, without_probes

Values = Mapping[str, float]  # of a model's free settings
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
        drawn: The whole schedule, if the session responded to its choices and the run kept that.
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
    drawn: Schedule | None = None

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

    def to_play(
        self, model: ModelSpec, rng: Callable[[Stream], np.random.Generator], individual: int = 0
    ) -> Session:
        """Return the session for a model to take. `rng` gives all streams but that of the names."""

        def streams(name: Stream) -> np.random.Generator:
            return deepcopy(self.names_rng) if name == "names" and self.names_rng else rng(name)

        paradigm, schedule = model.job.design.paradigm(self.condition), self.drawn or self.schedule
        return Session(paradigm, self.condition, self.participant, schedule, streams, individual)


def read_sessions(run: Run, index: int = 0) -> list[Recorded]:
    """Return every session that has a response, without any probes."""
    if unfit := run.record["unfit"]:
        raise UsageError(f"{run.folder} cannot be fitted. {unfit} Import a fuller table.")
    if (steps := sum(pq.read_metadata(file).num_rows for file in run.trial_files())) > MAX_STEPS:
        raise UsageError(
            f"{run.folder} has {steps:,} steps, and the limit for a fit is {MAX_STEPS:,}. "
            "Fit a run with fewer participants."
        )
    table = run.table()
    if made_up := run.record["stand_ins"]:
        table = table.join(run.table(made_up))
    spanning = run.people or run.record["paired"]
    sessions, drawn, paradigms = [], _drawn(run), lru_cache(run.paradigm)
    for (condition, participant), rows in without_probes(table).groupby(SESSION, sort=False):
        actions = rows["action"].where(rows["asked"]).to_numpy(float)
        ratings = rows["p_action_1"].to_numpy(float) if run.people else actions
        session = Recorded(
            str(participant) if spanning else f"{condition}/{participant}",
            condition,
            paradigms(condition).checked(rows),
            rows["trial"].to_numpy(),
            actions,
            np.where(np.isnan(ratings), actions, ratings),
            rows["correct_action"].to_numpy(),
            index,
            run.names_rng(condition, participant),
            drawn.get((condition, participant)),
        )
        paradigm, schedule = paradigms(condition), session.drawn or session.schedule
        if paradigm.responds and (found := difference(paradigm, schedule, rows)):
            raise UsageError(
                f"Participant {participant!r} of {run.folder} {found}, so {run.env} has changed "
                "since. Restore the paradigm as it was, and register the new one under another ID."
            )
        if session.answered.size:
            sessions.append(session)
    if not sessions:
        raise UsageError(f"{run.folder} holds no response. Fit a run that does.")
    return sessions


def _drawn(run: Run) -> dict[Any, Schedule]:
    """Return the whole schedules that a run keeps, by condition and participant."""
    files = filter(Path.is_file, map(schedule_file, run.trial_files()))
    tables = (pq.ParquetFile(file).read().to_pandas() for file in files)
    return {
        who: run.paradigm(who[0]).checked(rows)
        for table in tables
        for who, rows in table.groupby(["condition", "participant"])
    }


def has_own_design(run: Run, sessions: Sequence[Recorded]) -> bool:
    """Whether fitted models should play a run's own schedules, in place of newly drawn ones.

    That is so for a run with a hand-made design. An import does not record whether it had one, so
    we assume that it did if no session has the paradigm's usual length.
    """
    record = run.record
    drawn = not run.people or record["dataset"] or record["served"] or record["played"]
    if record["schedule"] or drawn or record["stand_ins"] or run.paradigm().responds:
        return bool(record["schedule"])
    usual = {condition: run.paradigm(condition).n_steps() for condition in run.conditions}
    return all(len(session.trials) != usual[session.condition] for session in sessions)


def schedules_of(sessions: Sequence[Recorded]) -> Schedules:
    sources: dict[str, Any] = {}
    for session in sessions:
        sources.setdefault(session.condition, []).append(session.drawn or session.schedule)
    return Schedules(sources)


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


@dataclass(frozen=True)
class Draws:
    """The Monte Carlo samples of a stochastic model. They do not depend on its settings.

    A draw fixes all of the model's random numbers, and which of its trained models plays.

    Attributes:
        stratified: Spread the draws' first normal deviates evenly over their distribution.
    """

    count: int
    seed: int = 0
    stratified: bool = False

    def rng(self, session: Recorded, paired: bool, draw: int, name: Stream) -> np.random.Generator:
        who = None if paired else session.condition, crc32(session.participant.encode())
        return stream(_draw_seeds(self.seed, who, self.count, self.stratified)[draw], *who, name)


def predict(
    models: Sequence[ModelSpec],
    sessions: Sequence[Recorded],
    candidates: Sequence[Values],
    draws: Draws,
) -> list[Array]:
    """Return each session's probabilities as (candidates, draws, responses, options).

    They are NaN where the model has diverged. `models` is the model on each run's design.
    """
    trained, found = models[0].trained, []
    for session in sessions:
        options = models[session.run].job.design.base.task().n_options
        found.append(np.empty((len(candidates), draws.count, session.answered.size, options)))
    alike: dict[tuple[int, str, int], list[tuple[int, int, int]]] = {}
    by_length = sorted(range(len(sessions)), key=lambda i: len(sessions[i].trials))
    for i, candidate, draw in product(by_length, range(len(candidates)), range(draws.count)):
        kind = sessions[i].run, sessions[i].condition, draw % len(trained)
        alike.setdefault(kind, []).append((i, candidate, draw))
    players = {run: models[run].at(candidates).job.player for run in {kind[0] for kind in alike}}
    for (run, _, weights), members in alike.items():
        model, design = models[run], models[run].job.design
        size = cohort_size(players[run], design, WIDER)
        for cohort in np.array_split(members, ceil(len(members) / size)):
            taken = [
                sessions[i].to_play(
                    model, partial(draws.rng, sessions[i], design.base.PAIRED, draw), candidate
                )
                for i, candidate, draw in cohort.tolist()
            ]
            actions = [sessions[i].actions for i in cohort[:, 0]]
            with np.errstate(all="ignore"):
                p = play(
                    players[run], taken, actions, weights=trained[weights]
                ).main.probabilities()
            for member, (i, candidate, draw) in enumerate(cohort.tolist()):
                found[i][candidate, draw] = p[sessions[i].answered, member]
    return found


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
