"""Requests to Kafka Connect's REST interface, and its refusals as our errors."""

import re
import time
from collections.abc import Mapping
from typing import Any
from urllib.parse import quote

import httpx

from chronograph.gateway.masking import masked
from chronograph.model.errors import ChronographError, InvalidValue, NotFound, Timeout

POLL_SECONDS = 0.2


class Rest:
    def __init__(self, url: str, timeout: float) -> None:
        """A user and password in `url` are sent as basic authentication, and never shown."""
        try:
            parsed = httpx.URL(url)
        except httpx.InvalidURL:
            parsed = httpx.URL()
        if parsed.scheme not in ("http", "https") or not parsed.host or b"@" in parsed.raw_path or parsed.fragment:
            raise InvalidValue(
                "Kafka Connect's URL must be like http://host:8083, with any user and password percent-encoded"
            )
        self.url = str(parsed.copy_with(username="", password="", query=None)).rstrip("/")
        self.timeout = timeout
        self._password = parsed.password
        auth = (parsed.username, parsed.password) if parsed.userinfo else None
        self._client = httpx.Client(auth=auth, timeout=timeout)

    def close(self) -> None:
        self._client.close()

    def __call__(self, method: str, *path: str, config: Mapping[str, str] | None = None, query: Any = None) -> Any:
        """The answer's JSON. Asks again while Connect's workers share out their tasks."""
        if odd := {"", ".", ".."}.intersection(path):
            raise InvalidValue(f"{odd.pop()!r} cannot name a connector")
        url = "/".join([self.url, *(quote(part, safe="") for part in path)])
        deadline = time.monotonic() + self.timeout
        while _rebalancing(response := self._send(method, url, config, query)) and time.monotonic() < deadline:
            time.sleep(POLL_SECONDS)
        if response.status_code in (401, 403):
            raise ChronographError(
                f"Kafka Connect at {self.url} refuses access ({response.status_code}); "
                "set CHRONOGRAPH_CONNECT to a URL like https://user:password@host:8083"
            )
        try:
            if response.is_success:
                return response.json() if response.content else None
            message = str(response.json()["message"])
        except (ValueError, TypeError, KeyError):
            raise ChronographError(
                f"{self.url} does not answer as Kafka Connect does ({response.status_code}); check the URL"
            ) from None
        # An unknown class is answered with pages about all the known ones.
        message = re.sub(r", available connectors are.*", "; add its plugin to the worker", message, flags=re.DOTALL)
        refusal = NotFound if response.status_code == 404 else ChronographError
        raise refusal(f"Kafka Connect says: {masked(message, config or {}, [self._password])}")

    def _send(self, method: str, url: str, body: Any, query: Any) -> httpx.Response:
        try:
            return self._client.request(method, url, json=body, params=query)
        except httpx.TimeoutException:
            raise Timeout(
                f"Kafka Connect at {self.url} did not answer in {self.timeout:g} s; the request may still take effect"
            ) from None
        except httpx.HTTPError as error:
            raise ChronographError(
                f"no Kafka Connect answers at {self.url} ({error}); pass --connect or set CHRONOGRAPH_CONNECT, "
                "or start one with `chronograph connect worker`"
            ) from None


def _rebalancing(response: httpx.Response) -> bool:
    """The documented answer is 409, but a request that comes just before a rebalance gets 500."""
    return response.status_code == 409 or (response.status_code == 500 and "rebalance" in response.text)
