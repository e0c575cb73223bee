"""Builds a branch or a replay, and puts it in its log."""

import copy
import logging
import tempfile
import time
from collections.abc import Collection, Iterable, Iterator, Sequence
from contextlib import closing, contextmanager
from functools import partial
from itertools import chain, takewhile
from pathlib import Path
from typing import NamedTuple

import msgspec
from msgspec.structs import replace

from chronograph.bases.stores import stores_at
from chronograph.bases.writing import write_base
from chronograph.history.cut import Position, origins, require_kept
from chronograph.history.display import counted
from chronograph.history.lineage import LINEAGE, Lineage, Tally, descent
from chronograph.history.moment import Moment
from chronograph.history.progress import Bar
from chronograph.log import horizon, urls
from chronograph.log.epochs import write_markers
from chronograph.log.protocol import Log
from chronograph.log.stored import KINDS, MANUAL_EPOCHS, StoredGraph
from chronograph.model.definition import Definition
from chronograph.model.errors import LogDamaged
from chronograph.model.times import to_datetime
from chronograph.replaying import copying, delays, start, tape
from chronograph.replaying.answers import make_calls
from chronograph.replaying.editing import Edit
from chronograph.replaying.letters import Letters
from chronograph.replaying.player import Player
from chronograph.replaying.reel import Reel
from chronograph.replaying.reruns import Reruns
from chronograph.replaying.rig import Rig
from chronograph.replaying.steps import Delivery, Step
from chronograph.replaying.tape import Track
from chronograph.runtime.tenure import MakeSideEffects
from chronograph.runtime.watchdog import Watchdog
from chronograph.wire.control import Settings
from chronograph.wire.letters import DeadLetter
from chronograph.wire.messages import options_of, sender_of
from chronograph.wire.stamps import start_of
from chronograph.wire.steps import Ledger

_LOADS = "load/"
_logger = logging.getLogger("chronograph")


class Plan(NamedTuple):
    """What a branch and a replay both need to know."""

    name: str
    log: Log
    """Where the new graph is to live."""
    code: Definition | None
    side_effects: MakeSideEffects | None
    """What makes its calls. None if its effects are off."""
    now: Moment
    """The original's latest snapshot."""
    letters: Sequence[DeadLetter]
    """The original's, the closed ones too."""

    @property
    def effects(self) -> bool:
        return self.side_effects is not None


def branch(plan: Plan, at: Position) -> None:
    with _building(plan, at) as new:
        new.finish(new.in_flight(), None)


def replay(plan: Plan, since: Position | None, changed: Collection[str] | None, edit: Edit | None) -> None:
    """`changed` has the kinds and behaviours whose code is new. None stands for all."""
    now = plan.now
    with _building(plan, since or _beginning(now), new_code=changed is None or bool(changed)) as new:
        rig, steps = new.rig, new.position.steps
        unhandled = tape.unhandled(now.cache.graph, now.cache.marks(now.position))
        late = delays.late_messages(now, steps)  # First, since `stretches` makes sure that no step was pruned.
        reel = Reel(tape.stretches(now.cache, new.tracks, new.position, now.position), unhandled, late)
        calls = partial(make_calls, plan.side_effects, new.code, new.graph.uuid) if plan.side_effects else None
        reruns = Reruns(rig, reel, new.letters, calls, plan.log.timeout)
        player = Player(rig, reel, new.letters, reruns, changed, edit)
        done = 0
        with (
            closing(Bar(f"Replaying {now.cache.graph.name}", sum(now.steps) - sum(steps))) as bar,
            closing(Watchdog(new.code)) as watchdog,
            watchdog.watching(rig.stepper),
        ):
            for stretch in reel:
                stretch.settings = stretch.settings and new.own(stretch.settings)
                player.play(stretch)
                bar.show(done := done + len(stretch.steps))
            reruns.advance(now.position.at * 1000)
        new.ingress = _ingress(track.ledger for track in new.tracks)
        new.finish(player.leftovers(), replace(reruns.tally, until=now.steps))
    if reruns.tally.unanswered and not plan.effects:
        _logger.warning(
            "%s of the replay %r had no recorded result, and ended with none; effects=True makes such calls",
            counted(reruns.tally.unanswered, "call"),
            plan.name,
        )


@contextmanager
def _building(plan: Plan, position: Position, new_code: bool = False) -> Iterator["_NewGraph"]:
    original = plan.now.cache.graph
    with (
        tempfile.TemporaryDirectory(prefix="chronograph-") as folder,
        closing(urls.open_log(str(Path(folder, "scratch")), plan.name)) as log,
    ):
        try:
            yield _NewGraph(plan, position, StoredGraph(log, plan.name, original.first_partitions), new_code)
        except LogDamaged:
            require_kept(original.name, horizon.current(original), position)  # It may only have been pruned meanwhile.
            raise


class _NewGraph:
    def __init__(self, plan: Plan, position: Position, graph: StoredGraph, new_code: bool) -> None:
        self._plan, self.graph, self._new_code = plan, graph, new_code
        self._cache, self._original = plan.now.cache, plan.now.cache.graph
        self.code = code = copy.copy(plan.code or Definition(plan.name))
        code.change_feed = False  # The feed is for steps as they happen.
        self._whole = start.is_whole(self._cache, position)
        self.position = position if self._whole else start.as_written(self._cache, position)
        stores = list(stores_at(self._original, code, self.position))
        self.tracks = [Track(store.shard, store.ledger, store.settings, store.loads) for store in stores]
        later = range(len(stores), len(plan.now.steps))
        self.tracks += [Track(shard, Ledger([], []), stores[0].settings, {}) for shard in later]
        self.ingress = _ingress(store.ledger for store in stores)
        stores = start.renew(stores, graph.partitions, self._settings(), position.at)
        if any(store.cells for store in stores):
            write_base(graph, stores)
        self.rig = Rig(graph, code, stores, has_code=plan.code is not None)
        place = self._original.topics.dead_letters, 0
        self.letters = Letters(plan.letters, self._original.log.bounds([place])[place].end, code, graph)

    def own(self, settings: Settings) -> Settings:
        """The original's settings, for a graph that has had no operation."""
        versions = settings.versions
        if self._new_code:
            versions = {kind: each for kind, each in versions.items() if each in self.code.versions.get(kind, ())}
        params = {name: (0, value) for name, (_, value) in settings.params.items()}
        return Settings(self.graph.partitions, params=params, versions=versions, effects=self._plan.effects)

    def _settings(self) -> Settings:
        return self.own(start.agreed([track.settings for track in self.tracks]))

    def in_flight(self) -> Iterator[Delivery]:
        """At the snapshot. Those of a past moment are among the steps after it, unless they are in flight still."""
        position = self.position
        steps: Iterable[Step] = tape.unhandled(self._original, self._cache.marks(position))
        if not self._whole:
            now, commands = self._plan.now, [track.ledger.commands for track in self.tracks]
            for name, offset in delays.ingress_taken(now, position.steps).items():
                self.ingress[name] = max(offset, self.ingress.get(name, 0))
            last = dict(delays.late_messages(now, position.steps)).get(0, 0)
            last = max(last, delays.last_record(now, position.steps, commands, self.ingress))
            tracks = [Track(track.shard, track.ledger, track.settings, {}) for track in self.tracks]
            later = tape.stretches(self._cache, tracks, position, now.position)
            near = takewhile(lambda stretch: stretch.clock // 1000 <= last, later)
            unhandled = tape.unhandled(self._original, self._cache.marks(now.position))
            steps = chain((step for stretch in near for step in stretch.steps), unhandled)
            steps = filter(partial(self._was_on_its_way, commands), steps)
        for step in steps:
            if options_of(row := self.letters.row(step)).op != "get":
                yield Delivery(row, step.source, step.stamp)

    def _was_on_its_way(self, commands: Sequence[int], step: Step) -> bool:
        origin, cause = step.row[3:5]
        if sender := sender_of(step.row):
            return step.was_sent and cause <= self.rig.version_of(sender)
        return cause < (commands[step.source] if origin is None else self.ingress.get(origin, 0))

    def finish(self, in_flight: Iterable[Delivery], tally: Tally | None) -> None:
        plan, graph, rig = self._plan, self.graph, self.rig
        rig.configure(self._settings())
        stamps = rig.post(in_flight)
        # An offset means nothing in another file, or once its topic is left behind on Kafka.
        same_topics = plan.log.address == self._original.log.address != urls.MEMORY or not (
            plan.log.embedded or self._original.log.embedded
        )
        closed = start.go_live(rig, self.tracks, stamps, self.ingress if same_topics else {})
        if rig.shards[0].ledger.frontier < start_of(closed + 1):
            write_markers(graph, closed)  # Each shard then reports, so that the work of closed epochs goes on.
        self._write_entries(tally)
        graph.log.flush()
        copying.copy(graph, plan.log, closed)

    def _write_entries(self, tally: Tally | None) -> None:
        plan, graph, original = self._plan, self.graph, self._original
        for key, value in original.entries().items():
            if key in (KINDS, MANUAL_EPOCHS):
                graph.put(key, value)
            elif key.startswith(_LOADS):
                load = f"{key.removeprefix(_LOADS)}/{value['run']}"
                if taken := sum(track.loads.get(load, 0) for track in self.tracks):
                    finished = value["finished"] and taken >= value["rows"] - value["skipped"]
                    graph.put(key, value | {"finished": finished})
        if plan.code is not None:
            graph.publish(plan.code)
        at = to_datetime(self.position.at) if self.position.at else None
        made = to_datetime(time.time_ns() // 1000)
        lineage = Lineage(original.name, at, self.position.steps, descent(original), made, plan.effects, tally)
        graph.put(LINEAGE, msgspec.to_builtins(lineage))


def _beginning(now: Moment) -> Position:
    """Where the original's history starts."""
    graph = now.cache.graph
    marks = origins(graph, horizon.current(graph))
    steps, offsets, blocks = zip(*((mark.steps, mark.offset, mark.blocks) for mark in marks), strict=True)
    return Position(steps, offsets, blocks, max(mark.clock for mark in marks) // 1000)


def _ingress(ledgers: Iterable[Ledger]) -> dict[str, int]:
    return {name: offset for ledger in ledgers for name, offset in ledger.ingress.items()}
