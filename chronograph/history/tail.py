"""Finds a snapshot's position from the counters of a few blocks, with no copy of the history.

Every block states its shard's totals, so any one of them can be read alone. This module imports neither Arrow nor
DuckDB, since workers use it.
"""

from collections.abc import Mapping, Sequence
from typing import Any

from chronograph.history import cut
from chronograph.history.cut import Mark, Position
from chronograph.log import horizon
from chronograph.log.reading import read
from chronograph.log.stored import StoredGraph
from chronograph.model.times import to_datetime
from chronograph.wire.parts import Joiner, is_first
from chronograph.wire.records import Record
from chronograph.wire.steps import BlockStream, StepBlock


class Tail:
    """The greatest consistent cut below some ends of `events`."""

    def __init__(self, graph: StoredGraph, committed: Sequence[int], ends: Sequence[int]) -> None:
        """`ends` count open transactions too, and MUST have been taken after the `committed` ends.

        Then whatever a block below `committed` needs lies below `ends`, and only the blocks between the two can be
        amiss. Reading them waits for the open transactions.
        """
        self.ends = ends
        self.horizon = horizon.current(graph)
        self._graph = graph
        self._origins = cut.origins(graph, self.horizon)
        last = self._last_marks(dict(enumerate(committed)))
        recent = [_Recent(last[shard]) for shard in range(len(committed))]
        ranges = {(graph.topics.events, shard): (last[shard].offset, end) for shard, end in enumerate(ends)}
        for record in read(graph.log, ranges):
            recent[record.partition()].add(record)
        self._base = cut.consistent(recent)

    def position(self, micros: int) -> Position:
        """The steps that were recorded by that microsecond."""
        if self.horizon is not None and micros < self.horizon.at:
            raise self.horizon.refusal(self._graph.name, f"{to_datetime(micros).isoformat()} lies")
        shares = [(mark.steps, mark.offset) for mark in self._base]
        for shard, (before, straddling) in self._straddling(cut.last_clock(micros)).items():
            shares[shard] = cut.inside(before, straddling, micros)
        steps, offsets = zip(*shares, strict=True)
        return Position(steps, offsets, tuple(mark.blocks for mark in self._base), micros)

    def _straddling(self, clock: int) -> dict[int, tuple[Mark, Mark]]:
        """For each shard that has passed the clock, its last block that had not and the next one.

        They are mostly near the end, so the search gallops back from there, and then halves what is left.
        """
        high = {shard: mark for shard, mark in enumerate(self._base) if mark.clock > clock}
        low = {shard: self._origins[shard] for shard in high}
        searched, reach = {shard: mark.offset for shard, mark in low.items()}, 0
        while probes := {
            shard: max(mark.start - reach, (searched[shard] + mark.start + 1) // 2)
            for shard, mark in high.items()
            if mark.blocks > low[shard].blocks + 1 and searched[shard] < mark.start
        }:
            for shard, mark in self._last_marks(probes).items():
                if mark.clock > clock:
                    high[shard] = mark
                else:
                    low[shard], searched[shard] = mark, probes[shard]
            reach = 4 * reach + 2
        return {shard: (low[shard], high[shard]) for shard in high}

    def _last_marks(self, ends: Mapping[int, int]) -> dict[int, Mark]:
        """Each of these shards as of the last whole block below an offset."""
        graph, origins = self._graph, self._origins
        marks = {shard: origins[shard] for shard in ends}
        width = 2  # A block, and the marker of its commit.
        while ends:
            ranges = {
                (graph.topics.events, shard): (max(origins[shard].offset, end - width), end)
                for shard, end in ends.items()
            }
            begun: dict[int, tuple[int, Joiner]] = {}
            for record in read(graph.log, ranges):
                shard = record.partition()
                if is_first(record):
                    begun[shard] = record.offset(), Joiner()
                if shard in begun and (data := begun[shard][1].add(record)) is not None:
                    marks[shard] = Mark.alone(StepBlock.decode(data), begun[shard][0], record.offset() + 1)
            ends = {
                shard: end
                for shard, end in ends.items()
                if marks[shard] is origins[shard] and end - width > origins[shard].offset
            }
            width *= 4
        return marks


class _Recent(Sequence[Mark]):
    """A shard's marks from one on. Item n is the shard after n blocks."""

    def __init__(self, first: Mark) -> None:
        self._marks = {first.blocks: first}
        self._stream = BlockStream(first.blocks, first.offset)

    def add(self, record: Record) -> None:
        if (block := self._stream.add(record)) is not None:
            before = self._marks[self._stream.blocks - 1]
            self._marks[self._stream.blocks] = before.after(block, before.offset, self._stream.offset, 0)

    def __len__(self) -> int:
        return self._stream.blocks + 1

    def __getitem__(self, blocks: Any) -> Any:
        return self._marks[blocks]


def both_ends(graph: StoredGraph) -> tuple[list[int], list[int]]:
    """What a `Tail` takes."""
    places = graph.places(graph.topics.events)
    committed, written = graph.log.bounds(places, committed=True), graph.log.bounds(places)
    graph.entries()
    if graph.partitions > len(places):  # Those blocks may need some of the new shards'.
        return both_ends(graph)
    return [committed[place].end for place in places], [written[place].end for place in places]
