"""Where a graph meets other systems: ingress from their topics, calls to their services, and sources."""

import inspect
import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Coroutine, Iterable
from datetime import datetime
from typing import Any

import msgspec

from chronograph.model.addresses import key_of
from chronograph.model.errors import ChronographError, DefinitionError, InvalidValue
from chronograph.model.times import Time
from chronograph.model.types import Message

SOURCE_KEY = "source"
"""The source `feed` is the vertex `feed/source`."""


class CallFailed(Message):
    """What the sender of a message to an I/O vertex gets, once the call has failed for the last time."""

    error: str
    message: Any = None
    """The message that it had sent, as plain JSON values; None if that was very large."""


class RetryAfter(ChronographError):
    """Raise it in an I/O function to have the next try wait at least `seconds`. It counts among the retries."""

    def __init__(self, seconds: float, reason: str = "") -> None:
        if not 0 <= seconds < math.inf:
            raise InvalidValue(f"RetryAfter takes a finite number of seconds from 0, not {seconds!r}")
        super().__init__(reason or f"asked to wait {seconds:g} s")
        self.seconds = seconds


class Record(ABC):
    """A record of another topic, as an ingress function gets it. Key and value are decoded when first read."""

    __slots__ = ()

    @property
    @abstractmethod
    def key(self) -> Any:
        """Text, what Connect or Avro put there, or None."""

    @property
    @abstractmethod
    def value(self) -> Any:
        """JSON, the payload of Connect's envelope, or Avro, with decimals and times decoded. None for a tombstone."""

    @property
    @abstractmethod
    def headers(self) -> dict[str, bytes | None]: ...

    @property
    @abstractmethod
    def time(self) -> datetime:
        """The record's timestamp."""

    @property
    @abstractmethod
    def raw_key(self) -> bytes | None: ...

    @property
    @abstractmethod
    def raw_value(self) -> bytes | None: ...


class Speaker(ABC):
    """An I/O vertex, as its function sees it."""

    id: str
    """The address, `kind/key`."""

    @property
    def key(self) -> str:
        return key_of(self.id)

    @abstractmethod
    def send(self, target: str, msg: Any, time: Time = None, id: str | None = None) -> None:
        """Send a message, or a built-in command, to any address. `time` and `id` are as in `g.send`."""


class Call(Speaker):
    """One try at one message. What it sends is committed once, if it returns; if it raises, nothing is."""

    sender: str | None
    cause: tuple[str, int]
    """The address and version of the step that sent the message or, for a command, of the step that took it in."""
    time: datetime
    """The message's event time, which what the call sends inherits."""
    idempotency_key: str
    """The same for every try at this message, on any worker, and for no other message."""
    attempt: int
    """From 1. It starts again on a new worker."""

    @abstractmethod
    def reply(self, value: Any) -> None:
        """Answer `g.ask`, or message the sender."""


class Source(Speaker):
    """A run of a source."""

    @property
    @abstractmethod
    def cursor(self) -> Any:
        """Where to go on, or None at first. Assigning it commits it together with all that was sent before."""

    @cursor.setter
    @abstractmethod
    def cursor(self, value: Any) -> None: ...

    @abstractmethod
    async def flush(self) -> None:
        """Wait until all that was sent is committed, with the cursor as it stands."""


IoFunction = Callable[..., Coroutine[Any, Any, object]]


class IoSpec(msgspec.Struct, frozen=True):
    function: IoFunction
    concurrency: int
    retries: int
    timeout: float | None
    backoff: float

    def __post_init__(self) -> None:
        if not (isinstance(self.concurrency, int) and isinstance(self.retries, int)):
            raise DefinitionError("concurrency and retries must be whole numbers")
        timeout = math.inf if self.timeout is None else self.timeout
        if not (isinstance(timeout, int | float) and isinstance(self.backoff, int | float)):
            raise DefinitionError("timeout and backoff must be numbers of seconds; timeout may be None")
        if not (self.concurrency > 0 and timeout > 0 and self.retries >= 0 and 0 <= self.backoff < math.inf):
            raise DefinitionError("concurrency and timeout must be above 0, and retries and backoff at least 0")


class IngressSpec(msgspec.Struct, frozen=True):
    function: Callable[[Record], Iterable[tuple[Any, ...]] | None]
    skip_deleted: bool


def require_async(function: Callable[..., object], what: str) -> None:
    if not inspect.iscoroutinefunction(function):
        raise DefinitionError(
            f"{what} must be an `async def` that does not yield; run blocking code in it with asyncio.to_thread"
        )
