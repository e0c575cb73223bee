"""A snapshot's link events as integers, arranged so that any view of it is a slice and a few masks."""

from typing import Any, Final, NamedTuple

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from chronograph.wire.arrays import from_numpy, to_numpy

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

    based_edge: Codes
    based_more: Longs
    based_until: Longs
    """A base's edge is one event above. These stand for so many more, until they are undone or `NEVER`."""

    gone_vertex: Codes
    gone_from: Longs
    gone_until: Longs
    """Each removal, and the time of the step that next brought the vertex to life, or `NEVER`."""

    def encode(self) -> pa.Buffer:
        """As an Arrow stream of one row, with a list for each field."""
        lists = [
            pa.LargeListArray.from_arrays(
                from_numpy(np.array([0, len(field)])), from_numpy(field) if isinstance(field, np.ndarray) else field
            )
            for field in self._replace(listed=self.listed.view(np.uint8))
        ]
        row, sink = pa.record_batch(lists, list(self._fields)), pa.BufferOutputStream()
        with pa.ipc.new_stream(sink, row.schema) as writer:
            writer.write_batch(row)
        return sink.getvalue()

    @classmethod
    def decode(cls, data: bytes | pa.Buffer) -> "Links":
        """Without a copy, and read-only: every view of the snapshot hands out these same arrays."""
        fields = [column.values for column in pa.ipc.open_stream(data).read_next_batch().columns]
        links = cls._make(field if pa.types.is_string(field.type) else _read_only(field) for field in fields)
        return links._replace(listed=links.listed.view(np.bool_))


def _read_only(field: pa.Array) -> NDArray[Any]:
    numbers = to_numpy(field)
    numbers.flags.writeable = False
    return numbers
