"""The cases. Each prepares so many items, yields, does the timed work, yields again, and checks the result."""

import asyncio
import random
import subprocess
import sys
import tempfile
from collections.abc import Callable, Iterable, Iterator
from datetime import UTC, datetime
from itertools import islice
from pathlib import Path
from typing import Any, NamedTuple

from confluent_kafka import Producer

import chronograph as cg
from benchmarks.width.app import KINDS
from chronograph.client.connection import Connection

Steps = Callable[[Connection, int], Iterator[None]]


class Case(NamedTuple):
    steps: Steps
    items: int
    partitions: int
    kafka_only: bool


CASES: dict[str, Case] = {}


def case(name: str, items: int, partitions: int = 8, kafka_only: bool = False) -> Callable[[Steps], Steps]:
    return lambda steps: CASES.setdefault(name, Case(steps, items, partitions, kafka_only)).steps


def expect(found: object, wanted: object) -> None:
    if found != wanted:
        raise SystemExit(f"a wrong result: {found!r:.200} in place of {wanted!r:.200}")


def expect_counted(g: Connection, count: int) -> None:
    expect(g.snapshot().sql("select sum((state->>'n')::bigint) from vertices").fetchall(), [(count,)])


def send_all(g: Connection, commands: Iterable[tuple[str, Any]]) -> None:
    for command in commands:
        g.send(*command)
    g.settle()


def fill(g: Connection, count: int) -> list[str]:
    addresses = [f"count/{number}" for number in range(count)]
    send_all(g, ((address, 1) for address in addresses))
    return addresses


def sending(
    name: str, items: int, command: Callable[[int], tuple[Any, ...]], each: int = 1, partitions: int = 8
) -> None:
    @case(name, items, partitions)
    def steps(g: Connection, count: int) -> Iterator[None]:
        commands = list(map(command, range(count // each)))
        yield
        send_all(g, commands)
        yield
        expect_counted(g, len(commands) * each)


_rng = random.Random(1)
sending("send", 10_000, lambda n: (f"count/{n}", 1))
sending("send, skewed keys", 10_000, lambda n: (f"count/{int(_rng.paretovariate(1))}", 1))
sending("send, keys of 1,000 bytes", 5000, lambda n: (f"count/{n:x>1000}", 1))
sending("send, messages of 10 kB", 500, lambda n: (f"count/{n}", {"text": f"{n:x>10000}"}))
sending(f"send, {KINDS} kinds", 10_000, lambda n: (f"kind{n % KINDS}/{n}", 1))
sending("send, with an id", 5000, lambda n: (f"count/{n % 100}", 1, None, str(n)))
sending("send, with an event time", 5000, lambda n: (f"count/{n}", 1, datetime.fromtimestamp(1e9 + n / 7, UTC)))
sending("a message", 20_000, lambda n: (f"hop/{n}", 9), each=10)
sending("a message, 64 partitions", 20_000, lambda n: (f"hop/{n}", 9), each=10, partitions=64)
sending("a table's entry", 5000, lambda n: ("table/one", str(n)))
sending("a notification", 5000, lambda n: (f"notified/{n}", False))
sending("put", 5000, lambda n: (f"plain/{n}", cg.Put({"n": 1})))
sending("an I/O call", 1000, lambda n: (f"echo/{n}", f"count/{n}"))


@case("a step on a state of 20 kB", 200)
def large_state(g: Connection, count: int) -> Iterator[None]:
    send_all(g, ((f"count/{n}", cg.Put({f"field{k}": k for k in range(1300)})) for n in range(20)))
    yield
    send_all(g, ((f"count/{n % 20}", 1) for n in range(count)))
    yield
    expect_counted(g, count)


@case("a timer", 5000)
def timers(g: Connection, count: int) -> Iterator[None]:
    yield
    send_all(g, ((f"timer/{n}", False) for n in range(count)))
    while sum(shard.steps for shard in g.status()) < 2 * count:
        g.settle()
    yield
    expect_counted(g, count)


@case("link", 5000)
def links(g: Connection, count: int) -> Iterator[None]:
    yield
    send_all(g, (("hub/one", cg.Link(f"count/{n}")) for n in range(count)))
    yield
    expect(g.snapshot().sql("select count(*) from edges").fetchall(), [(count,)])


@case("an edge of a broadcast", 10_000)
def broadcast(g: Connection, count: int) -> Iterator[None]:
    send_all(g, (("hub/one", cg.Link(f"count/{n}")) for n in range(count)))
    yield
    send_all(g, [("hub/one", 1)])
    yield
    expect_counted(g, count)


@case("a dead letter", 300)
def dead_letters(g: Connection, count: int) -> Iterator[None]:
    yield
    for number in range(count):
        g.send(f"failing/{number}", 1)
    g.settle(strict=False)
    letters = g.dead_letters()
    yield
    expect(len(letters), count)


@case("ask, one at a time", 30)
def asks(g: Connection, count: int) -> Iterator[None]:
    yield
    for number in range(count):
        g.ask(f"count/{number}", 1)
    yield
    expect_counted(g, count)


@case("settle", 10)
def settles(g: Connection, count: int) -> Iterator[None]:
    yield
    for number in range(count):
        send_all(g, [(f"count/{number}", 1)])
    yield
    expect_counted(g, count)


@case("get, of a list", 5000)
def gets(g: Connection, count: int) -> Iterator[None]:
    addresses = fill(g, count)
    yield
    found = g.get(addresses)
    yield
    expect(found, [{"n": 1}] * count)


@case("watch", 5000)
def watching(g: Connection, count: int) -> Iterator[None]:
    send_all(g, [("kind0/first", 1)])
    before = g.snapshot()
    fill(g, count)
    yield
    changes = list(islice(g.watch("count", since=before), count))
    yield
    expect(len({change.vertex for change in changes}), count)


@case("a step of one history", 5000)
def history(g: Connection, count: int) -> Iterator[None]:
    send_all(g, [("count/one", 1)] * count)
    yield
    states = [step.state["n"] for step in g.history("count/one")]
    yield
    expect(states, list(range(1, count + 1)))


@case("a vertex in a first SQL query", 10_000)
def sql(g: Connection, count: int) -> Iterator[None]:
    fill(g, count)
    yield
    expect_counted(g, count)
    yield


@case("a vertex of a diff", 5000)
def diff(g: Connection, count: int) -> Iterator[None]:
    fill(g, count)
    before = g.snapshot()
    fill(g, count)
    yield
    changed = before.diff(g.snapshot()).vertices.changed
    yield
    expect(len(changed), count)


@case("a vertex of a rescale", 10_000, partitions=2)
def rescale(g: Connection, count: int) -> Iterator[None]:
    fill(g, count)
    yield
    g.rescale(3)
    yield
    fill(g, count)
    expect_counted(g, 2 * count)


def concurrently(name: str, items: int, method: str) -> None:
    @case(name, items)
    def steps(g: Connection, count: int) -> Iterator[None]:
        async def run() -> None:
            async with cg.connect_async(g.name, g.url) as other:
                await asyncio.gather(*(getattr(other, method)(f"count/{n}", 1) for n in range(count)))
                await other.settle()

        yield
        asyncio.run(run())
        yield
        expect_counted(g, count)


concurrently("asyncio: send", 3000, "send")
concurrently("asyncio: ask", 1000, "ask")


def command_line(g: Connection, command: str, *arguments: str) -> str:
    words = [sys.executable, "-m", "chronograph", command, g.name, *arguments, "--url", g.url]
    return subprocess.run(words, capture_output=True, text=True, check=True).stdout


@case("command line: a row of load", 20_000)
def loading(g: Connection, count: int) -> Iterator[None]:
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "edges.csv")
        path.write_text("from,to\n" + "".join(f"{int(_rng.paretovariate(0.3)) % count},{n}\n" for n in range(count)))
        yield
        command_line(g, "load", str(path), "--source", "from", "--target", "to")
        yield
    expect(g.snapshot().sql("select count(*) from edges").fetchall(), [(count,)])


@case("command line: a row of sql --json", 5000)
def printing(g: Connection, count: int) -> Iterator[None]:
    fill(g, count)
    yield
    printed = command_line(g, "sql", "from vertices", "--json")
    yield
    expect(printed.count("\n"), count)


def producing(name: str, record: Callable[[int], dict[str, Any]]) -> None:
    @case(name, 10_000, kafka_only=True)
    def steps(g: Connection, count: int) -> Iterator[None]:
        producer = Producer({"bootstrap.servers": g.url.removeprefix("kafka://")})
        topic, records = g.stored().topics.commands, list(map(record, range(count)))
        yield
        for each in records:
            producer.produce(topic, **each)
        producer.flush()
        g.settle()
        yield
        expect_counted(g, count)


_ENVELOPE = b'{"schema":{"type":"int32","optional":false},"payload":1}'
producing("a plain producer, on another partitioner", lambda n: {"key": f"count/{n}", "value": b"1"})
producing("Connect's records", lambda n: {"key": str(n), "value": _ENVELOPE, "headers": {"chronograph-kind": "count"}})
