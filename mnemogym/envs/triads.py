"""Associative inference: study A with B and B with C, then say which A goes with a C."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, ClassVar, Literal

import numpy as np

from mnemogym.envs.pairs import PairParadigm, pair_columns
from mnemogym.envs.paradigm import Column, Schedule, View
from mnemogym.interface import Array
from mnemogym.settings import setting

ITEMS, TRIADS = 36, 6  # triads 0 to 2 are blocked; triad t has roles 3t (A), 3t + 1 and 3t + 2
_STREAMS = np.array(["blocked", "interleaved"])
_KINDS = np.array(["AB", "AC", "BC"])  # by the sum of the two places in the triad, less 1

# Pair 2t is triad t's A and B, and pair 2t + 1 is its B and C.
_PAIRS = np.array([(3 * t + place, 3 * t + place + 1) for t in range(TRIADS) for place in (0, 1)])
# The one draw that served all of the authors' networks: the items, and the pairs shown backwards.
_AUTHORS_ITEMS = np.array([34, 29, 21, 9, 30, 26, 19, 0, 8, 16, 12, 4, 35, 17, 5, 15, 31, 13])
_AUTHORS_BACKWARDS = np.array([0, 0, 1, 0, 0, 1, 0, 1, 0, 0, 0, 1])
# Each triad's six questions as (cue, answer, foil). The foil is from a triad of the same stream.
_QUESTIONS = np.array(
    [
        [
            (3 * triad + cue, 3 * triad + answer, 3 * other + answer)
            for cue, answer in ((2, 0), (2, 1), (1, 0))
            for other in range(TRIADS)
            if other != triad and other // 3 == triad // 3
        ]
        for triad in range(TRIADS)
    ]
)


@dataclass(frozen=True)
class Triads(PairParadigm):
    """Study overlapping pairs AB and BC, and infer that A goes with C.

    Source study: Zhou, Singh, Tandoc & Schapiro (2023), Journal of Experimental Psychology:
        General 152, 2666-2684 (`hybrid`), and Schlichting, Mumford & Preston (2015), Nature
        Communications 6, 8151 (the pure orders), as Noh, Zhou et al. (2026) simulate them.
    Trial: One step. 18 of 36 objects form six triads, and each of the 12 pairs is shown 30 times.
        Three triads are blocked (every AB before any BC) and three interleaved. The two streams
        alternate (`hybrid`) or follow each other. Then come 36 questions without feedback, on AB,
        BC and the unseen AC, never on one triad twice running: 396 steps.
    Observation: In study, one object of a pair, and the other as feedback. In the test, a cue and
        two options: one from its triad, and the like object of another triad of the same stream.
        `start` marks the session's first step.
    Action: The option that goes with the cue.
    Reward: 1 for a right answer.
    """

    CONDITIONS = ("hybrid", "blocked-first", "interleaved-first")
    COLUMNS: ClassVar[Mapping[str, Column]] = pair_columns(
        ITEMS, 3 * TRIADS, "place in the design: 3 × triad, plus 0 for A, 1 for B or 2 for C"
    ) | {
        "stream": Column("How the item's triad is studied.", choices=tuple(_STREAMS.tolist())),
        "pair": Column("Which two of the triad.", choices=tuple(_KINDS.tolist())),
    }
    INSTRUCTIONS = (
        "You will see objects in pairs. Remember which go together. Afterwards you are asked which "
        "of two objects goes with a third, either directly or through a partner that they share."
    )
    LENGTH_OPTIONS = ("repetitions",)
    SHORT: ClassVar[Mapping[str, Any]] = {"repetitions": 4}

    directions: Literal["per-trial", "per-pair", "authors"] = setting(
        "per-trial",
        "Which object of a pair comes first: drawn on every trial, drawn once a session, or as in "
        "the one list of Noh, Zhou et al., whose blocked and interleaved triads differ in this.",
    )
    repetitions: int = setting(30, "Showings of each pair.", low=1, high=10_000)

    @property
    def n_items(self) -> int:
        return ITEMS

    def n_steps(self) -> int:
        return len(_PAIRS) * self.repetitions + TRIADS**2

    def draw(self, rng: np.random.Generator) -> Schedule:
        items = rng.permutation(ITEMS)[: 3 * TRIADS] if self.shuffle_roles else _AUTHORS_ITEMS
        order = self._study_order(rng)
        if self.directions == "per-trial":
            backwards = rng.random(len(order)) < 0.5
        elif self.directions == "per-pair":
            backwards = (rng.random(len(_PAIRS)) < 0.5)[order]
        else:
            backwards = _AUTHORS_BACKWARDS[order]
        pairs = _PAIRS[order]
        pairs = np.where(backwards[:, None], pairs[:, ::-1], pairs)
        schedule = self.cast(items, pairs, _draw_questions(rng), rng)
        role, partner = schedule["role"], schedule["partner_role"]
        return schedule | {
            "stream": _STREAMS[role // 9],
            "pair": _KINDS[role % 3 + partner % 3 - 1],
        }

    def _study_order(self, rng: np.random.Generator) -> Array:
        """Return the number of the pair on each study trial."""
        blocks = np.array([[0, 2, 4], [1, 3, 5]]).repeat(self.repetitions, axis=1)
        blocked = rng.permuted(blocks, axis=1).ravel()
        interleaved = rng.permutation(blocked + TRIADS)
        if self.condition == "hybrid":
            return np.stack([blocked, interleaved], axis=1).ravel()
        if self.condition == "blocked-first":
            return np.concatenate([blocked, interleaved])
        return np.concatenate([interleaved, blocked])

    def view(self, info: Mapping[str, Any]) -> View:
        return self.screen(info, "Which goes with this?")


def _draw_questions(rng: np.random.Generator) -> Array:
    """Ask in six rounds, each with one question on every triad."""
    triads, turns = rng.random((2, TRIADS, TRIADS)).argsort(axis=2)
    for turn in range(1, TRIADS):
        if triads[turn, 0] == triads[turn - 1, -1]:
            triads[turn] = triads[turn, ::-1]
    return _QUESTIONS[triads, turns[triads, np.arange(TRIADS)[:, None]]].reshape(-1, 3)
