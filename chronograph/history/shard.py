"""The copy of one shard's log: its base if it has one, a chain of segments, then a tail in memory."""

import zlib
from bisect import bisect_left
from collections.abc import Sequence
from itertools import accumulate
from typing import Any, Final, NamedTuple

import numpy as np
import pyarrow as pa

from chronograph.history import rows, segment, threads
from chronograph.history.cut import Mark
from chronograph.history.extent import Share
from chronograph.history.folder import Folder
from chronograph.history.rows import Rows
from chronograph.history.segment import Manifest, Role, Segment
from chronograph.model.limits import MIB
from chronograph.wire.arrays import to_numpy
from chronograph.wire.records import Record
from chronograph.wire.steps import BlockStream, StepBlock

SEGMENT_BYTES: Final = 64 * MIB
"""Segments are merged up to this size in memory."""

_PARSED_AT_ONCE_BYTES = 2 * MIB
_BLOCK_BYTES = 1024
"""Roughly what a block's Python objects weigh, so that a tail of tiny blocks counts for what it costs."""
_PIECES_MAX = 32


class Sealed(NamedTuple):
    """A tail as a segment that is yet to be written, and the segments that stay before it."""

    kept: list[Segment]
    manifest: Manifest
    contents: dict[Role, pa.Buffer]


class ShardCopy(Sequence[Mark]):
    """As a sequence, item n is the shard after n blocks, or at the horizon if that is later."""

    def __init__(self, shard: int, origin: Mark, folder: Folder) -> None:
        self.shard = shard
        self.base: list[Segment] | None = None
        """None until it is copied."""
        self._origin = origin
        self._folder = folder
        self.restart([])

    def restart(self, segments: Sequence[Segment]) -> None:
        """Forget the tail, and go on from the end of this chain."""
        self.segments = list(segments)
        self._marks = [segments[-1].manifest.last if segments else self._origin]
        self._parsed = Rows()
        self._unparsed: list[list[StepBlock]] = []
        self._unparsed_bytes = 0
        self.tail_bytes = 0
        self.read_to = self.head.offset
        """No block that is not copied starts below this offset."""
        self.rewind()

    @property
    def head(self) -> Mark:
        return self._marks[-1]

    def __len__(self) -> int:
        return self.head.blocks + 1

    def __getitem__(self, blocks: Any) -> Any:
        sealed = self._marks[0].blocks
        if blocks >= sealed:
            return self._marks[blocks - sealed]
        if blocks <= self._origin.blocks:
            return self._origin
        index = bisect_left(self.segments, blocks, key=lambda segment: segment.manifest.last.blocks)
        return self.segments[index].mark(blocks)

    def rewind(self) -> None:
        """Expect the record at `read_to` next, dropping the parts of an unfinished block."""
        self._stream = BlockStream(self.head.blocks, self.read_to, unpack=False)
        self._start: int | None = None
        self._digest = self._size = 0

    def add(self, record: Record) -> None:
        value = record.value() or b""
        if self._start is None:
            self._start = record.offset()
        self._digest = zlib.crc32(value, self._digest)
        self._size += len(value)
        block = self._stream.add(record)
        if block is None:
            return
        self._marks.append(self.head.after(block, self._start, self._stream.offset, self._digest))
        if not self._unparsed or self._unparsed_bytes > _PARSED_AT_ONCE_BYTES:
            self._unparsed.append([])
            self._unparsed_bytes = 0
        self._unparsed[-1].append(block)
        self._unparsed_bytes += self._size + _BLOCK_BYTES
        self.tail_bytes += self._size + _BLOCK_BYTES
        self.read_to = self._stream.offset
        self._start, self._digest, self._size = None, 0, 0
        if block.links:  # Their size in the log says little about their size as rows.
            self.tail_bytes += self._parse().weight

    def reached(self, offset: int) -> None:
        """All records below `offset` were added, so the next read can skip the markers and aborted records there."""
        if self._start is None:
            self.read_to = max(self.read_to, offset)

    def build(self) -> Sealed:
        """Make the tail a segment, taking in earlier ones that are not much larger. Shards can do so side by side.

        Sizes then at least double towards the start of the log, which keeps both the count of small segments and the
        times a row is rewritten logarithmic.
        """
        self._parse()
        parts = [(self._parsed, segment.encode_marks(self._marks[1:]))]
        weight = self._parsed.weight + parts[0][1].nbytes
        kept, before = list(self.segments), self._marks[0]
        while kept and kept[-1].manifest.weight <= min(max(2 * weight, MIB), SEGMENT_BYTES - weight):
            earlier = kept.pop()
            parts.insert(0, earlier.load())
            weight, before = weight + earlier.manifest.weight, earlier.manifest.before
        merged, marks = rows.concatenate([part[0] for part in parts]), pa.concat_tables(part[1] for part in parts)
        return Sealed(kept, *segment.build(self.shard, before, self.head, merged, marks))

    def seal(self, built: Sealed) -> None:
        """Write what `build` just made, and forget the tail."""
        self.segments = [*built.kept, self._folder.add(built.manifest, built.contents)]
        self._marks, self._parsed, self.tail_bytes = [self.head], Rows(), 0
        self._folder.sweep()

    def share(self, steps: int) -> Share:
        """The shard's first so many steps."""
        if steps > self._marks[0].steps + len(self._parsed.steps):
            self._parse()
        tail = self._parsed
        if tail.steps["step"].num_chunks > _PIECES_MAX:
            tail = self._parsed = Rows(tail.steps.combine_chunks(), tail.edges.combine_chunks(), tail.summary)
        tail = Rows(
            tail.steps.slice(0, max(0, steps - self._marks[0].steps)),
            tail.edges.slice(0, int(np.searchsorted(to_numpy(tail.edges["step"]), steps))),
            tail.summary,
        )
        begun = [segment for segment in self.segments if segment.manifest.before.steps < steps]
        return Share(steps, [*(self.base or ()), *begun], tail)

    def _parse(self) -> Rows:
        """Turn the blocks that wait into rows, and return those."""
        counts = (sum(block.count for block in blocks) for blocks in self._unparsed)
        firsts = accumulate(counts, initial=self._marks[0].steps + len(self._parsed.steps))
        work = list(zip(self._unparsed, firsts, strict=False))
        parsed = rows.concatenate(
            [Rows(), *threads.each(lambda job: rows.from_blocks(job[0], self.shard, job[1]), work)]
        )
        self._parsed, self._unparsed = rows.concatenate([self._parsed, parsed]), []
        return parsed
