"""Whether a cluster serves, found out as a client would."""

import logging
from collections.abc import Mapping
from typing import Any

from confluent_kafka import Consumer, KafkaException, Producer, TopicPartition

from chronograph.broker.ports import HOST

_NAME = "local-kafka-readiness"
_ATTEMPT_SECONDS = 1.0
# Refused connections are expected here. A logger outside the hierarchy keeps them from the user.
_SILENT = logging.Logger(_NAME, logging.CRITICAL + 1)


def obstacle(ports: Mapping[int, int]) -> str | None:
    """Why the nodes (number -> port) are not yet a whole, working cluster; None if they are.

    Asking for a transaction and for a group's offsets makes Kafka create and load its two internal topics.
    """
    config: dict[str, Any] = {
        "bootstrap.servers": ",".join(f"{HOST}:{port}" for port in ports.values()),
        "logger": _SILENT,
        "reconnect.backoff.ms": 20,
        "reconnect.backoff.max.ms": 50,
        "retry.backoff.ms": 20,
        "retry.backoff.max.ms": 50,
    }
    producer = Producer({**config, "transactional.id": _NAME})
    consumer = Consumer({**config, "group.id": _NAME, "coordinator.query.interval.ms": 50})
    try:
        cluster = producer.list_topics(timeout=_ATTEMPT_SECONDS)
        if set(cluster.brokers) != set(ports):
            return f"nodes {sorted(ports)} run, but the cluster lists {sorted(cluster.brokers)}"
        producer.init_transactions(_ATTEMPT_SECONDS)
        consumer.committed([TopicPartition(_NAME, 0)], timeout=_ATTEMPT_SECONDS)
        for topic in producer.list_topics(timeout=_ATTEMPT_SECONDS).topics.values():
            for partition in topic.partitions.values():
                running = ports.keys() & partition.replicas
                if running and (partition.leader not in running or not running <= set(partition.isrs)):
                    return f"the replicas of {topic.topic} partition {partition.id} are not in sync"
    except KafkaException as error:
        return str(error.args[0].str())
    finally:
        consumer.close()
        # Not producer.close(): after an init that timed out it tries to abort, and warns. Dropping it is enough.
        del producer
    return None
