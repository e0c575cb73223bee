"""The part of a connection that follows the graph's steps as they are committed. It reads `events`."""

import threading
import time
from bisect import bisect_left, bisect_right
from collections import deque
from collections.abc import Iterator, Sequence
from functools import cached_property
from typing import TYPE_CHECKING, Self
from weakref import WeakSet

from chronograph.client.change import Change
from chronograph.client.past import Past
from chronograph.client.session import Session
from chronograph.client.tailing import Tailing
from chronograph.log.protocol import Bounds
from chronograph.model.addresses import check_address
from chronograph.model.definition import Definition
from chronograph.model.errors import InvalidValue
from chronograph.wire.records import Place

if TYPE_CHECKING:
    from chronograph.client.following import Follower
    from chronograph.history.cut import Mark
    from chronograph.history.moment import Moment

_WAIT_SECONDS = 0.05
_OPEN_TRANSACTION_SECONDS = 1.0
"""How long past its timeout a watch waits for blocks that are written, but not seen as committed."""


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
        self.closed = False
        self.timeout = timeout
        self._session = session
        self._definition, self._only = definition, only
        self._log = session.graph.log
        self._followers: dict[int, Follower] = {}
        self._after = dict(enumerate(since.steps if since else ()))
        self._changes: deque[Change] = deque()
        self._lock = threading.RLock()
        key = check_address(only) if only is not None and "/" in only else None
        marks = None
        if since is not None:
            cache = session.archive.snapshot(since.steps).cache
            marks = cache.read(since.position, lambda _: cache.survey(since.offsets, self._starts))
        self._blocks = Tailing(session.graph, key, marks)

    def _starts(self, shards: Sequence[Sequence["Mark"]]) -> list["Mark"]:
        """A snapshot of a past moment may end inside a block. A shard's last step may come with a hand-over, or before
        one, which the watch must meet."""
        find = bisect_left if self._session.graph.scattered else bisect_right
        return [
            marks[max(0, find(marks, self._after.get(shard, 0), key=lambda mark: mark.steps) - 1)]
            for shard, marks in enumerate(shards)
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
        ends: dict[Place, Bounds] = {}
        committed = False
        while not self.closed:
            with self._lock:
                if self.closed:
                    break
                if changes := self._read(_WAIT_SECONDS if ends else min(_WAIT_SECONDS, deadline - time.monotonic())):
                    return changes
                if (late := time.monotonic() - deadline) < 0:
                    continue
                places = self._blocks.places
                if len(ends) < len(places) or (late > _OPEN_TRANSACTION_SECONDS and not committed):
                    committed = len(ends) == len(places)
                    ends = self._log.bounds(places, committed=committed)
                if self._blocks.has_reached(ends):
                    break
        return []

    def _read(self, seconds: float) -> list[Change]:
        """The changes of one more record."""
        if self._blocks.must_wait:
            if self._log.embedded:  # Or a loop that sends and watches would wait for its own buffer.
                self._log.flush()
            if self._session.runner is not None:
                self._session.waiter.served()
            self._blocks.fetch(max(0.0, seconds))
        try:
            if (taken := self._blocks.take()) is None:
                return []
            shard, block = taken
            return self._follower(shard).changes(block, self._after.get(shard, 0))
        except BaseException:
            self.close()  # To go on would leave out this block.
            raise

    def _follower(self, shard: int) -> "Follower":
        from chronograph.client.following import Follower  # numpy is slow to import.

        if shard not in self._followers:
            self._followers[shard] = Follower(self._session, self._definition, shard, self._only)
        return self._followers[shard]

    def close(self) -> None:
        was_closed, self.closed = self.closed, True
        with self._lock:
            if not was_closed:
                self._blocks.close()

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
