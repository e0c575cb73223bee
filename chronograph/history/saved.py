"""Snapshots that have a name. Each is a `Position` in `meta`, so it costs the same whatever the size of the graph."""

from collections.abc import Iterator, Sequence
from datetime import datetime
from itertools import zip_longest
from typing import Any, NamedTuple

import msgspec

from chronograph.history.cut import Position, require_kept
from chronograph.history.display import Tabular, counted, listed
from chronograph.log.horizon import among
from chronograph.log.precedence import SAVED
from chronograph.log.stored import StoredGraph
from chronograph.model.addresses import check_text
from chronograph.model.errors import InvalidValue, NotFound
from chronograph.model.times import to_datetime


class SavedSnapshot(NamedTuple):
    """What a name stands for. `g.snapshot(name)` opens it."""

    name: str
    at: datetime
    steps: int
    periodic: bool
    """Whether the schedule saved it."""


class SavedSnapshots(list[SavedSnapshot], Tabular):
    """A graph's named snapshots, the oldest first. `in` also takes a name."""

    columns = SavedSnapshot._fields

    def __init__(self, graph: StoredGraph) -> None:
        self._graph_name = graph.name
        found = (
            SavedSnapshot(name, to_datetime(entry["at"]), sum(entry["steps"]), entry.get("periodic", False))
            for name, entry in _entries(graph).items()
        )
        super().__init__(sorted(found, key=lambda saved: (saved.at, saved.name)))

    def __contains__(self, wanted: object) -> bool:
        return any(wanted in (saved, saved.name) for saved in self)

    def __repr__(self) -> str:
        names = listed([saved.name for saved in self])
        return f"<{counted(len(self), 'saved snapshot')} of {self._graph_name!r}{names and ': '}{names}>"

    def rows(self) -> Iterator[SavedSnapshot]:
        return iter(self)


class NameTaken(InvalidValue):
    """The name belongs to another snapshot."""


def save(graph: StoredGraph, name: str, position: Position, periodic: bool = False) -> None:
    """Raises if the name means other steps. The log decides between racing savers: its first record counts."""
    key = _key(name)
    if key not in (entries := graph.entries()):
        require_kept(graph.name, among(entries), position)
        graph.put(key, msgspec.structs.asdict(position) | {"periodic": periodic})
    entry = (entries := graph.entries()).get(key)
    if entry is not None and any(
        one != other for one, other in zip_longest(entry["steps"], position.steps, fillvalue=0)
    ):
        raise NameTaken(
            f"{name!r} already names the snapshot of {graph.name!r} at {to_datetime(entry['at']).isoformat()}; "
            "choose another name, or delete that one first"
        )
    require_kept(graph.name, among(entries), position)  # A pruner may have been just ahead.


def positions(graph: StoredGraph) -> dict[str, tuple[Position, bool]]:
    """Each saved snapshot and whether it is periodic, the oldest first."""
    by_age = sorted(_entries(graph).items(), key=lambda item: item[1]["at"])
    return {name: (msgspec.convert(entry, Position), entry.get("periodic", False)) for name, entry in by_age}


def find(graph: StoredGraph, name: str) -> Position:
    entry = graph.entries().get(_key(name))
    if entry is None:
        names = sorted(_entries(graph))
        hint = f"it has {listed(names)}" if names else "it has none: save one with g.snapshot().save(name)"
        raise NotFound(f"{graph.name!r} has no snapshot named {name!r}; {hint}")
    return msgspec.convert(entry, Position)


def delete(graph: StoredGraph, names: Sequence[str]) -> None:
    """Only the names go. The history stays."""
    graph.delete([_key(name) for name in names])


def _key(name: str) -> str:
    if not check_text(name, "a snapshot's name"):
        raise InvalidValue("a snapshot's name cannot be empty")
    return SAVED + name


def _entries(graph: StoredGraph) -> dict[str, Any]:
    return {key.removeprefix(SAVED): entry for key, entry in graph.entries().items() if key.startswith(SAVED)}
