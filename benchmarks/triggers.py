"""Incremental PageRank against starting over, and what a contribution costs at few and at many contributors.

    python -m benchmarks.triggers pagerank [--edges N]
    python -m benchmarks.triggers contributions [--contributors 1000000]

PageRank reads SNAP's Gnutella network from $CHRONOGRAPH_DATA. All runs in this process, on a log in a temporary file.
"""

import argparse
import os
import random
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

import duckdb
import pyarrow as pa
from rich import box
from rich.console import Console
from rich.table import Table

import chronograph as cg
from benchmarks.figures import spread
from chronograph.client.connection import Connection
from chronograph.runtime.tuning import tune_process
from examples import pagerank

_SHARES = (0.0001, 0.001, 0.01)
_ERROR_MAX, _STEPS_SHARE_MAX = 1e-6, 1 / 5
_FEW, _MEASURED, _REPEATS = 10, 20_000, 5

console, status = Console(), Console(stderr=True).status


@contextmanager
def connected(graph: cg.Graph) -> Iterator[Connection]:
    with tempfile.TemporaryDirectory() as folder, graph.connect(f"{folder}/log") as g:
        yield g


def measure(g: Connection, work: Callable[..., object], *arguments: object) -> tuple[int, float]:
    """The steps and seconds until the graph has settled."""
    steps, start = pagerank.steps(g), time.perf_counter()
    work(*arguments)
    g.settle()
    seconds = time.perf_counter() - start
    return pagerank.steps(g) - steps, seconds


def incremental(path: Path, limit: int | None) -> list[str]:
    """Each change removes edges that are chosen at random. Returns the targets that were missed."""
    query = "from read_csv(?, skip = 4, header = false, all_varchar = true, names = ['source', 'target']) limit ?"
    edges: pa.Table = duckdb.sql(query, params=[str(path), limit]).to_arrow_table()
    shuffled = iter(random.Random(0).sample(edges.to_pylist(), len(edges)))
    table = Table("PageRank", "Edges", "Steps", "Share of steps", "Seconds", "Greatest error", box=box.MARKDOWN)
    missed = []

    def remove(count: int) -> None:
        for _, edge in zip(range(count), shuffled, strict=False):
            g.unlink(f"page/{edge['source']}", f"page/{edge['target']}")

    def report(what: str, count: int, steps: int, seconds: float) -> None:
        error = pagerank.error(g.snapshot())
        table.add_row(what, f"{count:,}", f"{steps:,}", f"{steps / whole:.1%}", f"{seconds:.1f}", f"{error:.0e}")
        missed.extend([f"{what}: the error is over {_ERROR_MAX}"] * (error > _ERROR_MAX))

    with connected(pagerank.graph) as g:
        g.settle()
        whole, seconds = measure(g, lambda: g.load(edges, "source", "target", kind="page"))
        report("Starting over", len(edges), whole, seconds)
        for share in _SHARES:
            with status(what := f"Removing {share:.2%}"):
                steps, seconds = measure(g, remove, count := max(1, round(share * len(edges))))
                report(what, count, steps, seconds)
            if share == _SHARES[0] and steps > whole * _STEPS_SHARE_MAX:
                missed.append(f"{what}: over a fifth of the steps")
    console.print(table)
    return missed


def totals() -> cg.Graph:
    graph = cg.Graph("totals", epoch_every=None)

    @graph.behavior
    def giver(v, msg) -> None:
        kind, target, value, times = msg
        for _ in range(times):
            v.send(target, value) if kind == "plain" else v.contribute(target, "sum", value)

    @graph.behavior
    def crowd(v, msg) -> None:
        for number in range(*msg["givers"]):
            v.send(f"giver/{number}", msg["tell"])

    @graph.behavior
    def plain(v, msg) -> None:
        v.state["sum"] = v.state.get("sum", 0) + msg

    def add(v, parts) -> None:
        v.state["sum"] = v.state.get("sum", 0) + sum(new - (old or 0) for old, new in parts.changed.values())

    graph.accumulator("async", "sum")(add)
    graph.accumulator("sync", "sum", sync=True)(add)
    return graph


def contributions(many: int) -> None:
    """Ten of the contributors change their minds many times over. The time covers sending, handling and committing."""
    table = Table("µs for each", f"{_FEW} contributors", f"{many:,} contributors", box=box.MARKDOWN)

    def tell(kind: str, target: str, givers: int, value: int, times: int) -> None:
        for first in range(0, givers, 5000):
            g.send("crowd/all", {"givers": [first, min(first + 5000, givers)], "tell": [kind, target, value, times]})

    with connected(totals()) as g:
        for kind, name in ("plain", "Plain message"), ("sync", "Sync contribution"), ("async", "Async contribution"):
            cells = []
            for givers in (_FEW,) if kind == "plain" else (_FEW, many):
                with status(f"{name}s from {givers:,} vertices"):
                    measure(g, tell, kind, target := f"{kind}/{givers}", givers, 1, 1)
                    runs = [measure(g, tell, kind, target, _FEW, 2, _MEASURED // _FEW) for _ in range(_REPEATS)]
                if kind != "plain" and g.get(target) != {"sum": givers + _FEW}:
                    raise SystemExit(f"{target} has the wrong sum: {g.get(target)}")
                cells.append(spread([seconds / _MEASURED * 1e6 for _, seconds in runs]))
            table.add_row(name, *cells)
    console.print(table)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("part", choices=("pagerank", "contributions"))
    parser.add_argument("--edges", type=int, help="take only the network's first edges")
    parser.add_argument("--contributors", type=int, default=1_000_000)
    arguments = parser.parse_args()
    tune_process()  # As a worker does. An embedded graph leaves its process's settings alone.
    if arguments.part == "contributions":
        contributions(max(_FEW + 1, arguments.contributors))
        return
    path = Path(os.environ.get("CHRONOGRAPH_DATA", ""), "snap-p2p-gnutella31", "p2p-Gnutella31.txt.gz")
    if not path.exists():
        parser.error(f"set CHRONOGRAPH_DATA to a folder with {Path(*path.parts[-2:])}")
    if missed := incremental(path, arguments.edges):
        raise SystemExit("\n".join(missed))


if __name__ == "__main__":
    main()
