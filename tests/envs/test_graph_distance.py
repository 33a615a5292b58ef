import json
from dataclasses import asdict

import gymnasium as gym
import networkx as nx
import numpy as np
import pandas as pd
import pytest

from mnemogym.envs.graph_distance import GraphDistance
from mnemogym.errors import UsageError


def drawn(seed=0, **options):
    """Return the study and the test, and the graph of objects that the study shows."""
    table = pd.DataFrame(GraphDistance(**options).draw(np.random.default_rng(seed)))
    study, test = table[table.phase == "study"], table[table.phase == "test"]
    return study, test, nx.from_pandas_edgelist(study, "item", "partner")


def assert_judgments_follow_shortest_paths(test, graph):
    length = dict(nx.all_pairs_shortest_path_length(graph))
    for row in test.itertuples():
        near, far = (
            length[row.item][row.partner],
            length[row.item][row.left + row.right - row.partner],
        )
        assert near >= 2
        assert far - near == row.difference > 0


def mini_block_sizes(study, repetitions):
    """Cut where every edge begun so far has had all its showings, and check each part."""
    sizes, begun, shown = [], set(), 0
    for edge in map(frozenset, zip(study["item"], study.partner, strict=True)):
        begun, shown = begun | {edge}, shown + 1
        if shown == len(begun) * repetitions:
            assert len(frozenset.union(*begun)) == 2 * len(begun)
            sizes, begun, shown = [*sizes, len(begun)], set(), 0
    return sizes


def test_the_graph_and_its_judgments_are_the_papers():
    study, test, graph = drawn(shuffle_roles=False)
    assert [graph.degree[node] for node in range(12)] == [1, 3, 1, 4, 4, 2, 3, 3, 2, 4, 3, 2]
    assert len(study) == 704
    assert test.groupby("item").size().tolist() == [17] * 12
    assert test.groupby("difference").size().tolist() == [134, 44, 26]
    easiest = test[(test["item"] == 0) & (test.difference == 3)]
    assert set(zip(easiest.left, easiest.right, strict=True)) == {
        (3, 10),
        (3, 11),
        (4, 10),
        (4, 11),
    }


@pytest.mark.parametrize("lists", ["fixed", "fresh"])
@pytest.mark.parametrize("seed", range(4))
def test_blocked_study_has_four_mini_blocks_that_share_no_object(seed, lists):
    study, test, graph = drawn(seed, lists=lists)
    assert mini_block_sizes(study, 44) == [4] * 4
    assert_judgments_follow_shortest_paths(test, graph)


def test_the_conditions_differ_in_the_order_of_study_alone():
    (_, test, graph), (study, same_test, same_graph) = drawn(), drawn(condition="interleaved")
    assert test.equals(same_test) and nx.utils.graphs_equal(graph, same_graph)
    assert len(nx.from_pandas_edgelist(study[:176], "item", "partner").edges) == 16
    assert not nx.utils.graphs_equal(graph, drawn(seed=1)[2])


@pytest.mark.parametrize("seed", range(15))
def test_any_graph_is_cut_evenly_given_one_more_mini_block_than_its_largest_degree(seed):
    given = nx.connected_watts_strogatz_graph(20 + seed, 4, 0.3, seed=seed)
    count = max(dict(given.degree).values()) + 1
    study, test, graph = drawn(seed, graph=given, mini_blocks=count, judgments=3, lists="fresh")
    sizes = mini_block_sizes(study, 44)
    assert len(sizes) == count and max(sizes) - min(sizes) <= 1
    assert nx.could_be_isomorphic(given, graph)
    assert_judgments_follow_shortest_paths(test, graph)


def test_a_graph_may_have_named_nodes_and_survives_json_and_the_command_line():
    paradigm = gym.make(
        "Sparsity-GraphDistance-v0", graph=nx.path_graph("abcde")
    ).unwrapped.paradigm
    assert paradigm.task().shape("stimulus") == (5,)
    assert GraphDistance(**json.loads(json.dumps(asdict(paradigm)))) == paradigm
    assert GraphDistance(graph="[(0, 1), (2, 1), (2, 3), (3, 4), (1, 0)]") == paradigm


@pytest.mark.parametrize(
    ("options", "reason"),
    [
        ({"graph": nx.complete_graph(4)}, "no judgment"),
        ({"graph": [(0, 1), (2, 3)]}, "in pieces"),
        ({"graph": nx.path_graph(6, nx.DiGraph)}, "directed"),
        ({"graph": [(0, 0), (0, 1)]}, "to itself"),
        ({"graph": nx.Graph({0: [1], 2: []})}, "no edge"),
        ({"graph": "ring"}, "list of edges"),
        ({"graph": [(0, 1, 2)]}, "list of edges"),
        ({"graph": nx.path_graph(101)}, "at most 100"),
        ({"graph": nx.path_graph(4)}, "mini_blocks=3"),
        ({"graph": nx.lollipop_graph(6, 3)}, "mini_blocks=6"),
        ({"graph": nx.cycle_graph(7), "mini_blocks": 2}, "mini_blocks=3"),
        ({"graph": nx.cycle_graph(100), "repetitions": 10_000}, "limit"),
    ],
)
def test_a_graph_that_cannot_serve_is_refused_with_the_reason(options, reason):
    with pytest.raises(UsageError, match=reason):
        GraphDistance(**options).check_playable()
