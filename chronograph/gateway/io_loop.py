"""The event loop on which I/O functions run, and what they have in common with sources."""

import asyncio
import os
import random
import threading
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from typing import Any, Generic, TypeVar

from msgspec import Raw

from chronograph.model.addresses import as_text, check_address
from chronograph.model.times import Time, to_micros
from chronograph.wire.calls import Send
from chronograph.wire.commands import pack

T = TypeVar("T")

BACKOFF_SECONDS_MAX = 60.0
_THREADS_MAX = 1024
"""For `asyncio.to_thread`. They start as needed, and the default of a few would undercut `concurrency`."""
_lock = threading.Lock()
_loops: dict[int, asyncio.AbstractEventLoop] = {}


def io_loop() -> asyncio.AbstractEventLoop:
    """One for the process, on a thread of its own: blocking code there stalls no step, and clients can be shared."""
    with _lock:
        if os.getpid() not in _loops:
            loop = _loops[os.getpid()] = asyncio.new_event_loop()
            loop.set_default_executor(ThreadPoolExecutor(_THREADS_MAX, "chronograph-io"))
            threading.Thread(target=_serve, args=(loop,), name="chronograph-io", daemon=True).start()
        return _loops[os.getpid()]


def _serve(loop: asyncio.AbstractEventLoop) -> None:
    while True:
        with suppress(SystemExit, KeyboardInterrupt):  # asyncio lets these end the loop, from any task.
            loop.run_forever()


class PerLoop(Generic[T]):
    """A value for each event loop, since connections and locks work on one only."""

    def __init__(self, make: Callable[[], T]) -> None:
        self._make = make
        self._local = threading.local()

    def get(self) -> T:
        local, loop = self._local, asyncio.get_running_loop()
        if getattr(local, "loop", None) is not loop:
            local.value, local.loop = self._make(), loop
        value: T = local.value
        return value


def backoff(first: float, failures: int) -> float:
    """Seconds to wait after so many failures in a row. They double, and are spread so that retries do not bunch."""
    return min(max(first, BACKOFF_SECONDS_MAX), first * 2.0 ** min(failures - 1, 32)) * random.uniform(0.75, 1.25)


def packed(target: str, msg: Any, time: Time, id: str | None) -> Send:
    body, op = pack(msg)
    micros = None if time is None else to_micros(time)
    return Send(check_address(target).decode(), Raw(body), op, micros, None if id is None else as_text(id, "the id"))


def weight(send: Send) -> int:
    return len(send.target) + len(send.message) + len(send.id or "") + 64
