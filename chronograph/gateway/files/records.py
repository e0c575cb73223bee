"""From checked rows to bulk commands."""

from collections.abc import Iterator
from itertools import repeat
from typing import Literal, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from chronograph.gateway.files.arrays import flat, text
from chronograph.gateway.files.options import Options
from chronograph.model.limits import MIB
from chronograph.wire.arrays import mask, strings, to_numpy
from chronograph.wire.avro import FORMAT
from chronograph.wire.bulk import ROWS_MAX, WEIGHT_MAX, Bulk, Coded, Numbers, pack_numbers
from chronograph.wire.records import partitioner

_RECORD_BYTES = 2 * MIB
_STEPPED_ROWS = 2048
"""Rows that run one at a time come in small records, so that a shard's lag shows its progress."""


class _Column(NamedTuple):
    values: pa.Array
    codes: NDArray[np.integer]

    @classmethod
    def of(cls, column: pa.ChunkedArray, prefix: str = "") -> "_Column":
        encoded = flat(column).dictionary_encode()
        values = pc.binary_join_element_wise(text(prefix), encoded.dictionary, text(""))
        return cls(values, to_numpy(encoded.indices))

    def take(self, rows: Numbers) -> Coded:
        codes = self.codes[rows]
        used = np.zeros(len(self.values), np.bool_)
        used[codes] = True
        return Coded.of(self.values.filter(mask(used)), (np.cumsum(used, dtype=np.int32) - 1)[codes])


class Packer:
    """Numbers each partition's rows from 0, so that the same load always gives a row the same number."""

    def __init__(self, options: Options, load: str, partitions: int, now: int) -> None:
        self._options, self._load, self._now = options, load, now
        self._op: Literal["link", "put"] | None = "link" if options.key is None else None if options.message else "put"
        self._packed = [0] * partitions

    def records(self, table: pa.Table) -> Iterator[tuple[int, bytes, bytes]]:
        """Each one's partition, key and value. The key is its first vertex."""
        options, names, partitions = self._options, table.column_names, len(self._packed)
        vertex = _Column.of(table["vertex"], f"{options.kind}/")
        target = _Column.of(table["target"], f"{options.target_kind}/") if "target" in names else None
        no_body = _Column(strings([b""]), np.zeros(len(table), np.int8))
        body = _Column.of(table["body"]) if "body" in names else no_body
        times = to_numpy(table["time"]) if "time" in names else np.full(len(table), self._now)
        homes = np.fromiter(
            map(partitioner(), vertex.values.view(pa.binary()).to_pylist(), repeat(partitions)), np.int16
        )
        shards = homes[vertex.codes]
        shares = np.split(np.argsort(shards, kind="stable"), np.cumsum(np.bincount(shards))[:-1])
        for shard, share in enumerate(shares):
            limit = ROWS_MAX if self._op == "link" else _STEPPED_ROWS
            waiting = np.array_split(share, -(-len(share) // limit))[::-1] if len(share) else []
            while waiting:
                rows = waiting.pop()
                columns = vertex.take(rows), pack_numbers(times[rows]), body.take(rows), target and target.take(rows)
                bulk = Bulk(FORMAT, self._load, self._packed[shard], len(rows), self._op, *columns, options.label)
                value = bulk.encode()
                if len(rows) > 1 and (len(value) > _RECORD_BYTES or bulk.outweighs(WEIGHT_MAX)):
                    waiting += np.array_split(rows, 2)[::-1]
                    continue
                self._packed[shard] += len(rows)
                yield shard, bulk.vertex.array[0].as_py().encode(), value
