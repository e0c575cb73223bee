"""An extent: the rows of one snapshot, as the files and tails that hold them at one moment.

It never changes and needs no lock. Whatever reads a file may raise `Damaged`, so use one only through `Cache.read`.
"""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from typing import Literal, NamedTuple

import pyarrow as pa
import pyarrow.compute as pc

from chronograph.history.arrays import sort_by_vertex
from chronograph.history.files import HeldFile
from chronograph.history.rows import STEPS, Rows, Summary
from chronograph.history.segment import Segment
from chronograph.wire.arrays import mask, strings, to_numpy
from chronograph.wire.records import partition_of

TableName = Literal["steps", "edges"]


class Share(NamedTuple):
    """One shard's part. The tail is cut to size; the last segment may hold later steps too."""

    steps: int
    segments: Sequence[Segment]
    tail: Rows

    @property
    def overshoots(self) -> bool:
        return bool(self.segments) and self.segments[-1].manifest.last.steps > self.steps

    @property
    def summaries(self) -> list[Summary]:
        return [*(segment.manifest.summary for segment in self.segments), self.tail.summary]


class Extent:
    def __init__(self, shares: Sequence[Share]) -> None:
        self.shares = shares
        self.steps = [share.steps for share in shares]

    @property
    def kinds(self) -> set[str]:
        """Those that have had a living vertex."""
        return {
            kind
            for share in self.shares
            for summary in share.summaries
            for kind, step in summary.kinds.items()
            if step < share.steps
        }

    def uses(self, column: Literal["patch", "tables", "removed"]) -> bool:
        """False if no step has a value there."""
        return any(column in summary.used for share in self.shares for summary in share.summaries)

    def files(self, table: TableName) -> list[HeldFile]:
        return [segment.files[table] for share in self.shares for segment in share.segments if table in segment.files]

    def tail(self, table: TableName) -> pa.Table:
        return pa.concat_tables(getattr(share.tail, table) for share in self.shares)

    def scan(self, table: TableName, columns: Sequence[str]) -> Iterator[pa.Table]:
        """Some columns of every row, a segment at a time. Each vertex's rows come in the order of its steps."""
        for share in self.shares:
            for segment in share.segments:
                if table in segment.files and segment.manifest.last.steps <= share.steps:
                    yield segment.files[table].read(columns=columns)
                elif table in segment.files:
                    rows = segment.files[table].read(columns=[*columns, "step"])
                    yield rows.select(columns).filter(mask(to_numpy(rows["step"]) < share.steps))
            yield getattr(share.tail, table).select(columns)

    def steps_of(self, addresses: Iterable[str], columns: Sequence[str] = STEPS.names) -> Iterator[pa.Table]:
        """These vertices' steps, by vertex and version, in one table for each shard that they live on.

        `columns` must have `step` and `vertex`.
        """
        by_shard = defaultdict(list)
        for address in sorted(set(addresses)):
            by_shard[partition_of(address.encode(), len(self.shares))].append(address)
        for shard, wanted in by_shard.items():
            share = self.shares[shard]
            candidates = (table for segment in share.segments for table in segment.steps_near(wanted, columns))
            keys = strings([address.encode() for address in wanted])
            tail = _select(share.tail.steps.select(columns), keys)
            found = pa.concat_tables([*(_select(table, keys).cast(tail.schema) for table in candidates), tail])
            if share.overshoots:
                found = found.filter(mask(to_numpy(found["step"]) < share.steps))
            yield sort_by_vertex(found) if len(wanted) > 1 else found


def _select(steps: pa.Table, addresses: pa.Array) -> pa.Table:
    return steps.filter(pc.is_in(steps["vertex"], value_set=addresses))
