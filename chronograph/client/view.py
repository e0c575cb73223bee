"""A graph that never changes: a snapshot, or a part of one."""

from collections.abc import Mapping, Sequence
from typing import Any

import duckdb

from chronograph.client.computing import Computing
from chronograph.client.exporting import Exporting
from chronograph.history.scope import Scope


class View(Computing, Exporting):
    def __init__(self, scope: Scope) -> None:
        self._scope = scope

    def sql(self, query: str, params: Sequence[Any] | Mapping[str, Any] | None = None) -> duckdb.DuckDBPyRelation:
        """A DuckDB relation over `vertices`, `edges`, `events`, `edge_events`, `in_flight` and a view for each kind."""
        return self._scope.sql(query, params)
