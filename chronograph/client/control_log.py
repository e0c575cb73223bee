"""Reads the `control` topic back, for people."""

from contextlib import suppress
from datetime import datetime
from typing import Any, Literal

import msgspec

from chronograph.log.reading import read
from chronograph.log.stored import StoredGraph
from chronograph.model import values
from chronograph.model.times import to_datetime
from chronograph.wire.control import TIMED_OUT, Decision, Outcome, Ticket, read_entry


class ControlEntry(msgspec.Struct):
    """An operation, or a controller's decision."""

    number: int
    at: datetime
    name: str
    """Of the operation, or of the controller."""
    details: Any
    """The operation's arguments, or the controller's action."""
    reason: str
    status: Literal["open", "done", "failed", "timed out", "decided"] = "open"
    result: Any = None
    error: str | None = None


def read_control_log(graph: StoredGraph) -> list[ControlEntry]:
    place = graph.topics.control, 0
    entries: dict[int, ControlEntry] = {}
    for record in read(graph.log, {place: graph.log.bounds([place], committed=True)[place]}):
        number, at = record.offset() + 1, to_datetime(record.timestamp()[1] * 1000)
        with suppress(msgspec.DecodeError, UnicodeDecodeError):  # Shard 0 passes over these too.
            match read_entry(record.value() or b""):
                case Ticket(order, reason=reason):
                    entries[number] = ControlEntry(
                        number, at, order.name, values.decode(order.arguments.encode()), reason
                    )
                case Decision(controller, action, reason):
                    entries[number] = ControlEntry(number, at, controller, action, reason, "decided")
                case Outcome(number, result, error) if entry := entries.get(number):
                    entry.result, entry.error = values.decode(result.encode()), error
                    entry.status = "done" if error is None else "timed out" if error.startswith(TIMED_OUT) else "failed"
    return list(entries.values())
