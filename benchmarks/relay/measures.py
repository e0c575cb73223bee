"""What is measured, and how one worker is warmed up, timed and checked."""

import time
from collections.abc import Callable
from contextlib import closing
from dataclasses import dataclass

import numpy as np

from benchmarks.relay.driver import Driver, paced
from benchmarks.relay.systems.base import System
from benchmarks.relay.workload import Workload

# One repeat's figures by name. The first is the one by which settings are compared.
Figures = dict[str, float]
RATE, MEDIAN, P99 = "steps/s", "median ms", "p99 ms"

_BACKLOG_PROBE_EVERY = 1000
_PROBES_A_SECOND = 100
# At 50 commands a second a JVM would need minutes to compile its hot paths.
_WARM_UP_RATE = 1000


@dataclass(frozen=True)
class Sizes:
    backlog_steps: int
    seconds: float
    warm_up_seconds: float
    repeats: int


@dataclass(frozen=True)
class Trial:
    system: System
    driver: Driver
    workload: Workload
    sizes: Sizes


@dataclass(frozen=True)
class Backlog:
    title: str
    hops: int

    def warm_up(self, trial: Trial) -> None:
        busy = 0.0
        while busy < trial.sizes.warm_up_seconds:
            busy += self._drain(trial)[1]

    def repeat(self, trial: Trial) -> Figures:
        steps, seconds = self._drain(trial)
        return {RATE: steps / seconds}

    def _drain(self, trial: Trial) -> tuple[int, float]:
        count = int(trial.sizes.backlog_steps * trial.system.backlog_share) // (self.hops + 1)
        commands = trial.workload.at_random(count, self.hops, _BACKLOG_PROBE_EVERY)
        return commands.steps, trial.driver.drain(commands)


@dataclass(frozen=True)
class Latency:
    title: str
    hops: int
    rate: int

    def warm_up(self, trial: Trial) -> None:
        self._latencies(trial, max(self.rate, _WARM_UP_RATE), trial.sizes.warm_up_seconds)

    def repeat(self, trial: Trial) -> Figures:
        median, p99 = np.percentile(self._latencies(trial, self.rate, trial.sizes.seconds), [50, 99])
        return {MEDIAN: median * 1000, P99: p99 * 1000}

    def _latencies(self, trial: Trial, rate: int, seconds: float) -> list[float]:
        commands = trial.workload.at_random(int(rate * seconds), self.hops, max(1, rate // _PROBES_A_SECOND))
        return trial.driver.latencies(commands, rate)


class Ask(Latency):
    """The time that a call takes to return the committed reply. Only Chronograph has such a call."""

    def warm_up(self, trial: Trial) -> None:
        self._latencies(trial, self.rate, trial.sizes.warm_up_seconds / 5)

    def _latencies(self, trial: Trial, rate: int, seconds: float) -> list[float]:
        commands = trial.workload.at_random(int(rate * seconds), hops=0, probe_every=1)
        latencies = []
        for account, amount in paced(zip(commands.accounts.tolist(), commands.amounts.tolist(), strict=True), rate):
            start = time.perf_counter()
            trial.system.ask(account, amount)
            latencies.append(time.perf_counter() - start)
        return latencies


MEASURES: dict[str, Backlog | Latency] = {
    "backlog": Backlog("Backlog, no hop", hops=0),
    "backlog-hops": Backlog("Backlog, ten hops", hops=10),
    "latency-hops": Latency("Ten hops at 1,000/s", hops=10, rate=1000),
    "latency": Latency("One step at 50/s", hops=0, rate=50),
    "ask": Ask("ask at 50/s", hops=0, rate=50),
}


def run(measure: Backlog | Latency, system: System, sizes: Sizes, say: Callable[[str], None]) -> list[Figures]:
    """Start a worker on fresh topics and give each repeat's figures, if its final answers are right."""
    say("starting")
    with system.running(), closing(Driver(system)) as driver:
        trial = Trial(system, driver, Workload(), sizes)
        # This waits out the start, and has every measure begin with all the accounts in place.
        driver.drain(trial.workload.for_every_account())
        say("warming up")
        measure.warm_up(trial)
        repeats = []
        for _ in range(sizes.repeats):
            repeats.append(measure.repeat(trial))
            say(", ".join(f"{value:,.1f} {name}" for name, value in repeats[-1].items()))
        trial.workload.check(system.answers(trial.workload.steps))
        say(f"answers are right after {trial.workload.steps:,} steps")
    return repeats
