"""MapReduce and Pregel, as snapshots and views offer them."""

from __future__ import annotations

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

from chronograph.history.scope import Scope

if TYPE_CHECKING:  # A snapshot that computes nothing does not pay for importing these.
    from concurrent.futures import Executor

    from chronograph.analytics.chunks import Map
    from chronograph.analytics.mapreduce import Reduce
    from chronograph.analytics.pregel.run import Compute, Run
    from chronograph.analytics.pregel.shifting import Via
    from chronograph.analytics.pregel.vertex import Combine


class Computing:
    _scope: Scope

    def map_vertices(self, map: Map, reduce: Reduce, *, executor: Executor | None = None) -> dict[Any, Any]:
        """`map(vertex)` yields (key, value) pairs. Returns each key's `reduce(key, values)`.

        A vertex has `id`, `kind`, `key`, `state` and `edges`. `map` runs on the executor, if there is one.
        """
        from chronograph.analytics import mapreduce

        return mapreduce.map_vertices(self._scope, map, reduce, executor)

    def map_edges(self, map: Map, reduce: Reduce, *, executor: Executor | None = None) -> dict[Any, Any]:
        """As `map_vertices`, with `map(source, target, edge)`. The first two are vertices."""
        from chronograph.analytics import mapreduce

        return mapreduce.map_edges(self._scope, map, reduce, executor)

    def map_temporal(
        self, earlier: Computing, map: Map, reduce: Reduce, *, executor: Executor | None = None
    ) -> dict[Any, Any]:
        """As `map_vertices`, with `map(before, after)`: a vertex in `earlier` and here; None where not alive."""
        from chronograph.analytics import mapreduce

        return mapreduce.map_temporal(earlier, self._scope, map, reduce, executor)

    def pregel(
        self,
        compute: Compute,
        combine: Combine | None = None,
        max_supersteps: int | None = None,
        *,
        aggregators: Mapping[str, Combine] | None = None,
        via: Via | None = None,
    ) -> Run:
        """Call `compute(v, messages)` in supersteps, until all vertices halt or `max_supersteps` pauses the run.

        `combine(a, b)` makes one of two messages to the same vertex, and each aggregator one of two values.
        `via(value)` names the neighbour that a value came from, so that a shift can clear what lost its path.
        """
        from chronograph.analytics.pregel.run import Run, check_limit

        check_limit(max_supersteps)
        return Run(self._scope, compute, combine, aggregators or {}, via).resume(max_supersteps)
