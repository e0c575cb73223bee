"""Distances from one vertex."""

from typing import Any

import numpy as np

from chronograph.analytics.algorithms.inputs import Viewed, arrays_of, number_of
from chronograph.analytics.algorithms.sparse import simple
from chronograph.analytics.values import Values
from chronograph.history.topology import Arrays
from chronograph.wire.arrays import from_numpy


def bfs(x: Viewed, source: str, *, directed: bool = True) -> Values[int]:
    """The fewest edges from `source` to each vertex that it reaches."""
    return _distances(arrays_of(x), source, directed, np.int64, "hops")


def shortest_paths(x: Viewed, source: str, weight: str | None = None, *, directed: bool = True) -> Values[float]:
    """The least total weight from `source` to each vertex that it reaches. `weight` is an edge property or "count"."""
    return _distances(arrays_of(x, weight), source, directed, np.float64, "distance")


def _distances(graph: Arrays, source: str, directed: bool, dtype: type, name: str) -> Values[Any]:
    from scipy.sparse.csgraph import dijkstra

    origin = number_of(graph.ids, source)
    distance = dijkstra(simple(graph, directed=directed).matrix(), indices=origin)
    reached = np.flatnonzero(np.isfinite(distance))
    return Values.from_arrays(graph.ids.take(from_numpy(reached)), distance[reached].astype(dtype), name)
