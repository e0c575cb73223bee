"""Records as they are read from a log, and as they are handed to one."""

from collections.abc import Callable, Sequence
from functools import cache
from typing import Protocol

import msgspec

Headers = Sequence[tuple[str, bytes | None]]
Place = tuple[str, int]
"""A topic and one of its partitions."""

ANY_PARTITION = -1


@cache
def partitioner() -> Callable[[bytes, int], int]:
    """`partition_of` as a C function, for loops over many addresses."""
    from confluent_kafka import murmur2  # It is slow to import, and most queries on a file need none of it.

    return murmur2


def partition_of(address: bytes, partitions: int) -> int:
    """Where a vertex lives. Kafka's Java producer agrees."""
    return partitioner()(address, partitions)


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
