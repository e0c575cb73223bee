"""Quix Streams, in an environment of its own: it pins an older confluent-kafka than Chronograph needs."""

import json
from collections.abc import Iterable

from benchmarks.environments import python_with
from benchmarks.relay import kafka
from benchmarks.relay.systems.base import System, latest_states

_VERSION = "3.28.1"


class Quix(System):
    title = f"Quix Streams {_VERSION}"
    commit_intervals = {  # noqa: RUF012
        "backlog": (200, 50, 1000),
        "backlog-hops": (50, 20, 200),
        "latency-hops": (5, 10, 20),
        # Not 0, which commits after every record and cannot keep up with the warm-up.
        "latency": (1, 2, 5),
    }
    backlog_share = 0.1

    @classmethod
    def install(cls) -> None:
        python_with("quixstreams", _VERSION)

    @property
    def _states_topic(self) -> str:
        return f"{self.name}.states"

    def prepare(self) -> list[str]:
        topics = (self.commands_topic, self._states_topic)
        kafka.create_topics(self.servers, *topics)
        arguments = (self.servers, self.name, str(self.commit_interval), *topics)
        return [str(python_with("quixstreams", _VERSION)), "-m", "benchmarks.relay.apps.quix_relay", *arguments]

    def answers(self, steps: int) -> Iterable[tuple[int, int, int]]:
        states = latest_states(self.servers, self._states_topic, steps)
        return ((account, *json.loads(state)) for account, state in states)
