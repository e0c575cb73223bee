"""Keeps an outage from flooding the log. Each client would report each try to connect, up to a hundred a second."""

import logging
import re
import time
from collections.abc import Callable

_QUIET_SECONDS = 30.0
_LINES_MAX = 1024
_INCIDENTAL = re.compile(r"\[rdkafka#[^]]*\]|\(after \d+ms.*")
"""Which client it is, and how long the try took."""


class Repeats(logging.Filter):
    """Lets the same warning or error through only now and then."""

    def __init__(self, ticks: Callable[[], float] = time.monotonic) -> None:
        super().__init__()
        self._ticks = ticks
        self._quiet_until: dict[str, float] = {}

    def filter(self, record: logging.LogRecord) -> bool:
        if record.levelno < logging.WARNING:
            return True
        line, now = _INCIDENTAL.sub("", record.getMessage()), self._ticks()
        if now < self._quiet_until.get(line, now):
            return False
        if len(self._quiet_until) >= _LINES_MAX:
            self._quiet_until.clear()
        self._quiet_until[line] = now + _QUIET_SECONDS
        return True
