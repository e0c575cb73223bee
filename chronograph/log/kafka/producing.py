"""Hands records to a producer, and learns what became of them."""

import time
from collections.abc import Callable
from typing import Any

from confluent_kafka import KafkaError, KafkaException, Producer

from chronograph.wire.records import Outgoing

Delivered = Callable[[KafkaError | None, Any], None]


def produce(producer: Producer, record: Outgoing, delivered: Delivered | None, timestamp_ms: int = 0) -> None:
    """Queue a record, waiting while the queue is full. Records time out, so the wait ends."""
    extra: dict[str, Any] = {"headers": list(record.headers)} if record.headers else {}
    while True:
        try:
            producer.produce(
                record.topic, record.value, record.key, record.partition, delivered, timestamp=timestamp_ms, **extra
            )
        except BufferError:
            producer.poll(0.01)
        else:
            return


def drain(producer: Producer, patience: float) -> None:
    """Wait until each queued record is delivered or has failed, or until none was for `patience` seconds."""
    left, moved = len(producer), time.monotonic()
    while now := producer.flush(min(patience, 1.0)):
        if now < left:
            moved = time.monotonic()
        elif time.monotonic() - moved >= patience:
            raise KafkaException(KafkaError(KafkaError._MSG_TIMED_OUT))
        left = now
