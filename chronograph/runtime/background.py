"""Runs the loop on a thread of its own."""

import threading
import time
from collections import deque
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Any, TypeVar

from chronograph.engine.batch import Batch
from chronograph.engine.clock import Clock
from chronograph.engine.stepper import Stepper
from chronograph.log.stored import StoredGraph
from chronograph.model.definition import Definition
from chronograph.runtime.chore import Chore
from chronograph.runtime.observing import Glance, Observer, Phase
from chronograph.runtime.peers import Peers
from chronograph.runtime.replica import Replica
from chronograph.runtime.runner import Runner
from chronograph.runtime.tenure import Host, MakeSideEffects, real_side_effects
from chronograph.runtime.watchdog import Watchdog

Job = Callable[[], Batch]
T = TypeVar("T")

_REAL_CLOCK = Clock(time.time_ns, time.monotonic)
_IDLE_SECONDS = 0.02


class Background:
    def __init__(
        self,
        graph: StoredGraph,
        definition: Definition,
        *,
        has_code: bool = True,
        hand_over: Callable[[Job], Batch] = lambda job: job(),
        on_failure: Callable[[BaseException], None] = lambda error: None,
        clock: Clock = _REAL_CLOCK,
        side_effects: MakeSideEffects = real_side_effects,
        chores: bool = True,
        observer: Observer | None = None,
        notice: float = 0.0,
        memory: dict[int, Replica] | None = None,
    ) -> None:
        """Join the graph's runners, or raise. `hand_over` takes each batch to the thread that runs behaviours.

        With `notice`, it joins later: once it and the other workers have preloaded, or after so many seconds.
        """
        self.failure: BaseException | None = None
        """What ended the loop, if anything has."""
        self.memory: dict[int, Replica] = {}
        """Once it has stopped in good order, its shards, for another to go on from."""
        self._hand_over = hand_over
        self._on_failure = on_failure
        self._embedded = graph.log.embedded
        self._wake = graph.log.wake
        self._errands: deque[tuple[Callable[[Runner], Any], Future[Any]]] = deque()
        self._watchdog = Watchdog(definition)
        self._committer = ThreadPoolExecutor(1, "chronograph-commit")
        self._stopping = threading.Event()
        self._notice_ends = self._grace = 0.0
        leading = threading.Event()
        host = Host(clock, self._execute, self._committer, has_code, leading, side_effects, observer or Observer())
        self._runner = Runner(graph, definition, host, memory)
        self._peers = None if self._embedded else Peers(graph, self._runner.expect)
        self._join_by = time.monotonic() + notice
        try:
            if notice:
                self._runner.require_fit()
            else:
                self._runner.join()
        except BaseException:
            self._runner.abandon()
            raise
        recurring = definition.chores(graph) if chores else {}
        self._chores = [Chore(what, work, leading) for what, work in recurring.items()]
        self._chore_timeout = graph.log.timeout
        self._thread = threading.Thread(target=self._run, name="chronograph-runner", daemon=True)
        self._thread.start()

    def _execute(self, stepper: Stepper, run: Job) -> Batch:
        def job() -> Batch:
            with self._watchdog.watching(stepper):
                return run()

        return self._hand_over(job)

    @property
    def phase(self) -> Phase:
        return "stopping" if self._stopping.is_set() else self._runner.phase

    def glance(self) -> Glance:
        return self._runner.glance()

    def between_turns(self, errand: Callable[[Runner], T]) -> Future[T]:
        """Have the runner's thread call a function, once the turn under way has ended. A stopped one never does."""
        result: Future[T] = Future()
        self._errands.append((errand, result))
        self._wake()
        return result

    def _turn(self) -> None:
        self._runner.turn()
        if self._peers:
            self._peers.tend()
        for _ in range(len(self._errands)):
            errand, result = self._errands.popleft()
            try:
                result.set_result(errand(self._runner))
            except Exception as error:
                result.set_exception(error)

    def _arrive(self, peers: Peers) -> None:
        def prepare() -> None:
            peers.tend()
            if not self._runner.preload():
                self._stopping.wait(_IDLE_SECONDS)

        peers.announce(False, prepare, lambda: time.monotonic() < self._join_by and not self._stopping.is_set())

    def _depart(self, peers: Peers) -> None:
        peers.announce(
            True, self._turn, lambda: time.monotonic() < self._notice_ends and self._runner.phase != "joining"
        )

    def _run(self) -> None:
        try:
            if self._peers:
                self._arrive(self._peers)
            while not self._stopping.is_set():
                self._turn()
            if self._peers:
                self._depart(self._peers)
            self.hurry()
            grace_ends = time.monotonic() + self._grace
            while time.monotonic() < grace_ends and self._runner.wind_down():
                self._turn()
            # A worker leaves quickly, so that others take over. Embedded, nobody waits, and the next start gains.
            self.memory = self._runner.stop(finish_checkpoints=self._embedded)
        except BaseException as error:
            try:
                self._runner.abandon()
            finally:
                self.failure = error
                self._on_failure(error)
        finally:
            if self._peers:
                self._peers.close()
            self._watchdog.close()
            self._committer.shutdown(wait=False)
            for chore in self._chores:
                chore.stop(self._chore_timeout)

    def stop(self, timeout: float, grace: float = 0.0, notice: float = 0.0) -> None:
        """Commit the batch under way and leave.

        Before that, run on for up to `notice` seconds while the other workers preload. Then calls that have started
        get `grace` seconds to end.
        """
        self._notice_ends, self._grace = time.monotonic() + notice, grace
        self._stopping.set()
        self._wake()
        while self._thread.is_alive() and time.monotonic() < self._notice_ends:
            self._thread.join(_IDLE_SECONDS)
        self._thread.join(grace + timeout)

    def hurry(self) -> None:
        """Have a `stop` wait no longer for the other workers."""
        self._notice_ends = 0.0
