"""The questions in Chronograph, on an embedded log. Every answer starts from a new snapshot, and so from new views."""

import time
from datetime import UTC, datetime

import chronograph as cg
from benchmarks.temporal.job import ITERATIONS


def load(file, store):
    import duckdb  # noqa: F401  As for the peer, the libraries are imported off the clock.
    import pyarrow.compute
    import pyarrow.csv  # noqa: F401

    began = time.perf_counter()
    with opened(store) as g:
        g.load(file, source="source", target="target", time="time")
    return time.perf_counter() - began


def opened(store):
    return cg.connect("temporal", store)


def degrees(g, times):
    found = cg.algorithms.degrees(_as_of(g.snapshot(), times))
    return lambda: _by_key(found)


def pagerank(g, times):
    ranks = cg.algorithms.pagerank(g.snapshot(), iterations=ITERATIONS)
    return lambda: _by_key(ranks)


def triangles(g, times):
    counts = cg.algorithms.triangles(g.snapshot())
    return lambda: sum(counts.values()) // 3


def rolling(g, times):
    series = [cg.algorithms.pagerank(window, iterations=ITERATIONS) for window in g.snapshot().rolling(times.size)]
    return lambda: [_by_key(ranks) for ranks in series]


def components(g, times):
    found = cg.algorithms.weak_components(g.snapshot())
    return lambda: {key: least.removeprefix("node/") for key, least in _by_key(found).items()}


def counts(g, times):
    snapshot = g.snapshot()
    found = [view.count_edges() for view in (snapshot, _as_of(snapshot, times), *snapshot.rolling(times.size))]
    return lambda: found


def _as_of(snapshot, times):
    return snapshot.as_of(datetime.fromtimestamp(times.middle, UTC))


def _by_key(values):
    return {address.removeprefix("node/"): value for address, value in values.items()}
