"""A worker's part in warm hand-overs: it prepares for the others' plans, and waits for them to prepare for its own.

All of it is advice. The group alone decides who owns a shard, and a worker that hears nothing goes ahead in the end.
"""

import logging
import time
from collections.abc import Callable

from chronograph.log.patience import within
from chronograph.log.stored import StoredGraph
from chronograph.model.errors import ChronographError
from chronograph.runtime.plans import Board, Plan, Ready, share

_LOOK_SECONDS = 0.5
"""How often a worker that waits looks at the group, and repeats its plan."""
_PLAN_SECONDS = 10.0
"""How long a plan holds once its worker is silent. It outlasts that worker's last calls, and the rebalance."""
_CALL_SECONDS = 3.0
_TRIES = 2
"""After an outage, the first question goes to a broker that is no longer the one to ask."""
_RETRY_SECONDS = 5.0
_logger = logging.getLogger("chronograph")


class Peers:
    def __init__(self, graph: StoredGraph, expect: Callable[[frozenset[int]], bool]) -> None:
        """`expect` is told the shards that may come here, and returns whether they are all in memory."""
        self._graph = graph
        self._me = graph.log.worker
        self._expect = expect
        self._board = Board(graph)
        self._plans: dict[str, tuple[Plan, float]] = {}
        """Each worker's latest, this one's too, and until when it holds."""
        self._unanswered: set[frozenset[str]] = set()
        self._ready: set[Ready] = set()
        self._leaving = False
        self._retry_at = 0.0

    def tend(self) -> None:
        """Call it between turns."""
        now = time.monotonic()
        if self._plans:
            self._plans = {by: (plan, until) for by, (plan, until) in self._plans.items() if until > now}
        if now < self._retry_at:
            self._prepare()
            return
        try:
            with within(_CALL_SECONDS):
                self._listen()
                ready = self._prepare()
                while ready and self._unanswered:
                    self._board.write(Ready(self._me, self._unanswered.pop()))
        except ChronographError as error:  # The runner meets the cause too, and reports it.
            _logger.debug("Not hearing the other workers: %s", error)
            self._retry_at = time.monotonic() + _RETRY_SECONDS
            self._board.close()

    def _listen(self) -> None:
        for note in self._board.read():
            if isinstance(note, Plan):
                self._plans[note.by] = note, time.monotonic() + _PLAN_SECONDS
                self._unanswered.add(note.workers)
            elif self._me in self._plans:
                self._ready.add(note)

    def _prepare(self) -> bool:
        """Returns whether this worker is ready for every plan."""
        groups = set() if self._leaving else {plan.workers for plan, _ in self._plans.values()}
        shares = (share(self._me, workers, self._graph.partitions) for workers in groups)
        self._unanswered &= {workers for workers in groups if self._me in workers}
        return self._expect(frozenset().union(*shares))

    def announce(self, leaving: bool, work: Callable[[], None], go_on: Callable[[], bool]) -> None:
        """Do `work` again and again until the workers of the group to come are ready, or `go_on` says no more."""
        self._leaving, self._ready = leaving, set()
        awaited: set[Ready] = set()
        look_at, failures = 0.0, 0
        while go_on():
            if time.monotonic() >= look_at:
                try:
                    with within(_CALL_SECONDS):
                        self._listen()  # From before the plan is written, so as to miss no answer.
                        before, awaited = awaited, self._propose()
                except ChronographError as error:
                    if (failures := failures + 1) < _TRIES:
                        work()
                        continue
                    _logger.warning("Not waiting for the other workers: %s", error)
                    return
                if awaited and not before:
                    _logger.info("%s once the shards' next owners have them", "Leaving" if leaving else "Joining")
                look_at = time.monotonic() + _LOOK_SECONDS
            if awaited <= self._ready:
                return
            work()
        if late := sorted(ready.by for ready in awaited - self._ready):
            _logger.warning("No longer waiting for %s to preload", ", ".join(late))

    def _propose(self) -> set[Ready]:
        """Write the plan as things stand, and return the answers that it needs."""
        members = self._graph.log.members() - {self._me}
        plans = [plan for plan, _ in self._plans.values()]
        staying = members - {plan.by for plan in plans if plan.leaving}
        if not members:
            return set()
        # One that leaves counts only on members. Of several that join, each plans for all.
        coming = set() if self._leaving else {self._me} | {plan.by for plan in plans if not plan.leaving}
        workers = staying | coming
        self._board.write(Plan(self._me, workers))
        return {Ready(worker, workers) for worker in workers & (members | {self._me})}

    def close(self) -> None:
        self._board.close()
