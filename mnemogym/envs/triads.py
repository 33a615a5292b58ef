"""Associative inference: study A with B and B with C, then say which A goes with a C."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cache
from itertools import combinations
from string import ascii_uppercase
from typing import Any, ClassVar, Literal

import numpy as np

from mnemogym.envs.batch import Batch, Streams, joined, narrowed, own, rows_of
from mnemogym.envs.pairs import MAX_ITEMS, NOT_THE_CHOICE, PairParadigm, ordered, pair_columns
from mnemogym.envs.paradigm import Column, Schedule, View
from mnemogym.envs.recorded import changed, previous, refuse
from mnemogym.errors import UsageError
from mnemogym.interface import Array
from mnemogym.settings import setting

ITEMS, TRIADS = 36, 6  # triads 0 to 2 are blocked; triad t has roles 3t (A), 3t + 1 and 3t + 2
_SHARED = "a partner that they share"
_STREAMS = np.array(["blocked", "interleaved"])
# The one draw that served all of the authors' networks: the items, and the pairs shown backwards.
_AUTHORS_ITEMS = np.array([34, 29, 21, 9, 30, 26, 19, 0, 8, 16, 12, 4, 35, 17, 5, 15, 31, 13])
_AUTHORS_BACKWARDS = np.array([0, 0, 1, 0, 0, 1, 0, 1, 0, 0, 0, 1], bool)


@dataclass(frozen=True)
class Triads(PairParadigm):
    """Study overlapping pairs AB and BC, and infer that A goes with C.

    Source study: Zhou, Singh, Tandoc & Schapiro (2023), Journal of Experimental Psychology: General
        152, 2666-2684 (condition `hybrid`), and Schlichting, Mumford & Preston (2015), Nature
        Communications 6, 8151 (the two pure conditions, `blocked-first` and `interleaved-first`),
        as Noh, Zhou et al. (2026) simulate them.
    Trial: One step. 18 of 36 objects form six ABC triads, and each of the 12 pairs AB and BC is
        shown 30 times. Three triads form the blocked stream (every AB before any BC), and three the
        interleaved stream. In `hybrid` the two streams alternate, and in the pure conditions one
        follows the other. A test of 36 questions without feedback then covers AB, BC and the
        unstudied AC. Consecutive questions are on different triads. A session has 396 steps.
    Observation: During study, the stimulus is one object of a pair, and the feedback is the other.
        In the test, the stimulus is a cue. One option is from the cue's triad, and the other is a
        foil with the same role (A, B or C) in another triad of the same stream. `start` marks the
        session's first step.
    Action: The option that goes with the cue.
    Reward: 1 for a correct answer.
    """

    CONDITIONS = ("hybrid", "blocked-first", "interleaved-first")
    COLUMNS: ClassVar[Mapping[str, Column]] = pair_columns(
        ITEMS, 3 * TRIADS, "place in the design: 3 × triad, plus 0 for A, 1 for B or 2 for C"
    ) | {
        "stream": Column("How the item's triad is studied.", choices=tuple(_STREAMS.tolist())),
        "pair": Column("Which pair of the triad is studied or tested.", choices=("AB", "AC", "BC")),
    }
    INSTRUCTIONS = (
        "You will see the names of objects, in pairs. Remember which go together; the order "
        "within a pair does not matter.\n\nAfterwards comes a test, which asks which of two "
        f"objects goes with a third, either directly or through {_SHARED}. You are not told the "
        "answers."
    )
    LENGTH_OPTIONS = ("repetitions", "triads", "chain_length")
    SHORT: ClassVar[Mapping[str, Any]] = {"repetitions": 4}

    directions: Literal["per-trial", "per-pair", "authors"] = setting(
        "per-trial",
        "Which object of a pair comes first: random on every trial (`per-trial`), random once "
        "per session (`per-pair`), or as in the fixed list of Noh, Zhou et al. (`authors`), "
        "which confounds direction with blocked or interleaved study.",
    )
    repetitions: int = setting(30, "Presentations of each pair.", low=1, high=10_000)
    triads: int = setting(
        TRIADS,
        "The number of triads, which must be even; half are blocked. With two, each triad "
        "supplies the other's foils, so the time at which an object was studied reveals the "
        "answer. Use four or more to require inference.",
        low=2,
        high=32,
    )
    chain_length: int = setting(
        3,
        "Objects in each chain: 3 for ABC, 4 for ABCD. Adjacent objects are studied as pairs, "
        "and all pairs are tested.",
        low=3,
        high=len(ascii_uppercase),
    )
    objects: int | None = setting(
        None,
        "The total number of objects. The default is twice the number in the triads, up to "
        f"{MAX_ITEMS}.",
        low=6,
        high=MAX_ITEMS,
    )

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.triads % 2:
            raise UsageError(f"triads={self.triads} must be even: half of them are blocked.")
        if self.n_roles > self.n_items:
            raise UsageError(
                f"{self.triads} chains of {self.chain_length} need {self.n_roles} objects, and "
                f"there are {self.n_items}. Lower triads or chain_length, or raise objects."
            )
        if self._as_published:
            return
        if self.directions == "authors":
            raise UsageError("The authors' directions are for 6 triads of 3. Use `per-pair`.")
        kinds = tuple(map("".join, combinations(ascii_uppercase[: self.chain_length], 2)))
        place = "place in the design: chain_length × triad, plus its place in the chain"
        self.set_columns(
            **pair_columns(self.n_items, self.n_roles, place),
            pair=replace(self.COLUMNS["pair"], choices=kinds),
        )

    @property
    def n_roles(self) -> int:
        return self.triads * self.chain_length

    @property
    def n_items(self) -> int:
        return self.objects or min(2 * self.n_roles, MAX_ITEMS)

    @property
    def _as_published(self) -> bool:
        return (self.triads, self.chain_length, self.n_items) == (TRIADS, 3, ITEMS)

    @property
    def _indirectly(self) -> str:
        return _SHARED if self.chain_length == 3 else "a chain of pairs, which may be long"

    def instructions(self) -> str:
        return self.INSTRUCTIONS.replace(_SHARED, self._indirectly)

    def n_steps(self) -> int:
        rounds = _questions(self.triads, self.chain_length).shape[1]
        return self.triads * ((self.chain_length - 1) * self.repetitions + rounds)

    def draw_batch(self, streams: Streams) -> Batch:
        length, roles = self.chain_length, np.arange(self.n_roles)
        if self.shuffle_roles:
            items = streams.shuffled(np.arange(self.n_items))[: self.n_roles]
        else:
            items = narrowed(_AUTHORS_ITEMS if self._as_published else roles)[:, None]
        # Pairs are numbered by triad, then along the chain: AB, BC, then the next triad's AB.
        earlier = roles[roles % length < length - 1]
        order = self._study_order(streams)
        if self.directions == "per-trial":
            backwards = streams.coins(len(order))
        elif self.directions == "per-pair":
            backwards = own(streams.coins(len(earlier)), order)
        else:
            backwards = _AUTHORS_BACKWARDS[order]
        pairs = ordered(np.stack([earlier, earlier + 1], axis=1), order, backwards)
        schedule = self.cast(items, pairs, self._draw_questions(streams), streams)
        role: Array = schedule["role"]
        place = (roles % length).astype(np.int16)
        return schedule | {
            "stream": rows_of(_STREAMS, role // (self.n_roles // 2)),
            "pair": rows_of(
                _kinds(length), length * place.take(role) + place.take(schedule["partner_role"])
            ),
        }

    def _study_order(self, streams: Streams) -> Array:
        """Return the number of the pair on each study trial."""
        links, half = self.chain_length - 1, self.triads // 2
        firsts = (links * np.arange(half)).repeat(self.repetitions)  # each blocked triad's AB
        blocked = joined(*(streams.shuffled(firsts + link) for link in range(links)))
        interleaved = own(blocked, streams.shuffled(np.arange(len(blocked)))) + links * half
        if self.condition == "hybrid":
            return np.stack([blocked, interleaved], axis=1).reshape(-1, len(streams))
        if self.condition == "blocked-first":
            return joined(blocked, interleaved)
        return joined(interleaved, blocked)

    def _draw_questions(self, streams: Streams) -> list[Array]:
        """Return cues, answers and foils, in rounds that each have one question on every triad."""
        questions = _questions(self.triads, self.chain_length)
        count, rounds, sessions = self.triads, questions.shape[1], len(streams)
        triad = streams.random(rounds * count).reshape(rounds, count, sessions).argsort(axis=1)
        turn = streams.random(count * rounds).reshape(count, rounds, sessions).argsort(axis=1)
        for i in range(1, rounds):  # never one triad twice running
            triad[i] = np.where(triad[i, 0] == triad[i - 1, -1], triad[i, ::-1], triad[i])
        question = turn[triad, np.arange(rounds)[:, None, None], np.arange(sessions)]
        return list(questions[triad, question].reshape(-1, sessions, 3).transpose(2, 0, 1))

    def check_recorded(self, schedule: Schedule, actions: Array) -> None:
        """An object belongs to one triad, so its answers and its labels never change."""
        super().check_recorded(schedule, actions)
        item, partner, asked = schedule["item"], schedule["partner"], schedule["left"] >= 0
        if asked.all():  # without study rows, only the questions can contradict each other
            offered = np.stack([schedule["left"], schedule["right"]], axis=1)
            earlier = previous(item.repeat(2), offered.ravel())
            differs = changed((offered == partner[:, None]).ravel(), earlier)
            refuse(
                differs[::2] | differs[1::2],
                f"one object is both a right and a wrong answer to the same cue. {NOT_THE_CHOICE}",
            )
        for name, keys in (("stream", [item]), ("pair", [item, partner])):
            refuse(
                changed(schedule[name], previous(*keys, among=asked)),
                f"{name} is not what it was in an earlier question on the same objects. That "
                "column must describe the cue's triad. Correct it, or the objects' numbers.",
            )

    def view(self, info: Mapping[str, Any]) -> View:
        return self.screen(
            info,
            "Remember what this goes with.",
            "+",
            "Which goes with this?",
            "Choose the object that goes with the one shown, either directly or through "
            f"{self._indirectly}.",
        )


@cache
def _questions(triads: int, length: int) -> Array:
    """Return each triad's questions as (cue, answer, foil), by role.

    The cue is later in the chain than the answer. The foil is from a triad of the same stream.
    """
    half = triads // 2 if triads > 2 else triads
    return narrowed(
        [
            [
                (length * triad + cue, length * triad + answer, length * other + answer)
                for cue in reversed(range(length))
                for answer in range(cue)
                for other in range(triads)
                if other != triad and other // half == triad // half
            ]
            for triad in range(triads)
        ]
    )


@cache
def _kinds(length: int) -> Array:
    """Return the label of two places in a chain, such as AC, at `length * one + other`."""
    letters = ascii_uppercase[:length]
    return np.array(["".join(sorted(one + other)) for one in letters for other in letters])
