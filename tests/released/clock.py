"""This process's wall clock, set to the days of the story. Import it before Chronograph, which keeps the functions."""

import time
from datetime import UTC, datetime

START = datetime(2024, 5, 1, tzinfo=UTC)

_real = time.time_ns
_shift = 0


def go_to(hours):
    """It runs on from so many hours after the start."""
    global _shift
    _shift = int(START.timestamp() + 3600 * hours) * 10**9 - _real()


time.time_ns = lambda: _real() + _shift
time.time = lambda: time.time_ns() / 1e9
