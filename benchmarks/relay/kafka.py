"""The harness's own Kafka clients. They are the same for every system."""

import time
from collections.abc import Iterator
from contextlib import closing

from confluent_kafka import OFFSET_BEGINNING, Consumer, ConsumerGroupState, Message, Producer, TopicPartition
from confluent_kafka.admin import AdminClient, NewTopic

from benchmarks.relay.job import PARTITIONS
from benchmarks.relay.workload import BenchmarkError

STALL_SECONDS = 120


def administrator(servers: str) -> AdminClient:
    return AdminClient({"bootstrap.servers": servers, "log_level": 3})


def create_topics(servers: str, *names: str, partitions: int = PARTITIONS) -> None:
    admin = administrator(servers)
    for created in admin.create_topics([NewTopic(name, partitions) for name in names]).values():
        created.result()


def shares(admin: AdminClient, group: str, topic: str) -> list[set[int]]:
    """The partitions of the topic that each member of the group has, or nothing while the group is not stable."""
    found = admin.describe_consumer_groups([group])[group]
    if found.exception() or found.result().state != ConsumerGroupState.STABLE:
        return []
    assignments = (member.assignment.topic_partitions for member in found.result().members)
    return [{place.partition for place in places if place.topic == topic} for places in assignments]


def producer(servers: str, settings: dict[str, object]) -> Producer:
    # The peers need the commands where their own producers would put them, which is by murmur2.
    shared = {"bootstrap.servers": servers, "partitioner": "murmur2", "enable.idempotence": True, "log_level": 3}
    quick = {"socket.nagle.disable": True, "retry.backoff.ms": 1, "delivery.report.only.error": True}
    return Producer(shared | quick | settings)


def committed_reader(servers: str, topic: str, partitions: int) -> Consumer:
    consumer = Consumer(
        {
            "bootstrap.servers": servers,
            "group.id": "relay-harness",
            "enable.auto.commit": False,
            "isolation.level": "read_committed",
            "fetch.queue.backoff.ms": 1,
            "fetch.error.backoff.ms": 10,
            "socket.nagle.disable": True,
        }
    )
    consumer.assign([TopicPartition(topic, partition, OFFSET_BEGINNING) for partition in range(partitions)])
    return consumer


def read_exactly(servers: str, topic: str, count: int) -> Iterator[list[Message]]:
    """In batches, every committed record of a topic, which must come to hold `count` of them."""
    seen, progressed = 0, time.monotonic()
    with closing(committed_reader(servers, topic, PARTITIONS)) as consumer:
        while time.monotonic() - progressed < (STALL_SECONDS if seen < count else 1):
            if records := consumer.consume(10_000, timeout=0.1):
                seen += len(records)
                yield records
                progressed = time.monotonic()
    if seen != count:
        raise BenchmarkError(f"{topic} holds {seen:,} states for {count:,} steps.")
