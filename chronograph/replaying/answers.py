"""Results for the calls of I/O vertices that run again.

A recorded result serves one call with the same address, sender and message, wherever in the replay that is made. A call
that has none by the time its round is complete is not in history.
"""

import threading
from collections import defaultdict, deque
from collections.abc import Iterable
from contextlib import closing
from typing import TypeVar

import msgspec
from msgspec.structs import replace

from chronograph.model import values
from chronograph.model.definition import Definition
from chronograph.replaying.steps import Step
from chronograph.runtime.tenure import MakeSideEffects
from chronograph.wire.calls import PENDING, OpenCall, Outcome, Pending, Result
from chronograph.wire.steps import REMOVED

T = TypeVar("T")
_Question = tuple[str, str | None, bytes]

_read_outcome = msgspec.json.Decoder(Outcome).decode


def accepted(step: Step) -> Pending | None:
    """The call that a step of an I/O vertex took in."""
    for event in step.change.tables if step.change else ():
        if (event.op, event.table, event.key) == ("add", PENDING, str(step.version)):
            try:
                return msgspec.json.decode(event.value, type=Pending)
            except msgspec.ValidationError:  # The kind had a plain behaviour then, with a table of that name.
                return None
    return None


class Answers:
    def __init__(self) -> None:
        self._asked: defaultdict[str, dict[int, _Question]] = defaultdict(dict)
        """The calls that were pending at this point of history, by address and recorded version."""
        self._open: dict[_Question, deque[OpenCall]] = {}
        self._by_stamp: defaultdict[int, dict[OpenCall, None]] = defaultdict(dict)
        self._spare: dict[_Question, deque[bytes]] = {}
        """Results that no call was waiting for."""

    def follow(self, calls: Iterable[OpenCall]) -> None:
        """Call it with the pending calls of a vertex as it is reached."""
        for call in calls:
            self._asked[call.address][call.version] = _question(call.address, call.pending)
            self.made(call)

    def made(self, call: OpenCall) -> Result | None:
        """Returns its result if history is past it already."""
        question = _question(call.address, call.pending)
        if (spare := _take(self._spare, question)) is not None:
            return _result(call, spare)
        self._open.setdefault(question, deque()).append(call)
        self._by_stamp[call.pending.stamp][call] = None
        return None

    def passed(self, step: Step) -> None:
        """Take in a recorded step that is no result."""
        address = step.row[0]
        if step.state == REMOVED:
            self._asked.pop(address, None)
        elif pending := accepted(step):
            self._asked[address][step.version] = _question(address, pending)

    def answer(self, step: Step) -> Result | None:
        """Take in a recorded result, and return it for the call that waits for it."""
        address, body, _, _, version, _ = step.row
        if step.failed or (question := self._asked[address].pop(version, None)) is None:
            return None
        if not self._asked[address]:
            del self._asked[address]
        while (call := _take(self._open, question)) is not None:
            self._by_stamp[stamp := call.pending.stamp].pop(call)
            if not self._by_stamp[stamp]:
                del self._by_stamp[stamp]
            if call.live:
                return _result(call, body)
        self._spare.setdefault(question, deque()).append(body)
        return None

    def overdue(self, frontier: int) -> list[OpenCall]:
        """The calls of the earliest stamp below the frontier that has any."""
        while self._by_stamp and (stamp := min(self._by_stamp)) < frontier:
            calls = self._by_stamp.pop(stamp)
            for question in {_question(call.address, call.pending) for call in calls}:
                if others := deque(call for call in self._open.pop(question) if call not in calls):
                    self._open[question] = others
            if live := [call for call in calls if call.live]:
                return live
        return []


def make_calls(side_effects: MakeSideEffects, code: Definition, uuid: str, calls: list[OpenCall]) -> list[Result]:
    """Run their functions, with their usual retries and concurrency."""
    arrived = threading.Event()
    results: list[Result] = []
    with closing(side_effects(code, uuid, {}, arrived.set)) as effects:
        effects.start(calls)
        while len(results) < len(calls):
            arrived.wait(0.1)
            arrived.clear()
            results += effects.results(from_sources=False)
    return results


def _question(address: str, pending: Pending) -> _Question:
    return address, pending.sender, msgspec.json.encode(values.decode(bytes(pending.message)), order="sorted")


def _result(call: OpenCall, recorded: bytes) -> Result:
    return Result(call.address, replace(_read_outcome(recorded), call=call.version), call)


def _take(queues: dict[_Question, deque[T]], question: _Question) -> T | None:
    if (queue := queues.get(question)) is None:
        return None
    if len(queue) == 1:
        del queues[question]
    return queue.popleft()
