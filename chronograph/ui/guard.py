"""Who may ask the server, and what a browser may do with its answers."""

import hmac
import re
from collections.abc import Mapping
from ipaddress import ip_address
from typing import Final

HEADERS: Final = {
    "Content-Security-Policy": (
        "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; "
        "base-uri 'none'; form-action 'none'; frame-ancestors 'none'; "
        "require-trusted-types-for 'script'; trusted-types 'none'"
    ),
    "Cache-Control": "no-store",
    "Cross-Origin-Resource-Policy": "same-origin",
    "Referrer-Policy": "no-referrer",
    "X-Content-Type-Options": "nosniff",
}
"""With trusted types required and none allowed, a browser refuses to turn any text into markup or code."""

_HOST = re.compile(r"(?:\[([0-9a-f:.]+)\]|([^:\[\]]+))(?::[0-9]+)?")

Refusal = tuple[int, str]


def is_loopback(host: str) -> bool:
    try:
        return ip_address(host).is_loopback
    except ValueError:
        return host == "localhost"


def check_host(headers: Mapping[str, str], token: str | None) -> Refusal | None:
    """A site that points its own name at this machine is of the same origin, but still sends that name."""
    host = _HOST.fullmatch(headers.get("Host", "").lower())
    if token is None and not (host and is_loopback(host[1] or host[2])):
        return 403, "this server answers only to localhost; to reach it by another name, set CHRONOGRAPH_UI_TOKEN"
    return None


def check_question(headers: Mapping[str, str], token: str | None) -> Refusal | None:
    """Another site needs our permission to send JSON, and never gets it. The token is no cookie, so it lacks that."""
    own = f"http://{headers.get('Host')}"
    foreign = token is None and headers.get("Origin", own) != own  # Behind a proxy, the two may differ.
    if foreign or headers.get("Sec-Fetch-Site", "same-origin") != "same-origin":
        return 403, "this server answers only its own page"
    if headers.get("Content-Type") != "application/json":
        return 415, "send the request as application/json"
    given = headers.get("Authorization", "").encode(errors="replace")
    if token is not None and not hmac.compare_digest(given, f"Bearer {token}".encode()):
        return 401, "this server needs its token, which is in the address that it printed"
    return None
