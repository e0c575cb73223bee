"""`chronograph demo`."""

import random
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import UTC, datetime
from typing import TYPE_CHECKING, Annotated

import typer

from chronograph.cli import depots, output
from chronograph.cli.depots import Deliver, Ship, graph
from chronograph.log.urls import KAFKA, MEMORY
from chronograph.model.errors import NeedsCode

if TYPE_CHECKING:
    from chronograph.client.connection import Connection

_DEPOTS = [f"depot/{city}" for city in ("cairo", "lagos", "lima", "oslo", "perth", "seoul")]
_ORDERS = 10_000
_STOCK = "select key as depot, crates from depot order by key"
_ROUTES = "select source, target, count as shipments from edges order by count desc, source, target limit 3"


def demo(
    url: Annotated[
        str, typer.Option("--url", metavar="URL", help="kafka://host:port, or a file in which to keep the graph.")
    ] = MEMORY,
) -> None:
    """Build a small graph, and query its present and its past."""
    rng = random.Random(1)
    with graph.connect(url) as g, _worker(g):
        print(f"Six depots, each a vertex with its own behaviour, get 500 crates each (log: {g.url}).")
        for address in _DEPOTS:
            g.send(address, Deliver(500))
        g.settle()
        earlier, start = datetime.now(UTC), time.perf_counter()
        for _ in range(_ORDERS):
            source, target = rng.sample(_DEPOTS, 2)
            g.send(source, Ship(target, rng.randint(1, 20)))
        g.settle()
        print(f"They handle {_ORDERS:,} shipping orders, exactly once, in {time.perf_counter() - start:.2f} s.")
        _report(g, earlier)


def _report(g: "Connection", earlier: datetime) -> None:
    now = g.snapshot()
    for title, snapshot, query in (
        ("Now", now, _STOCK),
        (f"At {earlier:%H:%M:%S.%f} UTC, before the orders", g.snapshot(at=earlier), _STOCK),
        ("The busiest routes", now, _ROUTES),
    ):
        print(f"\n{title}:  {query}")
        output.show_relation(snapshot.sql(query))
    steps = g.history("depot/oslo")
    print(f"\nThe history of depot/oslo, the last 5 of its {len(steps):,} steps:")
    output.show_fields(["version", "sender", "command", "state"], steps[-5:])
    if g.url != MEMORY:
        print(f"\nAsk it more:  chronograph sql {graph.name} 'select * from events limit 5' --url {g.url}")


@contextmanager
def _worker(g: "Connection") -> Iterator[None]:
    """On Kafka the behaviours run in a Faust worker. An embedded connection runs them itself."""
    if not g.url.startswith(KAFKA):
        yield
        return
    print("Starting a Faust worker.")
    command = [sys.executable, "-m", "chronograph", "worker", depots.__name__, "--url", g.url]
    with tempfile.TemporaryFile("w+") as log, subprocess.Popen(command, stdout=log, stderr=log) as worker:
        try:
            while worker.poll() is None and not g.is_running():
                time.sleep(0.1)
            yield
        except NeedsCode:
            log.seek(0)
            raise NeedsCode(f"the demo's worker did not start:\n{log.read()}") from None
        finally:
            worker.terminate()
