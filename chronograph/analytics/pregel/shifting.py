"""Moving a run to another snapshot, between two supersteps.

Values that were computed from the old graph stay, so something must correct them. There are two ways:

- Where messages add up, the sender takes back what it sent. It is shown its old edges (`before`), a removed vertex gets
  a last call, and messages under way are delivered, since their senders count them as sent.
- Where the best message wins, nothing can be taken back: a distance that lost its path would be kept alive by a cycle.
  `via` names the neighbour that each value came from. A value whose chain of these is broken is cleared, and the
  vertices around it send again (the trimming of Vora, Gupta and Xu's KickStarter).
"""

from collections import defaultdict
from collections.abc import Callable, Iterator
from datetime import datetime
from typing import Any, NamedTuple

from chronograph.analytics.frozen import UNREAD, FrozenVertex, Row, States
from chronograph.analytics.pregel.topology import Topology
from chronograph.analytics.pregel.vertex import PregelVertex

Via = Callable[[Any], str | None]


class Graph(NamedTuple):
    rows: list[Row]
    states: States
    time: datetime


def shift(topology: Topology, graph: Graph, via: Via | None, senders: list[PregelVertex]) -> list[PregelVertex]:
    """Wake what changed, and return those that have a `before`. `senders` ran in the last superstep."""
    vertices, step = topology.vertices, topology.step
    under_way = any(vertex._mail for vertex in step.next)
    woken: dict[str, PregelVertex] = {}

    def wake(vertex: PregelVertex) -> None:
        if vertex.id not in woken:
            woken[vertex.id] = vertex
            before = vertex.before = FrozenVertex(vertex._row, vertex._states)
            before.edges, before._state = vertex.edges, vertex._state
            step.wake(vertex)

    _move(topology, graph, wake)
    if via is not None and woken:
        unfounded = list(_unfounded(vertices, via))
        for vertex in unfounded:
            vertex.value = None
            for each in (vertex, *topology.sources(vertex.id)):
                wake(each)
        if under_way:  # Any of these messages may rest on what is gone.
            for vertex in step.next:
                vertex._mail = []
            for vertex in senders:
                if vertices.get(vertex.id) is vertex:
                    wake(vertex)
    return list(woken.values())


def _move(topology: Topology, graph: Graph, wake: Callable[[PregelVertex], None]) -> None:
    vertices = topology.vertices
    topology.states, topology.time = graph.states, graph.time
    topology.forget_sources()
    missing = {address: vertex for address, vertex in vertices.items() if address not in topology.made}
    read = []
    for row in graph.rows:
        missing.pop(row.id, None)
        vertex = vertices.get(row.id)
        if vertex is None:
            if row.id not in topology.dropped:
                read.append(topology.add(row))
        elif row != vertex._row:
            wake(vertex)
            read.append(vertex)
            _become(vertex, row, graph.states)
    if topology.made:
        topology.made.difference_update(row.id for row in graph.rows)
    for vertex in read:
        topology.overlay(vertex)
    for address, vertex in missing.items():
        wake(vertex)
        _become(vertex, Row(address, vertex._row.behavior, vertex._row.state), vertex._states)
        vertex.removed, vertex._mail = True, []
        topology.leaving[address] = vertex
    if missing and topology.edits:  # The snapshot has no edges to them, but the run may have linked some.
        for address in missing:
            for source in topology.sources(address):
                wake(source)
        topology.cut_off(set(missing))


def _become(vertex: PregelVertex, row: Row, states: States) -> None:
    state = vertex._state if row.state == vertex._row.state else UNREAD
    FrozenVertex.__init__(vertex, row, states)
    vertex._state, vertex._targets = state, None


def _unfounded(vertices: dict[str, PregelVertex], via: Via) -> Iterator[PregelVertex]:
    """The vertices whose value cannot be followed back, along unchanged edges, to one that came from no neighbour."""
    founded = []
    children: defaultdict[str, list[PregelVertex]] = defaultdict(list)
    for vertex in vertices.values():
        if vertex.value is None or vertex.removed:
            continue
        try:
            parent = via(vertex.value)
            if parent is not None and not (isinstance(parent, str) and "/" in parent):
                raise TypeError(f"via must return an address or None, not {parent!r}")
        except Exception as error:
            error.add_note(f"in via(value), for the vertex {vertex.id}")
            raise
        if _read_what_changed(vertex):
            yield vertex
        elif parent is None or parent == vertex.id:
            founded.append(vertex)
        else:
            children[parent].append(vertex)
    for vertex in founded:  # It grows as it is walked.
        own = children.pop(vertex.id, [])
        lost = _lost_targets(vertex) if own else set()
        founded.extend(child for child in own if child.id not in lost)
        yield from (child for child in own if child.id in lost)
    for orphans in children.values():
        yield from orphans


def _read_what_changed(vertex: PregelVertex) -> bool:
    """A state that `compute` never read cannot have shaped the value."""
    before = vertex.before
    return before is not None and before._state is not UNREAD and before._row.state != vertex._row.state


def _lost_targets(vertex: PregelVertex) -> set[str]:
    """Those to which an edge is gone, or has other properties."""
    if vertex.before is None:
        return set()
    now = {(edge.target, edge.label): edge for edge in vertex.edges}
    return {edge.target for edge in vertex.before.edges if now.get((edge.target, edge.label)) != edge}
