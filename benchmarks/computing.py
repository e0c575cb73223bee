"""What MapReduce and Pregel cost for each vertex and message, and what a shift saves over a cold run.

    python -m benchmarks.computing [--vertices 10000] [--degree 5] [--tolerance 1e-4]

The graph is random and in memory. The change replaces 1% of its edges. Times include reading the graph.
"""

import argparse
import operator
import random
import time
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from multiprocessing import get_context
from typing import Any

import chronograph as cg
from chronograph.analytics.pregel import PregelVertex
from chronograph.client.connection import Connection
from chronograph.client.snapshot import Snapshot

SOURCE = "node/0"


def pagerank(v: PregelVertex, messages: list[float], tolerance: float = 1e-4) -> None:
    """A value is (rank, how much of it was passed on). Only differences travel."""
    rank, shared = v.value or (0.15, 0.0)
    rank += sum(messages)
    if v.before:
        for edge in v.before.edges:
            v.send(edge.target, -0.85 * shared / len(v.before.edges))
        shared = 0.0
    if abs(rank - shared) > tolerance:
        v.broadcast(0.85 * (rank - shared) / (len(v.edges) or 1))
        shared = rank
    v.value = rank, shared
    v.vote_to_halt()


def shortest_paths(v: PregelVertex, messages: list[tuple[float, str | None]]) -> None:
    """A value is (distance, the vertex before), or None."""
    best = (0, None) if v.id == SOURCE else min(messages, default=None)
    nearer = best is not None and (v.value is None or best[0] < v.value[0])
    if nearer:
        v.value = best
    if nearer or (v.before and v.value):
        for edge in v.edges:
            v.send(edge.target, (v.value[0] + edge.props["length"], v.id))
    v.vote_to_halt()


PATHS = {"combine": min, "via": operator.itemgetter(1)}


def build(g: Connection, vertices: int, degree: int, seed: int = 1) -> tuple[Snapshot, Snapshot]:
    """A random graph, before and after 0.5% of its edges are unlinked and as many are linked."""
    rng = random.Random(seed)

    def link(source: int) -> tuple[str, str]:
        ends = f"node/{source}", f"node/{rng.randrange(vertices)}"
        g.link(*ends, props={"length": rng.randint(1, 100)})
        return ends

    edges = [link(source) for source in range(vertices) for _ in range(degree)]
    g.settle()
    before = g.snapshot()
    for edge in rng.sample(edges, len(edges) // 200):
        g.unlink(*edge)
        link(rng.randrange(vertices))
    g.settle()
    return before, g.snapshot()


def by_degree(vertex: Any) -> Any:
    yield len(vertex.edges), 1


def by_target(source: Any, target: Any, edge: cg.Edge) -> Any:
    yield len(target.edges), edge.props["length"]


def by_growth(before: Any, after: Any) -> Any:
    yield len(after.edges) - len(before.edges), 1


def laborious(vertex: Any) -> Any:
    yield 0, sum(range(5000))


def total(key: Any, values: list[int]) -> int:
    return sum(values)


def timed(work: Callable[..., Any], *arguments: Any, **options: Any) -> tuple[Any, float]:
    start = time.perf_counter()
    return work(*arguments, **options), time.perf_counter() - start


def show(name: str, seconds: float, count: int, unit: str) -> None:
    print(f"{name:<44}{seconds:6.2f} s {seconds / count * 1e6:8.2f} µs for each of {count:,} {unit}")


def map_reduce(before: Snapshot, after: Snapshot) -> None:
    ((vertices, edges),) = after.sql("select count(*), (select count(*) from edges) from vertices").fetchall()
    show("map_vertices", timed(after.map_vertices, by_degree, total)[1], vertices, "vertices")
    show("map_edges", timed(after.map_edges, by_target, total)[1], edges, "edges")
    show("map_temporal", timed(after.map_temporal, before, by_growth, total)[1], vertices, "vertices")
    alone, seconds = timed(after.map_vertices, laborious, total)
    show("map_vertices, slow map", seconds, vertices, "vertices")
    with ProcessPoolExecutor(2, get_context("spawn")) as pool:
        after.map_vertices(by_degree, total, executor=pool)  # Starts the processes.
        pooled, seconds = timed(after.map_vertices, laborious, total, executor=pool)
    assert pooled == alone
    show("map_vertices, slow map, two processes", seconds, vertices, "vertices")


def loop(snapshot: Snapshot) -> None:
    run, seconds = timed(snapshot.pregel, lambda v, messages: None, max_supersteps=0)
    show("pregel: reading", seconds, len(run.values), "vertices")
    show("pregel: an empty compute", timed(run.resume, 20)[1], run.calls, "calls")
    run = snapshot.pregel(lambda v, messages: v.broadcast(1.0), operator.add, max_supersteps=0)
    show("pregel: broadcast and combine", timed(run.resume, 20)[1], run.messages, "messages")


def cold_and_shifted(name: str, before: Snapshot, after: Snapshot, compute: Any, slack: float, **options: Any) -> None:
    cold, cold_seconds = timed(after.pregel, compute, **options)
    run = before.pregel(compute, **options)
    earlier_calls = run.calls
    _, seconds = timed(lambda: run.shift(after).resume())
    calls = run.calls - earlier_calls
    gap = max(abs(run.values[each][0] / value[0] - 1) for each, value in cold.values.items() if value and value[0])
    assert gap <= slack, gap
    show(f"{name}, cold", cold_seconds, cold.calls, "calls")
    print(f"{name + ', shifted':<44}{seconds:6.2f} s {calls / cold.calls:8.1%} of the calls; values within {gap:.1e}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--vertices", type=int, default=10_000)
    parser.add_argument("--degree", type=int, default=5)
    parser.add_argument("--tolerance", type=float, default=1e-4)
    options = parser.parse_args()
    with cg.connect("computing", ":memory:") as g:
        before, after = build(g, options.vertices, options.degree)
        map_reduce(before, after)
        loop(after)
        ranking = partial(pagerank, tolerance=options.tolerance)
        cold_and_shifted("PageRank", before, after, ranking, 20 * options.tolerance, combine=operator.add)
        cold_and_shifted("shortest paths", before, after, shortest_paths, 0, **PATHS)


if __name__ == "__main__":
    main()
