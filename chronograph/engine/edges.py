"""One vertex's outgoing edges: as they rest, and as a step sees them."""

import struct
from collections import Counter
from collections.abc import Collection, Iterator
from functools import lru_cache
from typing import TYPE_CHECKING

import msgspec

from chronograph.model import values
from chronograph.model.times import to_datetime
from chronograph.model.vertex import Edge

if TYPE_CHECKING:
    from chronograph.engine.shelf import Shelf

NO_PROPS = b"{}"
_HEAD = struct.Struct("<Qq")
_LABELS_SCANNED = 8
_datetime = lru_cache(1024)(to_datetime)

Facts = tuple[int, int, bytes]
"""(count, latest time, properties). A count of 0 means that there is no edge."""
Packed = int | bytes
"""Facts at rest. The commonest edge, linked once with no properties, is just its time."""
EdgeEvent = tuple[str, str, int, int, bytes]
"""(target, label, *facts after the event)."""

_ABSENT: Facts = (0, 0, NO_PROPS)


def pack(count: int, time: int, props: bytes) -> Packed:
    return time if count == 1 and props == NO_PROPS else _HEAD.pack(count, time) + props


def _unpack(packed: Packed) -> Facts:
    if isinstance(packed, int):
        return 1, packed, NO_PROPS
    count, time = _HEAD.unpack_from(packed)
    return count, time, packed[_HEAD.size :]


class EdgeSet(msgspec.Struct, gc=False):
    labels: dict[str, dict[str, Packed]] = {}
    size: int = 0
    targets: Counter[str] | None = None
    """The number of edges to each target, kept only once there are too many labels to scan."""

    def facts(self, target: str, label: str) -> Facts:
        edges = self.labels.get(label)
        packed = edges.get(target) if edges else None
        return _ABSENT if packed is None else _unpack(packed)

    def count_to(self, target: str) -> int:
        if self.targets is None:
            if len(self.labels) <= _LABELS_SCANNED:
                return sum(target in edges for edges in self.labels.values())
            self.targets = Counter(target for edges in self.labels.values() for target in edges)
        return self.targets[target]

    def set(self, target: str, label: str, count: int, time: int, props: bytes) -> None:
        edges = self.labels.get(label)
        if edges is None:
            edges = self.labels[label] = {}
        before = len(edges)
        if count:
            edges[target] = pack(count, time, props)
        else:
            edges.pop(target, None)
            if not edges:
                del self.labels[label]
        if grown := len(edges) - before:
            self.size += grown
            if self.targets is not None:
                self.targets[target] += grown
                if not self.targets[target]:
                    del self.targets[target]

    def extend(self, label: str, edges: dict[str, Packed]) -> None:
        """Add or replace edges, as a checkpoint holds them."""
        own = self.labels.setdefault(label, {})
        before = len(own)
        own.update(edges)
        self.size += len(own) - before


class Shelved(msgspec.Struct, gc=False):
    """Stands for the `EdgeSet` of a vertex whose edges were all loaded in bulk, and which no step has needed yet."""

    shelf: "Shelf"
    number: int

    def copy(self) -> EdgeSet:
        edges = EdgeSet()
        for label, entries in self.shelf.edges(self.number):
            edges.extend(label, dict(entries))
        return edges


_NO_EDGES = EdgeSet()


class EdgeDraft(Collection[Edge]):
    """`v.edges`: the resting edges under this step's own links and unlinks, which touch nothing until it succeeds."""

    __slots__ = ("_grown", "_pending", "_resting", "_size", "changes", "dropped", "events")

    def __init__(self, resting: EdgeSet | None) -> None:
        self._resting = resting or _NO_EDGES
        self._size = self._resting.size
        self._pending: dict[tuple[str, str], Facts] = {}
        self._grown: dict[str, int] = {}
        self.events: list[EdgeEvent] = []
        self.changes = 0
        """The events so far, less unlinks of edges that did not exist."""
        self.dropped: dict[str, None] | None = None
        """The targets of the edges that were unlinked, until their contributions are taken back."""

    def record(self, target: str, label: str, time: int, props: bytes | None) -> None:
        """Link or, with no properties, unlink."""
        count, latest, _ = self._pending.get((target, label)) or self._resting.facts(target, label)
        facts = (0, time, NO_PROPS) if props is None else (count + 1, max(time, latest) if count else time, props)
        self._pending[target, label] = facts
        self.events.append((target, label, *facts))
        self.changes += bool(count or facts[0])
        if grown := bool(facts[0]) - bool(count):
            self._size += grown
            self._grown[target] = self._grown.get(target, 0) + grown
            if grown < 0:
                self.dropped = self.dropped or {}
                self.dropped[target] = None

    def entries(self, only: str | None = None) -> Iterator[tuple[str, str, Packed | Facts]]:
        """Each edge's target, label and facts, as they stand when the iteration begins."""
        pending = dict(self._pending)
        labels = self._resting.labels
        for label in labels if only is None else labels.keys() & {only}:
            for target, packed in labels[label].items():
                facts = pending.pop((target, label), None) if pending else None
                if facts is None:
                    yield target, label, packed
                elif facts[0]:
                    yield target, label, facts
        for (target, label), facts in pending.items():
            if facts[0] and only in (None, label):
                yield target, label, facts

    def __iter__(self) -> Iterator[Edge]:
        for target, label, facts in self.entries():
            if type(facts) is int:
                yield Edge(target, label, {}, 1, _datetime(facts))
            else:
                count, time, props = facts if isinstance(facts, tuple) else _unpack(facts)
                yield Edge(target, label, values.decode(props), count, _datetime(time))

    def __len__(self) -> int:
        return self._size

    def __contains__(self, target: object) -> bool:
        if isinstance(target, Edge):
            edge = target.target, target.label
            return (self._pending.get(edge) or self._resting.facts(*edge))[0] > 0
        return isinstance(target, str) and self.reaches(target)

    def reaches(self, target: str) -> bool:
        return self._resting.count_to(target) + self._grown.get(target, 0) > 0

    def __repr__(self) -> str:
        return f"<{self._size} edges>"
