"""Rows found by address, resting in a temporary file so that only their index takes memory."""

import mmap
import sys
import tempfile
from collections.abc import Iterable, Iterator, Mapping

from chronograph.analytics.frozen import Row


class Spool(Mapping[str, Row]):
    def __init__(self, rows: Iterable[Row]) -> None:
        self._index: dict[str, tuple[str | None, int, int, int, int]] = {}
        with tempfile.TemporaryFile(prefix="chronograph-") as file:
            end = file.write(b"\0")  # An empty file cannot be mapped.
            for row in rows:
                start = end
                middle = start + file.write(row.state or b"")
                end = middle + file.write(row.edges or b"")
                self._index[row.id] = row.behavior and sys.intern(row.behavior), row.degree, start, middle, end
            file.flush()
            self._map = mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ)
        self._view = memoryview(self._map)

    def __getitem__(self, address: str) -> Row:
        """The edges are not copied, so a hub costs no more than a leaf."""
        behavior, degree, start, middle, end = self._index[address]
        return Row(address, behavior, self._map[start:middle] or None, degree, self._view[middle:end])

    def __iter__(self) -> Iterator[str]:
        return iter(self._index)

    def __len__(self) -> int:
        return len(self._index)
