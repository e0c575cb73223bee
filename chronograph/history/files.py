"""Parquet files that are held open and checked before they are believed.

Readers name such a file by its descriptor. It therefore outlives its path, whether another process merges it away or
the user empties the cache. Neither Arrow nor DuckDB notices a flipped byte, so the whole file is summed before its
first use, and again whenever its size or times have changed.
"""

import os
import resource
import tempfile
import threading
import weakref
import zlib
from collections.abc import Iterable, Sequence
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING

import pyarrow as pa

from chronograph.model.errors import ChronographError
from chronograph.model.limits import MIB

if TYPE_CHECKING:
    from pyarrow.parquet import FileMetaData

_BACKDATE_SECONDS = 10
_GROUP_BYTES = 8 * MIB
"""DuckDB holds up to 2,048 rows of a row group at once, however wide they are, and cannot spill them."""


class Damaged(ChronographError):
    """A cached file is gone or changed. The cache catches this, and copies that stretch of the log again."""


def row_groups(table: pa.Table, rows: int) -> list[pa.Table]:
    """Slices of so many rows, or of fewer where rows are wide."""
    return [group for start in range(0, len(table), rows) for group in _halved(table.slice(start, rows))]


def _halved(group: pa.Table) -> list[pa.Table]:
    if len(group) == 1 or group.nbytes <= _GROUP_BYTES:
        return [group]
    return [*_halved(group.slice(0, len(group) // 2)), *_halved(group.slice(len(group) // 2))]


def encode(schema: pa.Schema, groups: Iterable[pa.Table]) -> pa.Buffer:
    import pyarrow.parquet as pq  # An algorithm whose links are cached reads no Parquet.

    sink = pa.BufferOutputStream()
    numbers = [field.name for field in schema if pa.types.is_integer(field.type) or pa.types.is_timestamp(field.type)]
    with pq.ParquetWriter(
        sink,
        schema,
        compression="lz4",
        column_encoding=dict.fromkeys(numbers, "DELTA_BINARY_PACKED"),
        use_dictionary=False,
        write_statistics=[*numbers, "vertex", "removed", "behavior"],
        store_schema=False,
    ) as writer:
        for group in groups:
            writer.write_table(group)
    return sink.getvalue()


def fill(descriptor: int, data: bytes | pa.Buffer) -> None:
    """Write a new file, and date it back: times are coarse, and a write within the same tick must still show."""
    with open(descriptor, "wb", closefd=False) as file:
        file.write(data)
    earlier = os.fstat(descriptor).st_mtime - _BACKDATE_SECONDS
    os.utime(descriptor, (earlier, earlier))


class HeldFile:
    def __init__(self, source: Path, checksum: int) -> None:
        self._source = source
        self._checksum = checksum
        self._descriptor: int | None = None
        self._checked: tuple[int, int, int] | None = None
        self._metadata: FileMetaData | None = None
        self._lock = threading.Lock()

    @classmethod
    def anonymous(cls, data: pa.Buffer) -> "HeldFile":
        """A file that has no name, and so is gone with this object or this process."""
        held = cls(Path(tempfile.gettempdir()), zlib.crc32(data))
        with tempfile.TemporaryFile(prefix="chronograph-") as file:
            fill(file.fileno(), data)
            held._hold(os.dup(file.fileno()))
        return held

    def checked_path(self) -> str:
        """A path that is good for as long as this object lives. Raises `Damaged`."""
        with self._lock:
            try:
                descriptor = self._descriptor or self._hold(os.open(self._source, os.O_RDONLY))
            except (FileNotFoundError, NotADirectoryError, PermissionError) as error:
                raise Damaged(f"{self._source} cannot be opened: {error.strerror}") from None
            status = os.fstat(descriptor)
            signature = status.st_size, status.st_mtime_ns, status.st_ctime_ns
            if signature != self._checked:
                checksum = 0
                for offset in range(0, status.st_size, MIB):
                    checksum = zlib.crc32(os.pread(descriptor, MIB, offset), checksum)
                if checksum != self._checksum:
                    raise Damaged(f"{self._source} is damaged; ask again, and it is rebuilt from the log")
                self._checked = signature
            return f"/dev/fd/{descriptor}"

    def read(self, groups: Sequence[int] | None = None, columns: Sequence[str] | None = None) -> pa.Table:
        """Some row groups, or all of them."""
        import pyarrow.parquet as pq

        path = self.checked_path()
        try:
            with pa.OSFile(path) as source:
                file = pq.ParquetFile(source, metadata=self._metadata, pre_buffer=False)
                groups = range(file.num_row_groups) if groups is None else groups
                table = file.read_row_groups(groups, columns, use_threads=False)
        finally:
            self.checked_path()  # It may have changed under the read.
        self._metadata = file.metadata
        return table

    def _hold(self, descriptor: int) -> int:
        self._descriptor = descriptor
        weakref.finalize(self, os.close, descriptor)
        soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
        if 0 < soft < 4 * descriptor:  # A long history has more files than the customary limit, and DuckDB opens each.
            with suppress(ValueError, OSError):
                resource.setrlimit(resource.RLIMIT_NOFILE, (min(4 * soft, hard) if hard > 0 else 4 * soft, hard))
        return descriptor
