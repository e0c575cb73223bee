"""A real Apache Kafka on this machine, for development, tests and benchmarks. Needs the extra `[broker]`."""

from chronograph.broker.cluster import LocalKafka

__all__ = ["LocalKafka"]
