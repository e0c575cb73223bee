"""Into Arrow and out of it.

`pyarrow.array`, `pyarrow.scalar` and `to_numpy` import pandas if it is installed, which takes longer than most
queries. These do not.
"""

from collections.abc import Iterable, Iterator, Sequence
from itertools import accumulate
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray


def from_numpy(numbers: NDArray[Any]) -> pa.Array:
    return pa.Array.from_buffers(pa.from_numpy_dtype(numbers.dtype), len(numbers), [None, pa.py_buffer(numbers)])


def to_numpy(column: pa.Array | pa.ChunkedArray) -> NDArray[Any]:
    """A column of numbers, times or booleans, without nulls."""
    if pa.types.is_boolean(column.type):
        return to_numpy(column.cast(pa.uint8())).view(np.bool_)
    if pa.types.is_timestamp(column.type):
        return to_numpy(column.cast(pa.int64()))
    if not len(column):
        return np.empty(0, str(column.type))
    return np.from_dlpack(whole(column))


def whole(column: pa.Array | pa.ChunkedArray) -> pa.Array:
    """In one chunk. `combine_chunks` would copy even a column that is."""
    if not isinstance(column, pa.ChunkedArray):
        return column
    return column.chunk(0) if column.num_chunks == 1 else column.combine_chunks()


def mask(flags: NDArray[np.bool_]) -> pa.Array:
    return from_numpy(flags.view(np.uint8)).cast(pa.bool_())


def strings(encoded: Sequence[bytes]) -> pa.Array:
    offsets = np.fromiter(accumulate(map(len, encoded), initial=0), np.int32, len(encoded) + 1)
    buffers = [None, pa.py_buffer(offsets), pa.py_buffer(b"".join(encoded))]
    return pa.Array.from_buffers(pa.string(), len(encoded), buffers)


def contents(column: pa.Array) -> memoryview:
    """The bytes of all the values of a text column, end to end."""
    _, offsets, data = column.buffers()
    bounds = memoryview(offsets).cast("B").cast("i")
    return memoryview(data or b"")[bounds[column.offset] : bounds[column.offset + len(column)]]


def stable_order(*keys: NDArray[np.integer]) -> NDArray[np.int64]:
    """The rows in the order of the first key, then the next, and so on. Equal ones stay in their order.

    Numpy sorts 16-bit numbers by radix, several times faster than wider ones, so the keys are cut into such digits.
    """
    if not len(keys[0]):
        return np.empty(0, np.int64)
    digits = []
    for key in reversed(keys):
        least = key.min()
        above = key - least  # If this wraps around, its digits are still right.
        bits = max(1, (int(key.max()) - int(least)).bit_length())
        digits += [(above >> shift).astype(np.uint16) for shift in range(0, bits, 16)]
    order: NDArray[np.int64] = np.lexsort(digits)
    return order


def gathered(batches: Iterable[pa.RecordBatch], limit: int) -> Iterator[pa.RecordBatch]:
    """Small batches joined, up to so many bytes."""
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
