"""The built-in operations. They use nothing that a user's own could not."""

from typing import Any

from chronograph.model.control import Operation, Shard
from chronograph.model.errors import InvalidValue


class _Silent(Operation):
    def complete(self, results: list[Any]) -> None:
        return None


class Ping(_Silent):
    """Completes once the commands before it are taken in."""


class Set(_Silent):
    name: str
    value: Any

    def at_shard(self, shard: Shard) -> None:
        shard.set(self.name, self.value)


class SetNow(Set):
    """Passes the commands that wait, for a setting that is to help with them."""

    urgent = True


class Checkpoint(_Silent):
    def at_shard(self, shard: Shard) -> None:
        shard.checkpoint()


class Pause(_Silent):
    blocking = True

    def at_shard(self, shard: Shard) -> None:
        shard.pause()


class Resume(_Silent):
    blocking = urgent = True

    def at_shard(self, shard: Shard) -> None:
        shard.resume()


class Switch(_Silent):
    kind: str
    version: int
    blocking = True

    def at_shard(self, shard: Shard) -> None:
        shard.switch(self.kind, self.version)


class Move(_Silent):
    shards: dict[str, int]
    """By address."""
    blocking = urgent = True

    def at_shard(self, shard: Shard) -> None:
        for address, index in self.shards.items():
            if shard.owns(address):
                shard.move(address, index)


class Rescale(_Silent):
    partitions: int
    blocking = True

    def partitions_needed(self) -> int:
        return self.partitions

    def at_shard(self, shard: Shard) -> None:
        if shard.partitions > self.partitions:
            raise InvalidValue(f"the graph has {shard.partitions} partitions, and Kafka cannot take any away")
        shard.spread()


BUILT_IN: dict[str, type[Operation]] = {
    f"cg.{each.__name__}": each for each in (Ping, Set, SetNow, Checkpoint, Pause, Resume, Switch, Move, Rescale)
}
