"""The part of a connection that frees old history. It needs no worker, and none of the graph's code."""

from datetime import datetime
from typing import TYPE_CHECKING

from chronograph.client.base import Base
from chronograph.history import saved
from chronograph.history.cut import Position
from chronograph.log import horizon
from chronograph.log.stored import StoredGraph
from chronograph.model.errors import InvalidValue, NotFound
from chronograph.model.times import to_datetime, to_micros

if TYPE_CHECKING:
    from chronograph.bases.pruning import Pruning
    from chronograph.history.moment import Moment


class Prunes(Base):
    def prune(
        self, before: "Moment | Pruning | datetime | str", *, dry_run: bool = False, periodic: bool = False
    ) -> "Pruning":
        """Delete, for good, the history before a snapshot, a saved snapshot's name or a moment of recording.

        That snapshot and later ones answer as before. It refuses while a saved snapshot is older, unless that is a
        periodic one and `periodic` lets those go. A dry run only tells what would go; its result may be passed as
        `before`, to prune just that.
        """
        from chronograph.bases.pruning import Pruner  # It needs the engine.

        session = self._open()
        result = Pruner(session.graph, periodic).prune(_position(session.graph, before), dry_run)
        if not dry_run:
            session.archive.refresh()
        return result

    def horizon(self) -> datetime | None:
        """Where the history of a pruned graph or a branch starts. None if it is all there."""
        found = horizon.current(self._open().graph)
        return None if found is None else to_datetime(found.at)


def _position(graph: StoredGraph, before: "Moment | Pruning | datetime | str") -> Position:
    from chronograph.bases.pruning import Pruning, position_at

    if isinstance(before, str):
        try:
            return saved.find(graph, before)
        except NotFound as missing:
            try:
                before = datetime.fromisoformat(before)
            except ValueError:
                raise NotFound(f"{missing}. Nor is that a time, like 2024-05-01T12:00:00Z") from None
    if isinstance(before, datetime):
        return position_at(graph, to_micros(before))
    if not hasattr(before, "position"):
        raise InvalidValue(f"before= takes a snapshot, a saved snapshot's name or a time, not {before!r:.80}")
    if (before.graph if isinstance(before, Pruning) else before.cache.graph.uuid) != graph.uuid:
        raise InvalidValue(f"that snapshot is not of this graph, {graph.name!r} at {graph.log.address}")
    return before.position
