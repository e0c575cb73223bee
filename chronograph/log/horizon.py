"""The horizon: the cut at which a graph's history starts, if that is not its creation.

The state at that cut is its base, in the topic `bases`. Anyone may write one, and it means nothing until an entry of
`meta` names it. Each horizon has the number after the one that it was built on, and of several with one number the
first in the log counts. So the horizon never moves back, however pruners race.
"""

import zlib
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import Any, Final, TypeVar

import msgspec

from chronograph.log.precedence import HORIZON, lacks
from chronograph.log.reading import read
from chronograph.log.stored import StoredGraph
from chronograph.model.errors import BeforeHorizon, LogDamaged
from chronograph.model.times import MICROS_MAX, to_datetime
from chronograph.wire.parts import Joiner
from chronograph.wire.steps import Ledger

T = TypeVar("T")

LEDGER: Final = b"ledger"
REMOVALS: Final = b"removals"
PAGE: Final = b"page"
"""A shard's base is its ledger, lists of its removed vertices, and then the pages of its store."""


class Base(msgspec.Struct, frozen=True):
    """One shard's part."""

    start: int
    end: int
    """Its records lie in this range of `bases`, perhaps among another writer's."""
    checksum: int
    steps: int
    events: int
    """The offset in `events` from which its history goes on."""


class Forgotten(msgspec.Struct, frozen=True):
    """The event times of the steps that a base stands for. They tell which questions it cannot change."""

    stepped: int = MICROS_MAX
    """No step had a later one."""
    linked: int | None = None
    """The latest of a link, an unlink or a removal. The base's own edges count too."""
    undone: int | None = None
    """The latest of an unlink or a removal."""
    described: bool = False
    """Whether a link had properties."""
    orderly: bool = False
    """Whether they are known to leave the same edges by event time as in the order in which they were handled."""


class Horizon(msgspec.Struct, frozen=True):
    number: int
    id: str
    at: int
    """When its last step was recorded, in microseconds."""
    bases: tuple[Base, ...]
    """Shards that the graph got later have none."""
    forgotten: Forgotten = Forgotten()
    takes_periodic: bool = False
    """Whether the periodic snapshots that it hides go with their history."""

    @property
    def steps(self) -> tuple[int, ...]:
        return tuple(base.steps for base in self.bases)

    def offset(self, shard: int) -> int:
        return self.bases[shard].events if shard < len(self.bases) else 0

    def hides(self, steps: Sequence[int]) -> bool:
        """Whether it is past a cut on any shard."""
        return lacks(steps, self.steps)

    def refusal(self, graph: str, what: str, instead: str = "ask about that moment or a later one") -> BeforeHorizon:
        return BeforeHorizon(
            f"{what} before the horizon of {graph!r}, {to_datetime(self.at).isoformat()}, where its history starts "
            f"since it was pruned or branched; {instead}"
        )


def current(graph: StoredGraph) -> Horizon | None:
    return among(graph.entries())


def among(entries: Mapping[str, Any]) -> Horizon | None:
    return msgspec.convert(entries[HORIZON], Horizon) if HORIZON in entries else None


def streaming(graph: StoredGraph, attempt: Callable[[Horizon | None], Iterable[T]]) -> Iterator[T]:
    """Read the log from the current horizon, and again from the next whenever a pruner overtakes the read."""
    while True:
        start = current(graph)
        try:
            yield from attempt(start)
            return
        except LogDamaged:
            if current(graph) == start:
                raise


def steadily(graph: StoredGraph, attempt: Callable[[Horizon | None], T]) -> T:
    """`streaming`, for a read with one result."""
    (result,) = streaming(graph, lambda start: [attempt(start)])
    return result


def publish(graph: StoredGraph, horizon: Horizon) -> bool:
    """Returns whether it counts. If not, another horizon was first, or a saved snapshot that it would hide."""
    graph.put(HORIZON, horizon)
    winner = current(graph)
    return winner is not None and winner.id == horizon.id


def record_key(id: str, sort: bytes) -> bytes:
    return b"%b/%b" % (id.encode(), sort)


def read_base(graph: StoredGraph, horizon: Horizon, shard: int) -> Iterator[tuple[bytes, bytes, int]]:
    """Each value of a shard's base, with its sort before it and the offset that it reaches after it."""
    base, own = horizon.bases[shard], record_key(horizon.id, b"")
    joiner, checksum = Joiner(), 0
    for record in read(graph.log, {(graph.topics.bases, shard): (base.start, base.end)}):
        if (key := record.key() or b"").startswith(own) and (value := joiner.add(record)) is not None:
            checksum = zlib.crc32(value, checksum)
            if record.offset() + 1 == base.end and checksum != base.checksum:
                break
            yield key.removeprefix(own), value, record.offset() + 1
    if checksum != base.checksum:
        raise damaged(graph, shard)


def damaged(graph: StoredGraph, shard: int) -> LogDamaged:
    return LogDamaged(f"the base in {graph.topics.bases} partition {shard} is damaged; restore the topic from a backup")


def ledgers(graph: StoredGraph, horizon: Horizon) -> dict[int, Ledger]:
    """The counters at the horizon, by shard. They stand for a last block where `events` has none."""
    firsts = {(graph.topics.bases, shard): (base.start, base.start + 1) for shard, base in enumerate(horizon.bases)}
    return {
        record.partition(): msgspec.json.decode(record.value() or b"", type=Ledger)
        for record in read(graph.log, firsts)
    }
