"""A fit is cut into parts: one search each, and the sessions that its result is scored on."""

import json
from collections.abc import Sequence
from dataclasses import dataclass
from math import ceil
from pathlib import Path
from typing import Literal

import numpy as np

from mnemogym.errors import UsageError, unknown
from mnemogym.files import write_text
from mnemogym.fitting.contender import Contender
from mnemogym.fitting.folder import read_result
from mnemogym.fitting.likelihood import MAX_DRAWS, likelihoods
from mnemogym.fitting.recorded import Recorded
from mnemogym.fitting.replay import Replayer
from mnemogym.fitting.search import Effort, Nature, Search
from mnemogym.records import lock
from mnemogym.runs.job import check_whole
from mnemogym.runs.seeds import derived_seed

LATER = 1 / 3  # of a session's responses are held out from one person's fit


@dataclass(frozen=True)
class Design:
    """How models are fitted and scored.

    Attributes:
        by: Fit one set of parameters for the group, or one for each participant.
        folds: For a group, the parts into which participants are split for holding out.
        draws: Of a model's own chance, for the likelihoods that are reported.
        seed: Of the draws, the folds and the search.
    """

    by: Literal["group", "participant"] = "group"
    folds: int = 2
    draws: int = 32
    seed: int = 0
    effort: Effort = Effort()  # noqa: RUF009

    def __post_init__(self) -> None:
        if self.by not in ("group", "participant"):
            raise unknown("way to fit", self.by, ["group", "participant"])
        check_whole("folds", self.folds, 2, 100)
        check_whole("draws", self.draws, 2, MAX_DRAWS)
        check_whole("seed", self.seed, 0, 2**63 - 1)
        check_whole("population", self.effort.population, 2, 100)
        check_whole("generations", self.effort.generations, 1, 1_000)
        check_whole("search_draws", self.effort.search_draws, 1, MAX_DRAWS)


@dataclass(frozen=True)
class Part:
    """One search.

    Attributes:
        held_out: Whether what is scored was kept from the search.
        skipped: How many of each scored session's first responses the search saw, if any.
    """

    name: str
    fitted: Sequence[Recorded]
    scored: Sequence[Recorded]
    held_out: bool = False
    skipped: Sequence[int] = ()


def split(sessions: Sequence[Recorded], design: Design) -> list[Part]:
    people = by_person(sessions)
    if design.by == "participant":
        parts = []
        for i, own in enumerate(people.values()):
            early = [max(1, s.answered.size - ceil(LATER * s.answered.size)) for s in own]
            begun = [session.first(count) for session, count in zip(own, early, strict=True)]
            parts += [Part(f"person-{i}", own, own), Part(f"early-{i}", begun, own, True, early)]
        return parts
    if len(people) < design.folds:
        raise UsageError(
            f"{design.folds} folds need as many participants, and the run has {len(people)}. "
            "Fit with --by participant, or with fewer --folds."
        )
    parts = [Part("all", sessions, sessions)]
    order = by_condition(people, np.random.default_rng(derived_seed(design.seed, "folds")))
    dealt = [person for members in order for person in members]
    for fold in range(design.folds):
        out = set(dealt[fold :: design.folds])
        kept = [session for session in sessions if session.participant not in out]
        parts.append(
            Part(f"fold-{fold}", kept, [s for s in sessions if s.participant in out], True)
        )
    return parts


def by_person(sessions: Sequence[Recorded]) -> dict[str, list[Recorded]]:
    people: dict[str, list[Recorded]] = {}
    for session in sessions:
        people.setdefault(session.participant, []).append(session)
    return people


def by_condition(people: dict[str, list[Recorded]], rng: np.random.Generator) -> list[list[str]]:
    """Return the people of each condition in random order. Each counts for their first."""
    groups: dict[str, list[str]] = {}
    labels = list(people)
    for index in rng.permutation(len(labels)):
        groups.setdefault(people[labels[index]][0].condition, []).append(labels[index])
    return list(groups.values())


def fit_part(contender: Contender, nature: Nature, design: Design, part: Part, file: Path) -> None:
    """Search, score and store one part, unless it is stored."""
    with lock(file.parent, file.stem):
        if read_result(file) is not None:  # by another command, while we waited
            return
        replayer, journal = Replayer(contender, design.seed), file.with_suffix(".journal")
        search = Search(replayer, part.fitted, nature, design.effort, journal)
        best = search.run(np.random.default_rng(derived_seed(design.seed, part.name)))
        # Fresh draws, because the search has chosen settings that suit its own.
        replayer.seed = derived_seed(design.seed, "scoring")
        draws = design.draws if nature.has_chance else 1
        found = likelihoods(replayer, part.scored, best.values, draws)
        skipped, scores = part.skipped or [0] * len(part.scored), []
        for session, likelihood, start in zip(part.scored, found, skipped, strict=True):
            value, error = likelihood.total(start)
            scores.append(
                {
                    "participant": session.participant,
                    "choices": session.answered.size - start,
                    "log_likelihood": value,
                    "error": error,
                    "diverged": likelihood.diverged,
                }
            )
        result = {"held_out": part.held_out, **vars(best), "scores": scores}
        write_text(file, json.dumps(result))
        journal.unlink(missing_ok=True)
