"""Notes the event times of the steps that are pruned. `history/forgotten.py` decides by them what it can answer."""

from collections import defaultdict

import msgspec

from chronograph.log.horizon import Forgotten
from chronograph.model.times import MICROS_MIN
from chronograph.wire.columns import split_lines
from chronograph.wire.steps import REMOVED, StepBlock

_NEVER = MICROS_MIN - 1
_NO_PROPS = b"{}"


class Forgetting:
    """Order made no difference if no vertex was removed, no unlink was out of order among its vertex's links, and
    no edge that may have properties was linked out of order."""

    def __init__(self, earlier: Forgotten | None, scattered: bool) -> None:
        earlier = earlier or Forgotten(stepped=MICROS_MIN, orderly=True)
        self._scattered = scattered
        self._stepped, self._orderly, self._described = earlier.stepped, earlier.orderly, earlier.described
        self._linked, self._undone = (_NEVER if time is None else time for time in (earlier.linked, earlier.undone))
        self._late = False
        self._shard = -1
        self._any_linked, undone_before = self._linked, self._undone
        """Holds for every vertex, since these links were not told apart."""
        self._vertex_linked: defaultdict[str, int] = defaultdict(lambda: _NEVER)
        self._vertex_undone: defaultdict[str, int] = defaultdict(lambda: undone_before)

    def note(self, shard: int, block: StepBlock) -> None:
        """Each shard's blocks MUST come together, and in order."""
        if shard != self._shard:
            self._shard = shard
            self._vertex_linked.clear()
            self._vertex_undone.clear()
        for data in block.links:
            self._note_packed(data)
        if not (times := msgspec.json.decode(block.time)):
            return
        self._stepped = max(self._stepped, *times)
        for time, state in zip(times, split_lines(block.state), strict=True) if REMOVED in block.state else ():
            if state == REMOVED:
                self._linked, self._undone, self._orderly = max(self._linked, time), max(self._undone, time), False
        if steps := msgspec.json.decode(block.edge_step):
            vertices, first = msgspec.json.decode(block.vertex), block.count - len(times)
            self._described |= any(props != _NO_PROPS for props in split_lines(block.edge_props))
            facts = map(msgspec.json.decode, (block.edge_count, block.edge_time))
            for step, count, latest in zip(steps, *facts, strict=True):
                self._note_edge(vertices[step - first], times[step - first], count, latest)

    def _note_edge(self, vertex: str, time: int, count: int, latest: int) -> None:
        if count:
            self._late |= latest > time
            self._orderly &= time >= self._vertex_undone[vertex]
        else:
            # Shards are read one after another, so a vertex that has moved may be met out of its order.
            self._orderly &= time >= max(self._any_linked, self._vertex_linked[vertex]) and not self._scattered
            self._undone, self._vertex_undone[vertex] = max(self._undone, time), time
        self._linked = max(self._linked, time)
        self._vertex_linked[vertex] = max(self._vertex_linked[vertex], time)

    def _note_packed(self, data: bytes) -> None:
        from chronograph.wire.links import read_links  # Arrow is slow to import.

        links = read_links(data)
        times = links.bulk.numbers(links.bulk.time)
        latest = int(times.max())
        self._orderly &= int(times.min()) >= self._undone
        self._late |= bool(links.bulk.numbers(links.lead).any())
        self._described |= any(props != _NO_PROPS for props in links.props())
        self._stepped, self._linked = max(self._stepped, latest), max(self._linked, latest)
        self._any_linked = max(self._any_linked, latest)

    def forgotten(self) -> Forgotten:
        linked, undone = (None if time == _NEVER else time for time in (self._linked, self._undone))
        orderly = self._orderly and not (self._late and self._described)
        return Forgotten(self._stepped, linked, undone, self._described, orderly)
