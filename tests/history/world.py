"""Real engines over a real embedded log, stepped by hand, so that a test decides what is committed and what shows."""

from collections.abc import Iterable
from contextlib import closing
from typing import Any

from chronograph.engine.clock import Clock
from chronograph.engine.engine import Engine
from chronograph.engine.store import Store
from chronograph.history.archive import Archive
from chronograph.history.moment import Moment
from chronograph.log.embedded.log import EmbeddedLog
from chronograph.log.protocol import Bounds
from chronograph.log.reading import read
from chronograph.log.stored import StoredGraph
from chronograph.model.definition import Definition
from chronograph.model.types import Message, State
from chronograph.model.vertex import Vertex
from chronograph.wire import commands
from chronograph.wire.messages import Options
from chronograph.wire.records import Place, partition_of

START = 1_700_000_000 * 10**9


class Account(State):
    balance: int = 0


class Pay(Message):
    """Take `amount` in, and pass it on along the route."""

    amount: int
    route: tuple[str, ...] = ()


def account(v: Vertex[Account], msg: Pay) -> None:
    if msg.route:
        v.send(msg.route[0], Pay(msg.amount, msg.route[1:]))
    else:
        v.state.balance += msg.amount


def puppet(v: Any, script: Any) -> None:
    """Does as it is told: each line of the script is a verb and its arguments."""
    for verb, *args in script:
        match verb:
            case "set":
                v.state[args[0]] = args[1]
            case "unset":
                v.state.pop(args[0], None)
            case "store":
                v.table(args[0])[args[1]] = args[2]
            case "drop":
                v.table(args[0]).pop(args[1], None)
            case "fail":
                raise RuntimeError("as told")
            case _:
                getattr(v, verb)(*args)


def standard(partitions: int = 4) -> Definition:
    definition = Definition("world", partitions)
    definition.behavior(account)
    definition.behavior(puppet)
    definition.behavior(puppet, kind="twin")
    return definition


class VeiledLog(EmbeddedLog):
    """A log whose partitions can seem to stop at an open transaction."""

    def __init__(self, url: str, name: str) -> None:
        super().__init__(url, name, timeout=0.2)
        self.veils: dict[Place, int] = {}
        self.readers = 0

    def bounds(self, places: Iterable[Place], *, committed: bool = False) -> dict[Place, Bounds]:
        found = super().bounds(places)
        veils = self.veils if committed else {}
        return {place: Bounds(start, min(end, veils.get(place, end))) for place, (start, end) in found.items()}

    def reader(self, *args: Any, **options: Any) -> Any:
        self.readers += 1
        return super().reader(*args, **options)


class World:
    def __init__(self, definition: Definition | None = None, url: str = ":memory:", workers: int = 1) -> None:
        self.definition = definition = definition or standard()
        self.log = VeiledLog(url, definition.name)
        self.graph = StoredGraph(self.log, definition.name, definition.partitions)
        self.graph.publish(definition)
        self.now = START
        self._archives: list[Archive] = []
        self.archive = self.open(definition)
        self._positions: dict[Place, int] = {}
        self._engines = [self._engine(worker, workers) for worker in range(workers)]

    def _engine(self, worker: int, workers: int) -> Engine:
        def wall() -> int:
            self.now += 400  # So that some microseconds hold several steps, and workers disagree.
            return self.now + worker * 5000

        shards = self.graph.partitions
        stores = [Store(self.definition, shard, shards) for shard in range(worker, shards, workers)]
        return Engine(self.definition, self.graph.uuid, shards, stores, Clock(wall, lambda: 0.0), lambda record: None)

    def open(self, definition: Definition | None = None) -> Archive:
        """Another reader of the same log, as another process would have."""
        self._archives.append(Archive(self.graph, definition))
        return self._archives[-1]

    def send(self, target: str, msg: Any, time_ms: int = 0, **options: Any) -> None:
        body, op = commands.pack(msg)
        headers = commands.option_headers(Options(op, **options)) or None
        shard = partition_of(target.encode(), self.graph.partitions)
        self.log.append(self.graph.topics.commands, shard, body, target.encode(), headers, time_ms)

    def batch(self, worker: int = 0) -> bool:
        """Let one worker commit one batch, if it has any work."""
        self.log.flush()
        engine, topics = self._engines[worker], self.graph.topics
        for topic, feed in (topics.commands, engine.feed_commands), (topics.messages, engine.feed_inner):
            ends = self.log.bounds([(topic, shard) for shard in engine.shards])
            feed(list(read(self.log, {at: (self._positions.get(at, 0), end) for at, (_, end) in ends.items()})))
            self._positions |= {at: end for at, (_, end) in ends.items()}
        records = engine.run().records
        if records:
            self.log.write(records)
        return bool(records)

    def settle(self) -> None:
        while sum(self.batch(worker) for worker in range(len(self._engines))):
            pass

    def run(self, *sends: tuple[str, Any]) -> Moment:
        for target, msg in sends:
            self.send(target, msg)
        self.settle()
        return self.archive.snapshot()

    def ends(self, topic: str) -> dict[Place, int]:
        return {place: bounds.end for place, bounds in self.log.bounds(self.graph.places(topic)).items()}

    def close(self) -> None:
        with closing(self.log):
            while self._archives:
                self._archives.pop().close()


def rows(snapshot: Moment, query: str, *params: Any) -> list[tuple[Any, ...]]:
    return snapshot.sql(query, params or None).fetchall()


def value(snapshot: Moment, query: str, *params: Any) -> Any:
    ((only,),) = rows(snapshot, query, *params)
    return only
