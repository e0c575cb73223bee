"""Keeps workers that pass messages back and forth in step.

They commit at about the same time, so the others' messages arrive just after a worker's own commit. A batch begun at
once, for commands, would miss them, and each message would take two batches to cross where one will do. So the worker
waits for them, but only while they nearly always come: sparse or one-way traffic waits for nothing.
"""

from collections.abc import Callable

WAIT_BATCHES = 2
WAIT_SECONDS_MAX = 0.05
"""The others' messages are due within so many times the last batch with its commit, and within this at most."""
_ENOUGH_ODDS = 0.75
_MEMORY = 8
"""The odds are those of about so many batches."""


class Lockstep:
    def __init__(self, ticks: Callable[[], float]) -> None:
        self._ticks = ticks
        self._due: float | None = None
        self._odds = 0.0

    @property
    def holds(self) -> bool:
        return self._odds > _ENOUGH_ODDS

    def sent(self, start: float) -> None:
        """The batch begun at `start` has just committed messages for other workers."""
        if not self._seconds_left():
            now = self._ticks()
            self._due = now + min(WAIT_BATCHES * (now - start), WAIT_SECONDS_MAX)

    def heard(self, from_vertices: bool) -> None:
        """Requests, operations and reports of progress end the wait too, but are not what it was for."""
        if self._seconds_left() and from_vertices:
            self._score(in_time=True)
        self._due = None

    def wait_seconds(self) -> float:
        """How much longer the next batch should wait for the other workers."""
        return self._seconds_left() if self.holds else 0.0

    def _seconds_left(self) -> float:
        if self._due is None:
            return 0.0
        if (left := self._due - self._ticks()) <= 0:
            self._score(in_time=False)
        return max(0.0, left)

    def _score(self, in_time: bool) -> None:
        self._odds += (in_time - self._odds) / _MEMORY
        self._due = None
