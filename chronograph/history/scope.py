"""The part of a moment that a view shows."""

from collections.abc import Mapping, Sequence
from typing import Any

import duckdb

from chronograph.history.moment import Moment


class Scope:
    def __init__(self, moment: Moment) -> None:
        self.moment = moment

    def sql(self, query: str, params: Sequence[Any] | Mapping[str, Any] | None = None) -> duckdb.DuckDBPyRelation:
        return self.moment.sql(query, params)
