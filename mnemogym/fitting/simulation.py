"""A model that makes its own choices on people's schedules."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import cache, partial
from itertools import groupby
from typing import Any, NamedTuple

import numpy as np

from mnemogym.core.design import Session
from mnemogym.core.play import WIDER, Played, cohort_size, play
from mnemogym.core.seeds import derived_seed
from mnemogym.fitting.models import ModelSpec
from mnemogym.fitting.replay import Draws, Recorded
from mnemogym.interface import Tensors
from mnemogym.people.session import lacks_rows
from mnemogym.runs.run import Run


class Simulated(NamedTuple):
    """One simulated participant, as the indices of its session, its draw and its settings."""

    session: int
    draw: int
    individual: int


def cannot_simulate(run: Run, sessions: Sequence[Recorded]) -> str:
    """Return why a model cannot make its own choices on a run's sessions, if it cannot."""
    if (reason := lacks_rows(run)) or not (columns := run.record["stand_ins"]):
        return reason
    paradigms, rng = cache(run.paradigm), np.random.default_rng(0)
    if all(paradigms(each.condition).draw_unseen(each.schedule, rng) for each in sessions):
        return ""
    return (
        f"{run.folder} does not say what other choices would have brought: it lacks "
        f"{', '.join(run.paradigm().DRAWN_FROM or columns)}."
    )


def own_choices(
    model: ModelSpec, sessions: Sequence[Recorded], members: Sequence[Simulated], draws: Draws
) -> Iterator[tuple[list[Simulated], Played]]:
    """Play simulated participants on the schedules of one run, and yield each cohort."""
    for cohort, taken, weights in cohorts(model, sessions, members, draws):
        pairs = zip(cohort, taken, strict=True)
        taken = [_redrawn(own) if sessions[each.session].stand_ins else own for each, own in pairs]
        yield cohort, play(model.job.player, taken, weights=weights)


def cohorts(
    model: ModelSpec, sessions: Sequence[Recorded], members: Sequence[Simulated], draws: Draws
) -> Iterator[tuple[list[Simulated], list[Session], Tensors]]:
    """Divide simulated participants into cohorts, each with its sessions and trained weights."""
    design, trained = model.job.design, model.trained
    size, paired = cohort_size(model.job.player, design, WIDER), design.base.PAIRED

    def kind(member: Simulated) -> tuple[str, int]:
        return sessions[member.session].condition, member.draw % len(trained)

    def to_play(member: Simulated) -> Session:
        session = sessions[member.session]
        rng = cache(partial(draws.rng, session, paired, member.draw))
        return session.to_play(model, rng, member.individual)

    ordered = sorted(members, key=lambda each: (kind(each), len(sessions[each.session].trials)))
    for (_, weights), group in groupby(ordered, kind):
        alike = list(group)
        for cohort in (alike[start : start + size] for start in range(0, len(alike), size)):
            yield cohort, [*map(to_play, cohort)], trained[weights]


def simulate(
    models: Sequence[ModelSpec], sessions: Sequence[Recorded], rng: np.random.Generator
) -> list[Recorded]:
    """Return the sessions with a model's own choices. Session i is taken by its individual i.

    `models` is the model on each run's design.
    """
    made, seed, count = list(sessions), int(rng.integers(2**63)), len(models[0].trained)
    members = [Simulated(i, int(rng.integers(count)), i) for i in range(len(sessions))]
    for run, model in enumerate(models):
        own = [each for each in members if sessions[each.session].run == run]
        draws = Draws(count, derived_seed(seed, f"run {run}"))
        for cohort, played in own_choices(model, sessions, own, draws):
            for column, (i, _, _) in enumerate(cohort):
                made[i] = _recorded(sessions[i], played, column)
    return made


def _recorded(session: Recorded, played: Played, member: int) -> Recorded:
    table, taken = played.table(slice(member, member + 1)), played.sessions[member]
    actions = np.where(table["asked"], table["action"], np.nan)
    changes: dict[str, Any] = {"schedule": taken.schedule, "stand_ins": False}
    if taken.paradigm.responds:  # so it may be shorter or longer than the participant's
        changes |= {"schedule": taken.paradigm.checked(table), "drawn": taken.schedule}
    changes |= {"trials": table["trial"], "correct": table["correct_action"]}
    return replace(session, actions=actions, responses=actions, **changes)


def _redrawn(session: Session) -> Session:
    """A stand-in repeats what the person's choice brought, and so would give that choice away."""
    unseen = session.paradigm.draw_unseen(session.schedule, session.rng("schedule"))
    return replace(session, schedule=session.schedule | unseen)
