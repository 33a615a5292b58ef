"""Judgments of distance in a graph that was only ever seen one edge at a time."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import lru_cache, partial
from typing import Any, ClassVar, Literal

import numpy as np

from mnemogym.envs import graphs
from mnemogym.envs.batch import Batch, Streams, joined, narrowed, own
from mnemogym.envs.pairs import MAX_ITEMS, PairParadigm, ordered, pair_columns
from mnemogym.envs.paradigm import Column, Schedule, View
from mnemogym.envs.recorded import refuse
from mnemogym.errors import UsageError
from mnemogym.interface import Array
from mnemogym.settings import setting

# The paper's graph, in the mini-blocks that its authors' search gives with their seed.
_MINI_BLOCKS = (
    ((3, 7), (4, 5), (6, 8), (9, 11)),
    ((1, 3), (2, 4), (5, 7), (9, 10)),
    ((0, 1), (3, 4), (6, 9), (10, 11)),
    ((1, 4), (3, 6), (7, 9), (8, 10)),
)
_EDGES = sum(_MINI_BLOCKS, ())
_JUDGMENTS = 17  # from each source
_BINS = [134, 44, 26]  # judgments by difference, as the authors' archived accuracies imply


@dataclass(frozen=True)
class GraphDistance(PairParadigm):
    """Study a hidden graph's edges as pairs, then say which of two objects is closer to a third.

    Source study: Rmus, Ritz, Hunter, Bornstein & Shenhav (2022), Cognition 225, 105103, with the
        two schedules of Noh et al. (2025), as Noh, Zhou et al. (2026) simulate them.
    Trial: One step. Each of 16 edges among 12 objects is shown 44 times, in a random direction. The
        edges are shuffled together (`interleaved`), or studied in four mini-blocks, within which no
        two edges share an object (`blocked`). A test without feedback then has 17 distance
        judgments with each object as the source. A session has 908 steps.
    Observation: During study, the stimulus is one object of a pair, and the feedback is the other.
        In the test, the stimulus is a source object. Neither option is adjacent to the source, and
        their distances from it differ by 1 (hardest), 2 or 3 edges. Every question with the largest
        difference is asked, and the rest are sampled with replacement. `start` marks the session's
        first step.
    Action: The option with the shorter path to the source.
    Reward: 1 for a correct answer.
    """

    CONDITIONS = ("blocked", "interleaved")
    COLUMNS: ClassVar[Mapping[str, Column]] = pair_columns(MAX_ITEMS, MAX_ITEMS, "node") | {
        "difference": Column(
            "How many edges farther the wrong answer is than the right one; -1 in study.", low=-1
        )
    }
    INSTRUCTIONS = (
        "You will see the names of objects, in pairs. Each pair is a link in a hidden network. A "
        "link goes both ways, so the order within a pair does not matter.\n\nAfterwards comes a "
        "test, which asks which of two objects is fewer links away from a third, by the shortest "
        "route. You are not told the answers."
    )
    LENGTH_OPTIONS = ("repetitions", "judgments")
    SHORT: ClassVar[Mapping[str, Any]] = {"repetitions": 4, "judgments": 2}
    PAIRED = True

    graph: Any = setting(  # noqa: RUF009
        None,
        f"A custom connected graph, from NetworkX or as a list of edges, with at most {MAX_ITEMS} "
        "nodes. A node for which no valid question exists is never a source.",
    )
    mini_blocks: int = setting(4, "Groups of edges in blocked study.", low=1, high=graphs.MAX_EDGES)
    repetitions: int = setting(44, "Presentations of each edge.", low=1, high=10_000)
    judgments: int = setting(
        _JUDGMENTS,
        "Questions per source object. At most half are reserved for the largest difference in "
        "distance.",
        low=1,
        high=10_000,
    )
    lists: Literal["fixed", "fresh"] = setting(
        "fixed",
        "Whether all sessions share their mini-blocks and questions, as in the paper (`fixed`), "
        "or each session samples new ones (`fresh`). The order of trials is always random.",
    )

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.graph is not None:
            object.__setattr__(self, "graph", graphs.read_edges(self.graph))
            _questions(self.edges)  # refuses a graph that allows none
        _fixed_mini_blocks(self.edges, self.mini_blocks)

    @property
    def edges(self) -> graphs.Edges:
        return self.graph or _EDGES

    @property
    def n_items(self) -> int:
        return _size(self.edges)

    def n_steps(self) -> int:
        return len(self.edges) * self.repetitions + len(_questions(self.edges)[0]) * self.judgments

    def draw_batch(self, streams: Streams) -> Batch:
        # Both conditions make the same draws, so that they differ in the order of study alone.
        nodes, edges = np.arange(self.n_items), len(self.edges)
        items = streams.shuffled(nodes) if self.shuffle_roles else narrowed(nodes)[:, None]
        if self.lists == "fresh":
            blocks = streams.each(self._draw_mini_blocks)
        else:
            blocks = _fixed_mini_blocks(self.edges, self.mini_blocks)[:, None]
        questions = self._draw_questions(streams)
        showings = np.arange(edges * self.repetitions) % edges
        if self.condition == "blocked":
            order = streams.shuffled_within(showings, blocks)
        else:
            order = streams.shuffled(showings)
        pairs = ordered(np.array(self.edges), order, streams.coins(len(order)))
        turn = streams.shuffled(np.arange(len(questions)))
        *asked, difference = (own(narrowed(questions[:, i]), turn) for i in range(4))
        unasked = np.full((len(order), 1), -1, np.int8)
        return self.cast(items, pairs, asked, streams) | {"difference": joined(unasked, difference)}

    def _draw_questions(self, streams: Streams) -> Array:
        """Return (source, nearer, farther, difference), shaped (questions, 4, sessions)."""
        if self.lists == "fresh":
            return streams.each(partial(_draw_questions, self.edges, self.judgments))
        return _fixed_questions(self.edges, self.judgments)[..., None]

    def _draw_mini_blocks(self, rng: np.random.Generator) -> Array:
        found = graphs.find_mini_blocks(self.edges, self.mini_blocks, rng)
        return _fixed_mini_blocks(self.edges, self.mini_blocks) if found is None else found

    def check_recorded(self, schedule: Schedule, actions: Array) -> None:
        """The studied pairs also fix each question's `difference`."""
        super().check_recorded(schedule, actions)
        to_answer, to_foil = self.studied_distances(schedule)
        given = schedule["difference"]
        refuse(
            (schedule["left"] >= 0) & np.isfinite(to_foil) & (to_answer + given != to_foil),
            lambda step: (
                f"difference is {given[step]}, but by the studied pairs the options are "
                f"{to_answer[step]:g} and {to_foil[step]:g} edges from the cue. Correct "
                "difference, or add the study rows that are missing."
            ),
        )

    def view(self, info: Mapping[str, Any]) -> View:
        return self.screen(
            info,
            "Remember what this is linked with.",
            "—",
            "Which is fewer links away from this?",
            "Choose the object that is fewer links away from the one shown, by the shortest route. "
            "Every link goes both ways.",
        )


@lru_cache(32)
def _size(edges: graphs.Edges) -> int:
    return max(map(max, edges)) + 1


@lru_cache(32)
def _questions(edges: graphs.Edges) -> tuple[list[Array], list[Array]]:
    """Return each source's eligible questions, and those with the graph's largest difference."""
    eligible = graphs.eligible_questions(graphs.distances(edges))
    largest = max(rows[:, 3].max() for rows in eligible)
    return eligible, [rows[rows[:, 3] == largest] for rows in eligible]


def _draw_questions(edges: graphs.Edges, count: int, rng: np.random.Generator) -> Array:
    parts = []
    for eligible, easiest in zip(*_questions(edges), strict=True):
        certain = easiest[rng.permutation(len(easiest))[: count // 2]]
        parts += [certain, eligible[rng.integers(len(eligible), size=count - len(certain))]]
    return np.concatenate(parts)


@lru_cache(32)
def _fixed_questions(edges: graphs.Edges, count: int) -> Array:
    """The authors' list was not saved, so theirs is stood in for by a draw with the same bins."""
    rng = np.random.default_rng(0)
    while True:
        questions = _draw_questions(edges, count, rng)
        if (edges, count) != (_EDGES, _JUDGMENTS) or [*np.bincount(questions[:, 3])[1:]] == _BINS:
            return questions


@lru_cache(32)
def _fixed_mini_blocks(edges: graphs.Edges, count: int) -> Array:
    if (edges, count) == (_EDGES, len(_MINI_BLOCKS)):
        return np.arange(count).repeat(len(edges) // count)
    degree = int(np.bincount(np.ravel(edges)).max())
    if count > len(edges):
        raise UsageError(
            f"{len(edges)} edges cannot fill {count} mini-blocks. Pass mini_blocks={len(edges)}."
        )
    if count < degree:
        raise UsageError(
            f"A node has {degree} edges, and no two of them may share a mini-block, so {count} "
            f"mini-blocks are too few. Pass mini_blocks={degree} or more."
        )
    blocks = graphs.find_mini_blocks(edges, count, np.random.default_rng(0))
    if blocks is None:
        raise UsageError(
            f"The search found no way to cut the graph into {count} mini-blocks of edges that "
            f"share no node. Pass mini_blocks={count + 1}."
        )
    return blocks
