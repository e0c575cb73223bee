"""How long a checkpoint of a large state holds up steps, and how that state restores on other numbers of workers.

    python -m benchmarks.checkpoints [vertices | table] [--megabytes 1000] [--entry-bytes 1000]

The state is many vertices, or one vertex's table. It runs in real Faust workers on a local broker.
"""

import argparse
import hashlib
import tempfile
import time
from collections.abc import Callable
from itertools import pairwise
from pathlib import Path
from typing import Any

from rich.progress import track

import chronograph as cg
from benchmarks.processes import workers
from chronograph.broker import LocalKafka
from chronograph.client.connection import Connection
from chronograph.runtime import checkpoints

SLICE_BYTES = 4 * 10**6
SAMPLES = 200
QUIET_SECONDS = 3.0

graph = cg.Graph("checkpoints")
_ticks: list[float] = []


def text(number: int, size: int) -> str:
    """Half of it is random digits, so that the broker cannot compress it to nothing."""
    return hashlib.shake_128(b"%d" % number).hexdigest(size // 4).ljust(size, "x")


@graph.behavior
def entry(v: cg.Vertex[dict[str, str]], value: str) -> None:
    v.state["value"] = value


@graph.behavior
def store(v: cg.Vertex[dict[str, int]], msg: dict[str, Any]) -> None:
    table = v.table("entries", str)
    match msg:
        case {"fill": [start, stop], "size": size, "shape": "table"}:
            table.update((str(number), text(number, size)) for number in range(start, stop))
        case {"fill": [start, stop], "size": size}:
            for number in range(start, stop):
                v.send(f"entry/{number}", text(number, size))
        case {"read": numbers}:
            v.reply([table.get(str(number)) for number in numbers])
        case {"tick": _}:  # It goes on writing to the table that is being copied.
            _ticks.append(time.monotonic())
            table[f"tick {v.version}"] = ""
            v.timer("tick", msg, after=0.001)
        case {"stop": _}:
            v.cancel("tick")
            v.reply(sorted(later - earlier for earlier, later in pairwise(_ticks)))
            _ticks.clear()


def gaps(g: Connection, meanwhile: Callable[[], object]) -> str:
    """The times between the steps of a vertex that is always due, each of which includes a commit."""
    g.ask("store/main", {"tick": True})
    meanwhile()
    found = g.ask("store/main", {"stop": True})
    return f"median {found[len(found) // 2] * 1000:.0f} ms, longest {found[-1] * 1000:.0f} ms, of {len(found):,}"


def verify(g: Connection, shape: str, count: int, size: int) -> None:
    numbers = [*range(0, count, max(1, count // SAMPLES)), count - 1]
    g.settle(timeout=600)
    if shape == "table":
        found = g.ask("store/main", {"read": numbers})
    else:
        found = [state and state["value"] for state in g.get([f"entry/{number}" for number in numbers])]
    if found != [text(number, size) for number in numbers]:
        raise SystemExit("the restored state is wrong")


def measure(url: str, shape: str, megabytes: int, size: int) -> None:
    count, share = megabytes * 10**6 // size, max(1, SLICE_BYTES // size)
    with graph.connect(url) as g:
        with workers(g, "benchmarks.checkpoints", 1):
            for start in track(range(0, count, share), "Filling", transient=True):
                g.ask("store/main", {"fill": [start, min(count, start + share)], "size": size, "shape": shape})
            g.settle()
            print(f"{count:,} {'vertices' if shape == 'vertices' else 'entries in one table'} of {size} bytes")
            print(f"  between steps, with no checkpoint: {gaps(g, lambda: time.sleep(QUIET_SECONDS))}")
            began = time.monotonic()
            print(f"  between steps, during a checkpoint: {gaps(g, lambda: g.checkpoint(timeout=600))}")
            seconds = time.monotonic() - began
            written = sum(
                manifest.size for manifest in checkpoints.latest(g.stored(), range(graph.partitions)).values()
            )
            print(f"  the checkpoint: {written / 1e6:,.0f} MB in {seconds:.1f} s")
        for number in 2, 1:
            with workers(g, "benchmarks.checkpoints", number):
                began = time.monotonic()
                verify(g, shape, count, size)
                print(f"  restored on {number} worker{'s' * (number > 1)} in {time.monotonic() - began:.1f} s")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("shape", nargs="?", choices=("vertices", "table"), default="vertices")
    parser.add_argument("--megabytes", type=int, default=1000)
    parser.add_argument("--entry-bytes", type=int, default=1000)
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder, LocalKafka(Path(folder)) as kafka:
        measure(kafka.url, options.shape, options.megabytes, options.entry_bytes)


if __name__ == "__main__":
    main()
else:
    checkpoints.is_due = lambda replica: False  # In a worker, checkpoints come when the benchmark asks for them.
