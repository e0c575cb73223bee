"""The broker that benchmarks run on, and what a bare transaction costs there.

    python -m benchmarks.broker

A new broker takes twice as long over a transaction as one that has run for a minute, while Java compiles its code.
"""

import tempfile
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager
from itertools import product
from pathlib import Path

from rich.progress import track

import chronograph as cg
from benchmarks.figures import spread
from chronograph.broker import LocalKafka
from chronograph.wire.records import Outgoing

WARM_UP_SECONDS = 45.0
_SHARDS = 16
_RUNS = 5
# When one transaction follows another closely, the broker makes Java clients wait 20 ms by default.
_SETTINGS = {"add.partitions.to.txn.retry.backoff.ms": "1"}


@contextmanager
def committing(url: str, name: str) -> Iterator[Callable[[int, int], float]]:
    """Gives a function that times a worker's transactions without its steps, each until a reader has its messages.

    That takes their number and how many partitions each writes to, and returns the mean in milliseconds.
    """
    with cg.Graph(name, _SHARDS).connect(url) as g:
        stored = g.stored()
        log, topics = stored.log, stored.topics
        places = list(product(range(_SHARDS), (topics.messages, topics.events)))
        reader = log.reader(dict.fromkeys(stored.places(topics.messages), 0))

        def commit_ms(commits: int, partitions: int) -> float:
            records = [Outgoing(topic, shard, bytes(500)) for shard, topic in places[:partitions]]
            offsets = {record.partition: 0 for record in records}
            start = time.perf_counter()
            for _ in range(commits):
                member.commit(records, offsets)
                awaited = len(offsets)
                while awaited:
                    awaited -= len(reader.take(awaited, 1.0))
            return (time.perf_counter() - start) / commits * 1000

        with closing(log.join(stored.uuid, lambda: None)) as member, closing(reader):
            while not member.poll():
                time.sleep(0.01)
            while not member.fence():
                pass
            yield commit_ms


@contextmanager
def warm_broker(folder: Path, seconds: float = WARM_UP_SECONDS) -> Iterator[LocalKafka]:
    """Else whatever was measured first would pay for the compiling."""
    with LocalKafka(folder, settings=_SETTINGS) as broker:
        end = time.monotonic() + seconds

        def load(name: str) -> None:
            with committing(broker.url, name) as commit_ms, cg.connect(name, broker.url) as g:
                while time.monotonic() < end:
                    for key in range(_SHARDS):
                        g.send(f"plain/{key}", key)
                    g.flush()
                    commit_ms(10, 2)
                    commit_ms(2, _SHARDS)

        with ThreadPoolExecutor() as pool:
            loads = pool.map(load, ["warm-up-1", "warm-up-2", "warm-up-3"])
            for _ in track(range(int(seconds)), "Warming the broker up", transient=True):
                time.sleep(1)
            list(loads)
        yield broker


def main() -> None:
    with (
        tempfile.TemporaryDirectory() as folder,
        warm_broker(Path(folder)) as broker,
        committing(broker.url, "commits") as commit_ms,
    ):
        print("| Partitions written | Milliseconds until another client has read the transaction |\n|---|---|")
        for partitions in 1, 2, 4, 8, 16, 32:
            print(f"| {partitions} | {spread([commit_ms(50, partitions) for _ in range(_RUNS)])} |", flush=True)


if __name__ == "__main__":
    main()
