"""The rank stage stores hosts' PageRank and harmonic centrality, and pages' PageRank.

The entry point, `rank`, builds the link graph, with each node named by a 64-bit hash. A graph that
fits in one task is solved there by `stages/centrality.py`, and a larger one by iterated joins.
"""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, replace
from typing import Final

import numpy as np
import pyarrow as pa
from pyspark.sql import DataFrame
from pyspark.sql import functions as F

from sparkcrawl.config import Rank
from sparkcrawl.results import RankedHost, RankSummary
from sparkcrawl.spark.optimizer import hashed, parameter
from sparkcrawl.spark.sizing import within_overhead
from sparkcrawl.spark.sql import URL_KEY, assign, number
from sparkcrawl.stages import centrality
from sparkcrawl.stages.centrality import DAMPING, LOG_REGISTERS, MAX_DISTANCE, EdgeList, NodeValues
from sparkcrawl.stages.context import CrawlContext, logger
from sparkcrawl.stages.crawldb import pages_stored
from sparkcrawl.store import schema
from sparkcrawl.store.transaction import Transaction
from sparkcrawl.web.extract.records import NOFOLLOW

# A checkpoint stores rows under a name, in buckets by their first column, and reads them back with
# a fresh query plan. The rows that had that name before can no longer be read.
Checkpoint = Callable[[str, DataFrame, pa.Schema], DataFrame]

NODES: Final = schema.columns(id=schema.LONG)
LINKS: Final = schema.columns(target=schema.LONG, source=schema.LONG)


@dataclass(frozen=True)
class Graph:
    """A graph has nodes and links. Every link joins two different nodes, and comes once."""

    nodes: DataFrame
    links: DataFrame
    node_count: int
    link_count: int


def host_graph(hostdb: DataFrame, pages: DataFrame, checkpoint: Checkpoint) -> Graph:
    nodes = _nodes(hostdb, "host", checkpoint)
    return _graph(nodes, _links(nodes, pages, "host", "host").distinct(), checkpoint)


def page_graph(crawldb: DataFrame, pages: DataFrame, checkpoint: Checkpoint) -> Graph:
    nodes = _nodes(crawldb, "url", checkpoint)
    return _graph(nodes, _links(nodes, pages, "url", "target"), checkpoint)


def with_ranks(rows: DataFrame, primary_key: list[str], *ranks: DataFrame) -> DataFrame:
    """Sets columns from frames of `id` and a value. The primary key's last column names the node.

    Only the primary keys are shuffled by id, so the table's own rows stay in their buckets.
    """
    ranked = rows.selectExpr(*primary_key, f"xxhash64({primary_key[-1]}) id")
    for values in ranks:
        ranked = ranked.join(hashed(values), "id")
    values = ranked.drop("id")
    replaced = (name for name in values.columns if name not in primary_key)
    return rows.drop(*replaced).join(hashed(values), primary_key, how="left")


def _nodes(table: DataFrame, name: str, checkpoint: Checkpoint) -> DataFrame:
    return checkpoint("nodes", table.selectExpr(f"xxhash64({name}) id").distinct(), NODES)


def _links(nodes: DataFrame, pages: DataFrame, source: str, target: str) -> DataFrame:
    """Returns the links that start at a node. A page's links are shuffled together, as one row."""
    followed = f"filter(outlinks, link -> NOT link.rejected <=> '{NOFOLLOW}')"
    targets = f"array_distinct(transform({followed}.{target}, it -> xxhash64(it))) targets"
    lists = _among(nodes, pages.selectExpr(f"xxhash64({source}) source", targets), "source")
    return lists.selectExpr("source", "explode(targets) target").where("source != target")


def _graph(nodes: DataFrame, links: DataFrame, checkpoint: Checkpoint) -> Graph:
    links = checkpoint("links", _among(nodes, links, "target"), LINKS)
    return Graph(nodes, links, nodes.count(), links.count())


def _among(nodes: DataFrame, rows: DataFrame, end: str) -> DataFrame:
    return rows.join(hashed(nodes.withColumnRenamed("id", end)), end, how="left_semi")


# Solving in one executor task, which spares a Spark job for each iteration.

_ROWS_PER_BATCH: Final = 65_536


def solve(graph: Graph, measure: Callable[[EdgeList], NodeValues], column: str) -> DataFrame:
    """Returns each node's `id`, and its value of a measure."""

    def task(batches: Iterable[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
        edges = _numbered(batches)
        if edges.nodes:
            values = pa.table({"id": edges.ids, column: measure(edges)})
            yield from values.to_batches(_ROWS_PER_BATCH)

    loops = graph.nodes.selectExpr("id", "id")  # each node is sent as a link to itself
    rows = graph.links.select("source", "target").union(loops)
    return rows.coalesce(1).mapInArrow(task, f"id bigint, {column} double")


def _numbered(batches: Iterable[pa.RecordBatch]) -> EdgeList:
    """Returns the graph with its nodes numbered from 0. A link to itself stands for a node.

    Nodes keep their order, so those of one bucket lie together in memory.
    """
    import pandas

    nodes, links = [np.empty(0, np.int64)], []
    for batch in batches:
        ends = np.stack([column.to_numpy() for column in batch.columns])
        is_node = ends[0] == ends[1]
        nodes.append(ends[0, is_node])
        links.append(ends[:, ~is_node])
    ids = np.concatenate(nodes)
    index = pandas.Index(ids)
    places = np.empty((2, sum(ends.shape[1] for ends in links)), np.int32)
    last = places.shape[1]
    while links:  # each batch is freed as soon as it is numbered
        ends = links.pop()
        first = last - ends.shape[1]
        places[:, first:last] = index.get_indexer(ends.ravel()).reshape(ends.shape)
        last = first
    return EdgeList(ids, places[0], places[1])


# Solving by iterated joins, for a graph of any size. The links stay in their buckets, and the
# driver receives one value for each checkpoint.

_TOLERANCE: Final = 1e-6  # of the summed error
_STEPS_PER_CHECKPOINT: Final = 5

_BY_SOURCE: Final = schema.columns(source=schema.LONG, target=schema.LONG)
_SHARES: Final = schema.extended(_BY_SOURCE, share=schema.DOUBLE)
_INFLOW: Final = schema.columns(id=schema.LONG, inflow=schema.DOUBLE)
_BALLS: Final = schema.columns(
    id=schema.LONG, ball=schema.BYTES, size=schema.LONG, grew=schema.BOOL, harmonic=schema.DOUBLE
)


def distributed_pagerank(graph: Graph, checkpoint: Checkpoint) -> DataFrame:
    """Returns each node's `id` and `pagerank`.

    A node with no links out shares its rank evenly, as the random jump does, so it only scales the
    result. It is enough to iterate `rank = 1 + inflow`, and to divide by the sum at the end. Ranks
    only grow, so the growth of that sum bounds the error.
    """
    share = f"{number(DAMPING)} / count(*) OVER (PARTITION BY source)"
    links = checkpoint("shares", assign(graph.links, share=share), _SHARES)
    inflow = graph.nodes.selectExpr("id", "0D inflow")
    total, growth = float(graph.node_count), float("inf")
    while growth > _TOLERANCE * total:
        for _ in range(_STEPS_PER_CHECKPOINT):
            inflow = _flow_on(links, inflow)
        inflow = checkpoint("inflow", inflow, _INFLOW)
        ((received,),) = inflow.selectExpr("nvl(sum(inflow), 0)").collect()
        growth, total = graph.node_count + received - total, graph.node_count + received
    ranks = graph.nodes.join(hashed(inflow), "id", how="left")
    return ranks.selectExpr("id", f"(1 + nvl(inflow, 0)) / {number(total)} pagerank")


def distributed_harmonic(graph: Graph, checkpoint: Checkpoint) -> DataFrame:
    """Returns each node's `id` and `harmonic`, estimated as in `centrality.estimated_harmonic`."""
    links = checkpoint("by-source", graph.links, _BY_SOURCE)
    alone = graph.nodes.groupBy("id").agg(F.expr(f"hll_sketch_agg(id, {LOG_REGISTERS}) ball"))
    balls = assign(alone, size="1L", grew="true", harmonic="0D")
    for distance in range(1, MAX_DISTANCE + 1):
        balls = checkpoint("balls", _widened(balls, links, distance), _BALLS)
        if balls.where("grew").isEmpty():
            break
    return balls.select("id", "harmonic")


def _flow_on(links: DataFrame, inflow: DataFrame) -> DataFrame:
    sent = links.join(hashed(inflow.withColumnRenamed("id", "source")), "source", how="left")
    by_target = sent.groupBy(F.col("target").alias("id"))
    return by_target.agg(F.expr("sum(share * (1 + nvl(inflow, 0))) inflow"))


def _widened(balls: DataFrame, links: DataFrame, distance: int) -> DataFrame:
    """Returns the balls one link wider. Sketches are large, so these joins sort, and can spill."""
    sent = links.join(balls.where("grew").selectExpr("id source", "ball"), "source")
    arrived = sent.groupBy(F.col("target").alias("id")).agg(F.expr("hll_union_agg(ball) arrived"))
    rows = balls.join(arrived, "id", how="left")
    rows = assign(rows, ball="if(arrived IS NULL, ball, hll_union(ball, arrived))")
    rows = assign(rows, added="greatest(hll_sketch_estimate(ball) - size, 0)")
    return assign(
        rows,
        size="size + added",
        grew="added > 0",
        harmonic=f"harmonic + added / {parameter(str(distance), 'id')}",
    )


# Choosing the solver that suits a graph's size.


def pagerank_of(graph: Graph, settings: Rank, checkpoint: Checkpoint) -> DataFrame:
    if _fits(graph, settings, node_bytes=80, link_bytes=16):
        return solve(graph, centrality.pagerank, "pagerank")
    return distributed_pagerank(graph, checkpoint)


def harmonic_of(graph: Graph, settings: Rank, checkpoint: Checkpoint) -> DataFrame:
    if is_harmonic_exact(graph, settings):
        return solve(graph, centrality.exact_harmonic, "harmonic")
    if _fits(graph, settings, node_bytes=2300, link_bytes=48):
        return solve(graph, centrality.estimated_harmonic, "harmonic")
    return distributed_harmonic(graph, checkpoint)


def is_harmonic_exact(graph: Graph, settings: Rank) -> bool:
    is_small = graph.node_count + graph.link_count <= settings.max_exact
    return is_small and _fits(graph, settings, node_bytes=300, link_bytes=128)


def _fits(graph: Graph, settings: Rank, node_bytes: int, link_bytes: int) -> bool:
    return graph.node_count * node_bytes + graph.link_count * link_bytes <= settings.task_bytes


# The stage.

_LINKS_PER_PAGE: Final = 10  # a guess, to size the tasks
_SHOWN: Final = 10


def rank(context: CrawlContext, pages: bool) -> RankSummary:
    """Ranks the hosts, and with `pages` the pages too, and commits the ranks."""
    settings = context.config.rank
    settings = replace(settings, task_bytes=within_overhead(context.spark, settings.task_bytes))
    with context.transaction() as txn:
        checkpoint = txn.checkpoints().save
        hosts = _rank_hosts(txn, settings, checkpoint)
        summary: RankSummary = {
            "hosts": hosts.node_count,
            "host_links": hosts.link_count,
            "harmonic": "exact" if is_harmonic_exact(hosts, settings) else "estimated",
            "top_hosts": _top_hosts(txn.read("hostdb")),
        }
        if pages:
            urls = _rank_pages(txn, settings, checkpoint)
            summary["pages"], summary["page_links"] = urls.node_count, urls.link_count
        return context.commit(txn, "rank", summary)


def _rank_hosts(txn: Transaction, settings: Rank, checkpoint: Checkpoint) -> Graph:
    logger.info("rank hosts")
    graph = _read_graph(txn, host_graph, "hostdb", checkpoint)
    pagerank = pagerank_of(graph, settings, checkpoint)
    harmonic = harmonic_of(graph, settings, checkpoint)
    _overwrite(txn, "hostdb", with_ranks(txn.read("hostdb"), ["host"], pagerank, harmonic))
    return graph


def _rank_pages(txn: Transaction, settings: Rank, checkpoint: Checkpoint) -> Graph:
    logger.info("rank pages")
    graph = _read_graph(txn, page_graph, "crawldb", checkpoint)
    pagerank = pagerank_of(graph, settings, checkpoint)
    _overwrite(txn, "crawldb", with_ranks(txn.read("crawldb"), URL_KEY, pagerank))
    return graph


def _overwrite(txn: Transaction, name: str, rows: DataFrame) -> None:
    """Makes these rows the whole of a table."""
    txn.swap(name, old=txn.state.table(name).parts)
    txn.upsert(name, rows)


def _read_graph(
    txn: Transaction,
    build: Callable[[DataFrame, DataFrame, Checkpoint], Graph],
    nodes: str,
    checkpoint: Checkpoint,
) -> Graph:
    tables = txn.read(nodes), txn.read("pages")
    # This follows the reads, since links do not need the tiny batches that pages' text does.
    txn.expect(txn.state.total("urls") + _LINKS_PER_PAGE * pages_stored(txn.state))
    return build(*tables, checkpoint)


def _top_hosts(hostdb: DataFrame) -> list[RankedHost]:
    best = hostdb.where("NOT removed").orderBy(F.desc("harmonic"), F.desc("pagerank"), "host")
    rows = best.select("host", "harmonic", "pagerank").take(_SHOWN)
    return [{"host": row.host, "harmonic": row.harmonic, "pagerank": row.pagerank} for row in rows]
