"""Recurring work that one worker does for the whole graph: the one that runs shard 0."""

import logging
import threading
from collections.abc import Callable
from contextlib import suppress

from chronograph.model.errors import ChronographError

_POLL_SECONDS = 0.2
_RETRY_SECONDS = 5.0
_GRACE_SECONDS = 1.0
_logger = logging.getLogger("chronograph")


class Chore:
    """It has a thread of its own, so no step waits for it, and its failure is only logged."""

    def __init__(self, what: str, work: Callable[[], float], leading: threading.Event) -> None:
        """`work` does whatever is due, and returns the seconds until more will be. It may have a `close`."""
        self._what, self._work, self._leading = what, work, leading
        self._stopping = threading.Event()
        self._thread = threading.Thread(target=self._run, name="chronograph-chore", daemon=True)
        self._thread.start()

    def _run(self) -> None:
        pause = 0.0
        while not self._stopping.wait(pause):
            try:
                # Short pauses notice a take-over, and a jump of the wall clock.
                pause = min(self._work(), _POLL_SECONDS) if self._leading.wait(_POLL_SECONDS) else 0.0
            except Exception as error:
                unforeseen = not isinstance(error, ChronographError)
                _logger.warning("Could not %s, and will try again: %s", self._what, error, exc_info=unforeseen)
                pause = _RETRY_SECONDS

    def stop(self, timeout: float) -> None:
        self._stopping.set()
        if close := getattr(self._work, "close", None):
            self._thread.join(min(timeout, _GRACE_SECONDS))
            with suppress(ChronographError):
                close()  # It may be waiting for an answer from the runner that has just stopped.
        self._thread.join(timeout)
