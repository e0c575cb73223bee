"""Keeps a connector's secrets out of what is shown. Kafka Connect's errors may quote any setting."""

import re
from collections.abc import Iterable, Mapping

HIDDEN = "[hidden]"
"""Connect's own word for a password."""

_SECRET_NAME = re.compile(
    r"passw|passphrase|secret|token|credential|jaas|user\.info|(api|access|private|store).?key$", re.I
)
_INSIDE = re.compile(r"""://[^/@\s:]*:([^/\s]+)@|(?:password|pwd|secret|token)\s*=\s*(?:"([^"]+)"|([^\s&;"]+))""", re.I)
_REFERENCE = re.compile(r"\$\{\w+:[^}]*\}")


def references(value: str) -> list[str]:
    """The parts that the Connect worker fills in, from its config providers."""
    return _REFERENCE.findall(value)


def secrets_of(config: Mapping[str, str | None]) -> dict[str, list[str]]:
    """By setting: the secrets that are written out in it, as a whole or as a part of a URL or login."""
    found = {}
    for name, value in config.items():
        parts = [part for groups in _INSIDE.findall(value or "") for part in groups if part]
        if value and _SECRET_NAME.search(name):
            parts.append(value)
        if written := [part for part in parts if not references(part)]:
            found[name] = written
    return found


def masked(text: str, config: Mapping[str, str | None], more: Iterable[str] = ()) -> str:
    secrets = {*more, *(secret for parts in secrets_of(config).values() for secret in parts)} - {""}
    if not secrets:
        return text
    return re.sub("|".join(map(re.escape, sorted(secrets, key=len, reverse=True))), HIDDEN, text)
