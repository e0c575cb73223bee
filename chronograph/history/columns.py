"""One encoded column of several blocks as an Arrow array.

The columns are compact JSON arrays. Splitting them at their commas is several times faster than parsing them, and is
right whenever no value holds a comma or an escape.
"""

from collections.abc import Sequence
from typing import Final

import msgspec
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from chronograph.wire.arrays import from_numpy, mask, strings
from chronograph.wire.steps import TableEvent

TEXT: Final = pa.string()
NULL: Final = pa.nulls(1, TEXT)[0]
CHANGE: Final = {
    "op": TEXT,
    "error": TEXT,
    "behavior": TEXT,
    "patch": TEXT,
    "tables": pa.list_(pa.struct({"op": TEXT, "table": TEXT, "key": TEXT, "value": TEXT})),
}

(_JSON_NULL,) = strings([b"null"])


class Change(msgspec.Struct, gc=False):
    """What history reads of a `wire.steps.Change`.

    Every built-in command has one. Without lists they stay out of the garbage collector, which makes a load of edges
    several times cheaper to decode.
    """

    step: int
    op: str | None = None
    error: str | None = None
    behavior: str | None = None
    patch: msgspec.Raw = msgspec.Raw()
    tables: tuple[TableEvent, ...] = ()


read_changes = msgspec.json.Decoder(list[Change]).decode


def _split(columns: Sequence[bytes], separator: str) -> pa.ListArray:
    return pc.split_pattern(strings([column[1:-1] for column in columns if len(column) > 2]), separator)


def lines(columns: Sequence[bytes]) -> pa.Array:
    """Values that stay JSON."""
    return _split(columns, ",\n").flatten()


def integers(columns: Sequence[bytes]) -> pa.Array:
    return _split(columns, ",").flatten().cast(pa.int64())


def texts(columns: Sequence[bytes], count: int) -> pa.Array:
    """So many strings or nulls."""
    if not any(b"\\" in column for column in columns) and len(pieces := _split(columns, ",").flatten()) == count:
        unquoted = pc.binary_slice(pieces.view(pa.binary()), 1, -1).view(TEXT)
        null = pc.equal(pieces, _JSON_NULL)
        return pc.if_else(null, NULL, unquoted) if null.true_count else unquoted
    return optional([text for column in columns for text in msgspec.json.decode(column)])


def changes(changes: Sequence[Change]) -> dict[str, pa.Array]:
    """The fields of `CHANGE`, one value a change. The user's JSON in them becomes text."""
    events = [event for change in changes for event in change.tables]
    return {
        "op": texts([msgspec.json.encode([change.op for change in changes])], len(changes)),
        "error": optional([change.error for change in changes]),
        "behavior": optional([change.behavior for change in changes]),
        "patch": optional([str(change.patch, "utf-8") if change.patch else None for change in changes]),
        "tables": _tables(changes, events) if events else pa.nulls(len(changes), CHANGE["tables"]),
    }


def _tables(changes: Sequence[Change], events: Sequence[TableEvent]) -> pa.Array:
    fields = [optional([getattr(event, name) for event in events]) for name in ("op", "table", "key")]
    values = strings([bytes(event.value) for event in events])
    offsets = np.cumsum([0, *(len(change.tables) for change in changes)], dtype=np.int32)
    structs = pa.StructArray.from_arrays([*fields, values], fields=list(CHANGE["tables"].value_type))
    return pa.ListArray.from_arrays(from_numpy(offsets), structs, mask=mask(np.diff(offsets) == 0))


def optional(texts: list[str | None]) -> pa.Array:
    if texts.count(None) == len(texts):
        return pa.nulls(len(texts), TEXT)
    missing = mask(np.array([text is None for text in texts]))
    return pc.if_else(missing, NULL, strings([(text or "").encode() for text in texts]))
