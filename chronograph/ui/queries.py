"""What the page and the plot ask of a whole graph, in SQL. Each answer is small, whatever the size of the graph."""

from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING, Any, Final, Literal

from chronograph.history import narrowing
from chronograph.history.database import literal
from chronograph.history.rows import BASE
from chronograph.history.scope import scope_of
from chronograph.history.views import EDGES, STEPS
from chronograph.model import values
from chronograph.wire import patches

if TYPE_CHECKING:
    from chronograph.client.view import View

Clock = Literal["recorded", "event"]
Rank = Literal["strongest", "newest"]

COLUMNS: Final = {"recorded": "recorded_at", "event": "time"}
_RANKS = {"strongest": "-sum(count)::bigint", "newest": "-epoch_us(max(time))"}
_LABELS_MAX = 4
_EVENTS = f"(from {STEPS} where step != {BASE})"


def _listed(texts: Iterable[str]) -> str:
    return f"({', '.join(map(literal, texts))})"


def _with_edges(view: "View", condition: str, query: str) -> list[Any]:
    """Run a query over `chosen`: the view's edges whose `vertex` and `target` meet a condition, without properties.

    DuckDB would scan the history a second time for the properties of `edges`, even if they are not selected.
    """
    moment, selection = scope_of(view).moment, scope_of(view).selection
    edges = moment.cache.read(moment.position, lambda extent: narrowing.view("edges", extent, selection))
    events = f"select * replace ('{{}}' as props) from temp.{EDGES} where {condition}"
    return moment.sql(f"with chosen as (with {EDGES} as not materialized ({events}) {edges}) {query}").fetchall()


def spans(view: "View") -> dict[str, tuple[int, int]]:
    """The first and last microsecond by each clock, or nothing if there is no step."""
    ends = ", ".join(f"epoch_us(min({column})), epoch_us(max({column}))" for column in COLUMNS.values())
    ((count, *times),) = view.sql(f"select count(*), {ends} from {_EVENTS}").fetchall()
    return dict(zip(COLUMNS, zip(times[::2], times[1::2], strict=True), strict=True)) if count else {}


def activity(view: "View", clock: Clock, start: int, end: int, bins: int) -> list[tuple[int, int]]:
    """The steps, and the failed ones among them, in equal stretches from `start` to `end`."""
    time = f"epoch_us({COLUMNS[clock]})"
    rows = view.sql(f"""
        select least({bins - 1}, floor(({time} - ({start})) / {max(1, end - start)} * {bins})::bigint),
            count(*), count(error)
        from {_EVENTS} where {time} between {start} and {end} group by 1
    """).fetchall()
    found = {index: (steps, failed) for index, steps, failed in rows}
    return [found.get(index, (0, 0)) for index in range(bins)]


def search(view: "View", text: str, limit: int) -> list[tuple[str, int]]:
    """The vertices that ever had the text in their address, with their steps: exact matches, then the busiest."""
    wanted = f"lower({literal(text)})"
    targets = f"union all select target, 0 from {EDGES}" if text else ""
    return view.sql(f"""
        select id, max(version) as steps from (select vertex as id, version from {STEPS} {targets})
        where {f"contains(lower(id), {wanted})" if text else "true"} group by id
        order by id = {literal(text)} desc, ends_with('/' || lower(id), '/' || {wanted}) desc, steps desc, id
        limit {limit}
    """).fetchall()


def best_connected(view: "View") -> str | None:
    rows = view.sql("""
        select id from (select unnest([source, target]) as id from edges) group by id order by count(*) desc, id limit 1
    """).fetchall()
    rows = rows or view.sql("select id from vertices order by id limit 1").fetchall()
    return rows[0][0] if rows else None


def neighbours(view: "View", roots: Sequence[str], limit: int, rank: Rank) -> dict[str, tuple[int, list[str]]]:
    """For each root that has any: how many neighbours it has in either direction, and the first of them.

    Of equals the older goes first, so that the choice holds still as time moves on.
    """
    among = _listed(roots)
    query = f"""
        select root, count(*), min_by(other, (rank, since, other), {limit}) from (
            select root, other, {_RANKS[rank]} as rank, min(time) as since from (
                select source as root, target as other, count, time from chosen where source in {among}
                union all select target, source, count, time from chosen where target in {among}
            ) where root != other group by root, other
        ) group by root
    """
    rows = _with_edges(view, f"vertex in {among} or target in {among}", query)
    return {root: (count, first) for root, count, first in rows}


def edges_among(view: "View", ids: Sequence[str], roots: Sequence[str], limit: int) -> list[Any]:
    """Rows of source, target, links, labels and the number of such pairs in all. Those at a root come first."""
    query = f"""
        select source, target, sum(count)::bigint as links, min(label, {_LABELS_MAX}), count(*) over ()
        from chosen group by source, target
        order by source in {_listed(roots)} or target in {_listed(roots)} desc, links desc, source, target limit {limit}
    """
    return _with_edges(view, f"vertex in {_listed(ids)} and target in {_listed(ids)}", query)


def edges_of(view: "View", address: str, text: str, skip: int, limit: int) -> list[Any]:
    """Rows of the other end, whether the edge leaves, label, properties, count, time and the number of such edges."""
    own, wanted = literal(address), f"lower({literal(text)})"
    return view.sql(f"""
        select *, count(*) over () from (
            select case when source = {own} then target else source end as other, source = {own} as leaves, label,
                left(props, 200), count, epoch_us(time) as time
            from edges where source = {own} or target = {own}
        )
        where contains(lower(other), {wanted}) or contains(lower(label), {wanted})
        order by count desc, time desc, other, leaves, label limit {limit} offset {skip}
    """).fetchall()


def states(view: "View", ids: Sequence[str], until: int | None) -> dict[str, dict[str, Any]]:
    """The states of those that are alive. Tables are left out, since they may be huge.

    With `until`, each is the state after the vertex's step that has the latest event time up to then.
    """
    last = "max(version)"
    if until is not None:
        last = f"arg_max(version, (time, version)) filter (epoch_us(time) <= {until})"
    rows = view.sql(f"""
        with own as materialized (
            select vertex, version, time, copied or removed as anchors, state, patch
            from {STEPS} where vertex in {_listed(ids)}
        ), ends as (
            select vertex, last, max(version) as anchor
            from own join (select vertex, {last} as last from own group by vertex) using (vertex)
            where anchors and version <= last group by all
        )
        select vertex, any_value(state), list(patch order by version) filter (version > anchor and patch is not null)
        from own join ends using (vertex) where version between anchor and last group by vertex
    """).fetchall()
    return {
        vertex: values.decode(patches.fold(copy.encode(), [one.encode() for one in later]) if later else copy.encode())
        for vertex, copy, later in rows
        if copy is not None
    }
