"""A store as a series of small pages, for checkpoints.

Steps may run between pages. Each vertex is copied at one moment, with its version, and the ledger at the start. So
the pages, and then the blocks after that ledger, fold to the exact store.
"""

from collections.abc import Iterator
from typing import Any

import msgspec

from chronograph.engine.edges import Packed, Shelved
from chronograph.engine.store import Cell, Store
from chronograph.engine.timers import Timer
from chronograph.wire.steps import Ledger, Progress, Seen

_PAGE_BYTES = 512 * 1024
_ENTRY_BYTES = 32


class _Page(msgspec.Struct):
    head: tuple[Ledger, Progress | None] | None = None
    loads: dict[str, int] = {}
    cells: list[tuple[str, str, int, bytes | None]] = []
    outdated: dict[str, int] = {}
    timers: list[Timer] = []
    notes: list[Timer] = []
    memos: list[tuple[str, str, dict[str, str]]] = []
    edges: list[tuple[str, str, dict[str, Packed]]] = []
    tables: list[tuple[str, str, dict[str, bytes]]] = []
    seen: list[tuple[str, str, int, bytes]] = []


_read_page = msgspec.msgpack.Decoder(_Page).decode


class _Pager:
    def __init__(self) -> None:
        self.page = _Page()
        self.size = 0

    def turn(self) -> bytes:
        page, self.page, self.size = self.page, _Page(), 0
        return msgspec.msgpack.encode(page)

    def spread(self, field: str, address: str, name: str, entries: dict[str, Any]) -> Iterator[bytes]:
        """Add a collection of any size, over as many pages as it needs."""
        share: dict[str, Any] = {}
        getattr(self.page, field).append((address, name, share))
        for key, value in entries.items():
            if self.size > _PAGE_BYTES:
                yield self.turn()
                share = {}
                getattr(self.page, field).append((address, name, share))
            share[key] = value
            self.size += _ENTRY_BYTES + len(key) + (0 if type(value) is int else len(value))


def pages(store: Store) -> Iterator[bytes]:
    """The first page must be taken between two batches, and so must each later one."""
    pager = _Pager()
    pager.page.head = store.ledger, store.progress
    pager.page.loads = store.loads
    addresses, seen = list(store.cells), store.seen.copy()
    yield pager.turn()
    for address in addresses:
        cell = store.cells[address]
        pager.page.cells.append((address, cell.behavior.name, cell.version, cell.state))
        pager.size += _ENTRY_BYTES + len(address) + len(cell.state or b"")
        if address in store.outdated:
            pager.page.outdated[address] = store.outdated[address]
        for kept, copied in (store.timers, pager.page.timers), (store.notes, pager.page.notes):
            if timers := kept.by_vertex.get(address):
                copied += timers.values()
                pager.size += sum(_ENTRY_BYTES + len(timer.message) for timer in timers.values())
        if (extras := cell.extras) is not None:
            edges = extras.edges.copy() if isinstance(extras.edges, Shelved) else extras.edges
            groups = (
                ("edges", edges.labels if edges else {}),
                ("tables", extras.tables or {}),
                ("memos", extras.memos or {}),
            )
            copies = [(field, name, entries.copy()) for field, group in groups for name, entries in group.items()]
            for field, name, entries in copies:
                yield from pager.spread(field, address, name, entries)
        if pager.size > _PAGE_BYTES:
            yield pager.turn()
    for (address, _), entry in seen.items():
        pager.page.seen.append((address, entry.id, entry.until, bytes(entry.reply)))
        pager.size += _ENTRY_BYTES + len(address) + len(entry.id) + len(entry.reply)
        if pager.size > _PAGE_BYTES:
            yield pager.turn()
    yield pager.turn()


def load(store: Store, data: bytes) -> None:
    """Take the next page into a store that began empty."""
    page = _read_page(data)
    if page.head is not None:
        store.ledger, store.progress = page.head
    store.loads |= page.loads
    for address, behavior, version, state in page.cells:
        cell = store.cells[address] = Cell(store.definition.find(behavior), version)
        if state is not None:
            store.set_state(address, cell, state)
        if store.definition.shapes:
            store.note_shape(address, cell, page.outdated.get(address, store.ledger.shapes.get(behavior, 0)))
    for timer in page.timers:
        store.timers.set(timer)
    for note in page.notes:
        store.notes.set(note)
    for address, name, memo in page.memos:
        store.memo_of(store.cells[address], name).update(memo)
    for address, label, edges in page.edges:
        shared = {store.shared(target): packed for target, packed in edges.items()}
        store.edges_of(store.cells[address]).extend(store.shared(label), shared)
    for address, name, entries in page.tables:
        store.table_of(store.cells[address], name).update(entries)
    for address, id, until, reply in page.seen:
        store.remember(address, Seen(id, until, msgspec.Raw(reply)))
