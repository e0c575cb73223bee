"""Triangles and clustering.

Vertices are renumbered by rising degree, and each edge points upward. No vertex then has more than √(2m) edges leaving
it, however great a hub it is. A triangle is found once, as a wedge: two edges that leave its lowest vertex, for a
middle and a top one, and that a third edge closes.
"""

from contextlib import closing

import numpy as np

from chronograph.analytics.algorithms.inputs import Viewed, arrays_of
from chronograph.analytics.algorithms.sparse import Vector, offsets, pack, run_starts, spans, unpack
from chronograph.analytics.values import Values
from chronograph.history.progress import Bar
from chronograph.history.topology import Arrays

_WEDGES_AT_ONCE = 1 << 15
_TABLE_BYTES = 1 << 23
_TABLE_ROWS_MIN = 64


def triangles(x: Viewed) -> Values[int]:
    """How many triangles of the simple undirected graph each vertex is in. The graph has a third of their sum."""
    graph = arrays_of(x)
    upward = _Upward(graph, directed=False)
    return Values.from_arrays(graph.ids, upward.opposite()[upward.rank], "triangles")


def clustering(x: Viewed, *, directed: bool = True) -> Values[float]:
    """The share of the possible edges among each vertex's neighbours, in and out, that exist."""
    graph = arrays_of(x)
    upward = _Upward(graph, directed)
    degree = np.bincount(np.concatenate([upward.low, upward.high]), minlength=len(graph.ids))
    possible = np.maximum(degree * (degree - 1) // (1 if directed else 2), 1)
    return Values.from_arrays(graph.ids, (upward.opposite() / possible)[upward.rank], "clustering")


class _Upward:
    """The graph's joined pairs, sorted, as the ranks `low` and `high`. With `directed`, a pair has 1 or 2 `ways`."""

    def __init__(self, graph: Arrays, directed: bool) -> None:
        self._size = size = len(graph.ids)
        degree = np.bincount(graph.source, minlength=size) + np.bincount(graph.target, minlength=size)
        self.rank = np.empty(size, np.int32)
        self.rank[unpack(np.sort(pack(degree, np.arange(size))))[1]] = np.arange(size)
        source, target = self.rank.take(graph.source), self.rank.take(graph.target)
        keys = pack(np.minimum(source, target), np.maximum(source, target)) << 1
        if directed:
            keys |= source > target
        keys = keys[source != target]
        keys.sort()
        keys = keys[run_starts(keys)] >> 1
        self._ways = None
        if directed:
            starts = run_starts(keys)
            keys, self._ways = keys[starts], np.diff(starts, append=len(keys)).astype(np.uint8)
        self.low, self.high = (half.astype(np.int32) for half in unpack(keys))
        self._start = offsets(np.bincount(self.low, minlength=size))

    def opposite(self) -> Vector:
        """For each rank, the number of edges among its neighbours."""
        size, start, low, high = self._size, self._start, self.low, self.high
        # A wedge is a `first` edge, to its middle, and any `later` edge of the same row.
        later = start[1:].take(low) - np.arange(1, len(low) + 1)
        first = np.flatnonzero(later)
        middle, first = unpack(np.sort(pack(high.take(first), first)))
        later, found = later.take(first), np.zeros(size, np.int64)
        wedges = offsets(later)
        table, begin = np.zeros(max(_TABLE_BYTES, _TABLE_ROWS_MIN * size), np.uint8), 0
        with closing(Bar("Triangles", int(wedges[-1]))) as bar:
            while begin < len(first):
                fitting = middle.searchsorted(middle[begin] + len(table) // (size - middle[begin]))
                end = min(int(fitting), int(wedges.searchsorted(wedges[begin] + _WEDGES_AT_ONCE)))
                self._close(first[begin:end], middle[begin:end], later[begin:end], table, found)
                begin = end
                bar.show(int(wedges[begin]))
        return found

    def _close(self, first: Vector, middle: Vector, later: Vector, table: Vector, found: Vector) -> None:
        """Add the triangles among these wedges to `found`. `table` lends a dense row of edges to each middle."""
        low, high, ways, base = self.low, self.high, self._ways, middle[0]
        width, edges = self._size - base, slice(self._start[base], self._start[middle[-1] + 1])
        cells = (low[edges] - base) * width - base + high[edges]
        table[cells] = 1 if ways is None else ways[edges]
        second = spans(first + 1, later)
        top = high.take(second)
        third = table.take(np.repeat((middle - base) * width - base, later) + top)
        table[cells] = 0

        groups, closed = offsets(later)[:-1], np.flatnonzero(third != 0)
        at_low = at_middle = np.add.reduceat(third, groups, dtype=np.int64)
        at_top: Vector | int = 1
        if ways is not None:
            at_middle = np.add.reduceat((third != 0) * ways.take(second), groups, dtype=np.int64)
            at_top = np.repeat(ways.take(first), later).take(closed).astype(np.int64)
        np.add.at(found, low.take(first), at_low)
        np.add.at(found, middle, at_middle)
        np.add.at(found, top.take(closed), at_top)
