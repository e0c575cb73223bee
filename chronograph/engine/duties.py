"""A shard's side of control operations. `conducting` has the coordinator's, and describes the stages.

All that it must remember is in the store's agenda, which commits with the messages that changed it.
"""

from collections import defaultdict
from collections.abc import Iterable
from typing import TYPE_CHECKING, Final

import msgspec

from chronograph.engine.handover import PAGE, REMAINDER, Handover
from chronograph.engine.operating import LiveShard, attempt
from chronograph.engine.progress import COORDINATOR
from chronograph.wire.control import Amendment, Answer, Counts, Order, Settings, Welcome
from chronograph.wire.messages import WITHIN, Options, Row

if TYPE_CHECKING:
    from chronograph.engine.shard import Shard

START: Final = "start"
WELCOME: Final = "welcome"
HALT: Final = "halt"
VISIT: Final = "visit"
APPLY: Final = "apply"
RELEASE: Final = "release"
"""From the coordinator. A shard's answer bears the name of the stage that it is for."""
PASSED: Final = "passed"
"""From any shard to all others."""

_RUNNING = ("", "draining", "due")


class Duties:
    def __init__(self, shard: "Shard") -> None:
        self._shard = shard
        self._agenda = shard.store.agenda
        self._handover = Handover(shard)
        self._told: Counts | None = None
        self.checkpointed: dict[int, str | None] = {}
        """The operations whose checkpoint has been written, or else why not. Whoever runs the engine adds them."""
        self.stale = False
        """Vertices have come or gone, so the shard does nothing until the engine is made anew."""
        self.frozen = self.halted = False
        for kind, version in shard.store.settings.versions.items():
            if kind in shard.store.definition.behaviors:
                shard.store.definition.version_of(kind, version)
        self._update()

    def _update(self) -> None:
        """A halted shard takes in nothing new. A frozen one does not even report or migrate."""
        store = self._shard.store
        unwelcomed = store.shard >= store.first_partitions and not self._agenda.welcomed
        self.frozen = unwelcomed or self._agenda.stage not in _RUNNING
        self.halted = self.frozen or bool(self._agenda.stage) or store.settings.paused

    def _changed(self) -> None:
        self._shard.amend_agenda()
        self._update()

    @property
    def moving(self) -> bool:
        return self._agenda.stage == "moving"

    def take(self, row: Row, source: int) -> None:
        what, body, _, _, number, _ = row
        agenda, store = self._agenda, self._shard.store
        if what == PAGE:
            return self._handover.take_page(body)
        if what == REMAINDER:
            self._handover.take_remainder(body, source)
        elif what == START:
            agenda.waiting.append(msgspec.json.decode(body, type=Order))
        elif what == PASSED:
            agenda.passed[source] = number
        elif what == WELCOME:
            self._welcome(msgspec.json.decode(body, type=Welcome))
        elif what == HALT:
            agenda.holder, agenda.peers = msgspec.json.decode(body, type=tuple[Order, int])
            agenda.stage, self._told = "draining", None
        elif what == VISIT:
            agenda.stage = "due"
        elif what == APPLY:
            before, amendment = store.settings, msgspec.json.decode(body, type=Amendment)
            self._configure(before.amended(amendment, number))
            if (before.partitions, before.moved) != (store.settings.partitions, store.settings.moved):
                agenda.stage = "moving"
                agenda.suspects = list(amendment.moved) if before.partitions == store.settings.partitions else None
            else:
                self._applied()
        elif what == RELEASE:
            self._release(number)
        return self._changed()

    def _welcome(self, welcome: Welcome) -> None:
        ledger = self._shard.ledger
        self._agenda.welcomed = self._shard.rounds.report_due = True
        ledger.closed = ledger.closing = welcome.closed
        ledger.frontier, ledger.marked = welcome.frontier, welcome.marked
        self._configure(welcome.settings)

    def _configure(self, settings: Settings) -> None:
        shard = self._shard
        for kind, version in settings.versions.items() - shard.store.settings.versions.items():
            shard.store.definition.version_of(kind, version)
        if settings != shard.store.settings:
            unmigrated = {address: shard.store.cells[address].behavior for address in shard.store.outdated}
            shard.store.configure(settings)
            for address, refusing in unmigrated.items():
                shard.store.cells[address].behavior = refusing
            shard.ledger.paused = settings.paused
            shard.draft.settings.append((shard.ledger.steps, settings))

    def _applied(self) -> None:
        self._agenda.stage = "applied"
        self._answer("applying", self._holder.number, Answer())

    def _release(self, number: int) -> None:
        agenda = self._agenda
        agenda.waiting = [order for order in agenda.waiting if order.number != number]
        if agenda.holder is not None and agenda.holder.number == number:
            if agenda.stage == "applied":
                self._send(agenda.sends)
            else:
                agenda.checkpoints.pop(number, None)
            agenda.holder, agenda.stage, agenda.sends = None, "", []
            self._shard.rounds.report_due = True

    @property
    def _holder(self) -> Order:
        assert self._agenda.holder is not None
        return self._agenda.holder

    @property
    def ready(self) -> bool:
        agenda = self._agenda
        if self.stale or not (agenda.waiting or agenda.stage or self.checkpointed or self._must_relay()):
            return False
        if (self.checkpointed and not self.frozen) or self._must_relay():
            return True
        return self._handover.ready if self.moving else self._next_order() is not None or self._has_news()

    def _next_order(self) -> Order | None:
        """A paused shard reads no markers."""
        shard = self._shard
        for order in () if self.frozen else self._agenda.waiting:
            if order.urgent or shard.store.settings.paused or self._is_in_turn(order):
                return order
        return None

    def _is_in_turn(self, order: Order) -> bool:
        """Whether the commands before it have run. For a blocking one, the drain sees to those that are passed on."""
        if order.number > self._shard.ledger.marked:
            return False
        if order.blocking or not self._is_scattered(order.shards):
            return True
        return all(self._agenda.passed.get(other, 0) >= order.number for other in self._others(order.shards))

    def _is_scattered(self, shards: int) -> bool:
        """Whether even the commands of our own clients may come by way of another shard."""
        return shards > self._shard.store.first_partitions or bool(self._shard.store.settings.moved)

    def _others(self, shards: int) -> list[int]:
        return [index for index in range(shards) if index != self._shard.index]

    def _must_relay(self) -> bool:
        marked, shards = self._shard.ledger.marked, len(self._shard.ledger.sent)
        return self._is_scattered(shards) and not self.halted and self._agenda.relayed != (marked, shards)

    def _relay(self) -> None:
        marked, shards = self._agenda.relayed = self._shard.ledger.marked, len(self._shard.ledger.sent)
        self._shard.tell(self._others(shards), PASSED, b"{}", marked)
        self._changed()

    def _has_news(self) -> bool:
        """Whether it has come to rest since it last said so. The coordinator knows that of its own shard."""
        shard, stage = self._shard, self._agenda.stage
        if stage not in ("draining", "due") or not shard.resting:
            return False
        return stage == "due" or (shard.index != COORDINATOR and self._told != self._counts(0))

    def _counts(self, more: int) -> Counts:
        counts = Counts(self._shard.ledger.sent.copy(), self._shard.ledger.handled.copy())
        counts.sent[COORDINATOR] += more
        return counts

    def run(self) -> None:
        """Do one thing, given that it is `ready`."""
        agenda = self._agenda
        if self.moving:
            if self._handover.run():
                self.stale = True
                self._applied()
                self._changed()
        elif self.checkpointed and not self.frozen:
            self._note_checkpoint(*self.checkpointed.popitem())
        elif self._must_relay():
            self._relay()
        elif order := self._next_order():
            agenda.waiting.remove(order)
            self._start(order)
            self._changed()
        elif agenda.stage == "due":
            answer, visited = self._visit(self._holder, agenda.peers)
            agenda.stage, agenda.sends = "cut", visited.sends
            if visited.wants_checkpoint:
                agenda.checkpoints[self._holder.number] = None
            answer.amendment, answer.counts = visited.amendment, self._counts(1)
            self._answer("cut", self._holder.number, answer)
            self._changed()
        else:
            self._told = self._counts(1)
            self._answer("draining", self._holder.number, Answer(counts=self._told))

    def _start(self, order: Order) -> None:
        if order.blocking:
            return self._answer("starting", order.number, Answer())
        answer, visited = self._visit(order, len(self._shard.ledger.sent))
        if answer.error is None:
            if visited.amendment.params:
                self._configure(self._shard.store.settings.amended(visited.amendment, order.number))
            self._send(visited.sends)
            if visited.wants_checkpoint:
                self._agenda.checkpoints[order.number] = answer
                return None
        return self._answer("starting", order.number, answer)

    def _visit(self, order: Order, partitions: int) -> tuple[Answer, LiveShard]:
        visited = LiveShard(self._shard, order, partitions)
        return attempt(self._shard, order, visited.visit), visited

    def _send(self, sends: Iterable[tuple[str, str, str | None]]) -> None:
        shard, now = self._shard, self._shard.now()
        boxes: defaultdict[int, list[Row]] = defaultdict(list)
        for target, body, op in sends:
            row = target, body.encode(), now, WITHIN, 0, Options(op) if op else None
            boxes[shard.store.place(target.encode())].append(row)
        shard.post(boxes, shard.rounds.open)

    @property
    def wanting_checkpoint(self) -> list[int]:
        return [number for number in self._agenda.checkpoints if number not in self.checkpointed]

    def _note_checkpoint(self, number: int, error: str | None) -> None:
        if answer := self._agenda.checkpoints.pop(number, None):
            self._answer("starting", number, answer if error is None else Answer(error=error))
        self._changed()

    def _answer(self, stage: str, number: int, answer: Answer) -> None:
        self._shard.tell([COORDINATOR], stage, msgspec.json.encode(answer), number)
