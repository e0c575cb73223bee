"""The SQL of the fixed views under a selection. `topology` gives the same answers in memory."""

from collections.abc import Sequence

from chronograph.history import views
from chronograph.history.database import literal
from chronograph.history.extent import Extent
from chronograph.history.forgotten import require_answer
from chronograph.history.rows import BASE
from chronograph.history.selection import EVERYTHING, Names, Selection
from chronograph.model.kinds import VIEW_NAMES

_STEP_RANK = f"(epoch_us(time)::hugeint * {1 << 68} + version::hugeint * {1 << 28})"
_RANK = f"({_STEP_RANK} + ordinal)"
"""Orders the events of one vertex by time, and those of one time as they were handled."""


def names(selection: Selection) -> Sequence[str]:
    """The fixed views that make sense under a selection."""
    lacking = ["in_flight"] * (selection != EVERYTHING) + ["events"] * selection.by_time
    return [name for name in VIEW_NAMES if name not in lacking]


def view(name: str, extent: Extent, selection: Selection) -> str:
    require_answer(extent, selection)
    if name == "vertices" and selection.by_time:
        return _ends(_links(extent, selection))
    if name == "vertices":
        return f"from ({views.vertices(extent)}) where {_among('kind', selection.kinds)}"
    if name == "events":
        return f"from ({views.events(extent)}) where {_of_kind('vertex', selection)}"
    if name == "edge_events":
        return f"from ({views.edge_events(extent)}) where {_in_subgraph('source', selection)} and {_in_span(selection)}"
    if selection.by_time:
        return _edges(_links(extent, selection))
    return f"from ({views.edges(extent)}) where {_in_subgraph('source', selection)}"


def _among(value: str, allowed: Names) -> str:
    if allowed is None:
        return "true"
    return f"{value} in ({', '.join(map(literal, sorted(allowed)))})" if allowed else "false"


def _of_kind(address: str, selection: Selection) -> str:
    return _among(f"split_part({address}, '/', 1)", selection.kinds)


def _in_subgraph(source: str, selection: Selection) -> str:
    return f"{_of_kind(source, selection)} and {_of_kind('target', selection)} and {_among('label', selection.labels)}"


def _time(micros: int) -> str:
    return f"make_timestamptz({micros}::bigint)"


def _in_span(selection: Selection) -> str:
    start, end = selection.span
    return f"time >= {_time(start)} and time < {_time(end)}" if selection.by_time else "true"


def _links(extent: Extent, selection: Selection) -> str:
    """The link events that a selection by time keeps. An edge of a base weighs as much as all its links."""
    weight = f"case step when {BASE} then count else 1 end" if extent.horizon else "1"
    links = f"""
        select link.* from (
            select vertex, target, label, time, props, {weight} as weight, {_RANK} as rank from {views.EDGES}
            where count > 0 and {_in_span(selection)} and {_in_subgraph("vertex", selection)}
        ) link
    """
    if selection.alive_at is None:
        return links
    by_then = f"time <= {_time(selection.alive_at)}"
    links += f"""
        anti join (
            select vertex, target, label, max({_RANK}) as rank from {views.EDGES} where count = 0 and {by_then}
            group by all
        ) unlink on (unlink.vertex = link.vertex and unlink.target = link.target and unlink.label = link.label
            and unlink.rank > link.rank)
    """
    if not extent.uses("removed"):
        return links
    removals = f"(select vertex, max({_STEP_RANK}) as rank from {views.STEPS} where removed and {by_then} group by all)"
    return f"""
        {links}
        anti join {removals} removal on removal.vertex = link.vertex and removal.rank > link.rank
        anti join (
            select vertex from {removals} removal
            anti join (
                select vertex, {_STEP_RANK} as rank from {views.STEPS}
                where {by_then} and not removed and error is null and op is distinct from 'unlink'
            ) revival on revival.vertex = removal.vertex and revival.rank > removal.rank
        ) gone on gone.vertex = link.target
    """


def _edges(links: str) -> str:
    return f"""
        select vertex as source, target, label, coalesce(props, '{{}}')::json as props, count, time
        from (
            select vertex, target, label, sum(weight)::bigint as count, max(time) as time, max(rank) as rank
            from ({links}) group by all
        )
        left join (select vertex, {_RANK} as rank, props from {views.EDGES} where props != '{{}}') using (vertex, rank)
    """


def _ends(links: str) -> str:
    return f"""
        select id, {views.kind_and_key("id")}, null::bigint as version, null::varchar as behavior, null::json as state
        from (select distinct unnest([vertex, target]) as id from ({links}))
    """
