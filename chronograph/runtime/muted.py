"""Stands in for the I/O functions and sources of a graph whose effects are off."""

from collections import deque
from collections.abc import Callable, Sequence

from chronograph.wire.calls import OpenCall, Outcome, Result

_OFF = "effects are off in this graph, so the call was not made; branch or replay with effects=True"


class Muted:
    """Each call ends at once, having sent nothing. It fails only if a client waits, who would take that for a reply."""

    def __init__(self, wake: Callable[[], None]) -> None:
        self._wake = wake
        self._calls: deque[OpenCall] = deque()

    def start(self, calls: Sequence[OpenCall]) -> None:
        if calls:
            self._calls += calls
            self._wake()

    def results(self, from_sources: bool) -> list[Result]:
        calls = [self._calls.popleft() for _ in range(len(self._calls))]
        return [
            Result(call.address, Outcome(call.version, error=_OFF if call.tokens else None), call) for call in calls
        ]

    def close(self) -> None:
        self._calls.clear()
