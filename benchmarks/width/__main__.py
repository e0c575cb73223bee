"""What each feature costs for one item, at a small size and at ten times that, on both logs.

    python -m benchmarks.width [--log file | kafka] [--only WORD]

Each measurement has a new graph. On Kafka its worker is a process of its own, as `chronograph worker` starts it.
"""

import argparse
import os
import subprocess
import sys
import tempfile
import time
import uuid
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path

import psutil

from benchmarks.processes import workers
from benchmarks.width.app import define
from benchmarks.width.cases import CASES, Case, expect, fill
from chronograph.broker import LocalKafka
from chronograph.client.connection import Connection

IDLE_SECONDS = 10


@contextmanager
def running(url: str, partitions: int) -> Iterator[Connection]:
    name = f"width{uuid.uuid4().hex[:8]}"
    os.environ["WIDTH_GRAPH"] = f"{name} {partitions}"
    with define(name, partitions).connect(url, timeout=120) as g, ExitStack() as stack:
        if url.startswith("kafka://"):
            stack.enter_context(workers(g, "benchmarks.width.app", 1))
        g.settle()
        yield g


def micros_each(url: str, case: Case, count: int) -> float:
    with running(url, case.partitions) as g:
        steps = case.steps(g, count)
        next(steps)
        start = time.perf_counter()
        next(steps)
        elapsed = time.perf_counter() - start
        next(steps, None)
    return elapsed / count * 1e6


def idle(url: str) -> str:
    with running(url, 8) as g:
        fill(g, 1000)
        time.sleep(2)
        log, topics = g.stored().log, g.stored().topics
        places = [(topic, index) for topic, count in log.partition_counts(topics.all).items() for index in range(count)]
        (worker,) = [child for child in psutil.Process().children() if "benchmarks.width.app" in child.cmdline()]
        before = log.bounds(places)
        share = worker.cpu_percent(IDLE_SECONDS)
        expect(log.bounds(places), before)
    return f"An idle worker uses {share:.1f}% of a core, and writes nothing."


def help_seconds() -> float:
    start = time.perf_counter()
    subprocess.run([sys.executable, "-m", "chronograph", "--help"], capture_output=True, check=True)
    return time.perf_counter() - start


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--log", choices=("file", "kafka"))
    parser.add_argument("--only", default="", help="the cases with this in their names")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder, ExitStack() as stack:
        os.environ["CHRONOGRAPH_CACHE"] = str(Path(folder, "cache"))
        urls = {} if options.log == "kafka" else {"File": str(Path(folder, "width.chronograph"))}
        if options.log != "file":
            urls["Kafka"] = stack.enter_context(LocalKafka(Path(folder, "kafka"))).url
        print("| Microseconds for | Items |", " | ".join(f"{log} | Ten times" for log in urls), "|")
        for name, case in CASES.items():
            if options.only in name:
                cells = [
                    "" if case.kafka_only and log != "Kafka" else f"{micros_each(url, case, case.items * times):,.1f}"
                    for log, url in urls.items()
                    for times in (1, 10)
                ]
                print(f"| {name} | {case.items:,} | {' | '.join(cells)} |", flush=True)
        if not options.only:
            print(f"`chronograph --help` answers in {sorted(help_seconds() for _ in range(5))[2]:.2f} s.")
            if "Kafka" in urls:
                print(idle(urls["Kafka"]))


if __name__ == "__main__":
    main()
