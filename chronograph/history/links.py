"""A snapshot's link events as integers, arranged so that any view of it is a slice and a few masks."""

from typing import Any, Final, NamedTuple

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

Codes = NDArray[np.int32]
Longs = NDArray[np.int64]
Flags = NDArray[np.bool_]

NEVER: Final = np.iinfo(np.int64).max


class Links(NamedTuple):
    ids: pa.Array
    """Every vertex that lived or that an edge event names, sorted. A vertex's code is its place here."""
    listed: Flags
    """Whether each is a row of the snapshot's `vertices`."""
    labels: pa.Array
    """Sorted, and coded likewise."""

    source: Codes
    target: Codes
    label: Codes
    """Every edge that an event names, sorted by these three. An edge's code is its place here."""
    tally: Longs
    """Each edge's `count` in the snapshot, or 0 if it is not there."""

    time: Longs
    edge: Codes
    """Every link event, sorted by these two."""

    undone_edge: Codes
    undone_time: Longs
    undone_at: Longs
    """The link events that, by event time, an unlink or a removal of the source follows; and when the first does."""

    gone_vertex: Codes
    gone_from: Longs
    gone_until: Longs
    """Each removal, and the time of the step that next brought the vertex to life, or `NEVER`."""

    def frozen(self) -> "Links":
        """Every view of the snapshot hands out these arrays, so nobody may write to them."""
        column: Any
        for column in self:
            if isinstance(column, np.ndarray):
                column.flags.writeable = False
        return self
