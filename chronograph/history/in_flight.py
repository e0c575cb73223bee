"""The messages that a snapshot's steps sent and did not handle.

At a whole-batch cut these are the numbers from `handled` up to `sent` of each pair of shards, and each is in
`messages`, where its batch left it. A snapshot of a past moment ends before its cut. Then the messages that the steps
in between handled are candidates too, and only those count whose sending step is inside the snapshot.
"""

import time
from collections.abc import Iterable, Iterator, Sequence

import numpy as np
import pyarrow as pa

from chronograph.history import files, views
from chronograph.history.arrays import empty
from chronograph.history.cache import Cache
from chronograph.history.cut import Mark, padded
from chronograph.history.database import Cursor, attach
from chronograph.history.extent import Extent
from chronograph.history.files import HeldFile
from chronograph.history.rows import BASE
from chronograph.log.reading import read
from chronograph.model.errors import LogDamaged, Timeout
from chronograph.model.limits import MIB
from chronograph.wire.arrays import from_numpy, strings
from chronograph.wire.messages import CONTROL, PackedParcel, Parcel, Row, sender_of
from chronograph.wire.records import Record

_SCHEMA = pa.schema({"sender": pa.string(), "cause": pa.int64(), "target": pa.string(), "message": pa.string()})
_FILE_BYTES = 32 * MIB
_POLL_SECONDS = 0.005


def spool(cache: Cache, cut: Sequence[Mark]) -> list[HeldFile]:
    """The vertices' messages that are unhandled at a whole-batch cut. A backlog may be larger than memory."""
    held, tables, size = [], [], 0
    for rows in _unhandled(cache, cut):
        if rows := [row for row in rows if sender_of(row) is not None]:
            tables.append(_table(rows))
            size += tables[-1].nbytes
        if size > _FILE_BYTES:
            held.append(_file(tables))
            tables, size = [], 0
    return [*held, _file(tables)] if tables else held


def view(cursor: Cursor, spooled: Sequence[HeldFile], cut: Extent, steps: Sequence[int]) -> str:
    """The SQL of `in_flight`, for a snapshot that has so many `steps` of a whole-batch cut."""
    messages = attach(cursor, "log/messages", spooled, empty(_SCHEMA))
    if sum(steps) != sum(cut.steps):
        rows, inside = views.attach_rows(cursor, cut, "steps", "log/cut"), views.within(steps)
        sent = "sent.version = message.cause"
        if cut.horizon is not None:
            sent = f"({sent} or sent.step = {BASE} and sent.version > message.cause)"
        messages = f"""(
            from {messages}
            union all
            select sender, cause, vertex, command from {rows}
            where not {inside} and sender is not null and coalesce(op, '') not in {views.NOT_SENT}
        ) message
        semi join (from {rows} where {inside}) sent on sent.vertex = message.sender and {sent}
        """
    return f"select sender, target, message::json as message from {messages}"


def _table(rows: Sequence[Row]) -> pa.Table:
    senders = strings([(row[3] or "").encode() for row in rows])
    causes = from_numpy(np.array([row[4] for row in rows], np.int64))
    targets, messages = strings([row[0].encode() for row in rows]), strings([row[1] for row in rows])
    return pa.Table.from_arrays([senders, causes, targets, messages], schema=_SCHEMA)


def _file(tables: Sequence[pa.Table]) -> HeldFile:
    table = pa.concat_tables(tables)
    return HeldFile.anonymous(files.encode(table.schema, files.row_groups(table, 65_536)))


class Search:
    """Picks out of `messages` what is in flight to some shards at a whole-batch cut."""

    def __init__(self, cut: Sequence[Mark], targets: Iterable[int]) -> None:
        self._cut = cut
        self.wanted = {
            (source, target): handled
            for target in targets
            for source, handled in enumerate(padded(cut[target].handled, len(cut))[: len(cut)])
            if handled < cut[source].sent_to(target)
        }
        """For each (source, target) that has any left to find: the next number."""

    def through(self, records: Iterable[Record]) -> Iterator[tuple[Parcel, Sequence[Row]]]:
        """Each parcel that has some of them, and those rows, unless they serve control. It stops once all are found."""
        wanted = self.wanted
        for record in records:
            packed, target = PackedParcel(record.value()), record.partition()
            number = wanted.get((packed.source, target))
            if number is None or packed.end <= number:
                continue
            if packed.first > number:
                raise LogDamaged(
                    f"{record.topic()} partition {target} lacks messages {number} to {packed.first - 1} of shard "
                    f"{packed.source}; restore the topic from a backup"
                )
            parcel, sent = packed.unpack(), self._cut[packed.source].sent_to(target)
            yield parcel, parcel.rows[number - parcel.first : sent - parcel.first] if parcel.stamp != CONTROL else ()
            wanted[parcel.source, target] = parcel.end
            if parcel.end >= sent:
                del wanted[parcel.source, target]
            if not wanted:
                return


def _unhandled(cache: Cache, cut: Sequence[Mark]) -> Iterator[Sequence[Row]]:
    search, topic = Search(cut, range(len(cut))), cache.graph.topics.messages
    starts = [mark.messages for mark in cut]
    moved = time.monotonic()
    while search.wanted:
        log = cache.log
        ends = log.bounds({(topic, target) for _, target in search.wanted}, committed=True)
        ranges = {place: (starts[place[1]], bounds.end) for place, bounds in ends.items()}
        for _, rows in search.through(read(log, ranges)):
            yield rows
            moved = time.monotonic()
        if not search.wanted:
            return
        for (_, target), bounds in ends.items():
            starts[target] = max(starts[target], bounds.end)
        if time.monotonic() - moved > log.timeout:
            raise Timeout(
                f"the messages in flight did not show in {topic} at {log.address} within {log.timeout:g} s; "
                "a transaction there is still open, and ends when a worker starts or within a minute"
            )
        time.sleep(_POLL_SECONDS)  # A commit's markers reach its partitions one by one.
