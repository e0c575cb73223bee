"""Finds a trace in a fixed number of scans, however long or wide it is.

All that a command causes inherits its event time. So one scan for that time finds every candidate, one join turns them
into pairs of numbers, the walk follows those in memory, and a last scan fetches the steps that it met. Only a timer,
a call or a source can start a new time; a walk that meets one is made again, among all the times that those join.
"""

from collections import deque
from collections.abc import Collection, Iterator
from functools import lru_cache
from itertools import islice
from typing import TYPE_CHECKING, NamedTuple

import msgspec
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from chronograph.history import in_flight, views
from chronograph.history.database import Cursor
from chronograph.history.extent import Extent
from chronograph.history.rows import BASE
from chronograph.history.steps import origin_of
from chronograph.history.trace import Trace, Traced
from chronograph.model import values
from chronograph.model.addresses import check_address
from chronograph.model.errors import InvalidValue, NotFound
from chronograph.model.limits import PARTITIONS_MAX
from chronograph.model.times import to_datetime
from chronograph.wire.arrays import from_numpy, strings, to_numpy

if TYPE_CHECKING:
    from chronograph.history.moment import Moment

_NUMBER = f"(step * {PARTITIONS_MAX} + shard)"
"""Tells a step from all others of the graph."""
_TIMERS = f"(from {views.STEPS} where op = 'timer')"
_RETIMED = f"""(
    select result.time as before, sent.time as after from {views.STEPS} sent
    join (from {views.STEPS} where op = 'result') result on sent.sender = result.vertex and sent.cause = result.version
    where sent.time <> result.time
)"""
_JOINED_TIMES = f"""
    select time from {_TIMERS}
    union select setter.time from {views.STEPS} setter
    semi join {_TIMERS} timer on setter.vertex = timer.sender and setter.version = timer.cause
    union select unnest([before, after]) from {_RETIMED}
"""


def trace(moment: "Moment", address: str, version: int | None, limit: int | None) -> Trace:
    check_address(address)
    if version is not None and not isinstance(version, int | np.integer):
        raise InvalidValue(f"a version is a whole number from 1, not {version!r}")
    if limit is not None and not (isinstance(limit, int) and limit >= 0):
        raise InvalidValue(f"limit must be a whole number from 0, or None, not {limit!r}")
    # A snapshot of a past moment ends before its blocks do. Their later steps handled what it has in flight.
    marks = moment.cache.marks(moment.position)
    whole = msgspec.structs.replace(moment.position, steps=tuple(mark.steps for mark in marks))
    start, time = moment.cache.read(moment.position, lambda extent: _locate(extent, address, version))
    found = moment.cache.read(whole, lambda extent: _search(moment, extent, start, time, limit))
    room = None if limit is None else limit + 1 + len(found.known_causes) - len(found)
    senders = {(traced.vertex, traced.version): traced for depth, traced in found.walk() if depth >= 0}
    for count, message in enumerate(_unhandled(moment, senders)):
        if count == room:
            found.more_effects = True
            break
        senders[message.sender or "", message.sender_version].effects.append(message)
    return found


def _locate(extent: Extent, address: str, version: int | None) -> tuple[int, int]:
    """A step's number and its event time."""
    steps = next(extent.steps_of([address], ["shard", "step", "vertex", "version", "time"]))
    last = steps["version"][-1].as_py() if len(steps) else 0
    wanted = last if version is None else int(version)
    if not 1 <= wanted <= last:
        taken = f"its versions run from 1 to {last:,}" if last else "it has taken no step"
        raise NotFound(f"{address!r} has no {'step to trace' if version is None else f'version {version}'}; {taken}")
    index = len(steps) - 1 - (last - wanted)
    if extent.horizon is not None and (index < 0 or steps["step"][index].as_py() == BASE):
        raise extent.horizon.refusal(extent.graph, f"version {wanted} of {address!r} lies", "trace a later step")
    return steps["step"][index].as_py() * PARTITIONS_MAX + steps["shard"][index].as_py(), steps["time"][index].value


class _Walk(NamedTuple):
    """Steps by their numbers."""

    causes: list[int]
    effects: dict[int, int]
    """Each one's cause, the nearest first."""
    more_causes: bool
    more_effects: bool


class _Links:
    """Which step caused which, among those that meet a condition."""

    def __init__(self, cursor: Cursor, condition: str, inside: str) -> None:
        # Timers and letters sent again are never in flight, so those beyond the snapshot are no effects in it.
        links = cursor.sql(f"""
            with family as materialized (
                select {_NUMBER} as number, vertex, version, sender, cause, recorded_at,
                    coalesce(op in ('timer', 'result'), false) as turning, {inside} as inside
                from {views.STEPS}
                where ({condition}) and step != {BASE} and ({inside} or coalesce(op, '') not in {views.NOT_SENT})
            )
            select coalesce(parent.number, -1) as parent, child.number as child,
                child.turning or parent.number is null as turning
            from (from family where sender is not null or turning) child
            left join (from family where inside) parent
                on parent.vertex = child.sender and parent.version = child.cause
            order by 1, child.recorded_at, 2
        """).to_arrow_table()
        self._parents, self._children = to_numpy(links["parent"]), to_numpy(links["child"])
        self._turning = self._children[to_numpy(links["turning"])]
        self._by_child = np.argsort(self._children)

    def walk(self, start: int, limit: int | None) -> _Walk:
        up, down = self._up(start), self._down(start)
        causes, effects = list(islice(up, limit)), dict(islice(down, limit))
        return _Walk(causes, effects, next(up, None) is not None, next(down, None) is not None)

    def may_change_time(self, steps: list[int]) -> bool:
        """Whether one is a timer, the result of a call or source, or has its cause outside the condition."""
        return bool(np.isin(steps, self._turning).any())

    def _up(self, step: int) -> Iterator[int]:
        children = self._children[self._by_child]
        while (at := children.searchsorted(step)) < len(children) and children[at] == step:
            if (step := int(self._parents[self._by_child[at]])) < 0:
                return
            yield step

    def _down(self, start: int) -> Iterator[tuple[int, int]]:
        waiting = deque([start])
        while waiting:
            step = waiting.popleft()
            for child in map(int, self._children[slice(*self._parents.searchsorted((step, step + 1)))]):
                waiting.append(child)
                yield child, step


def _search(moment: "Moment", extent: Extent, start: int, time: int, limit: int | None) -> Trace:
    cursor, inside = moment.database.cursor(), views.within(moment.steps)
    views.attach_rows(cursor, extent, "steps")
    condition = f"time = make_timestamptz({time})"
    links = _Links(cursor, f"{condition} or op = 'timer'", inside)
    walk = links.walk(start, limit)
    if links.may_change_time([start, *walk.causes, *walk.effects]):
        condition += f" or time in ({_JOINED_TIMES})"
        walk = _Links(cursor, condition, inside).walk(start, limit)
        condition = "true"
    steps = dict(_fetch(moment, cursor, condition, [start, *walk.causes, *walk.effects]))
    for effect, cause in walk.effects.items():
        steps[cause].effects.append(steps[effect])
    found = Trace(steps[start], [steps[cause] for cause in walk.causes], walk.more_causes, walk.more_effects)
    earliest = steps[[start, *walk.causes][-1]]
    if extent.horizon is not None and earliest.sender is not None and not walk.more_causes:
        what = f"the cause of {earliest.vertex} v{earliest.version}, {earliest.sender} v{earliest.sender_version}, lies"
        found.pruned = extent.horizon.refusal(extent.graph, what, "known_causes has the chain up to there")
    return found


def _fetch(moment: "Moment", cursor: Cursor, condition: str, numbers: list[int]) -> Iterator[tuple[int, Traced]]:
    cursor.register("met", pa.Table.from_arrays([from_numpy(np.array(numbers, np.int64))], ["number"]))
    rows = cursor.sql(f"""
        select {_NUMBER}, {views.within(moment.steps)}, vertex, command, sender, cause, version,
            epoch_us(recorded_at), epoch_us(time), source, input, op, error
        from {views.STEPS} where {condition} and {_NUMBER} in (from met)
    """).fetchall()
    history, topic = lru_cache(64)(moment.history), moment.cache.graph.topics.commands
    for number, inside, vertex, command, sender, cause, version, recorded_at, time, source, input, op, error in rows:
        traced = Traced(vertex, values.decode(command.encode()), sender, None if sender is None else cause)
        if inside:
            traced.version, traced.op, traced.error, traced._history = version, op, error, history
            traced.recorded_at, traced.time = to_datetime(recorded_at), to_datetime(time)
            traced.origin = origin_of(topic, source, input, cause) if sender is None else None
        yield number, traced


def _unhandled(moment: "Moment", senders: Collection[tuple[str, int | None]]) -> Iterator[Traced]:
    """The messages of these steps that no step of the snapshot's blocks has handled."""
    addresses = strings([address.encode() for address, _ in senders])
    cache, position = moment.cache, moment.position
    for file in cache.read(position, lambda _: in_flight.spool(cache, cache.marks(position))):
        messages = file.read()
        for row in messages.filter(pc.is_in(messages["sender"], value_set=addresses)).to_pylist():
            if (row["sender"], row["cause"]) in senders:
                yield Traced(row["target"], values.decode(row["message"].encode()), row["sender"], row["cause"])
