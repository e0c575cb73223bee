"""The engine's two notions of time, which whoever runs it supplies."""

from collections.abc import Callable
from typing import NamedTuple


class Clock(NamedTuple):
    wall: Callable[[], int]
    """Nanoseconds since 1970. It may jump, and differ between workers."""
    ticks: Callable[[], float]
    """Seconds that only rise, to bound a batch."""
