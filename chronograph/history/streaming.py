"""The rows of a large query as Python values, a batch in memory at a time."""

from collections.abc import Iterable, Iterator
from contextlib import closing
from typing import TYPE_CHECKING, Any

import pyarrow as pa

from chronograph.history.progress import Bar
from chronograph.model.times import to_datetime

if TYPE_CHECKING:
    from duckdb import DuckDBPyRelation

_BATCH_ROWS = 8192


def stream(relation: "DuckDBPyRelation", label: str, total: int) -> Iterator[tuple[Any, ...]]:
    """`label` and `total` are for the progress bar. No time may be null."""
    with closing(Bar(label, total)) as bar:
        done = 0
        for batch in relation.to_arrow_reader(_BATCH_ROWS):
            yield from zip(*map(_values, batch.columns), strict=True)
            bar.show(done := done + len(batch))


def _values(column: pa.Array) -> Iterable[Any]:
    """Arrow's own conversion of a time with a zone is several times slower."""
    if pa.types.is_timestamp(column.type):
        return map(to_datetime, column.cast(pa.int64()).to_pylist())
    plain: list[Any] = column.to_pylist()
    return plain
