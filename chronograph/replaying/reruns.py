"""Runs the vertices that a replay has reached: in recorded places, and on the work that history lacks."""

import time
from collections import Counter
from collections.abc import Callable

from chronograph.engine import failures
from chronograph.engine.shard import TURN_ROWS
from chronograph.engine.timers import Timer, as_row
from chronograph.history.lineage import Tally
from chronograph.model import values
from chronograph.model.errors import Timeout
from chronograph.replaying.answers import Answers
from chronograph.replaying.appointments import Appointments
from chronograph.replaying.letters import Letters
from chronograph.replaying.mail import Mail
from chronograph.replaying.reel import Reel
from chronograph.replaying.rig import Rig
from chronograph.replaying.steps import Delivery, Step
from chronograph.wire.calls import OpenCall, Outcome, Result
from chronograph.wire.messages import WITHIN, Options, options_of
from chronograph.wire.stamps import epoch_of, round_of, start_of

MakeCalls = Callable[[list[OpenCall]], list[Result]]

_BUSIEST = 5


class Reruns:
    def __init__(self, rig: Rig, reel: Reel, letters: Letters, make_calls: MakeCalls | None, patience: float) -> None:
        self.tally = Tally()
        self.reached: set[str] = set()
        self.mail = Mail(letters.row)
        self.answers = Answers()
        stores = [shard.store for shard in rig.shards]
        self.timers = Appointments([store.timers for store in stores], self.reached)
        self.notes = Appointments([store.notes for store in stores], self.reached)
        self.turn: dict[str, Delivery] = {}
        """The rows that are about to run, by vertex. They are all of one shard and one stamp."""
        self._in_place: dict[str, Step] = {}
        """The recorded steps whose places they take."""
        self._turn_key = rig.shards[0], 0
        self._rig, self._reel, self._letters = rig, reel, letters
        self._make_calls, self._patience = make_calls, patience
        self._migrated: set[str] = set()
        self._frontier = self._open = 0
        """All recorded work before the first stamp is past. A timer takes the second."""
        self._busy: Counter[str] = Counter()
        self._moved_at = time.monotonic()

    def reach(self, address: str) -> None:
        """Have a vertex ready to run, with all its earlier rows done."""
        if address in self.turn:
            self.run_turn()
        shard = self._rig.shard_of(address)
        if address not in self.reached:
            self.reached.add(address)
            self.tally.vertices += 1
            self._rig.awaken(address)
            self.timers.follow(address)
            self.notes.follow(address)
            self.answers.follow(shard.calls.by_address.get(address, {}).values())
        if address in shard.store.outdated and address not in self._migrated:
            self._migrate(address)

    def _migrate(self, address: str) -> None:
        self._migrated.add(address)
        store = self._rig.shard_of(address).store
        since, to = store.outdated[address], self._rig.code.shapes.get(store.cells[address].behavior.name, 0)
        if since >= to:  # The code is older than the original's latest.
            del store.outdated[address]
            return
        row = address, values.encode({"from": since, "to": to}), self._rig.wall // 1000, WITHIN, 0, Options("migrate")
        self.queue(Delivery(row, store.shard, self._open))
        self.run_turn()

    def deliver(self, new: Delivery) -> None:
        """Run a row that has no recorded place. Its vertex's notifications of that round come before it."""
        address = new.row[0]
        self.reach(address)
        if round_of(new.stamp) and options_of(new.row).timer is None:
            notes = self._rig.shard_of(address).store.notes.by_vertex.get(address, {}).values()
            for note in sorted(note for note in notes if note.due == new.stamp):
                self.queue(self._firing(note, note.due))
        self._busy[address] += 1
        if self._busy[address] == 1:
            self._moved_at = time.monotonic()
        self.queue(new)

    def queue(self, delivery: Delivery, in_place_of: Step | None = None) -> None:
        address = delivery.row[0]
        key = self._rig.shard_of(address), delivery.stamp
        if key != self._turn_key or address in self.turn or len(self.turn) >= TURN_ROWS:
            self.run_turn()
        self._turn_key, self.turn[address] = key, delivery
        if in_place_of is not None:
            self._in_place[address] = in_place_of

    def run_turn(self) -> None:
        if not self.turn:
            return
        (shard, stamp), turn, in_place = self._turn_key, self.turn, self._in_place
        self.turn, self._in_place = {}, {}
        steps, sent, letters = self._rig.run(shard, list(turn.values()), in_place)
        self.tally.run += steps
        for address in turn:
            step, rows, letter = in_place.get(address), sent.get(address, ()), letters.get(address)
            recorded = () if step is None else self._reel.take_sent(address, step.version)
            if rows or recorded:
                self.mail.send(rows, shard.index, stamp, recorded)
            failed_before = step is not None and step.failed
            if letter is not None or failed_before:
                self.tally.failed += not failed_before
                self._letters.ran(step, letter)
        for call in shard.calls.take_fresh():
            if result := self.answers.made(call):
                self.mail.ready.append(self.concluding(result))

    def drain(self) -> None:
        """Run all that waits for no recorded place."""
        ready = self.mail.ready
        self.run_turn()
        while ready:
            # Only each vertex's own order matters, and a shard's rows together make long turns.
            wave = sorted(ready, key=lambda new: self._rig.shard_of(new.row[0]).index)
            ready.clear()
            for new in wave:
                self.deliver(new)
            self.run_turn()
            self._require_progress()
        self._rig.end_turn()

    def advance(self, clock: int, stamp: int = 0, frontier: int = 0) -> None:
        """Do the new work that falls due before a recorded turn of this stamp, or before this frontier."""
        self._note_progress()
        self._open = max(self._open, start_of(epoch_of(stamp)))
        self._run_timers(clock // 1000)
        self._rig.wall = max(self._rig.wall, clock)
        if frontier > self._frontier:
            self._frontier = frontier
            self._open = max(self._open, start_of(epoch_of(frontier) + bool(round_of(frontier))))
            self._run_rounds()
        self._note_progress()

    def _run_timers(self, until: int) -> None:
        """In an ordered graph they wait until the epoch before theirs is complete."""
        rig = self._rig
        if not self.reached or (rig.code.ordered and self._frontier < self._open):
            return
        while (due := self.timers.next_due(until)) is not None:
            if due * 1000 > rig.wall:
                rig.wall = due * 1000
                self._note_progress()
            for timer in self.timers.take(due):
                self.deliver(self._firing(timer, self._open))
            self.drain()
            self._require_progress()

    def _run_rounds(self) -> None:
        while self.reached:
            due = self.notes.next_due(self._frontier)
            if calls := self.answers.overdue(self._frontier if due is None else due):
                self._end_calls(calls)
            elif due is None:
                return
            else:
                for note in self.notes.take(due):
                    self.deliver(self._firing(note, due))
            self.drain()
            self._require_progress()

    def _end_calls(self, calls: list[OpenCall]) -> None:
        self.tally.unanswered += len(calls)
        results = [Result(call.address, Outcome(call.version), call) for call in calls]
        for result in results if self._make_calls is None else self._make_calls(calls):
            if result.outcome.error is not None:
                self._letters.ran(None, failures.for_call(result, self._rig.wall // 1000))
            self.deliver(self.concluding(result))
        self._moved_at = time.monotonic()

    def concluding(self, result: Result) -> Delivery:
        assert result.call is not None
        shard = self._rig.shard_of(result.address)
        return Delivery(shard.results.row_of(result), shard.index, result.call.pending.stamp)

    def _firing(self, timer: Timer, stamp: int) -> Delivery:
        return Delivery(as_row(timer), self._rig.shard_of(timer.address).index, stamp)

    def _note_progress(self) -> None:
        self._moved_at = time.monotonic()
        self._busy.clear()

    def _require_progress(self) -> None:
        """As for `settle`, progress is work that reaches new vertices. An endless loop takes steps for ever."""
        if self._busy and time.monotonic() - self._moved_at > self._patience:
            names = ", ".join(f"{address} ({count:,} steps)" for address, count in self._busy.most_common(_BUSIEST))
            raise Timeout(
                f"the replay gave up after {self._patience:g} s of steps that history lacks, and made no graph; "
                f"the busiest vertices are {names}. Look for an endless loop, or pass a longer timeout="
            )
