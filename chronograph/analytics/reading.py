"""A scope's vertices, each with its edges, as one stream in order of address.

DuckDB sorts the edges, on disk if it has to. It runs out of memory sorting rows as wide as states can be, so those wait
in a spool and only their addresses are sorted. Both orders agree: that of UTF-8 bytes is that of code points.
"""

from collections.abc import Iterator
from contextlib import closing
from itertools import groupby, starmap
from operator import itemgetter
from typing import Any

from chronograph.analytics.frozen import NO_EDGES, Row, States
from chronograph.analytics.spool import Spool
from chronograph.history.progress import Bar
from chronograph.history.scope import Scope
from chronograph.history.views import STEPS

_BATCH_ROWS = 2048

_VERTICES = "select id, behavior::varchar, encode(state::varchar) from vertices"
_EDGES = """
    select source, encode(concat(
        '{"target":', to_json(target), ',"label":', to_json(label), ',"props":', props, ',"count":', count,
        ',"time":"', make_timestamp(epoch_us(time)), 'Z"}'
    ))
    from edges order by source, target, label
"""
_TABLES = f"select distinct event.table from (select unnest(tables) as event from {STEPS} where tables is not null)"


def read_rows(scope: Scope, label: str | None) -> Iterator[Row]:
    """`label` names the progress bar, if there is to be one."""
    vertices = Spool(starmap(Row, _stream(scope, _VERTICES)))
    groups = groupby(_stream(scope, _EDGES), itemgetter(0))
    source, own = next(groups, (None, iter(())))
    with closing(Bar(label or "", len(vertices))) as bar:
        for done, address in enumerate(sorted(vertices)):
            if label and not done % _BATCH_ROWS:
                bar.show(done)
            row = vertices[address]
            if address == source:
                edges = [edge for _, edge in own]
                row.degree, row.edges = len(edges), b"[%b]" % b",".join(edges)
                source, own = next(groups, (None, iter(())))
            else:
                row.edges = NO_EDGES
            yield row


def _stream(scope: Scope, query: str) -> Iterator[tuple[Any, ...]]:
    with closing(scope.sql(query).to_arrow_reader(_BATCH_ROWS)) as batches:
        for batch in batches:
            yield from zip(*(column.to_pylist() for column in batch.columns), strict=True)


def read_states(scope: Scope) -> States:
    definition = scope.moment.definition
    behaviors = definition.behaviors if definition is not None else {}
    types = {name: behavior.state_type for name, behavior in behaviors.items() if behavior.typed}
    if not types or scope.selection.by_time:
        return States()
    return States(types, frozenset(name for (name,) in scope.moment.sql(_TABLES).fetchall()))
