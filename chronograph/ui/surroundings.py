"""What a drawing asks of a view: the neighbours of some vertices, the edges among those, and their states.

Each question scans the history. An `Excerpt` holds the rows that matter to one drawing at any time, so that the same
SQL answers a moving slider from memory.
"""

from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING, Any, Literal, NamedTuple

import pyarrow as pa

from chronograph.history import narrowing
from chronograph.history.database import Cursor, attach, literal
from chronograph.history.scope import scope_of
from chronograph.history.views import EDGES, STEPS, within
from chronograph.model import values
from chronograph.wire import patches

if TYPE_CHECKING:
    from chronograph.client.view import View

Rank = Literal["strongest", "newest"]

_RANKS = {"strongest": "-sum(count)::bigint", "newest": "-epoch_us(max(time))"}
_LABELS_MAX = 4
_POOL = 1000
"""An excerpt has the edges and states of so many neighbours. A drawing that needs another one scans for them."""
_EXCERPT_BYTES = 64 * 2**20
"""For each of its tables."""

# Without this, DuckDB scans a second time for the properties of edges, even if they are not selected.
_EDGE_ROWS = f"select * replace ('{{}}' as props) from temp.{EDGES}"
_STEP_ROWS = f"select shard, step, vertex, version, time, copied or removed as anchors, state, patch from {STEPS}"


class Excerpt(NamedTuple):
    """Rows of the latest snapshot. A table that would be too large is None."""

    pool: frozenset[str] = frozenset()
    at_roots: pa.Table | None = None
    among_pool: pa.Table | None = None
    steps: pa.Table | None = None

    @classmethod
    def of(cls, latest: "View", roots: Sequence[str], rank: Rank) -> "Excerpt":
        at_roots = _table(latest, f"{_EDGE_ROWS} where {_at(roots)}")
        found = Surroundings(latest, cls(at_roots=at_roots)).neighbours(roots, max(1, _POOL // len(roots)), rank)
        pool = frozenset(roots).union(*(first for _, first in found.values()))
        among_pool = _table(latest, f"{_EDGE_ROWS} where {_among(pool)}")
        return cls(pool, at_roots, among_pool, _table(latest, f"{_STEP_ROWS} where vertex in {listed(pool)}"))


class Surroundings:
    def __init__(self, view: "View", excerpt: Excerpt | None = None) -> None:
        """An excerpt MUST be for the roots that are asked about, and of a snapshot that holds the view's."""
        self._moment, self._selection = scope_of(view).moment, scope_of(view).selection
        self._excerpt = excerpt or Excerpt()

    def neighbours(self, roots: Sequence[str], limit: int, rank: Rank) -> dict[str, tuple[int, list[str]]]:
        """For each root that has any: how many neighbours it has in either direction, and the first of them.

        Of equals the older goes first, so that the choice holds still as time moves on.
        """
        query = f"""
            select root, count(*), min_by(other, (rank, since, other), {limit}) from (
                select root, other, {_RANKS[rank]} as rank, min(time) as since from (
                    select source as root, target as other, count, time from chosen where source in {listed(roots)}
                    union all select target, source, count, time from chosen where target in {listed(roots)}
                ) where root != other group by root, other
            ) group by root
        """
        return {root: (count, first) for root, count, first in self._edges(self._excerpt.at_roots, _at(roots), query)}

    def edges_among(self, ids: Sequence[str], roots: Sequence[str], limit: int) -> list[Any]:
        """Rows of source, target, links, labels and the number of such pairs in all. Those at a root come first."""
        query = f"""
            select source, target, sum(count)::bigint as links, min(label, {_LABELS_MAX}), count(*) over ()
            from chosen group by source, target
            order by source in {listed(roots)} or target in {listed(roots)} desc, links desc, source, target
            limit {limit}
        """
        return self._edges(self._excerpt.among_pool if self._excerpt.pool.issuperset(ids) else None, _among(ids), query)

    def states(self, ids: Sequence[str]) -> dict[str, dict[str, Any]]:
        """The states of those that are alive. Tables are left out, since they may be huge.

        In a view by event time, each is the state after the vertex's step with the latest event time up to its end.
        """
        last = "max(version)"
        if self._selection.by_time:
            last = f"arg_max(version, (time, version)) filter (epoch_us(time) < {self._selection.span[1]})"
        held = self._excerpt.steps if self._excerpt.pool.issuperset(ids) else None
        query = f"""
            with own as materialized (from ({self._rows(held, _STEP_ROWS)}) where vertex in {listed(ids)}), ends as (
                select vertex, last, max(version) as anchor
                from own join (select vertex, {last} as last from own group by vertex) using (vertex)
                where anchors and version <= last group by all
            )
            select vertex, any_value(state), list(patch order by version) filter (version > anchor and patch not null)
            from own join ends using (vertex) where version between anchor and last group by vertex
        """
        return {
            vertex: values.decode(patches.fold(copy.encode(), map(str.encode, later)) if later else copy.encode())
            for vertex, copy, later in self._run(query, held)
            if copy is not None
        }

    def _edges(self, held: pa.Table | None, condition: str, query: str) -> list[Any]:
        """Run a query over `chosen`: the view's own SQL for `edges`, on only the events that meet a condition."""
        cache, position = self._moment.cache, self._moment.position
        edges = cache.read(position, lambda extent: narrowing.view("edges", extent, self._selection))
        events = f"from ({self._rows(held, _EDGE_ROWS)}) where {condition}"
        return self._run(f"with chosen as (with {EDGES} as not materialized ({events}) {edges}) {query}", held)

    def _rows(self, held: pa.Table | None, scan: str) -> str:
        return scan if held is None else f'from "ui/excerpt" where {within(self._moment.steps)}'

    def _run(self, query: str, held: pa.Table | None) -> list[Any]:
        def use(cursor: Cursor) -> list[Any]:
            if held is not None:
                attach(cursor, "ui/excerpt", [], held)
            return cursor.sql(query).fetchall()

        # The catalog makes the views that a text names. It need not read through all the addresses for that.
        names = [name for name in (STEPS, EDGES) if name in query and (name == STEPS or held is None)]
        return self._moment.catalog.run(" ".join(names), use)


def listed(texts: Iterable[str]) -> str:
    return f"({', '.join(map(literal, texts))})"


def _at(roots: Sequence[str]) -> str:
    return f"vertex in {listed(roots)} or target in {listed(roots)}"


def _among(ids: Iterable[str]) -> str:
    return f"vertex in {listed(ids)} and target in {listed(ids)}"


def _table(view: "View", query: str) -> pa.Table | None:
    reader = view.sql(query).to_arrow_reader(2**15)
    batches, size = [], 0
    for batch in reader:
        batches.append(batch)
        if (size := size + batch.nbytes) > _EXCERPT_BYTES:
            return None
    return pa.Table.from_batches(batches, reader.schema)
