"""Folds over every vertex of a kind.

The cache's files are read in the order of the log, a row group at a time, and each vertex goes on from where the last
group left it. So nothing is sorted but the tail, and memory holds the results and one shard's latest states.
"""

from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import closing
from copy import deepcopy
from itertools import compress, groupby
from operator import itemgetter
from typing import TYPE_CHECKING, Any, TypeVar

import numpy as np
import pyarrow as pa

from chronograph.history.extent import Extent
from chronograph.history.progress import Bar
from chronograph.history.rows import BASE
from chronograph.history.steps import fold_documents, fold_messages
from chronograph.history.timeline import COLUMNS, Ending, Timeline
from chronograph.model.addresses import check_text
from chronograph.model.errors import InvalidValue
from chronograph.wire.arrays import to_numpy

if TYPE_CHECKING:
    from chronograph.history.moment import Moment

T = TypeVar("T")
Stretch = Iterator[tuple[Any, ...]]
"""Consecutive steps of one vertex, each as (vertex, error, *columns)."""
Advance = Callable[[Stretch, T, Any], tuple[T, Any]]
"""Folds a stretch. It also takes and gives what the vertex's next stretch needs, which is at first None."""


def fold_events(moment: "Moment", kind: str, f: Callable[[Any, Any, T], T], initial: T) -> dict[str, T]:
    def advance(steps: Stretch, acc: T, before: Ending | None) -> tuple[T, Ending]:
        _, errors, *columns = zip(*steps, strict=True)
        timeline = Timeline.after(before, *columns)
        return fold_documents(timeline, errors, f, acc, start=1), timeline.ending()

    return _fold(moment, kind, COLUMNS, advance, initial)


def fold_commands(moment: "Moment", kind: str, f: Callable[[Any, T], T], initial: T) -> dict[str, T]:
    def advance(steps: Stretch, acc: T, before: None) -> tuple[T, None]:
        return fold_messages(map(itemgetter(1, 2), steps), f, acc), None

    return _fold(moment, kind, ["command"], advance, initial)


def _fold(moment: "Moment", kind: str, columns: Sequence[str], advance: Advance[T], initial: T) -> dict[str, T]:
    if b"/" in check_text(kind, "the kind"):
        raise InvalidValue(f"{kind!r} is no kind; to fold one vertex, use the folds of history({kind!r})")
    names = ["vertex", "error", *columns]

    def fold_part(tables: Iterable[pa.Table], folded: dict[str, T], stepped: set[str] | None) -> Iterator[int]:
        carried: dict[str, Any] = {}
        for table in tables:
            vertices, errors, *rest = (table[name].to_pylist() for name in names)
            if stepped is not None:
                based = to_numpy(table["step"]) == BASE
                stepped.update(compress(vertices, ~based))
                for row in np.flatnonzero(based).tolist():
                    errors[row] = ""  # A base sets the state, and is passed over like a step that failed.
            rows = zip(vertices, errors, *rest, strict=True)
            for address, steps in groupby(rows, itemgetter(0)):
                acc = folded[address] if address in folded else deepcopy(initial)
                folded[address], carried[address] = advance(steps, acc, carried.get(address))
            yield len(table)

    def fold(extent: Extent) -> dict[str, T]:
        folded: dict[str, T] = {}
        stepped = set[str]() if extent.horizon else None
        done = sum(extent.horizon.steps) if extent.horizon else 0
        with closing(Bar(f"Folding the steps of {kind!r}", sum(extent.steps))) as bar:
            for part in extent.steps_of_kind(kind, [*names, "step"]):
                for count in fold_part(part, folded, stepped):
                    bar.show(done := done + count)
        return {address: folded[address] for address in sorted(folded if stepped is None else stepped)}

    return moment.cache.read(moment.position, fold)
