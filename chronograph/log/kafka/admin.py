"""Topics and offsets, through Kafka's admin interface."""

import time
from collections.abc import Collection, Iterable, Mapping, Sequence
from concurrent.futures import Future
from typing import Any

from confluent_kafka import IsolationLevel, KafkaError, KafkaException, TopicCollection, TopicPartition
from confluent_kafka.admin import (
    AclOperation,
    AdminClient,
    ConfigResource,
    NewPartitions,
    NewTopic,
    OffsetSpec,
    ResourceType,
)

from chronograph.log.kafka.asking import UNKNOWN, Asker
from chronograph.log.kafka.clients import DENIED, Clients
from chronograph.log.protocol import Bounds, TopicInfo
from chronograph.model.errors import LogError, Unreachable
from chronograph.wire.records import Place
from chronograph.wire.topics import TopicSpec

_REPLICAS = 3


class Admin:
    def __init__(self, clients: Clients, asker: Asker) -> None:
        self._clients = clients
        self._asker = asker
        self._call = asker.call

    @property
    def timeout(self) -> float:
        return self._asker.timeout

    def _metadata(self) -> Any:
        def request(admin: AdminClient, seconds: float) -> dict[None, Future[Any]]:
            future: Future[Any] = Future()
            future.set_result(admin.list_topics(timeout=seconds))
            return {None: future}

        return self._call("listing topics", request)[None]

    def topic_names(self) -> Collection[str]:
        return list(self._metadata().topics)

    def _descriptions(self, topics: Iterable[str], tolerated: Collection[int] = ()) -> dict[str, Any]:
        names = TopicCollection(list(topics))
        return self._call(
            "describing topics",
            lambda admin, seconds: admin.describe_topics(
                names, include_authorized_operations=True, request_timeout=seconds
            ),
            {*UNKNOWN, *tolerated},
        )

    def _configs(self, kind: Any, names: Iterable[str], tolerated: Collection[int] = ()) -> dict[str, dict[str, str]]:
        resources = [ConfigResource(kind, name) for name in names]
        if not resources:
            return {}
        found = self._call(
            "reading settings",
            lambda admin, seconds: admin.describe_configs(resources, request_timeout=seconds),
            tolerated,
        )
        return {key.name: {name: entry.value for name, entry in entries.items()} for key, entries in found.items()}

    def _with_settings(
        self, topics: Iterable[str], tolerated: Collection[int] = ()
    ) -> dict[str, tuple[Any, dict[str, str]]]:
        """Each topic's description and settings. One that is deleted between the two requests is left out."""
        found = self._descriptions(topics, tolerated)
        try:
            configs = self._configs(ResourceType.TOPIC, found, tolerated)
        except LogError as error:
            if isinstance(error, Unreachable) or (left := self._descriptions(found, tolerated)).keys() == found.keys():
                raise
            return self._with_settings(left, tolerated) if left else {}
        return {name: (topic, configs.get(name, {})) for name, topic in found.items()}

    def describe(self, topics: Iterable[str]) -> dict[str, TopicInfo]:
        return {
            name: TopicInfo(len(topic.partitions), min(len(part.replicas) for part in topic.partitions), settings)
            for name, (topic, settings) in self._with_settings(topics).items()
        }

    def partition_counts(self, topics: Iterable[str]) -> dict[str, int]:
        return {name: len(topic.partitions) for name, topic in self._descriptions(topics).items()}

    def incarnation(self, topic: str) -> str:
        description = self._descriptions([topic]).get(topic)
        return str(description.topic_id) if description else ""

    def writable(self, topic: str) -> Mapping[str, str] | str:
        """The settings of a topic that this client may write to, or else why it may not."""
        found = self._with_settings([topic], {*DENIED, KafkaError.TOPIC_EXCEPTION})
        if not found:
            return "there is no such topic, or this worker may not see it; create it"
        description, settings = found[topic]
        allowed = description.authorized_operations
        if description.is_internal or (allowed and not {AclOperation.WRITE, AclOperation.ALL} & set(allowed)):
            return "this worker may not write to it"
        return settings

    def create(self, specs: Sequence[TopicSpec]) -> None:
        metadata = self._metadata()
        missing = [spec for spec in specs if spec.name not in metadata.topics]
        if not missing:
            return
        # Only live brokers are listed. The cluster's own replication says how many there should be.
        settings = self._configs(ResourceType.BROKER, [str(min(metadata.brokers))], DENIED)
        intended = [int(config.get("offsets.topic.replication.factor") or 1) for config in settings.values()]
        replicas = min(_REPLICAS, max([len(metadata.brokers), *intended]))
        in_sync = {"min.insync.replicas": str(max(1, replicas - 1))}
        topics = [NewTopic(spec.name, spec.partitions, replicas, config=spec.config | in_sync) for spec in missing]
        self._call(
            f"creating {', '.join(spec.name for spec in missing)}",
            lambda admin, seconds: admin.create_topics(topics, request_timeout=seconds, operation_timeout=seconds),
            {KafkaError.TOPIC_ALREADY_EXISTS},
        )
        self._await_leaders([spec.name for spec in specs], 1)

    def grow(self, topics: Iterable[str], partitions: int) -> None:
        if short := [name for name, count in self.partition_counts(topics).items() if count < partitions]:
            wanted = [NewPartitions(name, partitions) for name in short]
            self._call(
                f"adding partitions to {', '.join(short)}",
                lambda admin, seconds: admin.create_partitions(
                    wanted, request_timeout=seconds, operation_timeout=seconds
                ),
                {KafkaError.INVALID_PARTITIONS},  # Another worker was quicker.
            )
            self._await_leaders(short, partitions)

    def _await_leaders(self, topics: list[str], least: int) -> None:
        """Return once each topic has at least so many partitions, and each of those a leader that answers."""
        deadline = time.monotonic() + self.timeout
        while len(counts := self.partition_counts(topics)) < len(topics) or min(counts.values()) < least:
            if time.monotonic() > deadline:
                raise LogError(f"{self._clients.address} does not list what it has just created; is it being deleted?")
            time.sleep(0.01)
        self.bounds([(name, index) for name, count in counts.items() for index in range(count)], False)

    def bounds(self, places: Iterable[Place], committed: bool) -> dict[Place, Bounds]:
        partitions = [TopicPartition(*place) for place in places]
        if not partitions:
            return {}
        level = IsolationLevel.READ_COMMITTED if committed else IsolationLevel.READ_UNCOMMITTED

        def request(admin: AdminClient, seconds: float) -> dict[tuple[Place, bool], Future[Any]]:
            futures = {
                ((partition.topic, partition.partition), end): future
                for end, spec in ((False, OffsetSpec.earliest()), (True, OffsetSpec.latest()))
                for partition, future in admin.list_offsets(
                    dict.fromkeys(partitions, spec), isolation_level=level, request_timeout=seconds
                ).items()
            }
            # While leaders change, librdkafka may report neither an offset nor an error.
            if any(future.result().offset < 0 for future in futures.values()):
                raise KafkaException(KafkaError(KafkaError.OFFSET_NOT_AVAILABLE))
            return futures

        topics = {partition.topic for partition in partitions}
        found = self._call(f"looking up offsets in {partitions[0].topic}", request, leaders_of=topics)
        return {place: Bounds(found[place, False].offset, found[place, True].offset) for place, end in found if end}

    def trim(self, place: Place, offset: int) -> None:
        partitions = [TopicPartition(*place, offset)]
        self._call(
            f"deleting old records of {place[0]}",
            lambda admin, seconds: admin.delete_records(partitions, request_timeout=seconds, operation_timeout=seconds),
            leaders_of=place[:1],
        )
