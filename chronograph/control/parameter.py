"""Follows one of a graph's parameters through the `control` topic."""

from contextlib import suppress
from typing import Any

import msgspec

from chronograph.log.reading import read
from chronograph.log.stored import StoredGraph
from chronograph.model import values
from chronograph.model.operations import BUILT_IN, Set
from chronograph.wire.control import Outcome, Ticket, read_entry

_SETTERS = {name for name, operation in BUILT_IN.items() if issubclass(operation, Set)}
_read_arguments = values.decoder(Set)


class Parameter:
    """It sees `g.set`, but not what an operation of the user's own sets, nor what a branch starts with."""

    def __init__(self, graph: StoredGraph, name: str) -> None:
        self._graph, self._name = graph, name
        self._offset = 0
        self._open: dict[int, Any] = {}
        """By operation, the values whose outcome is not in yet."""
        self._latest: tuple[int, Any] = 0, None
        """As on the shards, the operation with the highest number counts."""

    def value(self) -> Any:
        """None if it was never set. Only the records since the last call are read."""
        log, place = self._graph.log, (self._graph.topics.control, 0)
        start, end = log.bounds([place], committed=True)[place]
        for record in read(log, {place: (max(start, self._offset), end)}):
            with suppress(msgspec.DecodeError, UnicodeDecodeError):  # Shard 0 passes over these too.
                self._note(record.offset() + 1, record.value() or b"")
        self._offset = end
        return self._latest[1]

    def _note(self, number: int, data: bytes) -> None:
        match read_entry(data):
            case Ticket(order) if order.name in _SETTERS:
                if (setting := _read_arguments(order.arguments.encode())).name == self._name:
                    self._open[number] = setting.value
            case Outcome(number, error=error) if number in self._open:
                value = self._open.pop(number)
                if error is None and number > self._latest[0]:
                    self._latest = number, value
