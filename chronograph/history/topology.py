"""The shape of a view as arrays, for algorithms. `narrowing` gives the same answers in SQL."""

from bisect import bisect_left
from functools import cached_property
from typing import NamedTuple

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from chronograph.history.links import Codes, Flags, Links, Longs
from chronograph.history.selection import Selection
from chronograph.wire.arrays import mask

_SPARSE = 4
"""With this many times fewer events than there are edges, sorting the events beats marking the edges."""


class Arrays(NamedTuple):
    """A view's `vertices` and `edges`. Views share these arrays, so copy one before writing to it."""

    ids: pa.Array
    """Every vertex's address, sorted."""
    source: Codes
    target: Codes
    """Places in `ids`, for each edge, sorted by source, target and label. Loops and parallel edges occur."""
    weight: NDArray[np.float64] | None


class Contacts(NamedTuple):
    """The links among a view's `edge_events`, so also those that were undone later."""

    ids: pa.Array
    """The addresses of the view's vertices and of these links' ends, sorted."""
    source: Codes
    target: Codes
    time: Longs
    """In microseconds, ascending."""


class Topology:
    def __init__(self, links: Links, selection: Selection) -> None:
        self._links = links
        self._selection = selection

    def count_vertices(self) -> int:
        return int(np.count_nonzero(self._vertices))

    def count_edges(self) -> int:
        return len(self._edges)

    def arrays(self) -> Arrays:
        return Arrays(*self._recoded(self._vertices, *self._ends), None)

    def counts(self) -> Longs:
        """The `count` of each edge."""
        tally: Longs = self._tally() if self._selection.by_time else self._links.tally
        return tally.take(self._edges)

    def contacts(self) -> Contacts:
        links, (time, edge) = self._links, self._events()
        source, target = links.source[edge], links.target[edge]
        return Contacts(*self._recoded(self._vertices | self._marked(source, target), source, target), time)

    def times(self) -> Longs:
        return self._events()[0]

    @cached_property
    def _span(self) -> slice:
        return slice(*np.searchsorted(self._links.time, self._selection.span))

    def _events(self) -> tuple[Longs, Codes]:
        time, edge = self._links.time[self._span], self._links.edge[self._span]
        kept = self._in_subgraph(edge)
        return (time, edge) if kept is None else (time[kept], edge[kept])

    @cached_property
    def _edges(self) -> NDArray[np.integer]:
        """The codes of the view's edges, ascending."""
        links, selection = self._links, self._selection
        edges: NDArray[np.integer]
        if not selection.by_time:
            edges = np.flatnonzero(links.tally > 0)
        elif selection.alive_at is not None and (len(links.undone_edge) or len(links.gone_vertex)):
            edges = np.flatnonzero(self._tally() > 0)
        else:
            edges = _distinct(links.edge[self._span], len(links.source))
        kept = self._in_subgraph(edges)
        return edges if kept is None else edges[kept]

    def _tally(self) -> Longs:
        """For every edge, how many of its links the selection's times keep."""
        links, at = self._links, self._selection.alive_at
        tally = np.bincount(links.edge[self._span], minlength=len(links.source))
        if self._selection.start is None:
            standing = slice(None) if at is None else links.based_until > at
            tally[links.based_edge[standing]] += links.based_more[standing]
        if at is not None:
            start, end = self._selection.span
            undone = (links.undone_at <= at) & (links.undone_time >= start) & (links.undone_time < end)
            np.subtract.at(tally, links.undone_edge[undone], 1)
            tally[self._marked(links.gone_vertex[(links.gone_from <= at) & (at < links.gone_until)])[links.target]] = 0
        return tally

    @cached_property
    def _ends(self) -> tuple[Codes, Codes]:
        links = self._links
        if len(self._edges) == len(links.source):
            return links.source, links.target
        return links.source.take(self._edges), links.target.take(self._edges)

    @cached_property
    def _vertices(self) -> Flags:
        if self._selection.by_time:
            return self._marked(*self._ends)
        return self._links.listed if self._selection.kinds is None else self._links.listed & self._of_kinds

    @cached_property
    def _of_kinds(self) -> Flags:
        ids, flags = self._links.ids, self._marked()
        for kind in self._selection.kinds or ():  # "0" is the character after the slash.
            flags[_place(ids, kind + "/") : _place(ids, kind + "0")] = True
        return flags

    def _in_subgraph(self, edges: NDArray[np.integer]) -> Flags | None:
        """None if all are."""
        links, selection, kept = self._links, self._selection, None
        if selection.kinds is not None:
            kept = self._of_kinds[links.source[edges]] & self._of_kinds[links.target[edges]]
        if selection.labels is not None:
            wanted = np.zeros(len(links.labels), np.bool_)
            for label in selection.labels:
                wanted[_place(links.labels, label) : _place(links.labels, label + "\0")] = True
            labelled = wanted[links.label[edges]]
            kept = labelled if kept is None else kept & labelled
        return kept

    def _marked(self, *vertices: Codes) -> Flags:
        flags = np.zeros(len(self._links.ids), np.bool_)
        for codes in vertices:
            flags[codes.astype(np.intp)] = True
        return flags

    def _recoded(self, vertices: Flags, source: Codes, target: Codes) -> tuple[pa.Array, Codes, Codes]:
        """These vertices' addresses, and the edges' ends as places among them."""
        if vertices.all():
            return self._links.ids, source, target
        places = np.cumsum(vertices, dtype=np.int32) - np.int32(1)
        return self._links.ids.filter(mask(vertices)), places.take(source), places.take(target)


def _distinct(codes: Codes, limit: int) -> NDArray[np.integer]:
    if _SPARSE * len(codes) < limit:
        codes = np.sort(codes)
        return codes[np.diff(codes, prepend=np.int32(-1)) > 0]
    flags = np.zeros(limit, np.bool_)
    flags[codes.astype(np.intp)] = True
    return np.flatnonzero(flags)


def _place(texts: pa.Array, text: str) -> int:
    """UTF-8 sorts as code points do, so Arrow's order is Python's."""
    return bisect_left(texts, text, key=lambda found: found.as_py())
