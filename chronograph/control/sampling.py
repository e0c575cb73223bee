"""What metrics are made from: the shards' counters at one moment, and a few of their latest blocks."""

import time
from collections import Counter, defaultdict
from collections.abc import Collection, Iterator, Sequence
from itertools import dropwhile
from statistics import fmean
from typing import NamedTuple

import msgspec

from chronograph.client.status import Survey
from chronograph.log.reading import read
from chronograph.log.stored import StoredGraph
from chronograph.wire.messages import input_name
from chronograph.wire.parts import Joiner, is_first
from chronograph.wire.records import Place, Record
from chronograph.wire.steps import StepBlock

_RECENT_OFFSETS = 16


class Counts(NamedTuple):
    """One shard's, since the graph began. Its input is its partitions of `commands` and of the ingress topics."""

    written: int = 0
    taken: int = 0
    steps: int = 0
    in_flight: int = 0


class Sample:
    def __init__(self, graph: StoredGraph, ingresses: Collection[str], before: "Sample | None") -> None:
        survey, log = Survey(graph), graph.log
        self.at, self.paused = survey.taken, survey.paused
        self.batch_limit = next(filter(None, (ledger.batch_seconds for ledger in survey.ledgers)), None)
        shards = range(len(survey.ledgers))
        offsets = {name: offset for ledger in survey.ledgers for name, offset in ledger.ingress.items()}
        positions = {(graph.topics.commands, shard): survey.ledgers[shard].commands for shard in shards}
        for topic, count in log.partition_counts(ingresses).items() if ingresses else ():
            positions |= {(topic, index): offsets.get(input_name(topic, index), 0) for index in range(count)}
        bounds = log.bounds(positions, committed=True)
        self.written_at = time.monotonic()
        self._positions = {place: max(position, bounds[place].start) for place, position in positions.items()}
        written, taken = Counter[int](), Counter[int]()
        for place, position in self._positions.items():
            end = max(position, bounds[place].end)
            stands = before is None or before._positions.get(place) == position
            written[place[1] % len(shards)] += position if stands and _is_void(graph, place, position, end) else end
            taken[place[1] % len(shards)] += position
        self.shards = [
            Counts(written[shard], taken[shard], survey.ledgers[shard].steps, survey.in_flight(shard))
            for shard in shards
        ]

    def of(self, shard: int) -> Counts:
        """The graph may have grown since."""
        return self.shards[shard] if shard < len(self.shards) else Counts()


def _is_void(graph: StoredGraph, place: Place, start: int, end: int) -> bool:
    """A transactional producer leaves offsets without records, which would look like a backlog that never ends."""
    return next(read(graph.log, {place: (start, end)}), None) is None


class Recent:
    """The last few blocks of each shard that has taken steps since a sample, so its cost is bounded."""

    def __init__(self, graph: StoredGraph, before: Sample, now: Sample) -> None:
        active = [shard for shard, counts in enumerate(now.shards) if counts.steps > before.of(shard).steps]
        bounds = graph.log.bounds([(graph.topics.events, shard) for shard in active], committed=True)
        records: defaultdict[int, list[Record]] = defaultdict(list)
        ranges = {place: (max(start, end - _RECENT_OFFSETS), end) for place, (start, end) in bounds.items()}
        for record in read(graph.log, ranges):
            records[record.partition()].append(record)
        self._blocks = {
            shard: [each for each in _blocks(found) if each[0].turns and each[0].ledger.steps > before.of(shard).steps]
            for shard, found in records.items()
        }

    def shares(self, shard: int, limit: int) -> list[tuple[str, float]]:
        """The vertices with the largest parts of a shard's steps."""
        blocks, steps = [block for block, _ in self._blocks.get(shard, ())], Counter[str]()
        for block in blocks:
            steps.update(msgspec.json.decode(block.vertex))
        total = sum(block.count for block in blocks)
        return [(address, count / total) for address, count in steps.most_common(limit)]

    def batch_seconds(self) -> float:
        """From a batch's first step until it was written, both by its worker's clock."""
        lengths: defaultdict[tuple[int, int], float] = defaultdict(float)
        for blocks in self._blocks.values():
            for block, written in blocks:
                lengths[min(block.batch)] = max(lengths[min(block.batch)], written - block.turns[0].clock / 1e9)
        return fmean(lengths.values()) if lengths else 0.0


def _blocks(records: Sequence[Record]) -> Iterator[tuple[StepBlock, float]]:
    joiner = Joiner()
    for record in dropwhile(lambda record: not is_first(record), records):
        if (data := joiner.add(record)) is not None:
            yield StepBlock.decode(data), record.timestamp()[1] / 1000
