"""A block as one plain change for each step: what the change feed writes, and what `watch` yields."""

from collections import defaultdict
from collections.abc import Callable, Iterator
from itertools import repeat
from typing import Any

import msgspec
import numpy as np
from msgspec import Raw

from chronograph.model.limits import MIB
from chronograph.wire.columns import split_lines
from chronograph.wire.patches import table_operation
from chronograph.wire.records import Outgoing
from chronograph.wire.steps import NO_COPY, REMOVED, StepBlock

_RECORD_BYTES_MAX = 3 * MIB
_NULL = Raw(b"null")
_decode = msgspec.json.decode
_encode = msgspec.json.Encoder().encode

StateAfter = Callable[[int], bytes]
"""Given a step's index: the state after it as JSON, where the block has no copy."""


class EdgeChange(msgspec.Struct, gc=False):
    op: str
    target: str
    label: str
    props: Raw


class StepChange(msgspec.Struct, gc=False):
    vertex: str
    version: int
    recorded_at: str
    time: str
    sender: str | None
    command: Raw
    state: Raw
    op: str | None = None
    error: str | None = None
    edges: list[EdgeChange] | tuple[()] | None = ()
    tables: list[dict[str, Any]] | tuple[()] | None = ()


def changes(block: StepBlock, state_after: StateAfter) -> list[StepChange]:
    block = block.unpacked()
    vertices, versions, states = _decode(block.vertex), _decode(block.version), split_lines(block.state)
    if not vertices:
        return []
    if NO_COPY in states or REMOVED in states:
        states = [
            state_after(step) if state == NO_COPY else b"null" if state == REMOVED else state
            for step, state in enumerate(states)
        ]
    clocks = np.concatenate([np.arange(turn.clock, turn.clock + turn.count) for turn in block.turns]) // 1000
    senders = [sender if sender and "/" in sender else None for sender in _decode(block.sender)]
    commands = map(Raw, split_lines(block.command))
    times = _iso(np.array(_decode(block.time), np.int64))
    steps = list(map(StepChange, vertices, versions, _iso(clocks), times, senders, commands, map(Raw, states)))
    for change in block.read_changes():
        step = steps[change.step]
        step.op, step.error, step.tables = change.op, change.error, list(map(table_operation, change.tables))
    edges: defaultdict[int, list[EdgeChange]] = defaultdict(list)
    columns = map(_decode, (block.edge_step, block.edge_count, block.edge_target, block.edge_label))
    for index, count, target, label, props in zip(*columns, split_lines(block.edge_props), strict=True):
        edges[index].append(EdgeChange("link" if count else "unlink", target, label, Raw(props)))
    for index, events in edges.items():
        steps[index].edges = events
    return steps


def records(topic: str, partition: int, steps: list[StepChange]) -> Iterator[Outgoing]:
    """A step whose lists would not fit in a record goes without them. History has them."""
    encoded = list(map(_encode, steps))
    for index, data in enumerate(encoded) if max(map(len, encoded), default=0) > _RECORD_BYTES_MAX else ():
        if len(data) > _RECORD_BYTES_MAX:
            command = steps[index].command if len(steps[index].command) <= MIB else _NULL
            encoded[index] = _encode(msgspec.structs.replace(steps[index], command=command, edges=None, tables=None))
    return map(Outgoing, repeat(topic), repeat(partition), encoded, [step.vertex.encode() for step in steps])


def _iso(micros: Any) -> list[str]:
    """Neighbouring steps mostly share a time, so each is written once."""
    distinct, places = np.unique(micros, return_inverse=True)
    texts: list[str] = np.datetime_as_string(distinct.astype("M8[us]"), timezone="UTC").astype(object)[places].tolist()
    return texts
