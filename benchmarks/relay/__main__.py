"""Runs the relay on each system in turn, on one local broker: one worker each, exactly once, every state kept."""

import argparse
import os
import platform
import signal
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

from rich.console import Console

from benchmarks.relay import kafka, measures, report
from benchmarks.relay.measures import MEASURES, Sizes
from benchmarks.relay.systems.base import System
from benchmarks.relay.systems.ours import Chronograph
from benchmarks.relay.systems.quix import Quix
from benchmarks.relay.systems.streams import Streams
from benchmarks.relay.workload import BenchmarkError
from chronograph.broker import LocalKafka
from chronograph.model.errors import ChronographError

SYSTEMS: dict[str, type[System]] = {"chronograph": Chronograph, "streams": Streams, "quix": Quix}
_STARTED = time.monotonic()


def parse_options() -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        "python -m benchmarks.relay", description=__doc__, formatter_class=argparse.ArgumentDefaultsHelpFormatter
    )
    add = parser.add_argument
    add("--systems", nargs="+", choices=SYSTEMS, default=list(SYSTEMS), help="what to run")
    add("--measures", nargs="+", choices=MEASURES, default=list(MEASURES), help="what to measure")
    add("--steps", type=_positive(int), default=2_000_000, help="steps in a backlog; Quix Streams gets a tenth")
    add("--seconds", type=_positive(float), default=10, help="length of one repeat of a latency measure")
    add("--warm-up", type=_positive(float), default=20, help="untimed seconds of load for the broker and each worker")
    add("--repeats", type=_positive(int), default=3, help="timed repeats on each worker")
    add("--sweep", action="store_true", help="try several commit intervals for each peer, not just the best known")
    add("--keep", type=Path, metavar="FOLDER", help="keep the broker's data and all logs in a new folder under this")
    return parser.parse_args()


def _positive(kind: type) -> Callable[[str], float]:
    def positive_number(text: str) -> float:
        if not (value := kind(text)) > 0:
            raise ValueError(text)
        return value

    return positive_number


def progress(subject: str) -> Callable[[str], None]:
    return lambda text: print(f"[{time.monotonic() - _STARTED:4.0f} s] {subject}: {text}", file=sys.stderr)


def run_all(options: argparse.Namespace, folder: Path) -> tuple[report.Results, bool]:
    """The best result of each measure and system, and whether every run succeeded."""
    sizes = Sizes(options.steps, options.seconds, options.warm_up, options.repeats)
    runs = [
        (measure, key, interval)
        for measure in dict.fromkeys(options.measures)
        for key in dict.fromkeys(options.systems)
        for interval in SYSTEMS[key].commit_intervals.get(measure, ())[: None if options.sweep else 1]
    ]
    if not runs:
        raise BenchmarkError("None of these systems has these measures: only chronograph has ask.")
    results: dict[tuple[str, str], report.Result] = {}
    succeeded = True
    for key in options.systems:
        SYSTEMS[key].install()
    with LocalKafka(folder / "kafka", settings=kafka.BROKER_SETTINGS) as broker:
        progress("broker")("warming up")
        kafka.warm_broker(broker.servers, sizes.warm_up_seconds)
        for number, (measure, key, interval) in enumerate(runs, 1):
            system = SYSTEMS[key](broker.servers, folder / f"{key}{number}", interval)
            setting = "" if interval is None else f" at {interval} ms"
            say = progress(f"{number}/{len(runs)} {measure}, {key}{setting}")
            try:
                result = report.Result(interval, measures.run(MEASURES[measure], system, sizes, say))
            except (BenchmarkError, ChronographError) as error:
                say(f"FAILED. {error}")
                succeeded = False
                continue
            results[measure, key] = max(result, results.get((measure, key), result), key=lambda each: each.merit)
    return results, succeeded


def main() -> None:
    options = parse_options()
    # Unwind when told to stop, so that the temporary folder goes too.
    signal.signal(signal.SIGTERM, lambda number, _: sys.exit(128 + number))
    try:
        if options.keep:
            options.keep.mkdir(parents=True, exist_ok=True)
            results, succeeded = run_all(options, Path(tempfile.mkdtemp(prefix="relay-", dir=options.keep)).absolute())
        else:
            with tempfile.TemporaryDirectory(prefix="relay-") as folder:
                results, succeeded = run_all(options, Path(folder))
    except (BenchmarkError, ChronographError) as error:
        sys.exit(str(error))
    titles = {key: SYSTEMS[key].title for key in options.systems}
    console = Console(width=160, highlight=False)
    console.print(
        f"{os.cpu_count()} cores, {platform.system()} {platform.machine()}, Python {platform.python_version()}"
    )
    for table in report.figures_table(results, titles), report.targets_table(results, titles):
        if table.rows:
            console.print(table)
    if not succeeded:
        sys.exit("Some runs failed and have no figures. Their causes are above; --keep FOLDER keeps the logs.")


if __name__ == "__main__":
    main()
