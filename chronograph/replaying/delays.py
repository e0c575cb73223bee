"""How far ahead one must read to find all that a step sent. History has a message only where it was handled."""

from collections.abc import Mapping, Sequence
from typing import Any, Final

from chronograph.history import views
from chronograph.history.extent import Extent
from chronograph.history.moment import Moment

PROMPT_MICROS: Final = 250_000
"""Most messages are handled within this time, and only the others need to be listed."""

_SENT = f"message.sender is not null and coalesce(message.op, '') not in {views.NOT_SENT}"


def late_messages(until: Moment, since: Sequence[int]) -> list[tuple[int, int]]:
    """For each second that sent a late message: its start, and when its last was handled. Both are microseconds.

    The messages in flight at `since` are listed under 0.
    """
    query = f"""
        select coalesce(epoch_us(cause.recorded_at) // 1000000 * 1000000, 0), epoch_us(max(message.recorded_at))
        from later message left join later cause on cause.vertex = message.sender and cause.version = message.cause
        where {_SENT} and coalesce(epoch_us(message.recorded_at) - epoch_us(cause.recorded_at) >= {PROMPT_MICROS}, true)
        group by all order by 1
    """
    return _ask(until, since, query)


def last_record(until: Moment, since: Sequence[int], commands: Sequence[int], ingress: Mapping[str, int]) -> int:
    """When the last message of the records below these offsets was handled, if after `since`. Else 0."""
    query = """
        select coalesce(epoch_us(max(recorded_at)), 0) from later
        where sender is null and cause < case when input is null then ($commands::bigint[])[source + 1]
            else ($offsets::bigint[])[list_position($inputs::varchar[], input)] end
    """
    params = {"commands": list(commands), "inputs": list(ingress), "offsets": list(ingress.values())}
    last: int = _ask(until, since, query, params)[0][0]
    return last


def ingress_taken(until: Moment, since: Sequence[int]) -> dict[str, int]:
    """For each `topic:partition`, the offset after the last record that has had an effect at `since`."""
    query = f"select input, max(cause) + 1 from {views.STEPS} where input != '' and {views.within(since)} group by all"
    return dict(_ask(until, since, query))


def _ask(until: Moment, since: Sequence[int], query: str, params: Mapping[str, Any] | None = None) -> list[Any]:
    def run(extent: Extent) -> list[Any]:
        cursor = until.database.cursor()
        steps = views.attach_rows(cursor, extent, "steps")
        later = f"with later as not materialized (from {steps} where not ({views.within(since)}))"
        return cursor.sql(f"{later} {query}", params=params).fetchall()

    return until.cache.read(until.position, run)
