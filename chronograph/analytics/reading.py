"""A scope's vertices, each with its edges, as one stream in order of address.

DuckDB sorts both, on disk if it has to, and they are merged here. Gathering each vertex's edges in SQL would hold them
all in memory.
"""

from collections.abc import Iterator
from contextlib import closing
from itertools import groupby
from operator import itemgetter
from typing import Any

from chronograph.analytics.frozen import Row, States
from chronograph.history.progress import Bar
from chronograph.history.scope import Scope
from chronograph.history.views import STEPS

_BATCH_ROWS = 8192

_VERTICES = "select id, behavior::varchar, encode(state::varchar), count(*) over () from vertices order by id"
_EDGES = """
    select source, encode(concat(
        '{"target":', to_json(target), ',"label":', to_json(label), ',"props":', props, ',"count":', count,
        ',"time":"', make_timestamp(epoch_us(time)), 'Z"}'
    ))
    from edges order by source, target, label
"""
_TABLES = f"select distinct event.table from (select unnest(tables) as event from {STEPS} where tables is not null)"


def scope_of(view: object, taker: str) -> Scope:
    scope = getattr(view, "_scope", None)
    if not isinstance(scope, Scope):
        raise TypeError(f"{taker} takes a snapshot or a view, such as g.snapshot(), not a {type(view).__name__}")
    return scope


def read_rows(scope: Scope, label: str | None) -> Iterator[Row]:
    """`label` names the progress bar, if there is to be one."""
    groups = groupby(_stream(scope, _EDGES), itemgetter(0))
    source, own = next(groups, (None, iter(())))
    for address, behavior, state, _ in _stream(scope, _VERTICES, label):
        if address == source:
            edges = [edge for _, edge in own]
            yield Row(address, behavior, state, len(edges), b"[%b]" % b",".join(edges))
            source, own = next(groups, (None, iter(())))
        else:
            yield Row(address, behavior, state)


def _stream(scope: Scope, query: str, label: str | None = None) -> Iterator[tuple[Any, ...]]:
    """With a label, the last column must hold the number of rows."""
    bar, done = None, 0
    with closing(scope.sql(query).to_arrow_reader(_BATCH_ROWS)) as batches:
        try:
            for batch in batches:
                if label is not None and len(batch):
                    bar = bar or Bar(label, batch.columns[-1][0].as_py())
                    bar.show(done)
                    done += len(batch)
                yield from zip(*(column.to_pylist() for column in batch.columns), strict=True)
        finally:
            if bar is not None:
                bar.close()


def read_states(scope: Scope) -> States:
    definition = scope.moment.definition
    behaviors = definition.behaviors if definition is not None else {}
    types = {name: behavior.state_type for name, behavior in behaviors.items() if behavior.typed}
    if not types or scope.selection.by_time:
        return States()
    return States(types, frozenset(name for (name,) in scope.moment.sql(_TABLES).fetchall()))
