"""The SQL of the fixed views, over the two tables of `rows`.

To answer for histories larger than memory, "the last text" is always found in two moves: group to a number, then join
back. `arg_max` would be one move, but it skips nulls and cannot spill text.
"""

from collections.abc import Sequence
from typing import Final

from chronograph.history.database import Cursor, attach, literal
from chronograph.history.extent import Extent, TableName
from chronograph.history.rows import BASE
from chronograph.model.limits import MIB
from chronograph.wire.steps import SMALL_STATE_BYTES, UNSENT_OPS

STEPS: Final = '"log/steps"'
EDGES: Final = '"log/edges"'
"""No kind has a slash in its name, so no kind's view collides with these."""


NOT_SENT: Final = str(UNSENT_OPS)
"""The ops of steps that name a sender, though no message was ever in flight for them."""


def within(steps: Sequence[int]) -> str:
    """The condition that a row is among the first so many steps of its shard."""
    return f"step < coalesce({list(steps)}[shard + 1], 0)"


def attach_rows(cursor: Cursor, extent: Extent, table: TableName, name: str | None = None) -> str:
    """Make the view `STEPS` or `EDGES`, or the same under another name."""
    condition = within(extent.steps) if any(share.overshoots for share in extent.shares) else "true"
    return attach(cursor, name or f"log/{table}", extent.files(table), extent.tail(table), condition)


_SORTED_BYTES = 4 * MIB
"""Up to so many bytes of large states go through a sort, which saves a second scan."""

_PREVIOUS = """nullif(
    lag(case when removed then '' else state end ignore nulls) over (partition by vertex order by version), ''
)"""

_SLIM_STEPS = f"""(
    select patch is not null as patched, strlen(state) > {SMALL_STATE_BYTES} as large, * replace (
        case when not patched then command end as command, case when large then '{{}}' else state end as state
    )
    from {STEPS}
)"""
"""Of a large state, a later step needs to know only that there was one."""

_EDGE_EVENTS = f"""
    select vertex as source, target, label, case count when 0 then 'unlink' else 'link' end as op,
        props::json as props, time, recorded_at
    from {EDGES}
"""


def events(extent: Extent) -> str:
    """A base is no event, though the next step's patch starts from it.

    Finding each step's previous state is a sort, which wide rows do not fit. Those with a logged patch go around it.
    """
    if extent.large_bytes < _SORTED_BYTES:
        return _events(f"{STEPS} qualify step != {BASE}" if extent.horizon else STEPS, _PREVIOUS, "state", "patch")
    unpatched = f"{_SLIM_STEPS} qualify not patched and step != {BASE}"
    return f"""
        {_events(unpatched, _PREVIOUS, "case when not large then state end", "null")}
        union all
        {_events(f"{STEPS} where patch is not null", "null", "null", "patch")}
    """


def _events(steps: str, previous: str, state: str, patch: str) -> str:
    return f"""
        select vertex, version, recorded_at, time, sender,
            case when sender is not null then cause end as sender_version, command::json as command,
            chronograph_patch({previous}, {state}, removed, {patch}, tables)::json as patch, error
        from {steps}
    """


def edge_events(extent: Extent) -> str:
    return f"{_EDGE_EVENTS} where step != {BASE}" if extent.horizon else _EDGE_EVENTS


_REMOVALS = f"select vertex, max(version) as version from {STEPS} where removed group by vertex"

_GONE = f"""
    select vertex from ({_REMOVALS}) removal
    anti join (from {STEPS} where copied) copy on copy.vertex = removal.vertex and copy.version > removal.version
"""

_ORDER = "(version::hugeint << 32) + ordinal"
"""Orders the events of one vertex."""

_NOT_SINCE_REMOVED = f"""
    anti join ({_REMOVALS}) removal on removal.vertex = event.vertex and removal.version >= event.version
"""


def _links(extent: Extent) -> str:
    """The edges whose last event is a link, less those that a removal of either end took away."""
    removals = f"{_NOT_SINCE_REMOVED} anti join ({_GONE}) gone on gone.vertex = event.target"
    return f"""
        select event.* from (
            select vertex, target, label, max(version) as version, max(place) as place,
                arg_max(count, place) as count, arg_max(latest, place) as time
            from (select *, {_ORDER} as place from {EDGES}) group by all
        ) event
        {removals if extent.uses("removed") else ""}
        where count > 0
    """


def edges(extent: Extent) -> str:
    return f"""
        select vertex as source, target, label, coalesce(props, '{{}}')::json as props, count, time
        from ({_links(extent)})
        left join (select vertex, {_ORDER} as place, props from {EDGES} where props != '{{}}') using (vertex, place)
    """


def kind_and_key(address: str) -> str:
    return f"split_part({address}, '/', 1) as kind, substr({address}, instr({address}, '/') + 1) as key"


def living(extent: Extent, kind: str | None = None) -> str:
    """The living vertices, or those of one kind: (id, kind, key, version, behavior, state)."""
    steps = STEPS
    if kind is not None:  # As a range, which skips row groups. "0" is the character after the slash.
        steps = f"(from {STEPS} where vertex >= {literal(kind + '/')} and vertex < {literal(kind + '0')})"
    heads = f"""(
        select vertex, max(version) as version,
            max(case when copied then version end) as copied_at,
            max(case when removed then version else 0 end) as removed_at,
            max(case when behavior is not null then version end) as became_at
        from {steps} group by vertex having copied_at > removed_at
    )"""
    state, joins = "copy.state", ""
    if extent.uses("patch"):
        state = f"case when patches is null then {state} else chronograph_fold({state}, patches) end"
        joins += f"left join ({_patches(steps, heads)}) patched on patched.vertex = head.vertex "
    if extent.uses("tables"):
        state = (
            f"coalesce(left(nullif({state}, '{{}}'), -1) || coalesce(',' || fields, ''), '{{' || fields, '{{') || '}}'"
        )
        joins += f"left join ({_tables(steps)}) tabled on tabled.vertex = head.vertex "
    return f"""
        select head.vertex as id, {kind_and_key("head.vertex")}, head.version,
            coalesce(became.behavior, split_part(head.vertex, '/', 1)) as behavior, ({state})::json as state
        from {heads} head
        join {steps} copy on copy.vertex = head.vertex and copy.version = copied_at
        left join (from {steps} where behavior is not null) became
            on became.vertex = head.vertex and became.version = case when became_at > removed_at then became_at end
        {joins}
    """


def _patches(steps: str, heads: str) -> str:
    """Each vertex's patches since its last copy. They are few: a copy is logged once they outweigh it."""
    return f"""
        select vertex, list(patch order by step.version) as patches
        from {steps} step join {heads} head using (vertex)
        where patch is not null and step.version > copied_at
        group by vertex
    """


def _tables(steps: str) -> str:
    """Each vertex's tables, as the fields of a JSON object. An event with no key makes its table, or empties it."""
    events = f"""(
        select vertex, version, {_ORDER} as place, event.op, event.table as name, event.key, event.value
        from (
            select vertex, version, unnest(tables) as event, generate_subscripts(tables, 1) as ordinal
            from {steps} where tables is not null
        )
    )"""
    return f"""
        with latest as (
            select vertex, name, key, max(place) as place, max(case op when 'add' then place end) as added
            from {events} event {_NOT_SINCE_REMOVED}
            group by all
        ), tables as (
            select entry.vertex, entry.name, made.place,
                string_agg(to_json(entry.key) || ':' || value, ',' order by entry.added) as entries
            from latest entry
            join latest made on made.vertex = entry.vertex and made.name = entry.name and made.key is null
            join {events} event on event.vertex = entry.vertex and event.place = entry.place
            where entry.place >= made.place and op != 'remove'
            group by all
        )
        select vertex, string_agg(to_json(name) || ':{{' || coalesce(entries, '') || '}}', ',' order by place) as fields
        from tables group by vertex
    """


def vertices(extent: Extent) -> str:
    """The living, and the targets of live edges that never lived."""
    return f"""
        {living(extent)}
        union all
        select target, {kind_and_key("target")}, 0, null, null
        from (select distinct target from ({_links(extent)}))
        anti join (from {STEPS} where copied) on vertex = target
    """
