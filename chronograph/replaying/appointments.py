"""The timers, or the notifications, of vertices that run again.

One that history has too fires where it did there, if it did. The others fire as they fall due.
"""

from collections.abc import Collection, Sequence

from chronograph.engine.shard import TURN_ROWS
from chronograph.engine.timers import Timer, Timers
from chronograph.replaying.steps import Step
from chronograph.wire.records import partition_of
from chronograph.wire.steps import REMOVED, TimerEvent


class Appointments:
    def __init__(self, shards: Sequence[Timers], reached: Collection[str]) -> None:
        self._shards = shards
        self._reached = reached
        self._recorded = Timers()
        """Those that the reached vertices had at this point of history."""

    def follow(self, address: str) -> None:
        """Call it as a vertex is reached. Until then, its own are the recorded ones."""
        for timer in self._of(address).by_vertex.get(address, {}).values():
            self._recorded.set(timer)

    def in_place_of(self, step: Step, events: Sequence[TimerEvent]) -> Timer | None:
        """The one to fire where a recorded step fired its own."""
        address, message, _, _, version, _ = step.row
        named = self._recorded.by_vertex.get(address, {})
        if events:
            recorded = named.get(events[0].name)
        else:  # A step that removes its vertex does not log which it was.
            own = (timer for timer in named.values() if (timer.version, timer.message) == (version, message))
            recorded = min(own, default=None)
        timer = recorded and self._of(address).get(address, recorded.name)
        return timer if timer and self._is_recorded(timer) else None

    def passed(self, step: Step, events: Sequence[TimerEvent]) -> None:
        """Take in a reached vertex's recorded step."""
        address, recorded = step.row[0], self._recorded
        if step.state == REMOVED:
            names = list(recorded.by_vertex.get(address, ()))
            recorded.cancel_all(address)
        else:
            names = [event.name for event in events]
            recorded.apply(address, step.version, events)
        timers = self._of(address)
        # `take` may have passed over these, to wait for a place that they have now lost.
        timers.put_back([timer for name in names if (timer := timers.get(address, name))])

    def next_due(self, limit: int) -> int | None:
        dues = [due for timers in self._shards if timers.by_vertex and (due := timers.next_due()) is not None]
        return min(dues) if dues and min(dues) <= limit else None

    def take(self, due: int) -> list[Timer]:
        """Those that are due and have no place in history."""
        taken: list[Timer] = []
        for timers in self._shards:
            while share := timers.take_due(due, TURN_ROWS):
                taken += (timer for timer in share if timer.address in self._reached and not self._is_recorded(timer))
        return taken

    def _of(self, address: str) -> Timers:
        return self._shards[partition_of(address.encode(), len(self._shards))]

    def _is_recorded(self, timer: Timer) -> bool:
        recorded = self._recorded.get(timer.address, timer.name)
        return recorded is not None and recorded.due == timer.due
