"""What is measured on a running system. Each measure lasts a given time, however fast the system or the machine is."""

import statistics
import time
from collections.abc import Iterator
from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from benchmarks.relay.driver import Driver, paced
from benchmarks.relay.job import ACCOUNTS
from benchmarks.relay.meter import COSTS, Meter
from benchmarks.relay.systems.base import System
from benchmarks.relay.workload import Commands, Routes, Workload, routes
from chronograph.wire.records import partition_of

# One repeat's figures by name.
Figures = dict[str, float]
RATE, MEDIAN, P99 = "steps/s", "median ms", "p99 ms"

_BACKLOG_PROBE_EVERY = 1000
# At 50 commands a second a JVM would need minutes to compile its hot paths.
_WARM_UP_RATE = 1000
# The broker compiles again for each new mix of requests, and latencies show that. So every system waits it out.
_BROKER_SHARE = 0.5


@dataclass(frozen=True)
class Sizes:
    seconds: float
    warm_up_seconds: float
    repeats: int


@dataclass(frozen=True)
class Trial:
    system: System
    driver: Driver
    meter: Meter
    workload: Workload
    sizes: Sizes

    def warming_up(self, least_share: float = 0) -> Iterator[None]:
        """Yields until the system's warm-up is over, and at least twice."""
        deadline = time.monotonic() + self.sizes.warm_up_seconds * max(least_share, self.system.warm_up_share())
        yield from (None, None)
        while time.monotonic() < deadline:
            yield

    def latencies(self, hops: int, rate: float, seconds: float, probes_a_second: int = 100) -> np.ndarray:
        """In ms, in the order of sending."""
        every = max(1, int(rate / probes_a_second))
        commands = self.workload.at_random(int(rate * seconds), hops, every, closing=0)
        return np.array(self.driver.latencies(commands, rate)) * 1000


@dataclass(frozen=True)
class Outcome:
    repeats: list[Figures]
    behind: bool = False
    """The system did not keep up, so the figures tell of a queue and not of the system."""

    def values(self, figure: str) -> list[float]:
        return [repeat[figure] for repeat in self.repeats]

    def median(self, figure: str) -> float:
        return statistics.median(self.values(figure))

    @property
    def merit(self) -> tuple[bool, float]:
        """Higher is better."""
        return not self.behind, self.median(RATE) if RATE in self.repeats[0] else -self.median(MEDIAN)


@dataclass(frozen=True)
class Measure:
    title: str
    hops: int
    tries: int = 1
    """How many of a peer's commit intervals are measured without a sweep."""

    def take(self, trial: Trial) -> Outcome:
        raise NotImplementedError


class Backlogs:
    """Warms a system up on backlogs, and sizes each by the best rate so far.

    By the last rate, a backlog that is mostly a wait for commits would lead to ever smaller ones.
    """

    def __init__(self, trial: Trial, hops: int, along: Routes | None = None) -> None:
        self._trial, self._hops, self._routes = trial, hops, along
        # Long waits for commits weigh on a short backlog, so a system that has them gets more.
        waits = (trial.system.commit_interval or 0) * (hops + 1) >= 500
        self._seconds = trial.sizes.seconds * (2 if waits else 1)
        self.rate = self._best = float(trial.system.modest_rate)
        for _ in trial.warming_up():
            self._drain(self._seconds / 2)

    def drain(self) -> np.ndarray:
        """Sets `rate`, and gives the costs of a step."""
        return self._drain(self._seconds)

    def _drain(self, seconds: float) -> np.ndarray:
        trial = self._trial
        commands = self._commands(int(self._best * seconds) // (self._hops + 1))
        trial.driver.stage(commands)
        before = trial.meter.read(trial.system)
        self.rate = commands.steps / trial.driver.release(commands)
        self._best = max(self._best, self.rate)
        return (trial.meter.read(trial.system) - before) / commands.steps

    def _commands(self, count: int) -> Commands:
        if self._routes is None:
            return self._trial.workload.at_random(count, self._hops, _BACKLOG_PROBE_EVERY)
        return self._trial.workload.along(self._routes, count, self._hops, _BACKLOG_PROBE_EVERY)


class Backlog(Measure):
    def take(self, trial: Trial) -> Outcome:
        backlogs, repeats = Backlogs(trial, self.hops), []
        for _ in range(trial.sizes.repeats):
            costs = backlogs.drain()
            repeats.append({RATE: backlogs.rate} | _named(costs, "a step"))
        return Outcome(repeats)


class Crossing(Measure):
    """Backlogs whose every hop goes to the other worker, in turn with backlogs whose every hop stays."""

    def take(self, trial: Trial) -> Outcome:
        owner = {partition: worker for worker, share in enumerate(trial.system.shares()) for partition in share}
        owners = np.array([owner[partition_of(b"account/%d" % account, len(owner))] for account in range(ACCOUNTS)])
        staying, crossing = (Backlogs(trial, self.hops, routes(owners, self.hops, each)) for each in (False, True))
        repeats = []
        for _ in range(trial.sizes.repeats):
            costs = staying.drain()
            more = (crossing.drain() - costs) * (self.hops + 1) / self.hops
            rates = {RATE: crossing.rate, f"{RATE} if none crosses": staying.rate}
            repeats.append(rates | _named(costs, "a step if none crosses") | _named(more, "more for a crossing"))
        return Outcome(repeats)


class Load(Measure):
    """A staircase: the load rises after a trial that keeps the limit and falls after one that does not.

    Unlike a bisection, it recovers from an unlucky trial. The repeats are the highest loads that kept the limit.
    """

    LIMIT_MS: ClassVar = 250

    def take(self, trial: Trial) -> Outcome:
        wanted, passed = trial.sizes.repeats, []
        load, factor, rising = 0.6 * Backlogs(trial, self.hops).rate, 1.3, None
        for number in range(1, 3 * wanted + 3):
            rate = load / (self.hops + 1)
            figures = _percentiles(trial.latencies(self.hops, rate, trial.sizes.seconds, probes_a_second=400))
            if kept := figures[P99] < self.LIMIT_MS:
                passed.append({RATE: load} | figures)
            if number >= 2 * wanted + 2 and len(passed) >= wanted:
                break
            if rising not in (None, kept):
                factor = max(factor**0.5, 1.05)
            load, rising = load * factor if kept else load / factor, kept
        if not passed:
            return Outcome([{RATE: 0.0} | figures], behind=True)
        return Outcome(sorted(passed, key=lambda each: each[RATE])[-wanted:])


@dataclass(frozen=True, kw_only=True)
class Latency(Measure):
    rate: int

    def take(self, trial: Trial) -> Outcome:
        for _ in trial.warming_up(_BROKER_SHARE):
            self._latencies(trial, max(self.rate, _WARM_UP_RATE), trial.sizes.seconds / 4)
        samples = [self._latencies(trial, self.rate, trial.sizes.seconds) for _ in range(trial.sizes.repeats)]
        return Outcome(list(map(_percentiles, samples)), behind=2 * sum(map(_queues_up, samples)) >= len(samples))

    def _latencies(self, trial: Trial, rate: int, seconds: float) -> np.ndarray:
        return trial.latencies(self.hops, rate, seconds)


class Ask(Latency):
    """The time that a call takes to return the committed reply. Only Chronograph has such a call."""

    def _latencies(self, trial: Trial, rate: int, seconds: float) -> np.ndarray:
        # One call waits for the other, so the warm-up cannot have a higher rate.
        commands = trial.workload.at_random(int(self.rate * seconds), hops=0, probe_every=1)
        latencies = []
        for _, call in paced(zip(commands.accounts.tolist(), commands.amounts.tolist(), strict=True), self.rate):
            start = time.perf_counter()
            trial.system.ask(*call)
            latencies.append(time.perf_counter() - start)
        return np.array(latencies) * 1000


def _named(costs: np.ndarray, of: str) -> Figures:
    return {f"{name}, {of}": cost for name, cost in zip(COSTS, costs.tolist(), strict=True)}


def _percentiles(latencies: np.ndarray) -> Figures:
    return dict(zip((MEDIAN, P99), np.percentile(latencies, [50, 99]).tolist(), strict=True))


def _queues_up(latencies: np.ndarray) -> bool:
    """Whether the last third of the commands waited far longer than the first, or most of them over a second."""
    third = max(1, len(latencies) // 3)
    first, last = np.median(latencies[:third]), np.median(latencies[-third:])
    return bool(last > max(1.5 * first, first + 50) or np.median(latencies) > 1000)


MEASURES: dict[str, Measure] = {
    "backlog": Backlog("Backlog, no hop", hops=0),
    "backlog-hops": Backlog("Backlog, ten hops", hops=10),
    # The best interval for a bound on latency depends on how long a commit takes on the machine.
    "load": Load(f"Highest load of ten hops, p99 under {Load.LIMIT_MS} ms", hops=10, tries=2),
    # Near the point of falling behind, a peer is slow at its shortest interval without a queue that grows.
    "latency-hops": Latency("Ten hops at 1,000/s", hops=10, rate=1000, tries=2),
    "latency": Latency("One step at 50/s", hops=0, rate=50),
    "ask": Ask("ask at 50/s", hops=0, rate=50),
    "crossing": Crossing("Backlog, ten hops that all cross workers", hops=10),
}
