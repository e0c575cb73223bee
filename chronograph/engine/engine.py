"""The shards of one worker: what runs next, and when a batch ends."""

from collections import deque
from collections.abc import Iterable, Iterator, Sequence
from itertools import groupby, islice

from chronograph.engine.batch import Batch, seal
from chronograph.engine.clock import Clock
from chronograph.engine.shard import TURN_ROWS, Screen, Shard
from chronograph.engine.stepper import Refusal, Stepper
from chronograph.engine.store import Store
from chronograph.model.definition import Definition
from chronograph.model.limits import MIB
from chronograph.wire.records import Outgoing, Record
from chronograph.wire.topics import Topics

INTAKE_SECONDS = 0.08
"""A batch takes new commands for this long. It then has as long again to finish what they started."""
SHARE_SECONDS = 0.02
"""While messages wait, commands and timers get one turn this often, of at most a quarter of this time."""
ROUND_ROWS = 4 * TURN_ROWS
BATCH_BYTES = 32 * MIB
_UNHANDLED_BYTES_MAX = 8 * MIB


class Engine:
    def __init__(
        self,
        definition: Definition,
        uuid: str,
        partitions: int,
        stores: Iterable[Store],
        clock: Clock,
        refusal: Refusal,
        has_code: bool = True,
    ) -> None:
        self._topics = Topics(definition.name)
        self._clock = clock
        self._foreign_refusal = refusal
        self.stepper = Stepper(definition, partitions, clock, self._refusal, has_code)
        self.shards: dict[int, Shard] = {}
        for store in stores:
            self.shards[store.shard] = Shard(store, uuid, self.stepper, clock, self.shards)
        # Both rotate, so that whoever a batch's end left out is first in the next.
        self._entrances = deque(run for shard in self.shards.values() for run in (shard.run_timers, shard.run_commands))
        self._inboxes = deque(self.shards.values())

    def _refusal(self, record: Outgoing) -> str | None:
        return (
            "it is one of the graph's own topics" if record.topic in self._topics.all else self._foreign_refusal(record)
        )

    def set_screen(self, screen: Screen | None) -> None:
        for shard in self.shards.values():
            shard.screen = screen

    def wants_commands(self) -> bool:
        """A backlog stays in the log until what was read is dealt with."""
        return not any(shard.has_commands for shard in self.shards.values())

    def wants_messages(self) -> bool:
        return sum(shard.inbox.unhandled_bytes() for shard in self.shards.values()) < _UNHANDLED_BYTES_MAX

    def feed_commands(self, records: Sequence[Record]) -> None:
        for partition, group in groupby(records, type(records[0]).partition) if records else ():
            while chunk := list(islice(group, TURN_ROWS)):
                self.shards[partition].unread.append(chunk)

    def feed_inner(self, records: Sequence[Record]) -> None:
        """Take records of `messages` and `requests`."""
        for record in records:
            shard = self.shards[record.partition()]
            if record.topic() == self._topics.messages:
                shard.inbox.receive(record)
            else:
                shard.answer(record)

    def idle_seconds(self) -> float:
        """How long there is nothing to do, unless records arrive."""
        if any(shard.inbox.size or shard.has_commands or shard.draft.replies for shard in self.shards.values()):
            return 0.0
        due = [time for shard in self.shards.values() if (time := shard.store.timers.next_due()) is not None]
        return max(0, min(due) - self._clock.wall() // 1000) / 1e6 if due else float("inf")

    def run(self, backlog: Iterator[Sequence[Record]]) -> Batch:
        """Run steps until none is left or the batch is full. Work that is already inside the graph goes first.

        `backlog` supplies further commands, in lists of about `ROUND_ROWS`, whenever those fed are used up.
        """
        vertex, ticks = self.stepper.vertex, self._clock.ticks
        now = next_share = ticks()
        intake_end, end = now + INTAKE_SECONDS, now + 2 * INTAKE_SECONDS
        vertex._room = BATCH_BYTES
        while True:
            if any(shard.inbox.size for shard in self._inboxes):
                if next_share <= now < intake_end:
                    self._admit(backlog, now + SHARE_SECONDS / 4, 1)
                    next_share = ticks() + SHARE_SECONDS
            elif now < intake_end and self._admit(backlog, intake_end, ROUND_ROWS):
                next_share = ticks() + SHARE_SECONDS
            elif not self._report():
                break
            self._deliver(end)
            if (now := ticks()) > end or vertex._room < 0:
                self._report()
                break
        return seal(self.shards, self._topics)

    def _admit(self, backlog: Iterator[Sequence[Record]], deadline: float, rows: int) -> bool:
        """Give turns to commands and timers, until about so many rows are in."""
        vertex, entrances = self.stepper.vertex, self._entrances
        if self.wants_commands():
            self.feed_commands(next(backlog, ()))
        vertex._deadline = deadline
        taken = idle = 0
        while idle < len(entrances) and taken < rows:
            entrances.rotate(-1)
            if count := entrances[-1]():
                taken, idle = taken + count, 0
                if self._clock.ticks() > vertex._deadline:
                    break
            else:
                idle += 1
        return taken > 0

    def _deliver(self, deadline: float) -> None:
        """Give one turn to each inbox that has messages."""
        vertex, inboxes = self.stepper.vertex, self._inboxes
        vertex._deadline = deadline
        for _ in range(len(inboxes)):
            if vertex._room < 0:
                return
            inboxes.rotate(-1)
            if inboxes[-1].inbox.size:
                inboxes[-1].run_messages()
                if self._clock.ticks() > deadline:
                    return

    def _report(self) -> bool:
        due = [shard for shard in self.shards.values() if shard.report_due]
        for shard in due:
            shard.report()
        return bool(due)
