"""Decides what becomes of each recorded step: it is carried over, run again or dropped.

A vertex is *reached* once a step of its differs from the recorded one: by its message, by its code, or by being added
or dropped. From then on it runs. Until then its recorded steps are carried over, and what they sent stands.
"""

from collections.abc import Collection

from chronograph.engine.timers import as_row
from chronograph.model.addresses import kind_of
from chronograph.replaying.editing import EDITABLE, Edit, edited
from chronograph.replaying.letters import Letters
from chronograph.replaying.reel import Reel
from chronograph.replaying.reruns import Reruns
from chronograph.replaying.rig import Rig
from chronograph.replaying.steps import Delivery, Step, Stretch
from chronograph.wire.messages import WITHIN, Row, options_of, sender_of
from chronograph.wire.steps import REMOVED


class Player:
    def __init__(
        self, rig: Rig, reel: Reel, letters: Letters, reruns: Reruns, changed: Collection[str] | None, edit: Edit | None
    ) -> None:
        """`changed` has the kinds and behaviours whose code is new. None stands for all."""
        self._rig, self._reel, self._letters, self._reruns = rig, reel, letters, reruns
        self._changed, self._edit = changed, edit
        self._mail = reruns.mail
        self._mail.send_as_recorded(reel.sent_before(rig.version_of))

    def play(self, stretch: Stretch) -> None:
        self._reruns.advance(stretch.clock, stretch.stamp, stretch.frontier)
        if stretch.settings is not None:
            self._rig.configure(stretch.settings)
        for step in stretch.steps:
            self._take(step, stretch)
        self._reruns.drain()

    def leftovers(self) -> list[Delivery]:
        """What is in flight where history ends."""
        left = []
        for step in self._reel.unhandled:
            if not (step.void or self._letters.is_needless(step) or options_of(step.row).op == "get"):
                row = step.instead or self._letters.row(step)
                rows = edited(self._edit, row, None, None) if self._edit and self._is_command(step) else [row]
                left += [*(Delivery(row, step.source, step.stamp) for row in rows), *(step.followers or ())]
        return left

    def _take(self, step: Step, stretch: Stretch) -> None:
        """Deal with a recorded step, now that its place has come."""
        void = step.void
        if step.row[3]:
            self._mail.arrive(step)
        if void or (step.change is not None and self._letters.is_needless(step)):
            self._run(step, None)
        elif self._edit is not None and self._is_command(step):
            self._take_edited(step, self._edit, stretch)
        else:
            self._carry_or_run(step, step.instead, stretch)
        for follower in step.followers or ():
            self._reruns.deliver(follower)

    def _is_command(self, step: Step) -> bool:
        sender = sender_of(step.row)
        if sender is not None and sender not in self._rig.code.sources:
            return False
        options = options_of(step.row)
        return (step.op or options.op) in EDITABLE and options.sender is None

    def _take_edited(self, step: Step, edit: Edit, stretch: Stretch) -> None:
        """The command itself keeps its place if it is kept, or else the first for the same vertex takes that."""
        recorded = step.instead or self._letters.row(step)
        rows = edited(edit, recorded, step.version, stretch.clock // 1000)
        heirs = [index for index, row in enumerate(rows) if row is recorded]
        heirs = heirs or [index for index, row in enumerate(rows) if row[0] == recorded[0]]
        if not heirs:
            self._run(step, None)
        for index, row in enumerate(rows):
            if heirs and index == heirs[0]:
                self._carry_or_run(step, step.instead if row is recorded else row, stretch)
            else:
                self._reruns.deliver(Delivery(row, step.source, step.stamp))

    def _carry_or_run(self, step: Step, row: Row | None, stretch: Stretch) -> None:
        """`row` is what has come in the place of the recorded one, if anything has."""
        reruns = self._reruns
        if step.row[0] in reruns.reached or not self._stands(step, row):
            self._run(step, row or self._letters.row(step))
            return
        if reruns.turn:
            reruns.run_turn()
        if (change := step.change) is not None and (change.error is not None or change.op == "result"):
            self._letters.carried(step)
        self._rig.carry(step, row or step.row, stretch.shapes)
        self._mail.send_as_recorded(self._reel.take_sent(step.row[0], step.version))
        reruns.tally.carried += 1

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
        # A failure and a pending call both keep the version of their cause.
        return row[4] == recorded[4] or not (step.failed or self._rig.code.find(kind_of(address)).io)

    def _run(self, step: Step, row: Row | None) -> None:
        """With no row, the step is dropped."""
        address, change, reruns = step.row[0], step.change, self._reruns
        reruns.reach(address)
        delivery = row and self._in_place_of(step, row)
        if change is not None or step.state == REMOVED:
            reruns.timers.passed(step, change.timers if change else ())
            reruns.notes.passed(step, change.notes if change else ())
            if self._rig.code.find(kind_of(address)).io:
                reruns.answers.passed(step)
        if delivery is not None:
            reruns.queue(delivery, step)
        else:
            self._mail.send((), step.source, step.stamp, self._reel.take_sent(address, step.version))
            self._letters.ran(step, None)

    def _in_place_of(self, step: Step, row: Row) -> Delivery | None:
        """A message runs as it is. A timer, a notification or a result runs only if the vertex still waits for it."""
        options, reruns = options_of(row), self._reruns
        if options.op == "migrate":
            return None
        if options.op == "result" and row[3] != WITHIN:
            self._letters.call_ended(step, result := reruns.answers.answer(step))
            return None if result is None else reruns.concluding(result)
        if step.change is not None and options.op in ("timer", "notify", "accumulate") and row[3] == row[0]:
            if options.op == "timer":
                timer = reruns.timers.in_place_of(step, step.change.timers)
            else:
                timer = reruns.notes.in_place_of(step, step.change.notes)
            return timer and Delivery(as_row(timer), step.source, step.stamp)
        return Delivery(row, step.source, step.stamp)
