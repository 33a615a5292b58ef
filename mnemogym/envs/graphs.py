"""A graph for the distance task: reading it, cutting it into mini-blocks, and listing questions."""

from numbers import Integral
from typing import Any

import numpy as np

from mnemogym.envs.pairs import MAX_ITEMS
from mnemogym.errors import UsageError
from mnemogym.interface import Array

Edges = tuple[tuple[int, int], ...]
MAX_EDGES = 1_000
_TRIES = 50  # for each edge, in the search for mini-blocks


def read_edges(graph: Any) -> Edges:
    """Return the edges of a NetworkX graph or an edge list, with nodes numbered from 0.

    Whole numbers keep their order; other labels are numbered as they first appear.
    """
    lonely = []
    if hasattr(graph, "is_directed"):
        if graph.is_directed():
            raise UsageError("The graph is directed. Pass graph.to_undirected().")
        graph, lonely = list(graph.edges()), [node for node, degree in graph.degree if not degree]
    try:
        pairs = [] if isinstance(graph, str) else [(first, second) for first, second in graph]
        labels = list(dict.fromkeys([node for pair in pairs for node in pair] + lonely))
    except (TypeError, ValueError):
        pairs = []
    if not pairs:
        raise UsageError(
            "graph must be a NetworkX graph or a list of edges: [(0, 1), (1, 2), ...]."
        )
    if len(labels) > MAX_ITEMS or len(pairs) > MAX_EDGES:
        raise UsageError(
            f"The graph has {len(labels):,} nodes and {len(pairs):,} edges. "
            f"Use at most {MAX_ITEMS} and {MAX_EDGES:,}."
        )
    if lonely:
        raise UsageError(f"Node {lonely[0]!r} of the graph has no edge. Connect or remove it.")
    for first, second in pairs:
        if first == second:
            raise UsageError(f"The graph joins node {first!r} to itself. Remove that edge.")
    if all(isinstance(label, Integral) for label in labels):
        labels.sort()
    numbered = (sorted((labels.index(first), labels.index(second))) for first, second in pairs)
    return tuple(sorted({(low, high) for low, high in numbered}))


def distances(edges: Edges) -> Array:
    """Return the length of the shortest path between every two nodes."""
    from scipy.sparse.csgraph import shortest_path  # slow to import

    first, second = np.array(edges).T
    adjacent = np.zeros((second.max() + 1,) * 2)
    adjacent[first, second] = 1
    lengths = shortest_path(adjacent, directed=False)
    if np.isinf(lengths).any():
        raise UsageError("The graph is in pieces, so some distances do not exist. Connect them.")
    return lengths.astype(int)


def eligible_questions(lengths: Array) -> list[Array]:
    """Return, for each source that has any, rows of (source, nearer, farther, difference).

    Neither option is the source's neighbour, and their distances from it differ.
    """
    questions = []
    for source, row in enumerate(lengths):
        nearer, farther = np.nonzero((row[:, None] >= 2) & (row[:, None] < row))
        if len(nearer):
            sources, difference = np.full(len(nearer), source), row[farther] - row[nearer]
            questions.append(np.stack([sources, nearer, farther, difference], axis=1))
    if not questions:
        raise UsageError(
            "The graph allows no judgment: options must be two or more edges from the source, at "
            f"different distances, and its longest distance is {lengths.max()}. Use a graph with "
            "two nodes that are at least 3 apart."
        )
    return questions


def find_mini_blocks(edges: Edges, count: int, rng: np.random.Generator) -> Array | None:
    """Return each edge's mini-block, so that edges of one share no node; None if the search fails.

    This is edge colouring, by random search with swaps along two-coloured paths. The sizes of
    the mini-blocks differ by at most 1.
    """
    links: list[dict[int, int]] = [{} for _ in range(max(map(max, edges)) + 1)]  # block: neighbour
    waiting = [edges[index] for index in rng.permutation(len(edges))]
    for _ in range(_TRIES * len(edges)):
        node, other = waiting.pop()
        order = rng.permutation(count).tolist()
        free = [block for block in order if block not in links[node]]
        block = next((block for block in free if block not in links[other]), free[0])
        if block in links[other]:
            spare = next(block for block in order if block not in links[other])
            path = _path(links, other, block, spare)
            if path[-1] != node:
                _swap(links, path, block, spare)
            else:  # an odd cycle: push out the edge that is in the way, and place it anew
                del links[other][block], links[path[1]][block]
                waiting.append((other, path[1]))
        links[node][block], links[other][block] = other, node
        if not waiting:
            _balance(links, count)
            blocks = {(a, b): block for a, link in enumerate(links) for block, b in link.items()}
            return np.array([blocks[edge] for edge in edges])
    return None


def _balance(links: list[dict[int, int]], count: int) -> None:
    """Swapping along a path with an odd number of edges moves one edge to the smaller block."""
    while True:
        ends = np.bincount([block for link in links for block in link], minlength=count)
        large, small = int(ends.argmax()), int(ends.argmin())
        if ends[large] - ends[small] <= 2:
            return
        starts = (node for node, link in enumerate(links) if large in link and small not in link)
        paths = (_path(links, node, large, small) for node in starts)
        _swap(links, next(path for path in paths if len(path) % 2 == 0), large, small)


def _path(links: list[dict[int, int]], start: int, block: int, other: int) -> list[int]:
    """Return the nodes reached by edges of the two blocks in turn. `start` must lack `other`."""
    path = [start]
    while block in links[path[-1]]:
        path.append(links[path[-1]][block])
        block, other = other, block
    return path


def _swap(links: list[dict[int, int]], path: list[int], block: int, other: int) -> None:
    swapped = {block: other, other: block}
    for node in path:
        links[node] = {swapped.get(key, key): value for key, value in links[node].items()}
