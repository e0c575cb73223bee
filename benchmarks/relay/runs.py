"""Which runs a system needs for the chosen rows, and how one is started, measured and checked."""

import sys
import time
from collections.abc import Collection, Iterator
from contextlib import closing
from dataclasses import dataclass
from pathlib import Path

from benchmarks.relay import report
from benchmarks.relay.driver import Driver
from benchmarks.relay.measures import MEASURES, Outcome, Sizes, Trial
from benchmarks.relay.meter import Meter
from benchmarks.relay.report import Result
from benchmarks.relay.systems.base import Row, System
from benchmarks.relay.workload import BenchmarkError, Workload
from chronograph.model.errors import ChronographError

_STARTED = time.monotonic()


def say(text: str) -> None:
    print(f"[{time.monotonic() - _STARTED:4.0f} s] {text}", file=sys.stderr, flush=True)


class Plan:
    """The runs of one system. Rows with the same workers and commit interval share a run."""

    def __init__(self, kind: type[System], rows: Collection[Row], sweep: bool) -> None:
        self._intervals = kind.commit_intervals
        self._planned: set[tuple[Row, int | None]] = set()
        self.waiting: dict[tuple[int, int | None], list[str]] = {}
        for row, intervals in self._intervals.items():
            for interval in intervals[: None if sweep else MEASURES[row[0]].tries] if row in rows else ():
                self._add(row, interval)

    def __iter__(self) -> Iterator[tuple[int, int | None, list[str]]]:
        """Each run's workers, commit interval and measures, with those that are added meanwhile."""
        while self.waiting:
            setup = next(iter(self.waiting))
            yield *setup, self.waiting.pop(setup)

    def fell_behind(self, row: Row, interval: int | None) -> None:
        """Have the row measured at its next interval."""
        intervals = self._intervals[row]
        for following in intervals[intervals.index(interval) + 1 :][:1]:
            self._add(row, following)

    def _add(self, row: Row, interval: int | None) -> None:
        if (row, interval) not in self._planned:
            self._planned.add((row, interval))
            self.waiting.setdefault((row[1], interval), []).append(row[0])


@dataclass
class Bench:
    servers: str
    folder: Path
    meter: Meter
    sizes: Sizes
    results: list[Result]
    """Gains a run's results once its answers are checked."""
    failed: bool = False

    def measure(self, key: str, kind: type[System], plan: Plan) -> None:
        with kind.series(self.folder / key) as make:
            for number, (workers, interval, measures) in enumerate(plan, 1):
                subject = f"{key}, {report.setup(workers, interval)}"
                try:
                    system = make(self.servers, self.folder / f"{key}{number}", interval, workers)
                    outcomes = self._run(system, measures, subject)
                except (BenchmarkError, ChronographError) as error:
                    say(f"{subject}: FAILED, so its figures do not count. {error}")
                    self.failed = True
                    continue
                for measure, outcome in outcomes.items():
                    self.results.append(Result(measure, key, workers, interval, outcome))
                    if outcome.behind:
                        plan.fell_behind((measure, workers), interval)

    def _run(self, system: System, measures: list[str], subject: str) -> dict[str, Outcome]:
        outcomes, workload = {}, Workload()
        with system.running(), closing(Driver(system)) as driver:
            # This also waits out the start.
            driver.drain(workload.for_every_account() if system.preloaded else workload.at_random(200, 0, 1))
            say(f"{subject}: started")
            for key in measures:
                outcomes[key] = MEASURES[key].take(Trial(system, driver, self.meter, workload, self.sizes))
                say(f"{subject}: {key}: {report.line(outcomes[key])}")
            workload.check(system.answers(workload.steps))
            say(f"{subject}: answers are right after {workload.steps:,} steps")
        return outcomes
