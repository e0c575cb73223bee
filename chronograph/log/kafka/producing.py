"""Hands records to a producer, and learns what became of them."""

import threading
import time
from collections.abc import Callable
from typing import Any

from confluent_kafka import KafkaError, KafkaException, Producer

from chronograph.wire.records import Outgoing

Delivered = Callable[[KafkaError | None, Any], None]

RECORD_OVERHEAD = 128
_LOOKS = 100
_LOOK_SECONDS = 5.0
_LULL_SECONDS = 5.0


class Failures:
    """Failed deliveries of a producer that threads share. Each thread whose record it may have been is told."""

    def __init__(self) -> None:
        self._count = 0
        self._reported = 0
        self._latest: KafkaError | None = None
        self._thread = threading.local()

    def delivered(self, error: KafkaError | None, message: Any = None) -> None:
        if error is not None:
            self._count += 1
            if error.code() not in (KafkaError._PURGE_QUEUE, KafkaError._PURGE_INFLIGHT) or self._latest is None:
                self._latest = error

    def expect(self) -> None:
        """This thread is about to queue a record."""
        self._thread.__dict__.setdefault("since", self._count)

    def are_news(self) -> bool:
        since: int = self._thread.__dict__.get("since", self._count)
        return self._count > min(since, self._reported)

    def report(self) -> KafkaError | None:
        """After a flush: the failure to tell this thread of, if any."""
        news, self._reported = self.are_news(), self._count
        self._thread.__dict__.pop("since", None)
        return self._latest if news else None


class Lulls:
    """A drain ends only when the queue is empty, so threads that go on queuing give way to it for a while."""

    def __init__(self) -> None:
        self.wanted: list[threading.Event] = []

    def drain(self, producer: Producer, patience: float) -> None:
        self.wanted.append(over := threading.Event())
        try:
            drain(producer, patience)
        finally:
            self.wanted.remove(over)
            over.set()

    def give_way(self) -> None:
        for over in self.wanted.copy():
            over.wait(_LULL_SECONDS)
            over.set()  # The brokers may be down, and records are then buffered as ever.


def produce(producer: Producer, record: Outgoing, delivered: Delivered | None, timestamp_ms: int = 0) -> None:
    """Queue a record, waiting while the queue is full. Records time out, so the wait ends."""
    extra: dict[str, Any] = {"headers": list(record.headers)} if record.headers else {}
    looks = _LOOKS
    while True:
        try:
            producer.produce(
                record.topic, record.value, record.key, record.partition, delivered, timestamp=timestamp_ms, **extra
            )
        except BufferError:
            serve(producer.poll, 0.01)
        except KafkaException as error:
            if error.args[0].code() != KafkaError._UNKNOWN_PARTITION or not (looks := looks - 1):
                raise
            producer.list_topics(record.topic, _LOOK_SECONDS)  # The graph has grown since it last looked.
            time.sleep(0.01)
        else:
            return


def serve(poll: Callable[[float], int], seconds: float) -> int:
    """Call a producer's `poll` or `flush`. confluent-kafka loses a fatal error if a delivery report follows it."""
    try:
        return poll(seconds)
    except SystemError:
        words = "the producer failed for good, as it does when authorization failed; check that this user may write"
        raise KafkaException(KafkaError(KafkaError._FATAL, words, fatal=True)) from None


def drain(producer: Producer, patience: float) -> None:
    """Wait until each queued record is delivered or has failed, or until none was for `patience` seconds."""
    left, moved = len(producer), time.monotonic()
    while now := serve(producer.flush, min(patience, 1.0)):
        if now < left:
            moved = time.monotonic()
        elif time.monotonic() - moved >= patience:
            raise KafkaException(KafkaError(KafkaError._MSG_TIMED_OUT))
        left = now
