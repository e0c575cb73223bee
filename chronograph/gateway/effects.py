"""The I/O vertices and sources of one worker's shards, for as long as it owns them."""

import time
from collections import deque
from collections.abc import Callable, Mapping, Sequence
from typing import Any

from chronograph.gateway.calling import Caller
from chronograph.gateway.io_loop import io_loop
from chronograph.gateway.sourcing import Spring
from chronograph.model.addresses import kind_of
from chronograph.model.definition import Definition
from chronograph.wire.calls import OpenCall, Result

_PARTING_SECONDS = 1.0
"""How long sources get to let go of their ports and files, which their next run may need."""


class SideEffects:
    def __init__(
        self, definition: Definition, graph_uuid: str, cursors: Mapping[str, Any], wake: Callable[[], None]
    ) -> None:
        """`cursors` has the committed cursor of each source that runs here. `wake` is called when a result is in."""
        self._loop = io_loop()
        self._wake = wake
        self._results: deque[Result] = deque()
        self._callers = {
            kind: Caller(behavior, behavior.io, graph_uuid, self._deliver)
            for kind, behavior in definition.behaviors.items()
            if behavior.io
        }
        self._springs = [
            Spring(address, definition.sources[address], cursor, wake) for address, cursor in cursors.items()
        ]
        for spring in self._springs:
            spring.start()

    def start(self, calls: Sequence[OpenCall]) -> None:
        """The steps that took these in MUST be committed."""

        def add() -> None:
            for call in calls:
                self._callers[kind_of(call.address)].add(call)

        if calls:
            self._loop.call_soon_threadsafe(add)

    def _deliver(self, result: Result) -> None:
        self._results.append(result)
        if len(self._results) == 1:
            self._wake()

    def results(self, from_sources: bool) -> list[Result]:
        results = []
        while self._results:
            results.append(self._results.popleft())
        return results + [result for spring in self._springs if from_sources and (result := spring.take())]

    def close(self) -> None:
        for spring in self._springs:
            spring.close()
        for caller in self._callers.values():
            self._loop.call_soon_threadsafe(caller.close)
        deadline = time.monotonic() + _PARTING_SECONDS
        for spring in self._springs:
            spring.join(deadline - time.monotonic())
