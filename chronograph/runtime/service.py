"""One graph in a Faust app: a service that owns the Kafka clients, and an agent that runs each batch."""

import asyncio
import logging
import os
import signal
import sys
import threading
from collections.abc import Callable, Mapping
from concurrent.futures import Future
from functools import cached_property, partial
from typing import Any, TypeVar

import faust
import mode
from faust.types.auth import to_credentials
from mode.utils.queues import FlowControlEvent, ThrowableQueue

from chronograph.engine.batch import Batch
from chronograph.gateway.io_loop import io_loop
from chronograph.log import urls
from chronograph.log.kafka.clients import user_settings
from chronograph.log.patience import within
from chronograph.log.protocol import Log
from chronograph.log.stored import StoredGraph
from chronograph.model.definition import Definition
from chronograph.model.errors import ChronographError, InvalidValue, Timeout
from chronograph.runtime import credentials, pages
from chronograph.runtime.background import Background, Job
from chronograph.runtime.metrics import Metrics
from chronograph.runtime.tuning import tune_process

T = TypeVar("T")

_JOIN_NOTICE_SECONDS = 60.0
_LEAVE_NOTICE_SECONDS = 15.0
"""With the next three, less than the 30 s after which Kubernetes kills."""
_STOP_SECONDS = 5.0
_CALL_GRACE_SECONDS = 5.0
_CLEANUP_SECONDS = 2.0
_MEASURE_SECONDS = 2.0
_ANSWER_SECONDS = 5.0
_STUCK_TIMEOUTS = 4
"""A batch may hold two steps that overrun. One that outlasts this many time-outs ignores its interrupts."""
_logger = logging.getLogger("chronograph")


class _Work:
    """One batch on its way to the agent. Faust would take a tuple or a callable apart."""

    def __init__(self, job: Job) -> None:
        self.job = job
        self.result: Future[Batch] = Future()


class _BatchChannel(faust.Channel):  # type: ignore[type-arg]
    """A stock channel is paused and emptied by Faust's own rebalances, which are not ours."""

    @cached_property
    def _batches(self) -> "ThrowableQueue[Any]":
        return ThrowableQueue(flow_control=FlowControlEvent(initially_suspended=False))

    @property
    def queue(self) -> "ThrowableQueue[Any]":
        root: Any = self._root or self
        batches: ThrowableQueue[Any] = root._batches
        return batches


class GraphService(mode.Service):
    def __init__(self, app: faust.App, definition: Definition, kafka: Mapping[str, Any] | None) -> None:
        super().__init__()
        self._app = app
        self._definition = definition
        # The group is not polled while a step runs.
        poll_ms = int(1000 * max(120, (_STUCK_TIMEOUTS + 1) * definition.step_timeout))
        self._kafka = {"max.poll.interval.ms": poll_ms} | user_settings(kafka)
        self._log: Log | None = None
        self._background: Background | None = None
        self._work: _Work | None = None
        self._metrics = Metrics(definition.name)
        self._reachable = True
        self._faust_lacks: InvalidValue | None = None
        self.channel = _BatchChannel(app)
        self.has_signals = False
        """Whether `faust worker` runs the app. Any other program's signals are its own."""

    def note_worker(self, *_: object, **__: object) -> None:
        self.has_signals = True

    @property
    def phase(self) -> str:
        if self._background is None:
            return "connecting"
        return self._background.phase if self._reachable else "unreachable"

    def share_credentials(self, *_: object, **__: object) -> None:
        """Give Faust's own clients the graph's credentials, unless they have some."""
        conf = self._app.conf
        if conf.broker_credentials is None and conf.ssl_context is None:
            try:
                # A plain assignment would warn that the setting has been read, though only by the line above.
                object.__setattr__(conf, "broker_credentials", credentials.for_faust(self._kafka))
            except InvalidValue as error:
                self._faust_lacks = error  # It matters only if those clients start.

    @property
    def label(self) -> str:
        return f"Chronograph: {self._definition.name}"

    async def on_start(self) -> None:
        _show_news()
        tune_process()
        app, conf = self._app, self._app.conf
        if conf.web_enabled and self is _services(app)[0]:
            pages.add_pages(app, partial(_phases, app))
            where = "loopback" if pages.is_local_only(app) else conf.web_bind
            _logger.info("Serving /metrics, /health and /ready on %s port %s", where, conf.web_port)
        try:
            if self._faust_lacks is not None and app.boot_strategy.enable_kafka:
                raise self._faust_lacks
            self._log = log = self.open_log()
        except ChronographError as error:
            self._fail(error)
        else:
            self.add_future(self._connect(log))

    def open_log(self) -> Log:
        conf = self._app.conf
        settings = credentials.from_faust(to_credentials(conf.broker_credentials or conf.ssl_context), self._kafka)
        return urls.open_log(brokers(self._app), self._definition.name, settings)

    async def _connect(self, log: Log) -> None:
        def start() -> Background:
            graph = StoredGraph(log, self._definition.name, self._definition.partitions)
            return Background(
                graph,
                self._definition,
                hand_over=self._hand_over,
                on_failure=self._fail,
                observer=self._metrics,
                notice=_JOIN_NOTICE_SECONDS,
            )

        while self._background is None and not self.should_stop:
            try:
                self._background = await _on_daemon_thread(start)
            except Timeout as error:
                _logger.warning("Still waiting: %s", error)
            except ChronographError as error:
                self._fail(error)
                return
        while not self.should_stop:
            await _on_daemon_thread(partial(self._measure, log))
            await self.sleep(_MEASURE_SECONDS)

    def _measure(self, log: Log) -> None:
        assert self._background is not None
        try:
            with within(_ANSWER_SECONDS):
                self._metrics.measure(self._background.glance(), log)
            self._reachable = True
        except ChronographError:  # The runner reports the cause.
            self._reachable = False

    def _hand_over(self, job: Job) -> Batch:
        work = self._work = _Work(job)
        self.loop.call_soon_threadsafe(self.channel.queue.put_nowait, work)
        stuck = 0
        while stuck < _STUCK_TIMEOUTS * self._definition.step_timeout + self._log_timeout:
            try:
                return work.result.result(1.0)
            except TimeoutError:
                if work.result.done():
                    return work.result.result()
                stuck += work.result.running()
            if self.should_stop and work.result.cancel():  # The agent is gone, and nothing has run.
                return Batch()
        _logger.critical("A step ignores interrupts, so this worker ends. The shard's next owners will find the step.")
        os._exit(os.EX_SOFTWARE)

    @property
    def _log_timeout(self) -> float:
        return self._log.timeout if self._log else 0.0

    def _fail(self, error: BaseException) -> None:
        """There is no cure, and each step is committed or not, so the process ends with the cause as its last word."""
        _logger.critical("The worker stops: %s", error, exc_info=None if isinstance(error, ChronographError) else error)
        logging.shutdown()
        os._exit(1)

    async def leave(self) -> None:
        """Stop while the agent still runs, since the results of the last calls are steps too."""
        if self._background is not None and self._background.phase != "stopping":
            await asyncio.to_thread(self._background.stop, _STOP_SECONDS, _CALL_GRACE_SECONDS, _LEAVE_NOTICE_SECONDS)
            if any(behavior.io for behavior in self._definition.behaviors.values()):
                await asyncio.wrap_future(asyncio.run_coroutine_threadsafe(_await_cleanup(), io_loop()))

    def hurry(self) -> None:
        if self._background is not None:
            self._background.hurry()

    async def on_stop(self) -> None:
        await self.leave()


async def _await_cleanup() -> None:
    """Let the `finally` blocks of cancelled calls run, before the process ends under them."""
    await asyncio.sleep(0)
    if cancelled := [task for task in asyncio.all_tasks() if task.cancelling()]:
        await asyncio.wait(cancelled, timeout=_CLEANUP_SECONDS)


def _fulfil(result: Future[T], function: Callable[[], T]) -> None:
    if result.set_running_or_notify_cancel():
        try:
            result.set_result(function())
        except BaseException as error:
            result.set_exception(error)


def _on_daemon_thread(function: Callable[[], T]) -> asyncio.Future[T]:
    """The process would wait at its end for a pool's thread, which may be waiting for brokers that are down."""
    result: Future[T] = Future()
    threading.Thread(target=_fulfil, args=[result, function], name="chronograph-brokers", daemon=True).start()
    return asyncio.wrap_future(result)


def _services(app: faust.App) -> list[GraphService]:
    return [child for child in app._children if isinstance(child, GraphService)]


def open_log_of(app: faust.App, definition: Definition) -> Log:
    """With the brokers and credentials that the app's worker would use."""
    return next(service for service in _services(app) if service._definition.name == definition.name).open_log()


def _phases(app: faust.App) -> dict[str, str]:
    return {service._definition.name: service.phase for service in _services(app)}


async def leave_all(app: faust.App, /, *_: object, **__: object) -> None:
    services = _services(app)

    def hurry() -> None:
        for service in services:
            service.hurry()

    if any(service.has_signals for service in services):  # Faust's handler would ignore a second Ctrl-C.
        asyncio.get_running_loop().add_signal_handler(signal.SIGINT, hurry)
    await asyncio.gather(*(service.leave() for service in services))


def _show_news() -> None:
    """Faust logs only warnings by default, and a worker that says nothing while it restores looks stuck."""
    if _logger.level == logging.NOTSET and [handler.level for handler in logging.root.handlers[:1]] == [
        logging.WARNING
    ]:
        handler = logging.StreamHandler(sys.__stderr__)
        handler.setFormatter(logging.Formatter("[%(asctime)s] [%(process)d] [%(levelname)s] %(message)s"))
        handler.addFilter(lambda record: record.levelno < logging.WARNING)
        _logger.addHandler(handler)
        _logger.setLevel(logging.INFO)


async def run_batches(stream: Any) -> None:
    async for work in stream:
        # Faust would restart an agent that raised, without its batch. So the failure goes back to the runner.
        _fulfil(work.result, work.job)


def brokers(app: faust.App) -> str:
    return urls.KAFKA + ",".join(f"{url.host}:{url.port or 9092}" for url in app.conf.broker)
