"""Plays history over the new graph's shards.

A vertex is *reached* once a step of its differs from the recorded one: by its message, by its code, or by being added
or dropped. From then on it runs. Until then its recorded steps are carried over, and what they sent stands.
"""

import time
from collections import Counter
from collections.abc import Callable, Collection

from msgspec.structs import replace

from chronograph.engine import failures
from chronograph.engine.shard import TURN_ROWS
from chronograph.engine.timers import as_row
from chronograph.history.lineage import Tally
from chronograph.model import values
from chronograph.model.addresses import kind_of
from chronograph.model.definition import Definition
from chronograph.model.errors import Timeout
from chronograph.replaying.answers import Answers
from chronograph.replaying.appointments import Appointments
from chronograph.replaying.editing import EDITABLE, Edit, edited
from chronograph.replaying.letters import Letters
from chronograph.replaying.mail import Mail
from chronograph.replaying.reel import Reel
from chronograph.replaying.rig import Rig
from chronograph.replaying.steps import Delivery, Step, Stretch
from chronograph.wire.calls import OpenCall, Outcome, Result
from chronograph.wire.messages import WITHIN, Options, Row, options_of, sender_of
from chronograph.wire.stamps import epoch_of, round_of, start_of
from chronograph.wire.steps import REMOVED

_SKEW_MICROS = 20_000
"""How far a worker's logical clock may be ahead of its wall clock."""
_TURN_MICROS = 1_000_000


class Player:
    def __init__(
        self,
        rig: Rig,
        reel: Reel,
        letters: Letters,
        code: Definition,
        changed: Collection[str] | None,
        edit: Edit | None,
        make_calls: Callable[[list[OpenCall]], list[Result]] | None,
        patience: float,
    ) -> None:
        """`changed` has the kinds and behaviours whose code is new. None stands for all."""
        self.tally = Tally()
        self._rig, self._reel, self._letters, self._code = rig, reel, letters, code
        self._changed, self._edit, self._make_calls, self._patience = changed, edit, make_calls, patience
        self._reached: set[str] = set()
        self._migrated: set[str] = set()
        self._mail = Mail(letters.row)
        self._answers = Answers()
        stores = [shard.store for shard in rig.shards]
        self._timers = Appointments([s.timers for s in stores], lambda at: rig.shard_of(at).store.timers, self._reached)
        self._notes = Appointments([s.notes for s in stores], lambda at: rig.shard_of(at).store.notes, self._reached)
        self._frontier = self._open = 0
        """All recorded work before the first stamp is past. A timer takes the second."""
        self._turn: dict[str, Delivery] = {}
        self._in_place: dict[str, Step] = {}
        """The rows that are about to run, all on one shard and of one stamp, and the steps whose places they take."""
        self._turn_key = rig.shards[0], 0
        self._busy: Counter[str] = Counter()
        self._moved_at = time.monotonic()
        self._mail.send_as_recorded(reel.sent_before(rig.version_of))

    def play(self, stretch: Stretch) -> None:
        rig, steps = self._rig, stretch.steps
        stamp = steps[0].stamp if steps and steps[0].op != "migrate" else 0
        self._open = max(self._open, start_of(epoch_of(stamp)))
        self.run_timers(stretch.clock // 1000)
        rig.wall = max(rig.wall, stretch.clock)
        self._complete(max(stretch.frontier, stamp if self._code.ordered or round_of(stamp) else 0))
        if stretch.settings is not None:
            rig.configure(stretch.settings)
        began = stretch.clock // 1000
        rig.vertex._readings = range(began - _SKEW_MICROS, min(max(began, stretch.written), began + _TURN_MICROS) + 1)
        for step in steps:
            self._take(step, stretch)
        self._drain()
        self._note_progress()

    def leftovers(self) -> list[Delivery]:
        """What is in flight where history ends."""
        left = []
        for step in self._reel.unhandled:
            if not (step.void or self._letters.is_needless(step) or options_of(step.row).op == "get"):
                rows = self._edited(step, step.instead or self._letters.row(step), None)
                left += [*(Delivery(row, step.source, step.stamp) for row in rows), *(step.followers or ())]
        return left

    def _take(self, step: Step, stretch: Stretch) -> None:
        """Deal with a recorded step, now that its place has come."""
        address, void = step.row[0], step.void
        if step.row[3]:
            self._mail.arrive(step)
        if void or (step.change is not None and self._letters.is_needless(step)):
            self._pass(step, None)
        elif self._edit is None or not self._is_command(step):
            self._pass(step, step.instead, stretch)
        else:
            recorded = step.instead or self._letters.row(step)
            rows = self._edited(step, recorded, stretch.clock // 1000)
            own = [index for index, row in enumerate(rows) if row is recorded]
            own = own or [index for index, row in enumerate(rows) if row[0] == address]
            if not own:
                self._pass(step, None)
            for index, row in enumerate(rows):
                if own and index == own[0]:
                    self._pass(step, step.instead if row is recorded else row, stretch)
                else:
                    self._deliver(Delivery(row, step.source, step.stamp))
        for follower in step.followers or ():
            self._deliver(follower)

    def _is_command(self, step: Step) -> bool:
        sender = sender_of(step.row)
        return (sender is None or sender in self._code.sources) and step.op in EDITABLE

    def _edited(self, step: Step, row: Row, recorded_at: int | None) -> list[Row]:
        options = options_of(row)
        if self._edit is None or not self._is_command(step) or options.op not in EDITABLE or options.sender:
            return [row]
        return edited(self._edit, row, step.version or None, recorded_at)

    def _pass(self, step: Step, row: Row | None, stretch: Stretch | None = None) -> None:
        """Carry a recorded step over or run it, with another row if one is given. With no stretch, drop it."""
        address = step.row[0]
        if stretch is not None and address not in self._reached and self._stands(step, row):
            return self._carry(step, row or step.row, stretch)
        self._reach(address)
        delivery = None if stretch is None else self._again(step, row)
        if (change := step.change) is not None or step.state == REMOVED:
            self._timers.passed(step, change.timers if change else ())
            self._notes.passed(step, change.notes if change else ())
            if self._code.find(kind_of(address)).io:
                self._answers.passed(step)
        if delivery is not None:
            return self._queue(delivery, step)
        self._mail.send((), 0, 0, self._reel.take_sent(address, step.version))
        return self._letters.ran(step, None)

    def _stands(self, step: Step, row: Row | None) -> bool:
        """Whether a vertex that is not reached yet would take just the recorded step."""
        address, changed = step.row[0], self._changed
        if changed is None:
            return False
        if changed:
            cell = self._rig.shard_of(address).store.cells.get(address)
            if kind_of(address) in changed or (cell is not None and cell.behavior.name in changed):
                return False
        if row is None:
            return True
        recorded = self._letters.row(step)
        if row[1:3] != recorded[1:3] or options_of(row) != options_of(recorded):
            return False
        # A pending call and a failure both keep the version of their cause.
        keeps_cause = step.change is not None and (step.change.error or self._code.find(kind_of(address)).io)
        return row[4] == recorded[4] or not keeps_cause

    def _carry(self, step: Step, row: Row, stretch: Stretch) -> None:
        if self._turn:
            self._run_turn()
        if (change := step.change) is not None:
            if change.seen is not None:
                change.seen = replace(change.seen, id=self._letters.renamed(change.seen.id))
            if change.error is not None or change.op == "result":
                self._letters.carried(step)
        self._rig.carry(step, row, stretch.shapes)
        self._mail.send_as_recorded(self._reel.take_sent(row[0], step.version))
        self.tally.carried += 1

    def _again(self, step: Step, row: Row | None) -> Delivery | None:
        """What a reached vertex runs in the place of a recorded step, if anything."""
        row, change = row or self._letters.row(step), step.change
        options = options_of(row)
        if change is None or (options.id is not None and options.op != "result"):
            return Delivery(row, step.source, step.stamp)
        if options.op == "migrate":
            return None
        if options.op == "result" and row[3] != WITHIN:
            if (result := self._answers.answer(step)) is None or result.call is None:
                return None
            self._letters.call_ended(step, result.call.version)
            return self._concluding(result)
        if options.op in ("timer", "notify", "accumulate") and row[3] == row[0]:
            kept, events = (self._timers, change.timers) if options.op == "timer" else (self._notes, change.notes)
            timer = kept.in_place_of(step, events)
            return timer and Delivery(as_row(timer), step.source, step.stamp)
        return Delivery(row, step.source, step.stamp)

    def _concluding(self, result: Result) -> Delivery:
        assert result.call is not None
        shard = self._rig.shard_of(result.address)
        return Delivery(shard.results._row(result), shard.index, result.call.pending.stamp)

    def _reach(self, address: str) -> None:
        """Have the vertex ready to run, with all its earlier rows done."""
        if address in self._turn:
            self._run_turn()
        shard = self._rig.shard_of(address)
        if address not in self._reached:
            self._reached.add(address)
            self.tally.vertices += 1
            self._rig.awaken(address)
            self._timers.follow(address)
            self._notes.follow(address)
            self._answers.follow(shard.calls._open.get(address, {}).values())
        if address in (store := shard.store).outdated and address not in self._migrated:
            self._migrated.add(address)
            shapes = {
                "from": store.outdated[address],
                "to": self._code.shapes.get(store.cells[address].behavior.name, 0),
            }
            if shapes["from"] >= shapes["to"]:  # The code is older than the original's latest.
                del store.outdated[address]
                return
            row = address, values.encode(shapes), self._rig.wall // 1000, WITHIN, 0, Options("migrate")
            self._queue(Delivery(row, shard.index, self._open))
            self._run_turn()

    def _deliver(self, new: Delivery) -> None:
        """Run a row that has no recorded place. The notifications of its round come before it."""
        address = new.row[0]
        self._reach(address)
        shard = self._rig.shard_of(address)
        if round_of(new.stamp) and options_of(new.row).timer is None:
            notes = shard.store.notes.by_vertex.get(address, {}).values()
            for note in sorted(note for note in notes if note.due == new.stamp):
                self._queue(Delivery(as_row(note), shard.index, note.due))
        self._busy[address] += 1
        if self._busy[address] == 1:
            self._moved_at = time.monotonic()
        self._queue(new)

    def _queue(self, delivery: Delivery, step: Step | None = None) -> None:
        address = delivery.row[0]
        key = self._rig.shard_of(address), delivery.stamp
        if key != self._turn_key or address in self._turn or len(self._turn) >= TURN_ROWS:
            self._run_turn()
        self._turn_key, self._turn[address] = key, delivery
        if step is not None:
            self._in_place[address] = step

    def _run_turn(self) -> None:
        if not self._turn:
            return
        (shard, stamp), turn, in_place = self._turn_key, self._turn, self._in_place
        self._turn, self._in_place = {}, {}
        self._rig.end_turn()
        before = shard.ledger.steps
        sent, letters = self._rig.run(shard, list(turn.values()), in_place)
        self.tally.run += shard.ledger.steps - before
        for address in turn:
            step, rows, letter = in_place.get(address), sent.get(address, ()), letters.get(address)
            recorded = () if step is None else self._reel.take_sent(address, step.version)
            if rows or recorded:
                self._mail.send(rows, shard.index, stamp, recorded)
            failed_before = step is not None and step.change is not None and step.change.error is not None
            if letter is not None or failed_before:
                self.tally.failed += not failed_before
                self._letters.ran(step, letter)
        for call in shard.calls.take_fresh():
            if result := self._answers.made(call):
                self._mail.ready.append(self._concluding(result))

    def _drain(self) -> None:
        """Run all that waits for no recorded place."""
        ready = self._mail.ready
        self._run_turn()
        while ready:
            # Only each vertex's own order matters, and a shard's rows together make long turns.
            wave = sorted(ready, key=lambda new: self._rig.shard_of(new.row[0]).index)
            ready.clear()
            for new in wave:
                self._deliver(new)
            self._run_turn()
            self._require_progress()
        self._rig.end_turn()

    def run_timers(self, until: int) -> None:
        """Fire those that history lacks. In an ordered graph they wait until the epoch before is complete."""
        while self._reached and not (self._code.ordered and self._frontier < self._open):
            if (due := self._timers.next_due(until)) is None:
                return
            if due * 1000 > self._rig.wall:
                self._rig.wall = due * 1000
                self._note_progress()
            for timer in self._timers.take(due):
                self._deliver(Delivery(as_row(timer), self._rig.shard_of(timer.address).index, self._open))
            self._drain()
            self._require_progress()

    def _complete(self, frontier: int) -> None:
        """Bring the work that history lacks up to the recorded frontier, a round at a time."""
        if frontier <= self._frontier:
            return
        self._frontier = frontier
        self._open = max(self._open, start_of(epoch_of(frontier) + bool(round_of(frontier))))
        while self._reached:
            due = self._notes.next_due(frontier)
            if calls := self._answers.overdue(frontier if due is None else due):
                self._end_calls(calls)
            elif due is None:
                return
            else:
                for note in self._notes.take(due):
                    self._deliver(Delivery(as_row(note), self._rig.shard_of(note.address).index, due))
            self._drain()
            self._require_progress()

    def _end_calls(self, calls: list[OpenCall]) -> None:
        self.tally.unanswered += len(calls)
        results = [Result(call.address, Outcome(call.version), call) for call in calls]
        for result in results if self._make_calls is None else self._make_calls(calls):
            if result.outcome.error is not None:
                self._letters.ran(None, failures.for_call(result, self._rig.wall // 1000))
            self._deliver(self._concluding(result))
        self._moved_at = time.monotonic()

    def _note_progress(self) -> None:
        self._moved_at = time.monotonic()
        self._busy.clear()

    def _require_progress(self) -> None:
        """As for `settle`, progress is work that reaches new vertices. An endless loop takes steps for ever."""
        if time.monotonic() - self._moved_at > self._patience:
            names = ", ".join(f"{address} ({count:,} steps)" for address, count in self._busy.most_common(5))
            raise Timeout(
                f"the replay gave up after {self._patience:g} s of steps that history lacks, and made no graph; "
                f"the busiest vertices are {names}. Look for an endless loop, or pass a longer timeout="
            )
