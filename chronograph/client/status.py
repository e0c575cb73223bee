"""How a graph is doing, read from the last block of each shard. It needs no worker."""

import time
from collections import Counter

import msgspec

from chronograph.log import horizon
from chronograph.log.reading import last, read
from chronograph.log.stored import StoredGraph
from chronograph.wire.parts import Joiner, is_first
from chronograph.wire.steps import Ledger, StepBlock, step_epochs


class ShardStatus(msgspec.Struct):
    shard: int
    owner: str | None
    lag: int
    """Offsets of `commands` that are not yet dealt with."""
    in_flight: int
    """Messages sent to this shard and not yet handled."""
    steps: int
    steps_per_second: float | None = None
    paused: bool = False


class Survey:
    """The shards' last blocks at one moment. They need not form a snapshot."""

    def __init__(self, graph: StoredGraph) -> None:
        self._graph = graph
        self.taken = time.monotonic()
        self._blocks, known = horizon.steadily(graph, lambda _: _last_known(graph))
        shards = range(graph.partitions)
        self.ledgers = [known.get(shard) or Ledger([], []) for shard in shards]
        for ledger in self.ledgers:
            ledger.widen(len(shards))

    @property
    def paused(self) -> bool:
        return self.ledgers[0].paused

    def busy(self, epoch: int) -> Counter[str]:
        """Recent steps of each vertex, in epochs up to this one."""
        counts: Counter[str] = Counter()
        newest = max(ledger.clock for ledger in self.ledgers)
        for block in self._blocks.values():
            if block.ledger.clock > newest - 10**9:
                steps = zip(msgspec.json.decode(block.vertex), step_epochs(block), strict=True)
                counts.update(vertex for vertex, its_epoch in steps if its_epoch <= epoch)
        return counts

    def in_flight(self, shard: int) -> int:
        return max(0, sum(source.sent[shard] for source in self.ledgers) - sum(self.ledgers[shard].handled))

    def shards(self) -> list[ShardStatus]:
        log, topic = self._graph.log, self._graph.topics.commands
        owners, bounds = log.owners() or {}, log.bounds(self._graph.places(topic))
        return [
            ShardStatus(
                shard=shard,
                owner=owners.get(shard),
                lag=bounds[topic, shard].end - ledger.commands,
                in_flight=self.in_flight(shard),
                steps=ledger.steps,
                paused=ledger.paused,
            )
            for shard, ledger in enumerate(self.ledgers)
        ]


def status(graph: StoredGraph, seconds: float) -> list[ShardStatus]:
    """Rates are measured over `seconds`."""
    before = Survey(graph)
    if seconds <= 0:
        return before.shards()
    time.sleep(seconds)
    after = Survey(graph)
    shards = after.shards()
    for shard, ledger in zip(shards, before.ledgers, strict=False):
        shard.steps_per_second = round((shard.steps - ledger.steps) / (after.taken - before.taken), 1)
    return shards


def _last_known(graph: StoredGraph) -> tuple[dict[int, StepBlock], dict[int, Ledger]]:
    """A shard that has written no block since the horizon has its ledger in the base."""
    blocks = _last_blocks(graph)
    ledgers = {shard: block.ledger for shard, block in blocks.items()}
    if len(blocks) < graph.partitions and (start := horizon.current(graph)):
        ledgers = horizon.ledgers(graph, start) | ledgers
    return blocks, ledgers


def _last_blocks(graph: StoredGraph) -> dict[int, StepBlock]:
    log, blocks = graph.log, {}
    firsts = last(log, graph.places(graph.topics.events), is_first)
    for place, first in firsts.items():
        joiner = Joiner()
        data = joiner.add(first)
        if data is None:
            rest = read(log, {place: (first.offset() + 1, log.bounds([place])[place].end)})
            data = next(filter(None, map(joiner.add, rest)), b"")
        blocks[place[1]] = StepBlock.decode(data)
    return blocks
