"""One graph's folder of segments, which any number of processes share without a lock.

A segment exists once its manifest is renamed into place, after its files. Every name holds the checksum of what it
names, so two writers of one name write the same bytes. Segments chain by block number and digest; a shard's chain is
the one that reaches furthest in the fewest segments, and whoever adds to it deletes what it makes needless. A race
costs some work done twice, never a wrong answer.
"""

import logging
import os
import re
import tempfile
import time
import zlib
from collections import defaultdict
from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path

import msgspec
import pyarrow as pa

from chronograph.history.files import HeldFile, fill
from chronograph.history.segment import Manifest, Role, Segment

_LAYOUT = "v1"
_MANIFEST = re.compile(_LAYOUT + r"-[-0-9]+-([0-9a-f]{8})\.json")
_ORPHAN_SECONDS = 3600
_DERIVED = "derived"
_DERIVED_KEPT = 4
_read_manifest = msgspec.json.Decoder(Manifest).decode

logger = logging.getLogger(__name__)


class Folder:
    def __init__(self, path: Path | None, origins: Sequence[int] = ()) -> None:
        """With no path, segments are anonymous files that only this process sees.

        `origins` are the blocks after which the shards' chains start, where those are not 0.
        """
        self.path = path
        self._origins = dict(enumerate(origins))
        self._segments: dict[str, Segment] = {}

    def chains(self) -> dict[int, list[Segment]]:
        """The chain of each shard that has one, as the folder stands now."""
        found = ((name, self._segments.get(name) or self._open(name)) for name in self._names())
        self._segments = {name: segment for name, segment in found if segment}
        by_shard = defaultdict(list)
        for segment in self._segments.values():
            by_shard[segment.manifest.shard].append(segment)
        return {shard: _best_chain(segments, self._origins.get(shard, 0)) for shard, segments in by_shard.items()}

    def add(self, manifest: Manifest, contents: Mapping[Role, pa.Buffer]) -> Segment:
        if self.path is not None:
            try:
                return self._publish(self.path, manifest, contents)
            except FileNotFoundError:
                pass  # The folder was deleted just now. The next segment makes it again.
            except OSError as error:
                logger.warning(
                    "the cache at %s cannot be written (%s), so this connection keeps one of its own; "
                    "set CHRONOGRAPH_CACHE to a folder that can",
                    self.path,
                    error.strerror,
                )
                self.path = None
        return Segment(manifest, {role: HeldFile.anonymous(data) for role, data in contents.items()})

    def recall(self, key: str) -> bytes | None:
        """What `remember` was given, if it is still there and whole."""
        for path in self._derived(f"{key}-*"):
            with suppress(OSError):
                data = path.read_bytes()
                if path.name == _derived_name(key, data):
                    return data
            self._delete(path.name)
        return None

    def remember(self, key: str, data: pa.Buffer) -> None:
        """Keep something that was worked out from the segments, if there is room. Only the latest few stay."""
        if self.path is not None:
            with suppress(OSError):
                _make(self.path)
                _place(self.path / _derived_name(key, data), data)
                by_age = sorted(self._derived("*"), key=lambda path: path.stat().st_mtime_ns)
                self._delete(*(path.name for path in by_age[:-_DERIVED_KEPT]))

    def discard(self, segment: Segment) -> None:
        if segment.name is not None:
            self._segments.pop(segment.name, None)
            self._delete(segment.name, *_file_names(segment.manifest).values())

    def sweep(self) -> None:
        """Delete the segments that a chain has passed by, and files that a killed writer left."""
        if self.path is None:
            return
        chains = self.chains()
        for segment in list(self._segments.values()):
            chain = chains[segment.manifest.shard]
            if chain and segment not in chain and segment.manifest.last.blocks <= chain[-1].manifest.last.blocks:
                self.discard(segment)
        used = {name for segment in self._segments.values() for name in _file_names(segment.manifest).values()}
        for name in set(self._names()) - used - set(self._segments):
            with suppress(OSError):
                if (self.path / name).stat().st_mtime < time.time() - _ORPHAN_SECONDS:
                    self._delete(name)

    def _names(self) -> list[str]:
        try:
            return [name for name in os.listdir(self.path) if name.startswith(_LAYOUT)] if self.path else []
        except OSError:
            return []

    def _derived(self, pattern: str) -> list[Path]:
        with suppress(OSError):
            return list(self.path.glob(f"{_DERIVED}-{pattern}")) if self.path else []
        return []

    def _open(self, name: str) -> Segment | None:
        match = _MANIFEST.fullmatch(name)
        if self.path is None or not match:
            return None
        with suppress(OSError, msgspec.DecodeError):
            data = (self.path / name).read_bytes()
            if zlib.crc32(data) == int(match[1], 16):
                return _segment(self.path, name, _read_manifest(data))
        self._delete(name)
        return None

    def _publish(self, path: Path, manifest: Manifest, contents: Mapping[Role, pa.Buffer]) -> Segment:
        _make(path)
        for role, name in _file_names(manifest).items():
            _place(path / name, contents[role])
        data = msgspec.json.encode(manifest)
        name = _name(manifest, zlib.crc32(data), "json")
        _place(path / name, data)
        segment = self._segments[name] = _segment(path, name, manifest)
        return segment

    def _delete(self, *names: str) -> None:
        for name in names:
            with suppress(OSError):
                if self.path:
                    (self.path / name).unlink()


def _make(path: Path) -> None:
    path.parent.mkdir(0o700, parents=True, exist_ok=True)
    path.mkdir(0o700, exist_ok=True)


def _derived_name(key: str, data: bytes | pa.Buffer) -> str:
    return f"{_DERIVED}-{key}-{zlib.crc32(data):08x}"


def _name(manifest: Manifest, checksum: int, suffix: str) -> str:
    return f"{_LAYOUT}-{manifest.shard}-{manifest.before.blocks + 1}-{manifest.last.blocks}-{checksum:08x}.{suffix}"


def _file_names(manifest: Manifest) -> dict[Role, str]:
    return {role: _name(manifest, checksum, f"{role}.parquet") for role, checksum in manifest.checksums.items()}


def _segment(path: Path, name: str, manifest: Manifest) -> Segment:
    held = {role: HeldFile(path / file, manifest.checksums[role]) for role, file in _file_names(manifest).items()}
    return Segment(manifest, held, name)


def _place(path: Path, data: bytes | pa.Buffer) -> None:
    # No fsync: a file that a power cut tears fails its checksum, and is copied again.
    descriptor, temporary = tempfile.mkstemp(".tmp", _LAYOUT, path.parent)
    try:
        fill(descriptor, data)
        os.replace(temporary, path)
    except BaseException:
        Path(temporary).unlink(missing_ok=True)
        raise
    finally:
        os.close(descriptor)


def _best_chain(segments: Sequence[Segment], origin: int) -> list[Segment]:
    """Every process must choose the same one, so ties go by name."""
    reaching: dict[tuple[int, int], list[Segment]] = {(origin, 0): []}
    for segment in sorted(segments, key=lambda segment: (segment.manifest.before.blocks, segment.name or "")):
        before, last = segment.manifest.before, segment.manifest.last
        chain = reaching.get((before.blocks, before.digest))
        rival = reaching.get((last.blocks, last.digest))
        if chain is not None and (rival is None or len(chain) + 1 < len(rival)):
            reaching[last.blocks, last.digest] = [*chain, segment]
    return reaching[max(reaching)]
