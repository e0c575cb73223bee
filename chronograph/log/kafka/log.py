"""The log protocol on Kafka."""

import threading
import time
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from contextlib import suppress
from functools import partial
from typing import Any, cast

from confluent_kafka import Consumer, KafkaError, KafkaException, Producer

from chronograph.log.kafka.admin import Admin
from chronograph.log.kafka.asking import Asker
from chronograph.log.kafka.clients import Clients
from chronograph.log.kafka.group import Group
from chronograph.log.kafka.member import KafkaMember
from chronograph.log.kafka.producing import RECORD_OVERHEAD, Failures, Lulls, produce, serve
from chronograph.log.kafka.reader import KafkaReader
from chronograph.log.protocol import Bounds, Member, Reader, TopicInfo
from chronograph.wire.records import Headers, Outgoing, Place
from chronograph.wire.topics import Topics, TopicSpec

_LOOK_SECONDS = 0.5
_TOPIC_FACTS_SECONDS = 10.0
_TOPIC_FACTS_MAX = 4096
_BOUNDED = {"fetch.wait.max.ms": 5, "queued.max.messages.kbytes": 32_768}
_ENDLESS = {
    "queued.max.messages.kbytes": 16_384,
    "fetch.max.bytes": 4 * 1024 * 1024,
    "fetch.message.max.bytes": 262_144,
}


class KafkaLog:
    embedded = False

    def __init__(self, servers: str, name: str, settings: Mapping[str, Any] | None, timeout: float) -> None:
        self._clients = Clients(servers, settings)
        asker = Asker(self._clients, timeout)
        self._admin = Admin(self._clients, asker)
        self._group = Group(self._clients, asker, name)
        self.worker = self._group.worker
        self._topics = Topics(name)
        self.address = self._clients.address
        self._timeout = timeout
        self._lock = threading.Lock()
        self._producer: Producer | None = None
        self._failures = Failures()
        self._lulls = Lulls()
        self._appended = 0
        self._spare_consumers: list[tuple[Consumer, set[Place]]] = []
        self._topic_facts: dict[str, tuple[float, Mapping[str, str] | str]] = {}
        self._limits: dict[str, int] = {}
        self._arrival = threading.Event()

    @property
    def timeout(self) -> float:
        return self._admin.timeout

    def topic_names(self) -> Collection[str]:
        return self._admin.topic_names()

    def describe(self, topics: Iterable[str]) -> dict[str, TopicInfo]:
        return self._admin.describe(topics)

    def partition_counts(self, topics: Iterable[str]) -> dict[str, int]:
        return self._admin.partition_counts(topics)

    def incarnation(self, topic: str) -> str:
        return self._admin.incarnation(topic)

    def create(self, specs: Sequence[TopicSpec]) -> None:
        self._admin.create(specs)

    def grow(self, topics: Iterable[str], partitions: int) -> None:
        self._admin.grow(topics, partitions)

    def refusal(self, topic: str, size: int, keyed: bool) -> str | None:
        now = time.monotonic()
        until, facts = self._topic_facts.get(topic, (0.0, ""))
        if now > until:
            if len(self._topic_facts) > _TOPIC_FACTS_MAX:
                self._topic_facts.clear()
            facts = self._admin.writable(topic)
            # Whoever has just created the missing topic should not have to wait.
            self._topic_facts[topic] = now + (0.1 if isinstance(facts, str) else _TOPIC_FACTS_SECONDS), facts
        if isinstance(facts, str):
            return facts
        self._limits[topic] = int(facts.get("max.message.bytes", 1_048_588))
        if size + RECORD_OVERHEAD > self._limits[topic]:
            return f"{size:,} bytes are over the topic's limit, max.message.bytes"
        if not keyed and "compact" in facts.get("cleanup.policy", ""):
            return "it is compacted, so pass key="
        return None

    def _plain_producer(self) -> Producer:
        with self._lock:
            if self._producer is None:
                self._producer = self._clients.producer(
                    {"on_delivery": self._failures.delivered},
                    {"message.timeout.ms": max(10, int(self._timeout * 1000))},
                )
                # A new producer asks for its id only after half a second, or when it hears of a topic.
                with suppress(KafkaException):
                    self._producer.list_topics(self._topics.meta, _LOOK_SECONDS)
            return self._producer

    def append(
        self,
        topic: str,
        partition: int,
        value: bytes | None,
        key: bytes | None = None,
        headers: Headers | None = None,
        timestamp_ms: int = 0,
    ) -> None:
        producer = self._producer if self._producer is not None else self._plain_producer()
        if self._lulls.wanted:
            self._lulls.give_way()
        self._failures.expect()
        try:
            record = Outgoing(topic, partition, value, key, headers)  # type: ignore[arg-type]
            produce(producer, record, None, timestamp_ms)
            self._appended += 1
            if polling := self._appended % 1024 == 0:
                serve(producer.poll, 0)
        except KafkaException as error:
            self._forget(producer, error.args[0])
            raise self._clients.error(error.args[0], f"writing to {topic}") from None
        if polling and self._failures.are_news():
            self.flush()

    def flush(self) -> None:
        if self._producer is None and not self._failures.are_news():
            return
        producer = self._plain_producer()
        try:
            self._lulls.drain(producer, self.timeout)
        except KafkaException as error:
            if self.timeout < self._timeout and not error.args[0].fatal():
                # Only this caller is out of time. The records may still arrive.
                raise self._clients.error(error.args[0], "writing records") from None
            self._failures.delivered(error.args[0])
            producer.purge()
            producer.poll(0)
        if failure := self._failures.report():
            self._forget(producer, failure)
            raise self._clients.error(failure, "writing records, some of which may not have arrived")

    def _forget(self, producer: Producer, error: KafkaError) -> None:
        if (error.fatal() or error.code() == KafkaError._FATAL) and self._producer is producer:
            self._producer = None

    def post(self, records: Sequence[Outgoing]) -> None:
        producer = self._plain_producer()
        try:
            for record in records:
                produce(producer, record, lambda error, message: None)  # Else a failure would be the next flush's.
            serve(producer.poll, 0)  # A record stays in memory until its report is served.
        except KafkaException as error:
            self._forget(producer, error.args[0])

    def write(self, records: Sequence[Outgoing]) -> list[int]:
        producer = self._plain_producer()
        results: dict[int, KafkaError | int] = {}

        def delivered(index: int, error: KafkaError | None, message: Any) -> None:
            results[index] = message.offset() if error is None else error

        with self._clients.doing(f"writing to {records[0].topic}"):
            try:
                for index, record in enumerate(records):
                    produce(producer, record, partial(delivered, index))
                while len(results) < len(records):  # Another thread's flush may be running the callback.
                    self._lulls.drain(producer, self.timeout)
                for result in results.values():
                    if isinstance(result, KafkaError):
                        raise KafkaException(result)
            except KafkaException as error:
                self._forget(producer, error.args[0])
                raise
        return [cast(int, results[index]) for index in range(len(records))]

    def bounds(self, places: Iterable[Place], *, committed: bool = False) -> dict[Place, Bounds]:
        return self._admin.bounds(places, committed)

    def reader(self, positions: Mapping[Place, int], *, bounded: bool = False) -> Reader:
        # librdkafka wants a group id even where no group is joined. A partition's end wakes a bounded read.
        fixed = {"group.id": f"{self._topics.graph}.readers", "enable.partition.eof": bounded}
        with self._lock:
            spare = self._spare_consumers.pop() if bounded and self._spare_consumers else None
        consumer, known_places = spare or (self._clients.consumer(fixed, _BOUNDED if bounded else _ENDLESS), set())
        release = partial(self._keep, known_places) if bounded else Consumer.close
        return KafkaReader(consumer, known_places, positions, self._clients, self._admin, release)

    def _keep(self, known_places: set[Place], consumer: Consumer) -> None:
        consumer.unassign()
        with self._lock:
            self._spare_consumers.append((consumer, known_places))

    def wait(self, readers: Sequence[Reader], timeout: float) -> None:
        for reader in readers:
            cast(KafkaReader, reader).watch(self._arrival)
        self._arrival.wait(timeout)
        self._arrival.clear()  # The caller now looks at everything that may have set it.

    def wake(self) -> None:
        self._arrival.set()

    def trim(self, place: Place, offset: int) -> None:
        self._admin.trim(place, offset)

    def join(self, uuid: str, before_revoke: Callable[[], None]) -> Member:
        self._topic_facts.clear()  # A topic that vanished may be why the last transaction failed.
        return KafkaMember(self._clients, self._group, self._topics, uuid, self.timeout, self._limits, before_revoke)

    def members(self) -> frozenset[str]:
        return frozenset(self._group.shards())

    def owners(self) -> dict[int, str] | None:
        members = self._group.shards()
        return {shard: worker for worker, shards in members.items() for shard in shards} if members else None

    def close(self) -> None:
        while self._spare_consumers:
            self._spare_consumers.pop()[0].close()
        if self._producer is not None:
            self._producer.purge()
            self._producer.poll(0)
            self._producer = None
