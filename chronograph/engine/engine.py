"""The shards of one worker: what runs next, and when a batch ends."""

from collections import deque
from collections.abc import Callable, Iterable, Sequence
from functools import partial
from itertools import groupby, islice

from chronograph.engine.answering import answer_request
from chronograph.engine.batch import Batch, seal
from chronograph.engine.clock import Clock
from chronograph.engine.conducting import Conductor
from chronograph.engine.duties import Duties
from chronograph.engine.progress import COORDINATOR
from chronograph.engine.shard import TURN_ROWS, Screen, Shard
from chronograph.engine.stepper import Refusal, Stepper
from chronograph.engine.store import Store
from chronograph.model.definition import Definition
from chronograph.model.limits import MIB
from chronograph.wire.calls import Result
from chronograph.wire.formats import Formats
from chronograph.wire.messages import CONTROL, Row
from chronograph.wire.records import Outgoing, Record
from chronograph.wire.topics import Topics

INTAKE_SECONDS = 0.08
"""A batch takes new commands for this long. It then has as long again to finish what they started."""
SHARE_SECONDS = 0.02
"""While messages wait, commands and timers get one turn this often, of at most a quarter of this time. Otherwise
they run this long before the batch looks around."""
ANSWER_SECONDS = 0.01
"""Once a client waits for a batch, it takes no commands beyond this age, and ends within as long again."""
LISTEN_SECONDS = 0.004
"""How often a batch looks for messages, requests and operations, while it takes commands."""
ROUND_ROWS = 4 * TURN_ROWS
BATCH_BYTES = 32 * MIB
_UNHANDLED_BYTES_MAX = 8 * MIB
_WAITING_TURNS_MAX = 64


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
        formats: Formats | None = None,
    ) -> None:
        self._topics = Topics(definition.name)
        self.partitions = partitions
        self._clock = clock
        self._foreign_refusal = refusal
        self.stepper = Stepper(definition, clock, self._refusal, has_code)
        self.crossings = 0
        """How many parcels of vertices' messages it has been fed."""
        self.shards: dict[int, Shard] = {}
        formats = formats or Formats()
        for store in stores:
            store.ledger.widen(partitions)
            self.shards[store.shard] = Shard(store, uuid, self.stepper, clock, formats, self.shards)
        # Both rotate, so that whoever a batch's end left out is first in the next.
        self._entrances = deque(entrance for shard in self.shards.values() for entrance in shard.entrances)
        self._inboxes = deque(self.shards.values())
        self._migrating = [shard for shard in self.shards.values() if shard.migrations.ready]
        self._any = next(iter(self.shards.values())).store
        self._spread = self._any.settings.partitions
        self.conductor = self.shards[COORDINATOR].conductor if COORDINATOR in self.shards else None
        self._controls: list[Duties | Conductor] = [shard.duties for shard in self.shards.values()]
        self._controls += filter(None, [self.conductor])

    @property
    def intake(self) -> float:
        return self._any.settings.batch_seconds or INTAKE_SECONDS

    @property
    def rehoming(self) -> bool:
        """Whether vertices are changing shards, so that nothing from outside can find its own."""
        return any(shard.duties.moving or shard.duties.stale for shard in self.shards.values())

    @property
    def stale(self) -> bool:
        """Whether they have done so. The caller MUST then commit, and go on with a new engine over the same stores."""
        return self.rehoming and not any(shard.duties.moving for shard in self.shards.values())

    def _refusal(self, record: Outgoing) -> str | None:
        return (
            "it is one of the graph's own topics" if record.topic in self._topics.all else self._foreign_refusal(record)
        )

    def set_screen(self, screen: Screen | None) -> None:
        for shard in self.shards.values():
            shard.screen = None if screen is None else partial(self._off_the_clock, screen)

    def _off_the_clock(self, screen: Screen, shard: int, rows: list[Row]) -> list[Row]:
        """A screen writes to the log. If that counted against its turn, each write would buy a single step."""
        start = self._clock.ticks()
        rows = screen(shard, rows)
        self.stepper.vertex._deadline += self._clock.ticks() - start
        return rows

    def wants_commands(self) -> bool:
        """A backlog stays in the log until what was read is dealt with."""
        taking = [shard for shard in self.shards.values() if shard.rounds.taking_commands]
        return bool(taking) and all(shard.commands.empty for shard in taking)

    def crowded(self) -> list[int]:
        """The shards whose commands wait for an epoch to end, and had better wait in the log."""
        return [index for index, shard in self.shards.items() if len(shard.commands.unread) > _WAITING_TURNS_MAX]

    def wants_ingress(self) -> bool:
        """A shard that waits for an epoch to end must not keep another from catching up, which ends it."""
        admitting = [shard for shard in self.shards.values() if shard.rounds.admitting]
        return bool(admitting) and not any(shard.ingress.unread for shard in admitting)

    def crowded_input(self, partition: int) -> bool:
        return len(self.shard_of_input(partition).ingress.unread) > _WAITING_TURNS_MAX

    def wants_sources(self) -> bool:
        return self.wants_messages() and not any(shard.brought.ready for shard in self.shards.values())

    def shard_of(self, address: str) -> Shard | None:
        key = address.encode()
        return next((shard for shard in self.shards.values() if shard.store.place(key) == shard.index), None)

    def shard_of_input(self, partition: int) -> Shard:
        return self.shards[partition % self._spread]

    def reads_input(self, partition: int) -> bool:
        return partition % self._spread in self.shards

    def wants_messages(self) -> bool:
        """A stale shard handles none until the others' hand-over is over, which must not wait for it."""
        handling = (shard for shard in self.shards.values() if not shard.duties.stale)
        return sum(shard.inbox.unhandled_bytes() for shard in handling) < _UNHANDLED_BYTES_MAX

    def feed_commands(self, records: Sequence[Record]) -> None:
        for partition, group in groupby(records, type(records[0]).partition) if records else ():
            while chunk := list(islice(group, TURN_ROWS)):
                self.shards[partition].commands.unread.append(chunk)

    def feed_input(self, records: Sequence[Record]) -> None:
        """Take records of the ingress topics."""
        for (_, partition), group in groupby(records, lambda record: (record.topic(), record.partition())):
            while chunk := list(islice(group, TURN_ROWS)):
                self.shard_of_input(partition).ingress.unread.append(chunk)

    def feed_results(self, results: Iterable[Result]) -> None:
        for result in results:
            shard = self.shard_of(result.address)
            assert shard is not None
            (shard.results if result.call else shard.brought).waiting.append(result)

    def feed_inner(self, records: Sequence[Record]) -> list[Outgoing]:
        """Take records of `messages`, `control` and `requests`. Returns the answers that need no transaction."""
        answers = []
        for record in records:
            shard = self.shards[record.partition()]
            if record.topic() == self._topics.messages:
                self.crossings += shard.inbox.receive(record).stamp != CONTROL
            elif shard.conductor is not None and record.topic() == self._topics.control:
                shard.conductor.receive(record)
            elif answer := answer_request(shard, record, self._topics.replies):
                answers.append(answer)
        return answers

    def idle_seconds(self) -> float:
        """How long there is nothing to do, unless records arrive."""
        for shard in self.shards.values():
            if not shard.resting or shard.draft.moved or shard.draft.replies:
                return 0.0
        if any(entrance.ready for entrance in self._entrances) or any(control.ready for control in self._controls):
            return 0.0
        due = [
            time
            for shard in self.shards.values()
            if shard.rounds.admitting and (time := shard.store.timers.next_due()) is not None
        ]
        return max(0, min(due) - self._clock.wall() // 1000) / 1e6 if due else float("inf")

    def run(self, refill: Callable[[], None] = lambda: None, listen: Callable[[], None] = lambda: None) -> Batch:
        """Run steps until none is left or the batch is full. Work that is already inside the graph goes first.

        `refill` is called before commands get their turns, to feed about `ROUND_ROWS` more of whatever is wanted.
        `listen` is called now and then, to `feed_inner`.
        """
        vertex, ticks = self.stepper.vertex, self._clock.ticks
        start = now = next_share = listened = ticks()
        intake_end, end = now + self.intake, now + 2 * self.intake
        vertex._room = BATCH_BYTES
        cut_short = True
        while self._migrate(end):
            if listened + LISTEN_SECONDS <= now < intake_end:
                listen()
                listened = now
            if any(shard.draft.awaited for shard in self._inboxes):
                intake_end = min(intake_end, max(now, start + ANSWER_SECONDS))
                end = min(end, intake_end + ANSWER_SECONDS)
            if self._steer(end) or any(shard.busy for shard in self._inboxes) or self._report():
                if next_share <= now < intake_end:
                    self._admit(refill, SHARE_SECONDS / 4, 1)
                    next_share = ticks() + SHARE_SECONDS
            elif now < intake_end and self._admit(refill, min(intake_end - now, SHARE_SECONDS), ROUND_ROWS):
                next_share = ticks() + SHARE_SECONDS
            else:
                cut_short = now >= intake_end
                break
            self._deliver(end)
            if (now := ticks()) > end or vertex._room < 0:
                break
        self._report()  # That one is due is not in the log, so it must go with what made it so.
        batch = seal(self.shards, self._topics)
        batch.cut_short = cut_short
        return batch

    def _migrate(self, deadline: float) -> bool:
        """Returns whether every state is in its code's shape, so that other steps may run."""
        vertex = self.stepper.vertex
        for shard in self._migrating:
            while shard.migrating:
                vertex._deadline = deadline
                shard.migrations.run()
                if self._clock.ticks() > vertex._deadline:
                    return False
        return True

    def _steer(self, deadline: float) -> bool:
        """Take the control operations as far as they can go. Returns whether any moved."""
        moved, vertex = False, self.stepper.vertex
        vertex._deadline = deadline
        for control in self._controls:
            while control.ready and not (moved and (vertex._room < 0 or self._clock.ticks() > deadline)):
                control.run()
                moved = True
        return moved

    def _admit(self, refill: Callable[[], None], seconds: float, rows: int) -> bool:
        """Give turns to commands and timers, until about so many rows are in. The time counts from after `refill`."""
        vertex, entrances = self.stepper.vertex, self._entrances
        refill()
        vertex._deadline = self._clock.ticks() + seconds
        taken = idle = 0
        while idle < len(entrances) and taken < rows:
            entrances.rotate(-1)
            if count := entrances[-1].run():
                taken, idle = taken + count, 0
                if self._clock.ticks() > vertex._deadline:
                    break
            else:
                idle += 1
        return taken > 0

    def _deliver(self, deadline: float) -> None:
        """Give one turn to each shard that has messages or notifications."""
        vertex, inboxes = self.stepper.vertex, self._inboxes
        vertex._deadline = deadline
        for _ in range(len(inboxes)):
            if vertex._room < 0:
                return
            inboxes.rotate(-1)
            if inboxes[-1].busy:
                inboxes[-1].run_inner()
                if self._clock.ticks() > deadline:
                    return

    def _report(self) -> bool:
        due = [shard for shard in self.shards.values() if shard.rounds.must_report]
        for shard in due:
            shard.rounds.report()
        return bool(due)
