"""A shard's memory: all that its `events` partition folds to.

A live step and a restore change it through the same methods, so they cannot disagree.
"""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from itertools import islice
from operator import attrgetter
from typing import TYPE_CHECKING, Final

import msgspec

from chronograph.engine.edges import EdgeEvent, EdgeSet, Shelved
from chronograph.engine.timers import Timers
from chronograph.model.addresses import kind_of
from chronograph.model.behavior import Behavior
from chronograph.model.definition import Definition
from chronograph.model.errors import LogDamaged
from chronograph.wire import patches
from chronograph.wire.columns import split_lines
from chronograph.wire.control import Agenda, Settings
from chronograph.wire.steps import (
    NO_COPY,
    REMOVED,
    SMALL_STATE_BYTES,
    Change,
    Ledger,
    MemoEvent,
    Progress,
    Seen,
    StepBlock,
)

if TYPE_CHECKING:
    from chronograph.engine.shelf import Shelf

_NAMES_MAX = 1 << 15
_UNTIL = attrgetter("until")

POUR: Final = ""
"""As a memo event's key: the whole memo moves into the one that the value names. Its empty entries drop keys."""

_FRONT_KEYS = 1024


class Extras(msgspec.Struct, gc=False):
    """What most vertices lack. A vertex with a large state always has it."""

    edges: EdgeSet | Shelved | None = None
    tables: dict[str, dict[str, bytes]] | None = None
    memos: dict[str, dict[str, str]] | None = None
    credit: int = 0
    """Bytes of patches that may still be logged before the next copy of a large state."""
    fronts: dict[str, dict[str, None]] | None = None
    """The first keys of each table that a step has walked."""

    def table(self, name: str) -> dict[str, bytes] | None:
        return self.tables.get(name) if self.tables else None

    def keys_of(self, name: str) -> Iterator[str]:
        """A table's, in order. To find its first key, a dict passes over all that were deleted before it."""
        table = self.table(name) or {}
        if len(table) <= _FRONT_KEYS and not self.fronts:
            yield from table
            return
        self.fronts = self.fronts or {}
        front = self.fronts[name] = self.fronts.get(name) or dict.fromkeys(islice(table, _FRONT_KEYS))
        yield from front
        yield from islice(table, len(front), None)

    def drop_entry(self, name: str, key: str) -> None:
        assert self.tables is not None
        del (table := self.tables[name])[key]
        if len(table) == _FRONT_KEYS // 4 and type(table) is dict:  # An overlay must stay, for its checkpoint.
            self.tables[name] = dict(table)  # A table that was once large gives its room back.
        if self.fronts and name in self.fronts:
            self.fronts[name].pop(key, None)

    def open_edges(self) -> EdgeSet | None:
        if isinstance(self.edges, Shelved):
            self.edges = self.edges.copy()
        return self.edges


class Cell(msgspec.Struct, gc=False):
    """One vertex at rest. It stays after a removal, so that versions go on."""

    behavior: Behavior
    version: int = 0
    state: bytes | None = None
    """JSON, or None while the vertex is not alive."""
    extras: Extras | None = None

    def more(self) -> Extras:
        if self.extras is None:
            self.extras = Extras()
        return self.extras


def _pour(memos: dict[str, dict[str, str]], source: str, target: str) -> None:
    poured, entries = memos.pop(source), memos.setdefault(target, {})
    entries.update(poured)
    if not all(poured.values()):
        for key in [key for key, value in poured.items() if not value]:
            del entries[key]
        if not entries:
            del memos[target]


def edges_by_step(block: StepBlock) -> dict[int, list[EdgeEvent]]:
    """The edge events in a block's columns, by the index of their step."""
    decode = msgspec.json.decode
    edges: defaultdict[int, list[EdgeEvent]] = defaultdict(list)
    columns = map(decode, (block.edge_target, block.edge_label, block.edge_count, block.edge_time))
    events = zip(*columns, split_lines(block.edge_props), strict=True)
    for step, event in zip(decode(block.edge_step), events, strict=True):
        edges[step].append(event)
    return edges


class Store:
    def __init__(self, definition: Definition, shard: int, partitions: int) -> None:
        """`partitions` is the count that the graph was created with."""
        self.definition = definition
        self.shard = shard
        self.first_partitions = partitions
        self.settings = Settings(partitions)
        self.locate = self.settings.locator()
        self.agenda = Agenda()
        self._switched: dict[str, Behavior] = {}
        self.cells: dict[str, Cell] = {}
        self.timers = Timers()
        self.notes = Timers()
        """Notifications."""
        self.seen: dict[tuple[str, str], Seen] = {}
        self.ledger = Ledger(sent=[0] * partitions, handled=[0] * partitions)
        self.progress: Progress | None = None
        self.loads: dict[str, int] = {}
        """How many rows of each load it has taken."""
        self.shelf: Shelf | None = None
        self.outdated: dict[str, int] = {}
        """The vertices whose states lack some of the code's migrations, and the version that each is at."""
        self.last_link: tuple[int, int] | None = None
        """The partition and offset of the latest command to link. Only a bulk command's links share theirs."""
        self._sweep_at = 1024
        self._names: dict[str, str] = {}
        self._unapplied: defaultdict[str, list[bytes]] = defaultdict(list)

    def place(self, key: bytes) -> int:
        """The shard of the vertex with this address."""
        return self.locate(key, self.settings.partitions)

    def behavior(self, name: str) -> Behavior:
        """In the version that runs."""
        return self._switched.get(name) or self.definition.find(name)

    def configure(self, settings: Settings) -> None:
        """A version that the code lacks is passed over here, for readers. No shard runs without it."""
        before, self.settings = self.settings, settings
        if settings.moved != before.moved:
            self.locate = settings.locator()
        if settings.versions != before.versions:
            known = self.definition.versions
            self._switched = {
                kind: known[kind][version]
                for kind, version in settings.versions.items()
                if version in known.get(kind, ())
            }
            for cell in self.cells.values():
                cell.behavior = self._switched.get(cell.behavior.name, cell.behavior)

    def forget(self, addresses: list[str]) -> None:
        """Drop vertices that another shard has now."""
        for address in addresses:
            del self.cells[address]
        for address in addresses if self.outdated or self._unapplied else ():
            self.outdated.pop(address, None)
            self._unapplied.pop(address, None)
        for timers in (self.timers, self.notes):
            for address in timers.by_vertex.keys() & addresses if timers.by_vertex else ():
                timers.cancel_all(address)
        if addresses and self.seen:
            self.seen = {key: seen for key, seen in self.seen.items() if key[0] in self.cells}

    def add_cell(self, address: str) -> Cell:
        cell = self.cells[address] = Cell(self.behavior(kind_of(address)))
        return cell

    def shared(self, name: str) -> str:
        """One copy of a recently seen target for all the edges to it. `sys.intern` would pay for each rare one too."""
        if len(self._names) >= _NAMES_MAX:
            self._names.clear()
        return self._names.setdefault(name, name)

    def edges_of(self, cell: Cell) -> EdgeSet:
        extras = cell.more()
        edges = extras.edges = extras.open_edges() or EdgeSet()
        return edges

    def table_of(self, cell: Cell, name: str) -> dict[str, bytes]:
        extras = cell.more()
        if extras.tables is None:
            extras.tables = {}
        return extras.tables.setdefault(name, {})

    def memo_of(self, cell: Cell, name: str) -> dict[str, str]:
        extras = cell.more()
        if extras.memos is None:
            extras.memos = {}
        return extras.memos.setdefault(name, {})

    def apply_memos(self, cell: Cell, events: Sequence[MemoEvent]) -> None:
        """No memo is left empty."""
        extras = cell.extras or cell.more()
        if (memos := extras.memos) is None:
            memos = extras.memos = {}
        for event in events:
            name, key, value = event.memo, event.key, event.value
            if value is None:
                if (entries := memos.get(name)) and entries.pop(key, None) is not None and not entries:
                    del memos[name]
            elif key == POUR:
                _pour(memos, name, value)
            elif name in memos:
                memos[name][key] = value
            else:
                memos[name] = {key: value}

    def set_state(self, address: str, cell: Cell, state: bytes) -> None:
        if state == REMOVED:
            cell.state = cell.extras = None
            cell.behavior = self.behavior(kind_of(address))
            self.timers.cancel_all(address)
            self.notes.cancel_all(address)
            return
        cell.state = state
        if len(state) > SMALL_STATE_BYTES:
            cell.more()

    def apply_edges(self, cell: Cell, events: list[EdgeEvent]) -> None:
        edges = cell.extras and cell.extras.edges
        if type(edges) is not EdgeSet:
            edges = self.edges_of(cell)
        for target, label, count, time, props in events:
            # Only the first edge with a label keeps its text.
            edges.set(self.shared(target), label if label in edges.labels else self.shared(label), count, time, props)

    def apply_change(self, address: str, cell: Cell, version: int, change: Change) -> None:
        if change.behavior is not None:
            cell.behavior = self.behavior(change.behavior)
        for event in change.tables:
            table = self.table_of(cell, event.table)
            if event.key is not None and event.op == "remove":
                cell.more().drop_entry(event.table, event.key)
            elif event.key is not None:
                table[event.key] = bytes(event.value)
        if change.memos:
            self.apply_memos(cell, change.memos)
        if change.timers:
            self.timers.apply(address, version, change.timers)
        if change.notes:
            self.notes.apply(address, version, change.notes)
        if change.seen is not None:
            self.remember(address, change.seen)

    def remember(self, address: str, seen: Seen) -> None:
        self.seen[address, seen.id] = Seen(seen.id, seen.until, seen.reply.copy())
        if len(self.seen) > self._sweep_at:
            now = self.ledger.clock // 1000
            if min(map(_UNTIL, self.seen.values())) <= now:  # Looking is far cheaper than building anew.
                self.seen = {key: seen for key, seen in self.seen.items() if seen.until > now}
            self._sweep_at = 2 * len(self.seen) + 1024

    def fold(self, block: StepBlock) -> None:
        """Take in the next block. Call `end_fold` after the last.

        A checkpoint is copied while steps go on, so it may hold a vertex's step already. That step is skipped.
        """
        decode = msgspec.json.decode
        packed = sum(map(self._fold_links, block.links))
        changes = {change.step: change for change in block.read_changes()}
        edges = edges_by_step(block)
        cells, unapplied = self.cells, self._unapplied
        steps = zip(decode(block.vertex), decode(block.version), split_lines(block.state), strict=True)
        for step, (address, version, state) in enumerate(steps, packed):
            cell = cells.get(address) or self.add_cell(address)
            change = changes.get(step)
            if version <= cell.version:
                if change is not None and change.seen is not None:
                    self.remember(address, change.seen)
                continue
            if version != cell.version + 1:
                raise LogDamaged(f"the history of {address} goes from version {cell.version} to {version}")
            cell.version = version
            if step in edges:
                self.apply_edges(cell, edges[step])
            if change is not None:
                self.apply_change(address, cell, version, change)
            if state != NO_COPY:
                self.set_state(address, cell, state)
                if unapplied:
                    unapplied.pop(address, None)
            elif change is not None and change.patch:
                unapplied[address].append(bytes(change.patch))
        if self.definition.shapes:
            self._fold_shapes(block.unpacked())
        self.ledger = block.ledger
        self.progress = block.progress or self.progress
        self.loads |= block.loads
        self.agenda = block.agenda or self.agenda
        if block.settings:
            self.configure(block.settings[-1][1])
        if block.arrived or block.departed:
            self._fold_handover(block)

    def _fold_handover(self, block: StepBlock) -> None:
        from chronograph.engine import image  # It builds on this module.

        for page in block.arrived:
            image.load(self, page)
        self.forget(block.departed)

    def _fold_shapes(self, block: StepBlock) -> None:
        """A step that succeeded left its vertex in the shape of the code that ran it."""
        failed = {change.step for change in block.read_changes() if change.error is not None}
        for step, address in enumerate(msgspec.json.decode(block.vertex)):
            if step not in failed:
                cell = self.cells[address]
                self.note_shape(address, cell, block.ledger.shapes.get(cell.behavior.name, 0))

    def note_shape(self, address: str, cell: Cell, shape: int) -> None:
        if cell.state is not None and shape < self.definition.shapes.get(cell.behavior.name, 0):
            self.outdated[address] = shape
        else:
            self.outdated.pop(address, None)

    def _fold_links(self, data: bytes) -> int:
        from chronograph.engine import linking  # Arrow is slow to import.
        from chronograph.wire.links import read_links

        links = read_links(data)
        for address in linking.fold(links, self):
            self._unapplied.pop(address, None)
        return links.bulk.count

    def end_fold(self) -> None:
        """Apply the patches that no later copy made needless, decoding each large state once."""
        for address, pending in self._unapplied.items():
            cell = self.cells[address]
            self.set_state(address, cell, patches.fold(cell.state or b"{}", pending))
        self._unapplied.clear()
