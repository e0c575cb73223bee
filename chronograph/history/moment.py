"""The graph at one position in its logs, and what can be asked of it there. It never changes."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from datetime import datetime
from typing import TYPE_CHECKING, Any, TypeVar

from chronograph.history import folds, saved
from chronograph.history.cache import Cache
from chronograph.history.catalog import Catalog
from chronograph.history.cut import Position
from chronograph.history.database import Database
from chronograph.history.diff import Diff, compare
from chronograph.history.display import ROWS_SHOWN, counted, html_table, listed, optional
from chronograph.history.states import read_states
from chronograph.history.steps import History
from chronograph.history.trace import STEPS_MAX, Trace
from chronograph.history.tracing import trace
from chronograph.model.addresses import check_address
from chronograph.model.definition import Definition
from chronograph.model.errors import InvalidValue
from chronograph.model.times import to_datetime

if TYPE_CHECKING:
    import duckdb

T = TypeVar("T")


class Moment:
    def __init__(
        self, cache: Cache, database: Database, catalog: Catalog, position: Position, definition: Definition | None
    ) -> None:
        self.cache = cache
        self.database = database
        self.catalog = catalog
        self.position = position
        self.definition = definition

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

    def save(self, name: str) -> None:
        """Keep this snapshot under a name, in the log. Until it is deleted, a name means the same snapshot."""
        self.cache.require_open()
        saved.save(self.cache.graph, name, self.position)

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
        """The vertex's steps in this snapshot, from the horizon on."""
        check_address(address)
        topics = self.cache.graph.topics
        return self.cache.read(
            self.position, lambda extent: History(address, next(extent.steps_of([address])), topics, extent.horizon)
        )

    def trace(self, address: str, version: int | None = None, *, limit: int | None = STEPS_MAX) -> Trace:
        """What led to one step, by default the vertex's latest, and what it led to.

        It holds the nearest `limit` causes and as many effects. None lifts the limit.
        """
        return trace(self, address, version, limit)

    def fold_events(self, kind: str, f: Callable[[Any, Any, T], T], initial: T) -> dict[str, T]:
        """`History.fold_events` for each vertex of a kind, in one pass. Each starts from its own copy of `initial`."""
        return folds.fold_events(self, kind, f, initial)

    def fold_commands(self, kind: str, f: Callable[[Any, T], T], initial: T) -> dict[str, T]:
        """`History.fold_commands` for each vertex of a kind, in one pass. Each starts from a copy of `initial`."""
        return folds.fold_commands(self, kind, f, initial)

    def diff(self, other: "Moment") -> Diff:
        """What changed from the earlier of two snapshots to the later, or from a graph to its branch or replay."""
        if not isinstance(other, Moment):
            raise InvalidValue(
                f"diff takes a snapshot, such as g.snapshot(name) or g.snapshot(at=time), not {type(other).__name__}"
            )
        return compare(self, other)

    def sql(self, query: str, params: Sequence[Any] | Mapping[str, Any] | None = None) -> "duckdb.DuckDBPyRelation":
        """A DuckDB relation over `vertices`, `edges`, `events`, `edge_events`, `in_flight` and a view for each kind."""
        import duckdb

        try:
            return self.catalog.run(query, lambda cursor: cursor.sql(query, params=params))
        except duckdb.CatalogException as error:
            if "Table with name" not in str(error):
                raise
            # DuckDB's own suggestion knows only the views that were made for this query.
            problem = str(error).partition("\n")[0]
            raise duckdb.CatalogException(f"{problem} This snapshot has {listed(self.catalog.names())}.") from None

    def df(self) -> Any:
        """The view `vertices` as a pandas DataFrame."""
        optional("pandas")
        return self.sql("from vertices").df().sort_values("id", ignore_index=True)  # DuckDB cannot sort wide rows.

    def __repr__(self) -> str:
        return f"<Snapshot of {self.cache.graph.name!r} at {self.at.isoformat()}: {counted(sum(self.steps), 'step')}>"

    def _repr_html_(self) -> str:
        kinds = self.sql(f"""
            select kind, vertices, coalesce(edges, 0), count(*) over ()
            from (select kind, count(*) as vertices from vertices group by all)
            left join (select split_part(source, '/', 1) as kind, count(*) as edges from edges group by all)
                using (kind)
            order by vertices desc, kind limit {ROWS_SHOWN}
        """).fetchall()
        total = kinds[0][-1] if kinds else 0
        return html_table(repr(self)[1:-1], ["kind", "vertices", "outgoing edges"], (row[:-1] for row in kinds), total)
