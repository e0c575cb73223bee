"""The part of a moment that a view shows: in SQL, which works out of core, and as arrays in memory."""

from collections.abc import Mapping, Sequence
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from chronograph.history import forgotten
from chronograph.history.display import listed
from chronograph.history.moment import Moment
from chronograph.history.selection import EVERYTHING, Selection
from chronograph.history.topology import Arrays, Contacts, Topology
from chronograph.model.addresses import check_text
from chronograph.model.errors import InvalidValue
from chronograph.wire.arrays import to_numpy
from chronograph.wire.patches import pointer

if TYPE_CHECKING:
    import duckdb

Params = Sequence[Any] | Mapping[str, Any] | None


class Scope:
    def __init__(self, moment: Moment, selection: Selection = EVERYTHING) -> None:
        self.moment = moment
        self.selection = selection

    @cached_property
    def topology(self) -> Topology:
        cache, position = self.moment.cache, self.moment.position
        links = cache.links(position)
        if cache.horizon is not None:
            cache.read(position, lambda extent: forgotten.require_answer(extent, self.selection))
        return Topology(links, self.selection)

    def require_links(self, start: int | None, what: str) -> None:
        """Raise if some of the view's link events from that event time on were pruned."""
        start = max((time for time in (start, self.selection.start) if time is not None), default=None)
        if self.moment.cache.horizon is not None:
            self.moment.cache.read(self.moment.position, lambda extent: forgotten.require_links(extent, start, what))

    def sql(self, query: str, params: Params = None) -> "duckdb.DuckDBPyRelation":
        import duckdb

        if self.selection == EVERYTHING:
            return self.moment.sql(query, params)
        catalog = self.moment.catalog
        try:
            return catalog.run(query, lambda cursor: cursor.sql(query, params=params), self.selection)
        except duckdb.CatalogException as error:
            if "Table with name" not in str(error):
                raise
            problem = str(error).partition("\n")[0]
            sort = "A view by event time holds no states or steps, and" if self.selection.by_time else "This subgraph"
            raise duckdb.CatalogException(
                f"{problem} {sort} has only {listed(catalog.names(self.selection))}; ask its snapshot for the rest."
            ) from None

    def arrays(self, weight: str | None = None) -> Arrays:
        """`weight` is "count", or a property that every edge has as a number."""
        arrays = self.topology.arrays()
        if weight is None:
            return arrays
        weights = self.topology.counts().astype(np.float64) if weight == "count" else self._property(weight)
        return arrays._replace(weight=weights)

    def contacts(self, start: int | None = None) -> Contacts:
        """Those from `start` on are all there."""
        contacts = self.topology.contacts()
        self.require_links(start, "following links in time")
        return contacts

    def _property(self, name: str) -> NDArray[np.float64]:
        check_text(name, "weight")
        edges = """(
            select source, target, label, props -> $1 as value,
                case when json_type(value) in ('BIGINT', 'UBIGINT', 'DOUBLE') then value::double end as weight
            from edges
        )"""
        order, path = "order by source, target, label", [pointer(name)]
        weights = self.sql(f"select weight from {edges} {order}", path).to_arrow_table()["weight"]
        if weights.null_count:
            faulty = f"select source, target, label, left(value, 40) from {edges} where weight is null {order} limit 1"
            ((source, target, label, value),) = self.sql(faulty, path).fetchall()
            edge = f"the edge from {source!r} to {target!r}" + (f" labelled {label!r}" if label else "")
            fault = f"has no property {name!r}" if value is None else f"has {value} for {name!r}, which is no number"
            raise InvalidValue(
                f"{edge} {fault}; give every edge a number there, choose the edges with subgraph(label=...), "
                "or weigh by 'count'"
            )
        return to_numpy(weights)


def scope_of(view: object, taker: str = "an algorithm") -> Scope:
    scope = getattr(view, "_scope", None)
    if not isinstance(scope, Scope):
        raise InvalidValue(f"{taker} takes a snapshot or a view, such as g.snapshot(), not a {type(view).__name__}")
    return scope
