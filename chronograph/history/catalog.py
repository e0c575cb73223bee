"""One snapshot's SQL views. Each query gets a cursor of its own, with only the views that it names."""

import re
from collections.abc import Callable, Mapping
from itertools import pairwise
from typing import Any, TypeVar

from chronograph.history import in_flight, kinds, narrowing, views
from chronograph.history.cache import Cache
from chronograph.history.cut import Position
from chronograph.history.database import Cursor, Database, identifier
from chronograph.history.extent import Extent
from chronograph.history.files import HeldFile
from chronograph.history.kinds import Column
from chronograph.history.schema import declared_fields
from chronograph.history.selection import EVERYTHING, Selection
from chronograph.model.kinds import VIEW_NAMES

T = TypeVar("T")

_LISTS_VIEWS = re.compile(r"\bshow\s+(all|tables)\b|\binformation_schema\b|\bduckdb_(views|columns)\b|\bshow_tables")
_TAKES_SQL_AS_TEXT = re.compile(r"\bquery(_table)?\s*\(", re.IGNORECASE)


class Catalog:
    def __init__(self, cache: Cache, database: Database, position: Position, schemas: Mapping[str, Any]) -> None:
        self._cache = cache
        self._database = database
        self._position = position
        self._schemas = schemas
        self._columns: dict[str, list[Column]] = {}
        self._spooled: list[HeldFile] | None = None

    def names(self, selection: Selection = EVERYTHING) -> list[str]:
        by_kind = self._cache.read(self._position, lambda extent: self._kinds(extent, selection))
        return [*narrowing.names(selection), *by_kind]

    def run(self, query: str, use: Callable[[Cursor], T], selection: Selection = EVERYTHING) -> T:
        """Call `use` with a cursor that has the views which `query` names, `views.STEPS` and `views.EDGES` included."""
        return self._cache.read(self._position, lambda extent: use(self._prepare(extent, _words(query), selection)))

    def _kinds(self, extent: Extent, selection: Selection) -> dict[str, str]:
        """Each view's kind. Where names collide, a kind that the code declares keeps its own."""
        found = [*self._schemas, *sorted(extent.kinds - self._schemas.keys())]
        named = zip(kinds.distinct_names(found, VIEW_NAMES), found, strict=True)
        return {name: kind for name, kind in named if selection.has_states_of(kind)}

    def _prepare(self, extent: Extent, query: str, selection: Selection) -> Cursor:
        cursor = self._database.cursor()
        everything = _LISTS_VIEWS.search(query)
        fixed = [name for name in narrowing.names(selection) if everything or _mentions(query, name)]
        offered = self._kinds(extent, selection)
        by_kind = {name: kind for name, kind in offered.items() if everything or _mentions(query, name)}
        definitions = {name: self._fixed_view(cursor, extent, name, selection) for name in fixed}
        needs = " ".join([query, *definitions.values()])
        if views.STEPS in needs or by_kind:
            views.attach_rows(cursor, extent, "steps")
        if views.EDGES in needs:
            views.attach_rows(cursor, extent, "edges")
        definitions |= {name: self._kind_view(cursor, extent, name, kind) for name, kind in by_kind.items()}
        for name, definition in definitions.items():
            cursor.execute(f"create temp view {identifier(name)} as {definition}")
        return cursor

    def _fixed_view(self, cursor: Cursor, extent: Extent, name: str, selection: Selection) -> str:
        return self._in_flight(cursor) if name == "in_flight" else narrowing.view(name, extent, selection)

    def _in_flight(self, cursor: Cursor) -> str:
        marks = self._cache.marks(self._position)
        if self._spooled is None:
            self._spooled = in_flight.spool(self._cache, marks)
        cut = self._cache.extent(self._position, [mark.steps for mark in marks])
        return in_flight.view(cursor, self._spooled, cut, self._position.steps)

    def _kind_view(self, cursor: Cursor, extent: Extent, name: str, kind: str) -> str:
        states = f"(select id, key, behavior, state from ({views.living(extent, kind)}))"
        if kind not in self._columns:
            # The survey needs every state, so the query that pays for it keeps them.
            table = identifier(f"{name}/states")
            cursor.execute(f"create temp table {table} as from {states}")
            self._columns[kind] = kinds.survey(cursor, table, declared_fields(self._schemas.get(kind)))
            states = table
        return kinds.view(kind, states, self._columns[kind])


def _words(query: str) -> str:
    """A query in lower case, without its comments and the texts that name no table.

    Otherwise `where vertex = 'account/alice'` would pay for the view `account`.
    """
    import duckdb

    if _TAKES_SQL_AS_TEXT.search(query):
        return query.lower()
    encoded, kept = query.encode(), [b""]
    for (start, sort), (end, _) in pairwise([*duckdb.tokenize(query), (len(encoded), None)]):
        names_table = kept[-1].strip().lower() in (b"from", b"join")
        if sort != duckdb.token_type.comment and (sort != duckdb.token_type.string_const or names_table):
            kept.append(encoded[start:end])
        else:
            kept[-1] += b" "
    return b"".join(kept).decode().lower()


def _mentions(query: str, name: str) -> bool:
    """Whether a query's words may refer to a view. A false alarm only costs time."""
    name = name.lower()
    spellings = {name, name.replace('"', '""'), name.replace("'", "''")}
    return any(text in query and re.search(rf"(?<!\w){re.escape(text)}(?!\w)", query) for text in spellings)
