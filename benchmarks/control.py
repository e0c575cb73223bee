"""How long a control operation takes, what it costs, and how long rescaling holds commands up.

    python -m benchmarks.control [latency | cost | rescale] [--rate 20000] [--vertices 1000000] [--seconds 10]

Everything runs in real Faust workers on a local broker, with one worker and with two. The totals are checked.
"""

import argparse
import multiprocessing
import os
import statistics
import tempfile
import threading
import time
import uuid
from collections.abc import Callable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from functools import partial
from itertools import cycle
from multiprocessing.synchronize import Event
from pathlib import Path

from rich.progress import track

import chronograph as cg
from benchmarks.broker import warm_broker
from benchmarks.figures import spread
from benchmarks.processes import workers

NAME = "CHRONOGRAPH_BENCHMARK_GRAPH"
COUNTERS = 10_000
HOPS = 10
RUNS = 5
OPERATIONS_A_SECOND = 10
PARTITIONS, GROWN = 4, 6
FILL = 20_000
PATIENCE = 600.0

graph = cg.Graph(os.environ.get(NAME, "control"), PARTITIONS)


class Counter(cg.State):
    steps: int = 0


@graph.behavior
def counter(v: cg.Vertex[Counter], hops: int) -> None:
    v.state.steps += 1
    if hops > 1:
        v.send(f"counter/{(int(v.key) * 31 + 7) % COUNTERS}", hops - 1)


@graph.behavior
def filler(v: cg.Vertex[Counter], keys: tuple[int, int]) -> None:
    for key in range(*keys):
        v.send(f"counter/{key}", 1)


@graph.operation
class Tune(cg.Operation):
    value: float

    def at_shard(self, shard: cg.Shard) -> None:
        shard.set("threshold", self.value)


@graph.operation
class TuneNow(Tune):
    urgent = True


@graph.operation
class Total(cg.Operation):
    blocking = True

    def at_shard(self, shard: cg.Shard) -> int:
        return sum(state.steps for _, state in shard.states("counter"))


def require_total(g: cg.Connection, steps: int) -> None:
    if (found := sum(g.control(Total))) != steps:
        raise SystemExit(f"the counters hold {found:,} steps, and should hold {steps:,}")


@contextmanager
def running(url: str, count: int) -> Iterator[cg.Connection]:
    """A new graph, since one that has grown stays so."""
    name = os.environ[NAME] = f"control-{uuid.uuid4().hex[:8]}"
    print(f"{count} worker{'s' * (count > 1)}")
    with graph.under(name).connect(url, timeout=PATIENCE) as g, workers(g, "benchmarks.control", count):
        require_total(g, 0)
        yield g


def milliseconds(call: Callable[[], object]) -> float:
    start = time.perf_counter()
    call()
    return (time.perf_counter() - start) * 1000


@contextmanager
def operating(g: cg.Connection, operation: type[Tune]) -> Iterator[list[float]]:
    """Start operations on a fixed schedule, however long each takes. Their times are in the list afterwards."""
    times: list[float] = []
    started: list[Future[float]] = []
    done = threading.Event()

    def start() -> None:
        begin = time.monotonic()
        while not done.wait(begin + len(started) / OPERATIONS_A_SECOND - time.monotonic()):
            started.append(pool.submit(milliseconds, partial(g.control, operation(time.time()))))

    with ThreadPoolExecutor(64) as pool, ExitStack() as stack:
        stack.callback(pool.submit(start).result)
        stack.callback(done.set)
        yield times
    times += [each.result() for each in started]


def described(times: list[float]) -> str:
    ordered = sorted(times)
    median, high = statistics.median(ordered), ordered[len(ordered) * 95 // 100]
    return f"median {median:.0f} ms, 95th percentile {high:.0f} ms, of {len(ordered):,}"


def latency(g: cg.Connection, seconds: float) -> str:
    with operating(g, Tune) as times:
        time.sleep(seconds)
    return described(times)


def produce(name: str, url: str, rate: int, began: Event, stop: Event) -> None:
    with cg.connect(name, url) as g:
        start, sent = time.monotonic(), 0
        while not stop.wait(0.002):
            due = int((time.monotonic() - start) * rate)
            for number in range(sent, due):
                g.send(f"counter/{number % COUNTERS}", 1)
            sent = due
            began.set()


def measure_latency(g: cg.Connection, options: argparse.Namespace) -> None:
    g.control(Tune(0))
    print(f"  an operation, idle: {latency(g, options.seconds)}")
    processes = multiprocessing.get_context("spawn")
    began, stop = processes.Event(), processes.Event()
    producer = processes.Process(target=produce, args=[g.name, g.url, options.rate, began, stop], daemon=True)
    producer.start()
    began.wait(PATIENCE)
    rate = sum(shard.steps_per_second or 0 for shard in g.status(options.seconds / 2))
    print(f"  an operation, at {rate:,.0f} commands a second: {latency(g, options.seconds)}")
    stop.set()
    producer.join()


def steps_a_second(g: cg.Connection, commands: int, times: list[float] | None) -> float:
    """Through a backlog, which only an urgent operation can pass. With `times`, those run meanwhile."""
    g.pause()
    for number in range(commands):
        g.send(f"counter/{number % COUNTERS}", HOPS)
    g.resume()
    with ExitStack() as stack:
        more = [] if times is None else stack.enter_context(operating(g, TuneNow))
        seconds = milliseconds(g.settle) / 1000
    if times is not None:
        times += more
    return commands * HOPS / seconds


def measure_cost(g: cg.Connection, options: argparse.Namespace) -> None:
    """Runs with and without take turns, each first as often as the other, since the machine's speed drifts."""
    commands = round(steps_a_second(g, COUNTERS, None) * options.seconds / 2 / HOPS)
    plain: list[float] = []
    steered: list[float] = []
    times: list[float] = []
    for run in track(range(4 * RUNS), "Running", transient=True):
        results, wanted = (steered, times) if run % 4 in (1, 2) else (plain, None)
        results.append(steps_a_second(g, commands, wanted))
    require_total(g, (COUNTERS + 4 * RUNS * commands) * HOPS)
    cost = 1 - statistics.median(steered) / statistics.median(plain)
    print(f"  steps a second: {spread(plain)}")
    print(f"  with {OPERATIONS_A_SECOND} urgent operations a second: {spread(steered)}, a cost of {cost:.1%}")
    print(f"  such an operation, at full load: {described(times)}")


def measure_rescale(g: cg.Connection, options: argparse.Namespace) -> None:
    vertices, done = options.vertices, threading.Event()
    for start in track(range(0, vertices, FILL), "Filling", transient=True):
        g.ask("filler/main", [start, min(vertices, start + FILL)])
    require_total(g, vertices)

    def probe() -> list[float]:
        """One command after another, to vertices of all shards, so the slowest spans the pause."""
        times = []
        for key in cycle(range(100)):
            last = done.is_set() and key == 99
            times.append(milliseconds(partial(asker.ask, f"counter/{key}", 1)))
            if last:
                break
        return times

    with cg.connect(g.name, g.url, timeout=PATIENCE) as asker, ThreadPoolExecutor(1) as pool:
        probing = pool.submit(probe)
        try:
            time.sleep(1)
            whole = milliseconds(partial(g.rescale, GROWN)) / 1000
        finally:
            done.set()
        times = sorted(probing.result())
    require_total(g, vertices + len(times))
    held = sum(each for each in times if each > 250) / 1000
    print(f"  {vertices:,} vertices from {PARTITIONS} to {GROWN} partitions: {whole:.1f} s")
    print(f"  the longest wait of a command: {times[-1] / 1000:.1f} s; all waits of over 0.25 s: {held:.1f} s")


def main() -> None:
    parts = {"latency": measure_latency, "cost": measure_cost, "rescale": measure_rescale}
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("part", nargs="?", choices=parts)
    parser.add_argument("--rate", type=int, default=20_000, help="commands a second, for the latency under load")
    parser.add_argument("--vertices", type=int, default=1_000_000)
    parser.add_argument("--seconds", type=float, default=10)
    parser.add_argument("--workers", type=int, nargs="+", default=[1, 2])
    parser.add_argument("--url", help="a broker to use, in place of a new local one")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder, ExitStack() as stack:
        url = options.url or stack.enter_context(warm_broker(Path(folder))).url
        for part in [options.part] if options.part else parts:
            for count in options.workers:
                with running(url, count) as g:
                    parts[part](g, options)


if __name__ == "__main__":
    main()
