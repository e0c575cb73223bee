"""How soon something could spread from one vertex, along links in the order of their times."""

from collections.abc import Iterable
from contextlib import closing
from datetime import datetime
from typing import NamedTuple

import numpy as np

from chronograph.analytics.algorithms.inputs import Viewed, number_of
from chronograph.analytics.algorithms.sparse import Vector
from chronograph.analytics.values import Values
from chronograph.history.progress import Bar
from chronograph.history.scope import scope_of
from chronograph.model.times import Time, to_micros
from chronograph.wire.arrays import from_numpy

_NEVER = np.iinfo(np.int64).max
_ALWAYS = np.iinfo(np.int64).min
_CONTACTS_AT_ONCE = 1 << 13


class Arrival(NamedTuple):
    """When a vertex was first reached, and from which. The source has the `start` that was given, and no `via`."""

    time: datetime | None
    via: str | None


def temporal_reach(x: Viewed, source: str, start: Time = None, *, strict: bool = False) -> Values[Arrival]:
    """The earliest (time, via) at which each vertex is reached from `source`, by links at `start` or later.

    A link leads on from one made before it or, unless `strict`, at the same time.
    """
    since = _ALWAYS if start is None else to_micros(start)
    contacts = scope_of(x).contacts(since)
    origin, times = number_of(contacts.ids, source), contacts.time
    arrival, via = np.full(len(contacts.ids), _NEVER), np.zeros(len(contacts.ids), np.int64)
    arrival[origin] = _ALWAYS
    begin = int(times.searchsorted(since))
    with closing(Bar("Temporal reach", len(times))) as bar:
        while begin < len(times):
            # A stretch never ends among links of one time. Only those to vertices not yet reached can matter.
            end = int(times.searchsorted(times[min(begin + _CONTACTS_AT_ONCE, len(times)) - 1], "right"))
            useful = begin + np.flatnonzero(arrival[contacts.target[begin:end]] == _NEVER)
            columns = [column[useful] for column in (times, contacts.source, contacts.target)]
            if (arrival[columns[1]] != _NEVER).any():
                order = np.lexsort(columns[::-1])
                _spread(zip(*(column[order].tolist() for column in columns), strict=True), arrival, via, strict)
            bar.show(begin := end)
    arrival[origin] = since  # As a datetime64, `_ALWAYS` is no time.
    reached = np.flatnonzero(arrival != _NEVER)
    senders = contacts.ids.take(from_numpy(via[reached])).to_pylist()
    senders[reached.searchsorted(origin)] = None
    ids = contacts.ids.take(from_numpy(reached))
    return Values.from_columns(ids, Arrival, time=arrival[reached].view("datetime64[us]"), via=senders)


def _spread(links: Iterable[tuple[int, ...]], arrivals: Vector, vias: Vector, strict: bool) -> None:
    """Follow (time, source, target) in order. A link waits, as another of its time may yet reach its source."""
    arrival, via, now = arrivals.data, vias.data, None
    waiting: dict[int, list[int]] = {}
    for time, source, target in links:
        if time != now:
            now = time
            waiting.clear()
        if arrival[source] <= time - strict:
            ready = [(source, target)]
            for sender, receiver in ready:
                if arrival[receiver] > time:
                    arrival[receiver], via[receiver] = time, sender
                    ready.extend((receiver, onward) for onward in waiting.pop(receiver, ()))
        elif not strict:
            waiting.setdefault(source, []).append(target)
