"""A segment: consecutive blocks of one shard, as Parquet files that never change and a manifest that describes them."""

import zlib
from bisect import bisect_left
from collections.abc import Iterator, Mapping, Sequence
from typing import Literal

import msgspec
import pyarrow as pa

from chronograph.history import files
from chronograph.history.arrays import empty, sort_by_vertex
from chronograph.history.cut import Mark
from chronograph.history.files import HeldFile
from chronograph.history.rows import EDGES, STEPS, Rows, Summary
from chronograph.wire.arrays import strings

Role = Literal["steps", "edges", "marks"]

_GROUP_ROWS = 16_384
"""One vertex's history reads a row group of each segment, and a query pays for each row group's metadata."""
_GROUP_MARKS = 512
_read_mark = msgspec.json.Decoder(Mark).decode


class Manifest(msgspec.Struct, eq=False):
    shard: int
    before: Mark
    last: Mark
    """The segment has the blocks after `before`, up to and with this one."""
    weight: int
    """Its size in memory."""
    summary: Summary
    groups: list[tuple[str, str]]
    """The first and last vertex in each row group of steps."""
    checksums: dict[Role, int]
    """Of each file. A table without rows has none."""


def encode_marks(marks: Sequence[Mark]) -> pa.Table:
    return pa.Table.from_arrays([strings([msgspec.json.encode(mark) for mark in marks])], ["mark"])


def build(shard: int, before: Mark, last: Mark, rows: Rows, marks: pa.Table) -> tuple[Manifest, dict[Role, pa.Buffer]]:
    """A manifest, and the contents of its files."""
    steps = sort_by_vertex(rows.steps)
    pages = (marks.slice(start, _GROUP_MARKS) for start in range(0, len(marks), _GROUP_MARKS))
    contents: dict[Role, pa.Buffer] = {"marks": files.encode(marks.schema, pages)}
    shares = files.row_groups(steps, _GROUP_ROWS)
    if len(steps):
        contents["steps"] = files.encode(steps.schema, shares)
    if len(rows.edges):
        contents["edges"] = files.encode(EDGES, files.row_groups(sort_by_vertex(rows.edges), 4 * _GROUP_ROWS))
    groups = [(share["vertex"][0].as_py(), share["vertex"][-1].as_py()) for share in shares]
    weight = steps.nbytes + rows.edges.nbytes + marks.nbytes
    checksums = {role: zlib.crc32(data) for role, data in contents.items()}
    return Manifest(shard, before, last, weight, rows.summary, groups, checksums), contents


class Segment:
    """Whatever reads a file may raise `Damaged`."""

    def __init__(self, manifest: Manifest, held: Mapping[Role, HeldFile], name: str | None = None) -> None:
        self.manifest = manifest
        self.files = held
        self.name = name
        """In the cache's folder, if it is there."""
        self._page: tuple[int, list[str]] = -1, []

    def mark(self, blocks: int) -> Mark:
        if blocks == self.manifest.last.blocks:
            return self.manifest.last
        group, index = divmod(blocks - self.manifest.before.blocks - 1, _GROUP_MARKS)
        if self._page[0] != group:
            self._page = group, self.files["marks"].read([group])["mark"].to_pylist()
        return _read_mark(self._page[1][index])

    def load(self) -> tuple[Rows, pa.Table]:
        """Its rows and its marks, to be merged with others."""
        steps = self.files["steps"].read().cast(STEPS) if "steps" in self.files else empty(STEPS)
        edges = self.files["edges"].read() if "edges" in self.files else empty(EDGES)
        return Rows(steps, edges, self.manifest.summary), self.files["marks"].read()

    def steps_near(self, addresses: Sequence[str], columns: Sequence[str]) -> Iterator[pa.Table]:
        """The row groups that may hold steps of these vertices, whose addresses are sorted."""
        for group, (first, last) in enumerate(self.manifest.groups):
            index = bisect_left(addresses, first)
            if index < len(addresses) and addresses[index] <= last:
                yield self.files["steps"].read([group], columns)

    def steps_between(self, low: str, high: str, columns: Sequence[str]) -> Iterator[pa.Table]:
        """The row groups that may hold steps of the addresses from `low` up to `high`."""
        for group, (first, last) in enumerate(self.manifest.groups):
            if first < high and low <= last:
                yield self.files["steps"].read([group], columns)

    def is_intact(self) -> bool:
        try:
            for file in self.files.values():
                file.checked_path()
        except files.Damaged:
            return False
        return True
