"""Loaded edges at rest in arrays, until a step first needs those of a vertex.

A vertex has all its edges here or none. They lie in tiers sorted by (source, target), each over twice the size of the
next, so adding edges costs a logarithm each however many there are. A newer tier overrides an older.
"""

from itertools import count, filterfalse
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from chronograph.engine.edges import EdgeSet, Shelved
from chronograph.wire.bulk import Numbers

if TYPE_CHECKING:
    from chronograph.engine.store import Cell

_END_BITS = 32


class Tier(NamedTuple):
    keys: Numbers
    counts: Numbers
    times: Numbers
    props: NDArray[np.object_]

    def take(self, rows: NDArray[Any] | slice) -> "Tier":
        return Tier(self.keys[rows], self.counts[rows], self.times[rows], self.props[rows])


def edge_keys(sources: Numbers, ends: Numbers) -> Numbers:
    return sources << _END_BITS | ends


class Shelf:
    def __init__(self) -> None:
        self._tiers: list[Tier] = []
        self._owners: list[Cell] = []
        self._ends: dict[str, dict[str, int]] = {}
        """By label and target, the index of that pair in the next two lists."""
        self._labels: list[str] = []
        self._targets: list[str] = []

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

    def end_numbers(self, label: str, targets: list[str]) -> Numbers:
        known = self._ends.setdefault(label, {})
        new = list(filterfalse(known.__contains__, targets)) if known else targets
        known.update(zip(new, count(len(self._targets))))
        self._targets += new
        self._labels += [label] * len(new)
        return np.fromiter(map(known.__getitem__, targets), np.int64, len(targets))

    def find(self, keys: Numbers) -> tuple[Numbers, Numbers]:
        """Each edge's count, which is 0 if there is none, and its latest time."""
        counts, times = np.zeros_like(keys), np.zeros_like(keys)
        for tier in self._tiers:
            places = np.minimum(np.searchsorted(tier.keys, keys), len(tier.keys) - 1)
            found = np.flatnonzero(tier.keys[places] == keys)
            counts[found], times[found] = tier.counts[places[found]], tier.times[places[found]]
        return counts, times

    def add(self, tier: Tier) -> None:
        """Take distinct edges in the order of their keys."""
        while self._tiers and len(self._tiers[-1].keys) <= 2 * len(tier.keys):
            tier = self._merge(self._tiers.pop(), tier)
        if len(tier.keys):
            self._tiers.append(tier)

    def _merge(self, older: Tier, newer: Tier) -> Tier:
        """Also drops the edges of vertices that have since taken theirs, or were removed."""
        both = Tier._make(np.concatenate(pair) for pair in zip(older, newer, strict=True))
        order = np.argsort(both.keys, kind="stable")
        keys = both.keys[order]
        sources = keys >> _END_BITS
        starts = np.flatnonzero(np.diff(sources, prepend=-1))
        held = np.fromiter(map(self._holds, sources[starts].tolist()), np.bool_, len(starts))
        return both.take(order[np.repeat(held, np.diff(starts, append=len(keys))) & (np.diff(keys, append=-1) != 0)])

    def _holds(self, number: int) -> bool:
        extras = self._owners[number].extras
        return extras is not None and isinstance(extras.edges, Shelved) and extras.edges.number == number

    def edges(self, number: int) -> EdgeSet:
        """A copy of one vertex's edges."""
        edges, base = EdgeSet(), number << _END_BITS
        for tier in self._tiers:
            share = tier.take(slice(*tier.keys.searchsorted([base, base + (1 << _END_BITS)])))
            for key, *facts in zip(*(column.tolist() for column in share), strict=True):
                edges.set(self._targets[key - base], self._labels[key - base], *facts)
        return edges
