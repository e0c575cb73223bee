"""Kafka Streams."""

import os
import shutil
import struct
from collections.abc import Iterable

from platformdirs import user_cache_path

from benchmarks.relay import kafka
from benchmarks.relay.job import ACCOUNTS, done_topic
from benchmarks.relay.systems.base import ROOT, System, latest_states, run_tool
from benchmarks.relay.workload import BenchmarkError
from chronograph.broker.java import KAFKA_VERSION, LOG4J, jars, java_command, kafka_artifact

_COORDINATES = (kafka_artifact("kafka-streams"), LOG4J)
_CLASSES = user_cache_path("chronograph") / "benchmarks" / "relay-classes"
_JVM = ("-Xms2g", "-Xmx2g", "-XX:+UseParallelGC", "-XX:-UsePerfData")


class Streams(System):
    title = f"Kafka Streams {KAFKA_VERSION}"
    commit_intervals = {  # noqa: RUF012
        "backlog": (100, 30, 500),
        "backlog-hops": (100, 30, 300),
        "latency-hops": (0, 2, 10),
        "latency": (0, 2, 10),
    }

    @classmethod
    def install(cls) -> None:
        if not (javac := shutil.which("javac")):
            raise BenchmarkError(
                "The Kafka Streams job is Java source, and there is no javac on PATH. "
                "Install a JDK, 17 or later, or leave it out with: --systems chronograph quix"
            )
        classpath = os.pathsep.join(map(str, jars(_COORDINATES)))
        source = ROOT / "benchmarks" / "relay" / "apps" / "Relay.java"
        arguments = ("--release", "17", "-proc:none", "-cp", classpath, "-d", _CLASSES, source)
        run_tool("compile the Kafka Streams job, which needs JDK 17 or later", javac, *arguments)

    def prepare(self) -> list[str]:
        hops_topic = f"{self.name}.hops"
        kafka.create_topics(self.servers, self.commands_topic, hops_topic)
        topics = (self.commands_topic, hops_topic, done_topic(self.name))
        arguments = (self.servers, self.name, str(self.commit_interval), str(ACCOUNTS), *topics)
        return java_command(_COORDINATES, "Relay", *arguments, options=_JVM, classpath=[_CLASSES])

    def answers(self, steps: int) -> Iterable[tuple[int, int, int]]:
        states = latest_states(self.servers, f"{self.name}-accounts-changelog", steps)
        return ((account, *struct.unpack(">qq", state)) for account, state in states)
