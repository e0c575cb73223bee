"""Checked rows, kept aside until all are checked: in memory, and past a limit in a temporary file."""

import hashlib
import tempfile
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from contextlib import closing
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from chronograph.gateway.files.arrays import flat
from chronograph.gateway.files.source import PIECE_BYTES, PIECE_ROWS, WRITTEN
from chronograph.model.errors import ChronographError
from chronograph.model.times import MICROS_MAX, MICROS_MIN
from chronograph.wire.arrays import contents, from_numpy, gathered, stable_order, to_numpy
from chronograph.wire.bulk import Numbers
from chronograph.wire.hashing import hashes

_MEMORY_BYTES = 4 * PIECE_BYTES
_GROUPS_MAX = 256
_KEYS = "vertex", "target"


class Spool:
    """Tables in numbered slices."""

    def __init__(self) -> None:
        self.rows = 0
        self._slices: defaultdict[int, list[pa.Table | tuple[int, int]]] = defaultdict(list)
        self._sizes: Counter[int] = Counter()
        self._held = 0
        self._file = tempfile.SpooledTemporaryFile(1)  # noqa: SIM115

    @property
    def first_slice(self) -> int:
        return min(self._slices)

    def add(self, table: pa.Table, number: int = 0) -> None:
        self.rows += len(table)
        self._sizes[number] += len(table)
        self._held += table.nbytes
        if self._held <= _MEMORY_BYTES:
            self._slices[number].append(table)
            return
        try:
            start = self._file.seek(0, 2)
            with pa.ipc.new_stream(self._file, table.schema) as writer:
                writer.write_table(table)
        except OSError as error:
            raise ChronographError(
                f"cannot keep the rows in {tempfile.gettempdir()}: {error}; free some space, or set TMPDIR"
            ) from None
        self._slices[number].append((start, self._file.tell() - start))

    def tables(self, number: int = 0) -> Iterator[pa.Table]:
        for entry in self._slices.get(number, ()):
            if isinstance(entry, tuple):
                self._file.seek(entry[0])
                entry = pa.ipc.open_stream(self._file.read(entry[1])).read_all()
            yield entry

    def between(self, start: int, stop: int) -> Iterator[pa.Table]:
        """Some consecutive rows of a spool that has one slice."""
        for table in self.tables():
            if start < len(table) and max(start, 0) < stop:
                yield table[max(start, 0) : stop]
            start, stop = start - len(table), stop - len(table)

    def by_vertex(self, number: int = 0) -> Iterator[pa.Table]:
        """A slice's rows with each vertex's close together, in their order, since a shard pays for each meeting."""
        groups = min(_GROUPS_MAX, -(-self._sizes[number] // PIECE_ROWS))
        if groups < 2:
            yield from _gathered(self.tables(number))
            return
        with closing(Spool()) as grouped:
            for table in self.tables(number):
                grouped.spread(table, hashes(flat(table["vertex"])) % groups)
            for group in range(groups):
                yield from _gathered(grouped.tables(group))

    def add_by_time(self, table: pa.Table, start: int, length: int, least: int | None) -> None:
        """A row from before `least` goes into the slice of that time."""
        times = to_numpy(table["time"])
        self.spread(table, ((times if least is None else np.maximum(times, least)) - start) // length)

    def spread(self, table: pa.Table, numbers: Numbers) -> None:
        """Put each row into the slice of its number, in the order that they came."""
        order = stable_order(numbers)
        for rows in np.split(order, np.flatnonzero(np.diff(numbers[order])) + 1):
            self.add(table.take(from_numpy(rows)), int(numbers[rows[0]]))

    def close(self) -> None:
        self._slices.clear()
        self._file.close()


def _gathered(tables: Iterator[pa.Table]) -> Iterator[pa.Table]:
    batches = (batch for table in tables for batch in table.to_batches())
    return (pa.Table.from_batches([batch]) for batch in gathered(batches, 2 * PIECE_BYTES))


class Head(NamedTuple):
    """An input's first so many rows."""

    rows: int
    fingerprint: str
    """It depends on the rows and the settings alone, not on how they were stored."""
    written: str
    """Likewise, but of delimited text as it was written. Later rows can change a column's type, but never this."""
    earliest: int
    latest: int


class Summary:
    """Sums up the rows so far, and keeps that at some row counts: those at which earlier loads ended."""

    def __init__(self, settings: bytes, reading: bytes, counts: Iterable[int]) -> None:
        """`reading` has the settings that turn written cells into values."""
        self.heads: list[Head] = []
        """Those that more rows have followed."""
        self._settings, self._reading = settings, reading
        self._counts = sorted(set(counts) - {0}, reverse=True)
        self._rows = 0
        self._earliest, self._latest = MICROS_MAX, MICROS_MIN
        self._hashes: defaultdict[tuple[str, bool], hashlib._Hash] = defaultdict(hashlib.sha256)

    def add(self, table: pa.Table) -> None:
        while self._counts and (length := self._counts[-1] - self._rows) < len(table):
            if length:
                self._add(table[:length])
            self.heads.append(self.head())
            self._counts.pop()
            table = table[length:]
        self._add(table)

    def _add(self, table: pa.Table) -> None:
        self._rows += len(table)
        for name, column in zip(table.column_names, map(flat, table.columns), strict=True):
            if name == "time":
                times = to_numpy(column)
                self._earliest = min(self._earliest, int(times.min()))
                self._latest = max(self._latest, int(times.max()))
                self._hashes[name, False].update(times.data)
            else:
                self._hashes[name, False].update(contents(column))
                lengths = to_numpy(pc.binary_length(column))
                self._hashes[name, True].update((lengths.astype("<u2") if name in _KEYS else lengths).data)

    def head(self) -> Head:
        parts = [(name, self._hashes[name, lengths].digest()) for name, lengths in sorted(self._hashes)]
        loaded = [digest for name, digest in parts if not name.startswith(WRITTEN)]
        written = [name.encode() + digest for name, digest in parts if name != "body"]
        as_written = self._digest([*written, self._reading]) if len(loaded) < len(parts) else ""
        return Head(self._rows, self._digest(loaded), as_written, self._earliest, self._latest)

    def _digest(self, parts: list[bytes]) -> str:
        return hashlib.sha256(b"".join([*parts, self._settings])).hexdigest()[:32]
