"""Edges as sorted rows, and the few array idioms that the algorithms share."""

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from chronograph.history.topology import Arrays

Vector = NDArray[Any]


def pack(high: Vector, low: Vector) -> Vector:
    """Two numbers below 2**31 as one that sorts as the pair does. numpy sorts numbers far faster than indices."""
    keys = np.left_shift(high, 32, dtype=np.int64)
    keys |= low
    return keys


def unpack(keys: Vector) -> tuple[Vector, Vector]:
    return keys >> 32, keys & 0xFFFFFFFF


def run_starts(ordered: Vector) -> Vector:
    """Where each run of equal items begins."""
    fresh = np.ones(len(ordered), np.bool_)
    np.not_equal(ordered[1:], ordered[:-1], out=fresh[1:])
    return np.flatnonzero(fresh)


def offsets(sizes: Vector) -> Vector:
    """Where each of these pieces begins when they lie end to end, and where the last ends."""
    found = np.zeros(len(sizes) + 1, np.int64)
    np.cumsum(sizes, out=found[1:])
    return found


def spans(starts: Vector, sizes: Vector) -> Vector:
    """The ranges with these starts and sizes, joined."""
    ends = np.cumsum(sizes)
    joined = np.repeat(starts + sizes - ends, sizes)
    joined += np.arange(len(joined))
    return joined


def slices(length: int, size: int) -> Iterator[slice]:
    return (slice(start, min(start + size, length)) for start in range(0, length, size))


def merge(first: Vector, second: Vector, weight: Vector | None, combine: np.ufunc) -> tuple[Vector, Vector, Vector]:
    """The distinct pairs in order, each with its weights combined. Without weights, a pair weighs 1."""
    keys = pack(first, second)
    if weight is None:
        keys.sort()
        starts = run_starts(keys)
        return *unpack(keys[starts]), np.ones(len(starts))
    order = np.argsort(keys, kind="stable")
    starts = run_starts(keys[order])
    return *unpack(keys[order[starts]]), combine.reduceat(weight[order], starts)


def both_ways(source: Vector, target: Vector) -> tuple[Vector, Vector]:
    return np.concatenate([source, target]), np.concatenate([target, source])


class Rows(NamedTuple):
    """Distinct edges, sorted. Those of vertex v lie from `start[v]` to `start[v + 1]`."""

    start: Vector
    source: Vector
    target: Vector
    weight: Vector

    @classmethod
    def of(cls, size: int, source: Vector, target: Vector, weight: Vector | None, combine: np.ufunc) -> "Rows":
        source, target, weight = merge(source, target, weight, combine)
        return cls(offsets(np.bincount(source, minlength=size)), source, target, weight)

    @property
    def size(self) -> int:
        return len(self.start) - 1

    def leaving(self, vertices: Vector) -> Vector:
        """The positions of these vertices' edges."""
        starts = self.start[vertices]
        return spans(starts, self.start[vertices + 1] - starts)

    def matrix(self) -> Any:
        from scipy.sparse import csr_array

        return csr_array((self.weight, self.target.astype(np.int32), self.start.astype(np.int32)), (self.size,) * 2)


def simple(graph: Arrays, *, directed: bool) -> Rows:
    """The graph without loops, and with only the lightest of parallel edges."""
    proper = graph.source != graph.target
    source, target = graph.source[proper], graph.target[proper]
    weight = None if graph.weight is None else graph.weight[proper]
    if not directed:
        source, target = both_ways(source, target)
        weight = None if weight is None else np.tile(weight, 2)
    return Rows.of(len(graph.ids), source, target, weight, np.minimum)
