"""Folds over every vertex of a kind.

The cache's files are read in the order of the log, a row group at a time, and each vertex goes on from where the last
group left it. So nothing is sorted but the tail, and memory holds the results and one shard's latest states.
"""

from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import closing
from copy import deepcopy
from itertools import groupby
from operator import itemgetter
from typing import TYPE_CHECKING, Any, TypeVar

import pyarrow as pa

from chronograph.history.extent import Extent
from chronograph.history.progress import Bar
from chronograph.history.rows import BASE
from chronograph.history.steps import fold_documents, fold_messages
from chronograph.history.timeline import COLUMNS, Ending, Timeline
from chronograph.model.addresses import check_text
from chronograph.model.errors import InvalidValue
from chronograph.wire.arrays import mask, to_numpy

if TYPE_CHECKING:
    from chronograph.history.moment import Moment

T = TypeVar("T")
Stretch = Iterator[tuple[Any, ...]]
"""Consecutive steps of one vertex, each as (vertex, step, error, *columns). The first may be its base."""
Advance = Callable[[Stretch, T, Any], tuple[T, Any]]
"""Folds a stretch. It also takes and gives what the vertex's next stretch needs, which is at first None."""


def fold_events(moment: "Moment", kind: str, f: Callable[[Any, Any, T], T], initial: T) -> dict[str, T]:
    def advance(steps: Stretch, acc: T, before: Ending | None) -> tuple[T, Ending]:
        _, numbers, errors, *columns = zip(*steps, strict=True)
        timeline, based = Timeline.after(before, *columns), numbers[0] == BASE
        return fold_documents(timeline, errors[based:], f, acc, start=1 + based), timeline.ending()

    return _fold(moment, kind, COLUMNS, advance, initial)


def fold_commands(moment: "Moment", kind: str, f: Callable[[Any, T], T], initial: T) -> dict[str, T]:
    def advance(steps: Stretch, acc: T, before: None) -> tuple[T, None]:
        return fold_messages(((error, message) for _, step, error, message in steps if step != BASE), f, acc), None

    return _fold(moment, kind, ["command"], advance, initial)


def _fold(moment: "Moment", kind: str, columns: Sequence[str], advance: Advance[T], initial: T) -> dict[str, T]:
    if b"/" in check_text(kind, "the kind"):
        raise InvalidValue(f"{kind!r} is no kind; to fold one vertex, use the folds of history({kind!r})")
    names = ["vertex", "step", "error", *columns]

    def fold_part(tables: Iterable[pa.Table], folded: dict[str, T], stepped: set[str] | None) -> Iterator[int]:
        carried: dict[str, Any] = {}
        for table in tables:
            rows = zip(*(table[name].to_pylist() for name in names), strict=True)
            for address, steps in groupby(rows, itemgetter(0)):
                acc = folded[address] if address in folded else deepcopy(initial)
                folded[address], carried[address] = advance(steps, acc, carried.get(address))
            if stepped is not None:
                stepped.update(table["vertex"].filter(mask(to_numpy(table["step"]) != BASE)).to_pylist())
            yield len(table)

    def fold(extent: Extent) -> dict[str, T]:
        folded: dict[str, T] = {}
        stepped = set[str]() if extent.horizon else None
        done = sum(extent.horizon.steps) if extent.horizon else 0
        with closing(Bar(f"Folding the steps of {kind!r}", sum(extent.steps))) as bar:
            for part in extent.steps_of_kind(kind, names):
                for count in fold_part(part, folded, stepped):
                    bar.show(done := done + count)
        return {address: folded[address] for address in sorted(folded if stepped is None else stepped)}

    return moment.cache.read(moment.position, fold)
