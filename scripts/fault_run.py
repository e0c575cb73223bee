"""Transfers money on three real brokers while workers and brokers fail, then checks that none was lost or doubled.

python -m scripts.fault_run [--transfers 1000000] [--faults 100] [--seed 1]
"""

import argparse
import itertools
import random
import signal
import statistics
import sys
import tempfile
import threading
import time
from collections import Counter, defaultdict
from collections.abc import Callable
from pathlib import Path

import chronograph as cg
from chronograph.broker import LocalKafka
from chronograph.client.connection import Connection
from tests.support.bank import Transfer, balances, bank
from tests.support.workers import Worker, Workers, eventually, owners

ACCOUNTS = 10_000
PARTITIONS = 6
CHUNK = 200
SECONDS_A_FAULT = 12
HANG_SECONDS = 180
TARGETS = {"kill a worker": 15.0, "stop a worker": 3.0}

CHECKS = {
    "money is conserved": """select (select coalesce(sum(balance), 0) from account)
        + (select coalesce(sum((message->>'amount')::bigint), 0) from in_flight)""",
    "versions have no gap": """select count(*) from (select 1 from events group by vertex
        having count(*) != max(version) or count(distinct version) != max(version))""",
    "each pair keeps its order": """select count(*) from (select sender_version <= lag(sender_version)
        over (partition by vertex, sender order by version) as back from events where sender is not null) where back""",
    "no effect lacks its cause": """select count(*) from events effect anti join events cause
        on cause.vertex = effect.sender and cause.version = effect.sender_version where effect.sender is not null""",
}


class Failure(Exception):
    pass


class Traffic(threading.Thread):
    """Sends at an even pace. After a failed flush it sends the chunk again, and the ids drop what had arrived."""

    def __init__(self, url: str, transfers: int, seconds: float, seed: int) -> None:
        super().__init__(daemon=True)
        self.url, self.transfers = url, transfers
        self.rng = random.Random(seed)
        self.expected: Counter[str] = Counter()
        self.sent = 0
        self.spread_over(seconds)

    def spread_over(self, seconds: float) -> None:
        self.pause = seconds * CHUNK / max(CHUNK, self.transfers - self.sent)

    def run(self) -> None:
        with cg.connect("bank", self.url, timeout=10) as g:
            while self.sent < self.transfers:
                due = time.monotonic() + self.pause
                draw = self.rng.randrange
                chunk = [
                    (draw(ACCOUNTS), draw(ACCOUNTS), draw(1, 100))
                    for _ in range(min(CHUNK, self.transfers - self.sent))
                ]
                while not self._send(g, chunk):
                    time.sleep(0.5)
                for source, target, amount in chunk:
                    self.expected[str(source)] -= amount
                    self.expected[str(target)] += amount
                self.sent += len(chunk)
                time.sleep(max(0.0, due - time.monotonic()))

    def _send(self, g: Connection, chunk: list[tuple[int, int, int]]) -> bool:
        try:
            for number, (source, target, amount) in enumerate(chunk, self.sent):
                g.send(f"account/{source}", Transfer(f"account/{target}", amount), id=str(number))
            g.flush()
        except cg.LogError:
            return False
        return True


class Run:
    def __init__(self, kafka: LocalKafka, workers: Workers, g: Connection, seed: int) -> None:
        self.kafka, self.workers, self.g = kafka, workers, g
        self.rng = random.Random(seed)
        self.alive: list[Worker] = []
        self.recoveries: defaultdict[str, list[float]] = defaultdict(list)
        self.faults: dict[str, Callable[[], float]] = {
            "kill a worker": self.kill_worker,
            "stop a worker": self.stop_worker,
            "freeze a worker": self.freeze_worker,
            "add a worker": self.add_worker,
            "kill a broker": self.kill_broker,
            "kill a broker and a worker": lambda: self.kill_broker(self.kill_worker),
            "kill all brokers": self.kill_brokers,
        }

    # Each fault returns the moment from which recovery is timed.

    def add_worker(self) -> float:
        if len(self.alive) == 3:
            self.stop_worker()
        start = time.monotonic()
        self.alive.append(self.workers.process("tests.support.bank", self.kafka.url, GRAPH_PARTITIONS=str(PARTITIONS)))
        eventually(self._all_run, HANG_SECONDS, "the new worker's assignment")
        return start

    def _all_run(self) -> bool:
        for worker in self.alive:
            if worker.poll() is not None:
                raise Failure(f"a worker ended by itself:\n{worker.output}")
        return len(owners(self.g)) == len(self.alive)

    def _victim(self) -> Worker:
        """A worker that has a colleague to take over."""
        if len(self.alive) < 2:
            self.add_worker()
            self.g.settle(HANG_SECONDS)
        return self.alive.pop(self.rng.randrange(len(self.alive)))

    def kill_worker(self) -> float:
        self._victim().end()
        return time.monotonic()

    def stop_worker(self) -> float:
        victim, start = self._victim(), time.monotonic()
        victim.terminate()
        if victim.wait(HANG_SECONDS) != 0:
            raise Failure(f"a worker did not stop cleanly:\n{victim.output}")
        return start

    def freeze_worker(self) -> float:
        victim = self.rng.choice(self.alive)
        victim.send_signal(signal.SIGSTOP)
        time.sleep(self.rng.uniform(6.5, 9))
        victim.send_signal(signal.SIGCONT)
        return time.monotonic()

    def kill_broker(self, meanwhile: Callable[[], object] | None = None) -> float:
        if meanwhile and len(self.alive) < 2:
            self.add_worker()
        node = self.rng.randrange(3)
        self.kafka.kill(node)
        start = time.monotonic()
        if meanwhile:
            meanwhile()
        if self.rng.random() < 0.5:
            self.g.settle(HANG_SECONDS)  # Two brokers must be enough.
        self.kafka.restart(node)
        self.kafka.wait_ready()
        return start

    def kill_brokers(self) -> float:
        for node in range(3):
            self.kafka.kill(node)
        time.sleep(self.rng.uniform(2, 10))
        for node in range(3):
            self.kafka.restart(node)
        self.kafka.wait_ready()
        return time.monotonic()

    def inflict(self, name: str) -> float:
        """Returns the seconds until every shard ran again."""
        time.sleep(self.rng.random())
        start = self.faults[name]()
        self.g.settle(HANG_SECONDS)
        seconds = time.monotonic() - start
        self.recoveries[name].append(seconds)
        eventually(self._all_run, HANG_SECONDS, "every worker's return")
        self.g.settle(HANG_SECONDS)
        return seconds

    def check(self) -> None:
        snapshot = self.g.snapshot()
        for promise, query in CHECKS.items():
            if snapshot.sql(query).fetchall() != [(0,)]:
                raise Failure(f"it is not true that {promise}")


def run(folder: Path, transfers: int, faults: int, seed: int) -> dict[str, list[float]]:
    """Each sort of fault comes once, and then they are drawn. Returns the recovery times, or raises `Failure`."""
    with (
        LocalKafka(folder / "kafka", nodes=3) as kafka,
        Workers(folder) as workers,
        bank("bank", PARTITIONS).connect(kafka.url, timeout=HANG_SECONDS) as g,
    ):
        events = g.stored().log.describe(["bank.events"])["bank.events"]
        if (events.replicas, events.config["min.insync.replicas"]) != (3, "2"):
            raise Failure("the topics do not have three replicas with two in sync")
        trial = Run(kafka, workers, g, seed)
        trial.add_worker()
        traffic = Traffic(kafka.url, transfers, faults * SECONDS_A_FAULT, seed)
        traffic.start()
        start = time.monotonic()
        drawn = trial.rng.choices(list(trial.faults), (6, 5, 4, 4, 3, 1, 1), k=faults)
        for number, name in enumerate(itertools.islice([*trial.faults, *drawn], faults), 1):
            seconds = trial.inflict(name)
            print(
                f"{number}/{faults} {name}: running after {seconds:.1f} s; {traffic.sent:,} transfers sent", flush=True
            )
            traffic.spread_over((faults - number) * (time.monotonic() - start) / number)  # To last until the end.
            if number % 10 == 0:
                trial.check()
        traffic.join()
        g.settle(HANG_SECONDS)
        trial.check()
        if balances(g) != traffic.expected or sum(g.snapshot().steps) != 2 * transfers:
            raise Failure("a transfer was lost, or ran twice")
        return trial.recoveries


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--transfers", type=int, default=1_000_000)
    parser.add_argument("--faults", type=int, default=100)
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--keep", type=Path, help="keep the brokers' data and all logs in this folder")
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        folder = arguments.keep or Path(scratch)
        folder.mkdir(parents=True, exist_ok=True)
        recoveries = run(folder, arguments.transfers, arguments.faults, arguments.seed)
    print(f"\nAll {arguments.transfers:,} transfers ran exactly once. Seconds until every shard ran again:")
    for name, times in recoveries.items():
        target = f" (target {TARGETS[name]:g})" if name in TARGETS else ""
        print(
            f"{name:28} {len(times):3} times, median {statistics.median(times):5.1f}, worst {max(times):5.1f}{target}"
        )
    if any(max(recoveries[name], default=0) > seconds for name, seconds in TARGETS.items()):
        sys.exit("A recovery missed its target.")


if __name__ == "__main__":
    main()
