import networkx
import numpy as np
import pytest

from sparkcrawl.stages import centrality
from tests.support.graphs import harmonics, pageranks, power_law

GRAPHS = {
    "one node": networkx.empty_graph(1, networkx.DiGraph),
    "no links": networkx.empty_graph(3, networkx.DiGraph),
    "a chain": networkx.path_graph(150, networkx.DiGraph),
    "a star, whose rank oscillates": networkx.star_graph(20).to_directed(),
    "dense": networkx.gnp_random_graph(60, 0.3, seed=1, directed=True),
    "more starts than one search takes": power_law(900, seed=2),
}


def edge_list(graph):
    links = np.random.default_rng(0).permutation(np.array(graph.edges, np.int32).reshape(-1, 2))
    return centrality.EdgeList(np.arange(len(graph)), *links.T)


@pytest.mark.parametrize("name", GRAPHS)
def test_both_measures_match_networkx(name, monkeypatch):
    monkeypatch.setattr(centrality, "_LINKS_AT_ONCE", 500)
    graph = GRAPHS[name]

    assert dict(enumerate(centrality.pagerank(edge_list(graph)))) == pageranks(graph)
    assert dict(enumerate(centrality.exact_harmonic(edge_list(graph)))) == harmonics(graph)


@pytest.mark.parametrize("name", GRAPHS)
def test_hyperball_is_near_networkx(name, monkeypatch):
    monkeypatch.setattr(centrality, "_BALLS_AT_ONCE", 7)
    graph = GRAPHS[name]
    found = centrality.estimated_harmonic(edge_list(graph))
    # Two nodes that share a register count as one, which can cost a small ball a whole neighbour.
    assert dict(enumerate(found)) == harmonics(graph, rel=0.1, abs=1.01)


def test_hyperball_is_near_the_exact_values_where_all_registers_fill():
    edges = edge_list(networkx.gnm_random_graph(8000, 40_000, seed=1, directed=True))
    errors = centrality.estimated_harmonic(edges) / np.maximum(centrality.exact_harmonic(edges), 1)
    assert np.percentile(errors, [2, 100]) == pytest.approx([1, 1], abs=0.1)
