"""One load: read and check it all, note it in `meta`, send it, and settle.

A load is named by its rows and by what they become. A shard takes each row of a named load once, so the way to
finish one that was interrupted is to send all of it again.
"""

import time
from collections.abc import Callable, Mapping
from contextlib import ExitStack, closing
from typing import Any

import msgspec

from chronograph.client.load_progress import LoadProgress
from chronograph.client.loaded import Loaded
from chronograph.client.session import Session
from chronograph.gateway.files import slices
from chronograph.gateway.files.opening import open_source
from chronograph.gateway.files.options import Options, option
from chronograph.gateway.files.records import Packer
from chronograph.gateway.files.rows import Rows
from chronograph.gateway.files.shapes import shape_of
from chronograph.gateway.files.spool import Spool, Summary
from chronograph.history.progress import Bar
from chronograph.log.stored import KINDS
from chronograph.model.definition import Definition
from chronograph.model.errors import InvalidValue
from chronograph.wire.commands import BULK, OP

LOADS = "load/"
_HEADERS = [(OP, BULK.encode())]


class Note(msgspec.Struct):
    """A load's entry in `meta`."""

    run: int
    """Raised by each `again`."""
    began: int
    """The event time of rows that have none."""
    finished: bool = False


class Loader:
    def __init__(self, options: Options, every: int | None, prefix: str) -> None:
        if every is not None and options.time is None:
            raise InvalidValue("slices of event time need a time column; name it")
        self._options, self._every, self._prefix = options, every, prefix
        self._cleanup = ExitStack()
        self._spool = self._cleanup.enter_context(closing(Spool()))
        self._fingerprint = ""
        self.snapshots: list[str] = []

    def read(self, data: Any, definition: Definition | None, entries: Mapping[str, Any]) -> None:
        """Raises at the first row that cannot be loaded."""
        options, summary = self._options, Summary()
        shape = shape_of(options, definition, entries.get(KINDS, {}))
        with closing(Bar("Reading", 1000)) as bar:
            for table in Rows(open_source(data, options), options, shape).tables(lambda at: bar.show(int(1000 * at))):
                summary.add(table)
                self._spool.add(table)
        if self._every is not None and self._spool.rows:
            start, length, names = slices.cut(summary.earliest, summary.latest, self._every)
            self.snapshots = [self._prefix + name for name in names]
            with closing(self._spool) as whole:
                self._spool = self._cleanup.enter_context(closing(Spool()))
                for table in whole.tables():
                    self._spool.add_by_time(table, start, length)
        settings = options.kind, options.target_kind, options.label, bool(options.message), self._every
        self._fingerprint = summary.fingerprint(msgspec.json.encode(settings))

    def send(self, session: Session, again: bool, saved: set[str], settle: Callable[[str | None], None]) -> Loaded:
        """`settle` is called after each slice, with the name to save it under if that is still to do."""
        graph = session.graph
        entry, rows = LOADS + self._fingerprint, self._spool.rows
        note = msgspec.convert(graph.entries().get(entry), Note | None)
        if note is not None and note.finished and not again:
            settle(None)
            return Loaded(rows, 0, [name for name in self.snapshots if name in saved])
        if note is None or note.finished:
            if taken := [name for name in self.snapshots if name in saved]:
                raise InvalidValue(
                    f"{graph.name!r} has a snapshot named {taken[0]!r} already; set this load's apart with "
                    f"{option('snapshot_prefix')}. Nothing was loaded"
                )
            note = Note(note.run + 1 if note else 1, time.time_ns() // 10**6 * 1000)
            graph.put(entry, note)
        packer = Packer(self._options, f"{self._fingerprint}/{note.run}", graph.partitions, note.began)
        tables = self._spool.by_vertex if self._options.key is None else self._spool.tables
        self._keep_running(session)
        with closing(LoadProgress(graph, rows)) as progress:
            for number, name in enumerate(self.snapshots or [None]):
                for table in tables(number):
                    records = list(packer.records(table))
                    for shard, key, value in records:
                        graph.log.append(graph.topics.commands, shard, value, key, _HEADERS)
                    graph.log.flush()
                    progress.sent(len(table), len(records))
                if name not in saved:
                    settle(name)
        graph.put(entry, msgspec.structs.replace(note, finished=True))
        return Loaded(rows, rows, self.snapshots)

    def _keep_running(self, session: Session) -> None:
        """Run a graph that has no code throughout. Left to `settle`, each slice would restore it from the log."""
        waiter, log = session.waiter, session.graph.log
        if not waiter.served() and waiter.codeless() and (runner := waiter.run_builtins(self._cleanup)):
            deadline = time.monotonic() + log.timeout
            while runner.failure is None and not waiter.served() and time.monotonic() < deadline:
                time.sleep(0.05)

    def close(self) -> None:
        self._cleanup.close()
