"""A hash of each value of a text column, without a Python object for any."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from chronograph.wire.arrays import contents, to_numpy

_MULTIPLIER = np.uint64(0x9E3779B97F4A7C15)
_MASKS = np.array([(1 << 8 * size) - 1 for size in range(9)], np.uint64)


def hashes(column: pa.Array) -> NDArray[np.int64]:
    """32 bits each. They order a load's rows, so a load that is run again relies on their never changing."""
    left = to_numpy(pc.binary_length(column)).astype(np.int64)
    data = b"".join([contents(column), bytes(8)])
    words: NDArray[np.uint64] = np.ndarray(len(data) - 7, "<u8", data, strides=(1,))
    places, rows = np.cumsum(left) - left, np.arange(len(left))
    mixed, found = left.astype(np.uint64), np.empty(len(left), np.uint64)
    while len(rows):
        mixed = (mixed ^ words[places] & _MASKS[np.minimum(left, 8)]) * _MULTIPLIER
        mixed ^= mixed >> np.uint64(32)
        if not (longer := left > 8).all():
            found[rows] = mixed
            mixed, places, rows, left = mixed[longer], places[longer], rows[longer], left[longer]
        places, left = places + 8, left - 8
    return (found * _MULTIPLIER >> np.uint64(32)).astype(np.int64)
