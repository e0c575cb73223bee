"""Waits for the runners' answer, and says why when none comes."""

import time
from collections import deque
from collections.abc import Callable
from concurrent.futures import Future
from contextlib import ExitStack, suppress
from typing import TYPE_CHECKING, TypeVar

from chronograph.client.status import Survey
from chronograph.log.safety import require_safe
from chronograph.log.stored import KINDS, StoredGraph
from chronograph.model.definition import Definition
from chronograph.model.errors import AlreadyRunning, ChronographError, NeedsCode, Timeout

if TYPE_CHECKING:
    from chronograph.runtime.background import Background
    from chronograph.runtime.replica import Replica

T = TypeVar("T")

_CHECK_SECONDS = 0.1
_SURVEY_SECONDS = 2.0
_FROZEN_SECONDS = 0.5
"""A check that takes this much longer than the process computed has been frozen."""
WORKER_GRACE_SECONDS = 10.0
"""On Kafka, how long to wait for a worker that may just be starting."""
_BUSIEST = 5


class Waiter:
    def __init__(self, graph: StoredGraph, runner: "Background | None") -> None:
        self._graph = graph
        self._runner = runner
        self._no_code = Definition(graph.name)
        self._memories: deque[dict[int, Replica]] = deque(maxlen=1)
        """The shards as the last helper left them. Whichever thread starts the next one takes them."""

    def served(self) -> bool:
        """Whether anything runs the graph. Raises what stopped this connection's own runner."""
        if self._runner is None:
            return self._graph.log.owners() is not None
        if self._runner.failure is not None:
            raise self._runner.failure
        return True

    def codeless(self) -> bool:
        return KINDS not in self._graph.entries()

    def wait(
        self,
        future: Future[T],
        what: str,
        timeout: float | None,
        epoch: int | None = None,
        remind: Callable[[], object] | None = None,
    ) -> T:
        """With a timeout, wait that long in all. Without, wait while there is progress."""
        start = time.monotonic()
        if self._graph.log.embedded or not _done(
            future, _CHECK_SECONDS if timeout is None else min(timeout, _CHECK_SECONDS)
        ):
            with ExitStack() as cleanup:
                self._watch(future, what, start, timeout, _Progress(self._graph, epoch), remind, cleanup)
        return future.result()

    def _watch(
        self,
        future: Future[T],
        what: str,
        start: float,
        timeout: float | None,
        progress: "_Progress",
        remind: Callable[[], object] | None,
        cleanup: ExitStack,
    ) -> None:
        log = self._graph.log
        helper: Background | None = None
        served_at = moved_at = surveyed_at = reminded_at = start
        patience = log.timeout if timeout is None else timeout
        clock = _Awake() if timeout is None else time
        while not future.done():
            served = self.served()
            now = clock.monotonic()
            if helper is not None and not isinstance(helper.failure, NeedsCode | None):
                raise helper.failure
            if served:
                served_at = now
            elif helper is None and self.codeless():
                helper = self.run_builtins(cleanup)
            elif log.embedded or (timeout is None and now - served_at > min(WORKER_GRACE_SECONDS, patience)):
                if _done(future, _CHECK_SECONDS):  # The runner may have answered and then left.
                    return
                raise NeedsCode(self._nobody())
            if timeout is None and now - surveyed_at > min(_SURVEY_SECONDS, patience / 4):
                surveyed_at = now
                moved_at = now if progress.moved() else moved_at
            if now - moved_at >= patience:
                reason = progress.explain() if served else self._nobody()
                unit = "s without progress" if timeout is None else "s"
                raise Timeout(f"{what} gave up after {patience:g} {unit}, which cancels nothing; {reason}")
            if remind is not None and now - reminded_at > 0.5:
                reminded_at = now
                remind()
            _done(future, min(_CHECK_SECONDS, moved_at + patience - now))

    def run_builtins(self, cleanup: ExitStack) -> "Background | None":
        """A graph that never had code is run by whoever waits for it, as far as built-in commands go."""
        from chronograph.runtime.background import Background

        memory = None
        with suppress(IndexError):
            memory = self._memories.pop()
        try:
            helper = Background(self._graph, self._no_code, has_code=False, memory=memory)
        except AlreadyRunning:
            return None
        cleanup.callback(lambda: self._memories.append(helper.memory))
        cleanup.callback(helper.stop, self._graph.log.timeout)
        return helper

    def _nobody(self) -> str:
        require_safe(self._graph)  # Unsafe topics would be why.
        name, log = self._graph.name, self._graph.log
        ways = "connect with its code, graph.connect(url), or run" if log.embedded else "start one with"
        return (
            f"no worker runs the behaviours of {name!r} at {log.address}, and its commands are kept until one does; "
            f"{ways} `chronograph worker FILE --url {log.address}`"
        )


def _done(future: Future[T], seconds: float) -> bool:
    try:
        future.exception(max(0.0, seconds))
    except TimeoutError:
        return False
    return True


class _Awake:
    """A clock that leaves out the time for which the process was frozen, since its runner may have been so too."""

    def __init__(self) -> None:
        self._frozen = 0.0
        self._idle = time.monotonic() - time.process_time()

    def monotonic(self) -> float:
        now, before = time.monotonic(), self._idle
        self._idle = now - time.process_time()
        self._frozen += max(0.0, self._idle - before - _FROZEN_SECONDS)
        return now - self._frozen


class _Progress:
    """Progress is commands from before the wait being taken in, or their epoch's work reaching new vertices.

    Steps alone are none: an endless loop takes steps for ever.
    """

    def __init__(self, graph: StoredGraph, epoch: int | None) -> None:
        self._graph = graph
        self._epoch = epoch
        self._ends: list[int] | None = None
        self._positions = -1
        self._fewest_calls: int | None = None
        self._reached: set[str] = set()

    def moved(self) -> bool:
        graph = self._graph
        if self._ends is None:
            bounds = graph.log.bounds(places := graph.places(graph.topics.commands))
            self._ends = [bounds[place].end for place in places]
        survey, before = Survey(graph), (self._positions, len(self._reached))
        self._positions = sum(
            min(ledger.commands, end) for ledger, end in zip(survey.ledgers, self._ends, strict=False)
        )
        self._positions += sum(
            sum(ledger.ingress.values()) for ledger in survey.ledgers if ledger.closing > ledger.closed
        )
        if self._epoch is not None:
            self._reached.update(survey.busy(self._epoch))
        calls = sum(ledger.calls for ledger in survey.ledgers)
        fewer = self._fewest_calls is not None and calls < self._fewest_calls
        if fewer or self._fewest_calls is None or (self._positions, len(self._reached)) != before:
            self._fewest_calls = calls
        return before[0] >= 0 and (fewer or (self._positions, len(self._reached)) != before)

    def explain(self) -> str:
        try:
            survey = Survey(self._graph)
            shards = survey.shards()
        except ChronographError as error:
            return str(error)
        if survey.paused:
            return "the graph is paused; g.resume() or `chronograph control GRAPH resume` lets it go on"
        if stalled := next(filter(None, (ledger.stalled for ledger in survey.ledgers)), None):
            return f"{stalled}; the workers go on as soon as it answers"
        if any(ledger.closing > ledger.closed for ledger in survey.ledgers):
            return (
                "ingress has not reached the end of its topics; look for a long backlog, or an open transaction there"
            )
        busiest = survey.busy(2**62 if self._epoch is None else self._epoch).most_common(_BUSIEST)
        lag, in_flight = sum(shard.lag for shard in shards), sum(shard.in_flight for shard in shards)
        words = f"{lag:,} commands and {in_flight:,} messages wait"
        if calls := sum(ledger.calls for ledger in survey.ledgers):
            callers = ", ".join([address for ledger in survey.ledgers for address in ledger.callers][:_BUSIEST])
            words += f"; calls are pending ({calls:,}), for instance at {callers}"
        if busiest:
            names = ", ".join(f"{address} ({count:,} recent steps)" for address, count in busiest)
            words += f", and the busiest vertices are {names}. Look for an endless loop, or pass a longer timeout="
        return words
