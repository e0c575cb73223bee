"""A shard's blocks from the horizon up to a snapshot, which may end inside one."""

from bisect import bisect_left
from collections.abc import Iterator

import msgspec
from msgspec.structs import replace

from chronograph.log.reading import read
from chronograph.log.stored import StoredGraph
from chronograph.wire.columns import lines, split_lines
from chronograph.wire.steps import REMOVED, SEPARATORS, BlockStream, Ledger, StepBlock, Turn


def read_blocks(graph: StoredGraph, shard: int, stream: BlockStream, end: int) -> Iterator[StepBlock]:
    """From where the stream stands, up to an offset."""
    return filter(None, map(stream.add, read(graph.log, {(graph.topics.events, shard): (stream.offset, end)})))


def up_to(blocks: Iterator[StepBlock], before: Ledger, steps: int) -> Iterator[StepBlock]:
    """The blocks after a ledger that hold the shard's first so many steps, and those without steps that follow."""
    for block in blocks:
        if block.ledger.steps > steps:
            if before.steps < steps:
                yield _start_of(block.unpacked(), before, steps - before.steps)
            return
        before = block.ledger
        yield block


def _start_of(block: StepBlock, before: Ledger, count: int) -> StepBlock:
    """A block's first steps. What it says only of its end is left out, so most counters stay as they were before."""
    turns, left = [], count
    for turn in block.turns:
        if share := min(left, turn.count):
            turns.append(Turn(share, turn.clock, turn.stamp))
            left -= share
    edges = bisect_left(msgspec.json.decode(block.edge_step), count)
    columns = {"changes": msgspec.json.encode([change for change in block.read_changes() if change.step < count])}
    for name in SEPARATORS.keys() - columns.keys():
        column, kept = getattr(block, name), edges if name.startswith("edge_") else count
        if SEPARATORS[name] == b",":
            columns[name] = msgspec.json.encode(msgspec.json.decode(column)[:kept])
        else:
            columns[name] = b"[%b]" % lines(split_lines(column)[:kept])
    clock = turns[-1].clock + turns[-1].count - 1
    ledger = replace(before, steps=before.steps + count, clock=clock, shapes=block.ledger.shapes)
    settings = [change for change in block.settings if change[0] < ledger.steps]
    return StepBlock(ledger, [], turns, progress=None, settings=settings, **columns)  # type: ignore[arg-type]


def removed_in(block: StepBlock) -> list[str]:
    if REMOVED not in block.state:
        return []
    steps = zip(msgspec.json.decode(block.vertex), split_lines(block.state), strict=True)
    return [address for address, state in steps if state == REMOVED]
