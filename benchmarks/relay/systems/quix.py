"""Quix Streams, in an environment of its own: it pins an older confluent-kafka than Chronograph needs."""

import json
import sys
from collections.abc import Iterable

from platformdirs import user_cache_path

from benchmarks.relay import kafka
from benchmarks.relay.systems.base import System, latest_states, run_tool

_VERSION = "3.28.1"
_ENVIRONMENT = user_cache_path("chronograph") / "benchmarks" / f"quix-{_VERSION}-{sys.implementation.cache_tag}"
_PYTHON = _ENVIRONMENT / "bin" / "python"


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
        complete = _ENVIRONMENT / "complete"
        if complete.exists() and _PYTHON.exists():
            return
        print(f"Installing {cls.title} in {_ENVIRONMENT} (needed only once)", file=sys.stderr)
        run_tool("create an environment for Quix Streams", sys.executable, "-m", "venv", "--clear", _ENVIRONMENT)
        run_tool("install Quix Streams", _PYTHON, "-m", "pip", "install", f"quixstreams=={_VERSION}")
        complete.touch()

    @property
    def _states_topic(self) -> str:
        return f"{self.name}.states"

    def prepare(self) -> list[str]:
        topics = (self.commands_topic, self._states_topic)
        kafka.create_topics(self.servers, *topics)
        arguments = (self.servers, self.name, str(self.commit_interval), *topics)
        return [str(_PYTHON), "-m", "benchmarks.relay.apps.quix_relay", *arguments]

    def answers(self, steps: int) -> Iterable[tuple[int, int, int]]:
        states = latest_states(self.servers, self._states_topic, steps)
        return ((account, *json.loads(state)) for account, state in states)
