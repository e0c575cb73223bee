"""MapReduce over the vertices of a scope, its edges, or its vertices beside those of an earlier one.

Chunks are cut the same way whoever runs them, and their results are joined in order. So `reduce` sees its values in
order of address, with or without an executor.
"""

from collections.abc import Callable, Iterator
from concurrent.futures import Executor
from contextlib import closing
from typing import Any

from chronograph.analytics.chunks import Chunk, EdgeChunk, Groups, Map, PairChunk, VertexChunk
from chronograph.analytics.executing import run_on
from chronograph.analytics.frozen import Row, States
from chronograph.analytics.reading import read_rows, read_states
from chronograph.analytics.spool import Spool
from chronograph.history.progress import Bar
from chronograph.history.scope import Scope, scope_of
from chronograph.model.portions import portions

Reduce = Callable[[Any, list[Any]], Any]

CHUNK_BYTES = 1 << 20
_ROW_BYTES = 256
"""About what a row costs as Python objects, however little it holds."""


def map_vertices(scope: Scope, map: Map, reduce: Reduce, executor: Executor | None) -> dict[Any, Any]:
    states = read_states(scope)
    chunks = (VertexChunk(rows, states) for rows in portions(read_rows(scope, "Mapping vertices"), _weigh, CHUNK_BYTES))
    return _map_reduce(chunks, states, map, reduce, executor)


def map_edges(scope: Scope, map: Map, reduce: Reduce, executor: Executor | None) -> dict[Any, Any]:
    states = read_states(scope)

    def sources(spool: Spool) -> Iterator[Row]:
        with closing(Bar("Mapping edges", len(spool))) as bar:
            for done, row in enumerate(spool.values()):
                if row.degree:
                    bar.show(done)
                    yield row

    def chunks() -> Iterator[Chunk]:
        spool = Spool(read_rows(scope, "Reading vertices"))
        yield from (EdgeChunk(rows, spool, states) for rows in portions(sources(spool), _weigh, CHUNK_BYTES))

    return _map_reduce(chunks(), states, map, reduce, executor)


def map_temporal(view: object, later: Scope, map: Map, reduce: Reduce, executor: Executor | None) -> dict[Any, Any]:
    earlier = scope_of(view, "map_temporal")
    old, new = read_states(earlier), read_states(later)
    pairs = _pair(_living(earlier, None), _living(later, "Mapping vertices"))
    parts = portions(pairs, lambda pair: _weigh(pair[0]) + _weigh(pair[1]), CHUNK_BYTES)
    chunks = (PairChunk(part, old, new) for part in parts)
    return _map_reduce(chunks, new, map, reduce, executor)


def _living(scope: Scope, label: str | None) -> Iterator[Row]:
    """A view by event time knows no states, so there the end of an edge counts as alive."""
    rows = read_rows(scope, label)
    return rows if scope.selection.by_time else (row for row in rows if row.state is not None)


def _pair(earlier: Iterator[Row], later: Iterator[Row]) -> Iterator[tuple[Row | None, Row | None]]:
    before = next(earlier, None)
    for after in later:
        while before is not None and before.id < after.id:
            yield before, None
            before = next(earlier, None)
        if before is not None and before.id == after.id:
            yield before, after
            before = next(earlier, None)
        else:
            yield None, after
    while before is not None:
        yield before, None
        before = next(earlier, None)


def _weigh(row: Row | None) -> int:
    return 0 if row is None else _ROW_BYTES + len(row.state or b"") + len(row.edges or b"")


def _map_reduce(
    chunks: Iterator[Chunk], states: States, map: Map, reduce: Reduce, executor: Executor | None
) -> dict[Any, Any]:
    if not (callable(map) and callable(reduce)):
        raise TypeError("pass two functions: map, which yields (key, value) pairs, and reduce(key, values)")
    groups: Groups = {}
    for part in (chunk.run(map) for chunk in chunks) if executor is None else run_on(executor, map, chunks, states):
        for key, values in part.items():
            if (known := groups.setdefault(key, values)) is not values:
                known.extend(values)
    results: dict[Any, Any] = groups
    for key, values in groups.items():
        try:
            results[key] = reduce(key, values)
        except Exception as error:
            error.add_note(f"in reduce(key, values), for the key {key!r}")
            raise
    return results
