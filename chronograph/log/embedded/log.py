"""The embedded log. Any number of processes read and append; a lock beside the file admits one runner."""

import os
import threading
import time
from collections import Counter, defaultdict
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from contextlib import suppress
from typing import cast

from chronograph.log.embedded.database import Database, Entry
from chronograph.log.embedded.reader import EmbeddedReader, wait
from chronograph.log.protocol import Bounds, Member, Reader, TopicInfo
from chronograph.model.errors import AlreadyRunning, LogError
from chronograph.wire.records import Headers, Outgoing, Place
from chronograph.wire.topics import Topics, TopicSpec

_BUFFER_BYTES = 2 * 1024 * 1024
"""The runner can start on so much while more is sent."""
_EXPIRE_SECONDS = 600.0


class EmbeddedLog:
    embedded = True
    worker = "this process"

    def __init__(self, url: str, name: str, timeout: float) -> None:
        path = None if url == ":memory:" else os.path.realpath(os.path.expanduser(url))
        self.address = url
        self.timeout = timeout
        self._topics = Topics(name)
        self._database = Database(path, timeout)
        self._buffer: defaultdict[Place, list[Entry]] = defaultdict(list)
        self._buffered = 0
        self._buffer_lock = threading.RLock()
        self._member: _Runner | None = None
        self._woken = threading.Event()

    def topic_names(self) -> Collection[str]:
        return self._database.topics()

    def describe(self, topics: Iterable[str]) -> dict[str, TopicInfo]:
        return {topic: TopicInfo(count, 1, {}) for topic, count in self.partition_counts(topics).items()}

    def partition_counts(self, topics: Iterable[str]) -> dict[str, int]:
        return dict(Counter(topic for topic, _ in self._database.bounds(list(topics))))

    def incarnation(self, topic: str) -> str:
        """Topics are never deleted, and a deleted file stays open."""
        return ""

    def create(self, specs: Sequence[TopicSpec]) -> None:
        retentions = (int(spec.config.get("retention.ms", -1)) for spec in specs)
        self._database.create(
            (spec.name, spec.partitions, None if retention < 0 else retention)
            for spec, retention in zip(specs, retentions, strict=True)
        )

    def grow(self, topics: Iterable[str], partitions: int) -> None:
        self._database.grow(topics, partitions)

    def refusal(self, topic: str, size: int, keyed: bool) -> str | None:
        """There is no operator to create a topic, so the first record does."""
        return None

    def append(
        self,
        topic: str,
        partition: int,
        value: bytes | None,
        key: bytes | None = None,
        headers: Headers | None = None,
        timestamp_ms: int = 0,
    ) -> None:
        with self._buffer_lock:
            if self._buffered > _BUFFER_BYTES:
                self.flush()
            self._buffer[topic, partition].append((key, value, headers, timestamp_ms or time.time_ns() // 10**6))
            self._buffered += len(value or b"") + 128

    def flush(self) -> None:
        """After a failure the records stay buffered, and the next flush tries them again."""
        with self._buffer_lock:
            if self._buffer:
                self._database.append(self._buffer)
                self._buffer.clear()
                self._buffered = 0

    def post(self, records: Sequence[Outgoing]) -> None:
        with suppress(LogError):
            self.write(records)

    def write(self, records: Sequence[Outgoing]) -> list[int]:
        now = time.time_ns() // 10**6
        entries: defaultdict[Place, list[Entry]] = defaultdict(list)
        slots = []
        for record in records:
            place = record.topic, max(0, record.partition)
            slots.append((place, len(entries[place])))
            entries[place].append((record.key, record.value, record.headers, now))
        ends = self._database.append(entries)
        return [ends[place] - len(entries[place]) + index for place, index in slots]

    def bounds(self, places: Iterable[Place], *, committed: bool = False) -> dict[Place, Bounds]:
        places = list(places)
        known = self._database.bounds(dict(places))
        try:
            return {place: known[place] for place in places}
        except KeyError as missing:
            topic, partition = missing.args[0]
            raise LogError(f"{self.address} has no topic {topic} with a partition {partition}") from None

    def reader(self, positions: Mapping[Place, int], *, bounded: bool = False) -> Reader:
        return EmbeddedReader(self._database, positions)

    def wait(self, readers: Sequence[Reader], timeout: float) -> None:
        wait(self._database, cast(Sequence[EmbeddedReader], readers), timeout, self._woken.is_set)
        self._woken.clear()

    def wake(self) -> None:
        self._woken.set()
        with self._database.changed:
            self._database.changed.notify_all()

    def trim(self, place: Place, offset: int) -> None:
        self._database.trim(place, offset)

    def join(self, uuid: str, before_revoke: Callable[[], None]) -> Member:
        # The wait outlasts another process's `owners`, which holds the lock for a moment.
        release = None if self._member and self._member.open else self._lock(0.3)
        if release is None:
            raise AlreadyRunning(
                f"another connection is running the graph {self._topics.graph!r} in {self.address}; close that one, "
                f"or connect beside it with graph.connect(url, run=False) or cg.connect({self._topics.graph!r}, url)"
            )
        self._member = _Runner(self, self._database, self._shards(), self._topics.events, release)
        return self._member

    def members(self) -> frozenset[str]:
        return frozenset((self.owners() or {}).values())

    def owners(self) -> dict[int, str] | None:
        if self._member and self._member.open:
            return dict.fromkeys(self._shards(), self.worker)
        release = self._lock(0)
        if release is None:
            return dict.fromkeys(self._shards(), "another connection")
        release()
        return None

    def _shards(self) -> frozenset[int]:
        return frozenset(partition for _, partition in self._database.bounds([self._topics.commands]))

    def _lock(self, timeout: float) -> Callable[[], None] | None:
        """Take the runner's lock and return what releases it. The system releases it if the process dies."""
        if self._database.path is None:
            return lambda: None
        import filelock

        lock = filelock.FileLock(f"{self._database.path}-{self._topics.graph}.lock", thread_local=False)
        try:
            lock.acquire(timeout, poll_interval=0.01)
        except filelock.Timeout:
            return None
        except OSError as error:
            raise LogError(f"cannot lock {self.address}: {error}") from error
        return lock.release

    def close(self) -> None:
        if self._member is not None:
            self._member.close()
        self._database.close()


class _Runner:
    """The only member there can be. It owns every shard, and nobody is left to fence."""

    def __init__(
        self, log: EmbeddedLog, database: Database, shards: frozenset[int], events: str, release: Callable[[], None]
    ) -> None:
        self.open = True
        self._log = log
        self._database = database
        self._news: frozenset[int] | None = shards
        self._events = events
        self._release = release
        self._expire_at = 0.0

    def poll(self) -> frozenset[int] | None:
        if time.monotonic() > self._expire_at:
            self._expire_at = time.monotonic() + _EXPIRE_SECONDS
            self._database.expire()
        news, self._news = self._news, None
        return news

    def refresh(self) -> None:
        self._news = self._log._shards()

    def fence(self) -> bool:
        return True

    def commit(self, records: Sequence[Outgoing], offsets: Mapping[int, int]) -> Mapping[Place, int]:
        written = zip(records, self._log.write(records), strict=True)
        return {
            (record.topic, record.partition): offset + 1 for record, offset in written if record.topic == self._events
        }

    def close(self) -> None:
        if self.open:
            self.open = False
            self._release()
