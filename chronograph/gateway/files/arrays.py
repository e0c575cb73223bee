"""Arrow helpers that the readers share."""

from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from chronograph.wire.arrays import strings, to_numpy, whole


def text(value: str) -> pa.Scalar:
    return strings([value.encode()])[0]


def first_true(flags: pa.Array) -> int | None:
    return int(to_numpy(pc.indices_nonzero(flags))[0]) if flags.true_count else None


def flat(column: pa.Array | pa.ChunkedArray) -> pa.Array:
    """In one chunk, without a dictionary, and with any sort of text as plain text."""
    column = whole(column)
    if pa.types.is_dictionary(column.type):
        column = flat(column.dictionary).take(column.indices)
    return column.cast(pa.string()) if column.type in (pa.large_string(), pa.string_view()) else column


def distinct(column: pa.Array) -> tuple[list[Any], pa.Array]:
    """A column's values in order of appearance, null included, and each row's index among them."""
    encoded = column.dictionary_encode("encode")
    return encoded.dictionary.to_pylist(), encoded.indices
