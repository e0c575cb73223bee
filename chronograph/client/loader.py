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


Settle = Callable[[str | None], None]
"""Is called after each slice, with the name to save it under if that is still to do."""


class _Part(NamedTuple):
    """The rows that one note stands for."""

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
        summary = Summary(msgspec.json.encode(settings), (note.rows for note in _notes(entries).values()))
        shape = shape_of(options, definition, entries.get(KINDS, {}))
        with importing(*_NEEDED_TO_SEND), closing(Bar("Reading", 1000)) as bar:
            for table in Rows(open_source(data, options), options, shape).tables(lambda at: bar.show(int(1000 * at))):
                summary.add(table)
                self._spool.add(table)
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
            return self._send(session, whole, note, settle, fresh=False)
        known = None if again else next((head for head in summary.heads[::-1] if head.fingerprint in notes), None)
        resumed = Loaded(0, 0, [])
        if known is not None:
            if self._options.time is None and not grown:
                raise InvalidValue(
                    f"the rows up to number {known.rows:,} equal those of an earlier load, and without times they may "
                    f"be those or new ones; pass {option('grown')} to load only the rest, or {option('again')} to "
                    "load all. Nothing was loaded"
                )
            if not (earlier := notes[known.fingerprint]).finished:
                resumed = self._send(session, known, earlier, settle, fresh=False)
        run, skipped = note.run + 1 if note else 1, known.rows if known else 0
        note = Note(run, self._began, rows=whole.rows, skipped=skipped, partitions=session.routes)
        loaded = self._send(session, whole, note, settle, fresh=True)
        return Loaded(whole.rows, resumed.loaded + loaded.loaded, resumed.snapshots + loaded.snapshots)

    def _send(self, session: Session, head: Head, note: Note, settle: Settle, fresh: bool) -> Loaded:
        graph, entry = session.graph, LOADS + head.fingerprint
        spool, snapshots = self._part(head, note.skipped)
        entries = graph.entries()
        saved = {name for name in snapshots.values() if SAVED + name in entries}
        if fresh and saved:
            raise InvalidValue(
                f"{graph.name!r} has a snapshot named {min(saved)!r} already; set this load's apart with "
                f"{option('snapshot_prefix')}. Nothing was loaded"
            )
        if fresh:
            graph.put(entry, note)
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
        graph.put(entry, msgspec.structs.replace(note, finished=True))
        return Loaded(head.rows, spool.rows, list(snapshots.values()))

    def _slices(self, head: Head) -> slices.Slices | None:
        if self._every is None or not head.rows:
            return None
        sliced = slices.cut(head.earliest, head.latest, self._every)
        return sliced._replace(names=[self._prefix + name for name in sliced.names])

    def _part(self, head: Head, skipped: int) -> _Part:
        sliced = self._slices(head)
        if sliced is None and head.rows - skipped == self._spool.rows:
            return _Part(self._spool, {})
        spool = self._cleanup.enter_context(closing(Spool()))
        for table in self._spool.between(skipped, head.rows):
            if sliced is None:
                spool.add(table)
            else:
                spool.add_by_time(table, sliced.start, sliced.length)
        return _Part(spool, dict(list(enumerate(sliced.names))[spool.first_slice :]) if sliced else {})

    def _keep_running(self, session: Session) -> None:
        """Run a graph that has no code throughout. Left to `settle`, each slice would restore it from the log."""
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
