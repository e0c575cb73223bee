"""Kafka Streams, whose workers are stream threads."""

from benchmarks.relay import kafka
from benchmarks.relay.job import ACCOUNTS, done_topic
from benchmarks.relay.systems.java import JavaSystem
from chronograph.broker.java import KAFKA_VERSION, LOG4J, kafka_artifact


class Streams(JavaSystem):
    title = f"Kafka Streams {KAFKA_VERSION}"
    main_class = "StreamsRelay"
    coordinates = (kafka_artifact("kafka-streams"), LOG4J)
    # The latencies come last, when thousands of commits have had the JVM compile their path.
    commit_intervals = {  # noqa: RUF012
        ("backlog", 1): (100, 30, 500),
        ("backlog", 2): (100, 30, 500),
        ("backlog-hops", 1): (100, 30, 300),
        ("load", 1): (10, 5, 2),
        ("load", 2): (5,),
        ("latency-hops", 1): (0, 2, 5, 10),
        ("latency", 1): (0, 2, 10),
    }

    def prepare(self) -> list[str]:
        hops_topic, self.states_topic = f"{self.name}.hops", f"{self.name}-accounts-changelog"
        kafka.create_topics(self.servers, self.commands_topic, hops_topic)
        numbers = map(str, (self.commit_interval, self.workers, ACCOUNTS))
        return [self.servers, self.name, *numbers, self.commands_topic, hops_topic, done_topic(self.name)]
