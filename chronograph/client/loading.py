"""The part of a connection that loads files and DataFrames."""

from datetime import UTC, datetime
from typing import Any

from chronograph.client.live import Live


class Loading(Live):
    def load(
        self, data: Any, source: str | int, target: str | int, time: str | int | None = None, kind: str = "node"
    ) -> None:
        """Load a delimited file as edges, and settle."""
        import duckdb

        table = duckdb.read_csv(str(data), all_varchar=True, comment="#").to_arrow_table()
        names = [table.column_names[at - 1] if isinstance(at, int) else at for at in (source, target, time)]
        for row in table.to_pylist():
            start, end, when = (row.pop(name, None) for name in names)
            if when and when.replace(".", "", 1).isdigit():
                when = datetime.fromtimestamp(float(when), UTC)
            self.link(f"{kind}/{start}", f"{kind}/{end}", props=row or None, time=when)
        self.settle()
