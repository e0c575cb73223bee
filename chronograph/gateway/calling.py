"""Runs the functions of one kind of I/O vertex: in order for each address, so many at once, again after a failure."""

import asyncio
import hashlib
from collections import deque
from collections.abc import Callable
from functools import partial
from typing import Any

from msgspec import Raw

from chronograph.gateway.io_loop import backoff, packed, weight
from chronograph.model import outside, values
from chronograph.model.behavior import Behavior
from chronograph.model.errors import InvalidValue, NoRetry
from chronograph.model.limits import CALL_BYTES_MAX, MIB
from chronograph.model.outside import IoSpec, RetryAfter
from chronograph.model.reports import describe
from chronograph.model.times import Time, to_datetime
from chronograph.wire.calls import OpenCall, Outcome, Result


class Try(outside.Call):
    def __init__(self, call: OpenCall, graph_uuid: str, attempt: int) -> None:
        pending = call.pending
        self.id, self.sender, self.attempt = call.address, pending.sender, attempt
        self.cause = (call.address, call.version) if pending.sender is None else (pending.sender, pending.cause)
        self.time = to_datetime(pending.time)
        name = f"{graph_uuid} {call.version} {call.address}"
        self.idempotency_key = hashlib.blake2b(name.encode(), digest_size=16).hexdigest()
        self.outcome: Outcome | None = Outcome(call.version)
        self._bytes = 0

    def __repr__(self) -> str:
        return f"<try {self.attempt} of a call to {self.id!r}>"

    def _open(self) -> Outcome:
        if self.outcome is None:
            raise RuntimeError(f"this call to {self.id} has ended; await whatever sends for it before it returns")
        return self.outcome

    def send(self, target: str, msg: Any, time: Time = None, id: str | None = None) -> None:
        send = packed(target, msg, time, id)
        self._bytes += weight(send)
        if self._bytes > CALL_BYTES_MAX:
            raise InvalidValue(f"this call sends more than {CALL_BYTES_MAX // MIB} MiB, the limit for one call")
        self._open().sends.append(send)

    def reply(self, value: Any) -> None:
        if self.sender is None:
            self._open().reply = Raw(values.dump(value, "the reply"))
        else:
            self.send(self.sender, value)


class Caller:
    """Only the I/O loop's thread may use it."""

    def __init__(self, behavior: Behavior, spec: IoSpec, graph_uuid: str, deliver: Callable[[Result], None]) -> None:
        self._decode = behavior.decode_message
        self._spec = spec
        self._uuid = graph_uuid
        self._deliver = deliver
        self._queues: dict[str, deque[OpenCall]] = {}
        self._ready: deque[tuple[str, int]] = deque()
        """The addresses whose first call may be tried, and which try that is."""
        self._lanes: set[asyncio.Task[None]] = set()
        self._running: dict[OpenCall, asyncio.Timeout] = {}
        self._paused: dict[OpenCall, asyncio.TimerHandle] = {}
        self._closed = False

    def add(self, call: OpenCall) -> None:
        call.interrupt = partial(asyncio.get_running_loop().call_soon_threadsafe, self._interrupt, call)
        if call.address in self._queues:
            self._queues[call.address].append(call)
        else:
            self._queues[call.address] = deque([call])
            self._offer(call.address, 1)

    def close(self) -> None:
        """The shards' next owner starts the calls again."""
        self._closed = True
        for lane in self._lanes:
            lane.cancel()
        for pause in self._paused.values():
            pause.cancel()

    def _interrupt(self, call: OpenCall) -> None:
        if call in self._paused:
            self._resume(call, 1)
        elif call in self._running and not self._running[call].expired():
            self._running[call].reschedule(0)

    def _resume(self, call: OpenCall, attempt: int) -> None:
        self._paused.pop(call).cancel()
        self._offer(call.address, attempt)

    def _offer(self, address: str, attempt: int) -> None:
        self._ready.append((address, attempt))
        if len(self._lanes) < self._spec.concurrency and not self._closed:
            self._lanes.add(asyncio.create_task(self._lane()))

    async def _lane(self) -> None:
        while self._ready and not self._closed:
            address, attempt = self._ready.popleft()
            queue = self._queues[address]
            call = queue[0]
            if call.live and (pause := await self._try(call, attempt)) is not None:
                # The lane serves others meanwhile.
                self._paused[call] = asyncio.get_running_loop().call_later(pause, self._resume, call, attempt + 1)
            else:
                queue.popleft().interrupt = None
                if queue:
                    self._ready.append((address, 1))
                else:
                    del self._queues[address]
            await asyncio.sleep(0)  # A function that never waits must not keep the loop to itself.
        self._lanes.discard(asyncio.current_task())

    async def _try(self, call: OpenCall, attempt: int) -> float | None:
        """Deliver the call's result, or return the seconds until the next try."""
        spec, io = self._spec, Try(call, self._uuid, attempt)
        limit = self._running[call] = asyncio.timeout(spec.timeout)
        try:
            async with limit:
                await spec.function(io, self._decode(bytes(call.pending.message)))
            result = Result(call.address, io._open(), call)
        except BaseException as error:
            if self._closed:
                raise
            if not call.live:
                return None
            if attempt <= spec.retries and not isinstance(error, NoRetry | InvalidValue):
                return max(backoff(spec.backoff, attempt), error.seconds if isinstance(error, RetryAfter) else 0)
            words, traceback = describe(error)
            if limit.expired():
                words = f"the call ran for over {spec.timeout:g} s; mend it, or raise its timeout"
            result = Result(call.address, Outcome(call.version, error=words), call, traceback)
        finally:
            io.outcome = None
            del self._running[call]
        self._deliver(result)
        return None
