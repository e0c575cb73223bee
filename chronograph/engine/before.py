"""In an ordered graph: how the vertices that the current epoch has touched stood before it."""

from collections.abc import Iterable
from typing import NamedTuple

import msgspec
from msgspec.structs import replace

from chronograph.engine.store import Cell, Store
from chronograph.wire.messages import Row
from chronograph.wire.steps import Change

_Entries = Iterable[tuple[str, bytes]]


class Shown(NamedTuple):
    """A living vertex, for `get`. Its tables are walked only as far as an answer has room."""

    behavior: str
    state: bytes
    tables: dict[str, _Entries]


def show(cell: Cell | None) -> Shown | None:
    if cell is None or cell.state is None:
        return None
    tables = (cell.extras and cell.extras.tables) or {}
    return Shown(cell.behavior.name, cell.state, {name: table.items() for name, table in tables.items()})


class _Was(msgspec.Struct, gc=False):
    cell: Cell
    """A shallow copy. It shares its tables with the living vertex, until that is removed."""
    undo: dict[str, dict[str | None, bytes | None]] | None = None
    """By table, the old entries. The key None says that the table is new."""


class Before:
    def __init__(self, store: Store) -> None:
        self._store = store
        self._epoch = store.ledger.stepped
        self._was: dict[str, _Was | None] | None = None
        """None if the epoch's first steps were taken before a restore."""

    def keep(self, rows: list[Row], epoch: int) -> None:
        """Call it before the rows run."""
        if epoch > self._epoch:
            self._epoch, self._was = epoch, {}
        elif epoch < self._epoch:  # Only a migration runs ahead of its epoch.
            self._was = None
        if (was := self._was) is not None:
            cells = self._store.cells
            for address in {row[0] for row in rows}.difference(was):
                cell = cells.get(address)
                was[address] = None if cell is None else _Was(replace(cell))

    def keep_tables(self, address: str, cell: Cell, change: Change) -> None:
        """Call it before the change is applied."""
        was = self._was and self._was.get(address)
        if not was or cell.extras is None or cell.extras is not was.cell.extras:
            return
        undo = was.undo = was.undo or {}
        tables = cell.extras.tables or {}
        for event in change.tables:
            entry = None if event.key is None else tables.get(event.table, {}).get(event.key)
            undo.setdefault(event.table, {}).setdefault(event.key, entry)

    def knows(self, epoch: int) -> bool:
        return epoch >= self._epoch or (epoch == self._epoch - 1 and self._was is not None)

    def vertex(self, address: str, epoch: int) -> Shown | None:
        """The vertex at the end of a complete epoch that it `knows`."""
        if epoch >= self._epoch or self._was is None or address not in self._was:
            return show(self._store.cells.get(address))
        was = self._was[address]
        if was is None or (shown := show(was.cell)) is None:
            return None
        undo = was.undo or {}
        tables = {
            name: _undone(entries, undo[name]) if name in undo else entries
            for name, entries in shown.tables.items()
            if None not in undo.get(name, ())
        }
        return shown._replace(tables=tables)


def _undone(entries: _Entries, undo: dict[str | None, bytes | None]) -> _Entries:
    yield from (entry for entry in entries if entry[0] not in undo)
    yield from ((key, value) for key, value in undo.items() if key is not None and value is not None)
