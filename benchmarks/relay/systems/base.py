"""What the harness needs of a system."""

import subprocess
import time
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, contextmanager, nullcontext
from pathlib import Path
from typing import ClassVar, Self

from confluent_kafka import Message

from benchmarks.processes import START_SECONDS, copies
from benchmarks.relay import kafka
from benchmarks.relay.job import PARTITIONS, done_topic
from benchmarks.relay.workload import BenchmarkError
from chronograph.broker.process import Tethered

# A measure's key and a number of workers.
Row = tuple[str, int]


class System(ABC):
    """One run of one system, on topics of its own that all begin with `name`.

    Its workers are processes or, in a JVM, threads.
    """

    title: ClassVar[str]
    # For each row that it takes part in, the commit intervals in ms worth trying, the best known first.
    commit_intervals: ClassVar[Mapping[Row, Sequence[int | None]]]
    # Steps a second that it passes even on a slow machine. Its first backlog is sized by them.
    modest_rate: ClassVar[int] = 100_000
    # Whether a run begins by creating all accounts.
    preloaded: ClassVar[bool] = True

    def __init__(self, servers: str, folder: Path, commit_interval: int | None, workers: int = 1) -> None:
        self.servers = servers
        self.folder = folder
        self.name = folder.name
        self.commands_topic = f"{self.name}.commands"
        self.states_topic = f"{self.name}.states"
        self.commit_interval = commit_interval
        self.workers = workers
        self.processes: list[Tethered] = []
        self._admin = kafka.administrator(servers)

    @classmethod
    @abstractmethod
    def install(cls) -> None:
        """Fetch and build what it needs, before anything is timed."""

    @classmethod
    def series(cls, folder: Path) -> AbstractContextManager[Callable[[str, Path, int | None, int], Self]]:
        """Holds what the system's runs share, and gives the function that makes one."""
        return nullcontext(cls)

    @abstractmethod
    def prepare(self) -> list[str]:
        """Create its topics, and give a worker's command line."""

    @abstractmethod
    def answers(self, steps: int) -> Iterable[tuple[int, int, int]]:
        """Each account's number, count and total, as committed to Kafka once all of `steps` are."""

    def ask(self, account: int, amount: int) -> None:
        raise NotImplementedError

    def shares(self) -> list[set[int]]:
        """The partitions of the commands that each worker has now."""
        return kafka.shares(self._admin, self.name, self.commands_topic)

    def warm_up_share(self) -> float:
        """Of a new JVM's warm-up, what the next measure needs. Python has little to warm."""
        return 0.08

    @contextmanager
    def running(self) -> Iterator[None]:
        self.folder.mkdir()
        kafka.create_topics(self.servers, done_topic(self.name), partitions=1)
        with self.started(self.prepare()) as self.processes:
            self.await_shares()
            yield

    def started(self, command: list[str]) -> AbstractContextManager[list[Tethered]]:
        url = f"kafka://{self.servers}"
        return copies(command, self.workers, self.folder, grace=0, RELAY_NAME=self.name, CHRONOGRAPH_URL=url)

    def await_shares(self) -> None:
        """Wait until the workers have as many partitions each, so that no rebalance falls into a measure."""
        deadline = time.monotonic() + START_SECONDS
        while list(map(len, shares := self.shares())) != [PARTITIONS // self.workers] * self.workers:
            self.require_running()
            if time.monotonic() > deadline:
                raise self.failure(f"did not get its share of the partitions, which are {shares}")
            time.sleep(0.1)

    def require_running(self) -> None:
        for process in self.processes:
            if process.status is not None:
                raise self.failure(f"ended with status {process.status}")

    def failure(self, what: str) -> BenchmarkError:
        logs = "\n".join(f"{process.log} ends:\n{process.output()[-3000:]}" for process in self.processes)
        return BenchmarkError(f"A worker of {self.title} {what}.\n{logs}")


def latest_states(servers: str, topic: str, steps: int) -> Iterator[tuple[int, bytes]]:
    """Each account's last state in a topic that must hold one for every step."""
    latest: dict[bytes, bytes] = {}
    for records in kafka.read_exactly(servers, topic, steps):
        latest.update(zip(map(Message.key, records), map(Message.value, records), strict=True))
    return ((int(key.removeprefix(b"account/")), state) for key, state in latest.items())


def run_tool(purpose: str, *command: str | Path) -> None:
    done = subprocess.run(command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True)
    if done.returncode:
        raise BenchmarkError(f"Could not {purpose}:\n{done.stdout[-3000:]}")
