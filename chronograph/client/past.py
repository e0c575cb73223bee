"""The part of a connection that reads the past. It needs no worker."""

from datetime import datetime
from typing import TYPE_CHECKING

from chronograph.client.base import Base
from chronograph.history import saved
from chronograph.history.trace import STEPS_MAX, Trace
from chronograph.model.addresses import check_address
from chronograph.model.times import Time, to_micros

if TYPE_CHECKING:
    from chronograph.client.snapshot import Snapshot
    from chronograph.history.steps import History


class Past(Base):
    def snapshot(self, name: str | None = None, *, at: Time = None) -> "Snapshot":
        """The graph now, at a past moment of recording, or as it was saved under a name."""
        from chronograph.client.snapshot import Snapshot  # DuckDB and Arrow are slow to import.

        session = self._open()
        if isinstance(name, datetime):
            name, at = None, name
        if name is not None:
            if at is not None:
                raise TypeError("pass a saved snapshot's name or at=, not both")
            return Snapshot(session.archive.saved(name))
        return Snapshot(session.archive.snapshot(session.replies.floor, None if at is None else to_micros(at)))

    def snapshots(self) -> saved.SavedSnapshots:
        """The snapshots that have a name, the oldest first."""
        return saved.SavedSnapshots(self._open().graph)

    def delete_snapshot(self, name: str) -> None:
        """Free a name. The history stays, and so do snapshots that are already open."""
        graph = self._open().graph
        saved.find(graph, name)
        saved.delete(graph, [name])

    def trace(self, address: str, version: int | None = None, *, limit: int | None = STEPS_MAX) -> Trace:
        """What led to one step, by default the vertex's latest, and what it has led to so far."""
        return self.snapshot().trace(address, version, limit=limit)

    def history(self, address: str) -> "History":
        """Every step of one vertex."""
        check_address(address)
        session = self._open()
        return session.archive.history(address, session.replies.floor)
