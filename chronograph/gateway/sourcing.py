"""Runs a source: from its committed cursor, and again after a failure.

Each has a thread and an event loop of its own. `send` cannot be awaited, so a source that is ahead of its shard is held
back by blocking, and that must stall no call and no other source.
"""

import asyncio
import logging
import threading
import time
from collections.abc import Callable
from concurrent.futures import Future
from contextlib import suppress
from functools import partial
from typing import Any

from msgspec import Raw

from chronograph.gateway.io_loop import BACKOFF_SECONDS_MAX, backoff, packed, weight
from chronograph.model import outside, values
from chronograph.model.errors import InvalidValue
from chronograph.model.limits import CALL_BYTES_MAX, MIB
from chronograph.model.outside import IoFunction
from chronograph.model.reports import describe
from chronograph.model.times import Time
from chronograph.wire.calls import Outcome, Result, Send

_AHEAD_BYTES = MIB
"""A source that is this far ahead of its shard waits."""
_CLEANUP_SECONDS = 2.0
_FIRST_PAUSE_SECONDS = 0.5
_logger = logging.getLogger("chronograph")


class Spring(outside.Source):
    """What was sent is *loose* until the cursor is assigned, and then *sealed* until the shard takes it."""

    def __init__(self, address: str, function: IoFunction, cursor: Any, wake: Callable[[], None]) -> None:
        self.id = address
        self._function = function
        self._wake = wake
        self._cursor = values.encode(cursor)
        self._resumable = False
        self._loose: list[Send] = []
        self._loose_bytes = 0
        self._sealed: Result | None = None
        self._sealed_bytes = 0
        self._flushes: list[Future[None]] = []
        self._taken = threading.Condition()
        self._closed = self._interrupted = False
        self._closing: Future[None] = Future()
        self._thread = threading.Thread(target=self._serve, name=f"chronograph-{address}", daemon=True)

    def __repr__(self) -> str:
        return f"<source {self.id!r}>"

    @property
    def cursor(self) -> Any:
        self._resumable = True
        return values.decode(self._cursor)

    @cursor.setter
    def cursor(self, value: Any) -> None:
        self._resumable = True
        values.dump_exact({"cursor": value}, values.decode, "the source's state")
        before, self._cursor = self._cursor, values.encode(value)
        if self._loose or self._cursor != before:  # A poll that finds nothing adds nothing to history.
            self._seal()

    def send(self, target: str, msg: Any, time: Time = None, id: str | None = None) -> None:
        send = packed(target, msg, time, id)
        if self._loose_bytes + weight(send) > CALL_BYTES_MAX:
            raise InvalidValue(
                f"{self.id} has sent more than {CALL_BYTES_MAX // MIB} MiB, the limit, since it last assigned io.cursor"
            )
        with self._taken:  # Another library's threads may send.
            self._loose.append(send)
            self._loose_bytes += weight(send)
        if not self._resumable:
            self._seal()

    async def flush(self) -> None:
        committed: Future[None] = Future()
        self._seal(committed)
        await asyncio.wrap_future(committed)

    def _seal(self, committed: Future[None] | None = None, failure: BaseException | None = None) -> None:
        with self._taken:
            self._taken.wait_for(lambda: self._sealed_bytes < _AHEAD_BYTES or self._closed)
            if self._closed:
                self._interrupted = True
                raise asyncio.CancelledError
            news = self._sealed is None
            result = self._sealed = self._sealed or Result(self.id, Outcome())
            result.outcome.sends += self._loose
            result.outcome.cursor = Raw(self._cursor)
            if failure is not None:
                result.outcome.error, result.traceback = describe(failure)
            self._flushes += [committed] if committed else []
            self._sealed_bytes += self._loose_bytes
            self._loose, self._loose_bytes = [], 0
        if news:
            self._wake()

    def take(self) -> Result | None:
        """For the shard's thread: all that is sealed, as one step."""
        with self._taken:
            result, self._sealed, self._sealed_bytes = self._sealed, None, 0
            if result is not None and self._flushes:
                result.on_commit, self._flushes = partial(_confirm, self._flushes), []
            self._taken.notify_all()
        return result

    def start(self) -> None:
        self._thread.start()

    def close(self) -> None:
        with self._taken:
            if not self._closed:
                self._closed = True
                self._closing.set_result(None)
                self._taken.notify_all()

    def join(self, seconds: float) -> None:
        self._thread.join(seconds)

    def _serve(self) -> None:
        with asyncio.Runner() as runner:
            loop = runner.get_loop()
            run, closing = loop.create_task(self._run()), asyncio.wrap_future(self._closing, loop=loop)
            # The loop outlives a source that returns, for the tasks or servers that it may have left running.
            while not closing.done():
                with suppress(SystemExit, KeyboardInterrupt):
                    loop.run_until_complete(closing)
            if self._interrupted:  # It is cleaning up already, which a second cancellation would cut short.
                loop.run_until_complete(asyncio.wait([run], timeout=_CLEANUP_SECONDS))
            run.cancel()

    async def _run(self) -> None:
        failures, failed_at = 0, None
        while True:
            started = time.monotonic()
            try:
                await self._function(self)
                if self._loose:
                    self._seal()
                return
            except BaseException as error:
                if self._closed:
                    raise
                self._loose, self._loose_bytes = [], 0
                stuck = failed_at == self._cursor and time.monotonic() - started < BACKOFF_SECONDS_MAX
                failures, failed_at = failures + 1 if stuck else 1, self._cursor
                _logger.warning("The source %s failed, and starts again from its cursor: %r", self.id, error)
                if failures == 1:  # One dead letter tells the operator. More of the same would bury it.
                    self._seal(failure=error)
            await asyncio.sleep(backoff(_FIRST_PAUSE_SECONDS, failures))


def _confirm(flushes: list[Future[None]]) -> None:
    for flush in flushes:
        if flush.set_running_or_notify_cancel():
            flush.set_result(None)
