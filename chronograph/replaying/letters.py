"""Dead letters in a replay. They know what history does not about a failed step, and which steps sent one again.

A letter that was sent again must not count twice if its first try now succeeds. And since the new graph numbers its own
letters, the ids of those that were sent again are renamed.
"""

from collections.abc import Iterable
from typing import Final

from msgspec.structs import replace

from chronograph.log.stored import StoredGraph
from chronograph.model.addresses import kind_of
from chronograph.model.definition import Definition
from chronograph.replaying.answers import accepted
from chronograph.replaying.steps import Step
from chronograph.wire import commands
from chronograph.wire.letters import CLOSES, DeadLetter
from chronograph.wire.messages import Options, Row, options_of, sender_of

_RESENT: Final = "dead letter "
"""With its number, the id under which a letter is sent again."""


def inherited(id: str) -> str:
    """An id of the original's, as the new graph has it."""
    return f"{id} of the original" if id.startswith(_RESENT) else id


class Letters:
    def __init__(self, recorded: Iterable[DeadLetter], code: Definition, graph: StoredGraph) -> None:
        self._code = code
        self._graph = graph
        self._by_id = {f"{_RESENT}{letter.id}": letter for letter in recorded if letter.version is not None}
        self._by_step = {(letter.vertex, letter.version): letter for letter in self._by_id.values()}
        self._successors: dict[str, DeadLetter | None] = {}
        """By id, what became of the letters whose steps are past. None if such a step no longer fails."""
        self._written = 0

    def row(self, step: Step) -> Row:
        """A recorded step's row, with the options that it ran under."""
        options = self._options(step)
        if options is None:
            return step.row
        if options.id is not None:
            if (successor := self._successors.get(options.id)) is not None and options.sender is not None:
                options.sender = _options(successor).sender
            options.id = self.renamed(options.id)
        if options.sender is not None:
            return *step.row[:3], None, 0, options
        return *step.row[:5], None if options == Options() else options

    def renamed(self, id: str) -> str:
        successor = self._successors.get(id)
        return inherited(id) if successor is None else f"{_RESENT}{successor.id}"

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
        letter = self._by_step.get((step.row[0], step.version)) if step.failed else None
        if letter is not None:
            options.id = _options(letter).id
        elif change.tables and self._code.find(kind_of(step.row[0])).io and (pending := accepted(step)):
            options.id = pending.id
        sender = sender_of(step.row)
        if sender and (change.op == "resent" or (change.op == "accumulate" and options.id is not None)):
            first = letter or self._by_id.get(options.id or "")
            options.op, options.sender = _options(first).op if first else None, (sender, step.row[4])
        return options

    def carried(self, step: Step) -> None:
        """Copy the letter of a step that failed, or of the call that it ended."""
        if not step.failed:
            self.call_ended(step, step.row[4])
        elif letter := self._by_step.get((step.row[0], step.version)):
            self._copy(letter, step.version)

    def call_ended(self, result: Step, version: int) -> None:
        """The recorded result has gone to the call of that version."""
        if (letter := self._by_step.get((result.row[0], result.row[4]))) and letter.cause == "call":
            self._copy(letter, version)

    def ran(self, step: Step | None, letter: DeadLetter | None) -> None:
        """Note what came of a row that ran, or of a recorded step that was dropped."""
        failed = step and step.failed and self._by_step.get((step.row[0], step.version))
        if letter is not None:
            self._write(letter, failed or None)
        elif failed:
            self._successors[f"{_RESENT}{failed.id}"] = None

    def _copy(self, letter: DeadLetter, version: int) -> None:
        id = _options(letter).id
        headers = letter.headers | ({} if id is None else {commands.ID: self.renamed(id).encode()})
        self._write(replace(letter, version=version, headers=headers), letter)

    def _write(self, letter: DeadLetter, recorded: DeadLetter | None) -> None:
        log, topic = self._graph.log, self._graph.topics.dead_letters
        letter.id = self._written
        log.append(topic, 0, letter.encode())
        self._written += 1
        if recorded is not None and recorded.status != "open":
            self._successors[f"{_RESENT}{recorded.id}"] = letter
            log.append(topic, 0, recorded.status.encode(), None, [(CLOSES, b"%d" % letter.id)])
            self._written += 1


def _options(letter: DeadLetter) -> Options:
    """Those under which it would be sent again."""
    names = commands.ID, commands.SENDER
    options = commands._options({name: letter.headers[name].decode() for name in names if name in letter.headers})
    options.op = letter.headers.get(commands.OP, b"").decode() or None
    return options
