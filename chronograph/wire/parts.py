"""Cuts a value that is too large for one record into consecutive parts, and joins them again."""

from chronograph.model.errors import LogDamaged
from chronograph.model.limits import MIB
from chronograph.wire.records import Outgoing, Record, header

PART = "chronograph-part"
PART_BYTES = 2 * MIB


def split(topic: str, partition: int, value: bytes, key: bytes | None = None) -> list[Outgoing]:
    if len(value) <= PART_BYTES:
        return [Outgoing(topic, partition, value, key)]
    starts = range(0, len(value), PART_BYTES)
    return [
        Outgoing(topic, partition, value[start : start + PART_BYTES], key, [(PART, b"%d/%d" % (number, len(starts)))])
        for number, start in enumerate(starts, 1)
    ]


def is_first(record: Record) -> bool:
    """Whether a value starts with this record."""
    return (header(record, PART) or b"1/")[:2] == b"1/"


class Joiner:
    """Takes one partition's records in order, and returns each value as its last part arrives."""

    def __init__(self) -> None:
        self._parts: list[bytes] = []

    @property
    def waiting(self) -> bool:
        return bool(self._parts)

    def add(self, record: Record) -> bytes | None:
        number, _, total = (header(record, PART) or b"1/1").partition(b"/")
        if number != b"%d" % (len(self._parts) + 1):
            raise LogDamaged(
                f"{record.topic()} partition {record.partition()} lacks part {len(self._parts) + 1} "
                f"of the value at offset {record.offset()}"
            )
        self._parts.append(record.value() or b"")
        if number != total:
            return None
        parts, self._parts = self._parts, []
        return b"".join(parts)
