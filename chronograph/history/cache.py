"""The copy of a graph's `events`: kept up with the log, shared through a folder, and mended when it is found damaged.

The log is the truth and the folder is a hint. A chain of segments is believed once its last block is found in the log,
byte for byte; a file is believed while it matches its checksum. All else is copied again. Under a new
horizon the copy starts afresh, from the base.
"""

import hashlib
import threading
import zlib
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import closing, suppress
from typing import Any, Final, TypeVar

import pyarrow as pa

from chronograph.history import coding, cut
from chronograph.history.base import copy_base
from chronograph.history.copying import copy
from chronograph.history.cut import Mark, Position, padded
from chronograph.history.extent import Extent
from chronograph.history.files import Damaged
from chronograph.history.folder import Folder
from chronograph.history.links import Links
from chronograph.history.location import Location
from chronograph.history.progress import Bar
from chronograph.history.shard import ShardCopy
from chronograph.log.horizon import Horizon, among
from chronograph.log.protocol import Log
from chronograph.log.reading import read
from chronograph.log.stored import StoredGraph
from chronograph.model.errors import ChronographError, LogDamaged
from chronograph.model.limits import MIB
from chronograph.wire.records import Place

T = TypeVar("T")

RESTING_BYTES: Final = 8 * MIB
"""All tails together, between calls. Below this, snapshots write no file."""

SHARED_LINKS_BYTES: Final = MIB
"""Smaller `Links` are made again faster than anyone notices, and so get no file."""

_ATTEMPTS = 8
_LINKS_KEPT = 2


class Cache:
    def __init__(self, graph: StoredGraph) -> None:
        self.graph = graph
        self._lock = threading.RLock()
        self._closed = False
        self._start_from(None, [])
        self.refresh()

    def _start_from(self, horizon: Horizon | None, origins: Sequence[Mark]) -> None:
        self.horizon = horizon
        self._location = Location(self.graph, horizon)
        self._location.purge()
        self._folder = Folder(self._location.blocks, [mark.blocks for mark in origins])
        self._base_folder = Folder(self._location.base)
        self._shards = [ShardCopy(shard, origin, self._folder) for shard, origin in enumerate(origins)]
        self._links: dict[tuple[int, ...], Links] = {}

    def refresh(self) -> dict[str, Any]:
        """Learn of growth and of pruning. Returns the entries of `meta`."""
        self.require_open()
        entries = self.graph.entries()
        with self._lock:
            if (horizon := among(entries)) and horizon.number > (self.horizon.number if self.horizon else 0):
                try:
                    self._start_from(horizon, cut.origins(self.graph, horizon))
                except LogDamaged:
                    if among(self.graph.entries()) == horizon:
                        raise
                    return self.refresh()
            added = range(len(self._shards), self.graph.partitions)
            self._shards += [ShardCopy(shard, Mark.origin(0), self._folder) for shard in added]
        return entries

    @property
    def shape(self) -> tuple[Horizon | None, int]:
        """What `refresh` may change."""
        return self.horizon, len(self._shards)

    @property
    def _places(self) -> list[Place]:
        return [(self.graph.topics.events, shard) for shard in range(len(self._shards))]

    @property
    def log(self) -> Log:
        self.require_open()
        return self.graph.log

    def require_open(self) -> None:
        if self._closed:
            raise ChronographError(
                f"this needs the log of {self.graph.name!r}, and the connection is closed; do it before closing"
            )

    def ends(self, *, committed: bool) -> list[int]:
        bounds = self.log.bounds(places := self._places, committed=committed)
        return [bounds[place].end for place in places]

    def survey(self, ends: Sequence[int], look: Callable[[Sequence[Sequence[Mark]]], T]) -> T:
        """Copy the log up to these committed ends, and look at each shard's marks."""

        def attempt() -> T:
            with self._lock:
                self._catch_up(ends)
                return look(self._shards)

        return self._mending(attempt)

    def marks(self, position: Position) -> list[Mark]:
        """Each shard at the whole-batch cut that a snapshot was taken from."""

        def attempt() -> list[Mark]:
            with self._lock:
                self._reach(position)
                return [shard[blocks] for shard, blocks in self._with_shards(position.blocks)]

        return self._mending(attempt)

    def read(self, position: Position, use: Callable[[Extent], T]) -> T:
        """Call `use` on a snapshot's rows. If it meets a damaged file, the cache is mended and it is called again."""
        return self._mending(lambda: use(self.extent(position, position.steps)))

    def extent(self, position: Position, steps: Sequence[int]) -> Extent:
        """So many steps of a snapshot's blocks. Only for use inside `read`."""
        with self._lock:
            self._reach(position)
            shares = [shard.share(count) for shard, count in self._with_shards(steps)]
            return Extent(shares, self.graph.scattered, self.horizon, self.graph.name)

    def _with_shards(self, counts: Sequence[int]) -> Iterator[tuple[ShardCopy, int]]:
        return zip(self._shards, padded(counts, len(self._shards)), strict=False)

    def links(self, position: Position) -> Links:
        """A snapshot's link events as integers. Those of the last few snapshots stay in memory."""
        with self._lock:
            links = self._links.pop(position.steps, None)
        if links is None:
            links = Links.decode(self._encoded_links(position))
        with self._lock:
            self._links = dict([*self._links.items(), (position.steps, links)][-_LINKS_KEPT:])
        return links

    def close(self) -> None:
        """Leave the tails in the folder, for the next process. What is copied stays readable."""
        with self._lock:
            for shard in () if self._closed or self._location.superseded else self._shards:
                if self._folder.path is not None and shard.tail_bytes:
                    with suppress(Damaged, LogDamaged, OSError):
                        shard.seal(shard.build())
            self._closed = True

    def _encoded_links(self, position: Position) -> bytes | pa.Buffer:
        # The digests tell this log from a copy of it that has had another future.
        identity = Links._fields, position.steps, [(mark.blocks, mark.digest) for mark in self.marks(position)]
        key = hashlib.sha256(repr(identity).encode()).hexdigest()[:32]
        data = self._folder.recall(key)
        if data is None:
            data = self.read(position, coding.code).encode()
            if len(data) >= SHARED_LINKS_BYTES:
                self._folder.remember(key, data)
        return data

    def _mending(self, attempt: Callable[[], T]) -> T:
        for _ in range(_ATTEMPTS - 1):
            horizon = self.horizon
            try:
                return attempt()
            except Damaged:
                with self._lock:
                    self._drop_damaged()
            except LogDamaged:
                self.refresh()
                if self.horizon == horizon:  # Else a pruner overtook the read.
                    raise
        return attempt()

    def _drop_damaged(self) -> None:
        for shard in self._shards:
            damaged = [segment for segment in shard.segments if not segment.is_intact()]
            for segment in damaged:
                self._folder.discard(segment)
            if damaged:
                shard.restart(shard.segments[: shard.segments.index(damaged[0])])
            for segment in shard.base or ():
                if not segment.is_intact():
                    self._base_folder.discard(segment)
                    shard.base = None

    def _reach(self, position: Position) -> None:
        def is_short() -> bool:
            return any(shard.head.blocks < blocks for shard, blocks in self._with_shards(position.blocks))

        if len(position.steps) > len(self._shards):
            self.refresh()
        cut.require_kept(self.graph.name, self.horizon, position)
        self._copy_bases()
        if is_short():
            self._catch_up(self.ends(committed=True))
            if is_short():
                raise LogDamaged(
                    f"{self.graph.topics.events} at {self.log.address} ends before this snapshot does; "
                    "restore the topic from a backup that has it"
                )

    def _catch_up(self, ends: Sequence[int]) -> None:
        # Another thread may have copied beyond these ends, and a snapshot must not be older than one taken before it.
        ends = [max(end, shard.read_to) for shard, end in self._with_shards(ends)]
        self._copy_bases()
        self._adopt()
        try:
            self.require_open()
            copy(self.graph, self._shards, ends, RESTING_BYTES)
        except (KeyboardInterrupt, MemoryError):  # These strike between any two lines, so no tail can be trusted.
            for shard in self._shards:
                shard.restart(shard.segments)
            raise

    def _copy_bases(self) -> None:
        if (horizon := self.horizon) is None:
            return
        lacking = [shard for shard in self._shards[: len(horizon.bases)] if shard.base is None]
        chains = self._base_folder.chains() if lacking else {}
        with closing(Bar(f"Copying the base of {self.graph.name}", len(lacking))) as bar:
            for done, shard in enumerate(lacking):
                chain = chains.get(shard.shard, [])
                if not chain or chain[-1].manifest.last.offset != horizon.bases[shard.shard].end:
                    self.require_open()
                    chain = list(copy_base(self.graph, horizon, shard.shard, self._base_folder))
                shard.base = chain
                bar.show(done + 1)

    def _adopt(self) -> None:
        """Take over the folder's chains where they are not ours: they grew, were merged, or are gone."""
        if self._folder.path is None:
            return
        chains = self._folder.chains()
        offered = {shard.shard: chains.get(shard.shard, []) for shard in self._shards}
        offered = {shard: chain for shard, chain in offered.items() if chain != self._shards[shard].segments}
        while offered:
            foreign = self._foreign({shard: chain[-1].manifest.last for shard, chain in offered.items() if chain})
            for shard in list(offered):
                if shard in foreign:
                    self._folder.discard(offered[shard].pop())
                else:
                    self._shards[shard].restart(offered.pop(shard))

    def _foreign(self, marks: Mapping[int, Mark]) -> set[int]:
        """The shards whose block is not the log's. A copy of an embedded file has the same uuid, and its own future."""
        ends = self.ends(committed=True)
        digests = {shard: 0 for shard, mark in marks.items() if mark.offset <= ends[shard]}
        ranges = {self._places[shard]: (marks[shard].start, marks[shard].offset) for shard in digests}
        for record in read(self.log, ranges):
            digests[record.partition()] = zlib.crc32(record.value() or b"", digests[record.partition()])
        return {shard for shard, mark in marks.items() if digests.get(shard) != mark.digest}
