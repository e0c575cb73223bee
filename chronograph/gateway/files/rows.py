"""From an input's pieces to checked rows: a vertex's key, perhaps a target's, a time and a body."""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterator, Mapping
from functools import partial
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from chronograph.gateway.files import cells
from chronograph.gateway.files.arrays import text
from chronograph.gateway.files.options import Column, Options, find, option
from chronograph.gateway.files.source import WRITTEN, BadRow, Piece, Progress, Source
from chronograph.gateway.files.times import MOMENTS, Times
from chronograph.model import values
from chronograph.model.errors import InvalidValue
from chronograph.model.limits import ADDRESS_BYTES_MAX, SHALLOW_BYTES
from chronograph.wire.arrays import from_numpy, strings, to_numpy


class Shape(NamedTuple):
    """What is known of the message or state that a row becomes."""

    tag: str | None = None
    types: Mapping[str, str | None] = {}
    """Its fields, each with its type or format in JSON Schema's words if it has just one."""
    check: Callable[[bytes], object] | None = None


class Rows:
    def __init__(self, source: Source, options: Options, shape: Shape) -> None:
        self._source, self._options, self._shape = source, options, shape
        self._times = Times(options)
        self._sorts: dict[int, cells.Sort] = {}
        self._moments: defaultdict[int, Times] = defaultdict(lambda: Times(options))
        """For the columns of typed dates and times."""

    def tables(self, progress: Progress) -> Iterator[pa.Table]:
        """With the columns `vertex`, and where there are any, `target`, `time` and `body`.

        Delimited text adds the cells of the body as they were written, in columns whose names start with `WRITTEN`.
        """
        source, options = self._source, self._options
        if not source.names:
            return
        roles = [self._index(column) for column in options.roles]
        chosen = None if options.columns is None else [self._index(column) for column in options.columns]
        start = 0.0
        if source.cells == "text" and (fields := self._fields(source.names, roles, chosen)):
            start = 0.3
            self._learn_sorts(fields, lambda share: progress(start * share))
        for piece in source.pieces(lambda share: progress(start + (1 - start) * share)):
            try:
                yield self._table(piece, roles, self._fields(piece.names, roles, chosen))
            except BadRow as bad:
                raise source.error(source.place(int(piece.numbers[bad.index])), bad) from None

    def _index(self, column: Column) -> int:
        source = self._source
        if (index := find(column, source.names)) is None:
            way_out = "; name one of those, or give a position from 1"
            if source.cells == "text":
                way_out += f". If the file was misread, see {option('separator')} and {option('header')}"
            listed = ", ".join(repr(name[:60]) for name in source.names[:30])
            raise InvalidValue(f"{source.name} has no column {column!r}; it has {listed}{way_out}")
        if isinstance(column, str) and source.names.count(source.names[index]) > 1:
            raise InvalidValue(f"{source.name} has several columns named {column!r}; give a position from 1")
        return index

    def _fields(self, names: list[str], roles: list[int], chosen: list[int] | None) -> dict[int, str]:
        """The columns of the body, by index. A key or a time is among them only if the type declares its name."""
        declared = list(self._shape.types)
        matches = [None if name.isdigit() else find(name, declared) for name in names]
        if chosen is None:
            chosen = [index for index, match in enumerate(matches) if index not in roles or match is not None]
        fields = {index: names[index] if (at := matches[index]) is None else declared[at] for index in chosen}
        counts = Counter([*fields.values(), *(["type"] if self._shape.tag else [])])
        for name in (name for name, count in counts.items() if count > 1):
            raise InvalidValue(
                f"{self._source.name} would give the field {name!r} twice; rename a column, or choose the ones to "
                f"load with {option('columns')}"
            )
        return fields

    def _learn_sorts(self, fields: dict[int, str], progress: Progress) -> None:
        source, types = self._source, self._shape.types
        texts = {self._index(column) for column in self._options.text or ()}
        texts |= {index for index, name in fields.items() if types.get(name) in MOMENTS}
        self._sorts = {
            index: cells.Sort(name, self._options.decimal, "string" if index in texts else types.get(name))
            for index, name in fields.items()
        }
        for piece in source.pieces(progress):
            for index, sort in self._sorts.items():
                sort.observe(piece.columns[index], piece.numbers)
        # 1.250 is taken for a decimal, unless another column has decimal commas.
        marks = ",." if any(sort.mark == "," for sort in self._sorts.values()) else ","
        faults = [fault for sort in self._sorts.values() for fault in (sort.stray, *map(sort.doubts.get, marks))]
        if any(faults):
            number, cause = min(filter(None, faults))
            raise source.error(source.place(number), cause)

    def _table(self, piece: Piece, roles: list[int], fields: dict[int, str]) -> pa.Table:
        options, columns = self._options, [piece.columns[index] for index in roles]
        if self._source.cells == "json":
            columns = [cells.convert(column, cells.json_as_text) for column in columns]
        table = {"vertex": self._keys(columns[0], "the source" if options.key is None else "the key", options.kind)}
        if options.key is None:
            table["target"] = self._keys(columns[1], "the target", options.target_kind)
        if options.time is not None:
            table["time"] = from_numpy(np.ascontiguousarray(self._times.read(columns[-1])))
        if fields or options.key is not None:
            table["body"] = self._bodies(piece, fields)
        if self._source.cells == "text":
            table |= {WRITTEN + name: piece.columns[index] for index, name in fields.items()}
        return pa.Table.from_arrays(list(table.values()), list(table))

    def _keys(self, column: pa.Array, what: str, kind: str) -> pa.Array:
        column = cells.typed_as_text(column, what)
        lengths = to_numpy(pc.binary_length(pc.coalesce(column, text("")) if column.null_count else column))
        if lengths.min() == 0:
            raise BadRow(int(lengths.argmin()), f"{what} is missing")
        if lengths.max() > (limit := ADDRESS_BYTES_MAX - len(kind.encode()) - 1):
            raise BadRow(int(lengths.argmax()), f"{what} is {lengths.max():,} bytes long; the limit is {limit:,}")
        return column

    def _bodies(self, piece: Piece, fields: dict[int, str]) -> pa.Array:
        """Each row's object, without its missing values. A link that is left with none has no properties."""
        tag = b"" if self._shape.tag is None else b',"type":%b' % values.encode(self._shape.tag)
        members = [self._members(piece.columns[index], index, name) for index, name in fields.items()]
        start = strings([tag]).take(from_numpy(np.zeros(len(piece.numbers), np.int8)))
        return cells.convert(pc.binary_join_element_wise(start, *members, text("")), self._body)

    def _members(self, column: pa.Array, index: int, name: str) -> pa.Array:
        as_json, lead = self._converter(column, index, self._shape.types.get(name)), b",%b:" % values.encode(name)
        return cells.convert(column, lambda cell: (value := as_json(cell)) and lead + value)

    def _converter(self, column: pa.Array, index: int, declared: str | None) -> Callable[[str], bytes]:
        """From a cell to its JSON, which is empty for a missing value."""
        sort = self._source.cells
        as_json: Callable[[str], bytes] = (
            self._sorts[index].as_json if sort == "text" else cells.rewritten if sort == "json" else cells.typed_as_json
        )
        if declared in MOMENTS:
            respell = self._moments[index].respeller(column, MOMENTS[declared])
            return lambda cell: respell(as_json(cell))
        return partial(cells.exactly, as_json) if declared == "decimal" and sort != "text" else as_json

    def _body(self, members: str) -> bytes:
        if not members and self._options.key is None:
            return b""
        body = b"{%b}" % members[1:].encode()
        if len(body) > SHALLOW_BYTES // 2:
            values.check_json(b"[%b]" % body, "the row")
        if self._shape.check is not None:
            self._shape.check(body)
        return body
