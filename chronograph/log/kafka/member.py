"""A worker's place in the consumer group, and its transactions.

The group's consumer fetches nothing: it is there for the assignment, and for the generation that fences a commit.
Fencing has two halves. A transaction carries the generation in which its shards were assigned, so an ousted owner's
next commit fails. And a new owner initialises each shard's transactional id, which ends a dead owner's open
transaction at once, where its time-out would take a minute.
"""

from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import Future, ThreadPoolExecutor, wait
from contextlib import suppress
from functools import partial
from typing import Any

from confluent_kafka import Consumer, KafkaError, KafkaException, Producer, TopicPartition

from chronograph.log.kafka.clients import DENIED, Clients
from chronograph.log.kafka.errand import Errands
from chronograph.log.kafka.group import Group
from chronograph.log.kafka.producing import RECORD_OVERHEAD, drain, produce
from chronograph.model.errors import Fenced, LogError
from chronograph.wire.records import Outgoing, Place
from chronograph.wire.topics import Topics

_GROUP = {
    "heartbeat.interval.ms": 150,  # Only its next heartbeat tells a worker that another has left.
    "max.poll.interval.ms": 120_000,
    "topic.metadata.refresh.interval.ms": 5000,  # So that added partitions are noticed soon.
}
_TRANSACTION_MS = 60_000
_WAIT_SECONDS = 0.1
_OFFSETS_SECONDS = 10.0
_LOOK_SECONDS = 0.5
_INITIALISERS = 16


class KafkaMember:
    def __init__(
        self,
        clients: Clients,
        group: Group,
        topics: Topics,
        uuid: str,
        timeout: float,
        limits: Mapping[str, int],
        before_revoke: Callable[[], None],
    ) -> None:
        self._clients = clients
        self._topics = topics
        self._uuid = uuid
        self._timeout = timeout
        self._limits = limits
        self._before_revoke = before_revoke
        self._shards: frozenset[int] = frozenset()
        self._changed = False
        self._generation: Any = None
        self._pool = ThreadPoolExecutor(_INITIALISERS, "chronograph-fence")
        self._errands = Errands("chronograph-offsets")
        self._producers: list[Future[Producer]] = []
        self._producer: Producer | None = None
        self._consumer = clients.consumer(
            {"group.id": group.id, "client.id": group.worker, "partition.assignment.strategy": "range"}, _GROUP
        )
        self._consumer.subscribe(
            [topics.commands], on_assign=self._assigned, on_revoke=self._revoked, on_lost=self._revoked
        )

    def _assigned(self, consumer: Consumer, partitions: list[TopicPartition]) -> None:
        consumer.assign([])
        self._shards = frozenset(partition.partition for partition in partitions)
        self._generation = consumer.consumer_group_metadata()
        self._changed = True

    def _revoked(self, consumer: Consumer, partitions: list[TopicPartition]) -> None:
        self._before_revoke()
        self._drop_producers()
        self._shards = frozenset()
        self._changed = True

    def _drop_producers(self) -> None:
        for future in self._producers:
            future.cancel()
        self._producers, self._producer = [], None

    def poll(self) -> frozenset[int] | None:
        with self._clients.doing("joining the workers' group"):
            event = self._consumer.poll(0 if self._shards else _WAIT_SECONDS / 5)
        if event is not None and (error := event.error()) is not None:
            if error.code() in DENIED or error.code() == KafkaError.INVALID_SESSION_TIMEOUT:
                raise self._clients.error(error, "joining the workers' group")
            if error.fatal() or error.code() in (KafkaError._MAX_POLL_EXCEEDED, KafkaError.UNKNOWN_TOPIC_OR_PART):
                raise Fenced(error.str())
        changed, self._changed = self._changed, False
        return self._shards if changed else None

    def refresh(self) -> None:
        with suppress(KafkaException):  # Else the periodic look at the topic does it.
            self._consumer.list_topics(timeout=_OFFSETS_SECONDS)

    def fence(self) -> bool:
        try:
            if self._producer is None:
                if not self._producers:
                    self._producers = [self._pool.submit(self._initialise, shard) for shard in sorted(self._shards)]
                if wait(self._producers, _WAIT_SECONDS).not_done:
                    return False
                self._producer, *_ = [future.result() for future in self._producers]
                self._producers = []
            # Under read_committed this waits out a commit that an earlier owner still has under way.
            asked = [TopicPartition(self._topics.commands, shard) for shard in self._shards]
            try:
                return not any(partition.error for partition in self._consumer.committed(asked, 1.0))
            except KafkaException as error:
                if error.args[0].code() in DENIED:
                    raise
                return False
        except KafkaException as error:
            raise self._translate(error.args[0]) from None

    def _initialise(self, shard: int) -> Producer:
        producer = self._clients.producer(
            {"transactional.id": f"{self._topics.graph}.{self._uuid}-{shard}"},
            {"transaction.timeout.ms": _TRANSACTION_MS, "linger.ms": 5},
        )
        # The first answer makes librdkafka drop its bootstrap connection, and the second comes over a lasting one. If
        # the search for the coordinator is cut off by that change, it rests for half a second.
        for topic in self._topics.events, self._topics.messages:
            with suppress(KafkaException):
                producer.list_topics(topic, _LOOK_SECONDS)
        producer.init_transactions(self._timeout)
        return producer

    def commit(self, records: Sequence[Outgoing], offsets: Mapping[int, int]) -> Mapping[Place, int]:
        producer = self._producer
        if producer is None:
            raise Fenced("the shards were taken away")
        ends: dict[Place, int] = {}

        def delivered(error: KafkaError | None, message: Any) -> None:
            if error is None:
                ends[message.topic(), message.partition()] = message.offset() + 1

        positions = [TopicPartition(self._topics.commands, shard, offset) for shard, offset in offsets.items()]
        try:
            # A record that fails leaves the transaction unable to commit, so none needs watching for that.
            producer.begin_transaction()
            queued: Counter[str] = Counter()
            for record in records:
                if limit := self._limits.get(record.topic):  # The broker holds a whole batch of records to this limit.
                    size = len(record.value) + len(record.key or b"") + RECORD_OVERHEAD
                    if queued[record.topic] + size > limit:
                        drain(producer, self._timeout)
                        queued.clear()
                    queued[record.topic] += size
                produce(producer, record, delivered if record.topic == self._topics.events else None)
            drain(producer, self._timeout)
            # If the group's coordinator goes down during this call, librdkafka 2.16 may never return from it.
            send = partial(producer.send_offsets_to_transaction, positions, self._generation, self._timeout)
            self._errands.run(send, min(self._timeout, _OFFSETS_SECONDS))
            producer.commit_transaction(self._timeout)
        except KafkaException as error:
            # Never retried or aborted: a late request of this producer could end its next transaction.
            self._producer = None
            producer.purge()
            raise self._translate(error.args[0]) from None
        return ends

    def _translate(self, error: KafkaError) -> LogError:
        if error.code() in DENIED or error.code() == KafkaError.INVALID_TRANSACTION_TIMEOUT:
            return self._clients.error(error, "a transaction")
        return Fenced(f"a transaction at {self._clients.address} failed: {error.str()}")

    def close(self) -> None:
        self._drop_producers()
        self._pool.shutdown(wait=False)
        self._errands.close()
        with suppress(KafkaException, RuntimeError):
            self._consumer.close()
