"""Serves the page and answers its questions, each a POST of JSON to `/api/<name>`."""

import asyncio
import logging
import re
import secrets
import socket
from collections.abc import AsyncIterator, Callable, Sequence
from contextlib import asynccontextmanager
from functools import partial
from importlib.resources import files
from typing import TYPE_CHECKING, Any

import msgspec
from aiohttp import web
from aiohttp.typedefs import Handler

from chronograph.model.errors import ChronographError, InvalidValue, LogError, NotFound
from chronograph.ui import guard, requests
from chronograph.ui.explorer import Explorer
from chronograph.ui.sandbox import Sandbox

if TYPE_CHECKING:
    from chronograph.client.connection import Connection

_TYPES = {"html": "text/html", "css": "text/css", "js": "text/javascript", "svg": "image/svg+xml"}
_TOKEN = re.compile(r"[A-Za-z0-9._~+/=-]{16,}")
_logger = logging.getLogger("chronograph")


def choose_token(host: str, given: str | None) -> str | None:
    """Beyond loopback there always is one."""
    if given and not _TOKEN.fullmatch(given):
        raise InvalidValue(
            "CHRONOGRAPH_UI_TOKEN must be at least 16 letters, digits or any of ._~+/=-; "
            "`openssl rand -hex 24` makes one"
        )
    return given or (None if guard.is_loopback(host) else secrets.token_urlsafe(24))


@asynccontextmanager
async def serving(
    g: "Connection", host: str, ports: Sequence[int], token: str | None, sql_megabytes: int
) -> AsyncIterator[str]:
    """Listens on the first of the ports that is free. Yields the page's address, with the token if it was made here."""
    g.stored()
    made = choose_token(host, token)
    with _listen(host, ports) as listener:
        explorer, sandbox = Explorer(g), Sandbox(g.name, str(g.url), sql_megabytes)
        # A request whose browser has hung up is cancelled, and that is how a query is stopped.
        runner = web.AppRunner(_app(explorer, sandbox, made), handler_cancellation=True, shutdown_timeout=0.1)
        await runner.setup()
        asyncio.get_running_loop().run_in_executor(None, explorer.prepare)
        try:
            await web.SockSite(runner, listener).start()
            name = socket.gethostname() if host in ("0.0.0.0", "::") else f"[{host}]" if ":" in host else host
            yield f"http://{name}:{listener.getsockname()[1]}/" + (f"#token={made}" if made and not token else "")
        finally:
            await runner.cleanup()
            await sandbox.close()
            await asyncio.to_thread(explorer.close)


def _listen(host: str, ports: Sequence[int]) -> socket.socket:
    for port in ports:
        try:
            return socket.create_server((host, port), family=socket.AF_INET6 if ":" in host else socket.AF_INET)
        except OSError as error:
            problem = error
    raise InvalidValue(f"cannot listen on {host}: {problem.strerror}; pass another --host or --port")


def _app(explorer: Explorer, sandbox: Sandbox, token: str | None) -> web.Application:
    @web.middleware
    async def admit(request: web.Request, handler: Handler) -> web.StreamResponse:
        refusal = guard.check_host(request.headers, token)
        if refusal is None and request.method not in ("GET", "HEAD"):
            refusal = guard.check_question(request.headers, token)
        return await handler(request) if refusal is None else _json({"error": refusal[1]}, refusal[0])

    async def protect(_: web.Request, response: web.StreamResponse) -> None:
        response.headers.update(guard.HEADERS)

    app = web.Application(middlewares=[admit])
    app.on_response_prepare.append(protect)
    for file in (files(__package__) / "page").iterdir():
        if content_type := _TYPES.get(file.name.rpartition(".")[2]):
            app.router.add_get("/" + file.name.removesuffix("index.html"), _file(file.read_bytes(), content_type))
    for name in "overview", "search", "draw", "vertex", "edges", "series", "trace", "health":
        answer = partial(asyncio.to_thread, getattr(explorer, name))
        app.router.add_post(f"/api/{name}", _question(getattr(requests, name.title()), answer))
    app.router.add_post("/api/sql", _question(requests.Sql, sandbox.run))
    return app


def _file(content: bytes, content_type: str) -> Handler:
    async def handle(_: web.Request) -> web.Response:
        return web.Response(body=content, content_type=content_type, charset="utf-8")

    return handle


def _question(shape: type, answer: Callable[[Any], Any]) -> Handler:
    async def handle(request: web.Request) -> web.Response:
        try:
            asked: Any = msgspec.json.decode(await request.read(), type=shape)
        except (msgspec.DecodeError, UnicodeDecodeError) as error:
            return _json({"error": f"the request cannot be read: {error}"}, 400)
        try:
            return _json(await answer(asked))
        except ChronographError as error:
            status = 503 if isinstance(error, LogError) else 404 if isinstance(error, NotFound) else 400
            return _json({"error": str(error)}, status)
        except Exception as error:
            _logger.exception("Could not answer %s", request.path)
            return _json({"error": f"{type(error).__name__}: {error}"}, 500)

    return handle


def _json(value: Any, status: int = 200) -> web.Response:
    return web.Response(body=msgspec.json.encode(value), status=status, content_type="application/json")
