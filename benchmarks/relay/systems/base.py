"""What the harness needs of a system."""

import os
import subprocess
from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import ClassVar

from benchmarks.relay import kafka
from benchmarks.relay.job import done_topic
from benchmarks.relay.workload import BenchmarkError
from chronograph.broker.process import Tethered

ROOT = Path(__file__).parents[3]


class System(ABC):
    """One worker of one system, on topics of its own that all begin with `name`."""

    title: ClassVar[str]
    # For each measure that it takes part in, the commit intervals in ms worth trying, the best known first.
    commit_intervals: ClassVar[Mapping[str, Sequence[int | None]]]
    # A slow system gets a shorter backlog, so that a repeat takes about as long for all.
    backlog_share: ClassVar[float] = 1.0

    def __init__(self, servers: str, folder: Path, commit_interval: int | None) -> None:
        self.servers = servers
        self.folder = folder
        self.name = folder.name
        self.commands_topic = f"{self.name}.commands"
        self.commit_interval = commit_interval

    @classmethod
    @abstractmethod
    def install(cls) -> None:
        """Fetch and build what it needs, before anything is timed."""

    @abstractmethod
    def prepare(self) -> list[str]:
        """Create its topics, and give the worker's command line."""

    @abstractmethod
    def answers(self, steps: int) -> Iterable[tuple[int, int, int]]:
        """Each account's number, count and total, as committed to Kafka once all of `steps` are."""

    def ask(self, account: int, amount: int) -> None:
        raise NotImplementedError

    @contextmanager
    def running(self) -> Iterator[None]:
        self.folder.mkdir()
        kafka.create_topics(self.servers, done_topic(self.name), partitions=1)
        env = os.environ | {
            "PYTHONPATH": str(ROOT),
            "RELAY_NAME": self.name,
            "CHRONOGRAPH_URL": f"kafka://{self.servers}",
        }
        self._worker = Tethered(self.prepare(), self.folder / "worker.log", env, cwd=self.folder)
        try:
            yield
        finally:
            self._worker.terminate()
            self._worker.end(grace=10)

    def require_running(self) -> None:
        if (status := self._worker.status) is not None:
            raise self.failure(f"ended with status {status}")

    def failure(self, what: str) -> BenchmarkError:
        return BenchmarkError(f"The worker of {self.title} {what}. Its log ends:\n{self._worker.output()[-3000:]}")


def latest_states(servers: str, topic: str, steps: int) -> Iterator[tuple[int, bytes]]:
    """Each account's last state in a topic that must hold one for every step."""
    latest = {record.key(): record.value() for record in kafka.read_exactly(servers, topic, steps)}
    return ((int(key.removeprefix(b"account/")), state) for key, state in latest.items())


def run_tool(purpose: str, *command: str | Path) -> None:
    done = subprocess.run(command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True)
    if done.returncode:
        raise BenchmarkError(f"Could not {purpose}:\n{done.stdout[-3000:]}")
