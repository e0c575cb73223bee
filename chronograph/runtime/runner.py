"""The one loop, on either log.

    no member ──join──> unassigned ──assignment──> fencing ──> restoring ──> running
        ^                    ^                        │            │           │
        │                    └──────── revoked: keep the memory ───┴───────────┤
        └───────────────────────────── any failed transaction: drop it ────────┘

Each `turn` is short, so the group is polled throughout, and a stop is noticed at once.
"""

import logging
import time
from collections import deque
from collections.abc import Iterator

from chronograph.engine.failures import Overrun
from chronograph.engine.migrating import require_known
from chronograph.log.protocol import Member
from chronograph.log.safety import require_safe
from chronograph.log.stored import StoredGraph
from chronograph.model.definition import Definition
from chronograph.model.errors import Denied, Fenced, LogDamaged, LogError, Timeout
from chronograph.runtime.observing import Glance, Phase
from chronograph.runtime.preload import Preload
from chronograph.runtime.replica import Replica
from chronograph.runtime.restore import restore
from chronograph.runtime.tenure import Host, Tenure

SHAPES = "shapes"
"""The entry of `meta` with the latest migration of each kind that any code has brought."""
_KEEP_SECONDS = 60.0
"""How long a worker without shards keeps the memory of its last ones."""
_logger = logging.getLogger("chronograph")


class Runner:
    def __init__(
        self, graph: StoredGraph, definition: Definition, host: Host, memory: dict[int, Replica] | None = None
    ) -> None:
        """`memory` is what an earlier runner's `stop` returned. Only the log since then is read."""
        self.phase: Phase = "joining"
        self._graph = graph
        self._definition = definition
        self._host = host
        self._member: Member | None = None
        self._replicas = memory or {}
        self._preload = Preload(graph, definition, host.clock.ticks)
        self._starting: Iterator[None] | None = None
        self._tenure: Tenure | None = None
        self._assigned_at = host.clock.ticks() if memory else 0.0
        self._outlived: frozenset[int] = frozenset()
        self._suspicions: deque[str] = deque(maxlen=1024)

    @property
    def running(self) -> bool:
        return self._tenure is not None

    def glance(self) -> Glance:
        return tenure.glance() if (tenure := self._tenure) else Glance({}, {}, 0)

    def wind_down(self) -> bool:
        """Take in nothing new. Returns whether calls are under way, which further turns would see to their end."""
        return self._tenure is not None and self._tenure.wind_down()

    def busy(self) -> bool:
        """Whether steps, calls or a commit are outstanding. Records that are not read yet do not count."""
        return self._tenure is not None and self._tenure.busy()

    def next_timer(self) -> int | None:
        """When the first timer of these shards is due."""
        dues = (replica.store.timers.next_due() for replica in self._replicas.values())
        return min((due for due in dues if due is not None), default=None)

    def expect(self, shards: frozenset[int]) -> bool:
        """Name the shards that may be assigned next, for turns to preload. Returns whether they are all in memory."""
        self._preload.expect(shards)
        return self._starting is None and not self._preload.lacks(self._replicas)

    def preload(self) -> bool:
        """Do a bit of that, which needs no place in the group. Returns whether more is to be done at once."""
        return self._preload.advance(self._replicas)

    def require_fit(self) -> dict[str, int]:
        """Raises if the graph must not run here. Returns the migrations that it has had."""
        require_safe(self._graph, self._definition.change_feed)
        shapes: dict[str, int] = self._graph.entries().get(SHAPES, {})
        require_known(self._definition, shapes)
        return shapes

    def join(self) -> Member:
        """`turn` calls it when needed."""
        shapes = self.require_fit()  # Before older code disturbs the group, or publishes its schemas.
        self._member = self._graph.log.join(self._graph.uuid, self._before_revoke)
        if self._host.has_code:
            self._graph.publish(self._definition)
        if shapes | self._definition.shapes != shapes:
            self._graph.put(SHAPES, shapes | self._definition.shapes)
        return self._member

    def turn(self) -> None:
        """Do the next bit of work. What it raises has no cure, and the runner must be abandoned."""
        try:
            shards = (self._member or self.join()).poll()
            if shards is not None:
                self._reassign(shards)
            if self._tenure is not None and self._tenure.outdated:
                self._renew(self._tenure)
            elif self._tenure is not None:
                self._tenure.turn()
            elif self._starting is not None:
                next(self._starting, None)
            elif self._host.clock.ticks() > self._assigned_at + _KEEP_SECONDS:
                self._replicas.clear()
            if self._starting is None and self.preload():
                self._graph.log.wake()  # Else the next turn would wait for records.
        except (Fenced, Timeout, Overrun) as error:  # An interrupt that missed its step may have hit the engine.
            _logger.warning("Joining again, and restoring from the log: %s", error)
            self._host.observer.rejoining()
            self.abandon()
        except LogDamaged as error:
            # To a worker that was ousted and does not know yet, its successor's records look like a gap. Real damage
            # is still there after a fresh start.
            if str(error) in self._suspicions:
                raise
            self._suspicions.append(str(error))
            _logger.warning("Joining again, to see whether this is so: %s", error)
            self._host.observer.rejoining()
            self.abandon()

    def _renew(self, tenure: Tenure) -> None:
        """The same shards go on in a graph that has grown, or with other vertices."""
        assert self._member is not None
        tenure.end()
        tenure.close()
        self._tenure = Tenure(self._graph, self._definition, self._host, self._member, self._replicas)

    def _before_revoke(self) -> None:
        if self._tenure is not None:
            self._tenure.let_commit_end()

    def _reassign(self, shards: frozenset[int]) -> None:
        if self._tenure is not None:
            self._tenure.end()
        self._drop_tenure()
        self._assigned_at = self._host.clock.ticks()
        self.phase = "restoring" if shards else "standby"
        if shards:
            self._replicas = self._preload.exchange(self._replicas, shards)
            self._starting = self._start(shards)

    def _start(self, shards: frozenset[int]) -> Iterator[None]:
        member, start = self._member, time.monotonic()
        assert member is not None
        # Added partitions, or a graph made anew, show first as a new assignment.
        require_safe(self._graph, self._definition.change_feed)
        if self._graph.growing > self._graph.partitions:
            self._end_growth(member)
        while not member.fence():
            yield
        yield from restore(self._graph, self._definition, sorted(shards), self._replicas)
        self._tenure = Tenure(self._graph, self._definition, self._host, member, self._replicas, self._outlived)
        self._host.observer.restored(time.monotonic() - start)
        self._starting, self.phase, self._outlived = None, "running", frozenset()
        _logger.info("Running shards %s of %r", ", ".join(map(str, sorted(shards))), self._graph.name)

    def _end_growth(self, member: Member) -> None:
        """Its worker died, is just about to finish, or may not add partitions."""
        try:
            self._graph.grow(self._graph.growing)
        except Denied as error:
            _logger.warning("Going on with %d partitions: %s", self._graph.partitions, error)
        member.refresh()

    def _drop_tenure(self) -> None:
        tenure, self._tenure, self._starting = self._tenure, None, None
        if tenure is not None:
            tenure.close()

    def abandon(self) -> None:
        """Leave the group and forget everything, since memory may be ahead of the log."""
        if self._tenure is not None:
            self._outlived = frozenset(self._replicas)
        member, self._member, self._replicas = self._member, None, {}
        self._preload.expect(frozenset())
        self.phase = "joining"
        try:
            self._drop_tenure()
        finally:
            if member is not None:
                member.close()

    def stop(self, finish_checkpoints: bool = False) -> dict[int, Replica]:
        """Returns its shards as they are committed, or none if that is in doubt."""
        try:
            if self._tenure is not None:
                while finish_checkpoints and self._tenure.checkpoint():
                    pass
                self._tenure.end()
            return self._replicas
        except LogError as error:
            _logger.warning("Stopping, and the next owner will restore from the log: %s", error)
            return {}
        finally:
            self.abandon()
