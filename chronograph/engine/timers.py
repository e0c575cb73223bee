"""A shard's timers, and which are due."""

import heapq
from typing import NamedTuple

from chronograph.wire.messages import Options, Row


class Timer(NamedTuple):
    due: int
    address: str
    name: str
    version: int
    """The step that set it."""
    message: bytes


class Timers:
    """A replaced timer stays in the heap until it surfaces, or until such timers outnumber the live ones."""

    def __init__(self) -> None:
        self.by_vertex: dict[str, dict[str, Timer]] = {}
        self._heap: list[Timer] = []
        self._live = 0

    def set(self, timer: Timer) -> None:
        named = self.by_vertex.setdefault(timer.address, {})
        self._live += timer.name not in named
        named[timer.name] = timer
        heapq.heappush(self._heap, timer)
        if len(self._heap) > 2 * self._live + 1024:
            self._heap = [timer for timer in self._heap if self._is_live(timer)]
            heapq.heapify(self._heap)

    def cancel(self, address: str, name: str) -> None:
        named = self.by_vertex.get(address)
        if named and named.pop(name, None):
            self._live -= 1
            if not named:
                del self.by_vertex[address]

    def cancel_all(self, address: str) -> None:
        self._live -= len(self.by_vertex.pop(address, ()))

    def is_set(self, address: str, name: str, version: int) -> bool:
        timer = self.by_vertex.get(address, {}).get(name)
        return timer is not None and timer.version == version

    def _is_live(self, timer: Timer) -> bool:
        return self.is_set(timer.address, timer.name, timer.version)

    def next_due(self) -> int | None:
        while self._heap and not self._is_live(self._heap[0]):
            heapq.heappop(self._heap)
        return self._heap[0].due if self._heap else None

    def take_due(self, now: int, limit: int) -> list[Timer]:
        """Timers stay set until their step ends. `put_back` those whose step did not run."""
        due: list[Timer] = []
        while len(due) < limit and (first := self.next_due()) is not None and first <= now:
            due.append(heapq.heappop(self._heap))
        return due

    def put_back(self, timers: list[Timer]) -> None:
        for timer in timers:
            heapq.heappush(self._heap, timer)


def as_row(timer: Timer) -> Row:
    return timer.address, timer.message, timer.due, timer.address, timer.version, Options("timer", timer=timer.name)
