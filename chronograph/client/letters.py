"""Reads dead letters, and closes them: sent again, or discarded."""

import textwrap
import threading
from collections.abc import Collection, Iterable, Iterator
from typing import Any

from msgspec.structs import replace

from chronograph.log.reading import read
from chronograph.log.stored import StoredGraph
from chronograph.model import values
from chronograph.model.addresses import check_address
from chronograph.model.errors import InvalidValue, NotFound, StepsFailed
from chronograph.wire import commands
from chronograph.wire.formats import envelope, may_be_encoded
from chronograph.wire.letters import CLOSES, DeadLetter
from chronograph.wire.records import Record, header, partition_of

_LETTERS_KEPT = 100
_LETTERS_SHOWN = 3


class Letters:
    def __init__(self, graph: StoredGraph, since_start: bool) -> None:
        self._graph = graph
        self._place = graph.topics.dead_letters, 0
        self._seen = 0 if since_start else self._end()
        self._statuses: dict[int, str] = {}
        """By id, those of the letters below `_position`."""
        self._position = 0
        self._lock = threading.Lock()

    def _end(self) -> int:
        return self._graph.log.bounds([self._place])[self._place].end

    def _read(self, start: int, end: int) -> Iterator[Record]:
        return read(self._graph.log, {self._place: (start, end)})

    def new_failures(self) -> StepsFailed | None:
        """The letters since the last call. It waits for transactions that are committed and not yet visible."""
        start, end = self._seen, self._end()
        letters: list[DeadLetter] = []
        count = 0
        for record in self._read(start, end):
            if header(record, CLOSES) is None:
                count += 1
                if count <= _LETTERS_KEPT:
                    letters.append(DeadLetter.decode(record.value(), record.offset()))
        self._seen = end
        if not count:
            return None
        lines = [f"{count:,} {'step' if count == 1 else 'steps'} failed, and had no effect:"]
        for letter in letters[:_LETTERS_SHOWN]:
            lines.append(f"- {letter.vertex or 'a record'}: {letter.error}")
            if letter.traceback:
                lines.append(textwrap.indent(letter.traceback.rstrip(), "    "))
        lines.append(f"`chronograph dead-letters {self._graph.name}` lists the dead letters, and sends them again.")
        return StepsFailed("\n".join(lines), letters, count)

    def all(self, closed: bool = True) -> list[DeadLetter]:
        with self._lock:
            self._catch_up()
            return self._letters([id for id, status in self._statuses.items() if closed or status == "open"])

    def open(self, ids: Iterable[int]) -> list[DeadLetter]:
        chosen = list(dict.fromkeys(ids))
        with self._lock:
            self._catch_up()
            for id in chosen:
                if id not in self._statuses:
                    raise NotFound(f"{self._graph.name!r} has no dead letter {id}")
                if self._statuses[id] != "open":
                    raise InvalidValue(f"the dead letter {id} was {self._statuses[id]} already")
            return self._letters(chosen)

    def _catch_up(self) -> None:
        end = self._graph.log.bounds([self._place], committed=True)[self._place].end
        for record in self._read(self._position, end):
            if (closes := header(record, CLOSES)) is None:
                self._statuses[record.offset()] = "open"
            elif int(closes) in self._statuses:
                self._statuses[int(closes)] = (record.value() or b"").decode()
        self._position = max(self._position, end)

    def _letters(self, ids: Collection[int]) -> list[DeadLetter]:
        found: dict[int, Any] = dict.fromkeys(ids)
        for record in self._read(min(ids), max(ids) + 1) if ids else ():
            if (id := record.offset()) in found:
                found[id] = replace(DeadLetter.decode(record.value(), id), status=self._statuses[id])
        return list(found.values())

    def resend(self, letters: list[DeadLetter], target: str | None, msg: Any, routes: int = 0) -> None:
        """Each goes with an id, so a crash before it is marked as sent cannot make it count twice.

        `routes` is the session's, which keeps them in order with its other commands while the graph grows.
        """
        graph = self._graph
        records = [self._command(letter, target, msg) for letter in letters]
        for key, value, headers in records:
            # Ingress reads a record's own timestamp.
            stamp = headers.pop(commands.TIME) if commands.INGRESS in headers else b""
            shard = partition_of(key or b"", routes or graph.partitions)
            graph.log.append(graph.topics.commands, shard, value, key, list(headers.items()), int(stamp or 0))
        graph.log.flush()
        self.close(letters, "resent")

    def _command(
        self, letter: DeadLetter, target: str | None, msg: Any
    ) -> tuple[bytes | None, bytes, dict[str, bytes]]:
        headers = {commands.ID: f"dead letter {letter.id}".encode()} | letter.headers
        headers.pop(commands.CLOSE, None)
        key, value, kind = letter.key, letter.value, headers.get(commands.KIND)
        if letter.cause == "ingress" and commands.INGRESS in headers:
            if target is not None:
                raise InvalidValue(f"the dead letter {letter.id} goes to ingress again, which chooses its targets")
            if not headers[commands.TIME].isdigit():  # The record had no timestamp.
                headers[commands.TIME] = b""
            return key, (value or b"") if msg is None else envelope.around(commands.pack(msg)[0]), headers
        headers.pop(commands.INGRESS, None)
        # Key and value may each be another producer's. So a new one is wrapped, where a header would speak for both.
        wrapping = commands.PLAIN not in headers
        if target is not None:
            key = check_address(target)
            key = values.encode(target) if wrapping and may_be_encoded(key) else key
            headers.pop(commands.KIND, None)
        elif key is not None and kind is not None and not (may_be_encoded(key) or may_be_encoded(kind)):
            key = b"%b/%b" % (headers.pop(commands.KIND), key)
        if msg is not None:
            value, op = commands.pack(msg)
            value = envelope.around(value) if wrapping else value
            if op:
                headers[commands.OP] = op.encode()
            elif headers.get(commands.OP, b"").decode(errors="replace") not in commands.OPS:
                headers.pop(commands.OP, None)
        if not key:
            raise InvalidValue(f"the dead letter {letter.id} has no key; give it a target, or discard it")
        if not value:
            raise InvalidValue(f"the dead letter {letter.id} has no value; give it a message, or discard it")
        return key, value, headers

    def close(self, letters: list[DeadLetter], status: str) -> None:
        for letter in letters:
            self._graph.log.append(*self._place, status.encode(), None, [(CLOSES, b"%d" % letter.id)])
        self._graph.log.flush()
