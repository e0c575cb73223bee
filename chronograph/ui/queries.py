"""What the page and the plot ask of a whole graph, in SQL. Each answer is small, whatever the size of the graph."""

from typing import TYPE_CHECKING, Any, Final, Literal

from chronograph.history.database import literal
from chronograph.history.rows import BASE
from chronograph.history.views import EDGES, STEPS

if TYPE_CHECKING:
    from chronograph.client.view import View

Clock = Literal["recorded", "event"]

COLUMNS: Final = {"recorded": "recorded_at", "event": "time"}
_EVENTS = f"(from {STEPS} where step != {BASE})"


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
