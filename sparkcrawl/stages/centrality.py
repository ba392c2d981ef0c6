"""Computes PageRank and harmonic centrality with numpy, for a graph that fits in one task."""

import math
from dataclasses import dataclass
from functools import cached_property
from typing import Final

import numpy as np
from numpy.typing import NDArray

DAMPING: Final = 0.85

Nodes = NDArray[np.int32]
NodeValues = NDArray[np.float64]
Bits = NDArray[np.uint64]

_TOLERANCE: Final = 1e-10  # of the summed change in one iteration
_LINKS_AT_ONCE: Final = 1 << 16  # the temporary arrays stay in the CPU's cache
_SEARCHES_AT_ONCE: Final = 512
_BITS_IN_BYTE: Final = np.array([byte.bit_count() for byte in range(256)], np.uint8)


@dataclass(frozen=True)
class EdgeList:
    """An edge list is a graph whose nodes are numbered from 0. No link comes twice."""

    ids: NDArray[np.int64]  # of each node
    sources: Nodes
    targets: Nodes

    @property
    def nodes(self) -> int:
        return len(self.ids)

    @cached_property
    def out_degrees(self) -> NDArray[np.int64]:
        degrees = np.zeros(self.nodes, np.int64)
        np.add.at(degrees, self.sources, 1)  # `bincount` would copy all links, at twice the size
        return degrees


def pagerank(graph: EdgeList) -> NodeValues:
    """Returns PageRank, by power iteration. A node with no links out shares its rank with all."""
    shares = DAMPING / np.maximum(graph.out_degrees, 1)
    ranks = np.full(graph.nodes, 1 / graph.nodes)
    while True:
        received = _sum_over_links(graph, ranks * shares)
        previous, ranks = ranks, received + (1 - received.sum()) / graph.nodes
        if np.abs(ranks - previous).sum() < _TOLERANCE:
            return np.asarray(ranks)


def exact_harmonic(graph: EdgeList) -> NodeValues:
    """Returns each node's sum of 1/distance from every other, by breadth-first searches."""
    neighbours = _Neighbours(graph)
    starts = np.flatnonzero(graph.out_degrees).astype(np.int32)
    sums = np.zeros(graph.nodes)
    for first in range(0, len(starts), _SEARCHES_AT_ONCE):
        _search(neighbours, starts[first : first + _SEARCHES_AT_ONCE], sums)
    return sums


def _sum_over_links(graph: EdgeList, sent: NodeValues) -> NodeValues:
    received = np.zeros(graph.nodes)
    for first in range(0, len(graph.sources), _LINKS_AT_ONCE):
        some = slice(first, first + _LINKS_AT_ONCE)
        np.add.at(received, graph.targets[some], sent.take(graph.sources[some]))
    return received


class _Neighbours:
    """Stores each node's links out, in compressed sparse rows."""

    def __init__(self, graph: EdgeList) -> None:
        self._degrees = graph.out_degrees
        self._ends = np.cumsum(self._degrees)
        self._targets = graph.targets[np.argsort(graph.sources)]

    def spread(self, nodes: Nodes, bits: Bits) -> tuple[Nodes, Bits]:
        """Returns the nodes that these link to, each with the union of the bits that reach it."""
        degrees = self._degrees[nodes]
        senders = np.repeat(np.arange(len(nodes)), degrees)
        offsets = self._ends[nodes] - np.cumsum(degrees)
        targets = self._targets[np.arange(len(senders)) + offsets[senders]]
        order = np.argsort(targets)
        targets = targets[order]
        firsts = np.flatnonzero(np.diff(targets, prepend=-1))
        return targets[firsts], np.bitwise_or.reduceat(bits.take(senders[order], axis=0), firsts)


def _search(neighbours: _Neighbours, starts: Nodes, sums: NodeValues) -> None:
    """Adds 1/distance from each start to `sums`. The searches run together, with one bit each."""
    one_each = np.eye(len(starts), _SEARCHES_AT_ONCE, dtype=bool)
    frontier, bits = starts, np.packbits(one_each, axis=1).view(np.uint64)
    seen = np.zeros((len(sums), bits.shape[1]), np.uint64)
    distance = 0
    while len(frontier):
        distance += 1
        seen[frontier] |= bits
        frontier, bits = neighbours.spread(frontier, bits)
        bits &= ~seen[frontier]
        reached = bits.any(axis=1)
        frontier, bits = frontier[reached], bits[reached]
        sums[frontier] += _BITS_IN_BYTE.take(bits.view(np.uint8)).sum(axis=1) / distance


# HyperBall (Boldi and Vigna) estimates harmonic centrality. A node's ball is a HyperLogLog sketch
# of the nodes that reach it within the distance so far.

MAX_DISTANCE: Final = 100
LOG_REGISTERS: Final = 10  # a sketch has 1 kB, and a standard error of 3%

Balls = NDArray[np.uint8]

_REGISTERS: Final = 1 << LOG_REGISTERS
_BALLS_AT_ONCE: Final = 512  # bounds the temporary arrays
_WEIGHTS: Final = np.append(0, 0.5 ** np.arange(1, 64))  # of a register, by its value


def estimated_harmonic(graph: EdgeList) -> NodeValues:
    """Returns each node's harmonic centrality, as HyperBall estimates it."""
    by_target = np.argsort(graph.targets)
    sources, targets = graph.sources[by_target], graph.targets[by_target]
    balls = _alone(graph.ids)
    sizes, sums, grew = _sizes(balls), np.zeros(graph.nodes), np.ones(graph.nodes, bool)
    for distance in range(1, MAX_DISTANCE + 1):
        if not (brings_news := grew[sources]).any():
            break
        nodes, widened = _widened(balls, sources[brings_news], targets[brings_news])
        added = np.zeros(graph.nodes)
        added[nodes] = _sizes(widened) - sizes[nodes]
        balls[nodes], grew = widened, added > 0
        sizes += added
        sums += added / distance
        del widened  # before the next is made
    return sums


def _alone(ids: NDArray[np.int64]) -> Balls:
    """Returns, for each node, a ball that contains only that node."""
    from pandas.util import hash_array

    rest, register = np.divmod(hash_array(ids), np.uint64(_REGISTERS))
    _, bit_length = np.frexp(rest.astype(np.float64))
    balls = np.zeros((len(ids), _REGISTERS), np.uint8)
    balls[np.arange(len(ids)), register] = np.maximum(65 - LOG_REGISTERS - bit_length, 1)
    return balls


def _widened(balls: Balls, sources: Nodes, targets: Nodes) -> tuple[Nodes, Balls]:
    """Returns the links' targets, and their balls one link wider. `targets` must be sorted."""
    firsts = np.flatnonzero(np.diff(targets, prepend=-1))
    nodes = targets[firsts]
    widened = balls[nodes]
    for ball, senders in zip(widened, np.split(sources, firsts[1:]), strict=True):
        for first in range(0, len(senders), _BALLS_AT_ONCE):
            arrived = balls.take(senders[first : first + _BALLS_AT_ONCE], axis=0)
            np.maximum(ball, arrived.max(axis=0), out=ball)
    return nodes, widened


def _sizes(balls: Balls) -> NodeValues:
    """Returns the size of each ball by Ertl's estimator, which needs no table of biases."""
    pieces = np.split(balls, range(_BALLS_AT_ONCE, len(balls), _BALLS_AT_ONCE))
    filled = np.concatenate([_WEIGHTS.take(piece).sum(axis=1) for piece in pieces])
    empty = np.concatenate([(piece == 0).mean(axis=1) for piece in pieces])
    sigma = empty + sum(empty ** (2**k) * 2 ** (k - 1) for k in range(1, LOG_REGISTERS + 7))
    return np.asarray(_REGISTERS**2 / (2 * math.log(2)) / (_REGISTERS * sigma + filled))
