"""From a URL to a log."""

import os
import re
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

from chronograph.model.errors import InvalidValue

if TYPE_CHECKING:
    from chronograph.log.protocol import Log

KAFKA = "kafka://"
MEMORY = ":memory:"
TIMEOUT = 30.0

Url = str | os.PathLike[str] | None


def resolve(url: Url, name: str) -> str:
    """The URL given, or else `$CHRONOGRAPH_URL`, or else a file named after the graph."""
    text = os.fspath(url or os.environ.get("CHRONOGRAPH_URL") or f"{name}.chronograph")
    if text.startswith(KAFKA):
        if not re.fullmatch(r"[\w.:\[\]-]+(,[\w.:\[\]-]+)*/?", text.removeprefix(KAFKA)):
            # The URL is not quoted, since it may hold a password.
            raise InvalidValue("write the URL as kafka://host:port[,host:port]; credentials go in CHRONOGRAPH_KAFKA_*")
    elif scheme := re.match(r"(\w{2,}):/", text):
        raise InvalidValue(f"{scheme[1]}: is no log that Chronograph knows; use kafka://host:port, a path or :memory:")
    elif re.fullmatch(r"[\w.-]+:\d+(,.*)?", text):
        raise InvalidValue(f"{text} looks like a broker's address; write {KAFKA}{text}, or ./{text} for a file")
    return text


def servers(url: str) -> str:
    return url.removeprefix(KAFKA).rstrip("/")


def open_log(url: str, name: str, kafka: Mapping[str, Any] | None = None, timeout: float = TIMEOUT) -> "Log":
    if url.startswith(KAFKA):
        from chronograph.log.kafka.log import KafkaLog

        return KafkaLog(servers(url), name, kafka, timeout)
    from chronograph.log.embedded.log import EmbeddedLog

    return EmbeddedLog(url, name, timeout)
