"""The `plans` topic, on which a worker says that it is about to join or leave, and the others that they are ready."""

from collections.abc import Collection
from contextlib import suppress

import msgspec

from chronograph.log.protocol import Reader
from chronograph.log.stored import StoredGraph
from chronograph.wire.records import Outgoing

_NOTES = 256


class Plan(msgspec.Struct, frozen=True, tag=True):
    """Repeated until it is carried out, so that nobody needs another's clock or the topic's past."""

    by: str
    workers: frozenset[str]
    """The group as it will be."""

    @property
    def leaving(self) -> bool:
        return self.by not in self.workers


class Ready(msgspec.Struct, frozen=True, tag=True):
    """This worker has in memory all that it would own in such a group."""

    by: str
    workers: frozenset[str]


_read_note = msgspec.json.Decoder(Plan | Ready).decode


def share(worker: str, workers: Collection[str], partitions: int) -> frozenset[int]:
    """What Kafka's range assignor gives a worker. It goes by members' ids, which are a name, a dash and a UUID."""
    if worker not in workers:
        return frozenset()
    rank = sorted(workers, key=lambda name: name + "-").index(worker)
    each, extra = divmod(partitions, len(workers))
    first = rank * each + min(rank, extra)
    return frozenset(range(first, first + each + (rank < extra)))


class Board:
    def __init__(self, graph: StoredGraph) -> None:
        self._log = graph.log
        self._place = graph.topics.plans, 0
        self._reader: Reader | None = None

    def read(self) -> list[Plan | Ready]:
        """The notes since the last call. It does not wait for any."""
        if self._reader is None:
            self._reader = self._log.reader({self._place: self._log.bounds([self._place])[self._place].end})
        notes = []
        for record in self._reader.take(_NOTES):
            with suppress(msgspec.DecodeError, UnicodeDecodeError):
                notes.append(_read_note(record.value() or b""))
        return notes

    def write(self, note: Plan | Ready) -> None:
        self._log.write([Outgoing(*self._place, msgspec.json.encode(note))])

    def close(self) -> None:
        reader, self._reader = self._reader, None
        if reader is not None:
            reader.close()
