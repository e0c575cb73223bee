"""The fault run's faults: their order, how each is made, and how its recovery is timed."""

import json
import random
import signal
import time
from collections.abc import Callable, Collection
from typing import NamedTuple

from chronograph.broker import LocalKafka
from chronograph.client.connection import Connection
from chronograph.log.reading import read
from chronograph.model.errors import NeedsCode, Unreachable
from tests.support.workers import Worker, Workers, eventually, owners

ACCOUNTS = 10_000
PARTITIONS = 6
WORKERS = 3
HANG_SECONDS = 120
"""So long without progress is a hang."""


class Failure(Exception):
    pass


class Cluster:
    """Each fault returns the seconds until every shard ran again, which a `settle` shows."""

    def __init__(self, kafka: LocalKafka, workers: Workers, g: Connection, rng: random.Random) -> None:
        self.g = g
        self._kafka, self._workers, self._rng = kafka, workers, rng
        self.alive = [self._start() for _ in range(WORKERS)]
        self._await_all()

    def suffer(self, name: str) -> float:
        """Returns once the cluster is whole again."""
        time.sleep(self._rng.uniform(0, 0.3))
        seconds = FAULTS[name].make(self)
        self._await_all()
        return seconds

    def settle(self) -> None:
        """It waits for as long as there is progress, so a slow machine does not pass for a hang."""
        deadline = time.monotonic() + HANG_SECONDS
        while True:
            try:
                return self.g.settle()
            except (NeedsCode, Unreachable):  # After an outage, the group may be empty for a while.
                self._require_alive()
                if time.monotonic() > deadline:
                    raise

    def _start(self) -> Worker:
        return self._workers.process("tests.support.bank", self._kafka.url, GRAPH_PARTITIONS=str(PARTITIONS))

    def _require_alive(self) -> None:
        for worker in self.alive:
            if worker.poll() is not None:
                raise Failure(f"the worker of {worker.log} ended by itself:\n{worker.output}")

    def _all_run(self) -> bool:
        self._require_alive()
        return len(owners(self.g)) == len(self.alive)

    def _await_all(self) -> None:
        eventually(self._all_run, HANG_SECONDS, "every worker's assignment")
        self.settle()

    def _victim(self) -> Worker:
        return self.alive.pop(self._rng.randrange(len(self.alive)))

    def _recovery(self, start: float) -> float:
        self.settle()
        return time.monotonic() - start

    def _pause(self, begin: Callable[[], object]) -> float:
        """How long shards stood still for a change of the group, which comes at a moment of the workers' choosing.

        It counts from the first note that a shard has stopped, which its owner writes right after its last commit.
        It ends with a `settle` that began once the group had changed, so that no earlier owner can have served it.
        """
        graph = self.g.stored()
        log, attempts = graph.log, graph.places(graph.topics.attempts)
        before, start = log.bounds(attempts), time.time()
        begin()
        eventually(self._all_run, HANG_SECONDS, "the change of the group")
        self.settle()
        end = time.time()
        notes = read(log, {place: (before[place].end, bounds.end) for place, bounds in log.bounds(attempts).items()})
        stops = [note.timestamp()[1] / 1000 for note in notes if json.loads(note.value()).get("stopped")]
        return end - min(stops, default=start)

    def add_worker(self) -> float:
        return self._pause(lambda: self.alive.append(self._start()))

    def stop_worker(self) -> float:
        victim = self._victim()
        seconds = self._pause(victim.terminate)
        if victim.wait(HANG_SECONDS) != 0:
            raise Failure(f"the worker of {victim.log} did not stop cleanly:\n{victim.output}")
        return seconds

    def kill_worker(self) -> float:
        start = time.monotonic()
        self._victim().end()
        return self._recovery(start)

    def freeze_worker(self) -> float:
        """For longer than its session of six seconds. The time counts from its waking."""
        victim = self._rng.choice(self.alive)
        victim.send_signal(signal.SIGSTOP)
        time.sleep(self._rng.uniform(6.5, 7.5))
        victim.send_signal(signal.SIGCONT)
        return self._recovery(time.monotonic())

    def kill_broker(self, and_worker: bool = False) -> float:
        node, start = self._rng.randrange(3), time.monotonic()
        self._kafka.kill(node)
        if and_worker:
            self._victim().end()
        if at_once := self._rng.random() < 0.5:  # Else two brokers must be enough.
            self._kafka.restart(node)
        seconds = self._recovery(start)
        if not at_once:
            self._kafka.restart(node)
        self._kafka.wait_ready(2 * HANG_SECONDS)
        return seconds

    def kill_brokers(self) -> float:
        """The time counts from when the brokers serve again."""
        for node in range(3):
            self._kafka.kill(node)
        time.sleep(self._rng.uniform(2, 8))
        for node in range(3):
            self._kafka.restart(node)
        self._kafka.wait_ready(2 * HANG_SECONDS)
        return self._recovery(time.monotonic())

    def move_vertex(self) -> float:
        start = time.monotonic()
        self.g.move(f"account/{self._rng.randrange(ACCOUNTS)}", self._rng.randrange(PARTITIONS))
        return self._recovery(start)

    def add_shard(self) -> float:
        start = time.monotonic()
        self.g.rescale(self.g.stored().partitions + 1)
        return self._recovery(start)


class Fault(NamedTuple):
    make: Callable[[Cluster], float]
    weight: float
    workers: int = 0
    """How it changes their number."""


FAULTS = {
    "freeze a worker": Fault(Cluster.freeze_worker, 2),
    "kill a worker": Fault(Cluster.kill_worker, 6, -1),
    "add a worker": Fault(Cluster.add_worker, 14, +1),
    "stop a worker": Fault(Cluster.stop_worker, 7, -1),
    "kill a broker": Fault(Cluster.kill_broker, 1.5),
    "kill a broker and a worker": Fault(lambda cluster: cluster.kill_broker(and_worker=True), 0.7, -1),
    "kill all brokers": Fault(Cluster.kill_brokers, 0.4),
    "move a vertex": Fault(Cluster.move_vertex, 0.5),
    "add a shard": Fault(Cluster.add_shard, 0.2),
}


def schedule(count: int, sorts: Collection[str], rng: random.Random) -> list[str]:
    """Each sort comes once, and then they are drawn. There are always one to three workers."""
    names: list[str] = []
    alive = WORKERS
    for _ in range(count):
        possible = [name for name in sorts if 1 <= alive + FAULTS[name].workers <= WORKERS]
        if not possible:
            raise Failure(f"none of these faults can be made with {alive} running")
        new = [name for name in possible if name not in names]
        names += new[:1] or rng.choices(possible, [FAULTS[name].weight for name in possible])
        alive += FAULTS[names[-1]].workers
    return names
