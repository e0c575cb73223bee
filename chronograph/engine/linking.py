"""Runs a bulk command of links a column at a time, leaving what the stepper would leave row by row.

Python touches each distinct vertex, and each distinct edge only of a vertex whose edges a step has used.
"""

from typing import TYPE_CHECKING

import numpy as np

from chronograph.engine.shelf import Shelf, Tier, edge_keys
from chronograph.model import values
from chronograph.model.addresses import kind_of
from chronograph.model.behavior import Behavior
from chronograph.model.errors import LogDamaged
from chronograph.wire.arrays import stable_order
from chronograph.wire.bulk import Bulk, Numbers, pack_numbers
from chronograph.wire.links import Links
from chronograph.wire.steps import SMALL_STATE_BYTES

if TYPE_CHECKING:
    from chronograph.engine.store import Cell, Store

_EMPTY = b"{}"
_read_object = values.decoder(dict)


def run(bulk: Bulk, offset: int, store: "Store") -> Links | None:
    """Take all the steps or, if any of them would fail or do more than link, none."""
    if store.outdated or store.definition.ordered:
        return None
    if (hook := store.definition.hook) and any(map(hook.watches, set(map(kind_of, bulk.vertex.values)))):
        return None
    states = _states(bulk.vertex.values, store)
    if states is None or not all(map(_is_plain, bulk.body.values)):
        return None
    cells = _cells(bulk, store)
    edges = _Edges(bulk, cells, store)
    times = bulk.numbers(bulk.time)
    counts, latest = edges.after_each(times)
    versions = [cell.version for cell in cells]
    links = Links(bulk, store.shard, offset, versions, states, pack_numbers(counts), pack_numbers(latest - times))
    edges.apply(links)
    return links


def fold(links: Links, store: "Store") -> list[str]:
    """Take in logged steps, and return the vertices that lacked them. A checkpoint may hold those of the others."""
    cells = _cells(links.bulk, store)
    due = []
    for address, cell, version in zip(links.bulk.vertex.values, cells, links.versions, strict=True):
        if cell.version < version:
            raise LogDamaged(f"the history of {address} goes from version {cell.version} to {version + 1}")
        due.append(cell if cell.version == version else None)
    _Edges(links.bulk, due, store).apply(links)
    return [address for address, cell in zip(links.bulk.vertex.values, due, strict=True) if cell]


def _cells(bulk: Bulk, store: "Store") -> list["Cell"]:
    return [store.cells.get(address) or store.add_cell(address) for address in bulk.vertex.values]


def _is_plain(props: str) -> bool:
    """Whether a step would log these properties just as they are."""
    try:
        return not props or values.encode(_read_object(data := props.encode())) == data
    except values.CODEC_ERRORS:
        return False


def _states(addresses: list[str], store: "Store") -> list[bytes] | None:
    """The state that a link leaves in each vertex."""
    states, locate, partitions = [], store.locate, store.settings.partitions
    kind, behavior = "\0/", None
    for address in addresses:
        if (cell := store.cells.get(address)) is not None:
            state = _rewritten(cell.behavior, cell.state or _EMPTY)
            if cell.extras and cell.extras.tables and state != cell.state:
                return None
        elif locate(address.encode(), partitions) == store.shard:
            if behavior is None or not address.startswith(kind):
                kind, behavior = kind_of(address) + "/", store.behavior(kind_of(address))
            state = _rewritten(behavior, _EMPTY)
        else:
            return None
        if state is None:
            return None
        states.append(state)
    return states


def _rewritten(behavior: Behavior, stored: bytes) -> bytes | None:
    """Any step reads the state and writes it again. None unless that gives a small state which then stays the same."""
    if stored == _EMPTY and behavior.state_type is dict:
        return _EMPTY
    if len(stored) > SMALL_STATE_BYTES:
        return None
    try:
        state = values.dump_exact(behavior.decode_state(stored), behavior.decode_state, "the state")
        stays = state == stored or values.encode(behavior.decode_state(state)) == state
    except BaseException:  # The type's own __post_init__ may raise anything. The stepper will report it.
        return None
    return state if stays and len(state) <= SMALL_STATE_BYTES else None


class _Edges:
    """A bulk command's rows, grouped by edge. Those of a vertex whose cell is None are left out of the store."""

    def __init__(self, bulk: Bulk, cells: "list[Cell] | list[Cell | None]", store: "Store") -> None:
        assert bulk.target is not None
        self._store, self._cells, self._label, self._targets = store, cells, bulk.label, bulk.target
        self._shelf = shelf = store.shelf = store.shelf or Shelf()
        vertex, target = bulk.numbers(bulk.vertex), bulk.numbers(bulk.target)
        self._steps = np.bincount(vertex)
        self._order = stable_order(vertex, target)
        self._starts = np.flatnonzero(np.diff(edge_keys(vertex, target)[self._order], prepend=-1))
        self._lasts = self._order[np.append(self._starts[1:], bulk.count) - 1]
        self._vertex, self._target = vertex[self._lasts], target[self._lasts]
        sources = np.array([shelf.source_number(cell) if cell else -1 for cell in cells])[self._vertex]
        keys = edge_keys(sources, shelf.target_numbers(bulk.target.array)[self._target])
        shelved = np.flatnonzero(sources >= 0)
        self._shelved = shelved[stable_order(keys[shelved])]
        self._keys = keys[self._shelved]
        self._loose = np.flatnonzero(sources < 0)

    def _loose_edges(self) -> list[tuple["Cell | None", str]]:
        ends = zip(self._vertex[self._loose].tolist(), self._target[self._loose].tolist(), strict=True)
        return [(self._cells[vertex], self._targets.values[target]) for vertex, target in ends]

    def after_each(self, times: Numbers) -> tuple[Numbers, Numbers]:
        """For each row, its edge's count and latest time once it is linked."""
        had, newest = np.zeros_like(self._starts), np.zeros_like(self._starts)
        had[self._shelved], newest[self._shelved] = self._shelf.find(self._label, self._keys)
        for edge, (cell, target) in zip(self._loose.tolist(), self._loose_edges(), strict=True):
            assert cell is not None
            had[edge], newest[edge], _ = self._store.edges_of(cell).facts(target, self._label)
        sizes = np.diff(self._starts, append=len(times))
        places = np.arange(len(times)) - np.repeat(self._starts, sizes)
        ordered = times[self._order]
        ordered[self._starts] = np.where(had > 0, np.maximum(ordered[self._starts], newest), ordered[self._starts])
        counts, latest = np.empty_like(times), np.empty_like(times)
        counts[self._order] = np.repeat(had + 1, sizes) + places
        latest[self._order] = _running_max(ordered, places)
        return counts, latest

    def apply(self, links: Links) -> None:
        bulk, lasts, store = links.bulk, self._lasts, self._store
        latest = bulk.numbers(bulk.time)[lasts] + bulk.numbers(links.lead)[lasts]
        props = np.array(links.props(), object)[bulk.numbers(bulk.body)[lasts]]
        facts = bulk.numbers(links.count)[lasts], latest, props
        self._shelf.add(self._label, Tier(self._keys, *(column[self._shelved] for column in facts)))
        loose = (column[self._loose].tolist() for column in facts)
        for (cell, target), *each in zip(self._loose_edges(), *loose, strict=True):
            if cell is not None:
                store.edges_of(cell).set(store.shared(target), self._label, *each)
        for cell, steps, state in zip(self._cells, self._steps.tolist(), links.states, strict=True):
            if cell is not None:
                cell.version += steps
                cell.state = state


def _running_max(numbers: Numbers, places: Numbers) -> Numbers:
    """The greatest so far within each of some consecutive groups, in place. `places` count from each group's start.

    Each pass looks twice as far back, and only in the groups that are that long.
    """
    rows, reach = np.flatnonzero(places), 1
    while len(rows):
        numbers[rows] = np.maximum(numbers[rows], numbers[rows - reach])
        reach *= 2
        rows = rows[places[rows] >= reach]
    return numbers
