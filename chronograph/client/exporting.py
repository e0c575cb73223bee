"""Copies of a snapshot or a view, for other tools."""

from typing import Any

from chronograph.history import export
from chronograph.history.display import optional
from chronograph.history.export import Place
from chronograph.history.scope import Scope
from chronograph.model import values


class Exporting:
    _scope: Scope

    def to_parquet(self, folder: Place, *, overwrite: bool = False) -> None:
        """Write `vertices.parquet` and `edges.parquet`. States and properties are JSON text."""
        export.to_parquet(self._scope.sql, folder, overwrite)

    def to_csv(self, folder: Place, *, overwrite: bool = False) -> None:
        """Write `vertices.csv` and `edges.csv`. Text that a spreadsheet would run gets an apostrophe in front."""
        export.to_csv(self._scope.sql, folder, overwrite)

    def to_graphml(self, file: Place, *, overwrite: bool = False) -> None:
        """Write one GraphML file. States and properties are JSON text."""
        export.to_graphml(self._scope.sql, file, overwrite)

    def to_networkx(self) -> Any:
        """A `networkx.MultiDiGraph` of addresses, whose edges' keys are their labels.

        Attributes are the columns of `vertices` and `edges` and, where the name is free, each field of the state or
        the properties. So `weight="amount"` works.
        """
        graph = optional("networkx").MultiDiGraph(name=self._scope.moment.cache.graph.name)
        vertices, edges = (export.rows(self._scope.sql, table) for table in export.TABLES)
        graph.add_nodes_from((row.pop("id"), _attributes(row, "state")) for row in vertices)
        graph.add_edges_from(
            (row.pop("source"), row.pop("target"), row["label"], _attributes(row, "props")) for row in edges
        )
        return graph


def _attributes(row: dict[str, Any], column: str) -> dict[str, Any]:
    if row.get(column) is None:
        return row
    fields: dict[str, Any] = values.decode(row[column].encode())
    return fields | row | {column: fields}
