"""Reads assigned partitions at explicit offsets, outside any group."""

import queue
import threading
import time
from collections.abc import Callable, Collection, Mapping, Sequence
from typing import cast

from confluent_kafka import Consumer, KafkaError, Message, TopicPartition

from chronograph.log.gaps import out_of_range
from chronograph.log.kafka.admin import Admin
from chronograph.log.kafka.clients import DENIED, Clients
from chronograph.model.errors import LogDamaged
from chronograph.wire.records import Place, Record

_WATCH_SECONDS = 0.1
_CORRUPT = {KafkaError._BAD_MSG, KafkaError._BAD_COMPRESSION, KafkaError.INVALID_MSG}


class KafkaReader:
    def __init__(
        self,
        consumer: Consumer,
        known_places: set[Place],
        positions: Mapping[Place, int],
        clients: Clients,
        admin: Admin,
        release: Callable[[Consumer], None],
    ) -> None:
        self._consumer = consumer
        self._starts = dict(positions)
        self._clients = clients
        self._admin = admin
        self._release = release
        self._watcher: _Watcher | None = None
        self._held: set[Place] = set()
        with clients.doing("assigning partitions"):
            # Left alone, a consumer that is connected already looks up a new topic or partition only at its next scan.
            # Once it fetches, each look would wait behind a fetch.
            for topic in {topic for topic, _ in positions.keys() - known_places}:
                found = consumer.list_topics(topic, admin.timeout).topics[topic]
                known_places.update((topic, partition) for partition in found.partitions)
            consumer.assign([TopicPartition(*place, offset) for place, offset in positions.items()])

    def take(self, limit: int, timeout: float = 0.0) -> Sequence[Record]:
        with self._clients.doing("reading"):
            if self._watcher is not None and self._watcher.armed:
                if (messages := self._watcher.collect(timeout)) is None:
                    return []
            else:
                # `consume` would wait out its timeout unless it filled up. So wait for one record, then drain.
                first = self._consumer.poll(timeout) if timeout else None
                messages = [] if first is None else [first]
            if limit > len(messages):
                messages += self._consumer.consume(limit - len(messages), 0)
        if any(map(Message.error, messages)):
            messages = [message for message in messages if self._is_record(message)]
        return cast(Sequence[Record], messages)

    def _is_record(self, message: Message) -> bool:
        error = message.error()
        if error is None:
            return True
        if error.code() in (KafkaError._AUTO_OFFSET_RESET, KafkaError.OFFSET_OUT_OF_RANGE):
            raise self._out_of_range(error)
        if error.code() in _CORRUPT:
            raise LogDamaged(f"{message.topic()} partition {message.partition()} is damaged: {error.str()}")
        if error.code() in DENIED or error.fatal():
            raise self._clients.error(error, "reading")
        return False  # The end of a partition, or trouble that librdkafka gets over by itself.

    def _out_of_range(self, error: KafkaError) -> LogDamaged:
        for place, bounds in self._admin.bounds(self._starts, False).items():
            if not bounds.start <= self.position(place) <= bounds.end:
                return out_of_range(place, self.position(place), bounds)
        return LogDamaged(f"a topic at {self._clients.address} was cut short or created again: {error.str()}")

    def hold(self, places: Collection[Place]) -> None:
        held, self._held = self._held, set(places)
        for change, changed in (self._consumer.pause, self._held - held), (self._consumer.resume, held - self._held):
            if changed:
                with self._clients.doing("pausing partitions"):
                    change([TopicPartition(*place) for place in changed])

    def position(self, place: Place) -> int:
        # Before the first record librdkafka gives a negative position.
        return max(self._starts[place], self._consumer.position([TopicPartition(*place)])[0].offset)

    def watch(self, arrival: threading.Event) -> None:
        """Set `arrival` when the next record comes. librdkafka cannot wait on two consumers, so a thread does."""
        if self._watcher is None:
            self._watcher = _Watcher(self._consumer)
        self._watcher.arm(arrival)

    def close(self) -> None:
        if self._watcher is not None:
            self._watcher.close(lambda: self._release(self._consumer))
        else:
            self._release(self._consumer)


class _Watcher:
    """While it is armed, only its thread polls the consumer, which keeps the records in order."""

    def __init__(self, consumer: Consumer) -> None:
        self.armed = False
        self._consumer = consumer
        self._orders: queue.SimpleQueue[threading.Event | None] = queue.SimpleQueue()
        self._found: queue.SimpleQueue[Message | Exception] = queue.SimpleQueue()
        self._closing: Callable[[], None] | None = None
        threading.Thread(target=self._run, name="chronograph-watch", daemon=True).start()

    def arm(self, arrival: threading.Event) -> None:
        if not self.armed:
            self.armed = True
            self._orders.put(arrival)
        elif not self._found.empty():
            arrival.set()

    def collect(self, timeout: float) -> list[Message] | None:
        try:
            found = self._found.get(timeout > 0, timeout)
        except queue.Empty:
            return None
        self.armed = False
        if isinstance(found, Exception):
            raise found
        return [found]

    def _run(self) -> None:
        while arrival := self._orders.get():
            found: Message | Exception | None = None
            while found is None and self._closing is None:
                try:
                    found = self._consumer.poll(_WATCH_SECONDS)
                except Exception as error:
                    found = error
                time.sleep(0.002 if found is None else 0)  # Polls back to back would keep other calls out for ever.
            if found is not None:
                self._found.put(found)
                arrival.set()
        assert self._closing is not None
        self._closing()

    def close(self, then: Callable[[], None]) -> None:
        """Returns at once; the thread calls `then` when its poll ends."""
        self._closing = then
        self._orders.put(None)
