"""Control operations, and the shard as they see it."""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Mapping
from typing import Any, ClassVar, Final

import msgspec

BATCH_SECONDS: Final = "chronograph.batch_seconds"
"""The parameter that says how long a batch takes in new commands."""


class Shard(ABC):
    """One partition's vertices, between two steps. What is asked of it happens only if `at_shard` returns.

    In a blocking operation it happens only if every shard's `at_shard` and `complete` return, and then all that is
    asked, but for `send` and `checkpoint`, holds for the whole graph.
    """

    @property
    @abstractmethod
    def index(self) -> int:
        """The partition's number, from 0."""

    @property
    @abstractmethod
    def partitions(self) -> int:
        """How many shards the graph has."""

    @property
    @abstractmethod
    def params(self) -> Mapping[str, Any]:
        """As `v.params`."""

    @abstractmethod
    def owns(self, address: str) -> bool:
        """Whether that vertex is placed here."""

    @abstractmethod
    def state(self, address: str) -> Any:
        """A copy of a vertex's state, without its tables, or None unless it is alive here."""

    @abstractmethod
    def addresses(self, kind: str | None = None) -> Iterator[str]:
        """The living vertices here, or those of one kind."""

    def states(self, kind: str | None = None) -> Iterator[tuple[str, Any]]:
        """Each of `addresses`, with a copy of its state."""
        return ((address, self.state(address)) for address in self.addresses(kind))

    @abstractmethod
    def send(self, target: str, msg: Any) -> None:
        """Send a message, or a built-in command. It runs even in a paused graph, as does all that it causes."""

    @abstractmethod
    def set(self, name: str, value: Any) -> None:
        """Set a parameter. Of two operations that set the same, the later one wins on every shard."""

    @abstractmethod
    def checkpoint(self) -> None:
        """Take a checkpoint. An operation that is not blocking completes only once it is written."""

    @abstractmethod
    def pause(self) -> None:
        """Take in no commands, timers, ingress or I/O results. Blocking operations only, as are the rest."""

    @abstractmethod
    def resume(self) -> None:
        """End a pause."""

    @abstractmethod
    def switch(self, kind: str, version: int) -> None:
        """Run another version of a behaviour."""

    @abstractmethod
    def move(self, address: str, shard: int) -> None:
        """Place a vertex on that shard."""

    @abstractmethod
    def spread(self) -> None:
        """Spread the vertices over all the shards, new ones included. Those that were moved stay."""


class Operation(msgspec.Struct, forbid_unknown_fields=True):
    """Something to do on every shard. Its fields are its arguments, and travel as JSON, as do its results.

    After a crash either method may run again, but what it asks and returns is committed once.
    """

    blocking: ClassVar[bool] = False
    """Whether all shards first come to rest, so that `at_shard` sees one cut with no message in flight."""
    urgent: ClassVar[bool] = False
    """Whether it passes the commands that wait. Otherwise it comes after all written before it, but in a pause."""

    def at_shard(self, shard: Shard) -> Any:
        """Runs on each shard, and returns its result."""

    def complete(self, results: list[Any]) -> Any:
        """Runs once, on the results in the order of the shards, and returns what `g.control` does."""
        return results

    def partitions_needed(self) -> int:
        """A blocking operation first grows the graph to so many partitions."""
        return 0
