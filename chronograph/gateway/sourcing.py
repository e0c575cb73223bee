"""Runs a source: from its committed cursor, and again after a failure."""

import asyncio
import logging
import threading
from collections.abc import Callable
from concurrent.futures import Future
from functools import partial
from typing import Any

from msgspec import Raw

from chronograph.gateway.io_loop import backoff, packed, weight
from chronograph.model import outside, values
from chronograph.model.errors import InvalidValue
from chronograph.model.limits import CALL_BYTES_MAX, MIB
from chronograph.model.outside import IoFunction
from chronograph.model.reports import describe
from chronograph.model.times import Time
from chronograph.wire.calls import Outcome, Result, Send

_AHEAD_BYTES = MIB
"""A source that is this far ahead of its shard waits."""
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
        self._closed = False

    def __repr__(self) -> str:
        return f"<source {self.id!r}>"

    @property
    def cursor(self) -> Any:
        self._resumable = True
        return values.decode(self._cursor)

    @cursor.setter
    def cursor(self, value: Any) -> None:
        self._resumable = True
        self._cursor = values.check_json(values.dump_exact({"cursor": value}, values.decode, "the cursor"), "it")[10:-1]
        self._seal()

    def send(self, target: str, msg: Any, time: Time = None) -> None:
        send = packed(target, msg, time)
        if self._loose_bytes + weight(send) > CALL_BYTES_MAX:
            raise InvalidValue(
                f"{self.id} has sent more than {CALL_BYTES_MAX // MIB} MiB, the limit, since it last assigned io.cursor"
            )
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
            # This holds up the whole loop, since the caller cannot be made to await. The shard comes within a batch.
            self._taken.wait_for(lambda: self._sealed_bytes < _AHEAD_BYTES or self._closed)
            if self._closed:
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

    def close(self) -> None:
        with self._taken:
            self._closed = True
            self._taken.notify_all()

    async def run(self) -> None:
        failures, failed_at = 0, None
        while True:
            try:
                await self._function(self)
                if self._loose:
                    self._seal()
                return
            except BaseException as error:
                if self._closed:
                    raise
                self._loose, self._loose_bytes = [], 0
                failures, failed_at = failures + 1 if failed_at == self._cursor else 1, self._cursor
                _logger.warning("The source %s failed, and starts again from its cursor: %r", self.id, error)
                if failures == 1:  # One dead letter tells the operator. More of the same would bury it.
                    self._seal(failure=error)
            await asyncio.sleep(backoff(_FIRST_PAUSE_SECONDS, failures))


def _confirm(flushes: list[Future[None]]) -> None:
    for flush in flushes:
        if flush.set_running_or_notify_cancel():
            flush.set_result(None)
