"""Messages on their way to a vertex, in memory and in the `messages` topic."""

from collections.abc import Iterator
from typing import Any, Final

import msgspec

from chronograph.model.limits import MIB
from chronograph.wire.avro import Schema

_SCHEMA = Schema("messages")
_PARCEL_BYTES = 2 * MIB

CONTROL: Final = -1
"""The stamp of progress reports and control messages, which are numbered like messages but belong to no vertex."""

WITHIN: Final = ""
"""In the sender's place: the step has neither a vertex nor a record as its cause."""

Row = tuple[str, bytes, int, str | None, int, Any]
"""(target, JSON, event time, sender, cause, extra), as a tuple because that is the cheapest thing to make.

`cause` is the sender's version or, with no sender, the command's offset. A command from ingress has its record's
`topic:partition`, which is no address, in the sender's place. `extra` is None, the row's `Options`, or a
private decoded copy of the message, which saves a receiver in the same process from decoding it again.
"""


def input_name(topic: str, partition: int) -> str:
    return f"{topic}:{partition}"


def read_input_name(name: str) -> tuple[str, int]:
    topic, _, partition = name.partition(":")
    return topic, int(partition)


def sender_of(row: Row) -> str | None:
    """The vertex that sent it, if one did."""
    sender = row[3]
    return sender if sender is not None and "/" in sender else None


class Options(msgspec.Struct, omit_defaults=True, gc=False):
    """What sets a row apart from a plain message."""

    op: str | None = None
    reply: str | None = None
    """The token under which a client waits for the answer."""
    id: str | None = None
    sender: tuple[str, int] | None = None
    """For a dead letter sent again: the address and version of its first sender."""
    timer: str | None = None
    """The name of the timer or notification that it is."""
    condemned: bool = False
    unasked: bool = False
    """For a dead letter sent again: it was a timer or a notification."""
    bare: str | None = None
    """For a `get`: the behaviours whose tables the client does not want, with spaces between."""

    @property
    def by_appointment(self) -> bool:
        """Whether it is a timer or a notification, or stands for one that failed."""
        return self.timer is not None or self.unasked


def options_of(row: Row) -> Options:
    return row[5] if type(row[5]) is Options else Options()


class Parcel(msgspec.Struct):
    """Consecutive messages of one stamp from one shard to another."""

    source: int
    first: int
    stamp: int
    clock: int
    rows: list[Row]
    """Let go once they are all handled."""
    end: int = 0

    def __post_init__(self) -> None:
        self.end = self.first + len(self.rows)

    def after(self, count: int) -> "Parcel":
        """Without its first `count` messages."""
        return Parcel(self.source, self.first + count, self.stamp, self.clock, self.rows[count:]) if count else self

    def encode(self) -> Iterator[bytes]:
        """As one record or, where that would be too large, as several."""
        vertex, command, time, sender, cause, extras = zip(*self.rows, strict=True)
        options = {index: extra for index, extra in enumerate(extras) if type(extra) is Options}
        columns = {"vertex": vertex, "time": time, "sender": sender, "cause": cause, "options": options}
        fields: dict[str, Any] = {name: msgspec.json.encode(column) for name, column in columns.items()}
        size = sum(map(len, fields.values())) + sum(map(len, command)) + 5 * len(command)
        if size > _PARCEL_BYTES and len(self.rows) > 1:
            share = max(1, len(self.rows) * _PARCEL_BYTES * 3 // (4 * size))
            for start in range(0, len(self.rows), share):
                rows = self.rows[start : start + share]
                yield from Parcel(self.source, self.first + start, self.stamp, self.clock, rows).encode()
            return
        fields["command"] = msgspec.msgpack.encode(command)
        head = {"source": self.source, "first": self.first, "count": len(self.rows)}
        yield _SCHEMA.encode({**head, "stamp": self.stamp, "clock": self.clock, **fields})


class PackedParcel:
    """A record of `messages` whose rows are not yet decoded: most that a worker reads back, it has already."""

    def __init__(self, data: bytes | None) -> None:
        self._fields = _SCHEMA.decode(data)
        self.source: int = self._fields["source"]
        self.stamp: int = self._fields["stamp"]
        self.first: int = self._fields["first"]
        self.end: int = self.first + self._fields["count"]

    def unpack(self) -> Parcel:
        fields = self._fields
        vertex, time, sender, cause = (
            msgspec.json.decode(fields[name]) for name in ("vertex", "time", "sender", "cause")
        )
        extras: list[Options | None] = [None] * len(vertex)
        for index, options in _read_options(fields["options"]).items():
            extras[index] = options
        rows = list(zip(vertex, msgspec.msgpack.decode(fields["command"]), time, sender, cause, extras, strict=True))
        return Parcel(self.source, self.first, self.stamp, fields["clock"], rows)


_read_options = msgspec.json.Decoder(dict[int, Options]).decode
