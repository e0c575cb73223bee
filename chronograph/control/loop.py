"""Runs one controller, as a chore of whatever runs shard 0."""

import logging
import threading
import time

from chronograph.control.metrics import Metrics, Watch
from chronograph.control.registry import Controller
from chronograph.control.steering import Steering
from chronograph.log.stored import StoredGraph
from chronograph.model.definition import Definition
from chronograph.model.errors import LogError, Timeout

_BACKOFF_SECONDS_MAX = 60.0
_logger = logging.getLogger("chronograph")


class Loop:
    def __init__(self, controller: Controller, stored: StoredGraph, definition: Definition) -> None:
        self._controller = controller
        self._stored = stored
        self._definition = definition
        self._lock = threading.Lock()
        self._closed = False
        self._g: Steering | None = None
        self._watch: Watch | None = None
        self._pause = controller.every
        self._due = 0.0

    def __call__(self) -> float:
        """Run the controller if it is due. Returns the seconds until it is."""
        if time.monotonic() >= self._due and (g := self._connection()):
            if self._watch is None:  # So that the first call has rates too.
                self._watch = Watch(g.stored(), self._definition.ingresses)
            else:
                self._run(g, self._watch)
            self._due = time.monotonic() + self._pause
        return self._controller.every if self._closed else self._due - time.monotonic()

    def _connection(self) -> Steering | None:
        with self._lock:
            if self._g is None and not self._closed:
                self._g = Steering(self._controller.name, self._stored, self._definition)
            return self._g

    def _run(self, g: Steering, watch: Watch) -> None:
        name, function, every = self._controller
        try:
            function(g, Metrics(watch))
            g.flush()
            self._pause = every
        except BaseException as error:  # Even `sys.exit` ends only this call.
            self._pause = max(every, min(2 * self._pause, _BACKOFF_SECONDS_MAX))
            if not self._closed:
                _logger.warning(
                    "The controller %r failed, and runs again in %g s: %s: %s",
                    *(name, self._pause, type(error).__name__, error),
                    exc_info=not isinstance(error, LogError | Timeout),
                )

    def close(self) -> None:
        """Any thread may call it. It ends the controller's wait for an answer."""
        with self._lock:
            self._closed, g, self._g = True, self._g, None
        if g is not None:
            g.release()
