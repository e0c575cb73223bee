"""Records as they are read from a log, and as they are handed to one."""

from collections.abc import Sequence
from typing import Protocol

import msgspec
from confluent_kafka import murmur2

Headers = Sequence[tuple[str, bytes | None]]
Place = tuple[str, int]
"""A topic and one of its partitions."""

ANY_PARTITION = -1

partition_of = murmur2
"""`partition_of(address_as_utf8, partitions)`: where a vertex lives. Kafka's Java producer agrees."""


class Record(Protocol):
    """Shaped like confluent-kafka's Message, so that the engine reads those without a copy."""

    def topic(self) -> str: ...
    def partition(self) -> int: ...
    def offset(self) -> int: ...
    def key(self) -> bytes | None: ...
    def value(self) -> bytes | None: ...
    def headers(self) -> Headers | None: ...
    def timestamp(self) -> tuple[int, int]:
        """The sort of timestamp, and its milliseconds since 1970."""


class Outgoing(msgspec.Struct, gc=False):
    topic: str
    partition: int
    value: bytes
    key: bytes | None = None
    headers: Headers | None = None


def header(record: Record, name: str) -> bytes | None:
    return dict(record.headers() or ()).get(name)
