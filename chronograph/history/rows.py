"""Blocks as two Arrow tables, one row a step and one row an edge event, without a Python object for either."""

from collections.abc import Sequence
from typing import Any, Final, NamedTuple

import msgspec
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.json
from numpy.typing import NDArray

from chronograph.history.arrays import empty, from_numpy, mask, strings, to_numpy
from chronograph.model.errors import LogDamaged
from chronograph.wire.steps import NO_COPY, REMOVED, StepBlock

_TEXT, _LONG, _TIME = pa.string(), pa.int64(), pa.timestamp("us", "UTC")
_TABLE_EVENTS = pa.list_(pa.struct({"op": _TEXT, "table": _TEXT, "key": _TEXT, "value": _TEXT}))
_CHANGE = {"op": _TEXT, "error": _TEXT, "behavior": _TEXT, "patch": _TEXT, "tables": _TABLE_EVENTS}
_STEP = {
    "shard": pa.int16(),
    "step": _LONG,  # Among the shard's steps, from 0.
    "vertex": _TEXT,
    "version": _LONG,
    "recorded_at": _TIME,
    "time": _TIME,
}

STEPS: Final = pa.schema(
    {
        **_STEP,
        "sender": _TEXT,
        "cause": _LONG,
        "source": pa.int32(),
        "command": _TEXT,
        "state": _TEXT,  # Null unless `copied`.
        "copied": pa.bool_(),
        "removed": pa.bool_(),
        **_CHANGE,
    }
)
EDGES: Final = pa.schema(
    {
        **_STEP,
        "ordinal": pa.int32(),  # Among the step's edge events.
        "target": _TEXT,
        "label": _TEXT,
        "count": _LONG,
        "latest": _TIME,
        "props": _TEXT,
    }
)

_PARSED = {
    "vertex": _TEXT,
    "version": _LONG,
    "time": _LONG,
    "sender": _TEXT,
    "cause": _LONG,
    "source": pa.int32(),
    "edge_step": _LONG,
    "edge_target": _TEXT,
    "edge_label": _TEXT,
    "edge_count": _LONG,
    "edge_time": _LONG,
    "changes": pa.struct({"step": _LONG, **_CHANGE}),
}
_LINE = b"{%b}\n" % b",".join(b'"%b":%%b' % name.encode() for name in _PARSED)
_PARSE = pyarrow.json.ParseOptions(
    explicit_schema=pa.schema({name: pa.list_(item) for name, item in _PARSED.items()}),
    unexpected_field_behavior="ignore",
)
_NO_COPY, _REMOVED = strings([NO_COPY, REMOVED])
_NULL = pa.nulls(1, _TEXT)[0]


class Summary(msgspec.Struct, frozen=True):
    """What planning a query needs to know of some steps."""

    kinds: dict[str, int] = {}
    """For each kind, the first step that left one of its vertices alive."""
    patched: bool = False
    tabled: bool = False

    def __add__(self, later: "Summary") -> "Summary":
        return Summary(later.kinds | self.kinds, self.patched or later.patched, self.tabled or later.tabled)


class Rows(NamedTuple):
    steps: pa.Table = empty(STEPS)
    edges: pa.Table = empty(EDGES)
    summary: Summary = Summary()


def concatenate(parts: Sequence[Rows]) -> Rows:
    steps, edges, summaries = zip(*parts, strict=True)
    return Rows(pa.concat_tables(steps), pa.concat_tables(edges), sum(summaries, Summary()))


def from_blocks(blocks: Sequence[StepBlock], shard: int, first: int) -> Rows:
    """Consecutive blocks of one shard, which had taken `first` steps before them."""
    try:
        lists = _parse(blocks)
        starts = to_numpy(lists["vertex"].offsets)
        steps = _steps(blocks, lists, starts, shard, first)
        return Rows(steps, _edges(blocks, lists, starts, steps), _summarize(steps))
    except (pa.ArrowInvalid, pa.ArrowIndexError, IndexError, msgspec.DecodeError) as error:
        raise LogDamaged(
            f"one of the blocks {blocks[0].ledger.blocks} to {blocks[-1].ledger.blocks} of shard {shard} cannot be "
            f"read ({error}); restore the events topic from a backup"
        ) from error


def _parse(blocks: Sequence[StepBlock]) -> dict[str, pa.ListArray]:
    """Each column as one list a block. The columns are JSON arrays already, so a block makes one JSON line."""
    lines = b"".join(
        _LINE % tuple(_changes(block) if name == "changes" else getattr(block, name) for name in _PARSED)
        for block in blocks
    )
    whole = pyarrow.json.ReadOptions(use_threads=False, block_size=len(lines) + 1)
    table = pyarrow.json.read_json(pa.BufferReader(lines), whole, _PARSE)
    return {name: table[name].combine_chunks() for name in _PARSED}


def _changes(block: StepBlock) -> bytes:
    """The changes on one line, with the user's JSON in them quoted as text, since Arrow has no raw values."""
    if b'"patch"' not in block.changes and b'"tables"' not in block.changes:
        return block.changes.replace(b"\n", b" ")
    return msgspec.json.encode(
        [
            {
                "step": change.step,
                "op": change.op,
                "error": change.error,
                "behavior": change.behavior,
                "patch": str(change.patch, "utf-8") or None,
                "tables": [
                    {"op": event.op, "table": event.table, "key": event.key, "value": str(event.value, "utf-8")}
                    for event in change.tables
                ]
                or None,
            }
            for change in block.read_changes()
        ]
    )


def _lines(columns: Sequence[bytes]) -> pa.Array:
    """The values of columns that hold one a line."""
    return pc.split_pattern(strings([column[1:-1] for column in columns if len(column) > 2]), ",\n").flatten()


def _steps(
    blocks: Sequence[StepBlock], lists: dict[str, pa.ListArray], starts: NDArray[Any], shard: int, first: int
) -> pa.Table:
    count = int(starts[-1])
    state = _lines([block.state for block in blocks])
    removed = pc.equal(state, _REMOVED)
    copied = pc.and_not(pc.not_equal(state, _NO_COPY), removed)
    columns = {name: lists[name].flatten() for name in ("vertex", "version", "time", "sender", "cause", "source")}
    columns |= {
        "shard": from_numpy(np.full(count, shard, np.int16)),
        "step": from_numpy(np.arange(first, first + count)),
        "recorded_at": from_numpy(_clocks(blocks) // 1000),
        "command": _lines([block.command for block in blocks]),
        "state": pc.if_else(copied, state, _NULL),
        "copied": copied,
        "removed": removed,
    }
    changes = lists["changes"].flatten()
    changed = _rows(lists["changes"], changes.field("step"), starts)
    slots = np.full(count, len(changes))  # The steps without a change point past the last one, at a null.
    slots[changed] = np.arange(len(changes))
    for name, item in _CHANGE.items():
        field = changes.field(name)
        unused = field.null_count == len(field)
        columns[name] = (
            pa.nulls(count, item) if unused else pa.concat_arrays([field, pa.nulls(1, item)]).take(from_numpy(slots))
        )
    return _table(columns, STEPS)


def _clocks(blocks: Sequence[StepBlock]) -> NDArray[np.int64]:
    turns = np.array([(turn.count, turn.clock) for block in blocks for turn in block.turns], np.int64).reshape(-1, 2)
    counts, clocks = turns.T
    each: NDArray[np.int64] = np.repeat(clocks - (np.cumsum(counts) - counts), counts) + np.arange(counts.sum())
    return each


def _rows(lists: pa.ListArray, indices: pa.Array, starts: NDArray[Any]) -> NDArray[np.int64]:
    """Turn indices of steps within their blocks into row numbers."""
    rows: NDArray[np.int64] = to_numpy(indices) + np.repeat(starts[:-1], np.diff(to_numpy(lists.offsets)))
    return rows


def _edges(
    blocks: Sequence[StepBlock], lists: dict[str, pa.ListArray], starts: NDArray[Any], steps: pa.Table
) -> pa.Table:
    rows = _rows(lists["edge_step"], lists["edge_step"].flatten(), starts)
    columns = {name: steps[name].take(from_numpy(rows)) for name in _STEP}
    columns |= {name: lists[f"edge_{name}"].flatten() for name in ("target", "label", "count")}
    columns |= {
        "ordinal": from_numpy(np.arange(len(rows)) - np.searchsorted(rows, rows)),
        "latest": lists["edge_time"].flatten(),
        "props": _lines([block.edge_props for block in blocks]),
    }
    return _table(columns, EDGES)


def _table(columns: dict[str, pa.Array], schema: pa.Schema) -> pa.Table:
    return pa.Table.from_arrays([columns[field.name].cast(field.type) for field in schema], schema=schema)


def _summarize(steps: pa.Table) -> Summary:
    alive = steps.select(["vertex", "step"]).filter(steps["copied"])
    kinds = {}
    if len(alive):
        halves = pc.split_pattern(alive["vertex"].combine_chunks(), "/", max_splits=1)
        encoded = halves.values.take(halves.offsets[:-1]).dictionary_encode()
        # Codes are given out in order of appearance, so each one's first row is where the running maximum rises.
        rises = np.diff(np.maximum.accumulate(to_numpy(encoded.indices)), prepend=-1) > 0
        kinds = dict(zip(encoded.dictionary.to_pylist(), alive["step"].filter(mask(rises)).to_pylist(), strict=True))
    return Summary(kinds, steps["patch"].null_count < len(steps), steps["tables"].null_count < len(steps))
