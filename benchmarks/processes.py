"""Real workers for a benchmark, and the wait until they have shared out the shards."""

import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path

from chronograph.broker.process import Tethered
from chronograph.client.connection import Connection

_START_SECONDS = 120.0


@contextmanager
def workers(g: Connection, module: str, count: int) -> Iterator[None]:
    """Run so many workers of the module's graph. They own all shards on entry, and may still be restoring them."""
    command = [sys.executable, "-m", "chronograph", "worker", module, "--url", g.url]
    with tempfile.TemporaryDirectory() as folder, ExitStack() as stack:
        started = [Tethered(command, Path(folder, f"worker-{number}.log")) for number in range(count)]
        for process in started:
            stack.callback(process.end, 10)
            stack.callback(process.terminate)
        stored, deadline = g.stored(), time.monotonic() + _START_SECONDS
        while len(owners := stored.log.owners() or {}) < stored.partitions or len(set(owners.values())) != count:
            if time.monotonic() > deadline:
                raise SystemExit(f"the workers did not start:\n{started[0].output()}")
            time.sleep(0.05)
        yield
