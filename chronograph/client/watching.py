"""The part of a connection that follows the graph's steps as they are committed. It reads `events`."""

import threading
import time
from bisect import bisect_right
from collections import deque
from collections.abc import Iterator, Sequence
from functools import cached_property
from typing import TYPE_CHECKING, Self
from weakref import WeakSet

from chronograph.client.change import Change
from chronograph.client.past import Past
from chronograph.client.session import Session
from chronograph.model.addresses import check_address
from chronograph.model.definition import Definition
from chronograph.model.errors import InvalidValue
from chronograph.wire.parts import PART, Joiner
from chronograph.wire.records import Record, header, partition_of
from chronograph.wire.steps import BlockStream, StepBlock

if TYPE_CHECKING:
    from chronograph.history.cut import Mark
    from chronograph.history.moment import Moment

_WAIT_SECONDS = 0.05
_RECORDS = 8
_OPEN_TRANSACTION_SECONDS = 1.0
"""How long past its timeout a watch waits for blocks that are written, but not seen as committed."""


class _JoinedLate(BlockStream):
    """A stream whose first block may have any number."""

    def __init__(self) -> None:
        super().__init__()
        self._first: Joiner | None = Joiner()

    def add(self, record: Record) -> StepBlock | None:
        if self._first is None:
            return super().add(record)
        if not self._first.waiting and not (header(record, PART) or b"1/").startswith(b"1/"):
            return None  # The rest of a block that was being written at the call.
        if (data := self._first.add(record)) is None:
            return None
        block = StepBlock.decode(data)
        self.blocks, self._first = block.ledger.blocks, None
        return block.unpacked()


class Watch(Iterator[Change]):
    """An iterator of changes. Each vertex's come in order. Any thread may close it, which ends the iteration."""

    def __init__(
        self,
        session: Session,
        definition: Definition | None,
        only: str | None,
        since: "Moment | None",
        timeout: float | None,
    ) -> None:
        from chronograph.client.following import Follower  # numpy is slow to import.

        self.closed = False
        self.timeout = timeout
        self._session = session
        graph = session.graph
        self._log = graph.log
        self._places = graph.places(graph.topics.events)
        if only is not None and "/" in only:
            self._places = [self._places[partition_of(check_address(only), graph.partitions)]]
        self._followers = {shard: Follower(session, definition, shard, only) for _, shard in self._places}
        self._after = since.steps if since else (0,) * graph.partitions
        self._streams: dict[int, BlockStream]
        if since is None:
            self._streams = {shard: _JoinedLate() for shard in self._followers}
            starts = {place: bounds.end for place, bounds in self._log.bounds(self._places).items()}
        else:
            marks = session.archive.snapshot(since.steps).cache.survey(since.offsets, self._last_wholly_before)
            self._streams = {shard: BlockStream(mark.blocks) for shard, mark in enumerate(marks)}
            starts = {place: marks[place[1]].offset for place in self._places}
        self._records: deque[Record] = deque()
        self._changes: deque[Change] = deque()
        self._lock = threading.RLock()
        self._reader = self._log.reader(starts)

    def _last_wholly_before(self, shards: Sequence[Sequence["Mark"]]) -> list["Mark"]:
        """A snapshot of a past moment may end inside a block."""
        return [
            marks[bisect_right(marks, steps, key=lambda mark: mark.steps) - 1]
            for marks, steps in zip(shards, self._after, strict=True)
        ]

    def __next__(self) -> Change:
        if not self._changes:
            self._changes += self.poll(self.timeout)
        if self.closed or not self._changes:
            raise StopIteration
        return self._changes.popleft()

    def poll(self, timeout: float | None = 0.0) -> list[Change]:
        """The next changes, after waiting up to `timeout` seconds for one. Empty only if none is committed by then."""
        if self._changes and not self.closed:
            changes, self._changes = list(self._changes), deque()
            return changes
        deadline = float("inf") if timeout is None else time.monotonic() + timeout
        ends, committed = None, False
        while not self.closed:
            with self._lock:
                if self.closed:
                    break
                if changes := self._read(_WAIT_SECONDS if ends else min(_WAIT_SECONDS, deadline - time.monotonic())):
                    return changes
                if (late := time.monotonic() - deadline) < 0:
                    continue
                if ends is None or (late > _OPEN_TRANSACTION_SECONDS and not committed):
                    committed = ends is not None
                    ends = self._log.bounds(self._places, committed=committed)
                if not self._records and all(self._reader.position(place) >= ends[place].end for place in ends):
                    break
        return []

    def _read(self, seconds: float) -> list[Change]:
        """The changes of one more record."""
        if not self._records:
            if self._log.embedded:  # Or a loop that sends and watches would wait for its own buffer.
                self._log.flush()
            if self._session.runner is not None:
                self._session.waiter.served()
            self._records += self._reader.take(_RECORDS, max(0.0, seconds))
        if not self._records:
            return []
        shard = self._records[0].partition()
        try:
            block = self._streams[shard].add(self._records.popleft())
            return self._followers[shard].changes(block, self._after[shard]) if block else []
        except BaseException:
            self.close()  # To go on would leave out this block.
            raise

    def close(self) -> None:
        was_closed, self.closed = self.closed, True
        with self._lock:
            if not was_closed:
                self._reader.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()


class Watching(Past):
    @cached_property
    def _watches(self) -> WeakSet[Watch]:
        return WeakSet()

    def watch(
        self, kind: str | None = None, *, since: "Moment | str | None" = None, timeout: float | None = None
    ) -> Watch:
        """Follow the steps of one kind, of one address, or of all vertices, as they are committed.

        It starts at this call, or just after the snapshot `since`, which may be given by name. The iteration ends once
        no change has come for `timeout` seconds, or when the watch or the connection is closed.
        """
        if kind is not None and not (isinstance(kind, str) and kind):
            raise InvalidValue(f"watch takes a kind, like 'account', or an address, not {kind!r:.80}")
        session = self._open()
        if isinstance(since, str):
            since = self.snapshot(since)
        if since is not None and not hasattr(since, "position"):
            raise InvalidValue("since= takes a snapshot or its name; for a past moment, pass g.snapshot(at=time)")
        if since is not None and since.cache.graph.uuid != session.graph.uuid:
            raise InvalidValue(f"that snapshot is not of this graph, {self.name!r} at {self.url}")
        watch = Watch(session, self._definition, kind, since, timeout)
        self._watches.add(watch)
        return watch

    def _close(self, finish: bool) -> None:
        for watch in list(self._watches):
            watch.close()
        super()._close(finish)
