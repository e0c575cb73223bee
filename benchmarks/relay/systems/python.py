"""The peers in Python. Each has an environment of its own, since its pins are not Chronograph's."""

import json
from collections.abc import Iterable
from typing import ClassVar

from benchmarks.environments import python_with
from benchmarks.relay import kafka
from benchmarks.relay.systems.base import System, latest_states


class PythonSystem(System):
    """Its job is a module of `apps`, which keeps each state as JSON."""

    module: ClassVar[str]
    # A package, its version, and what else to install.
    packages: ClassVar[tuple[str, ...]]

    @classmethod
    def install(cls) -> None:
        python_with(*cls.packages)

    def prepare(self) -> list[str]:
        topics = (self.commands_topic, self.states_topic)
        kafka.create_topics(self.servers, *topics)
        arguments = (self.servers, self.name, str(self.commit_interval), *topics)
        return [str(python_with(*self.packages)), "-m", f"benchmarks.relay.apps.{self.module}", *arguments]

    def answers(self, steps: int) -> Iterable[tuple[int, int, int]]:
        states = latest_states(self.servers, self.states_topic, steps)
        return ((account, *json.loads(state)) for account, state in states)


class Quix(PythonSystem):
    module = "quix_relay"
    packages = ("quixstreams", "3.28.1")
    title = f"Quix Streams {packages[1]}"
    commit_intervals = {  # noqa: RUF012
        ("backlog", 1): (200, 50, 1000),
        ("backlog", 2): (200, 50, 1000),
        ("backlog-hops", 1): (50, 20, 200),
    }
    modest_rate = 8000


class Faust(PythonSystem):
    module = "faust_relay"
    packages = ("faust-streaming", "0.15.3", "aiokafka<0.15", "cramjam", "orjson", "uvloop")
    title = f"Faust {packages[1]}, at least once"
    # It commits only its offsets, and no output waits for that, so it has no interval to tune.
    # Two of its workers leave this job's first commands unfinished, so it runs with one.
    commit_intervals = dict.fromkeys((("backlog", 1), ("backlog-hops", 1)), (None,))
    modest_rate = 1500
    # Creating all accounts would take longer than its measures.
    preloaded = False
