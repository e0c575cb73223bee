"""The SQLite file. As in Kafka, records are stored in compressed batches: one row for each write to a partition."""

import os
import sqlite3
import threading
import time
from collections.abc import Collection, Iterable, Iterator, Mapping
from contextlib import contextmanager

import cramjam
import msgspec

from chronograph.log.protocol import Bounds
from chronograph.model.errors import LogDamaged, LogError, Unreachable
from chronograph.wire.records import Headers, Place

_APPLICATION_ID = 0x43475248
_PAGE_BYTES = 16 * 1024
_JOURNAL_BYTES = 4 * 1024 * 1024
"""Closing waits for what the journal holds to be copied into the file."""
_ROW_RECORDS = 4096
_ROW_BYTES = 4 * 1024 * 1024

_TABLES = (
    """create table if not exists partitions (
        id integer primary key, topic text not null, partition integer not null,
        start integer not null default 0, stop integer not null default 0, retention_ms integer,
        unique (topic, partition))""",
    """create table if not exists batches (
        place integer not null, stop integer not null, written_ms integer not null, records blob not null,
        primary key (place, stop))""",
)

Entry = tuple[bytes | None, bytes | None, Headers | None, int]
"""(key, value, headers, timestamp in milliseconds)."""

_read_entries = msgspec.msgpack.Decoder(
    list[tuple[bytes | None, bytes | None, list[tuple[str, bytes | None]] | None, int]]
).decode


class Database:
    """One connection, shared by threads. The file is created by the first write."""

    def __init__(self, path: str | None, timeout: float) -> None:
        self.path = path
        self.changed = threading.Condition(threading.RLock())
        """Guards the connection, and is notified after each write of this process."""
        self._timeout = timeout
        self._connection: sqlite3.Connection | None = None
        self._writes = 0

    @contextmanager
    def _using(self, create: bool = False) -> Iterator[sqlite3.Connection | None]:
        with self.changed:
            try:
                if self._connection is None and (create or self.path is None or os.path.exists(self.path)):
                    self._connection = self._open()
                yield self._connection
            except (sqlite3.Error, OSError) as error:
                raise self._translate(error) from error

    def _open(self) -> sqlite3.Connection:
        connection = sqlite3.connect(
            self.path or ":memory:", self._timeout, isolation_level=None, check_same_thread=False
        )
        try:
            query = "select application_id, (select count(*) from sqlite_schema) from pragma_application_id"
            application, objects = connection.execute(query).fetchone()
            if application != _APPLICATION_ID and objects:
                raise LogError(f"{self.path} is some other program's SQLite database; give Chronograph its own file")
            if not objects:
                self._format(connection)
            connection.execute("pragma synchronous = full")
            connection.execute(f"pragma wal_autocheckpoint = {_JOURNAL_BYTES // _PAGE_BYTES}")
        except BaseException:
            connection.close()
            raise
        return connection

    def _format(self, connection: sqlite3.Connection) -> None:
        connection.execute(f"pragma page_size = {_PAGE_BYTES}")
        deadline = time.monotonic() + self._timeout
        while True:
            try:
                connection.execute("pragma auto_vacuum = incremental")  # So that pruning can cut the file short.
                connection.execute("pragma journal_mode = wal")
                break
            except sqlite3.OperationalError as error:  # SQLite does not wait for this lock by itself.
                if error.sqlite_errorcode != sqlite3.SQLITE_BUSY or time.monotonic() > deadline:
                    raise
                time.sleep(0.01)
        with connection:
            connection.execute("begin immediate")
            connection.execute(f"pragma application_id = {_APPLICATION_ID}")
            for statement in _TABLES:
                connection.execute(statement)

    def _translate(self, error: Exception) -> LogError:
        code = getattr(error, "sqlite_errorcode", 0) & 0xFF
        if code == sqlite3.SQLITE_BUSY:
            return Unreachable(f"another process kept {self.path} locked for {self._timeout:g} s")
        if code in (sqlite3.SQLITE_NOTADB, sqlite3.SQLITE_CORRUPT):
            return LogDamaged(f"{self.path} is not a Chronograph file, or is damaged: {error}")
        if code in (sqlite3.SQLITE_FULL, sqlite3.SQLITE_IOERR):
            return LogError(f"cannot write {self.path}: {error}; free some space. What was flushed is safe")
        return LogError(f"cannot use {self.path}: {error}; check that its folder exists and can be written")

    @contextmanager
    def _transaction(self) -> Iterator[sqlite3.Connection]:
        with self._using(create=True) as connection:
            assert connection is not None
            with connection:
                connection.execute("begin immediate")
                yield connection
            self._writes += 1
            self.changed.notify_all()

    def version(self) -> tuple[int, int]:
        """Differs after any process has written."""
        with self._using() as connection:
            return self._writes, connection.execute("pragma data_version").fetchone()[0] if connection else 0

    def topics(self) -> list[str]:
        with self._using() as connection:
            rows = connection.execute("select distinct topic from partitions") if connection else ()
            return [topic for (topic,) in rows]

    def bounds(self, topics: Collection[str]) -> dict[Place, Bounds]:
        query = f"select topic, partition, start, stop from partitions where topic in ({','.join('?' * len(topics))})"
        with self._using() as connection:
            rows = connection.execute(query, list(topics)) if connection else ()
            return {(topic, partition): Bounds(start, stop) for topic, partition, start, stop in rows}

    def create(self, topics: Iterable[tuple[str, int, int | None]]) -> None:
        """Create the topics (name, partitions, retention in milliseconds) that are missing."""
        with self._transaction() as connection:
            for topic, partitions, retention_ms in topics:
                if not connection.execute("select 1 from partitions where topic = ?", [topic]).fetchone():
                    connection.executemany(
                        "insert into partitions (topic, partition, retention_ms) values (?, ?, ?)",
                        [(topic, partition, retention_ms) for partition in range(partitions)],
                    )

    def grow(self, topics: Iterable[str], partitions: int) -> None:
        with self._transaction() as connection:
            connection.executemany(
                "insert or ignore into partitions (topic, partition, retention_ms)"
                " select topic, ?, retention_ms from partitions where topic = ? and partition = 0",
                [(partition, topic) for topic in topics for partition in range(partitions)],
            )

    def append(self, entries: Mapping[Place, list[Entry]]) -> dict[Place, int]:
        """Append all or nothing, durably, and return each partition's new end."""
        packed = {place: list(_pack(share)) for place, share in entries.items()}
        now = time.time_ns() // 10**6
        ends = {}
        with self._transaction() as connection:
            for place, rows in packed.items():
                connection.execute("insert or ignore into partitions (topic, partition) values (?, ?)", place)
                query = "select id, stop from partitions where topic = ? and partition = ?"
                id, stop = connection.execute(query, place).fetchone()
                for count, blob in rows:
                    stop += count
                    connection.execute("insert into batches values (?, ?, ?, ?)", (id, stop, now, blob))
                connection.execute("update partitions set stop = ? where id = ?", (stop, id))
                ends[place] = stop
        return ends

    def read(self, place: Place, position: int, limit: int) -> tuple[int, list[Entry]]:
        """About `limit` entries from `position` on, and the offset of the first."""
        entries: list[Entry] = []
        first, size = position, 0
        with self._using() as connection:
            assert connection is not None
            rows = connection.execute(
                "select stop, records from batches where stop > ?"
                " and place = (select id from partitions where topic = ? and partition = ?) order by stop",
                (position, *place),
            )
            for stop, blob in rows:
                try:
                    data = cramjam.lz4.decompress(blob)
                    batch = _read_entries(data)
                except (cramjam.DecompressionError, msgspec.DecodeError) as error:
                    raise LogDamaged(f"{self.path} is damaged in {place[0]} partition {place[1]}: {error}") from error
                if not entries:
                    first = max(position, stop - len(batch))
                    batch = batch[first - stop :]
                entries += batch
                size += len(data)
                if len(entries) >= limit or size > _ROW_BYTES:
                    break
            rows.close()
        return first, entries

    def trim(self, place: Place, offset: int) -> None:
        with self._transaction() as connection:
            query = (
                "update partitions set start = max(start, min(stop, ?)) where topic = ? and partition = ? returning id"
            )
            for (id,) in connection.execute(query, (offset, *place)).fetchall():
                connection.execute("delete from batches where place = ? and stop <= ?", (id, offset))

    def expire(self) -> None:
        """Delete what has outlived its topic's retention."""
        with self._using() as connection:
            assert connection is not None
            expired = connection.execute(
                "select topic, partition, max(batches.stop) from partitions join batches on place = id"
                " where retention_ms is not null and written_ms < ? - retention_ms group by id",
                [time.time_ns() // 10**6],
            ).fetchall()
        for topic, partition, offset in expired:
            self.trim((topic, partition), offset)

    def close(self) -> None:
        with self.changed:
            if self._connection is not None:
                self._connection.close()


def _pack(entries: list[Entry]) -> Iterator[tuple[int, bytes]]:
    for start in range(0, len(entries), _ROW_RECORDS):
        share = entries[start : start + _ROW_RECORDS]
        data = msgspec.msgpack.encode(share)
        if len(data) > _ROW_BYTES and len(share) > 1:
            yield from _pack(share[: len(share) // 2])
            yield from _pack(share[len(share) // 2 :])
        else:
            yield len(share), bytes(cramjam.lz4.compress(data, level=1))
