"""Arrow tables of steps and edge events."""

import pyarrow as pa
import pyarrow.compute as pc

from chronograph.wire.arrays import from_numpy, stable_order, to_numpy


def empty(schema: pa.Schema) -> pa.Table:
    return pa.Table.from_batches([], schema)


def sort_by_vertex(table: pa.Table) -> pa.Table:
    """Stably, so that each vertex's rows stay in the order of its steps."""
    # Vertices repeat, so it is cheaper to sort the distinct ones and then the rows by their rank.
    encoded = table["vertex"].combine_chunks().dictionary_encode()
    ranks = to_numpy(pc.rank(encoded.dictionary))[to_numpy(encoded.indices)]
    indices = from_numpy(stable_order(ranks))
    sorted_columns = [column if column.null_count == len(column) else column.take(indices) for column in table.columns]
    return pa.Table.from_arrays(sorted_columns, schema=table.schema)
