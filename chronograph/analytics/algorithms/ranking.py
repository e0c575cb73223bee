"""PageRank and HITS: scores that flow along the edges until they stop changing."""

from collections.abc import Callable
from contextlib import closing
from typing import NamedTuple

import numpy as np

from chronograph.analytics.algorithms.inputs import Viewed, arrays_of, check_between, check_count
from chronograph.analytics.algorithms.sparse import Vector
from chronograph.analytics.values import Values
from chronograph.history.progress import Bar
from chronograph.model.errors import ChronographError

_ITERATIONS_MAX = 10_000
_EDGES_WORTH_SCIPY = 1_000_000


class NotConverged(ChronographError):
    """The scores were still changing after the most iterations allowed."""


class Hits(NamedTuple):
    """How well a vertex points at authorities, and how well hubs point at it."""

    hub: float
    authority: float


def pagerank(
    x: Viewed,
    damping: float = 0.85,
    iterations: int | None = None,
    weight: str | None = None,
    *,
    tolerance: float = 1e-10,
) -> Values[float]:
    """Each vertex's PageRank. The ranks sum to 1, and a vertex with no way out shares its rank among all.

    Runs exactly `iterations` times, or else until the changes sum to at most `tolerance`. `weight` is an edge property
    or "count".
    """
    check_between("damping", damping, 0, 1)
    _check_stop(iterations, tolerance)
    graph = arrays_of(x, weight)
    size, weights = len(graph.ids), _scaled(graph.weight)
    if not size:
        return Values({}, "pagerank")
    leaving = np.bincount(graph.source, weights, size)
    share = np.divide(damping, leaving, out=np.zeros(size), where=leaving > 0)
    flow = _flow(size, graph.source, graph.target, weights)

    def step(rank: Vector) -> Vector:
        following = flow(rank * share)
        following += max(1 - following.sum(), 0) / size
        return following

    return Values.from_arrays(graph.ids, _iterate("PageRank", step, size, iterations, tolerance), "pagerank")


def hits(
    x: Viewed, iterations: int | None = None, weight: str | None = None, *, tolerance: float = 1e-10
) -> Values[Hits]:
    """Each vertex's (hub, authority) scores. Each sort sums to 1, or is all 0 where there are no edges.

    The options are those of `pagerank`.
    """
    _check_stop(iterations, tolerance)
    graph = arrays_of(x, weight)
    size, weights = len(graph.ids), _scaled(graph.weight)
    if not size:
        return Values.from_columns(graph.ids, Hits, hub=[], authority=[])
    forward = _flow(size, graph.source, graph.target, weights)
    backward = _flow(size, graph.target, graph.source, weights)
    hub = _iterate("HITS", lambda hub: _unit(backward(forward(hub))), size, iterations, tolerance)
    return Values.from_columns(graph.ids, Hits, hub=hub, authority=_unit(forward(hub)))


def _check_stop(iterations: int | None, tolerance: float) -> None:
    if iterations is not None:
        check_count("iterations", iterations)
    check_between("tolerance", tolerance, 0, 1)


def _scaled(weights: Vector | None) -> Vector | None:
    """Only the weights' ratios matter, and at most 1 their sums cannot overflow."""
    return None if weights is None else weights / (weights.max(initial=0) or 1)


def _unit(scores: Vector) -> Vector:
    return scores / (scores.sum() or 1.0)


def _flow(size: int, source: Vector, target: Vector, weights: Vector | None) -> Callable[[Vector], Vector]:
    """A function that gives each vertex the weighted sum of the scores of those that point at it."""
    if len(source) >= _EDGES_WORTH_SCIPY:
        from scipy.sparse import coo_array

        matrix = coo_array((np.ones(len(source)) if weights is None else weights, (target, source)), (size, size))
        return lambda scores: np.atleast_1d(matrix @ scores)
    source, target, carried = source.astype(np.intp), target.astype(np.intp), np.empty(len(source))

    def flow(scores: Vector) -> Vector:
        scores.take(source, out=carried, mode="wrap")  # The default mode copies `out`.
        if weights is not None:
            np.multiply(carried, weights, out=carried)
        sums = np.zeros(size)
        np.add.at(sums, target, carried)
        return sums

    return flow


def _iterate(
    name: str, step: Callable[[Vector], Vector], size: int, iterations: int | None, tolerance: float
) -> Vector:
    scores = np.full(size, 1 / size)
    if iterations is not None:
        with closing(Bar(name, iterations)) as bar:
            for done in range(iterations):
                scores = step(scores)
                bar.show(done + 1)
        return scores
    with closing(Bar(name, 100)) as bar:
        for _ in range(_ITERATIONS_MAX):
            previous, scores = scores, step(scores)
            change = np.abs(scores - previous).sum()
            if change <= tolerance:
                return scores
            # The change shrinks by a steady factor, so its digits measure the way gone.
            bar.show(max(int(100 * np.log(change) / np.log(np.clip(tolerance, 1e-16, 0.5))), 0))
    raise NotConverged(
        f"{name} still changed by {change:.1e} after {_ITERATIONS_MAX:,} iterations; "
        f"pass a tolerance above {tolerance:g}, or iterations= to stop after that many"
    )
