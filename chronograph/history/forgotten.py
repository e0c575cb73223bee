"""Which views by event time can be answered once a base stands for the earliest link events.

A base has each edge's count, latest time and properties. That serves a view which keeps all of the forgotten links, if
order made no difference to them, and a view which keeps none. Any other is refused.
"""

import numpy as np

from chronograph.history.extent import Extent
from chronograph.history.rows import BASE
from chronograph.history.selection import Selection
from chronograph.log.horizon import Forgotten
from chronograph.model.times import to_datetime
from chronograph.wire.arrays import to_numpy


def require_answer(extent: Extent, selection: Selection) -> None:
    if extent.horizon is None or not selection.by_time or (linked := _linked(extent)) is None:
        return
    forgotten, (start, end) = extent.horizon.forgotten, selection.span
    if start > linked and selection.alive_at is None:
        return
    keeps_all = (
        selection.start is None and end > linked and (selection.alive_at is not None or forgotten.undone is None)
    )
    if not ((start > linked or keeps_all) and forgotten.orderly and _follows(extent, forgotten, linked)):
        require_links(extent, None, "this view by event time")


def require_links(extent: Extent, start: int | None, what: str) -> None:
    """Raise unless every link event from that event time on is there."""
    if extent.horizon is not None and (linked := _linked(extent)) is not None and (start is None or start <= linked):
        instead = f"those have event times up to {to_datetime(linked).isoformat()}, so start a window after that"
        raise extent.horizon.refusal(extent.graph, f"{what} needs link events from", instead)


def _linked(extent: Extent) -> int | None:
    assert extent.horizon is not None
    times = [extent.horizon.forgotten.linked, *(each.linked for share in extent.shares for each in share.summaries)]
    return max((time for time in times if time is not None), default=None)


def _follows(extent: Extent, forgotten: Forgotten, linked: int) -> bool:
    """Whether no later step undoes, or is undone by, only some of the forgotten events."""
    for rows in extent.scan("edges", ["step", "time", "count"]):
        step, time, count = map(to_numpy, rows.columns)
        early = np.where(count == 0, time < linked, forgotten.undone is not None and time < forgotten.undone)
        if np.any(early & (step != BASE)):
            return False
    removals = extent.scan("steps", ["time", "removed"]) if extent.uses("removed") else ()
    return not any(
        np.any(to_numpy(rows["removed"]) & (to_numpy(rows["time"]) < forgotten.stepped)) for rows in removals
    )
