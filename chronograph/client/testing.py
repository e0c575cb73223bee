"""What `graph.test` returns: the graph in memory, cut off from the world, under a clock that stands still."""

import copy
import inspect
import time
from collections.abc import Callable, Mapping
from datetime import datetime
from functools import partial
from typing import TYPE_CHECKING, Any

from msgspec.structs import replace

from chronograph.client.connection import Connection
from chronograph.client.status import Survey
from chronograph.engine.clock import Clock
from chronograph.log import urls
from chronograph.log.reading import read
from chronograph.log.stored import StoredGraph
from chronograph.model import values
from chronograph.model.definition import Definition
from chronograph.model.errors import DefinitionError, InvalidValue, NoRetry, NotFound, Timeout
from chronograph.model.outside import RetryAfter
from chronograph.model.times import Duration, Time, check_micros, parse_duration, to_datetime, to_micros
from chronograph.runtime.background import Background
from chronograph.wire.topics import TopicSpec

if TYPE_CHECKING:
    from chronograph.gateway.effects import SideEffects

Stubs = Mapping[str, Callable[..., object]]


def connect(definition: Definition, start: Time, stubs: Stubs, timeout: float) -> "TestConnection":
    now = time.time_ns() // 10**9 * 10**6 if start is None else to_micros(start)
    if not 0 < now < 2**63 // 1000:
        raise InvalidValue("the clock must start after the beginning of 1970, and before 2262")
    _check_stubs(definition, stubs)
    return TestConnection(now, stubs, definition.name, urls.MEMORY, definition, timeout=timeout)


class TestConnection(Connection):
    """A connection for unit tests. Time moves only by `elapse`, stubs stand in for I/O, and no source runs.

    Its branches and replays are such connections too, each with a clock of its own that starts at this one's time.
    """

    __test__ = False

    def __init__(self, now: int, stubs: Stubs, *arguments: Any, **options: Any) -> None:
        self._now = now
        self._stubs = dict(stubs)
        super().__init__(*arguments, **options)

    def _another(self, name: str, url: urls.Url, kafka: Mapping[str, Any] | None, timeout: float) -> Connection:
        return TestConnection(self._now, self._stubs, name, url, kafka=kafka, timeout=timeout)

    def _side_effects(self, code: Definition, uuid: str, cursors: object, wake: Callable[[], None]) -> "SideEffects":
        return super()._side_effects(_with_stubs(code, self._stubs), uuid, {}, wake)

    def _start_runner(self, graph: StoredGraph, definition: Definition) -> Background:
        if graph.log.embedded:
            graph.log.create([TopicSpec(topic, "", 1, {}, False, {}) for topic in definition.ingresses])
        clock = Clock(lambda: self._now * 1000, time.monotonic)
        return Background(graph, definition, clock=clock, side_effects=self._side_effects, chores=False)

    @property
    def now(self) -> datetime:
        """What the graph's clock shows."""
        return to_datetime(self._now)

    def _deadline(self, seconds: float) -> None:
        """The graph's clock has nothing to do with this process's."""

    def _wall_micros(self) -> int:
        return self._now

    def _send(self, target: str, msg: Any, time: Time, id: str | None, token: str | None) -> None:
        super()._send(target, msg, self.now if time is None else time, id, token)

    def feed(
        self,
        topic: str,
        value: Any,
        key: Any = None,
        headers: Mapping[str, bytes | None] | None = None,
        time: Time = None,
    ) -> None:
        """Buffer a record for an ingress. None is a tombstone, bytes and text keys go as they are, the rest as JSON."""
        if topic not in (ingresses := self._definition.ingresses if self._definition else {}):
            known = ", ".join(ingresses) or "none"
            raise NotFound(f"{self.name!r} has no ingress from {topic!r}; it has {known}")
        data = None if value is None else _as_bytes(value, "the value")
        raw_key = key.encode() if isinstance(key, str) else None if key is None else _as_bytes(key, "the key")
        millis = (self._now if time is None else to_micros(time)) // 1000
        self.stored().log.append(topic, 0, data, raw_key, list(headers.items()) if headers else None, millis)
        self._unsettled = True

    def emitted(self, topic: str, keys: bool = False) -> list[Any]:
        """Finish the work, and return all the values in a topic so far; with `keys`, pairs of key and value."""
        self._rest(None)
        log = self._log
        places = [(topic, index) for index in range(log.partition_counts([topic]).get(topic, 0))]
        records = read(log, log.bounds(places))
        pairs = [(_as_text(record.key()), values.decode(record.value() or b"null")) for record in records]
        return pairs if keys else [value for _, value in pairs]

    def settle(self, timeout: float | None = None, strict: bool = True) -> None:
        """As on any connection, and timers that are due by now have run too."""
        self._rest(timeout)
        self._report_failures(strict)

    def elapse(self, delta: Duration, strict: bool = True) -> None:
        """Move the clock on, by a timedelta, seconds or text like `1h30m`, and settle.

        The clock stops at each timer on the way, until all that the timer causes is done. In a pause it only moves.
        """
        end = check_micros(self._now + (parse_duration(delta) if delta else 0))
        paused = Survey(self.stored()).paused
        while not paused and (due := self._rest(None)) is not None and due <= end:
            self._now = due
            self._log.wake()
        self._now = end
        self._report_failures(strict)

    def _rest(self, timeout: float | None) -> int | None:
        """Do all that can be done at this time. Returns when the next timer is due."""
        patience = self._log.timeout if timeout is None else timeout
        deadline = None
        while True:
            self._settle(timeout)
            busy, due = self._outlook()
            if not busy:  # Settling waits for no timer, nor for what one has started.
                return due
            deadline = deadline or time.monotonic() + patience
            if time.monotonic() > deadline:
                raise Timeout(f"timers were still due at {self.now} after {patience:g} s; does one set itself after=0?")

    def _outlook(self) -> tuple[bool, int | None]:
        session = self._open()
        if session.runner is None:  # A branch that was made with run=False.
            return False, None
        outlook = session.runner.between_turns(lambda runner: (runner.busy(), runner.next_timer()))
        return session.waiter.wait(outlook, "running timers", None)


def _check_stubs(definition: Definition, stubs: Stubs) -> None:
    kinds = [kind for kind, behavior in definition.behaviors.items() if behavior.io]
    for kind, stub in stubs.items():
        if kind not in kinds:
            raise DefinitionError(
                f"io= names {kind!r}, which is no I/O kind; this graph has {', '.join(kinds) or 'none'}"
            )
        if not callable(stub):
            raise DefinitionError(f"the stub for {kind!r} must be a function of (io, msg), not {stub!r:.80}")


def _with_stubs(definition: Definition, stubs: Stubs) -> Definition:
    """A copy whose I/O functions are the stubs. They keep their retries, without the waits."""
    stubbed = copy.copy(definition)
    stubbed.behaviors = dict(definition.behaviors)
    for kind, behavior in definition.behaviors.items():
        if behavior.io:
            spec = replace(behavior.io, function=partial(_call, stubs.get(kind, _unstubbed)), backoff=0)
            stubbed.behaviors[kind] = replace(behavior, io=spec)
    return stubbed


async def _call(stub: Callable[..., object], io: Any, msg: Any) -> None:
    try:
        if inspect.isawaitable(running := stub(io, msg)):
            await running
    except RetryAfter as error:
        error.seconds = 0
        raise


def _unstubbed(io: Any, msg: Any) -> None:
    kind = io.id.partition("/")[0]
    raise NoRetry(f"a test makes no real calls, and {kind!r} has no stub; pass graph.test(io={{{kind!r}: stub}})")


def _as_bytes(value: Any, what: str) -> bytes:
    return value if isinstance(value, bytes) else values.dump(value, what)


def _as_text(key: bytes | None) -> str | None:
    return None if key is None else key.decode(errors="replace")
