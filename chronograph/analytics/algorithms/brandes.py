"""Betweenness, by Brandes's method.

The edges on shortest paths from one source form an acyclic graph. With its vertices in order of distance, counting the
paths and sharing them out are two triangular systems of equations. Solving those costs the same at any depth, where
going level by level would crawl along a long path. Many sources are solved at once, as blocks of one system.
"""

from contextlib import closing

import numpy as np

from chronograph.analytics.algorithms.inputs import Viewed, arrays_of, check_count
from chronograph.analytics.algorithms.sparse import Rows, Vector, simple, slices
from chronograph.analytics.values import Values
from chronograph.history.progress import Bar
from chronograph.model.errors import InvalidValue

_CELLS_AT_ONCE = 1 << 20


def betweenness(
    x: Viewed,
    samples: int | None = None,
    weight: str | None = None,
    *,
    directed: bool = True,
    normalized: bool = True,
    seed: int = 0,
) -> Values[float]:
    """The share of shortest paths between other vertices that pass through each vertex.

    Exact, at the cost of a search from every vertex, unless `samples` says from how many to estimate it. Without
    `normalized` it is a sum over pairs, not a mean.
    """
    from scipy.sparse.csgraph import dijkstra

    if samples is not None:
        check_count("samples", samples, 1)
    check_count("seed", seed)
    graph = arrays_of(x, weight, positive=True)
    rows = simple(graph, directed=directed)
    size, matrix = rows.size, rows.matrix()
    sources = np.flatnonzero(np.diff(rows.start))
    scale = 1 / max((size - 1) * (size - 2), 1) if normalized else 1 if directed else 0.5
    if samples is not None and samples < len(sources):
        scale *= len(sources) / samples
        sources = np.random.default_rng(seed).choice(sources, samples, replace=False)
    total = np.zeros(size)
    with closing(Bar("Betweenness", len(sources))) as bar:
        for part in slices(len(sources), _CELLS_AT_ONCE // (size + len(rows.source) + 1) + 1):
            total += _dependencies(rows, dijkstra(matrix, indices=sources[part]))
            bar.show(part.stop)
    return Values.from_arrays(graph.ids, total * scale, "betweenness")


def _dependencies(rows: Rows, distance: Vector) -> Vector:
    """Each vertex's share of the shortest paths from some sources, given a row of distances for each."""
    from scipy.sparse import csc_array
    from scipy.sparse.linalg import spsolve_triangular

    near, far = distance.take(rows.source, axis=1), distance.take(rows.target, axis=1)
    block, edge = np.divmod(np.flatnonzero((near < far) & (near + rows.weight == far)), len(rows.source))
    flat = distance.ravel()
    cells = np.flatnonzero(np.isfinite(flat))
    cells = cells[np.argsort(flat[cells], kind="stable")]
    diagonal, place = np.arange(len(cells), dtype=np.int32), np.empty(len(flat), np.int32)
    place[cells] = diagonal
    ends = [np.concatenate([diagonal, place[block * rows.size + end[edge]]]) for end in (rows.target, rows.source)]
    system = csc_array((np.repeat([1.0, -1.0], [len(cells), len(edge)]), tuple(ends)), (len(cells),) * 2)

    is_source = flat[cells] == 0
    paths = spsolve_triangular(system, is_source.astype(np.float64), unit_diagonal=True)
    if not np.isfinite(paths).all():
        raise InvalidValue("two vertices have over 1e308 shortest paths between them, too many for betweenness")
    if not paths.all():
        raise InvalidValue("some weights are so small beside others that adding them changes nothing; rescale them")
    beyond = spsolve_triangular(system.T, 1 / paths, lower=False, unit_diagonal=True) - 1 / paths
    return np.bincount(cells % rows.size, np.where(is_source, 0, paths * beyond), rows.size)
