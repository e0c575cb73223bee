"""The event loop on which I/O functions and sources run, and what both of them need."""

import asyncio
import os
import random
import threading
from typing import Any

from msgspec import Raw

from chronograph.model.addresses import check_address
from chronograph.model.times import Time, to_micros
from chronograph.wire.calls import Send
from chronograph.wire.commands import pack

_BACKOFF_SECONDS_MAX = 60.0
_lock = threading.Lock()
_loops: dict[int, asyncio.AbstractEventLoop] = {}


def io_loop() -> asyncio.AbstractEventLoop:
    """One for the process, on a thread of its own: blocking code there stalls no step, and clients can be shared."""
    with _lock:
        if os.getpid() not in _loops:
            loop = _loops[os.getpid()] = asyncio.new_event_loop()
            threading.Thread(target=loop.run_forever, name="chronograph-io", daemon=True).start()
        return _loops[os.getpid()]


def backoff(first: float, failures: int) -> float:
    """Seconds to wait after so many failures in a row. They double, and are spread so that retries do not bunch."""
    return min(max(first, _BACKOFF_SECONDS_MAX), first * 2.0 ** min(failures - 1, 32)) * random.uniform(0.75, 1.25)


def packed(target: str, msg: Any, time: Time) -> Send:
    body, op = pack(msg)
    return Send(check_address(target).decode(), Raw(body), op, None if time is None else to_micros(time))


def weight(send: Send) -> int:
    return len(send.target) + len(send.message) + 64
