"""Turns one shard's blocks into changes, from any block on.

A block lacks the state after a failed step, and after most changes to a large state. So the latest states are
remembered, and history is asked about the rest. A watch that meets no such step never reads history.
"""

from collections.abc import Iterable
from contextlib import suppress
from datetime import datetime
from itertools import groupby
from operator import itemgetter
from typing import Any

import msgspec

from chronograph.client.change import Change, EdgeChange
from chronograph.client.session import Session
from chronograph.model import values
from chronograph.model.addresses import kind_of
from chronograph.model.definition import Definition
from chronograph.model.limits import MIB
from chronograph.wire import feed, patches
from chronograph.wire.columns import split_lines
from chronograph.wire.steps import NO_COPY, REMOVED, StepBlock

_REMEMBERED_BYTES = 128 * MIB
"""For all shards together."""
_ENTRY_BYTES = 200
_NOT_ALIVE = b"null"


class Follower:
    def __init__(self, session: Session, definition: Definition | None, shard: int, only: str | None) -> None:
        """`only` is a kind or an address."""
        self._session = session
        self._definition = definition
        self._shard = shard
        self._only = only
        self._states: dict[str, bytes] = {}
        self._behaviors: dict[str, str] = {}
        self._size = 0

    def changes(self, block: StepBlock, after: int) -> list[Change]:
        """The block's wanted steps, but none of the shard's first `after`."""
        found = self._changes(block, after)
        if block.arrived or block.departed:  # A vertex may come back changed.
            self._forget()
        return found

    def _forget(self) -> None:
        self._states, self._behaviors, self._size = {}, {}, 0

    def _changes(self, block: StepBlock, after: int) -> list[Change]:
        vertices, only = values.decode(block.vertex), self._only
        wanted = [step for step, each in enumerate(vertices) if only in (None, each) or only == kind_of(each)]
        if not wanted:
            return []
        if self._size * self._session.graph.partitions > _REMEMBERED_BYTES:
            self._forget()
        steps, logged = feed.changes(block, lambda _: NO_COPY), split_lines(block.state)
        details = {change.step: change for change in block.read_changes()}
        first = {vertices[step]: step for step in reversed(wanted)}
        unseen = {each: steps[step].version for each, step in first.items() if steps[step].version > 1}
        lacking = [each for each in unseen if logged[first[each]] == NO_COPY and each not in self._states]
        self._states |= self._recall(block, {each: unseen[each] for each in lacking})

        found, skipped = [], after - (block.ledger.steps - len(steps))
        for step in wanted:
            address, state, detail = vertices[step], logged[step], details.get(step)
            before = self._states.get(address, _NOT_ALIVE)
            if state == REMOVED or steps[step].version == 1:
                self._behaviors[address] = kind_of(address)
            if detail and detail.behavior:
                self._behaviors[address] = detail.behavior
            if state == NO_COPY:
                state = patches.fold(before, [bytes(detail.patch)]) if detail and detail.patch else before
            elif state == REMOVED:
                state = _NOT_ALIVE
            self._size += len(state) + (-len(before) if address in self._states else _ENTRY_BYTES + len(address))
            self._states[address] = state
            if step >= skipped:
                found.append(_change(steps[step], self._typed(address, state, block, unseen)))
        return found

    def _typed(self, address: str, state: bytes, block: StepBlock, unseen: dict[str, int]) -> Any:
        """A vertex is taken to have its kind's behaviour, until its state does not fit that."""
        if self._definition is not None and state != _NOT_ALIVE:
            with suppress(msgspec.ValidationError):
                return self._definition.find(self._behaviors.get(address) or kind_of(address)).decode_state(state)
            if address not in self._behaviors:
                self._recall(block, {each: unseen[each] for each in unseen.keys() - self._behaviors.keys()})
                self._behaviors.setdefault(address, kind_of(address))
                return self._typed(address, state, block, unseen)
        return values.decode(state)

    def _recall(self, block: StepBlock, versions: dict[str, int]) -> dict[str, bytes]:
        """Learn the behaviours that vertices had before their first versions in the block, and return their states."""
        if not versions:
            return {}
        from chronograph.history.states import steps_before, telling  # DuckDB and Arrow are slow to import.
        from chronograph.history.timeline import COLUMNS, Timeline

        # Steps on other shards are sure to be in a snapshot only if the block is, which follows from them.
        begun = block.ledger.steps - block.count
        floor = [0] * self._shard + [block.ledger.steps if self._session.graph.scattered else begun]
        moment = self._session.archive.snapshot(floor)
        counts = tuple(begun if shard == self._shard else count for shard, count in enumerate(moment.steps))
        columns = ["step", "vertex", "version", "copied", "behavior", *COLUMNS]
        found = moment.cache.read(
            msgspec.structs.replace(moment.position, steps=counts),
            lambda extent: [telling(steps_before(steps, versions)) for steps in extent.steps_of(versions, columns)],
        )
        states = {}
        for steps in found:
            rows = zip(*(steps[name].to_pylist() for name in ("vertex", "behavior", *COLUMNS)), strict=True)
            for address, own in groupby(rows, itemgetter(0)):
                _, behaviors, *timeline = zip(*own, strict=True)
                states[address] = Timeline(*timeline).state(len(behaviors) - 1) or _NOT_ALIVE
                self._behaviors[address] = next(filter(None, reversed(behaviors)), kind_of(address))
        self._size += sum(map(len, states.values()))
        return states


def _change(step: feed.StepChange, state: Any) -> Change:
    return Change(
        step.vertex,
        step.version,
        datetime.fromisoformat(step.recorded_at),
        datetime.fromisoformat(step.time),
        step.sender,
        values.decode(bytes(step.command)),
        state,
        step.op,
        step.error,
        _edges(step.edges) if step.edges else [],
        values.decode(values.encode(step.tables)) if step.tables else [],
    )


def _edges(edges: Iterable[feed.EdgeChange]) -> list[EdgeChange]:
    return [
        EdgeChange(edge.op, edge.target, edge.label, values.decode(bytes(edge.props)) if edge.op == "link" else None)
        for edge in edges
    ]
