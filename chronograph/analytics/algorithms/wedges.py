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

_WEDGES = 1 << 16
_TABLE_BYTES = 1 << 23
_ROWS_MIN = 64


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
        self.low, self.high = unpack(keys)
        self._start = offsets(np.bincount(self.low, minlength=size))

    def opposite(self) -> Vector:
        """For each rank, the number of edges among its neighbours."""
        size, start, low, high, ways = self._size, self._start, self.low, self.high, self._ways
        # A wedge is a `first` edge, to its middle, and any later edge of the same row.
        later = start[1:].take(low) - np.arange(1, len(low) + 1)
        first = np.flatnonzero(later)
        middle, first = unpack(np.sort(pack(high[first], first)))
        later, found = later[first], np.zeros(size, np.int64)
        wedges = offsets(later)
        # Closing edges are looked up in a table that holds a row for each of a few middles at a time.
        table, begin = np.zeros(max(_TABLE_BYTES, _ROWS_MIN * size), np.uint8), 0
        with closing(Bar("Triangles", int(wedges[-1]))) as bar:
            while begin < len(first):
                base = int(middle[begin])
                width = size - base
                end = min(middle.searchsorted(base + len(table) // width), wedges.searchsorted(wedges[begin] + _WEDGES))
                part = slice(begin, min(int(end), len(first)))
                rows = slice(start[base], start[middle[part.stop - 1] + 1])
                cells = (low[rows] - base) * width - base + high[rows]
                table[cells] = 1 if ways is None else ways[rows]
                second = spans(first[part] + 1, later[part])
                top = high.take(second)
                third = table.take(np.repeat((middle[part] - base) * width - base, later[part]) + top)
                table[cells] = 0

                groups = wedges[part] - wedges[begin]
                at_low = at_middle = np.add.reduceat(third, groups, dtype=np.int64)
                at_top = closed = third != 0
                if ways is not None:
                    at_middle = np.add.reduceat(closed * ways.take(second), groups, dtype=np.int64)
                    at_top = closed * np.repeat(ways[first[part]], later[part])
                np.add.at(found, low[first[part]], at_low)
                np.add.at(found, middle[part], at_middle)
                np.add.at(found, top, at_top.astype(np.int64))
                begin = part.stop
                bar.show(int(wedges[begin]))
        return found
