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
from chronograph.runtime.runner import Runner
from chronograph.runtime.tenure import Host, MakeSideEffects, real_side_effects
from chronograph.runtime.watchdog import Watchdog

Job = Callable[[], Batch]
T = TypeVar("T")

_REAL_CLOCK = Clock(time.time_ns, time.monotonic)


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
    ) -> None:
        """Join the graph's runners, or raise. `hand_over` takes each batch to the thread that runs behaviours."""
        self.failure: BaseException | None = None
        """What ended the loop, if anything has."""
        self._hand_over = hand_over
        self._on_failure = on_failure
        self._embedded = graph.log.embedded
        self._wake = graph.log.wake
        self._errands: deque[tuple[Callable[[Runner], Any], Future[Any]]] = deque()
        self._watchdog = Watchdog(definition)
        self._committer = ThreadPoolExecutor(1, "chronograph-commit")
        self._stopping = threading.Event()
        self._grace_ends = 0.0
        leading = threading.Event()
        host = Host(clock, self._execute, self._committer, has_code, leading, side_effects, observer or Observer())
        self._runner = Runner(graph, definition, host)
        try:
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
        for _ in range(len(self._errands)):
            errand, result = self._errands.popleft()
            try:
                result.set_result(errand(self._runner))
            except Exception as error:
                result.set_exception(error)

    def _run(self) -> None:
        try:
            while not self._stopping.is_set():
                self._turn()
            while time.monotonic() < self._grace_ends and self._runner.wind_down():
                self._turn()
            # A worker leaves quickly, so that others take over. Embedded, nobody waits, and the next start gains.
            self._runner.stop(finish_checkpoints=self._embedded)
        except BaseException as error:
            try:
                self._runner.abandon()
            finally:
                self.failure = error
                self._on_failure(error)
        finally:
            self._watchdog.close()
            self._committer.shutdown(wait=False)
            for chore in self._chores:
                chore.stop(self._chore_timeout)

    def stop(self, timeout: float, grace: float = 0.0) -> None:
        """Commit the batch under way and leave. Calls that have started get `grace` seconds to end."""
        self._grace_ends = time.monotonic() + grace
        self._stopping.set()
        self._wake()
        self._thread.join(grace + timeout)
