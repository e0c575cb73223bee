"""Real workers for a benchmark, and the wait until they have shared out the shards."""

import os
import sys
import tempfile
import time
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from pathlib import Path

import psutil

from chronograph.broker.process import Tethered
from chronograph.client.connection import Connection

ROOT = Path(__file__).parents[1]
START_SECONDS = 120.0


@contextmanager
def copies(command: Sequence[str], count: int, folder: Path, grace: float, **env: str) -> Iterator[list[Tethered]]:
    """Run a command so many times, each in a new folder under `folder`. They get `grace` seconds to stop."""
    path = os.pathsep.join(filter(None, [str(ROOT), os.environ.get("PYTHONPATH")]))
    with ExitStack() as stack:
        started = []
        for number in range(count):
            (home := folder / f"worker-{number}").mkdir()
            started.append(Tethered(command, home / "log", os.environ | env | {"PYTHONPATH": path}, cwd=home))
            stack.callback(started[-1].end, grace)
        for process in started:
            stack.callback(process.terminate)
        yield started


@contextmanager
def workers(g: Connection, module: str, count: int) -> Iterator[list[psutil.Process]]:
    """Run so many workers of the module's graph. They own all shards on entry, and may still be restoring them."""
    command = [sys.executable, "-m", "chronograph", "worker", module, "--url", g.url]
    with tempfile.TemporaryDirectory() as folder, copies(command, count, Path(folder), grace=10) as started:
        stored, deadline = g.stored(), time.monotonic() + START_SECONDS
        while len(owners := stored.log.owners() or {}) < stored.partitions or len(set(owners.values())) != count:
            if time.monotonic() > deadline:
                raise SystemExit(f"the workers did not start:\n{started[0].output()}")
            time.sleep(0.05)
        yield [psutil.Process(process.pid) for process in started]
