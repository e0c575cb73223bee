"""Seals the shards' drafts into the records of one transaction."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from functools import partial

import msgspec

from chronograph.engine.answering import reply_record
from chronograph.engine.draft import Draft
from chronograph.engine.shard import Committed, Shard
from chronograph.wire import parts
from chronograph.wire.calls import OpenCall
from chronograph.wire.messages import CONTROL, Parcel
from chronograph.wire.records import Outgoing
from chronograph.wire.replies import COMPLETION, Completion
from chronograph.wire.steps import StepBlock
from chronograph.wire.topics import Topics


class Batch(msgspec.Struct):
    """Everything that the steps did. The caller MUST commit it whole, after the batch before, or drop the engine."""

    records: list[Outgoing] = []
    offsets: dict[int, int] = {}
    """The position in `commands` of every shard that took part."""
    logged: dict[int, int] = {}
    """Bytes of `events`, by shard."""
    steps: int = 0
    failures: list[str] = []
    """One line for each dead letter."""
    calls: list[OpenCall] = []
    """To be started after the commit."""
    on_commit: list[Callable[[], object]] = []
    scatters: bool = False
    """Whether any vertex has been moved from the shard that its hash gives."""
    crosses: bool = False
    """Whether its vertices sent messages to those of other workers."""
    cut_short: bool = False
    """Whether it ended before the work ran out."""


def seal(shards: Mapping[int, Shard], topics: Topics) -> Batch:
    batch = Batch()
    moved = [shard for shard in shards.values() if shard.draft.moved]
    for shard in moved:
        shard.ledger.blocks += 1
    blocks = [(shard.index, shard.ledger.blocks) for shard in moved]
    for shard in shards.values():
        draft, ledger, records = shard.draft, shard.ledger, batch.records
        if not (draft.moved or draft.replies):
            continue
        shard.draft = Draft()
        batch.offsets[shard.index] = ledger.commands
        batch.on_commit += draft.on_commit
        if draft.moved:
            shard.inbox.unhandled_bytes()
            ledger.calls, ledger.callers = shard.calls.summary()
            if not shard.duties.frozen:  # Else vertices may come and go, and the engine is then made anew.
                shard.roster.catch_up()
            batch.scatters |= bool(shard.store.settings.moved)
            ledger.held, ledger.batch_seconds = shard.rounds.held, shard.store.settings.batch_seconds
            block = draft.block(ledger, blocks)
            data = block.encode()
            records += parts.split(topics.events, shard.index, data)
            batch.logged[shard.index] = len(data)
            batch.steps += draft.steps
            if shard.before is not None:
                batch.on_commit.append(partial(setattr, shard, "committed", Committed(ledger.frontier, ledger.steps)))
            batch.calls += shard.calls.take_fresh()
            if shard.store.definition.change_feed:
                records += _feed(block, draft, topics.changes, shard.index)
        for target, parcels in draft.parcels.items():
            handled = shards[target].ledger.handled[shard.index] if target in shards else 0
            for parcel in _unhandled(parcels, handled):
                records += [Outgoing(topics.messages, target, data) for data in parcel.encode()]
                batch.crosses |= target not in shards and parcel.stamp != CONTROL
        records += draft.emitted
        for letter in draft.letters:
            records.append(Outgoing(topics.dead_letters, 0, letter.encode()))
            batch.failures.append(f"{letter.vertex}: {letter.error}")
        for reply in draft.replies:
            records.append(reply_record(shard, topics.replies, ledger.steps, *reply))
        if draft.progress is not None and ledger.ended[0] >= 0:
            completion = Completion(*ledger.ended)
            records.append(Outgoing(topics.replies, 0, msgspec.json.encode(completion), COMPLETION))
    return batch


def _feed(block: StepBlock, draft: Draft, topic: str, partition: int) -> Iterator[Outgoing]:
    from chronograph.wire import feed  # numpy is slow to import.

    return feed.records(topic, partition, feed.changes(block, lambda step, *_: draft.uncopied[step]))


def _unhandled(parcels: Iterable[Parcel], handled: int) -> Iterator[Parcel]:
    """The messages from number `handled` on, in as few parcels as their stamps allow."""
    merged: Parcel | None = None
    for parcel in parcels:
        if parcel.end <= handled:
            continue
        if merged is not None and merged.stamp == parcel.stamp:
            merged.rows += parcel.rows
            merged.clock, merged.end = parcel.clock, parcel.end
            continue
        if merged is not None:
            yield merged
        start = max(0, handled - parcel.first)
        merged = Parcel(parcel.source, parcel.first + start, parcel.stamp, parcel.clock, parcel.rows[start:])
    if merged is not None:
        yield merged
