"""Where the shards' logs can be cut so that no effect lacks its cause. It goes by the blocks' counters alone.

A commit is atomic but its visibility is not, so the ends of the partitions are no snapshot. A cut is consistent if

1. it holds every block of a batch or none, since a message handled in the batch that sent it is in no other record; and
2. no shard has handled more messages from another than that one has sent.

Both compare counters that only rise. So dropping a block never makes an earlier drop needless, and dropping until
nothing is amiss finds the one greatest consistent cut.

A graph can grow, so any list by shard may be short. What it lacks is 0.
"""

from bisect import bisect_right
from collections.abc import Sequence

import msgspec

from chronograph.log.horizon import Horizon, ledgers
from chronograph.log.stored import StoredGraph
from chronograph.model.times import to_datetime
from chronograph.wire.steps import Ledger, StepBlock, widened


class Mark(msgspec.Struct, array_like=True, gc=False):
    """One shard as of the end of one block."""

    blocks: int
    steps: int
    clock: int
    """Of the last step so far, in nanoseconds."""
    sent: list[int]
    handled: list[int]
    needs: list[int]
    """For each shard, the last block that shares a batch with this block or an earlier one."""
    turns: list[tuple[int, int]]
    """(count, first clock) of this block's stretches of steps."""
    messages: int
    """Every message below this offset of `messages` is handled."""
    start: int
    offset: int
    """The block's records are those in [start, offset) of `events`."""
    digest: int
    """The CRC-32 of those records."""

    @classmethod
    def origin(cls, shards: int) -> "Mark":
        """A shard before its first block."""
        return cls(0, 0, 0, [0] * shards, [0] * shards, [0] * shards, [], 0, 0, 0, 0)

    @classmethod
    def at_base(cls, ledger: Ledger, offset: int) -> "Mark":
        """A shard at the horizon."""
        counters = ledger.blocks, ledger.steps, ledger.clock, ledger.sent, ledger.handled
        return cls(*counters, [], [], ledger.messages, offset, offset, 0)

    def sent_to(self, shard: int) -> int:
        return self.sent[shard] if shard < len(self.sent) else 0

    @classmethod
    def alone(cls, block: StepBlock, start: int, offset: int) -> "Mark":
        """The mark of a block whose forerunners were not read. It lacks their `needs`, and a digest."""
        mark = cls.origin(len(block.ledger.sent)).after(block, start, offset, 0)
        return msgspec.structs.replace(mark, steps=block.ledger.steps, clock=block.ledger.clock)

    def after(self, block: StepBlock, start: int, offset: int, digest: int) -> "Mark":
        """The mark of the next block."""
        needs = widened(self.needs, len(block.ledger.sent))
        for shard, number in block.batch:
            needs[shard] = max(needs[shard], number)
        turns = [(turn.count, turn.clock) for turn in block.turns if turn.count]
        ledger = block.ledger
        return Mark(
            blocks=ledger.blocks,
            steps=self.steps + block.count,
            clock=sum(turns[-1]) - 1 if turns else self.clock,
            sent=ledger.sent,
            handled=ledger.handled,
            needs=needs,
            turns=turns,
            messages=ledger.messages,
            start=start,
            offset=offset,
            digest=digest,
        )


class Position(msgspec.Struct, frozen=True):
    """All that fixes a snapshot. It is what `save` writes."""

    steps: tuple[int, ...]
    """The snapshot is so many steps of each shard."""
    offsets: tuple[int, ...]
    """They lie below these offsets of `events`."""
    blocks: tuple[int, ...]
    """The whole-batch cut that it was taken from. A snapshot of a past moment has fewer steps than these blocks."""
    at: int
    """In microseconds."""


def padded(counts: Sequence[int], shards: int) -> tuple[int, ...]:
    return tuple(widened(list(counts), shards))


def require_kept(graph: str, horizon: Horizon | None, position: Position) -> None:
    if horizon is not None and horizon.hides(position.steps):
        raise horizon.refusal(graph, f"the snapshot at {to_datetime(position.at).isoformat()} lies")


def origins(graph: StoredGraph, horizon: Horizon | None) -> list[Mark]:
    """Each shard before the first block that the log still has."""
    marks = [Mark.origin(0)] * graph.partitions
    if horizon is not None:
        for shard, ledger in ledgers(graph, horizon).items():
            marks[shard] = Mark.at_base(ledger, horizon.offset(shard))
    return marks


def consistent(shards: Sequence[Sequence[Mark]]) -> list[Mark]:
    """Each shard's last mark in the greatest consistent cut. `shards[s][n]` is shard s after n blocks."""
    cut = [marks[len(marks) - 1] for marks in shards]
    dropped = True
    while dropped:
        dropped = False
        for shard, marks in enumerate(shards):
            while _is_ahead(shard, cut):
                cut[shard] = marks[cut[shard].blocks - 1]
                dropped = True
    return cut


def _is_ahead(shard: int, cut: Sequence[Mark]) -> bool:
    mark = cut[shard]
    return (
        any(needed > other.blocks for needed, other in zip(mark.needs, cut, strict=False))
        or any(handled > other.sent_to(shard) for handled, other in zip(mark.handled, cut, strict=False))
        or any(mark.needs[len(cut) :] + mark.handled[len(cut) :])
    )


def until(marks: Sequence[Mark], last: Mark, micros: int) -> tuple[int, int]:
    """How many of a shard's steps up to `last` were recorded by that microsecond, and the offset they lie below.

    A step's clock is above its cause's, so cutting every shard at one clock leaves a consistent cut consistent.
    """
    limit = last_clock(micros)
    if last.clock <= limit:
        return last.steps, last.offset
    index = bisect_right(marks, limit, 1, last.blocks + 1, key=lambda mark: mark.clock)
    return inside(marks[index - 1], marks[index], micros)


def inside(before: Mark, straddling: Mark, micros: int) -> tuple[int, int]:
    """As `until`, given the first block that ends after that microsecond and the one before it."""
    steps = sum(min(count, max(0, last_clock(micros) - clock + 1)) for count, clock in straddling.turns)
    return before.steps + steps, (straddling if steps else before).offset


def last_clock(micros: int) -> int:
    """The last nanosecond of a microsecond."""
    return micros * 1000 + 999
