"""Loaded edges at rest in arrays, until a step first needs those of a vertex.

A vertex has all its edges here or none. Those of a label lie in tiers sorted by (source, target), each over twice the
size of the next, so adding edges costs a logarithm each however many there are. A newer tier overrides an older.
"""

from collections import defaultdict
from collections.abc import Iterator
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from chronograph.engine.edges import Packed, Shelved, pack
from chronograph.engine.names import Names
from chronograph.wire.bulk import Numbers

if TYPE_CHECKING:
    from chronograph.engine.store import Cell

_TARGET_BITS = 32
_UNPACKED_EDGES = 4096


class Tier(NamedTuple):
    keys: Numbers
    counts: Numbers
    times: Numbers
    props: NDArray[np.object_]

    def take(self, rows: NDArray[Any] | slice) -> "Tier":
        return Tier(self.keys[rows], self.counts[rows], self.times[rows], self.props[rows])


def edge_keys(sources: Numbers, targets: Numbers) -> Numbers:
    return sources << _TARGET_BITS | targets


class Shelf:
    def __init__(self) -> None:
        self._tiers: defaultdict[str, list[Tier]] = defaultdict(list)
        self._owners: list[Cell] = []
        self._targets = Names()

    def source_number(self, cell: "Cell") -> int:
        """The number under which a vertex's edges are, or can be, shelved; -1 if they are in its `EdgeSet`."""
        extras = cell.more()
        if isinstance(extras.edges, Shelved):
            return extras.edges.number
        if extras.edges is not None and extras.edges.size:
            return -1
        extras.edges = Shelved(self, len(self._owners))
        self._owners.append(cell)
        return extras.edges.number

    def target_numbers(self, targets: pa.Array) -> Numbers:
        return self._targets.numbers(targets)

    def find(self, label: str, keys: Numbers) -> tuple[Numbers, Numbers]:
        """Each edge's count, which is 0 if there is none, and its latest time."""
        counts, times = np.zeros_like(keys), np.zeros_like(keys)
        for tier in self._tiers[label]:
            places = np.minimum(np.searchsorted(tier.keys, keys), len(tier.keys) - 1)
            found = np.flatnonzero(tier.keys[places] == keys)
            counts[found], times[found] = tier.counts[places[found]], tier.times[places[found]]
        return counts, times

    def add(self, label: str, tier: Tier) -> None:
        """Take distinct edges in the order of their keys."""
        tiers = self._tiers[label]
        while tiers and len(tiers[-1].keys) <= 2 * len(tier.keys):
            tier = self._merge(tiers.pop(), tier)
        if len(tier.keys):
            tiers.append(tier)

    def _merge(self, older: Tier, newer: Tier) -> Tier:
        """Where the two overlap, also drops the edges of vertices that have since taken theirs, or were removed."""
        both = Tier._make(np.concatenate(pair) for pair in zip(older, newer, strict=True))
        if len(newer.keys) and older.keys[-1] < newer.keys[0] and self._holds(int(older.keys[0]) >> _TARGET_BITS):
            return both
        order = np.argsort(both.keys, kind="stable")
        keys = both.keys[order]
        sources = keys >> _TARGET_BITS
        starts = np.flatnonzero(np.diff(sources, prepend=-1))
        held = np.fromiter(map(self._holds, sources[starts].tolist()), np.bool_, len(starts))
        return both.take(order[np.repeat(held, np.diff(starts, append=len(keys))) & (np.diff(keys, append=-1) != 0)])

    def _holds(self, number: int) -> bool:
        extras = self._owners[number].extras
        return extras is not None and isinstance(extras.edges, Shelved) and extras.edges.number == number

    def edges(self, number: int) -> list[tuple[str, Iterator[tuple[str, Packed]]]]:
        """One vertex's edges as they are now, in runs of a label, of which a later overrides an earlier.

        Tiers never change, so a run is unpacked only as far as it is read, whatever is loaded meanwhile.
        """
        runs, base = [], number << _TARGET_BITS
        for label, tiers in self._tiers.items():
            for tier in tiers:
                start, stop = tier.keys.searchsorted([base, base + (1 << _TARGET_BITS)])
                if start < stop:
                    runs.append((label, self._unpacked(tier.take(slice(start, stop)), base)))
        return runs

    def _unpacked(self, run: Tier, base: int) -> Iterator[tuple[str, Packed]]:
        for start in range(0, len(run.keys), _UNPACKED_EDGES):
            keys, *columns = run.take(slice(start, start + _UNPACKED_EDGES))
            targets = self._targets.texts(keys - base).to_pylist()
            yield from zip(targets, map(pack, *(column.tolist() for column in columns)), strict=True)
