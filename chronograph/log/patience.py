"""How long a call to the log may wait: the log's own timeout, unless its caller has less time."""

import time
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from numbers import Real

from chronograph.model.errors import InvalidValue

_LEAST_SECONDS = 0.5
"""A healthy broker is not called unreachable merely because the caller's time has run out."""

_deadline: ContextVar[float | None] = ContextVar("deadline", default=None)


@contextmanager
def within(seconds: float | None) -> Iterator[None]:
    """Have the calls in this block wait until so many seconds from now, in place of the log's timeout."""
    if not isinstance(seconds, Real | None):
        raise InvalidValue(f"a timeout is a number of seconds, not {seconds!r:.60}")
    token = _deadline.set(None if seconds is None else time.monotonic() + seconds)
    try:
        yield
    finally:
        _deadline.reset(token)


def patience(timeout: float) -> float:
    deadline = _deadline.get()
    return timeout if deadline is None else max(_LEAST_SECONDS, deadline - time.monotonic())
