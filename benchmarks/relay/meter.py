"""What a run has cost so far, as seen from outside."""

from pathlib import Path

import numpy as np
import psutil

from benchmarks.relay.systems.base import System

COSTS = ("worker CPU µs", "broker CPU µs", "bytes written")


class Meter:
    """For the broker that this process started in `folder`."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder
        (self._broker,) = (child for child in psutil.Process().children() if "kafka.Kafka" in child.cmdline())

    def read(self, system: System) -> np.ndarray:
        """The running totals of `COSTS`."""
        workers = sum(_cpu_micros(psutil.Process(process.pid)) for process in system.processes)
        broker = _cpu_micros(self._broker)
        written = sum(segment.stat().st_size for segment in self._folder.rglob(f"{system.name}[.-]*/*.log"))
        return np.array([workers, broker, written])


def _cpu_micros(process: psutil.Process) -> float:
    return sum(process.cpu_times()[:2]) * 1e6
