"""A store as a series of small pages, for checkpoints and for handing vertices over.

Steps may run between pages. Each vertex is copied at one moment, with its version, and the ledger at the start. So
the pages, and then the blocks after that ledger, fold to the exact store.
"""

from collections.abc import Callable, Iterable, Iterator
from typing import Any, NamedTuple

import msgspec

from chronograph.engine.edges import Packed, Shelved
from chronograph.engine.overlay import Overlay
from chronograph.engine.roster import Roster
from chronograph.engine.store import Cell, Store
from chronograph.engine.timers import Timer
from chronograph.wire.control import Agenda, Settings
from chronograph.wire.steps import Ledger, Progress, Seen

_PAGE_BYTES = 512 * 1024
_ENTRY_BYTES = 32
_COPIED_ENTRIES = 20_000

_Slot = tuple[str, dict[str, Any], str]
"""A field of the page, and the dict and key at which a collection for it lives."""
_WEIGH: dict[str, Callable[[Any, Any], int]] = {
    **dict.fromkeys(("timers", "notes"), lambda name, timer: 2 * len(name) + len(timer.address) + len(timer.message)),
    **dict.fromkeys(("memos", "tables"), lambda key, value: len(key) + len(value)),
    "edges": lambda target, packed: len(target) + (0 if type(packed) is int else len(packed)),
    "seen": lambda key, seen: len(key[0]) + len(seen.id) + len(seen.reply),
}


class _Page(msgspec.Struct):
    head: tuple[Ledger, Progress | None, Settings, Agenda] | None = None
    shapes: dict[str, int] | None = None
    """The sender's, in a hand-over."""
    loads: dict[str, int] = {}
    cells: list[tuple[str, str, int, bytes | None]] = []
    outdated: dict[str, int] = {}
    # (address, name, entries) of each collection, or of its share in this page.
    timers: list[tuple[str, str, dict[str, Timer]]] = []
    notes: list[tuple[str, str, dict[str, Timer]]] = []
    memos: list[tuple[str, str, dict[str, str]]] = []
    edges: list[tuple[str, str, dict[str, Packed]]] = []
    tables: list[tuple[str, str, dict[str, bytes]]] = []
    seen: list[tuple[str, str, dict[tuple[str, str], tuple[int, bytes]]]] = []


_read_page = msgspec.msgpack.Decoder(_Page).decode


class _Held(NamedTuple):
    """One collection as it stood at a moment."""

    field: str
    name: str
    entries: Iterable[tuple[Any, Any]]
    release: Iterable[None] = ()
    """To be run through once the entries are no longer needed."""


class _Pager:
    def __init__(self, shapes: dict[str, int] | None = None) -> None:
        self.page = _Page(shapes=shapes)
        self.size = 0

    def turn(self) -> bytes:
        page, self.page, self.size = self.page, _Page(shapes=self.page.shapes), 0
        return msgspec.msgpack.encode(page)

    def spread(self, address: str, held: _Held) -> Iterator[bytes | None]:
        """Add a collection of any size, over as many pages as it needs."""
        share: dict[Any, Any] = {}
        getattr(self.page, held.field).append((address, held.name, share))
        weigh = _WEIGH[held.field]
        for key, value in held.entries:
            if self.size > _PAGE_BYTES:
                yield self.turn()
                share = {}
                getattr(self.page, held.field).append((address, held.name, share))
            share[key] = (value.until, bytes(value.reply)) if type(value) is Seen else value
            self.size += _ENTRY_BYTES + weigh(key, value)
        yield from held.release


def pages(store: Store, roster: Roster) -> Iterator[bytes | None]:
    """Each `next` MUST come between two batches, and is short. It gives None if it did work but filled no page."""
    pager = _Pager()
    pager.page.head = store.ledger, store.progress, store.settings, store.agenda
    pager.page.loads = store.loads
    addresses = roster.so_far()
    yield pager.turn()
    yield from _vertices(store, addresses, pager)
    for held in _hold([("seen", vars(store), "seen")]):
        yield from pager.spread("", held)
    yield pager.turn()


def pages_of(store: Store, addresses: list[str]) -> Iterator[bytes | None]:
    """Some vertices of a store that stands still."""
    pager = _Pager(store.ledger.shapes)
    yield from _vertices(store, addresses, pager)
    if store.seen:
        own = set(addresses)
        yield from pager.spread("", _Held("seen", "seen", [each for each in store.seen.items() if each[0][0] in own]))
    yield pager.turn()


def _vertices(store: Store, addresses: Iterable[str], pager: _Pager) -> Iterator[bytes | None]:
    for address in addresses:
        cell = store.cells[address]
        pager.page.cells.append((address, cell.behavior.name, cell.version, cell.state))
        pager.size += _ENTRY_BYTES + len(address) + len(cell.state or b"")
        if address in store.outdated:
            pager.page.outdated[address] = store.outdated[address]
        if cell.extras is not None or address in store.timers.by_vertex or address in store.notes.by_vertex:
            for held in _hold(_collections(store, address, cell)) + _shelved(cell):
                yield from pager.spread(address, held)
        if pager.size > _PAGE_BYTES:
            yield pager.turn()


def _collections(store: Store, address: str, cell: Cell) -> Iterator[_Slot]:
    for field, timers in ("timers", store.timers), ("notes", store.notes):
        if address in timers.by_vertex:
            yield field, timers.by_vertex, address
    if (extras := cell.extras) is not None:
        edges = None if isinstance(extras.edges, Shelved) else extras.edges
        for field, holder in ("edges", edges and edges.labels), ("tables", extras.tables), ("memos", extras.memos):
            if holder:
                yield from ((field, holder, name) for name in holder)


def _shelved(cell: Cell) -> list[_Held]:
    edges = cell.extras and cell.extras.edges
    return [_Held("edges", *run) for run in edges.shelf.edges(edges.number)] if isinstance(edges, Shelved) else []


def _hold(slots: Iterable[_Slot]) -> list[_Held]:
    """Fix these collections as they are now: by copies while that is quick, and then by turning writes aside."""
    held, room = [], _COPIED_ENTRIES
    for field, holder, name in slots:
        entries = holder[name]
        if len(entries) <= room and not isinstance(entries, Overlay):
            room -= len(entries)
            held.append(_Held(field, name, dict(entries).items()))
        else:
            holder[name] = overlay = Overlay(entries)
            held.append(_Held(field, name, entries.items(), _release(holder, name, overlay)))
    return held


def _release(holder: dict[str, Any], name: str, overlay: Overlay[Any, Any]) -> Iterator[None]:
    """It also clears away the overlays beneath, of checkpoints that were given up."""
    yield from overlay.merge()
    if holder.get(name) is overlay:
        holder[name] = overlay.base
        if isinstance(overlay.base, Overlay):
            yield from _release(holder, name, overlay.base)


def load(store: Store, data: bytes) -> None:
    """Take the next page, into a store that began empty or from a hand-over."""
    page = _read_page(data)
    if page.head is not None:
        store.ledger, store.progress, settings, store.agenda = page.head
        store.configure(settings)
    shapes = store.ledger.shapes if page.shapes is None else page.shapes
    store.loads |= page.loads
    for address, behavior, version, state in page.cells:
        cell = store.cells[address] = Cell(store.behavior(behavior), version)
        if state is not None:
            store.set_state(address, cell, state)
        if store.definition.shapes:
            store.note_shape(address, cell, page.outdated.get(address, shapes.get(behavior, 0)))
    for timers, shares in (store.timers, page.timers), (store.notes, page.notes):
        for _, _, named in shares:
            for timer in named.values():
                if timers.get(timer.address, timer.name) != timer:  # A hand-over may be repeated.
                    timers.set(timer)
    for address, name, memo in page.memos:
        store.memo_of(store.cells[address], name).update(memo)
    for address, label, edges in page.edges:
        shared = {store.shared(target): packed for target, packed in edges.items()}
        store.edges_of(store.cells[address]).extend(store.shared(label), shared)
    for address, name, entries in page.tables:
        store.table_of(store.cells[address], name).update(entries)
    for _, _, seen in page.seen:
        for (address, id), (until, reply) in seen.items():
            store.remember(address, Seen(id, until, msgspec.Raw(reply)))
