"""A shard's part in logical time: its open epoch, what it knows to be complete, and its reports."""

from typing import TYPE_CHECKING

from chronograph.engine import progress
from chronograph.wire.messages import Row
from chronograph.wire.stamps import NEVER, epoch_of, round_of, start_of

if TYPE_CHECKING:
    from chronograph.engine.shard import Shard

_REPORT, _FRONTIER = NEWS = "report", "frontier"


class Rounds:
    def __init__(self, shard: "Shard") -> None:
        self._shard = shard
        self._ledger = shard.ledger
        self._ordered = self._ledger.ordered = shard.store.definition.ordered
        self._numbered = shard.store.definition.epoch_every is None
        self._awaits_ingress = bool(shard.store.definition.ingresses)
        self.report_due = self._is_early
        if not self._awaits_ingress:
            self.close(self._ledger.closing)  # In case earlier code had an ingress to wait for.

    @property
    def open(self) -> int:
        """The stamp of what comes in now."""
        return start_of(self._ledger.closed + 1)

    @property
    def _is_early(self) -> bool:
        """In an ordered graph, an epoch starts only once the one before is complete."""
        return self._ordered and self._ledger.frontier < self.open

    @property
    def admitting(self) -> bool:
        return not (self._shard.duties.halted or self._is_early)

    @property
    def must_report(self) -> bool:
        return self.report_due and not self._shard.duties.frozen

    @property
    def is_closing(self) -> bool:
        """Whether it has read a marker, and takes in the ingress that came before. While it cannot, it is not."""
        return self._ledger.closing > self._ledger.closed and self.admitting

    @property
    def taking_commands(self) -> bool:
        """Where the program numbers the epochs, a command after a marker must not slip into that marker's epoch."""
        return self.admitting and not (self._numbered and self.is_closing)

    @property
    def needs_closing(self) -> int | None:
        """The latest open epoch in which something waits for its end."""
        ledger = self._ledger
        epoch = ledger.stepped if self._ordered else ledger.notified
        return epoch if epoch > ledger.closing else None

    @property
    def held(self) -> int:
        """The earliest stamp of a notification or a pending call."""
        return min([self._shard.store.notes.next_due() or NEVER, *self._shard.calls.stamps])

    def begin_closing(self, epoch: int) -> None:
        """With ingress, whoever runs the engine calls `close` once the records that exist by now are taken in."""
        self._ledger.closing = max(self._ledger.closing, epoch)
        self.report_due |= epoch <= self._ledger.closed  # A slower client must hear the news too.
        if not self._awaits_ingress:
            self.close(epoch)

    def close(self, epoch: int) -> None:
        if epoch > self._ledger.closed and not self._shard.duties.halted:
            self._ledger.closed = epoch
            self.report_due = True

    def worked(self, stamp: float) -> None:
        """Note that work of this stamp was done, or called off."""
        self.report_due |= stamp < self.open

    def deduce(self, stamp: int) -> None:
        """A message proves that all which had to come before its stamp is complete."""
        if self._ordered or round_of(stamp):
            self._ledger.frontier = max(self._ledger.frontier, stamp)

    def report(self) -> None:
        shard = self._shard
        self.report_due, shard.draft.moved = False, True
        wanted = min(shard.store.notes.next_due() or NEVER, self.open if self._is_early else NEVER)
        news = progress.report(self._ledger, min(self.open, self.held), wanted)
        shard.tell([progress.COORDINATOR], _REPORT, news)

    def take(self, rows: list[Row], sources: list[int]) -> None:
        """Handle reports, and news of the frontier."""
        shard, ledger = self._shard, self._ledger
        shard.draft.moved = True
        for row in rows:
            if row[0] == _FRONTIER:
                ledger.frontier = max(ledger.frontier, row[4])
                self.report_due |= self._is_early  # It has closed another epoch since it asked.
        if reports := [(source, row[1]) for source, row in zip(sources, rows, strict=True) if row[0] == _REPORT]:
            known = shard.store.progress or progress.initial(len(ledger.sent))
            shard.store.progress = shard.draft.progress = known
            progress.take_reports(known, reports)
            if (complete := epoch_of(known.frontier) - 1) > ledger.ended[0]:
                ledger.ended = complete, list(known.steps)
            shard.tell(progress.to_be_told(known), _FRONTIER, b"{}", known.frontier)
