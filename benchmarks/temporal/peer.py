"""The questions in Raphtory, each in the fastest way found. This runs in Raphtory's own environment."""

import time
from contextlib import nullcontext

from raphtory import Graph, algorithms

from benchmarks.temporal.job import ITERATIONS, WINDOWS

_ROLLING_SECONDS = 15
"""No window is begun after this long, and the time is then shown as a lower bound."""


def load(file, store):
    """Through Arrow, which beats its own CSV reader; into its own file, which is quicker than Parquet both ways."""
    import pandas  # noqa: F401  Loading imports it.
    from pyarrow import csv

    began = time.perf_counter()
    graph = Graph()
    graph.load_edges(csv.read_csv(file).combine_chunks(), "time", "source", "target")
    graph.save_to_file(store)
    return time.perf_counter() - began


def opened(store):
    return nullcontext(Graph.load_from_file(store))


def degrees(graph, times):
    nodes = graph.before(times.middle + 1).nodes
    inward, outward = nodes.in_degree().compute(), nodes.out_degree().compute()
    return lambda: {node.name: one + other for (node, one), other in zip(inward.items(), outward.values(), strict=True)}


def pagerank(graph, times):
    ranks = algorithms.pagerank(graph, ITERATIONS, max_diff=0.0)
    return lambda: {node.name: rank["pagerank_score"] for node, rank in ranks.items()}


def triangles(graph, times):
    """Only their total, by way of the transitivity. A count for each vertex, as ours is, takes eight times as long."""
    transitivity = algorithms.global_clustering_coefficient(graph)
    return lambda: round(transitivity * algorithms.triplet_count(graph) / 3)


def rolling(graph, times):
    """On copies of the windows, which is several times faster than on views, cached or not."""
    deadline = time.monotonic() + _ROLLING_SECONDS
    series = [pagerank(window.materialize(), times) for window in _windows(graph, times) if time.monotonic() < deadline]
    return lambda: [plain() for plain in series]


def components(graph, times):
    found = algorithms.weakly_connected_components(graph)

    def plain():
        least, numbered = {}, sorted((node.name, value["component_id"]) for node, value in found.items())
        return {name: least.setdefault(number, name) for name, number in numbered}

    return plain


def counts(graph, times):
    found = [view.count_edges() for view in (graph, graph.before(times.middle + 1), *_windows(graph, times))]
    return lambda: found


def _windows(graph, times):
    starts = (times.first + index * times.size for index in range(WINDOWS))
    return [graph.window(start, start + times.size) for start in starts]
