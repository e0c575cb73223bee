"""Knowing when an epoch is complete.

A shard that has closed an epoch reports to shard 0, by ordinary numbered messages: how many messages it has handled
from each shard, and the number of its last message of that epoch to each. It reports again whenever it handles more
of a closed epoch. The epoch is complete once every shard has closed it and, for each pair, the target has handled
what the source named.

Why that is never early: take the causally first step of the epoch that ran after its shard's latest report. It is no
command or timer, as the shard had closed the epoch. So a message caused it, sent before the sender's latest report,
which therefore named it. Then the target's report had counted it as handled, which is a contradiction.
"""

from collections.abc import Iterable

import msgspec

from chronograph.wire.steps import Ledger, Progress

COORDINATOR = 0


class Report(msgspec.Struct, array_like=True):
    closed: int
    steps: int
    handled: list[int]
    owed: dict[int, dict[int, int]]


_read_report = msgspec.json.Decoder(Report).decode


def report(ledger: Ledger, held: Iterable[int]) -> bytes:
    """A shard's report. What it names leaves the ledger: reports are never lost, so each is named once.

    An epoch in which calls are pending is `held`, and counts as not closed.
    """
    closed = min([ledger.closed, *(epoch - 1 for epoch in held)])
    owed = {epoch: ledger.owed.pop(epoch) for epoch in list(ledger.owed) if epoch <= ledger.closed}
    return msgspec.json.encode(Report(closed, ledger.steps, ledger.handled, owed))


def initial(partitions: int) -> Progress:
    return Progress([-1] * partitions, [0] * partitions, [[0] * partitions for _ in range(partitions)])


def take_reports(progress: Progress, reports: list[tuple[int, bytes]]) -> None:
    """Update the coordinator's knowledge, and with it `progress.complete`."""
    for shard, data in reports:
        news = _read_report(data)
        progress.closed[shard], progress.steps[shard], progress.handled[shard] = news.closed, news.steps, news.handled
        progress.waiting += [
            (epoch, shard, target, count) for epoch, counts in news.owed.items() for target, count in counts.items()
        ]
    progress.waiting = [wait for wait in progress.waiting if progress.handled[wait[2]][wait[1]] < wait[3]]
    progress.complete = max(progress.complete, min(progress.closed + [wait[0] - 1 for wait in progress.waiting]))
