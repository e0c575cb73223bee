"""The one protocol behind which Kafka and the embedded log stand.

A log is a set of partitioned topics. Offsets rise and may have gaps. Readers see committed records only. A call that
gets no answer within the log's `timeout` raises `Unreachable`, naming the log's address.
"""

from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from typing import NamedTuple, Protocol

from chronograph.wire.records import Headers, Outgoing, Place, Record
from chronograph.wire.topics import TopicSpec


class Bounds(NamedTuple):
    start: int
    end: int


class TopicInfo(NamedTuple):
    partitions: int
    replicas: int
    config: Mapping[str, str]
    """Empty on a log that has no settings to get wrong."""


class Reader(Protocol):
    """Reads some partitions, each in order. It belongs to one thread at a time."""

    def take(self, limit: int, timeout: float = 0.0) -> Sequence[Record]:
        """About `limit` records at most. It waits up to `timeout` for the first, and may return none sooner.

        Raises `LogDamaged`, naming the range, if records were deleted before they were read.
        """

    def hold(self, places: Collection[Place]) -> None:
        """Read no more from these partitions, until a later call leaves them out."""

    def position(self, place: Place) -> int:
        """All committed records below this offset have been taken. It stops at an open transaction."""

    def close(self) -> None: ...


class Member(Protocol):
    """One worker's membership of the graph's group: it owns shards, and writes for them in transactions."""

    def poll(self) -> frozenset[int] | None:
        """The shards now owned, if they were taken away or assigned since the last call. Call it often."""

    def fence(self) -> bool:
        """Shut out the earlier owners of the assigned shards. Call it again until it returns True.

        From then on each of their transactions is decided, and lies below the ends that `Log.bounds` gives.
        """

    def commit(self, records: Sequence[Outgoing], offsets: Mapping[int, int]) -> Mapping[Place, int]:
        """Write all the records or none, and return the offset after the last one in each partition of `events`.

        `offsets` has the position in `commands` of EVERY shard that the batch touched. After `Fenced` the outcome
        is unknown, and the member must be closed.
        """

    def refresh(self) -> None:
        """Have the shards assigned again soon, since there are more of them."""

    def close(self) -> None:
        """Leave the group."""


class Log(Protocol):
    """The log as one graph sees it. Any thread may call it."""

    address: str
    """Where it is, for messages. It holds no secret."""
    embedded: bool
    worker: str
    """The name under which it joins the graph's workers. No other has it."""

    @property
    def timeout(self) -> float: ...

    def topic_names(self) -> Collection[str]: ...

    def describe(self, topics: Iterable[str]) -> dict[str, TopicInfo]:
        """Those of the topics that exist."""

    def partition_counts(self, topics: Iterable[str]) -> dict[str, int]:
        """Those of the topics that exist. Unlike `describe`, it needs no right to read their settings."""

    def incarnation(self, topic: str) -> str:
        """Differs once the topic has been deleted, even if it was created again."""

    def create(self, specs: Sequence[TopicSpec]) -> None:
        """Create those of the topics that are missing."""

    def grow(self, topics: Iterable[str], partitions: int) -> None:
        """Give so many partitions to those of the topics that exist and have fewer."""

    def refusal(self, topic: str, size: int, keyed: bool) -> str | None:
        """Why a transaction could not write such a record to somebody else's topic, if it could not."""

    def append(
        self,
        topic: str,
        partition: int,
        value: bytes | None,
        key: bytes | None = None,
        headers: Headers | None = None,
        timestamp_ms: int = 0,
    ) -> None:
        """Buffer a record, outside any transaction. No value makes a tombstone, and a timestamp of 0 means now."""

    def flush(self) -> None:
        """Return once all that was appended is durable; raise if some of it is not."""

    def post(self, records: Sequence[Outgoing]) -> None:
        """Write records that may be lost, outside any transaction. It waits for no broker, and reports no failure."""

    def write(self, records: Sequence[Outgoing]) -> list[int]:
        """Append records durably, outside any transaction, and return their offsets."""

    def bounds(self, places: Iterable[Place], *, committed: bool = False) -> dict[Place, Bounds]:
        """Each partition's range of offsets. With `committed` it ends at the first open transaction."""

    def reader(self, positions: Mapping[Place, int], *, bounded: bool = False) -> Reader:
        """A reader at these offsets. A `bounded` one is tuned to read up to a known end, not to wait for more."""

    def wait(self, readers: Sequence[Reader], timeout: float) -> None:
        """Sleep until one of the readers may have records, or `wake` is called."""

    def wake(self) -> None:
        """End the `wait` that is under way, or else the next."""

    def trim(self, place: Place, offset: int) -> None:
        """Delete the records below `offset`."""

    def join(self, uuid: str, before_revoke: Callable[[], None]) -> Member:
        """Join the graph's workers. `Member.poll` calls `before_revoke` while it is still safe to commit."""

    def members(self) -> frozenset[str]:
        """The workers that have joined, with or without shards."""

    def owners(self) -> dict[int, str] | None:
        """The worker that owns each shard, or None if there is no worker at all. Empty while they rebalance."""

    def close(self) -> None: ...
