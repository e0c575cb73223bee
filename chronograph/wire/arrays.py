"""Into Arrow and out of it.

`pyarrow.array`, `pyarrow.scalar` and `to_numpy` import pandas if it is installed, which takes longer than most
queries. These do not.
"""

from collections.abc import Sequence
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
    return np.from_dlpack(column.combine_chunks() if isinstance(column, pa.ChunkedArray) else column)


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
