"""An HTTP client for I/O functions. It reaches only the origins that it was given, and names no secret.

It drives httpx's transport directly, since httpx's client logs each URL and carries cookies from one call to the next.
"""

import ssl
import time
from collections.abc import Mapping
from email.utils import mktime_tz, parsedate_tz
from typing import Any

import httpx

from chronograph.gateway.io_loop import PerLoop
from chronograph.model.errors import ChronographError, DefinitionError, NoRetry
from chronograph.model.limits import MIB
from chronograph.model.outside import RetryAfter

RETRIED = frozenset({408, 425, 429, *range(500, 600)}) - {501, 505}
_FRAMING = ("host", "content-length", "transfer-encoding", "connection", "upgrade", "accept-encoding")


class HttpError(ChronographError):
    """A request failed in a way that another try may mend."""


class Http:
    def __init__(
        self,
        *origins: str,
        headers: Mapping[str, str] | None = None,
        max_bytes: int = MIB // 2,
        redirects: int = 5,
        retry_after_max: float = 300.0,
        verify: ssl.SSLContext | bool = True,
        proxy: str | None = None,
    ) -> None:
        """A client for these origins (scheme, host and port). A relative URL starts from the first, with its path.

        `headers` go with every request. A response may have `max_bytes`. A server that asks for a wait of more than
        `retry_after_max` seconds fails the call.
        """
        if not origins:
            raise DefinitionError('name the origins that may be reached, as in "https://api.example.com"')
        if max_bytes < 0 or redirects < 0:
            raise DefinitionError("max_bytes and redirects must be at least 0")
        bases = list(map(_base, origins))
        self._base, self._origins = bases[0], set(map(_origin, bases))
        self._headers = dict(headers or {})
        self._max_bytes = max_bytes
        self._redirects = redirects
        self._retry_after_max = retry_after_max
        limits = httpx.Limits(max_connections=None, max_keepalive_connections=64)
        self._transport = PerLoop(lambda: httpx.AsyncHTTPTransport(verify=verify, proxy=proxy, limits=limits))

    async def request(
        self,
        method: str,
        url: str = "",
        *,
        headers: Mapping[str, str] | None = None,
        json: Any = None,
        content: str | bytes | None = None,
        idempotency_key: str | None = None,
    ) -> httpx.Response:
        """Return the server's answer, or raise what makes the call try again or fail. The call's timeout bounds it."""
        method, sent = method.upper(), self._merge(headers or {}, idempotency_key)
        target = self._resolve(self._base, url, "the request")
        for _ in range(self._redirects + 1):
            response = await self._exchange(httpx.Request(method, target, headers=sent, json=json, content=content))
            # The other redirects turn a POST into a GET, which would drop its body and look like success.
            keeps_method = method in ("GET", "HEAD") or response.status_code in (307, 308)
            if not (self._redirects and response.has_redirect_location and keeps_method):
                return response
            target = self._resolve(target, response.headers["location"], "a redirect")
        raise NoRetry(f"{_origin(target)} redirected more than {self._redirects} times")

    def _merge(self, headers: Mapping[str, str], idempotency_key: str | None) -> httpx.Headers:
        merged = httpx.Headers(headers, encoding="utf-8")
        if framing := [name for name in _FRAMING if name in merged]:
            raise NoRetry(f"a request may not set the header {framing[0]}")
        if idempotency_key is not None:
            merged.setdefault("Idempotency-Key", idempotency_key)
        merged.setdefault("User-Agent", "chronograph")
        merged.update(self._headers)
        merged["Accept-Encoding"] = "identity"  # A small compressed body can unpack to any size.
        return merged

    def _resolve(self, base: httpx.URL, url: str, what: str) -> httpx.URL:
        try:
            target = base.join(url) if url else base
            origin = _origin(target)
        except (httpx.InvalidURL, ValueError):
            raise NoRetry(f"{what} has no valid URL") from None
        if origin not in self._origins:
            raise NoRetry(f"{what} leads to {origin}; only {', '.join(sorted(self._origins))} may be reached")
        return target

    async def _exchange(self, request: httpx.Request) -> httpx.Response:
        origin = _origin(request.url)
        try:
            response = await self._transport.get().handle_async_request(request)
            try:
                self._check_status(response, origin)
                body = await self._read(response, origin)
            finally:
                await response.aclose()
        except httpx.LocalProtocolError:  # Its words would quote the header.
            raise NoRetry(f"the method or a header of the request to {origin} is not valid in HTTP") from None
        except httpx.TransportError as error:
            detail = f": {error}" if isinstance(error, httpx.ConnectError) else ""
            raise HttpError(f"no answer from {origin} ({type(error).__name__}{detail})") from None
        return httpx.Response(response.status_code, headers=response.headers, content=body, request=request)

    def _check_status(self, response: httpx.Response, origin: str) -> None:
        if response.status_code in RETRIED:
            words = f"{origin} answered {response.status_code}"
            seconds = _seconds(response.headers.get("retry-after", ""))
            if seconds > self._retry_after_max:
                raise NoRetry(f"{words} and asked for a wait of {seconds:.0f} s, which is over retry_after_max")
            raise RetryAfter(seconds, words) if seconds > 0 else HttpError(words)

    async def _read(self, response: httpx.Response, origin: str) -> bytes:
        if response.headers.get("content-encoding", "").lower() not in ("", "identity"):
            raise NoRetry(f"{origin} compressed its answer, though it was asked not to")
        body = bytearray()
        async for chunk in response.aiter_raw():
            body += chunk
            if len(body) > self._max_bytes:
                raise NoRetry(f"the answer of {origin} has more than {self._max_bytes:,} bytes; raise max_bytes")
        return bytes(body)


def _base(text: str) -> httpx.URL:
    try:
        url = httpx.URL(text)
        valid = url.scheme in ("http", "https") and url.host and not url.userinfo
    except (httpx.InvalidURL, TypeError, ValueError):
        valid = False
    if not valid:  # It is not quoted, as it may hold a secret.
        raise DefinitionError("an origin must start with http:// or https:// and a host; credentials go in headers=")
    return url


def _origin(url: httpx.URL) -> str:
    return f"{url.scheme}://{url.netloc.decode()}"


def _seconds(retry_after: str) -> float:
    """The header holds seconds or a date. Anything else asks for no wait."""
    if retry_after.isdecimal():
        return float(retry_after)
    try:
        return mktime_tz(date) - time.time() if (date := parsedate_tz(retry_after)) else 0.0
    except (ValueError, OverflowError):
        return 0.0
