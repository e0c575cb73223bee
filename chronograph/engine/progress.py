"""Knowing what is complete: the one mechanism behind `settle`, notifications and ordered epochs.

All work has a stamp, which what it causes inherits or exceeds. A shard reports to shard 0, by ordinary numbered
messages: the earliest stamp at which it may yet start work of its own accord (its open epoch, a notification, a pending
call); how many messages it has handled from each shard; and the number of its last message of each stamp to each. It
reports again whenever it has done more in a closed epoch. The *frontier* is the earliest stamp that a shard holds, or
of which a target has not handled what its source named. All before it is complete.

Why that is never early: take the causally first step below the frontier that ran after its shard's latest report. The
shard did not start it, or the report would have held its stamp. So a message caused it, sent before the sender's latest
report, which therefore named it. Then the target's report had counted it as handled, which is a contradiction.
"""

from collections.abc import Iterator

import msgspec

from chronograph.wire.stamps import NEVER, epoch_of
from chronograph.wire.steps import Ledger, Progress, widened

COORDINATOR = 0


class Report(msgspec.Struct, array_like=True):
    closed: int
    held: int
    wanted: int
    steps: int
    handled: list[int]
    owed: dict[int, dict[int, int]]


_read_report = msgspec.json.Decoder(Report).decode


def report(ledger: Ledger, held: int, wanted: int) -> bytes:
    """A shard's report. What it names leaves the ledger: reports are never lost, so each is named once.

    The shard is told when the frontier reaches `wanted`.
    """
    owed = {stamp: ledger.owed.pop(stamp) for stamp in list(ledger.owed) if epoch_of(stamp) <= ledger.closed}
    return msgspec.json.encode(Report(ledger.closed, held, wanted, ledger.steps, ledger.handled, owed))


def initial(partitions: int) -> Progress:
    return Progress(
        closed=[-1] * partitions,
        held=[0] * partitions,
        wanted=[NEVER] * partitions,
        steps=[0] * partitions,
        handled=[[0] * partitions for _ in range(partitions)],
    )


def widen(progress: Progress, shards: int) -> Progress:
    """With new shards, which start from the earliest epoch that any other has open."""
    handled = [widened(counts, shards) for counts in progress.handled]
    return msgspec.structs.replace(
        progress,
        closed=widened(progress.closed, shards, min(progress.closed)),
        held=widened(progress.held, shards, min(progress.held)),
        wanted=widened(progress.wanted, shards, NEVER),
        steps=widened(progress.steps, shards),
        handled=handled + [[0] * shards for _ in range(shards - len(handled))],
    )


def take_reports(progress: Progress, reports: list[tuple[int, bytes]]) -> None:
    """Update the coordinator's knowledge, and with it the frontier."""
    for shard, data in reports:
        news = _read_report(data)
        progress.closed[shard], progress.held[shard], progress.wanted[shard] = news.closed, news.held, news.wanted
        progress.steps[shard], progress.handled[shard] = news.steps, widened(news.handled, len(progress.steps))
        progress.waiting += [
            (stamp, shard, target, count) for stamp, counts in news.owed.items() for target, count in counts.items()
        ]
    progress.waiting = [wait for wait in progress.waiting if progress.handled[wait[2]][wait[1]] < wait[3]]
    progress.frontier = max(progress.frontier, min(progress.held + [wait[0] for wait in progress.waiting]))


def to_be_told(progress: Progress) -> Iterator[int]:
    """The shards whose wait is over, each once."""
    for shard, wanted in enumerate(progress.wanted):
        if wanted <= progress.frontier:
            progress.wanted[shard] = NEVER
            yield shard
