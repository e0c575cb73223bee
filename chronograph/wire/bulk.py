"""Bulk commands: many rows of one load in one record of `commands`, as columns."""

from functools import cached_property
from typing import Annotated, Final, Literal

import msgspec
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from chronograph.model import values
from chronograph.model.addresses import check_address, check_text
from chronograph.model.errors import InvalidValue
from chronograph.model.limits import ADDRESS_BYTES_MAX, MIB, SHALLOW_BYTES
from chronograph.model.times import check_micros
from chronograph.wire.arrays import contents, to_numpy
from chronograph.wire.avro import FORMAT
from chronograph.wire.commands import Unreadable
from chronograph.wire.messages import Options, Row

ROWS_MAX: Final = 1 << 17
WEIGHT_MAX: Final = 64 * MIB
"""A value is written once however many rows have it, so a small record could stand for any amount of history."""

Numbers = NDArray[np.int64]
_WIDTHS = (1, 2, 4, 8)


def pack_numbers(numbers: NDArray[np.integer]) -> bytes:
    """Signed little-endian integers of the least width that holds them all."""
    bits = max(int(numbers.max()), ~int(numbers.min())).bit_length()
    return numbers.astype(f"<i{next(width for width in _WIDTHS if bits < 8 * width)}").tobytes()


def unpack_numbers(data: bytes, count: int) -> Numbers:
    width, rest = divmod(len(data), count)
    if rest or width not in _WIDTHS:
        raise InvalidValue(f"a column of {len(data):,} bytes cannot hold {count:,} numbers")
    return np.frombuffer(data, f"<i{width}").astype(np.int64)


class Coded(msgspec.Struct, forbid_unknown_fields=True, dict=True):
    """A column of text: its distinct values end to end, their lengths in bytes, and for each row the index of one."""

    size: Annotated[int, msgspec.Meta(ge=1, le=ROWS_MAX)]
    text: bytes
    lengths: bytes
    codes: bytes

    @classmethod
    def of(cls, distinct: pa.Array, codes: NDArray[np.integer]) -> "Coded":
        lengths = pack_numbers(to_numpy(pc.binary_length(distinct)))
        return cls(len(distinct), bytes(contents(distinct)), lengths, pack_numbers(codes))

    @cached_property
    def sizes(self) -> Numbers:
        return unpack_numbers(self.lengths, self.size)

    @cached_property
    def array(self) -> pa.Array:
        """The distinct values."""
        sizes = self.sizes
        if sizes.min() < 0 or sizes.max() > len(self.text) or sizes.sum() != len(self.text):
            raise InvalidValue("a column's lengths do not match its text")
        offsets = np.append(0, np.cumsum(sizes)).astype(np.int32)
        return pa.Array.from_buffers(pa.string(), self.size, [None, pa.py_buffer(offsets), pa.py_buffer(self.text)])

    @cached_property
    def values(self) -> list[str]:
        found: list[str] = self.array.to_pylist()
        return found


class Bulk(msgspec.Struct, forbid_unknown_fields=True, omit_defaults=True):
    """The rows from number `first` on of those that a load has for one partition."""

    format: int
    load: Annotated[str, msgspec.Meta(max_length=128)]
    first: Annotated[int, msgspec.Meta(ge=0)]
    count: Annotated[int, msgspec.Meta(ge=1, le=ROWS_MAX)]
    op: Literal["link", "put"] | None
    vertex: Coded
    time: bytes
    body: Coded
    """The message, the fields or the properties, as JSON. Empty for a link without properties."""
    target: Coded | None = None
    label: str = ""

    def encode(self) -> bytes:
        return msgspec.msgpack.encode(self)

    def numbers(self, column: Coded | bytes) -> Numbers:
        return unpack_numbers(column.codes if isinstance(column, Coded) else column, self.count)

    @property
    def texts(self) -> list[Coded]:
        return [self.vertex, self.body, *([self.target] if self.target else [])]

    def outweighs(self, limit: int) -> bool:
        """Whether its rows' text, written out, is longer than that."""
        rest = limit - self.count * len(self.label)
        if self.count * sum(column.sizes.max() for column in self.texts) <= rest:
            return False
        return rest < sum(int(column.sizes[self.numbers(column)].sum()) for column in self.texts)

    def link_heads(self) -> list[bytes]:
        """With `link_tails`, the halves of the commands that `g.link` would send: one for each distinct target."""
        assert self.target is not None
        label = b',"label":%b' % values.encode(self.label) if self.label else b""
        return [b'{"target":%b%b' % (target, label) for target in map(values.encode, self.target.values)]

    def link_tails(self) -> list[bytes]:
        return [b',"props":%b}' % props.encode() if props else b"}" for props in self.body.values]


class RowReader:
    """A bulk command as the single commands that it stands for."""

    def __init__(self, bulk: Bulk, offset: int) -> None:
        self._bulk = bulk
        self._offset = offset
        self._columns = [bulk.numbers(column) for column in (bulk.time, bulk.vertex, bulk.body)]
        if bulk.target is None:
            self._heads, self._tails = [b""], [body.encode() for body in bulk.body.values]
            self._columns.append(np.zeros(bulk.count, np.int64))
        else:
            self._heads, self._tails = bulk.link_heads(), bulk.link_tails()
            self._columns.append(bulk.numbers(bulk.target))

    def rows(self, start: int, stop: int) -> list[Row]:
        vertices, heads, tails, op = self._bulk.vertex.values, self._heads, self._tails, self._bulk.op
        shares = (column[start:stop].tolist() for column in self._columns)
        return [
            (vertices[vertex], heads[head] + tails[tail], time, None, self._offset, op and Options(op))
            for time, vertex, tail, head in zip(*shares, strict=True)
        ]


_decode = msgspec.msgpack.Decoder(Bulk).decode


def read_bulk(data: bytes | None) -> Bulk:
    """As with a single command, whether a body is valid JSON shows when its vertex decodes it."""
    try:
        bulk = _decode(data or b"")
        _check(bulk)
    except (msgspec.DecodeError, UnicodeDecodeError, RecursionError, pa.ArrowInvalid, InvalidValue) as error:
        raise Unreadable(f"this is no valid bulk command: {error}") from None
    return bulk


def _check(bulk: Bulk) -> None:
    if bulk.format != FORMAT:
        raise InvalidValue(f"it is in format {bulk.format}, and this release reads format {FORMAT}")
    if (bulk.op == "link") != (bulk.target is not None):
        raise InvalidValue("links need targets, and nothing else has any")
    check_text(bulk.label, "the label")
    times = bulk.numbers(bulk.time)
    check_micros(int(times.min()))
    check_micros(int(times.max()))
    for column in bulk.texts:
        codes, distinct = bulk.numbers(column), column.size
        column.array.validate(full=True)
        if codes.min() < 0 or codes.max() != distinct - 1 or not np.bincount(codes).all():
            raise InvalidValue("a column's codes do not match its values")
        if len(column.array.unique()) < distinct:
            raise InvalidValue("a column lists a value twice")
    for column in filter(None, (bulk.vertex, bulk.target)):
        _check_addresses(column)
    for body in bulk.body.values:
        if len(body) > SHALLOW_BYTES // 2:
            values.check_json(b"[%b]" % body.encode() if bulk.target else body.encode(), "a row")
    if bulk.outweighs(WEIGHT_MAX):
        raise InvalidValue(f"its rows hold more than the limit of {WEIGHT_MAX // MIB} MiB")


def _check_addresses(column: Coded) -> None:
    if column.sizes.max() > ADDRESS_BYTES_MAX or to_numpy(pc.find_substring(column.array, "/")).min() < 1:
        for address in column.values:
            check_address(address)
