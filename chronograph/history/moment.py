"""The graph at one position in its logs: what a snapshot reads from. It never changes."""

from collections.abc import Iterable, Mapping, Sequence
from datetime import datetime
from typing import Any, Final

import duckdb
import msgspec

from chronograph.history.cache import Cache
from chronograph.history.catalog import Catalog
from chronograph.history.cut import Position
from chronograph.history.database import Database
from chronograph.history.states import read_states
from chronograph.history.steps import History
from chronograph.model.addresses import check_address, check_text
from chronograph.model.definition import Definition
from chronograph.model.errors import InvalidValue
from chronograph.model.times import to_datetime

SAVED: Final = "snapshot/"
"""Starts the key of a saved snapshot in `meta`. Its value is the `Position`."""

_LISTED_MAX = 30


def listed(names: Sequence[str]) -> str:
    more = f" and {len(names) - _LISTED_MAX:,} more" if len(names) > _LISTED_MAX else ""
    return ", ".join(map(repr, names[:_LISTED_MAX])) + more


class Moment:
    def __init__(
        self,
        cache: Cache,
        database: Database,
        position: Position,
        definition: Definition | None,
        schemas: Mapping[str, Any],
    ) -> None:
        self.position = position
        self.cache = cache
        self.definition = definition
        self.catalog = Catalog(cache, database, position, schemas)

    @property
    def offsets(self) -> tuple[int, ...]:
        """For each partition of `events`, the offset below which this snapshot's steps lie."""
        return self.position.offsets

    @property
    def steps(self) -> tuple[int, ...]:
        """How many steps of each shard it holds."""
        return self.position.steps

    @property
    def at(self) -> datetime:
        """The moment that was asked for, or else when its last step was recorded."""
        return to_datetime(self.position.at)

    def __repr__(self) -> str:
        steps = sum(self.steps)
        count = f"{steps:,} step{'' if steps == 1 else 's'}"
        return f"<Snapshot of {self.cache.graph.name!r} at {self.at.isoformat()}: {count}>"

    def save(self, name: str) -> None:
        """Keep this snapshot under a name, in the log. A name, once given, always means the same snapshot."""
        if not check_text(name, "a snapshot's name"):
            raise InvalidValue("a snapshot's name cannot be empty")
        self.cache.require_open()
        graph = self.cache.graph
        entry = graph.entries().get(SAVED + name)
        if entry is None:
            graph.put(SAVED + name, self.position)
        elif (other := msgspec.convert(entry, Position)).steps != self.steps:
            raise InvalidValue(
                f"{name!r} already names the snapshot of {graph.name!r} at {to_datetime(other.at).isoformat()}; "
                "choose another name"
            )

    def state(self, address: str) -> Any:
        """The vertex's state, or None if it is not alive. Typed where the graph's code is at hand, else a dict."""
        return self.states([address])[0]

    def states(self, addresses: Iterable[str]) -> list[Any]:
        """As `state`, for many vertices in one pass."""
        addresses = list(addresses)
        for address in addresses:
            check_address(address)
        states = self.cache.read(self.position, lambda extent: read_states(extent, addresses, self.definition))
        return [states.get(address) for address in addresses]

    def history(self, address: str) -> History:
        """The vertex's steps in this snapshot."""
        check_address(address)
        rows = self.cache.read(self.position, lambda extent: next(extent.steps_of([address])))
        return History(address, rows, self.cache.graph.topics.commands)

    def sql(self, query: str, params: Sequence[Any] | Mapping[str, Any] | None = None) -> duckdb.DuckDBPyRelation:
        """A DuckDB relation over `vertices`, `edges`, `events`, `edge_events`, `in_flight` and a view for each kind."""
        try:
            return self.catalog.run(query, lambda cursor: cursor.sql(query, params=params))
        except duckdb.CatalogException as error:
            if "Table with name" not in str(error):
                raise
            # DuckDB's own suggestion knows only the views that were made for this query.
            problem = str(error).partition("\n")[0]
            raise duckdb.CatalogException(f"{problem} This snapshot has {listed(self.catalog.names())}.") from None
