"""One assignment's worth of running: feed the engine, run a batch, commit it."""

import logging
import threading
import time
from collections.abc import Callable, Collection, Mapping
from concurrent.futures import Executor, Future
from contextlib import suppress
from functools import partial
from typing import TYPE_CHECKING, Any, NamedTuple

from chronograph.engine.batch import Batch
from chronograph.engine.clock import Clock
from chronograph.engine.engine import ROUND_ROWS, Engine
from chronograph.engine.progress import COORDINATOR
from chronograph.engine.stepper import Stepper
from chronograph.gateway.registry import Registry
from chronograph.log.protocol import Member, Reader
from chronograph.log.stored import StoredGraph
from chronograph.model.definition import Definition
from chronograph.model.errors import LogError, Unreachable
from chronograph.runtime.checkpointer import Checkpointer
from chronograph.runtime.closer import Closer
from chronograph.runtime.guard import Guard
from chronograph.runtime.lockstep import Lockstep
from chronograph.runtime.observing import Glance, Observer
from chronograph.runtime.outside import Outside
from chronograph.runtime.replica import Replica
from chronograph.wire.calls import OpenCall
from chronograph.wire.records import Place
from chronograph.wire.stamps import NEVER

if TYPE_CHECKING:
    from chronograph.gateway.effects import SideEffects

WAIT_SECONDS = 0.1
_INNER_RECORDS = 64
_logger = logging.getLogger("chronograph")

MakeSideEffects = Callable[[Definition, str, Mapping[str, Any], Callable[[], None]], "SideEffects"]


def real_side_effects(*arguments: Any) -> "SideEffects":
    from chronograph.gateway.effects import SideEffects  # asyncio is slow to import.

    return SideEffects(*arguments)


class Host(NamedTuple):
    """What differs between a worker, an embedded connection and a simulation."""

    clock: Clock
    execute: Callable[[Stepper, Callable[[], Batch]], Batch]
    """Calls the function, on whichever thread is to run the behaviours, and watches the stepper meanwhile."""
    committer: Executor
    """Commits one batch while the next is run."""
    has_code: bool = True
    leading: threading.Event | None = None
    """Kept set while shard 0 runs here."""
    side_effects: MakeSideEffects = real_side_effects
    observer: Observer = Observer()


class Tenure:
    def __init__(
        self,
        graph: StoredGraph,
        definition: Definition,
        host: Host,
        member: Member,
        replicas: dict[int, Replica],
        outlived: Collection[int] = (),
    ) -> None:
        self._graph = graph
        self._host = host
        self._member = member
        self._replicas = replicas
        log, topics = graph.log, graph.topics
        self._registry = Registry(definition.schema_registry, log.wake)
        self._engine = Engine(
            definition,
            graph.uuid,
            graph.partitions,
            [replicas[shard].store for shard in sorted(replicas)],
            host.clock,
            lambda record: log.refusal(
                record.topic, len(record.value) + len(record.key or b""), record.key is not None
            ),
            host.has_code,
            self._registry.formats,
        )
        self._guard = Guard(graph, sorted(replicas), host.clock.ticks, outlived)
        self._lockstep = Lockstep(host.clock.ticks)
        self._commit: Future[Mapping[Place, int]] | None = None
        self._withheld: list[OpenCall] | None = None
        """Once it winds down, the calls that it leaves for the next owner to start."""
        ledgers = {shard: replica.store.ledger for shard, replica in replicas.items()}
        inner = {
            place: bounds.end for place, bounds in log.bounds((topics.requests, shard) for shard in ledgers).items()
        }
        inner |= {(topics.messages, shard): ledger.messages for shard, ledger in ledgers.items()}
        if COORDINATOR in ledgers:
            inner[topics.control, 0] = ledgers[COORDINATOR].control
        self._commands = log.reader({(topics.commands, shard): ledger.commands for shard, ledger in ledgers.items()})
        self._inner = log.reader(inner)
        self.checkpoint = Checkpointer(graph, self._engine, replicas, self.await_commit, host.clock.ticks).run
        self._closer = Closer(graph, definition.epoch_every, self._engine, host.clock.ticks)
        self._outside = Outside(graph, definition, host, self._engine)
        if host.leading and 0 in replicas:
            host.leading.set()

    def turn(self) -> None:
        """Run and commit one batch, or wait briefly for something to do."""
        engine, ticks = self._engine, self._host.clock.ticks
        if self._grow():
            return
        self._feed()
        if seconds := self._lockstep.wait_seconds():
            self._graph.log.wait([self._inner], seconds)
            return
        until_closing = self._closer.tend()
        if idle := engine.idle_seconds():
            self.await_commit()
            self._guard.idle()
            if not self.checkpoint():
                self._graph.log.wait(self._readers(), min(idle, until_closing, WAIT_SECONDS))
            return
        careful = self._guard.careful
        engine.set_screen(self._guard.screen if careful else None)
        engine.stepper.condemned = self._guard.condemned if careful else None
        start = ticks()
        batch = self._host.execute(engine.stepper, partial(engine.run, self._refill, self._feed_inner))
        self._guard.survived()
        self._guard.count(batch.steps)
        long = ticks() - start > engine.intake / 4
        self._submit(batch, backlog=batch.cut_short or (long and not (batch.crosses and self._lockstep.holds)))
        if batch.crosses and self._commit is None:
            self._lockstep.sent(start)
        self.checkpoint()

    @property
    def outdated(self) -> bool:
        """Whether it must end, for a new tenure to go on with the same replicas."""
        return self._engine.stale or self._engine.partitions < self._graph.partitions

    def _grow(self) -> bool:
        conductor = self._engine.conductor
        if conductor is None or (needed := conductor.partitions_needed) <= self._engine.partitions:
            return False
        self.await_commit()
        _logger.info("Growing %r to %d partitions", self._graph.name, needed)
        try:
            self._graph.grow(needed)
        except Unreachable:
            raise
        except LogError as error:
            conductor.refusal = str(error)
        self._member.refresh()
        return True

    def busy(self) -> bool:
        waiting = any(shard.rounds.held != NEVER for shard in self._engine.shards.values())
        return self._commit is not None or not self._engine.idle_seconds() or waiting

    def glance(self) -> Glance:
        commands = {index: shard.ledger.commands for index, shard in self._engine.shards.items()}
        inputs = self._outside.inputs
        ingress = {place: inputs.position(place) for place in inputs.bounds} if inputs else {}
        return Glance(commands, ingress, self._pending_calls())

    def wind_down(self) -> bool:
        """Read no more commands, and start no more calls. Returns whether calls that were started are still open."""
        if self._withheld is None:
            self.let_commit_end()
            self._withheld = []
        return self._pending_calls() > sum(call.live for call in self._withheld)

    def _pending_calls(self) -> int:
        return sum(sum(shard.calls.stamps.copy().values()) for shard in self._engine.shards.values())

    def _readers(self) -> list[Reader]:
        """Those whose records would be taken. Waiting on another would end at once, again and again."""
        if self._withheld is not None:
            return [self._inner]
        commands = [self._commands] if self._engine.wants_commands() else []
        return [self._inner, *commands, *(self._outside.readers if self._engine.wants_ingress() else ())]

    def _feed(self) -> None:
        self._registry.serve()
        self._outside.feed()
        self._refill()

    def _feed_inner(self) -> None:
        engine = self._engine
        while engine.wants_messages():
            records, crossings = self._inner.take(_INNER_RECORDS), engine.crossings
            if answers := engine.feed_inner(records):
                self._graph.log.post(answers)
            if records:
                self._lockstep.heard(from_vertices=engine.crossings > crossings)
            # Requests weigh nothing, so a flood of them must not keep this loop going.
            if len(records) < _INNER_RECORDS or records[-1].topic() == self._graph.topics.requests:
                break

    def _refill(self) -> None:
        self._feed_inner()
        if self._withheld is not None:
            return
        if self._engine.wants_commands():
            self._engine.feed_commands(self._commands.take(ROUND_ROWS))
            # Straight after records were taken, no thread is polling for more, which the pause would wait for.
            self._commands.hold([(self._graph.topics.commands, shard) for shard in self._engine.crowded()])
        self._outside.refill()

    def _submit(self, batch: Batch, backlog: bool) -> None:
        """Overlapping a commit with the next batch raises throughput and also latency, so only a backlog does it."""
        self.await_commit()
        if batch.scatters:
            self._graph.scatter()
        if self._withheld is not None:
            self._withheld += batch.calls
            batch.calls = []
        for shard, size in batch.logged.items():
            self._replicas[shard].logged += size
        if batch.failures and not self._graph.log.embedded:
            _logger.warning("%d dead letters; the first: %s", len(batch.failures), batch.failures[0])
        if batch.records and backlog:
            with suppress(RuntimeError):  # An executor takes no more work once the interpreter is ending.
                self._commit = self._host.committer.submit(self._write, batch)
        if batch.records and self._commit is None:
            self._committed(self._write(batch))

    def _write(self, batch: Batch) -> Mapping[Place, int]:
        start = time.monotonic()
        ends = self._member.commit(batch.records, batch.offsets)
        self._host.observer.committed(batch, time.monotonic() - start)
        self._outside.committed(batch)
        return ends

    def await_commit(self) -> None:
        if self._commit is not None:
            self._committed(self._commit.result())
            self._commit = None

    def let_commit_end(self) -> None:
        """Wait for the commit under way, and leave its outcome to `await_commit`."""
        if self._commit is not None:
            self._commit.exception()

    def _committed(self, ends: Mapping[Place, int]) -> None:
        for (_, shard), offset in ends.items():
            self._replicas[shard].offset = offset

    def end(self) -> None:
        """End in good order. Unless this raises, the replicas hold exactly what is committed."""
        self.await_commit()
        self._guard.stop()

    def close(self) -> None:
        if self._host.leading:
            self._host.leading.clear()
        self.let_commit_end()
        self._commands.close()
        self._inner.close()
        self._outside.close()
        self._registry.close()
