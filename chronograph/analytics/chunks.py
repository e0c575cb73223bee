"""The map half of MapReduce, in pieces that hold all they need and so can run in any process."""

from abc import ABC, abstractmethod
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import Any

from msgspec.structs import replace

from chronograph.analytics.frozen import FrozenVertex, Row, States

Map = Callable[..., Iterable[tuple[Any, Any]] | None]
Groups = dict[Any, list[Any]]


class Chunk(ABC):
    def run(self, map: Map) -> Groups:
        """The values that `map` yields, by key."""
        groups: Groups = defaultdict(list)
        for arguments in self._calls():
            try:
                for key, value in map(*arguments) or ():
                    groups[key].append(value)
            except Exception as error:
                error.add_note(f"while mapping {self._name(*arguments)} to (key, value) pairs")
                raise
        return groups

    def packed(self, whole: bool) -> "Chunk":
        """Ready to leave the process. Unless `whole`, it may hold back what few functions read."""
        return self

    @abstractmethod
    def _calls(self) -> Iterator[tuple[Any, ...]]:
        """The arguments of each call of `map`."""

    def _name(self, *arguments: Any) -> str:
        return f"the vertex {next(filter(None, arguments)).id}"


class VertexChunk(Chunk):
    def __init__(self, rows: list[Row], states: States) -> None:
        self._rows = rows
        self._states = states

    def _calls(self) -> Iterator[tuple[Any, ...]]:
        states = self._states
        return ((FrozenVertex(row, states),) for row in self._rows)


class PairChunk(Chunk):
    def __init__(self, pairs: list[tuple[Row | None, Row | None]], earlier: States, later: States) -> None:
        self._pairs = pairs
        self._earlier = earlier
        self._later = later

    def _calls(self) -> Iterator[tuple[Any, ...]]:
        for before, after in self._pairs:
            yield before and FrozenVertex(before, self._earlier), after and FrozenVertex(after, self._later)


class EdgeChunk(Chunk):
    def __init__(self, sources: list[Row], targets: Mapping[str, Row], states: States) -> None:
        self._sources = sources
        self._targets = targets
        self._states = states

    def packed(self, whole: bool) -> Chunk:
        """The edges of all the targets can be most of the graph."""
        sources = [_portable(row, True) for row in self._sources]
        addresses = {target for row in sources for target in FrozenVertex(row, self._states).edges.targets()}
        return EdgeChunk(sources, {each: _portable(self._targets[each], whole) for each in addresses}, self._states)

    def _calls(self) -> Iterator[tuple[Any, ...]]:
        states, rows = self._states, self._targets
        targets: dict[str, FrozenVertex] = {}
        for row in self._sources:
            source = FrozenVertex(row, states)
            for edge in source.edges:
                target = targets.get(edge.target)
                if target is None:
                    target = targets[edge.target] = FrozenVertex(rows[edge.target], states)
                yield source, target, edge

    def _name(self, *arguments: Any) -> str:
        source, target, _ = arguments
        return f"the edge from {source.id} to {target.id}"


def _portable(row: Row, with_edges: bool) -> Row:
    return replace(row, edges=bytes(row.edges or b"") if with_edges else None)
