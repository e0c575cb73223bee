"""Shard 0 takes control operations from their topic, leads them through the shards by numbered messages, and ends them.

Each starts on a shard once that has read its marker in `commands`. One that is not blocking runs there and then. A
blocking one only answers that it is ready, and goes on when all have, one operation at a time:

- growing: the topics get the partitions that it needs, and the new shards are welcomed;
- draining: the shards halt, and say their message counts whenever they come to rest, until each pair's agree;
- cut: they run `at_shard`, which changes nothing yet, and `complete` runs. Up to here it can fail or time out;
- applying: they take on the new settings and hand over vertices. Only when all have are they released, so no message
  from after the cut meets a shard from before it.
"""

from collections import deque
from functools import reduce
from operator import or_
from typing import TYPE_CHECKING

import msgspec
from msgspec.structs import replace

from chronograph.engine import duties
from chronograph.engine.operating import attempt, require_room
from chronograph.engine.progress import COORDINATOR, initial, widen
from chronograph.model import values
from chronograph.model.control import Operation
from chronograph.model.limits import PARTITIONS_MAX
from chronograph.wire.control import (
    TIMED_OUT,
    Amendment,
    Answer,
    Cancel,
    Counts,
    Outcome,
    Run,
    Ticket,
    Welcome,
    read_entry,
)
from chronograph.wire.messages import Row
from chronograph.wire.records import Outgoing, Record
from chronograph.wire.topics import Topics

if TYPE_CHECKING:
    from chronograph.engine.shard import Shard

STAGES = frozenset({"starting", "draining", "cut", "applying"})
"""The names of the shards' answers."""
_RUNS_MAX = 64
_HELD_UP = {
    "starting": "it waited for earlier commands, or for another blocking operation",
    "growing": "no worker took up the new shards",
    "draining": "messages were still in flight; look for an endless loop, or pass a longer timeout=",
    "cut": "a shard did not answer",
}
_STILL_EMPTY = "; any added partitions stay, and get their vertices when it is run again"
_encode = msgspec.json.encode


class Conductor:
    def __init__(self, shard: "Shard") -> None:
        self._shard = shard
        self._topic = Topics(shard.store.definition.name).control
        self._agenda = shard.store.agenda
        self._unread: deque[tuple[int, Ticket]] = deque()
        self._cancelled: set[int] = set()
        self.refusal: str | None = None
        """Why the graph could not be grown."""
        store, shards = shard.store, len(shard.ledger.sent)
        if shards > self._members:  # No epoch may end without the new shards, whose partitions can hold commands.
            store.progress = widen(store.progress or initial(shards), shards)

    @property
    def _members(self) -> int:
        return self._agenda.members or self._shard.store.first_partitions

    @property
    def _active(self) -> Run | None:
        return next((run for run in self._agenda.runs.values() if run.stage != "starting"), None)

    @property
    def partitions_needed(self) -> int:
        """Whoever runs the engine grows the graph to so many, and makes the engine anew."""
        run = self._active if self._agenda.runs else None
        return run.ticket.partitions if run and run.stage == "growing" and not self.refusal else 0

    def unmarked(self) -> dict[int, list[int]]:
        """The operations that wait for markers, and on which shards."""
        return {
            number: [shard for shard in range(self._members) if shard not in run.answers]
            for number, run in self._agenda.runs.items()
            if run.stage == "starting" and not run.ticket.order.urgent and len(run.answers) < self._members
        }

    def is_outgrown(self, number: int) -> bool:
        """Whether the operation's caller does not know of every shard, so that some markers will never come."""
        return (self._agenda.runs[number].ticket.marks or self._members) < self._members

    def receive(self, record: Record) -> None:
        try:
            entry = read_entry(record.value() or b"")
        except (msgspec.DecodeError, UnicodeDecodeError):
            return
        if isinstance(entry, Ticket):
            self._unread.append((record.offset() + 1, entry))
        elif isinstance(entry, Cancel) and (
            entry.number > self._shard.ledger.control or entry.number in self._agenda.runs
        ):
            self._cancelled.add(entry.number)

    def take(self, row: Row, source: int) -> None:
        """New shards answer an operation's start while it is growing."""
        run = self._agenda.runs.get(row[4])
        if run is not None and row[0] == ("starting" if run.stage == "growing" else run.stage):
            run.answers[source] = msgspec.json.decode(row[1], type=Answer)
            self._shard.amend_agenda()

    @property
    def ready(self) -> bool:
        if not (self._unread or self._agenda.runs or len(self._shard.ledger.sent) > self._members):
            return False
        return not self._shard.duties.stale and (
            self._may_welcome() or self._may_decide() or any(map(self._may_advance, self._agenda.runs.values()))
        )

    def _may_welcome(self) -> bool:
        active = self._active
        return len(self._shard.ledger.sent) > self._members and (active is None or active.stage == "growing")

    def _may_decide(self) -> bool:
        active = self._active
        at_cut = active is not None and active.stage in ("cut", "applying")
        return bool(self._unread) and not at_cut and len(self._agenda.runs) < _RUNS_MAX

    def _is_overdue(self, run: Run) -> bool:
        if not run.ticket.order.blocking or run.stage == "applying":
            return False
        return run.ticket.order.number in self._cancelled or (run.until is not None and self._shard.now() > run.until)

    def _may_advance(self, run: Run) -> bool:
        if run.stage == "starting" and run.ticket.order.blocking and (active := self._active):
            return active.stage != "cut" and self._is_overdue(run)  # Its release would be in flight at that cut.
        if self._is_overdue(run) or (self.refusal and run.stage == "growing"):
            return True
        if run.stage == "draining":
            return self._shard.duties.halted and self._is_drained(run)
        return len(run.answers) >= max(self._members, run.ticket.partitions if run.stage == "growing" else 0)

    def _is_drained(self, run: Run) -> bool:
        """Resting shards start nothing. So if each pair agrees, none has been woken since it last spoke."""
        ledger, shards = self._shard.ledger, range(self._members)
        counts = {shard: answer.counts for shard, answer in run.answers.items() if answer.counts}
        counts[COORDINATOR] = Counts(ledger.sent, ledger.handled)
        return (
            len(counts) == len(shards)
            and self._shard.resting
            and all(counts[one].sent[other] == counts[other].handled[one] for one in shards for other in shards)
        )

    def run(self) -> None:
        """Do one thing, given that it is `ready`."""
        self._shard.amend_agenda()
        if self._may_welcome():
            self._welcome()
        elif run := next(filter(self._may_advance, self._agenda.runs.values()), None):
            self._advance(run)
        elif self._may_decide():
            self._decide(*self._unread.popleft())

    def _welcome(self) -> None:
        shard, known = self._shard, self._shard.store.progress
        assert known is not None
        new = range(self._members, len(shard.ledger.sent))
        for index in new:
            welcome = Welcome(shard.store.settings, known.closed[index], known.frontier, shard.ledger.control)
            shard.tell([index], duties.WELCOME, _encode(welcome))
        for number, run in self._agenda.runs.items():
            shard.tell(new, duties.START, _encode(run.ticket.order), number)
        self._agenda.members, shard.draft.progress = len(shard.ledger.sent), known

    def _decide(self, number: int, ticket: Ticket) -> None:
        self._shard.ledger.control = number
        order = replace(ticket.order, number=number, shards=self._members)
        run = self._agenda.runs[number] = Run(replace(ticket, order=order))
        if number in self._cancelled or (ticket.deadline is not None and self._shard.now() > ticket.deadline):
            self._end(run, f"{TIMED_OUT} before a worker took it up", started=False)
        elif ticket.partitions > PARTITIONS_MAX:
            self._end(run, f"a graph has at most {PARTITIONS_MAX} partitions", started=False)
        else:
            self._tell_all(run, duties.START, _encode(order))

    def _advance(self, run: Run) -> None:
        order = run.ticket.order
        if self._is_overdue(run):
            grew = run.stage != "starting" and run.ticket.partitions > self._shard.store.settings.partitions
            self._end(run, f"{TIMED_OUT}: {_HELD_UP[run.stage]}{_STILL_EMPTY if grew else ''}")
        elif self.refusal and run.stage == "growing":
            self._end(run, self.refusal)
        elif not order.blocking:
            self._end(run, self._complete(run))
        elif run.stage == "starting":
            run.stage, run.until = "growing", self._shard.now() + int(min(run.ticket.patience, 1e9) * 1e6)
        elif run.stage == "growing":
            run.stage, run.answers = "draining", {}
            self._tell_all(run, duties.HALT, _encode((order, self._members)))
        elif run.stage == "draining":
            run.stage, run.answers = "cut", {}
            self._tell_all(run, duties.VISIT)
        elif run.stage == "cut":
            self._apply(run)
        else:
            self._end(run, None)

    def _apply(self, run: Run) -> None:
        if not self._is_drained(run):
            return self._end(run, "a worker migrated states during the cut; try again")
        if (error := self._complete(run)) is not None:
            return self._end(run, error)
        amendment = self._amendment(run)
        if (amendment.partitions or amendment.moved) and (known := self._shard.store.progress):
            # Notifications and calls change shards. Until each has reported again, it may hold any of them.
            known.held = [min(known.held)] * len(known.held)
            self._shard.draft.progress = known
        run.stage, run.answers = "applying", {}
        return self._tell_all(run, duties.APPLY, _encode(amendment))

    def _amendment(self, run: Run) -> Amendment:
        return reduce(or_, (run.answers[shard].amendment or Amendment() for shard in sorted(run.answers)))

    def _complete(self, run: Run) -> str | None:
        """Returns the error, if there is one."""
        order, answers = run.ticket.order, sorted(run.answers.items())
        for shard, answer in answers:
            if answer.error is not None:
                return f"on shard {shard}: {answer.error}"

        def complete(operation: Operation) -> object:
            if order.blocking:
                require_room(self._shard.store.settings, self._amendment(run), order.number)
            return operation.complete([values.decode(answer.result.encode()) for _, answer in answers])

        answer = attempt(self._shard, order, complete)
        run.result = answer.result
        return answer.error and f"in complete: {answer.error}"

    def _end(self, run: Run, error: str | None, started: bool = True) -> None:
        number, draft = run.ticket.order.number, self._shard.draft
        del self._agenda.runs[number]
        self._cancelled.discard(number)
        if run.stage == "growing":
            self.refusal = None
        self._shard.amend_agenda()
        if started and run.ticket.order.blocking:
            self._tell_all(run, duties.RELEASE)
        draft.emitted.append(Outgoing(self._topic, 0, _encode(Outcome(number, run.result, error))))
        if run.ticket.reply is not None:
            draft.replies.append((run.ticket.reply, run.result.encode(), error))
            draft.awaited = True

    def _tell_all(self, run: Run, what: str, body: bytes = b"{}") -> None:
        self._shard.tell(range(self._members), what, body, run.ticket.order.number)
