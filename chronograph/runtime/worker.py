"""The graph inside a Faust app: a service that owns the Kafka clients, and an agent that runs each batch."""

import asyncio
import logging
import os
import socket
import sys
from collections.abc import Iterable, Mapping
from concurrent.futures import Future
from functools import cached_property
from typing import Any

import faust
import mode
from faust.app.base import BootStrategy
from mode.utils.queues import FlowControlEvent, ThrowableQueue

from chronograph.engine.batch import Batch
from chronograph.log import urls
from chronograph.log.kafka.clients import user_settings
from chronograph.log.protocol import Log
from chronograph.log.stored import StoredGraph
from chronograph.model.definition import Definition
from chronograph.model.errors import ChronographError, DefinitionError, InvalidValue, Unreachable
from chronograph.runtime.background import Background, Job
from chronograph.runtime.tuning import tune_process

_AGENT = "chronograph."
_STOP_SECONDS = 10.0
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


class _GraphService(mode.Service):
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
        self.channel = _BatchChannel(app)

    @property
    def label(self) -> str:
        return f"Chronograph: {self._definition.name}"

    async def on_start(self) -> None:
        _show_news()
        tune_process()
        try:
            self._log = log = urls.open_log(brokers(self._app), self._definition.name, self._kafka)
        except ChronographError as error:
            self._fail(error)
        else:
            self.add_future(self._connect(log))

    async def _connect(self, log: Log) -> None:
        def start() -> Background:
            graph = StoredGraph(log, self._definition.name, self._definition.partitions)
            return Background(graph, self._definition, hand_over=self._hand_over, on_failure=self._fail)

        while self._background is None and not self.should_stop:
            try:
                self._background = await asyncio.to_thread(start)
            except Unreachable as error:
                _logger.warning("Still waiting: %s", error)
            except ChronographError as error:
                self._fail(error)
                return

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

    async def on_stop(self) -> None:
        if self._background is not None:
            await asyncio.to_thread(self._background.stop, _STOP_SECONDS)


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


async def _run_batches(stream: Any) -> None:
    async for work in stream:
        # Faust would restart an agent that raised, without its batch. So the failure goes back to the runner.
        if work.result.set_running_or_notify_cancel():
            try:
                work.result.set_result(work.job())
            except BaseException as error:
                work.result.set_exception(error)


def brokers(app: faust.App) -> str:
    return urls.KAFKA + ",".join(f"{url.host}:{url.port or 9092}" for url in app.conf.broker)


def runs(app: object, definition: Definition) -> bool:
    return isinstance(app, faust.App) and _AGENT + definition.name in app.agents


def attach(definition: Definition, app: faust.App, kafka: Mapping[str, Any] | None = None) -> None:
    if runs(app, definition):
        raise DefinitionError(f"the app {app.conf.id!r} runs a graph named {definition.name!r} already")
    service = _GraphService(app, definition, kafka)
    app.agent(service.channel, name=_AGENT + definition.name)(_run_batches)
    app.add_dependency(service)


class _Boot(BootStrategy):
    def server(self) -> Iterable[mode.ServiceT]:
        """Faust's own consumer takes seconds to start, and is left out unless the user's code may need it."""
        app: Any = self.app
        self.enable_kafka = not app.only_graphs
        return super().server()


class _App(faust.App):
    BootStrategy = _Boot

    @property
    def only_graphs(self) -> bool:
        conf: Any = self.conf
        agents = [name for name in self.agents if not name.startswith(_AGENT)]
        pages = [view for view in self.web.views.values() if not type(view).__module__.startswith("faust.web.apps")]
        return not (agents or pages or self.tables or self._app_tasks or self._extra_services or conf.autodiscover)

    async def on_first_start(self) -> None:
        if not self.only_graphs:  # Else Faust would leave an empty data folder wherever it was started.
            await super().on_first_start()

    async def on_started(self) -> None:
        if not self.only_graphs:  # Else Faust would wait for ever for its tables to be recovered.
            await super().on_started()
        elif self.on_startup_finished:
            await self.on_startup_finished()


def make_app(definition: Definition, url: urls.Url, kafka: Mapping[str, Any] | None, **settings: Any) -> faust.App:
    resolved = urls.resolve(url, definition.name)
    if not resolved.startswith(urls.KAFKA):
        raise InvalidValue(
            f"a worker needs Kafka, not {resolved}: pass kafka://host:port or set CHRONOGRAPH_URL; "
            "`chronograph kafka` starts a local broker"
        )
    defaults: dict[str, Any] = {
        "broker": [urls.KAFKA + server for server in urls.servers(resolved).split(",")],
        "web_bind": "127.0.0.1",
        "web_host": "127.0.0.1",
        "web_port": _free_port(),
    }
    app = _App(definition.name, **(defaults | settings))
    attach(definition, app, kafka)
    return app


def _free_port() -> int:
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        port: int = probe.getsockname()[1]
        return port
