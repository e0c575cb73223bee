"""The connectors of a Kafka Connect cluster: checking, applying, watching and deleting them."""

import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from typing import Any

import msgspec

from chronograph.gateway.connectors import Connector
from chronograph.gateway.masking import HIDDEN, masked, references
from chronograph.gateway.rest import POLL_SECONDS, Rest
from chronograph.model.errors import NotFound, Timeout

_STEADY_SECONDS = 2.0
"""A task counts as running before it has read anything, and most that will fail do so at their first read."""


class Part(msgspec.Struct):
    """A connector, or one of its tasks."""

    connector: str
    task: int | None
    state: str
    worker: str
    cause: str | None


class Status(msgspec.Struct):
    name: str
    type: str
    plugin: str
    parts: list[Part]
    """The connector, then its tasks."""

    @property
    def failed(self) -> bool:
        return any(part.state == "FAILED" for part in self.parts)

    @property
    def running(self) -> bool:
        return len(self.parts) > 1 and all(part.state == "RUNNING" for part in self.parts)


class KafkaConnect:
    def __init__(self, rest: Rest) -> None:
        self._rest = rest

    def problems(self, connector: Connector) -> list[str]:
        """What the plugin finds wrong with the settings. Debezium logs in to the database to tell."""
        config = connector.config
        answer = self._rest("PUT", "connector-plugins", config["connector.class"], "config", "validate", config=config)
        settings = [each["value"] for each in answer["configs"] if each["value"]]
        # The worker answers with what it put in place of each reference, unless it cannot parse that or hides it.
        filled = {each["name"]: each["value"] for each in settings if references(config.get(each["name"], ""))}
        secrets = [value for name, value in filled.items() if value and value != config[name]]
        found = []
        for each in settings:
            name = each["name"]
            for error in filter(None, each["errors"]):
                if name in filled and filled[name] in (None, HIDDEN) and config[name] not in error:
                    found.append(f"{name}: the value of the reference is refused, in words that may quote it")
                else:
                    found.append(f"{name}: {masked(error, config, secrets)}")
        if found and (used := sorted({each for value in config.values() for each in references(value)})):
            found.append(f"It is Connect's worker that fills in {', '.join(used)}, and it must have the value.")
        return list(dict.fromkeys(found))

    def changes(self, connector: Connector) -> list[str] | None:
        """The settings in which the connector of that name differs, or None if there is none."""
        try:
            old, new = self._rest("GET", "connectors", connector.name, "config"), connector.config
        except NotFound:
            return None
        return sorted(name for name in old.keys() | new.keys() if old.get(name) != new.get(name))

    def create(self, connector: Connector) -> None:
        self._rest("PUT", "connectors", connector.name, "config", config=connector.config)

    def replace(self, connector: Connector) -> None:
        self._stop(connector.name)
        try:
            self.create(connector)
        finally:
            self._rest("PUT", "connectors", connector.name, "resume")

    def restart(self, name: str) -> None:
        self._stop(name)
        self._rest("PUT", "connectors", name, "resume")

    def delete(self, name: str, forget: bool = False) -> None:
        """Connect keeps a deleted connector's position for the next of that name, unless told to `forget` it."""
        if forget:
            self._stop(name)
            self._rest("DELETE", "connectors", name, "offsets")
        self._rest("DELETE", "connectors", name)

    def statuses(self) -> list[Status]:
        listed = self._rest("GET", "connectors", query={"expand": ["status", "info"]})
        return [_status(each["status"], each["info"]["config"]) for _, each in sorted(listed.items())]

    def status(self, name: str) -> Status:
        config = self._rest("GET", "connectors", name, "config")
        return _status(self._rest("GET", "connectors", name, "status"), config)

    def started(self, names: Sequence[str]) -> list[Status]:
        """Wait until each connector has failed, or it and its tasks have run for a moment."""

        def decided() -> list[Status]:
            return [self._until(name, "start", lambda status: status.running or status.failed) for name in names]

        if any(status.running for status in decided()):
            time.sleep(_STEADY_SECONDS)
        return decided()

    def _stop(self, name: str) -> None:
        """Stopping clears the tasks' states, so that an old failure cannot be taken for a new one."""
        self._rest("PUT", "connectors", name, "stop")
        self._until(name, "stop", lambda status: [part.state for part in status.parts] == ["STOPPED"])

    def _until(self, name: str, verb: str, reached: Callable[[Status], bool]) -> Status:
        deadline = time.monotonic() + self._rest.timeout
        while time.monotonic() < deadline:
            with suppress(NotFound):  # A new connector has no status yet.
                if reached(status := self.status(name)):
                    return status
            time.sleep(POLL_SECONDS)
        raise Timeout(
            f"the connector {name!r} did not {verb} in {self._rest.timeout:g} s; "
            "see `chronograph connect check` and the Connect worker's log"
        )


def _status(status: dict[str, Any], config: dict[str, str]) -> Status:
    parts = [
        Part(status["name"], part.get("id"), part["state"], part["worker_id"], _cause(part.get("trace"), config))
        for part in [status["connector"], *status["tasks"]]
    ]
    return Status(status["name"], status["type"], config.get("connector.class", "").rpartition(".")[2], parts)


def _cause(trace: str | None, config: dict[str, str]) -> str | None:
    """A Java stack trace without its frames: the exception, then each one that caused it."""
    if not trace:
        return None
    lines = masked(trace, config).splitlines()
    return "\n".join(line for line in lines if line.strip() and not line.lstrip().startswith(("at ", "... ")))
