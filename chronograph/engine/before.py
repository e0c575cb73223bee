"""In an ordered graph: how the vertices that the current epoch has touched stood before it."""

import msgspec
from msgspec.structs import replace

from chronograph.engine.store import Cell, Extras, Store
from chronograph.wire.messages import Row
from chronograph.wire.steps import Change


class _Was(msgspec.Struct, gc=False):
    cell: Cell
    """A shallow copy. It shares its tables with the living vertex, until that is removed."""
    undo: dict[tuple[str, str | None], bytes | None] | None = None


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
            undo.setdefault((event.table, event.key), entry)

    def knows(self, epoch: int) -> bool:
        return epoch >= self._epoch or self._was is not None

    def cell(self, address: str, epoch: int) -> Cell | None:
        """The vertex at the end of a complete epoch, which is the last such or later."""
        if epoch >= self._epoch or self._was is None or address not in self._was:
            return self._store.cells.get(address)
        was = self._was[address]
        if was is None or not was.undo:
            return None if was is None else was.cell
        assert was.cell.extras is not None
        tables = {name: dict(table) for name, table in (was.cell.extras.tables or {}).items()}
        for (name, key), entry in was.undo.items():
            if key is None:
                del tables[name]
            elif name in tables and entry is None:
                tables[name].pop(key, None)
            elif name in tables and entry is not None:
                tables[name][key] = entry
        return Cell(was.cell.behavior, was.cell.version, was.cell.state, Extras(tables=tables))
