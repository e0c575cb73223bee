"""Blocks as two Arrow tables, one row a step and one row an edge event."""

from collections.abc import Sequence
from itertools import chain, pairwise
from typing import Final, NamedTuple

import msgspec
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from chronograph.history import columns, packed
from chronograph.history.arrays import empty
from chronograph.history.columns import CHANGE, NULL, TEXT
from chronograph.model.addresses import kind_of
from chronograph.model.errors import LogDamaged
from chronograph.wire.arrays import from_numpy, mask, strings, to_numpy
from chronograph.wire.links import read_links
from chronograph.wire.steps import NO_COPY, REMOVED, SMALL_STATE_BYTES, StepBlock, Turn

BASE: Final = -1
"""The step of the rows that stand for all before the horizon."""

_LONG, _TIME = pa.int64(), pa.timestamp("us", "UTC")
_STEP = {
    "shard": pa.int16(),
    "step": _LONG,  # Among the shard's steps, from 0.
    "vertex": TEXT,
    "version": _LONG,
    "recorded_at": _TIME,
    "time": _TIME,
}

STEPS: Final = pa.schema(
    {
        **_STEP,
        "sender": TEXT,
        "input": TEXT,  # For a command from ingress, its `topic:partition`.
        "cause": _LONG,
        "source": pa.int32(),
        "command": TEXT,
        "state": TEXT,  # Null unless `copied`.
        "copied": pa.bool_(),
        "removed": pa.bool_(),
        **CHANGE,
    }
)
EDGES: Final = pa.schema(
    {
        **_STEP,
        "ordinal": pa.int32(),  # Among the step's edge events.
        "target": TEXT,
        "label": TEXT,
        "count": _LONG,
        "latest": _TIME,
        "props": TEXT,
    }
)
_NO_COPY, _REMOVED = strings([NO_COPY, REMOVED])


class Summary(msgspec.Struct, frozen=True):
    """What planning a query needs to know of some steps."""

    kinds: dict[str, int] = {}
    """For each kind, the first step that left one of its vertices alive."""
    used: list[str] = []
    """Which of `patch`, `tables` and `removed` any step has. Most graphs need no SQL for some of them."""
    linked: int | None = None
    """In a base, whose rows are never merged with others: the latest time of an edge."""
    large_bytes: int = 0
    """The size of all copies of large states. Their patches weigh about as much."""

    def __add__(self, later: "Summary") -> "Summary":
        used = sorted({*self.used, *later.used})
        return Summary(later.kinds | self.kinds, used, large_bytes=self.large_bytes + later.large_bytes)


class Rows(NamedTuple):
    steps: pa.Table = empty(STEPS)
    edges: pa.Table = empty(EDGES)
    summary: Summary = Summary()

    @property
    def weight(self) -> int:
        """Their size in memory."""
        return int(self.steps.nbytes + self.edges.nbytes)


def concatenate(parts: Sequence[Rows]) -> Rows:
    steps, edges, summaries = zip(*parts, strict=True)
    return Rows(pa.concat_tables(steps), pa.concat_tables(edges), sum(summaries, Summary()))


def from_blocks(blocks: Sequence[StepBlock], shard: int, first: int) -> Rows:
    """Consecutive blocks of one shard, which had taken `first` steps before them."""
    parts = []
    # Packed links start a block, so the columns of the blocks from one such to the next are parsed together.
    bounds = [0, *(index for index, block in enumerate(blocks) if index and block.links), len(blocks)]
    try:
        for run in (blocks[start:end] for start, end in pairwise(bounds)):
            for links, turn in zip(run[0].links, run[0].turns, strict=False):
                arrays = _completed(packed.columns(read_links(links)), [turn], shard, first)
                parts.append((table(arrays, STEPS), table(arrays, EDGES)))
                first += turn.count
            parts.append(_plain(run, shard, first))
            first += len(parts[-1][0])
        return concatenate([Rows(steps, edges, summarize(steps)) for steps, edges in parts])
    except (pa.ArrowInvalid, pa.ArrowIndexError, IndexError, msgspec.DecodeError) as error:
        raise LogDamaged(
            f"one of the blocks {blocks[0].ledger.blocks} to {blocks[-1].ledger.blocks} of shard {shard} cannot be "
            f"read ({error}); restore the events topic from a backup"
        ) from error


def _column(blocks: Sequence[StepBlock], name: str) -> list[bytes]:
    return [getattr(block, name) for block in blocks]


def _plain(blocks: Sequence[StepBlock], shard: int, first: int) -> tuple[pa.Table, pa.Table]:
    """The steps and edge events in the columns of these blocks, of which only the first may have packed links."""
    turns = [turn for block in blocks for turn in block.turns]
    skipped = sum(turn.count for turn in turns[: len(blocks[0].links)])
    starts = np.cumsum([0, *(block.count for block in blocks)]) - skipped
    count = int(starts[-1])
    arrays = {name: columns.integers(_column(blocks, name)) for name in ("version", "time", "cause", "source")}
    arrays |= {name: columns.texts(_column(blocks, name), count) for name in ("vertex", "sender")}
    arrays |= {name: columns.lines(_column(blocks, name)) for name in ("command", "state")}
    arrays |= _senders(arrays["sender"])
    arrays = _completed(arrays | _changes(blocks, starts), turns[len(blocks[0].links) :], shard, first)
    steps = table(arrays, STEPS)
    return steps, _edges(blocks, starts, steps)


def _completed(arrays: dict[str, pa.Array], turns: Sequence[Turn], shard: int, first: int) -> dict[str, pa.Array]:
    """With the columns that follow from the logged ones."""
    state = arrays["state"]
    removed = pc.equal(state, _REMOVED)
    copied = pc.and_not(pc.not_equal(state, _NO_COPY), removed)
    return arrays | {
        "shard": from_numpy(np.full(len(state), shard, np.int16)),
        "step": from_numpy(np.arange(first, first + len(state))),
        "recorded_at": from_numpy(_clocks(turns) // 1000),
        "state": pc.if_else(copied, state, NULL) if copied.false_count else state,
        "copied": copied,
        "removed": removed,
    }


def _senders(column: pa.Array) -> dict[str, pa.Array]:
    from_vertex = pc.match_substring(column, "/")
    if not from_vertex.false_count:
        return {"input": pa.nulls(len(column), TEXT)}
    return {"sender": pc.if_else(from_vertex, column, NULL), "input": pc.if_else(from_vertex, NULL, column)}


def _changes(blocks: Sequence[StepBlock], starts: NDArray[np.int64]) -> dict[str, pa.Array]:
    """The fields of the changes, spread out to one value a step."""
    by_block, count = [columns.read_changes(block.changes) for block in blocks], int(starts[-1])
    changes = list(chain.from_iterable(by_block))
    indices = from_numpy(np.array([change.step for change in changes], np.int64))
    slots = np.full(count, len(changes))  # The steps without a change point past the last one, at a null.
    slots[_rows(indices, list(map(len, by_block)), starts)] = np.arange(len(changes))
    return {
        name: pa.nulls(count, field.type)
        if field.null_count == len(field)
        else pa.concat_arrays([field, pa.nulls(1, field.type)]).take(from_numpy(slots))
        for name, field in columns.changes(changes).items()
    }


def _clocks(turns: Sequence[Turn]) -> NDArray[np.int64]:
    counts, clocks = np.array([(turn.count, turn.clock) for turn in turns], np.int64).reshape(-1, 2).T
    each: NDArray[np.int64] = np.repeat(clocks - (np.cumsum(counts) - counts), counts) + np.arange(counts.sum())
    return each


def _rows(indices: pa.Array, counts: list[int], starts: NDArray[np.int64]) -> NDArray[np.int64]:
    """Turn indices of steps within their blocks, so many from each block, into row numbers."""
    rows: NDArray[np.int64] = to_numpy(indices) + np.repeat(starts[:-1], counts)
    return rows


def _edges(blocks: Sequence[StepBlock], starts: NDArray[np.int64], steps: pa.Table) -> pa.Table:
    indices = _column(blocks, "edge_step")
    rows = _rows(columns.integers(indices), [column.count(b",") + (len(column) > 2) for column in indices], starts)
    arrays = {name: steps[name].take(from_numpy(rows)) for name in _STEP}
    arrays |= {
        "ordinal": from_numpy(np.arange(len(rows)) - np.searchsorted(rows, rows)),
        "target": columns.texts(_column(blocks, "edge_target"), len(rows)),
        "label": columns.texts(_column(blocks, "edge_label"), len(rows)),
        "count": columns.integers(_column(blocks, "edge_count")),
        "latest": columns.integers(_column(blocks, "edge_time")),
        "props": columns.lines(_column(blocks, "edge_props")),
    }
    return table(arrays, EDGES)


def table(arrays: dict[str, pa.Array], schema: pa.Schema) -> pa.Table:
    return pa.Table.from_arrays([arrays[field.name].cast(field.type) for field in schema], schema=schema)


def summarize(steps: pa.Table) -> Summary:
    used = [name for name in ("patch", "tables") if steps[name].null_count < len(steps)]
    if pc.any(steps["removed"]).as_py():
        used.append("removed")
    sizes = to_numpy(pc.binary_length(steps["state"]).drop_null())
    large_bytes = int(sizes[sizes > SMALL_STATE_BYTES].sum())
    return Summary(_kinds(steps.select(["vertex", "step"]).filter(steps["copied"])), used, large_bytes=large_bytes)


def _kinds(steps: pa.Table) -> dict[str, int]:
    if not len(steps):
        return {}
    kind = kind_of(steps["vertex"][0].as_py())
    if pc.all(pc.starts_with(steps["vertex"], kind + "/")).as_py():
        return {kind: steps["step"][0].as_py()}
    halves = pc.split_pattern(steps["vertex"].combine_chunks(), "/", max_splits=1)
    encoded = halves.values.take(halves.offsets[:-1]).dictionary_encode()
    # Codes are given out in order of appearance, so each one's first row is where the running maximum rises.
    rises = np.diff(np.maximum.accumulate(to_numpy(encoded.indices)), prepend=-1) > 0
    return dict(zip(encoded.dictionary.to_pylist(), steps["step"].filter(mask(rises)).to_pylist(), strict=True))
