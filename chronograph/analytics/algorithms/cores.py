"""Degrees, and the cores that are left as the vertices of least degree are peeled away."""

from contextlib import closing
from typing import Literal

import numpy as np

from chronograph.analytics.algorithms.inputs import Viewed, arrays_of
from chronograph.analytics.algorithms.sparse import Rows, Vector, simple
from chronograph.analytics.values import Values
from chronograph.history.progress import Bar
from chronograph.history.scope import scope_of
from chronograph.model.errors import InvalidValue

_FEW = 32


def degrees(x: Viewed, direction: Literal["both", "in", "out"] = "both", weight: str | None = None) -> Values[float]:
    """How many edges each vertex has, or with `weight` the sum of their weights. A loop is both in and out."""
    if direction not in ("both", "in", "out"):
        raise InvalidValue(f"direction must be 'both', 'in' or 'out', not {direction!r}")
    graph = scope_of(x).arrays(weight)
    total = np.zeros(len(graph.ids), np.int64 if weight is None else np.float64)
    for ends in {"both": [graph.source, graph.target], "in": [graph.target], "out": [graph.source]}[direction]:
        np.add.at(total, ends, 1 if graph.weight is None else graph.weight)
    return Values.from_arrays(graph.ids, total, "degree")


def k_core(x: Viewed) -> Values[int]:
    """Each vertex's core number: the greatest k for which it lies in a subgraph where all have k neighbours or more.

    It is that of the simple undirected graph.
    """
    graph = arrays_of(x)
    rows = simple(graph, directed=False)
    degree, left = np.diff(rows.start), np.arange(rows.size)
    with closing(Bar("Cores", rows.size)) as bar:
        while len(left):
            k = int(degree[left].min())
            falling = left[degree[left] == k]
            while len(falling):
                falling = (_peel_together if len(falling) > _FEW else _peel_in_turn)(rows, degree, k, falling)
            left = left[degree[left] > k]
            bar.show(rows.size - len(left))
    return Values.from_arrays(graph.ids, degree, "core")


def _peel_together(rows: Rows, degree: Vector, k: int, falling: Vector) -> Vector:
    """Lower the neighbours' degrees, never below k, and return those that fell to k."""
    neighbours = rows.target[rows.leaving(falling)]
    touched, losses = np.unique(neighbours[degree[neighbours] > k], return_counts=True)
    degree[touched] = np.maximum(degree[touched] - losses, k)
    fallen: Vector = touched[degree[touched] == k]
    return fallen


def _peel_in_turn(rows: Rows, degree: Vector, k: int, falling: Vector) -> Vector:
    """The same, for as long as few fall at once. A chain falls one vertex at a time, too few to pay for numpy."""
    start, target, degrees, stack = rows.start.data, rows.target.data, degree.data, falling.tolist()
    while 0 < len(stack) <= _FEW:
        vertex = stack.pop()
        for neighbour in target[start[vertex] : start[vertex + 1]]:
            if degrees[neighbour] > k:
                degrees[neighbour] -= 1
                if degrees[neighbour] == k:
                    stack.append(neighbour)
    return np.array(stack, np.int64)
