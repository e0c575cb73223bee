"""What a shard's vertices have asked to be sent later: timers, due by the wall clock, or notifications, by stamp."""

import heapq
from collections.abc import Iterable
from typing import NamedTuple

from chronograph.wire.messages import Options, Row
from chronograph.wire.steps import TimerEvent


class Timer(NamedTuple):
    due: int
    address: str
    version: int
    """The step that set it."""
    order: int
    name: str
    message: bytes
    time: int | None
    """The event time of its step, if that is not the due time."""
    op: str


class Timers:
    """A replaced timer stays in the heap until it surfaces, or until such timers outnumber the live ones."""

    def __init__(self) -> None:
        self.by_vertex: dict[str, dict[str, Timer]] = {}
        self._heap: list[Timer] = []
        self._live = 0

    def apply(self, address: str, version: int, events: Iterable[TimerEvent]) -> None:
        for order, event in enumerate(events):
            if event.due is None:
                self._cancel(address, event.name)
            else:
                message = bytes(event.message)
                self.set(Timer(event.due, address, version, order, event.name, message, event.time, event.op))

    def set(self, timer: Timer) -> None:
        named = self.by_vertex.setdefault(timer.address, {})
        self._live += timer.name not in named
        named[timer.name] = timer
        heapq.heappush(self._heap, timer)
        if len(self._heap) > 2 * self._live + 1024:
            self._heap = [timer for timer in self._heap if self._is_live(timer)]
            heapq.heapify(self._heap)

    def _cancel(self, address: str, name: str) -> None:
        named = self.by_vertex.get(address)
        if named and named.pop(name, None):
            self._live -= 1
            if not named:
                del self.by_vertex[address]

    def cancel_all(self, address: str) -> None:
        self._live -= len(self.by_vertex.pop(address, ()))

    def get(self, address: str, name: str) -> Timer | None:
        named = self.by_vertex.get(address)
        return named.get(name) if named else None

    def is_set(self, address: str, name: str, version: int) -> bool:
        timer = self.get(address, name)
        return timer is not None and timer.version == version

    def _is_live(self, timer: Timer) -> bool:
        return self.is_set(timer.address, timer.name, timer.version)

    def next_due(self) -> int | None:
        while self._heap and not self._is_live(self._heap[0]):
            heapq.heappop(self._heap)
        return self._heap[0].due if self._heap else None

    def is_due(self, now: int) -> bool:
        return (first := self.next_due()) is not None and first <= now

    def take_due(self, now: int, limit: int) -> list[Timer]:
        """Timers stay set until their step ends. `put_back` those whose step did not run."""
        due: list[Timer] = []
        while len(due) < limit and self.is_due(now):
            due.append(heapq.heappop(self._heap))
        return due

    def put_back(self, timers: list[Timer]) -> None:
        for timer in timers:
            heapq.heappush(self._heap, timer)


def as_row(timer: Timer) -> Row:
    time = timer.due if timer.time is None else timer.time
    return timer.address, timer.message, time, timer.address, timer.version, Options(timer.op, timer=timer.name)
