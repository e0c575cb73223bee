"""Chronograph, with its defaults, through the Faust agent."""

import sys
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from itertools import product

from benchmarks.relay.systems.base import System


class Chronograph(System):
    title = "Chronograph"
    commit_intervals = dict.fromkeys(
        [
            *product(("backlog", "backlog-hops", "load", "latency-hops"), (1, 2)),
            *product(("latency", "ask"), (1,)),
            ("crossing", 2),
        ],
        (None,),
    )

    @classmethod
    def install(cls) -> None:
        """The harness runs on it, so it is there."""

    def shares(self) -> list[set[int]]:
        owners = self._connection.stored().log.owners() or {}
        return [{shard for shard in owners if owners[shard] == worker} for worker in set(owners.values())]

    @contextmanager
    def running(self) -> Iterator[None]:
        from benchmarks.relay.apps.chronograph_relay import relay

        # Connecting creates the graph's topics.
        with relay(self.name).connect(f"kafka://{self.servers}") as self._connection, super().running():
            yield

    def prepare(self) -> list[str]:
        return [sys.executable, "-m", "faust", "-A", "benchmarks.relay.apps.chronograph_worker", "worker"]

    def ask(self, account: int, amount: int) -> None:
        self._connection.ask(f"account/{account}", {"type": "AddAndReply", "amount": amount})

    def answers(self, steps: int) -> Iterable[tuple[int, int, int]]:
        self._connection.settle()
        rows = self._connection.snapshot().sql("select key, count, total from account").fetchall()
        return ((int(key), count, total) for key, count, total in rows)
