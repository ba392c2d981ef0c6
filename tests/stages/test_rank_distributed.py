"""Graphs that take many iterations. The crawl's tests of rank run a short one."""

import networkx
import pytest

from sparkcrawl.spark.session import working_session
from sparkcrawl.stages import centrality, rank
from sparkcrawl.stages.rank import LINKS, NODES, Graph
from sparkcrawl.store.tables import TableReader
from sparkcrawl.store.transaction import Checkpoints
from tests.support.frames import frame
from tests.support.graphs import harmonics, pageranks, power_law

pytestmark = pytest.mark.slow


@pytest.fixture
def checkpoint(spark, log):
    reader = TableReader(working_session(spark), log.files, log.root)
    reader.sizer.expect(100_000, 100_000, 2)  # two buckets, and compiled code
    return Checkpoints(reader, log.files, log.root, "scratch").save


def stored(spark, checkpoint, graph):
    session = working_session(spark)
    nodes = frame(session, NODES, ({"id": node} for node in graph))
    links = frame(session, LINKS, ({"source": a, "target": b} for a, b in graph.edges))
    nodes, links = checkpoint("nodes", nodes, NODES), checkpoint("links", links, LINKS)
    return Graph(nodes, links, len(graph), len(graph.edges))


def test_pagerank_converges_where_rank_circles_for_ever(spark, checkpoint):
    web = power_law(3000, seed=3)
    web.add_edges_from([(0, -1), (-1, -2), (-2, -1)])
    graph = stored(spark, checkpoint, web)

    assert dict(rank.distributed_pagerank(graph, checkpoint).collect()) == pageranks(web, 1e-6)
    assert dict(rank.solve(graph, centrality.pagerank, "it").collect()) == pageranks(web)


def test_hyperball_is_within_a_tenth_for_every_node(spark, checkpoint):
    web = power_law(3000, seed=4)
    assert max(len(networkx.ancestors(web, node)) for node in range(5)) > 2000  # no exact sketch

    found = rank.distributed_harmonic(stored(spark, checkpoint, web), checkpoint)

    assert dict(found.collect()) == harmonics(web, rel=0.1)
