"""Workers as child processes of this one."""

import logging
import sys
import time
from collections.abc import Callable, Sequence
from functools import partial
from typing import Self

from chronograph.broker.process import Tethered
from chronograph.model.errors import ChronographError

_STOP_SECONDS = 30.0
_STEADY_SECONDS = 60.0
_BACKOFF_SECONDS_MAX = 30.0
_REFUSALS_MAX = 3
_REFUSED = (1, 2)
"""The statuses of a worker that names a cause which waiting cannot cure, and of a wrong option."""
_logger = logging.getLogger("chronograph")


class _Slot:
    """The place of one worker, and of those that are started again in its stead."""

    def __init__(self) -> None:
        self.process: Tethered | None = None
        self.started = self.due = 0.0
        self.deaths = self.refusals = 0

    def tend(self, start: Callable[[], Tethered]) -> None:
        now = time.monotonic()
        if self.process is not None and (status := self.process.status) is not None:
            self.process.end()
            pid, self.process, early = self.process.pid, None, now - self.started < _STEADY_SECONDS
            self.deaths = self.deaths + 1 if early else 1
            self.refusals = self.refusals + 1 if early and status in _REFUSED else 0
            if self.refusals >= _REFUSALS_MAX:
                raise ChronographError(f"a worker ended {self.refusals} times as it started; it says why above")
            self.due = now + min(_BACKOFF_SECONDS_MAX, 2 ** min(self.deaths - 1, 10) - 1)
            _logger.warning("Worker %d ended with status %d; another starts in %.0f s", pid, status, self.due - now)
        if self.process is None and now >= self.due:
            self.process, self.started = start(), now
            _logger.info("Started worker %d", self.process.pid)


class LocalWorkers:
    """Runs `chronograph worker` several times. However this process ends, even by SIGKILL, they end with it."""

    def __init__(self, module: str, url: str, options: Sequence[str] = (), web_port: int | None = None) -> None:
        """`module` is the graph's file or module. With `web_port`, the workers serve on that port and the next ones."""
        self._command = [sys.executable, "-m", "chronograph", "worker", module, "--url", url, *options]
        self._web_port = web_port
        self._slots: list[_Slot] = []
        self._leaving: list[tuple[Tethered, float]] = []

    @property
    def pids(self) -> list[int]:
        return [slot.process.pid for slot in self._slots if slot.process is not None]

    def keep(self, count: int) -> None:
        """Start and stop workers until there are so many, and replace the dead. Call it often: it never waits."""
        while len(self._slots) > count:
            if (process := self._slots.pop().process) is not None:
                _logger.info("Stopping worker %d", process.pid)
                process.terminate()
                self._leaving.append((process, time.monotonic() + _STOP_SECONDS))
        for process, deadline in self._leaving.copy():
            if process.status is not None or time.monotonic() > deadline:
                process.end()
                self._leaving.remove((process, deadline))
        if not self._leaving:  # One that leaves still has its port.
            self._slots += [_Slot() for _ in range(count - len(self._slots))]
        for number, slot in enumerate(self._slots):
            port = [] if self._web_port is None else ["--web-port", str(self._web_port + number)]
            slot.tend(partial(Tethered, [*self._command, *port], None))

    def close(self) -> None:
        """Stop them all, and wait until they have committed and left."""
        self.keep(0)
        while self._leaving:
            process, deadline = self._leaving.pop()
            process.end(max(0.0, deadline - time.monotonic()))

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()
