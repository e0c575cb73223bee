"""Runs the relay on each system in turn, on one local broker: every state kept, every answer checked."""

import argparse
import os
import platform
import signal
import sys
import tempfile
from collections.abc import Callable
from itertools import product
from pathlib import Path

from rich.console import Console

from benchmarks.broker import WARM_UP_SECONDS, warm_broker
from benchmarks.relay import report
from benchmarks.relay.measures import MEASURES, Sizes
from benchmarks.relay.meter import Meter
from benchmarks.relay.runs import Bench, Plan
from benchmarks.relay.systems.base import System
from benchmarks.relay.systems.flink import Flink
from benchmarks.relay.systems.ours import Chronograph
from benchmarks.relay.systems.python import Faust, Quix
from benchmarks.relay.systems.streams import Streams
from benchmarks.relay.workload import BenchmarkError
from chronograph.model.errors import ChronographError

SYSTEMS: dict[str, type[System]] = {
    "chronograph": Chronograph,
    "streams": Streams,
    "flink": Flink,
    "quix": Quix,
    "faust": Faust,
}
_JVM_WARM_UP = 20
"""The broker's warm-up and Python's grow in proportion to it."""


def parse_options() -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        "python -m benchmarks.relay", description=__doc__, formatter_class=argparse.ArgumentDefaultsHelpFormatter
    )
    add = parser.add_argument
    add("--systems", nargs="+", choices=SYSTEMS, default=list(SYSTEMS), help="what to run")
    add("--measures", nargs="+", choices=MEASURES, default=list(MEASURES), help="what to measure")
    add("--workers", nargs="+", type=int, choices=report.WORKERS, default=report.WORKERS, help="processes or threads")
    add("--seconds", type=_positive(float), default=2.0, help="length of one repeat")
    add("--warm-up", type=_positive(float), default=_JVM_WARM_UP, help="untimed seconds of load for a peer's new JVM")
    add("--repeats", type=_positive(int), default=3, help="timed repeats of each measure")
    add("--sweep", action="store_true", help="try several commit intervals for each peer, not just the best known")
    add("--keep", type=Path, metavar="FOLDER", help="keep the broker's data and all logs in a new folder under this")
    return parser.parse_args()


def _positive(kind: type) -> Callable[[str], float]:
    def positive_number(text: str) -> float:
        if not (value := kind(text)) > 0:
            raise ValueError(text)
        return value

    return positive_number


def run_all(options: argparse.Namespace, folder: Path, results: list[report.Result]) -> bool:
    """Adds to `results` as it goes, and gives whether every run succeeded."""
    rows = set(product(options.measures, options.workers))
    plans = {key: plan for key in options.systems if (plan := Plan(SYSTEMS[key], rows, options.sweep)).waiting}
    if not plans:
        raise BenchmarkError("None of these systems has these measures with so many workers.")
    for key in plans:
        SYSTEMS[key].install()
    os.environ["CHRONOGRAPH_CACHE"] = str(folder / "cache")
    with warm_broker(folder / "kafka", WARM_UP_SECONDS * options.warm_up / _JVM_WARM_UP) as broker:
        sizes = Sizes(options.seconds, options.warm_up, options.repeats)
        bench = Bench(broker.servers, folder, Meter(broker.directory), sizes, results)
        for key, plan in plans.items():
            bench.measure(key, SYSTEMS[key], plan)
    return not bench.failed


def show(results: list[report.Result]) -> None:
    console = Console(width=300, highlight=False)
    console.print(
        f"{os.cpu_count()} cores, {platform.system()} {platform.machine()}, Python {platform.python_version()}"
    )
    for table in report.tables(results, {result.system: SYSTEMS[result.system].title for result in results}):
        console.print(table)


def main() -> None:
    options = parse_options()
    # Unwind when told to stop, so that the tables are printed and the temporary folder goes.
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    results: list[report.Result] = []
    try:
        if options.keep:
            options.keep.mkdir(parents=True, exist_ok=True)
            succeeded = run_all(options, Path(tempfile.mkdtemp(prefix="relay-", dir=options.keep)).absolute(), results)
        else:
            with tempfile.TemporaryDirectory(prefix="relay-") as folder:
                succeeded = run_all(options, Path(folder), results)
    except (BenchmarkError, ChronographError) as error:
        sys.exit(str(error))
    except KeyboardInterrupt:
        sys.exit("Interrupted. The tables have only the runs whose answers were checked.")
    finally:
        if results:
            show(results)
    if not succeeded:
        sys.exit("Some runs failed and have no figures. Their causes are above; --keep FOLDER keeps the logs.")


if __name__ == "__main__":
    main()
