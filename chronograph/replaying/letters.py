"""Dead letters in a replay. They know what history does not about a failed step, and which steps sent one again.

A letter that was sent again must not count twice if its first try now succeeds.
"""

from collections.abc import Iterable
from typing import Final

from msgspec.structs import replace

from chronograph.engine import failures
from chronograph.log.stored import StoredGraph
from chronograph.model.addresses import kind_of
from chronograph.model.definition import Definition
from chronograph.model.times import to_micros
from chronograph.replaying.answers import accepted
from chronograph.replaying.steps import Step
from chronograph.wire import commands
from chronograph.wire.calls import Result
from chronograph.wire.letters import CLOSES, DeadLetter
from chronograph.wire.messages import Options, Row, options_of, sender_of

_RESENT: Final = "dead letter "
"""With its number, the id under which a letter is sent again, unless it has one."""
_RESENT_AS: Final = commands.PREFIX + "resent-as"
"""On the copy of a closed letter, whose number is another: that id."""


class Letters:
    def __init__(self, recorded: Iterable[DeadLetter], end: int, code: Definition, graph: StoredGraph) -> None:
        """The new graph numbers its letters from the original's `end`, or its vertices would have seen their ids."""
        self._code = code
        self._graph = graph
        self._by_step = {(letter.vertex, letter.version): letter for letter in recorded if letter.version is not None}
        self._by_id = {_resent_id(letter): letter for letter in self._by_step.values()}
        self._successors: dict[str, DeadLetter | None] = {}
        """By id, what became of the letters whose steps are past. None if such a step no longer fails."""
        self._written = 0
        for _ in range(end):
            self._close(-1, "discarded")

    def row(self, step: Step) -> Row:
        """A recorded step's row, with the options that it ran under."""
        options = self._options(step)
        if options is None:
            return step.row
        if options.sender is None:
            return *step.row[:5], None if options == Options() else options
        if successor := self._successors.get(options.id or ""):
            options.sender = _options(successor).sender
        return *step.row[:3], None, 0, options

    def is_needless(self, step: Step) -> bool:
        """Whether it sent a letter again whose step no longer fails."""
        if not self._successors or (options := self._options(step)) is None or options.id is None:
            return False
        return options.id in self._successors and self._successors[options.id] is None

    def _options(self, step: Step) -> Options | None:
        change = step.change
        if change is None:
            return None if step.row[5] is None else replace(options_of(step.row), reply=None)
        options = Options(change.op, id=change.seen.id if change.seen else None)
        if letter := self._of_failure(step):
            options.id = _options(letter).id
        elif change.tables and self._code.find(kind_of(step.row[0])).io and (pending := accepted(step)):
            options.id = pending.id
        sender = sender_of(step.row)
        if sender and (change.op == "resent" or (change.op == "accumulate" and options.id is not None)):
            first = letter or self._by_id.get(options.id or "")
            again = _options(first) if first else Options()
            options.op, options.unasked, options.sender = again.op, again.unasked, (sender, step.row[4])
        return options

    def carried(self, step: Step) -> None:
        """Copy the letter of a step that failed, or of the call that it ended."""
        if letter := self._of_failure(step) or self._of_call(step):
            self._succeed(letter, replace(letter))

    def call_ended(self, step: Step, result: Result | None) -> None:
        """A recorded result has gone to a call of the replay, or to none."""
        if letter := self._of_call(step):
            again = None if result is None else failures.for_call(result, to_micros(letter.recorded_at))
            self._succeed(letter, None if again is None else replace(again, traceback=letter.traceback))

    def ran(self, step: Step | None, letter: DeadLetter | None) -> None:
        """Note what came of a row that ran, or of a recorded step that was dropped."""
        self._succeed(None if step is None else self._of_failure(step), letter)

    def _of_failure(self, step: Step) -> DeadLetter | None:
        return self._by_step.get((step.row[0], step.version)) if step.failed else None

    def _of_call(self, result: Step) -> DeadLetter | None:
        letter = self._by_step.get((result.row[0], result.row[4]))
        return letter if letter and letter.cause == "call" and not result.failed else None

    def _succeed(self, recorded: DeadLetter | None, letter: DeadLetter | None) -> None:
        """Write a letter, in the place of a recorded one. Either may be missing."""
        closed = recorded if recorded is not None and recorded.status != "open" else None
        if closed is not None and (id := _resent_id(closed)).startswith(_RESENT):
            self._successors[id] = letter
            if letter is not None:
                letter.headers = letter.headers | {_RESENT_AS: id.encode()}
        if letter is not None:
            self._graph.log.append(self._graph.topics.dead_letters, 0, letter.encode())
            self._written += 1
            if closed is not None:
                self._close(self._written - 1, closed.status)

    def _close(self, number: int, status: str) -> None:
        self._graph.log.append(self._graph.topics.dead_letters, 0, status.encode(), None, [(CLOSES, b"%d" % number)])
        self._written += 1


def _resent_id(letter: DeadLetter) -> str:
    return letter.headers.get(_RESENT_AS, letter.headers.get(commands.ID, b"")).decode() or f"{_RESENT}{letter.id}"


def _options(letter: DeadLetter) -> Options:
    """Those under which it would be sent again."""
    names = commands.ID, commands.SENDER, commands.UNASKED
    options = commands.read_options({name: letter.headers[name].decode() for name in names if name in letter.headers})
    options.op = letter.headers.get(commands.OP, b"").decode() or None
    return options
