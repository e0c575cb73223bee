"""One load: read and check it all, note it in `meta`, send it, and settle.

A load is named by its rows and by what they become. A shard takes each row of a named load once, so the way to
finish one that was interrupted is to send all of it again. An input that starts with all the rows of an earlier load
has grown, and only the rest is sent.
"""

import time
from collections.abc import Callable, Mapping
from contextlib import ExitStack, closing
from typing import Any, NamedTuple

import msgspec

from chronograph.client.importing import importing
from chronograph.client.load_progress import LoadProgress
from chronograph.client.loaded import Loaded
from chronograph.client.session import Session
from chronograph.gateway.files import slices
from chronograph.gateway.files.opening import open_source
from chronograph.gateway.files.options import Options, option
from chronograph.gateway.files.records import Packer
from chronograph.gateway.files.rows import Rows
from chronograph.gateway.files.shapes import shape_of
from chronograph.gateway.files.source import WRITTEN
from chronograph.gateway.files.spool import Head, Spool, Summary
from chronograph.history.progress import Bar
from chronograph.log.precedence import SAVED
from chronograph.log.stored import KINDS
from chronograph.model.definition import Definition
from chronograph.model.errors import InvalidValue
from chronograph.wire.commands import BULK, OP

LOADS = "load/"
_HEADERS = [(OP, BULK.encode())]
_NEEDED_TO_SEND = "confluent_kafka", "filelock", "chronograph.runtime.background", "fastavro"


class Note(msgspec.Struct):
    """A load's entry in `meta`."""

    run: int
    """Raised by each `again`."""
    began: int
    """The event time of rows that have none."""
    finished: bool = False
    rows: int = 0
    skipped: int = 0
    """The first rows, which an earlier load had."""
    partitions: int = 0
    """Over which its rows are spread. The shards count them, so this stays when the graph grows."""
    written: str = ""
    reached: int | None = None
    """The latest event time of the skipped rows. The graph is past the slices that end by then."""


Settle = Callable[[str | None], None]
"""Is called after each slice, with the name to save it under if that is still to do."""


class _Part(NamedTuple):
    """The rows that one note stands for."""

    head: Head
    note: Note
    spool: Spool
    snapshots: dict[int, str]
    """By the slices' numbers."""


class Loader:
    def __init__(self, options: Options, every: int | None, prefix: str, began: int) -> None:
        """`began` is the event time of rows that have none."""
        if every is not None and options.time is None:
            raise InvalidValue("slices of event time need a time column; name it")
        self._options, self._every, self._prefix, self._began = options, every, prefix, began
        self._cleanup = ExitStack()
        self._spool = self._cleanup.enter_context(closing(Spool()))

    def read(self, data: Any, definition: Definition | None, entries: Mapping[str, Any]) -> Summary:
        """Raises at the first row that cannot be loaded."""
        options = self._options
        settings = options.kind, options.target_kind, options.label, bool(options.message), self._every
        shape = shape_of(options, definition, entries.get(KINDS, {}))
        reading = list(options.text or ()), options.decimal, shape.tag
        counts = (note.rows for note in _notes(entries).values())
        summary = Summary(msgspec.json.encode(settings), msgspec.json.encode(reading), counts)
        with importing(*_NEEDED_TO_SEND), closing(Bar("Reading", 1000)) as bar:
            for table in Rows(open_source(data, options), options, shape).tables(lambda at: bar.show(int(1000 * at))):
                summary.add(table)
                self._spool.add(table.select([name for name in table.column_names if not name.startswith(WRITTEN)]))
        self._slices(summary.head())  # Too many are refused before the graph is created.
        return summary

    def send(self, session: Session, summary: Summary, again: bool, grown: bool, settle: Settle) -> Loaded:
        entries, whole = session.graph.entries(), summary.head()
        notes = _notes(entries)
        note = notes.get(whole.fingerprint)
        if note is not None and note.finished and not again:
            settle(None)
            names = sliced.names if (sliced := self._slices(whole)) else []
            return Loaded(whole.rows, 0, [name for name in names if SAVED + name in entries])
        if note is not None and not note.finished:
            return self._send(session, self._part(whole, note), settle)
        new = Note(note.run + 1 if note else 1, self._began, rows=whole.rows, written=whole.written)
        new.partitions, unfinished = session.routes, None
        if not again and (found := self._earlier(summary, notes, grown)):
            known, earlier = found
            new.skipped, new.reached = known.rows, known.latest
            unfinished = None if earlier.finished else self._part(known, earlier)
        part, resumed = self._part(whole, new), Loaded(0, 0, [])
        coming = set(unfinished.snapshots.values() if unfinished else ())
        if taken := [name for name in part.snapshots.values() if SAVED + name in entries or name in coming]:
            raise InvalidValue(
                f"{session.graph.name!r} has a snapshot named {taken[0]!r} already; set this load's apart with "
                f"{option('snapshot_prefix')}. Nothing was loaded"
            )
        if unfinished:
            resumed = self._send(session, unfinished, settle)
        session.graph.put(LOADS + whole.fingerprint, new)
        loaded = self._send(session, part, settle)
        return Loaded(whole.rows, resumed.loaded + loaded.loaded, resumed.snapshots + loaded.snapshots)

    def _earlier(self, summary: Summary, notes: Mapping[str, Note], grown: bool) -> tuple[Head, Note] | None:
        """The longest start of the input that was an earlier load."""
        as_written = {note.written: note for note in notes.values() if note.written}
        for head in reversed(summary.heads):
            if (note := notes.get(head.fingerprint) or as_written.get(head.written)) is None:
                continue
            equal = f"the rows up to number {head.rows:,} equal those of an earlier load"
            if self._options.time is None and not grown:
                raise InvalidValue(
                    f"{equal}, and without times they may be those or new ones; pass {option('grown')} to load only "
                    f"the rest, or {option('again')} to load all. Nothing was loaded"
                )
            if not note.finished and head.fingerprint not in notes:
                raise InvalidValue(
                    f"{equal} that was interrupted, and the rest change a column's type; first load those rows alone. "
                    "Nothing was loaded"
                )
            return head, note
        return None

    def _send(self, session: Session, part: _Part, settle: Settle) -> Loaded:
        graph, (head, note, spool, snapshots) = session.graph, part
        entries = graph.entries()
        saved = {name for name in snapshots.values() if SAVED + name in entries}
        packer = Packer(self._options, f"{head.fingerprint}/{note.run}", note.partitions, note.began)
        tables = spool.by_vertex if self._options.key is None else spool.tables
        self._keep_running(session)
        with closing(LoadProgress(graph, spool.rows)) as progress:
            for number, name in snapshots.items() or [(0, None)]:
                for table in tables(number):
                    records = 0
                    for shard, key, value in packer.records(table):
                        graph.log.append(graph.topics.commands, shard, value, key, _HEADERS)
                        records += 1
                    graph.log.flush()
                    progress.sent(len(table), records)
                if name not in saved:
                    settle(name)
        graph.put(LOADS + head.fingerprint, msgspec.structs.replace(note, finished=True))
        return Loaded(head.rows, spool.rows, list(snapshots.values()))

    def _slices(self, head: Head) -> slices.Slices | None:
        if self._every is None or not head.rows:
            return None
        sliced = slices.cut(head.earliest, head.latest, self._every)
        return sliced._replace(names=[self._prefix + name for name in sliced.names])

    def _part(self, head: Head, note: Note) -> _Part:
        sliced = self._slices(head)
        if sliced is None and head.rows - note.skipped == self._spool.rows:
            return _Part(head, note, self._spool, {})
        spool = self._cleanup.enter_context(closing(Spool()))
        for table in self._spool.between(note.skipped, head.rows):
            if sliced is None:
                spool.add(table)
            else:
                spool.add_by_time(table, sliced.start, sliced.length, note.reached)
        return _Part(head, note, spool, dict(list(enumerate(sliced.names))[spool.first_slice :]) if sliced else {})

    def _keep_running(self, session: Session) -> None:
        """Run a graph that has no code throughout. Left to `settle`, it would stand still while rows are sent."""
        waiter, log = session.waiter, session.graph.log
        if not waiter.served() and waiter.codeless() and (runner := waiter.run_builtins(self._cleanup)):
            deadline = time.monotonic() + log.timeout
            while runner.failure is None and not waiter.served() and time.monotonic() < deadline:
                time.sleep(0.05)

    def close(self) -> None:
        self._cleanup.close()


def _notes(entries: Mapping[str, Any]) -> dict[str, Note]:
    """By fingerprint."""
    return {
        name.removeprefix(LOADS): msgspec.convert(entry, Note)
        for name, entry in entries.items()
        if name.startswith(LOADS)
    }
