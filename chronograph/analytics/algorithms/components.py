"""Components. Each is named by its least address, so a name depends on nothing but the members."""

import numpy as np
import pyarrow as pa

from chronograph.analytics.algorithms.inputs import Viewed, arrays_of
from chronograph.analytics.algorithms.sparse import Vector, simple
from chronograph.analytics.values import Values
from chronograph.wire.arrays import from_numpy


def weak_components(x: Viewed) -> Values[str]:
    """For each vertex, the least address among those joined to it by edges in either direction."""
    graph = arrays_of(x)
    return named(graph.ids, least_joined(len(graph.ids), graph.source, graph.target), "component")


def strong_components(x: Viewed) -> Values[str]:
    """For each vertex, the least address among those that it both reaches and is reached by."""
    from scipy.sparse.csgraph import connected_components

    graph = arrays_of(x)
    count, component = connected_components(simple(graph, directed=True).matrix(), connection="strong")
    least = np.full(count, len(graph.ids))
    np.minimum.at(least, component, np.arange(len(graph.ids)))
    return named(graph.ids, least[component], "component")


def named(ids: pa.Array, vertices: Vector, name: str) -> Values[str]:
    """Each vertex's value is the address of another."""
    return Values.from_arrays(ids, ids.take(from_numpy(vertices)), name)


def least_joined(size: int, source: Vector, target: Vector) -> Vector:
    """The least vertex in each vertex's weak component."""
    root = np.arange(size, dtype=np.int32)
    # A sample of the edges joins most of a giant component, which leaves little for the rest to do.
    stride = len(source) // (size + 1)
    if stride > 2:
        root = _join(root, source[::stride], target[::stride])
    return _join(root, source, target)


def _join(root: Vector, source: Vector, target: Vector) -> Vector:
    """Hang each tree under its least neighbour and flatten it. Two rounds at least halve the trees of a component."""
    while True:
        source, target = root.take(source), root.take(target)
        apart = np.flatnonzero(source != target)
        if not len(apart):
            return root
        source, target = source[apart], target[apart]
        np.minimum.at(root, np.maximum(source, target), np.minimum(source, target))
        while not np.array_equal(root, above := root.take(root)):
            root = above
