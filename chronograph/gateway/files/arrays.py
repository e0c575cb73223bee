"""Arrow helpers that the readers share."""

from collections.abc import Iterable, Iterator
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from chronograph.gateway.files.source import PIECE_BYTES
from chronograph.wire.arrays import strings, to_numpy


def text(value: str) -> pa.Scalar:
    return strings([value.encode()])[0]


def first_true(flags: pa.Array) -> int | None:
    return int(to_numpy(pc.indices_nonzero(flags))[0]) if flags.true_count else None


def flat(column: pa.Array | pa.ChunkedArray) -> pa.Array:
    """In one chunk, without a dictionary, and with any sort of text as plain text."""
    if isinstance(column, pa.ChunkedArray):
        column = column.combine_chunks()
    if pa.types.is_dictionary(column.type):
        column = flat(column.dictionary).take(column.indices)
    return column.cast(pa.string()) if column.type in (pa.large_string(), pa.string_view()) else column


def gathered(batches: Iterable[pa.RecordBatch], limit: int = PIECE_BYTES) -> Iterator[pa.RecordBatch]:
    """Small batches joined, since much of a piece's cost is for each of its distinct vertices."""
    held: list[pa.RecordBatch] = []
    size = 0
    for batch in batches:
        if held and size + batch.nbytes > limit:
            yield _joined(held)
            held, size = [], 0
        held.append(batch)
        size += batch.nbytes
    if held:
        yield _joined(held)


def _joined(batches: list[pa.RecordBatch]) -> pa.RecordBatch:
    return pa.concat_batches(batches) if len(batches) > 1 else batches[0]


def distinct(column: pa.Array) -> tuple[list[Any], pa.Array]:
    """A column's values in order of appearance, null included, and each row's index among them."""
    encoded = column.dictionary_encode("encode")
    return encoded.dictionary.to_pylist(), encoded.indices
