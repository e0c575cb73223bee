"""A shard's base as segments: one row for each vertex and each edge, standing for all the steps before the horizon.

Such a row has the step `BASE`. It is a copy of the state or a removal like any other, so whatever folds rows needs no
word of it, and whatever lists events leaves it out.
"""

import struct
from collections import defaultdict
from collections.abc import Iterable, Iterator
from itertools import chain
from typing import Any

import msgspec
import numpy as np
import pyarrow as pa
from msgspec.structs import replace

from chronograph.history import columns, rows, segment
from chronograph.history.cut import Mark
from chronograph.history.folder import Folder
from chronograph.history.rows import BASE, EDGES, STEPS, Rows
from chronograph.history.segment import Segment
from chronograph.log.horizon import PAGE, REMOVALS, Horizon, damaged, read_base
from chronograph.log.stored import StoredGraph
from chronograph.model.addresses import kind_of
from chronograph.model.limits import MIB
from chronograph.model.times import MICROS_MIN
from chronograph.wire.arrays import from_numpy, mask, strings
from chronograph.wire.steps import TableEvent

_PIECE_BYTES = 16 * MIB
_EDGE_HEAD = struct.Struct("<Qq")


class _Page(msgspec.Struct):
    """What history reads of a page of `engine/image.py`. The last vertex's collections may go on in the next."""

    cells: list[tuple[str, str, int, bytes | None]] = []
    edges: list[tuple[str, str, dict[str, int | bytes]]] = []
    tables: list[tuple[str, str, dict[str, bytes]]] = []


_read_page = msgspec.msgpack.Decoder(_Page).decode


def copy_base(graph: StoredGraph, horizon: Horizon, shard: int, folder: Folder) -> Iterator[Segment]:
    """In the folder they chain by their own numbers, and the last one's offset tells that none is missing."""
    before, vertices, size = Mark.origin(0), _Vertices(shard, horizon.at), 0
    end = horizon.bases[shard].end
    for sort, value, offset in read_base(graph, horizon, shard):
        try:
            if sort == REMOVALS:
                vertices.removed.update(msgspec.json.decode(value))
            elif sort == PAGE:
                vertices.add(_read_page(value))
        except (msgspec.DecodeError, UnicodeDecodeError) as error:
            raise damaged(graph, shard) from error
        if (size := size + len(value)) > _PIECE_BYTES or offset == end:
            last = replace(before, blocks=before.blocks + 1, offset=offset)
            piece = vertices.take(all_are_whole=offset == end)
            yield folder.add(*segment.build(shard, before, last, piece, segment.encode_marks([])))
            before, size = last, 0


class _Vertices:
    """Those that are read, and not yet rows."""

    def __init__(self, shard: int, at: int) -> None:
        self._shard, self._at = shard, at
        self.removed: set[str] = set()
        self._cells: list[tuple[str, str, int, bytes | None]] = []
        self._edges: defaultdict[str, dict[str, dict[str, int | bytes]]] = defaultdict(dict)
        self._tables: defaultdict[str, dict[str, dict[str, bytes]]] = defaultdict(dict)

    def add(self, page: _Page) -> None:
        self._cells += page.cells
        _merge(self._edges, page.edges)
        _merge(self._tables, page.tables)

    def take(self, all_are_whole: bool) -> Rows:
        count = len(self._cells) - (not all_are_whole)
        cells, self._cells = self._cells[:count], self._cells[count:]
        if not cells:
            return Rows()
        addresses, behaviors, versions, states = zip(*cells, strict=True)
        changes = [
            columns.Change(0, behavior=None if behavior == kind_of(address) else behavior, tables=self._events(address))
            for address, behavior in zip(addresses, behaviors, strict=True)
        ]
        alive = np.array([state is not None for state in states])
        arrays = {field.name: pa.nulls(count, field.type) for field in STEPS} | columns.changes(changes)
        arrays |= {
            "shard": from_numpy(np.full(count, self._shard, np.int16)),
            "step": from_numpy(np.full(count, BASE)),
            "vertex": strings([address.encode() for address in addresses]),
            "version": from_numpy(np.array(versions, np.int64)),
            "recorded_at": from_numpy(np.full(count, self._at)),
            "time": from_numpy(np.full(count, MICROS_MIN)),
            "state": columns.optional([state and state.decode() for state in states]),
            "copied": mask(alive),
            "removed": mask(np.array([address in self.removed for address in addresses])),
        }
        steps = rows.table(arrays, STEPS)
        edges, linked = self._edge_rows(addresses, steps)
        return Rows(steps, edges, replace(rows.summarize(steps), linked=linked))

    def _events(self, address: str) -> tuple[TableEvent, ...]:
        if address not in self._tables:
            return ()
        events = []
        for name, entries in self._tables.pop(address).items():
            events.append(TableEvent("add", name, None, msgspec.Raw(b"{}")))
            events += [TableEvent("add", name, key, msgspec.Raw(value)) for key, value in entries.items()]
        return tuple(events)

    def _edge_rows(self, addresses: Iterable[str], steps: pa.Table) -> tuple[pa.Table, int | None]:
        """And the latest of their times."""
        runs = [
            (row, label, edges)
            for row, address in enumerate(addresses)
            for label, edges in self._edges.pop(address, {}).items()
            if edges
        ]
        if not runs:
            return Rows().edges, None
        owners, labels, entries = zip(*runs, strict=True)
        run = np.repeat(np.arange(len(runs)), list(map(len, entries)))
        source = np.array(owners)[run]
        packed = list(chain.from_iterable(edges.values() for edges in entries))
        counts, times = np.array(
            [(1, each) if type(each) is int else _EDGE_HEAD.unpack_from(each) for each in packed], np.int64
        ).T.copy()
        arrays = {name: steps[name].take(from_numpy(source)) for name in EDGES.names if name in STEPS.names} | {
            "ordinal": from_numpy(np.arange(len(source)) - np.searchsorted(source, source)),
            "target": strings([target.encode() for edges in entries for target in edges]),
            "label": strings([label.encode() for label in labels]).take(from_numpy(run)),
            "count": from_numpy(counts),
            "time": from_numpy(times),
            "latest": from_numpy(times),
            "props": strings([b"{}" if type(each) is int else each[_EDGE_HEAD.size :] for each in packed]),
        }
        return rows.table(arrays, EDGES), int(times.max())


def _merge(held: defaultdict[str, dict[str, Any]], shares: Iterable[tuple[str, str, dict[str, Any]]]) -> None:
    for address, name, entries in shares:
        if (earlier := held[address].setdefault(name, entries)) is not entries:
            earlier.update(entries)
