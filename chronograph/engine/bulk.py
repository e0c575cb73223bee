"""A bulk command on its way through a shard: at once as columns where that can be done, else row by row.

The shard counts the rows that it has taken of each load, for good. So it skips those that come again, and a batch may
end in the middle of a record.
"""

from collections import defaultdict
from collections.abc import Callable
from functools import cached_property

from chronograph.engine import linking
from chronograph.engine.draft import Draft
from chronograph.engine.store import Store
from chronograph.wire.bulk import RowReader, read_bulk
from chronograph.wire.commands import Unreadable
from chronograph.wire.messages import Row
from chronograph.wire.records import Record


class BulkRun:
    def __init__(self, record: Record, store: Store) -> None:
        self.bulk = bulk = read_bulk(record.value())
        self._offset = record.offset()
        self._store = store
        if self._taken < 0:
            raise Unreadable(
                f"the rows {bulk.first + self._taken:,} to {bulk.first - 1:,} of this load never arrived, "
                "so these wait for them; run the load again"
            )

    @property
    def _taken(self) -> int:
        return self._store.loads.get(self.bulk.load, 0) - self.bulk.first

    @property
    def done(self) -> bool:
        return self._taken >= self.bulk.count

    @cached_property
    def _reader(self) -> RowReader:
        return RowReader(self.bulk, self._offset)

    def _advance(self, rows: int, draft: Draft) -> None:
        draft.loads[self.bulk.load] = self._store.loads[self.bulk.load] = self.bulk.first + self._taken + rows

    def as_columns(self, draft: Draft) -> bool:
        """Take all the steps, if they are untouched and nothing but links."""
        if self._taken or self.bulk.op != "link" or not (links := linking.run(self.bulk, self._offset, self._store)):
            return False
        draft.add_links(links)
        self._advance(self.bulk.count, draft)
        return True

    def as_rows(self, limit: int, run: Callable[[list[Row]], int], draft: Draft) -> tuple[int, dict[int, list[Row]]]:
        """Hand the next rows to `run`, which says how many it handled.

        Returns how many are dealt with, and those among them that belong to other shards.
        """
        store = self._store
        rows = self._reader.rows(self._taken, self._taken + limit)
        shards = [store.place(row[0].encode()) for row in rows]
        own = [index for index, shard in enumerate(shards) if shard == store.shard]
        handled = run([rows[index] for index in own]) if own else 0
        count = own[handled] if handled < len(own) else len(rows)
        boxes: defaultdict[int, list[Row]] = defaultdict(list)
        for shard, row in zip(shards[:count], rows, strict=False):
            if shard != store.shard:
                boxes[shard].append(row)
        self._advance(count, draft)
        return count, boxes
