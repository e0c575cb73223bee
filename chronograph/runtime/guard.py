"""Finds a step that kills its process, so that it cannot kill each owner of its shard in turn.

A shard notes in `attempts` when it starts and when it stops in good order. After any other end, its next owner is
wary for a while, which costs nothing. If it dies meanwhile, the next is careful: before each turn it notes the rows. If
that one dies too, the owner after it runs those rows one at a time, noting each. A row that was running alone at two
deaths becomes a dead letter, and is not run again.

Being careful is slow, so it ends in time under any load. An owner that dies after that has committed work first, and
the next one starts nearer to the step.
"""

import hashlib
from collections.abc import Callable, Collection

import msgspec

from chronograph.log.reading import last
from chronograph.log.stored import StoredGraph
from chronograph.model.errors import LogDamaged
from chronograph.wire.messages import Row
from chronograph.wire.records import Outgoing

CAREFUL_ROWS = 200_000
"""More than the batches that a dead worker can have left uncommitted."""
WARY_SECONDS = 5.0
CAREFUL_SECONDS = 20.0
"""In place of `WARY_SECONDS`, for a careful owner that is never idle."""
_BATCHES = 8
"""A busy owner survives so many before time alone clears it."""
_STRIKES = 3


class _Note(msgspec.Struct, omit_defaults=True):
    stopped: bool = False
    wary: bool = False
    rows: frozenset[int] = frozenset()
    strikes: int = 0
    condemned: frozenset[int] = frozenset()
    """Kept in every note, since a death may come before their dead letters are committed."""


def _mark(row: Row) -> int:
    """Names a row for good, whatever order it is handled in. The rows of a bulk command share their cause."""
    digest = hashlib.blake2b(f"{row[4]} {row[2]} {row[3]!r} {row[0]}".encode(), digest_size=6)
    digest.update(row[1])
    return int.from_bytes(digest.digest())


class Guard:
    def __init__(
        self, graph: StoredGraph, shards: Collection[int], ticks: Callable[[], float], outlived: Collection[int]
    ) -> None:
        """`outlived` has the shards that this very process ran last, and left without a note but alive."""
        self._graph = graph
        self._shards = shards
        unended = {shard: note for shard, note in self._read().items() if not note.stopped}
        for shard in unended.keys() & outlived:
            if not (unended[shard].rows or unended[shard].condemned):
                del unended[shard]
        self._wary = set(unended)
        self._found = {shard: note for shard, note in unended.items() if note.wary or note.condemned}
        for note in self._found.values():
            if note.strikes >= _STRIKES:
                note.condemned |= note.rows
        self._condemned = {mark for note in self._found.values() for mark in note.condemned}
        self._ticks, self._began = ticks, ticks()
        self._rows = self._batches = 0
        self._alone: int | None = None
        self._write({shard: _Note() for shard in shards if shard not in self._found})

    @property
    def careful(self) -> bool:
        return bool(self._found and self._wary)

    def condemned(self, row: Row) -> bool:
        return bool(self._condemned) and _mark(row) in self._condemned

    def screen(self, shard: int, rows: list[Row]) -> list[Row]:
        self.survived()
        if (found := self._found.get(shard)) is None:
            return rows
        marks = [_mark(row) for row in rows]
        count = next(
            (index for index, mark in enumerate(marks) if mark in found.rows or mark in found.condemned), len(rows)
        )
        if count:
            note = _Note(rows=frozenset(marks[:count]), strikes=1)
        else:
            note = _Note(rows=frozenset(marks[:1]), strikes=found.strikes + 1)
            self._alone, count = shard, 1
        self._write({shard: note})
        return rows[:count]

    def survived(self) -> None:
        """Clear the row that last ran alone: a death from here on is not its doing."""
        if self._alone is not None:
            shard, self._alone = self._alone, None
            self._write({shard: _Note()})

    def stop(self) -> None:
        """Note a stop in good order. Suspects that have not had their turn stay on record."""
        suspects = (
            {shard for shard, note in self._found.items() if note.rows or note.condemned} if self.careful else set()
        )
        self._write({shard: _Note(stopped=True) for shard in self._shards if shard not in suspects})

    def count(self, rows: int) -> None:
        """Call it after each batch."""
        self._rows, self._batches = self._rows + rows, self._batches + 1
        seconds = CAREFUL_SECONDS if self.careful else WARY_SECONDS
        if self._rows >= CAREFUL_ROWS or (self._batches >= _BATCHES and self._ticks() > self._began + seconds):
            self._relax()

    def idle(self) -> None:
        if self._ticks() > self._began + WARY_SECONDS:
            self._relax()

    def _relax(self) -> None:
        """The shards are past whatever their last owner died of."""
        wary, self._wary = self._wary, set()
        self._write({shard: _Note() for shard in wary})

    def _read(self) -> dict[int, _Note]:
        try:
            records = last(self._graph.log, [(self._graph.topics.attempts, shard) for shard in self._shards])
            return {
                shard: msgspec.json.decode(record.value() or b"", type=_Note) for (_, shard), record in records.items()
            }
        except (LogDamaged, msgspec.DecodeError):  # Notes expire, and may do so while they are read.
            return {}

    def _write(self, notes: dict[int, _Note]) -> None:
        for shard in notes.keys() & self._found.keys():
            notes[shard].condemned = self._found[shard].condemned
        for shard in notes.keys() & self._wary:
            notes[shard].wary = True
        if notes:
            topic = self._graph.topics.attempts
            self._graph.log.write([Outgoing(topic, shard, msgspec.json.encode(note)) for shard, note in notes.items()])
