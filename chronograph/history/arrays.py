"""Arrow tables of steps and edge events."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from chronograph.wire.arrays import from_numpy, to_numpy


def empty(schema: pa.Schema) -> pa.Table:
    return pa.Table.from_batches([], schema)


def sort_by_vertex(table: pa.Table) -> pa.Table:
    """Stably, so that each vertex's rows stay in the order of its steps."""
    # Vertices repeat, so it is cheaper to sort the distinct ones and then the rows by their rank.
    encoded = table["vertex"].combine_chunks().dictionary_encode()
    ranks = to_numpy(pc.rank(encoded.dictionary))[to_numpy(encoded.indices)]
    order = np.sort(ranks << np.uint64(32) | np.arange(len(table), dtype=np.uint64)).astype(np.uint32)
    indices = from_numpy(order)
    sorted_columns = [column if column.null_count == len(column) else column.take(indices) for column in table.columns]
    return pa.Table.from_arrays(sorted_columns, schema=table.schema)
