"""Sends commands to a running system and times, from outside, when a committed reader sees them finished."""

import random
import threading
import time
from collections.abc import Iterable, Iterator
from typing import TypeVar

from benchmarks.relay import kafka
from benchmarks.relay.job import done_topic
from benchmarks.relay.systems.base import System
from benchmarks.relay.workload import BenchmarkError, Commands

T = TypeVar("T")

# Above this rate, a request and a wake-up for each command would take much of the cores from the system.
_BATCHING_RATE = 1000
_BATCH_MS = 2


def paced(items: Iterable[T], rate: float, nap: float = 0) -> Iterator[tuple[float, T]]:
    """The items as Poisson arrivals, each with the time when it was due. No sleep is shorter than `nap`.

    Even spacing could fall into step with a system's commit interval.
    """
    gaps = random.Random(1)
    due = time.perf_counter()
    for item in items:
        due += gaps.expovariate(rate)
        if (wait := due - time.perf_counter()) > 0:
            time.sleep(max(wait, nap))
        yield due, item


class Driver:
    def __init__(self, system: System) -> None:
        self._system = system
        self._prompt = kafka.producer(system.servers, {"linger.ms": 0})
        self._batching = kafka.producer(system.servers, {"linger.ms": 2 * _BATCH_MS})
        for producer in self._prompt, self._batching:
            producer.list_topics(system.commands_topic)
        self._bulk = kafka.producer(
            system.servers,
            {
                "transactional.id": f"{system.name}-backlog",
                "transaction.timeout.ms": 600_000,
                "linger.ms": 20,
                "compression.type": "lz4",
            },
        )
        self._bulk.init_transactions()
        self._seen: dict[int, float] = {}
        self._fault: str | None = None
        self._closed = False
        self._observer = threading.Thread(target=self._observe, daemon=True)
        self._observer.start()

    def close(self) -> None:
        self._closed = True
        self._observer.join()

    def drain(self, commands: Commands) -> float:
        """The seconds that the system takes for a backlog."""
        self.stage(commands)
        return self.release(commands)

    def stage(self, commands: Commands) -> None:
        """Write a backlog in one transaction, and leave that open.

        So it appears all at once before a worker that is already warm, and producing it takes none of the cores while
        the clock runs.
        """
        topic, produce = self._system.commands_topic, self._bulk.produce
        self._bulk.begin_transaction()
        for key, value, _ in commands.records():
            try:
                produce(topic, value, key)
            except BufferError:
                self._bulk.flush()
                produce(topic, value, key)
        self._bulk.flush()

    def release(self, commands: Commands) -> float:
        """Commit the staged backlog, and give the seconds until it is finished."""
        released = time.perf_counter()
        self._bulk.commit_transaction()
        return max(self._finished(commands.probe_numbers)) - released

    def latencies(self, commands: Commands, rate: float) -> list[float]:
        """For each probe, the seconds from when it was due to seeing its last step."""
        topic, sent = self._system.commands_topic, {}
        producer, nap = (self._batching, _BATCH_MS / 1000) if rate > _BATCHING_RATE else (self._prompt, 0)
        for due, (key, value, probe) in paced(commands.records(), rate, nap):
            if probe:
                sent[probe] = due
            producer.produce(topic, value, key)
        producer.flush()
        return [end - start for start, end in zip(sent.values(), self._finished(list(sent)), strict=True)]

    def _finished(self, probes: list[int]) -> list[float]:
        """Wait for the probes, and give the time at which each was seen."""
        for probe in probes:
            deadline = time.monotonic() + kafka.STALL_SECONDS
            while probe not in self._seen and not self._fault:
                self._system.require_running()
                if time.monotonic() > deadline:
                    raise self._system.failure(f"left a command unfinished for {kafka.STALL_SECONDS} s")
                time.sleep(0.05)
        if self._fault:
            raise BenchmarkError(self._fault)
        return [self._seen[probe] for probe in probes]

    def _observe(self) -> None:
        consumer = kafka.committed_reader(self._system.servers, done_topic(self._system.name), partitions=1)
        while not self._closed:
            if (record := consumer.poll(0.2)) is None:
                continue
            now = time.perf_counter()
            if record.error():
                self._fault = f"The observer cannot read: {record.error().str()}"
            elif (probe := int(record.value())) in self._seen:
                self._fault = f"Probe {probe} finished twice."
            else:
                self._seen[probe] = now
        consumer.close()
