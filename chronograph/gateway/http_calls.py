"""I/O functions that make HTTP requests."""

from collections.abc import Collection
from typing import Any

from chronograph.gateway.http import Http
from chronograph.model import values
from chronograph.model.errors import NoRetry
from chronograph.model.outside import Call, IoFunction
from chronograph.model.types import Message

_KEPT_HEADERS = ("content-type", "etag", "last-modified", "link", "location")


class Request(Message):
    """For an `http` vertex. It stands in history, so credentials belong in the vertex's `headers=` and not here."""

    url: str = ""
    method: str = "GET"
    headers: dict[str, str] = {}  # noqa: RUF012
    json: Any = None
    text: str | None = None
    context: Any = None
    """Not sent. It comes back in the response."""


class Response(Message):
    """The reply of an `http` vertex. `url` and `context` are the request's."""

    url: str
    status: int
    headers: dict[str, str]
    text: str
    context: Any = None

    def json(self) -> Any:
        return values.decode(self.text.encode())


def http(*origins: str, keep_headers: Collection[str] = _KEPT_HEADERS, **options: Any) -> IoFunction:
    """An I/O function that replies to each `Request` with a `Response`. `options` are those of `Http`.

    Of the response's headers only `keep_headers` enter history, since others may hold cookies.
    """
    client = Http(*origins, **options)

    async def http(io: Call, msg: Request) -> None:
        if msg.json is not None and msg.text is not None:
            raise NoRetry("a request has either json or text as its body")
        answer = await client.request(
            msg.method,
            msg.url,
            headers=msg.headers,
            json=msg.json,
            content=msg.text,
            idempotency_key=io.idempotency_key,
        )
        headers = {name.lower(): answer.headers[name] for name in keep_headers if name in answer.headers}
        io.reply(Response(msg.url, answer.status_code, headers, answer.text, msg.context))

    return http


def webhook(url: str, **options: Any) -> IoFunction:
    """An I/O function that posts each message to `url` as JSON, and replies nothing. `options` are those of `Http`."""
    client = Http(url, **options)

    async def webhook(io: Call, msg: Any) -> None:
        answer = await client.request(
            "POST",
            headers={"Content-Type": "application/json"},
            content=values.encode(msg),
            idempotency_key=io.idempotency_key,
        )
        if not answer.is_success:
            raise NoRetry(f"the webhook at {answer.url.netloc.decode()} answered {answer.status_code}")

    return webhook
