"""Turns a snapshot's rows into `Links`. All that depends on the order of events is worked out here, once."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from chronograph.history import threads
from chronograph.history.extent import Extent, by_version
from chronograph.history.links import NEVER, Codes, Flags, Links, Longs
from chronograph.history.rows import BASE
from chronograph.wire.arrays import mask, stable_order, strings, to_numpy


class _Lives(NamedTuple):
    """The steps of the vertices that were ever removed."""

    vertex: Codes
    version: Longs
    time: Longs
    removed: Flags
    copied: Flags
    revives: Flags
    """Whether the step would have brought the vertex to life, had it come after a removal."""


class _Events(NamedTuple):
    """Links and unlinks. Those of one source are in the order in which it handled them."""

    source: Codes
    edge: Codes
    version: Longs
    time: Longs
    tally: Longs


def code(extent: Extent) -> Links:
    columns = ["vertex", "target", "label", "version", "time", "count", *(["step"] if extent.horizon else ())]
    reads = [lambda: pa.concat_tables(extent.scan("edges", columns)), lambda: _born(extent), lambda: _mortal(extent)]
    rows, born, mortal = threads.each(lambda read: read(), reads)
    rows = by_version(rows) if extent.scattered else rows
    ids, (source, target, lived, dying) = _coded(rows["vertex"], rows["target"], born, mortal["vertex"])
    labels, (label,) = _coded(rows["label"])
    edge, last = _distinct(source, target, label)
    events = _Events(source, edge, *(to_numpy(rows[name]) for name in ("version", "time", "count")))
    lives = _Lives(dying, *(to_numpy(mortal[name]) for name in _Lives._fields[1:]))
    source, target, label = source[last], target[last], label[last]

    removed_at = _last_version(lives, lives.removed, len(ids))
    gone = removed_at > _last_version(lives, lives.copied, len(ids))
    tally = np.where((events.version[last] > removed_at[source]) & ~gone[target], events.tally[last], 0)
    listed = np.zeros(len(ids), np.bool_)
    listed[lived] = listed[target[tally > 0]] = True
    until = _undone_at(events, lives)
    undone = (until < NEVER) & (events.tally > 0)
    based = np.flatnonzero((to_numpy(rows["step"]) == BASE) & (events.tally > 1) if extent.horizon else [])
    by_event_time = (
        *_by_time(events),
        *(events.edge[undone], events.time[undone], until[undone]),
        *(events.edge[based], events.tally[based] - 1, until[based]),
        *_absences(lives),
    )
    return Links(ids, listed & ~gone, labels, source, target, label, tally, *by_event_time)


def _born(extent: Extent) -> pa.ChunkedArray:
    """The vertices that ever lived, some more than once."""
    parts = extent.scan("steps", ["vertex", "copied"])
    return pa.chunked_array([pc.unique(part["vertex"].filter(part["copied"])) for part in parts], pa.string())


def _mortal(extent: Extent) -> pa.Table:
    """The columns of `_Lives`, with addresses for codes."""
    columns = ["vertex", "version", "time", "removed", "copied", "error", "op"]
    steps = extent.tail("steps").select(columns).slice(0, 0)
    if extent.uses("removed"):
        removals = pa.concat_tables(
            part.filter(part["removed"]) for part in extent.scan("steps", ["vertex", "removed"])
        )
        removed = pc.unique(removals["vertex"])
        steps = pa.concat_tables(
            part.filter(pc.is_in(part["vertex"], removed)) for part in extent.scan("steps", columns)
        )
    idle = to_numpy(pc.is_in(steps["op"], strings([b"unlink"]))) | to_numpy(pc.is_valid(steps["error"]))
    return steps.append_column("revives", mask(~(idle | to_numpy(steps["removed"]))))


def _coded(*columns: pa.ChunkedArray) -> tuple[pa.Array, Sequence[Codes]]:
    """The distinct texts of all the columns, sorted; and each column as places among them."""
    chunks = [chunk for column in columns for chunk in column.chunks if len(chunk)]
    if not chunks:
        return strings([]), [np.empty(0, np.int32) for _ in columns]
    encoded = pa.chunked_array(chunks).dictionary_encode().chunks
    texts = encoded[-1].dictionary
    order = pc.sort_indices(texts)
    places = np.empty(len(texts), np.int32)
    places[to_numpy(order)] = np.arange(len(texts))
    codes = np.concatenate([places[to_numpy(chunk.indices)] for chunk in encoded])
    return texts.take(order), np.split(codes, np.cumsum([len(column) for column in columns[:-1]], dtype=np.int64))


def _distinct(*columns: Codes) -> tuple[Codes, Longs]:
    """Each row's place among the sorted distinct rows, and where each of those last occurs."""
    order = stable_order(*columns)
    lasts = np.logical_or.reduce([np.diff(column[order], append=np.int32(-1)) != 0 for column in columns])
    places = np.empty(len(order), np.int32)
    places[order] = np.cumsum(lasts, dtype=np.int32) - lasts
    return places, order[lasts]


def _last_version(lives: _Lives, which: Flags, vertices: int) -> Longs:
    versions = np.zeros(vertices, np.int64)
    np.maximum.at(versions, lives.vertex[which], lives.version[which])
    return versions


def _by_time(events: _Events) -> tuple[Longs, Codes]:
    time, edge = events.time[events.tally > 0], events.edge[events.tally > 0]
    order = stable_order(time, edge)  # Ties go by edge, not by how the rows are spread over files.
    return time[order], edge[order]


def _next_stop(group: Codes, time: Longs, tie: NDArray[Any], stops: Flags) -> Longs:
    """For each row, the time of the first stop of its group that is not before it by (time, tie); else `NEVER`."""
    found = np.full(len(group), NEVER)
    rows = np.flatnonzero(np.isin(group, group[stops]))
    if len(rows):
        rows = rows[np.lexsort((tie[rows], time[rows], group[rows]))]
        places = np.flatnonzero(stops[rows])
        following = np.searchsorted(places, np.arange(places[-1] + 1))
        rows, stop = rows[: len(following)], rows[places[following]]
        found[rows] = np.where(group[stop] == group[rows], time[stop], NEVER)
    return found


def _undone_at(events: _Events, lives: _Lives) -> Longs:
    count, removed = len(events.edge), lives.removed
    until = _next_stop(events.edge, events.time, np.arange(count), events.tally == 0)
    if removed.any():
        by_removal = _next_stop(
            np.concatenate([events.source, lives.vertex[removed]]),
            np.concatenate([events.time, lives.time[removed]]),
            np.concatenate([events.version, lives.version[removed]]),
            np.arange(count + removed.sum()) >= count,
        )
        until = np.minimum(until, by_removal[:count])
    return until


def _absences(lives: _Lives) -> tuple[Codes, Longs, Longs]:
    until = _next_stop(lives.vertex, lives.time, lives.version, lives.revives)
    return lives.vertex[lives.removed], lives.time[lives.removed], until[lives.removed]
