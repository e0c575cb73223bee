"""`/metrics`, `/health` and `/ready` on a Faust app's web server, for all the graphs in that app."""

from collections.abc import Callable, Mapping
from ipaddress import ip_address
from typing import Any

import faust
from faust.types import AppT
from faust.types._env import WEB_BIND
from faust.web import Request, Response, View
from prometheus_client import REGISTRY
from prometheus_client.exposition import choose_encoder

_READY = ("running", "standby")
_LOCAL_ONLY = "this page answers only its own machine; to open it, give the app web_bind= or the worker --web-bind"


def is_local_only(app: AppT) -> bool:
    """Faust listens on every interface unless told otherwise. Only an address that somebody chose opens our pages."""
    return app.conf.web_bind is WEB_BIND


class _Page(View):
    async def dispatch(self, request: Any) -> Any:
        # A Unix socket has no remote address.
        if is_local_only(self.app) and request.remote and not ip_address(request.remote).is_loopback:
            return self.text(_LOCAL_ONLY, status=403)
        return await super().dispatch(request)


def add_pages(app: faust.App, phases: Callable[[], Mapping[str, str]]) -> None:
    """Call it before the server starts. Where the app has a page of its own, ours goes under `/chronograph`."""

    class Metrics(_Page):
        async def get(self, request: Request, **_: object) -> Response:
            encode, content_type = choose_encoder(request.headers.get("Accept", ""))
            return self.bytes(encode(REGISTRY), headers={"Content-Type": content_type})

    class Health(_Page):
        """A worker ends itself when it is past cure, and a restart would not bring the brokers back."""

        async def get(self, request: Request, **_: object) -> Response:
            return self.json(phases())

    class Ready(_Page):
        async def get(self, request: Request, **_: object) -> Response:
            now = phases()
            return self.json(now, status=200 if all(phase in _READY for phase in now.values()) else 503)

    taken = {path.rstrip("/") for path in app.web.views}
    for path, view in {"/metrics": Metrics, "/health": Health, "/ready": Ready}.items():
        view.view_name, view.view_path = f"chronograph:{path[1:]}", "/chronograph" * (path in taken) + path
        app.web.add_view(view)
