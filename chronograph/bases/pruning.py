"""Pruning: write a base, make it count, and delete what lies below it.

Until the horizon is in `meta` nothing has changed. From then on nobody needs the records below it, and anyone may
finish deleting them. So a pruner can be killed at any point.
"""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from datetime import datetime
from itertools import zip_longest

from msgspec.structs import replace

from chronograph.bases.cutting import Observer, Point, cut_within
from chronograph.bases.forgetting import Forgetting
from chronograph.bases.freeing import free
from chronograph.bases.stores import Recall, showing
from chronograph.bases.writing import draft
from chronograph.history import saved
from chronograph.history.cut import Position
from chronograph.history.display import counted, listed
from chronograph.history.tail import Tail, both_ends
from chronograph.log import horizon
from chronograph.log.horizon import Horizon
from chronograph.log.precedence import lacks
from chronograph.log.stored import StoredGraph
from chronograph.model.definition import Definition
from chronograph.model.errors import BeforeHorizon, InvalidValue
from chronograph.model.times import to_datetime
from chronograph.wire.steps import StepBlock


@dataclass(frozen=True)
class Pruning:
    """What went or, after a dry run, what would go."""

    horizon: datetime | None
    """Where history then starts: when the last step that goes was recorded. None if it is all there."""
    steps: int = 0
    size: int = 0
    """The bytes of those steps, before compression."""
    commands: int = 0
    messages: int = 0
    """Offsets of these two topics. A record of `messages` holds many."""
    snapshots: tuple[str, ...] = ()
    """The periodic snapshots that go too."""
    graph: str = field(default="", repr=False)
    """Its uuid."""
    position: Position = field(default=Position((), (), (), 0), repr=False)


def position_at(graph: StoredGraph, micros: int) -> Position:
    """The steps that were recorded by then, found with no copy of the history. Before the horizon, none."""
    try:
        return horizon.steadily(graph, lambda _: Tail(graph, *both_ends(graph)).position(micros))
    except BeforeHorizon:
        return Position((), (), (), micros)


class Pruner:
    def __init__(self, graph: StoredGraph, periodic: bool, check: Callable[[], None] | None = None) -> None:
        """With `periodic`, such snapshots go too. `check` stands in for the progress bar, and may raise."""
        self._graph, self._periodic, self._check = graph, periodic, check

    def prune(self, before: Position, dry_run: bool = False) -> Pruning:
        """It starts again if another pruner, or the saver of an older snapshot, gets to `meta` first."""
        while True:
            if done := horizon.steadily(self._graph, lambda start: self._attempt(start, before, dry_run)):
                return done

    def lacking(self, steps: Sequence[int], periodic: bool = False) -> dict[str, Position]:
        """The saved snapshots that lack some of these steps, the oldest first: those that stay, or those that go."""
        return {
            name: position
            for name, (position, is_periodic) in saved.positions(self._graph).items()
            if (self._periodic and is_periodic) == periodic and lacks(position.steps, steps)
        }

    def _attempt(self, start: Horizon | None, before: Position, dry_run: bool) -> Pruning | None:
        graph = self._graph
        lacking = self.lacking(before.steps)
        self._refuse([name for name, position in lacking.items() if not lacks(before.steps, position.steps)])
        before = within(before, *lacking.values())  # Cuts can cross, each being ahead on some shard.
        with self._progress("Reading the history of", start, before.steps) as observe:
            points = cut_within(graph, start, before, observe)
        plan = self._plan(start, points)
        if dry_run:
            return plan
        if plan.steps and not horizon.publish(graph, self._write(start, plan.position)):
            return None
        free(graph)
        return plan

    def _refuse(self, older: Sequence[str]) -> None:
        if older:
            graph = self._graph
            periodic = any(saved.positions(graph).get(name, (None, False))[1] for name in older)
            raise InvalidValue(
                f"pruning {graph.name!r} there would lose {counted(len(older), 'saved snapshot')}: {listed(older)}; "
                f"prune before {older[0]!r}, or delete each with `chronograph snapshot {graph.name} NAME --delete`"
                + ", or let the periodic ones go with periodic=True (--periodic)"
                * periodic
            )

    def _plan(self, start: Horizon | None, points: Sequence[Point]) -> Pruning:
        graph, marks = self._graph, [point.mark for point in points]
        steps = tuple(mark.steps for mark in marks)
        if not (count := sum(steps) - sum(start.steps if start else ())):
            return Pruning(to_datetime(start.at) if start else None, graph=graph.uuid)

        def offsets(topic: str, ends: Sequence[int]) -> int:
            bounds = graph.log.bounds((topic, shard) for shard in range(len(ends)))
            return sum(max(0, end - bounds[topic, shard].start) for shard, end in enumerate(ends))

        at = max(mark.clock for mark in marks) // 1000
        return Pruning(
            horizon=to_datetime(at),
            steps=count,
            size=sum(point.size for point in points),
            commands=offsets(graph.topics.commands, [point.commands for point in points]),
            messages=offsets(graph.topics.messages, [mark.messages for mark in marks]),
            snapshots=tuple(self.lacking(steps, periodic=True)),
            graph=graph.uuid,
            position=Position(steps, tuple(mark.offset for mark in marks), tuple(mark.blocks for mark in marks), at),
        )

    def _write(self, start: Horizon | None, cut: Position) -> Horizon:
        graph = self._graph
        forgetting = Forgetting(start.forgotten if start else None, graph.scattered)
        with self._progress("Writing the base of", start, cut.steps) as show:

            def observe(shard: int, block: StepBlock) -> None:
                show(shard, block)
                forgetting.note(shard, block)

            stores = Recall(graph, Definition(graph.name), start, cut, observe).whole_stores()
            written = draft(graph, stores, start.number + 1 if start else 1, cut.offsets)
        return replace(written, forgotten=forgetting.forgotten(), takes_periodic=self._periodic)

    @contextmanager
    def _progress(self, label: str, start: Horizon | None, steps: Sequence[int]) -> Iterator[Observer]:
        if (check := self._check) is not None:
            yield lambda shard, block: check()
        else:
            with showing(f"{label} {self._graph.name}", start, steps) as observe:
                yield observe


def within(position: Position, *others: Position) -> Position:
    """Only the steps that the others have too."""
    columns = zip_longest(position.steps, *(other.steps for other in others), fillvalue=0)
    return replace(position, steps=tuple(map(min, columns)))
