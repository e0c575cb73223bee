"""Times Avro, envelopes, ingress, the change feed and I/O vertices beside plain JSON commands.

    python -m benchmarks.outside [--commands N] [--repeats N] [MEASURE ...]

Each measure starts a Faust worker on the relay benchmark's job, without hops. A backlog appears in one transaction, and
the clock stops when a committed reader has seen its last probe. Every account's count and total are checked.
"""

import argparse
import json
import os
import statistics
import sys
import tempfile
from collections.abc import Callable, Iterator
from contextlib import closing
from dataclasses import dataclass
from functools import lru_cache
from io import BytesIO
from pathlib import Path
from typing import Any

import fastavro
import msgspec

import chronograph as cg
from benchmarks.broker import warm_broker
from benchmarks.figures import spread
from benchmarks.relay import kafka
from benchmarks.relay.apps.chronograph_relay import Add, relay
from benchmarks.relay.driver import Driver
from benchmarks.relay.systems.base import latest_states
from benchmarks.relay.systems.ours import Chronograph
from benchmarks.relay.workload import BenchmarkError, Commands, Workload
from tests.support.registry import LocalRegistry

_FIELDS = {"type": "string", "amount": "long", "hops": "long", "probe": "long"}
_AVRO = {"type": "record", "name": "Add", "fields": [{"name": name, "type": type} for name, type in _FIELDS.items()]}
_PARSED = fastavro.parse_schema(_AVRO)
_CONNECT = msgspec.json.encode(
    {
        "type": "struct",
        "fields": [
            {"type": type.replace("long", "int64"), "optional": False, "field": name} for name, type in _FIELDS.items()
        ],
        "optional": False,
    }
)


@lru_cache(1024)
def _as_avro(value: bytes) -> bytes:
    """With the id of the registry's first schema."""
    out = BytesIO()
    fastavro.schemaless_writer(out, _PARSED, json.loads(value))
    return b"\0\0\0\0\1" + out.getvalue()


@dataclass(frozen=True)
class Measure:
    title: str
    key: Callable[[bytes], bytes] = bytes
    value: Callable[[bytes], bytes] = bytes
    share: float = 0.5
    """Of the backlog, so that a repeat takes about as long for all."""


MEASURES = {
    "plain": Measure("Plain JSON commands", share=1),
    "avro": Measure("Avro commands", value=_as_avro),
    "envelope": Measure("Envelope commands", value=lambda value: b'{"schema":%b,"payload":%b}' % (_CONNECT, value)),
    "ingress": Measure("Ingress of JSON", key=lambda key: key.removeprefix(b"account/")),
    "feed": Measure("Commands with the change feed"),
    "io": Measure("I/O calls", key=lambda key: key.replace(b"account", b"call"), share=0.1),
}


def make_graph(name: str) -> cg.Graph:
    """The relay's graph with what the measure needs, which its name says."""
    graph = relay(name)
    graph.change_feed = name == "feed"
    if name == "ingress":

        @graph.ingress("ingress-input")
        def additions(record: cg.Record) -> Iterator[tuple[str, Any]]:
            yield f"account/{record.key}", record.value

    if name == "io":

        @graph.io
        async def call(io: cg.Call, msg: Add) -> None:
            io.send(f"account/{io.key}", msg)  # Only so that the answers can be checked.

    return graph


class Worker(Chronograph):
    def prepare(self) -> list[str]:
        if self.name == "ingress":
            self.commands_topic = "ingress-input"
            kafka.create_topics(self.servers, self.commands_topic)
        return [sys.executable, "-m", "faust", "-A", "benchmarks.outside", "worker"]


@dataclass(frozen=True)
class Encoded:
    """Commands as a measure's producer writes them."""

    commands: Commands
    measure: Measure

    @property
    def probe_numbers(self) -> list[int]:
        return self.commands.probe_numbers

    def records(self) -> Iterator[tuple[bytes, bytes, int]]:
        return ((self.measure.key(key), self.measure.value(value), n) for key, value, n in self.commands.records())


def run(worker: Worker, count: int, repeats: int) -> list[float]:
    measure, workload = MEASURES[worker.name], Workload()
    count = int(count * measure.share)
    with worker.running(), closing(Driver(worker)) as driver:
        driver.drain(Encoded(workload.for_every_account(), measure))
        backlogs = (workload.at_random(count, 0, 1000) for _ in range(repeats))
        rates = [count / driver.drain(Encoded(commands, measure)) for commands in backlogs]
        workload.check(worker.answers(workload.steps))
        if worker.name == "feed":
            changes = latest_states(worker.servers, "feed.changes", workload.steps)
            workload.check((account, *json.loads(change)["state"].values()) for account, change in changes)
    return rates


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("measures", nargs="*", metavar="MEASURE", help=f"any of {', '.join(MEASURES)}")
    parser.add_argument("--commands", type=int, default=600_000, help="in a backlog of plain commands")
    parser.add_argument("--repeats", type=int, default=3)
    options = parser.parse_args()
    if unknown := set(options.measures) - MEASURES.keys():
        parser.error(f"there is no measure {min(unknown)}")
    with (
        tempfile.TemporaryDirectory() as scratch,
        warm_broker(Path(scratch, "kafka"), seconds=5) as broker,
        LocalRegistry() as registry,
    ):
        registry.add("add", _AVRO)
        os.environ |= {"CHRONOGRAPH_SCHEMA_REGISTRY": registry.url, "CHRONOGRAPH_CACHE": str(Path(scratch, "cache"))}
        servers = broker.url.removeprefix("kafka://")
        print("| Measure | A second | Of plain |\n|---|---|---|", flush=True)
        plain = 0.0
        for name in dict.fromkeys(["plain", *(options.measures or MEASURES)]):
            rates = run(Worker(servers, Path(scratch, name), None), options.commands, options.repeats)
            plain = plain or statistics.median(rates)
            print(f"| {MEASURES[name].title} | {spread(rates)} | {statistics.median(rates) / plain:.0%} |", flush=True)


if __name__ == "__main__":
    try:
        main()
    except BenchmarkError as error:
        sys.exit(f"error: {error}")
elif "RELAY_NAME" in os.environ:  # As the worker.
    app = make_graph(os.environ["RELAY_NAME"]).app()
