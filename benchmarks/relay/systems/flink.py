"""Flink in a MiniCluster, whose workers are its parallelism. It has no cycles, so it runs no hops."""

from benchmarks.relay import kafka
from benchmarks.relay.job import done_topic
from benchmarks.relay.systems.java import JavaSystem
from chronograph.broker.java import LOG4J

_VERSION = "2.2.1"


class Flink(JavaSystem):
    title = f"Flink {_VERSION}"
    main_class = "FlinkRelay"
    coordinates = (
        *(f"org.apache.flink:flink-{name}:{_VERSION}" for name in ("clients", "streaming-java", "connector-base")),
        "org.apache.flink:flink-connector-kafka:5.0.0-2.2",
        LOG4J,
    )
    options = ("--add-opens=java.base/java.lang=ALL-UNNAMED", "--add-opens=java.base/java.util=ALL-UNNAMED")
    # Flink commits when a checkpoint completes, so these are checkpoint intervals.
    commit_intervals = dict.fromkeys((("backlog", 1), ("backlog", 2)), (500, 200, 1000))

    def await_shares(self) -> None:
        """Flink joins no group, and shares out the partitions before it reads any."""

    def prepare(self) -> list[str]:
        topics = (self.commands_topic, self.states_topic)
        kafka.create_topics(self.servers, *topics)
        numbers = map(str, (self.commit_interval, self.workers))
        return [self.servers, self.name, *numbers, self.folder.as_uri(), *topics, done_topic(self.name)]
