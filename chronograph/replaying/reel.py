"""The tape, read so far ahead that each step comes with the recorded messages that it sent."""

from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence

from chronograph.replaying.delays import PROMPT_MICROS
from chronograph.replaying.steps import Step, Stretch


class Reel:
    def __init__(self, stretches: Iterator[Stretch], unhandled: Iterable[Step], late: list[tuple[int, int]]) -> None:
        """`late` is from `delays.late_messages`."""
        self.unhandled = list(unhandled)
        self._unread = stretches
        self._late = deque(late)
        self._ahead: deque[Stretch] = deque()
        self._reach = 0
        self._sent: dict[tuple[str | None, int], list[Step]] = {}
        self._never_handled: dict[tuple[str | None, int], list[Step]] = {}
        _index(self.unhandled, self._never_handled)

    def sent_before(self, version_of: Callable[[str], int]) -> list[Step]:
        """The messages of steps that come before the tape, in the order in which each vertex sent them."""
        self._read_for(0)
        causes = {key for key in (*self._sent, *self._never_handled) if key[1] <= version_of(key[0] or "")}
        return [step for cause in sorted(causes) for step in self.take_sent(*cause)]

    def take_sent(self, vertex: str | None, version: int) -> Sequence[Step]:
        """Call it once for each step. Its messages to one target come in their order."""
        sent = self._sent.pop((vertex, version), ())
        return [*sent, *self._never_handled.pop((vertex, version), ())] if self._never_handled else sent

    def __iter__(self) -> Iterator[Stretch]:
        while self._ahead or self._read():
            stretch = self._ahead[0]
            self._read_for((stretch.clock + len(stretch.steps)) // 1000)
            yield self._ahead.popleft()

    def _read_for(self, micros: int) -> None:
        """Read until all that was sent by then is found."""
        self._reach = max(self._reach, micros + PROMPT_MICROS)
        while self._late and self._late[0][0] <= micros:
            self._reach = max(self._reach, self._late.popleft()[1])
        while (not self._ahead or self._ahead[-1].clock // 1000 <= self._reach) and self._read():
            pass

    def _read(self) -> bool:
        if (stretch := next(self._unread, None)) is None:
            return False
        self._ahead.append(stretch)
        _index(stretch.steps, self._sent)
        return True


def _index(steps: Iterable[Step], sent: dict[tuple[str | None, int], list[Step]]) -> None:
    for step in steps:
        if step.row[3] and step.was_sent:
            sent.setdefault(step.row[3:5], []).append(step)
