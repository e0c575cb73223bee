"""Makes a Faust app for a graph, or adds a graph to one."""

import socket
from collections.abc import Iterable, Mapping
from typing import Any

import faust
import mode
from faust.app.base import BootStrategy

from chronograph.log import urls
from chronograph.model.definition import Definition
from chronograph.model.errors import DefinitionError, InvalidValue
from chronograph.runtime import pages
from chronograph.runtime.service import GraphService, leave_all, run_batches

_AGENT = "chronograph."


def runs(app: object, definition: Definition) -> bool:
    return isinstance(app, faust.App) and _AGENT + definition.name in app.agents


def attach(definition: Definition, app: faust.App, kafka: Mapping[str, Any] | None = None) -> None:
    if runs(app, definition):
        raise DefinitionError(f"the app {app.conf.id!r} runs a graph named {definition.name!r} already")
    service = GraphService(app, definition, kafka)
    app.agent(service.channel, name=_AGENT + definition.name)(run_batches)
    app.add_dependency(service)
    app.on_worker_init.connect(service.note_worker)
    app.on_before_shutdown.connect(leave_all)
    if app.configured:
        service.share_credentials()
    else:
        app.on_after_configured.connect(service.share_credentials)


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
        stock = "faust.web.apps", pages.__name__
        views = [view for view in self.web.views.values() if not type(view).__module__.startswith(stock)]
        return not (agents or views or self.tables or self._app_tasks or self._extra_services or conf.autodiscover)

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
