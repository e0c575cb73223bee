"""Reading history from Kafka: a cold cache, a warm snapshot, one vertex's steps, and queries beyond memory.

    python -m benchmarks.history [--events 10000000] [--memory 200]

A real worker on a local broker writes the history first, and is gone before anything is measured.
"""

import argparse
import os
import random
import statistics
import tempfile
import time
from collections.abc import Callable
from contextlib import contextmanager
from datetime import UTC, datetime, timedelta
from pathlib import Path

from rich import box
from rich.console import Console
from rich.progress import track
from rich.table import Table

import chronograph as cg
from benchmarks.figures import spread
from benchmarks.processes import workers
from chronograph.broker import LocalKafka

graph = cg.Graph("history")

_HOPS = 20
_STEPS_A_VERTEX = 20
_LINK_EVERY = 5
_START = datetime(2020, 1, 1, tzinfo=UTC)
_REPEATS = 3


class Account(cg.State):
    count: int = 0
    total: int = 0


class Pass(cg.Message):
    hops: int
    accounts: int


@graph.behavior
def account(v: cg.Vertex[Account], msg: Pass) -> None:
    v.state.count += 1
    v.state.total += msg.hops
    following = f"account/{hash((int(v.key), v.version)) % msg.accounts}"
    if msg.hops % _LINK_EVERY == 0:
        v.link(following, "paid")
    if msg.hops > 1:
        v.send(following, Pass(msg.hops - 1, msg.accounts))


def write_history(url: str, events: int) -> None:
    accounts, commands = events // _STEPS_A_VERTEX, events // _HOPS
    with graph.connect(url, timeout=120) as g, workers(g, "benchmarks.history", 1):
        for first in track(range(0, commands, 10_000), "Writing the history", transient=True):
            for number in range(first, min(commands, first + 10_000)):
                g.send(f"account/{number % accounts}", Pass(_HOPS, accounts), _START + timedelta(seconds=number))
            g.settle()


@contextmanager
def reader(url: str, cache: Path):
    os.environ["CHRONOGRAPH_CACHE"] = str(cache)
    with cg.connect(graph.name, url) as g:
        yield g


def seconds(work: Callable[..., object], *args: object) -> float:
    began = time.perf_counter()
    work(*args)
    return time.perf_counter() - began


def expect(view, query: str, value: int) -> None:
    if (found := view.sql(query).fetchall()) != [(value,)]:
        raise SystemExit(f"{query} gave {found}, not {value}")


def rebuild(url: str, folder: Path, events: int, table: Table) -> None:
    copies, states = [], []
    for repeat in range(_REPEATS):
        with reader(url, folder / f"cache{repeat}") as g:
            copies.append(seconds(g.snapshot))
            states.append(copies[-1] + seconds(expect, g.snapshot(), "select sum(count) from account", events))
    for title, times in ("Cold cache to a snapshot", copies), ("Cold cache to every vertex's state", states):
        rates = [events / took for took in times]
        table.add_row(f"{title}, events a second", spread(rates), "750,000", _met(statistics.median(rates) >= 750_000))


def warm(g, events: int, table: Table) -> None:
    rng = random.Random(1)
    addresses = [f"account/{rng.randrange(events // _STEPS_A_VERTEX)}" for _ in range(200)]

    def history(address: str) -> None:
        steps = list(g.history(address))
        if not steps or steps[-1].state["count"] != len(steps):
            raise SystemExit(f"the history of {address} is wrong")

    g.snapshot()
    for title, times in {
        "A snapshot with a warm cache": [seconds(g.snapshot) * 1000 for _ in range(200)],
        "One vertex's history": [seconds(history, address) * 1000 for address in addresses],
    }.items():
        table.add_row(f"{title}, ms", spread(times), "20", _met(statistics.median(times) < 20))


def beyond_memory(g, events: int, megabytes: int, table: Table) -> None:
    snapshot, commands = g.snapshot(), events // _HOPS
    moment, middle = snapshot._scope.moment, _START + timedelta(seconds=commands // 2 - 1)
    shares = moment.cache.read(moment.position, lambda extent: extent.shares)
    size = sum(segment.manifest.weight for share in shares for segment in share.segments) / 1e6
    table.add_row(
        "The history in memory, in DuckDB's limits", f"{size / megabytes:.1f}", "3", _met(size >= 3 * megabytes)
    )
    links = _HOPS // _LINK_EVERY
    for title, view, query, value in (
        ("Every state", snapshot, "select sum(count) from account", events),
        ("Every edge", snapshot, "select sum(count) from edges", commands * links),
        ("Edges as of a time", snapshot.as_of(middle), "select sum(count) from edges", commands // 2 * links),
        ("Steps by sender", snapshot, "select sum(n) from (select count(*) n from events group by sender)", events),
    ):
        table.add_row(
            f"{title} within {megabytes} MB, s", f"{seconds(expect, view, query, value):.1f}", "answers", "yes"
        )


def _met(met: bool) -> str:
    return "yes" if met else "NO"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--events", type=int, default=10_000_000, help="steps in the history")
    parser.add_argument("--memory", type=int, default=200, help="DuckDB's limit for the last part, in MB")
    arguments = parser.parse_args()
    events = max(1, arguments.events // (2 * _HOPS)) * 2 * _HOPS
    caption = "The median (lowest to highest). Every answer was checked."
    table = Table("Measure", "Figure", "Target", "Met", box=box.MARKDOWN, title=f"{events:,} events", caption=caption)
    with tempfile.TemporaryDirectory() as scratch, LocalKafka(Path(scratch) / "kafka") as kafka:
        folder = Path(scratch)
        write_history(kafka.url, events)
        with Console(stderr=True).status("Reading the history"):
            rebuild(kafka.url, folder, events, table)
            with reader(kafka.url, folder / "cache0") as g:
                warm(g, events, table)
            os.environ["CHRONOGRAPH_MEMORY_LIMIT"] = f"{arguments.memory}MB"
            with reader(kafka.url, folder / "cache0") as g:
                beyond_memory(g, events, arguments.memory, table)
    Console(width=140).print(table)


if __name__ == "__main__":
    main()
