"""`/metrics`, `/health` and `/ready` on a Faust app's web server, for all the graphs in that app."""

from collections.abc import Callable, Mapping

import faust
from faust.web import Request, Response, View
from prometheus_client import REGISTRY
from prometheus_client.exposition import choose_encoder

_READY = ("running", "standby")


def add_pages(app: faust.App, phases: Callable[[], Mapping[str, str]]) -> None:
    """Call it before the server starts. Where the app has a page of its own, ours goes under `/chronograph`."""

    class Metrics(View):
        async def get(self, request: Request, **_: object) -> Response:
            encode, content_type = choose_encoder(request.headers.get("Accept", ""))
            return self.bytes(encode(REGISTRY), headers={"Content-Type": content_type})

    class Health(View):
        """A worker ends itself when it is past cure, and a restart would not bring the brokers back."""

        async def get(self, request: Request, **_: object) -> Response:
            return self.json(phases())

    class Ready(View):
        async def get(self, request: Request, **_: object) -> Response:
            now = phases()
            return self.json(now, status=200 if all(phase in _READY for phase in now.values()) else 503)

    taken = {path.rstrip("/") for path in app.web.views}
    for path, view in {"/metrics": Metrics, "/health": Health, "/ready": Ready}.items():
        view.view_name, view.view_path = f"chronograph:{path[1:]}", "/chronograph" * (path in taken) + path
        app.web.add_view(view)
