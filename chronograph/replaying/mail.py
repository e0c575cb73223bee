"""When each message of a replay is delivered.

A step's nth message to a target takes the place of the nth that history has. One beyond those is new, and is delivered
at once unless it would overtake an earlier one of its sender. A recorded message that nothing replaces is void.
"""

from collections import defaultdict, deque
from collections.abc import Callable, Iterable, Sequence

from chronograph.replaying.steps import Delivery, Step
from chronograph.wire.messages import Row


class Mail:
    def __init__(self, recorded_row: Callable[[Step], Row]) -> None:
        self.ready: deque[Delivery] = deque()
        """New messages that wait for nothing."""
        self._recorded_row = recorded_row
        self._last: dict[tuple[str | None, str], Step] = {}
        """By sender and target, the latest of the messages that wait for their recorded places."""

    def send_as_recorded(self, steps: Iterable[Step]) -> None:
        last = self._last
        for step in steps:
            pair = step.row[3], step.row[0]
            step.ahead, last[pair] = last.get(pair), step

    def send(self, rows: Sequence[Row], source: int, stamp: int, recorded: Sequence[Step]) -> None:
        """Take what a step has sent, with the messages that it sent in history."""
        places: defaultdict[str, list[Step]] = defaultdict(list)
        for step in reversed(recorded):
            step.void = True
            places[step.row[0]].append(step)
        for row in rows:
            if own := places.get(row[0]):
                step = own.pop()
                step.void, step.instead = False, row
                self.send_as_recorded((step,))
            else:
                self._send_new(Delivery(row, source, stamp))

    def arrive(self, step: Step) -> None:
        """Note that a message's place has come."""
        pair = step.row[3], step.row[0]
        if self._last.get(pair) is step:
            del self._last[pair]
        step.ahead, step.void = None, True

    def _send_new(self, new: Delivery) -> None:
        last = self._last.get((new.row[3], new.row[0]))
        if last is not None and last.stamp <= new.stamp:
            last.followers = last.followers or []
            last.followers.append(new)
            return
        # Behind a message of a later epoch, it might miss the end of its round. So that one gives up its place.
        waiting = []
        while last is not None and not last.void:
            waiting.append(last)
            last = last.ahead
        for step in reversed(waiting):
            self.ready.append(Delivery(step.instead or self._recorded_row(step), step.source, step.stamp))
            self.ready += step.followers or ()
            step.followers = None
            self.arrive(step)
        self.ready.append(new)
