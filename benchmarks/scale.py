"""Cost follows the change: a step on a huge vertex, memory for each vertex and edge, and memory under a backlog.

    python -m benchmarks.scale [--size 1000000] [--backlog 10000000]

Everything runs in a real Faust worker on a local broker, and is measured from outside.
"""

import argparse
import random
import statistics
import tempfile
import threading
from collections.abc import Callable
from pathlib import Path

import psutil
from rich.progress import track

import chronograph as cg
from benchmarks.processes import workers
from chronograph.broker import LocalKafka
from chronograph.client.connection import Connection

graph = cg.Graph("scale")


class Account(cg.State):
    count: int = 0
    total: int = 0


class Add(cg.Message):
    amount: int


class Link(cg.Message):
    targets: list[int]


class Store(cg.Message):
    keys: list[int]


@graph.behavior
def account(v: cg.Vertex[Account], msg: Add | Link | Store) -> None:
    v.state.count += 1
    match msg:
        case Add(amount):
            v.state.total += amount
        case Link(targets):
            for target in targets:
                v.state.total += f"account/{target}" in v.edges
                v.link(f"account/{target}")
            v.reply(len(v.edges))
        case Store(keys):
            table = v.table("entries", int)
            for key in keys:
                table[str(key)] = table.get(str(key), 0) + 1
            v.reply(len(table))


def send_all(g: Connection, label: str, count: int, command: Callable[[int], tuple[str, cg.Message]]) -> None:
    for start in track(range(0, count, 1000), label, transient=True):
        for number in range(start, min(count, start + 1000)):
            g.send(*command(number))
    g.flush()


def step_cost(g: Connection, process: psutil.Process, size: int) -> None:
    rng, steps = random.Random(1), 100_000
    for message, what in ((Link, "edges"), (Store, "table entries")):
        micros = {}
        for entries in (10, size):
            address = f"account/{what} {entries}"
            for start in range(0, entries, 10_000):
                count = g.ask(address, message(list(range(start, min(entries, start + 10_000)))))
            if count != entries:
                raise SystemExit(f"{address} has {count} {what}")
            runs = []
            for _ in range(5):
                before = sum(process.cpu_times()[:2])
                send_all(g, what, steps, lambda _: (address, message([rng.randrange(entries)])))  # noqa: B023
                g.settle()
                runs.append((sum(process.cpu_times()[:2]) - before) / steps * 1e6)
            micros[entries] = statistics.median(runs)
        print(
            f"A step that reads and writes one of {size:,} {what}: {micros[size]:.1f} µs of worker CPU; "
            f"one of 10: {micros[10]:.1f} µs; ratio {micros[size] / micros[10]:.2f} (target 2)"
        )


def memory(g: Connection, process: psutil.Process, size: int) -> None:
    rng = random.Random(2)

    def growth(label: str, count: int, command: Callable[[int], tuple[str, cg.Message]]) -> int:
        before = process.memory_info().rss
        send_all(g, label, count, command)
        g.settle()
        return process.memory_info().rss - before

    growth("Warming up", size, lambda number: (f"account/{number % 1000}", Add(1)))
    grown = growth("Vertices", size, lambda number: (f"account/{number}", Add(1000)))
    print(f"A vertex with two integer fields: {grown / size:.0f} bytes, over {size:,} (target 400)")
    grown = growth("Edges", size // 5, lambda number: (f"account/{number}", Link(rng.sample(range(size), 20))))
    print(f"An edge, at 20 a vertex to random targets: {grown / (4 * size):.0f} bytes, over {4 * size:,} (target 150)")


def backlog(g: Connection, count: int) -> None:
    send_all(g, "Backlog", count, lambda number: (f"account/{number % 100_000}", Add(1)))
    samples, done = [], threading.Event()
    with workers(g, "benchmarks.scale", 1) as (process,):

        def sample() -> None:
            while not done.wait(0.1):
                samples.append(process.memory_info().rss / 2**20)

        threading.Thread(target=sample).start()
        try:
            g.settle()
        finally:
            done.set()
    if g.snapshot().sql("select sum(total) from account").fetchall() != [(count,)]:
        raise SystemExit("the backlog's total is wrong")
    fifths = [max(samples[len(samples) * part // 5 : len(samples) * (part + 1) // 5 + 1]) for part in range(5)]
    print(
        f"Peak worker memory in each fifth of a backlog of {count:,}: {', '.join(f'{mib:.0f}' for mib in fifths)} MiB"
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--size", type=int, default=1_000_000, help="vertices, and edges or entries of one vertex")
    parser.add_argument("--backlog", type=int, default=10_000_000, help="commands that wait for the worker")
    arguments = parser.parse_args()
    for measure in (step_cost, memory, None):
        with tempfile.TemporaryDirectory() as scratch, LocalKafka(Path(scratch) / "kafka") as kafka:  # noqa: SIM117
            with graph.connect(kafka.url) as g:
                if measure is None:
                    backlog(g, arguments.backlog)
                    continue
                with workers(g, "benchmarks.scale", 1) as (process,):
                    measure(g, process, arguments.size)


if __name__ == "__main__":
    main()
