"""A run's private graph: the rows of a snapshot, under the changes that the run itself made."""

from collections import defaultdict
from datetime import datetime
from itertools import count
from typing import Any

from msgspec.structs import replace

from chronograph.analytics.frozen import Edges, Row, States
from chronograph.analytics.pregel.vertex import PregelVertex, Superstep
from chronograph.model.addresses import check_address
from chronograph.model.vertex import Edge

Key = tuple[str, str]
"""An edge's target and label."""


class Topology:
    def __init__(self, step: Superstep, states: States, time: datetime) -> None:
        self.step = step
        self.states = states
        self.time = time
        """The time of the edges that the run links."""
        self.vertices: dict[str, PregelVertex] = {}
        self.made: set[str] = set()
        """The vertices that the run created, and the snapshot lacks."""
        self.dropped: set[str] = set()
        """The vertices that the run removed. No shift brings them back."""
        self.edits: dict[str, dict[Key, Edge | None]] = {}
        """Each vertex's links and unlinks so far, which stay on top of any later snapshot."""
        self.spawning: dict[str, Any] = {}
        self.leaving: dict[str, PregelVertex] = {}
        self._editing: defaultdict[str, list[tuple[Key, Edge | None]]] = defaultdict(list)
        self._gone: set[str] = set()
        self._sources: defaultdict[str, list[str]] | None = None
        self._ranks = count()
        self._settled = 0
        """A vertex of higher rank was created in this superstep."""

    def add(self, row: Row) -> PregelVertex:
        """A new vertex, awake."""
        vertex = self.vertices[row.id] = PregelVertex(row, self, next(self._ranks))
        self._gone.discard(row.id)
        self.step.wake(vertex)
        return vertex

    def reach(self, address: str) -> PregelVertex | None:
        """The vertex that a message or an edge arrives at, created if need be. None if it was removed."""
        if address in self._gone:
            return None
        if address not in self.vertices:
            check_address(address)
            self.made.add(address)
            self.add(Row(address))
        return self.vertices[address]

    def edit(self, vertex: PregelVertex, target: str, label: str, edge: Edge | None) -> None:
        self._editing[vertex.id].append(((target, label), edge))

    def sources(self, address: str) -> list[PregelVertex]:
        """The vertices with an edge to this one."""
        if self._sources is None:  # Few runs ever ask. Entries are added and never taken out, so they are checked.
            self._sources = defaultdict(list)
            for vertex in self.vertices.values():
                for target in vertex.edges.targets():
                    self._sources[target].append(vertex.id)
        found = map(self.vertices.get, dict.fromkeys(self._sources.get(address, ())))
        return [vertex for vertex in found if vertex is not None and vertex.edges.reach(address)]

    def forget_sources(self) -> None:
        self._sources = None

    def begin(self) -> None:
        self._settled = next(self._ranks)

    def commit(self) -> None:
        """End a superstep: vertices are added, then edges change, then vertices are removed."""
        for address, value in self.spawning.items():
            self._gone.discard(address)
            self.dropped.discard(address)
            # One that a message of this superstep created has not run yet.
            if (vertex := self.reach(address)) is not None and vertex._rank > self._settled:
                vertex.value = value
        for address, edits in self._editing.items():
            self._apply(self.vertices[address], edits)
        if self.leaving:
            self._remove()
        self.spawning.clear()
        self._editing.clear()

    def overlay(self, vertex: PregelVertex) -> None:
        """Put the run's own changes on top of edges that were just read."""
        edits = self.edits.get(vertex.id, {})
        if edits or (self.dropped and not self.dropped.isdisjoint(vertex.edges.targets())):
            edges = _by_key(vertex) | edits
            _set_edges(vertex, {key: edge for key, edge in edges.items() if key[0] in self.vertices})

    def cut_off(self, addresses: set[str]) -> None:
        """Drop the edges to these vertices."""
        for source in {source.id: source for address in addresses for source in self.sources(address)}.values():
            self._apply(source, [(key, None) for key in _by_key(source) if key[0] in addresses])

    def _apply(self, vertex: PregelVertex, changes: list[tuple[Key, Edge | None]]) -> None:
        edges, edits = _by_key(vertex), self.edits.setdefault(vertex.id, {})
        for key, edge in changes:
            if edge is not None:
                if self.reach(edge.target) is None:
                    continue
                if (old := edges.get(key)) is not None:
                    edge = replace(edge, count=old.count + 1)
                elif self._sources is not None:
                    self._sources[edge.target].append(vertex.id)
            edges[key] = edits[key] = edge
        _set_edges(vertex, edges)

    def _remove(self) -> None:
        leaving, self.leaving = self.leaving, {}
        for address in leaving:
            del self.vertices[address]
            self.edits.pop(address, None)
            self.made.discard(address)
        self._gone.update(leaving)
        # A shift has already taken away the edges to those that it removed.
        dropped = {address for address, vertex in leaving.items() if not vertex.removed}
        self.dropped |= dropped
        self.cut_off(dropped)
        self.step.next = [vertex for vertex in self.step.next if vertex.id not in leaving]


def _by_key(vertex: PregelVertex) -> dict[Key, Edge | None]:
    return {(edge.target, edge.label): edge for edge in vertex.edges}


def _set_edges(vertex: PregelVertex, edges: dict[Key, Edge | None]) -> None:
    kept = [edge for key in sorted(edges) if (edge := edges[key]) is not None]
    vertex.edges, vertex._targets = Edges(len(kept), None, kept), None
