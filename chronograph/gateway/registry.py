"""Fetches the Avro schemas that records wait for from a Schema Registry, through its REST interface."""

import json
import logging
import os
import threading
import time
from collections.abc import Callable
from typing import TYPE_CHECKING, Any
from urllib.parse import quote

from chronograph.model.errors import InvalidValue
from chronograph.wire.formats import Formats
from chronograph.wire.formats.registered import RegisteredSchema

if TYPE_CHECKING:
    import httpx

VARIABLE = "CHRONOGRAPH_SCHEMA_REGISTRY"
_SCHEMA_NOT_FOUND = 40403
_REQUEST_SECONDS = 10.0
_PAUSE_SECONDS = 0.25, 5.0
_REFUSAL_SECONDS = 5.0
"""How long a schema counts as not to be had. Its dead letters may be sent again once it is."""
_logger = logging.getLogger("chronograph")


class Registry:
    """Only the registry's own word that it has no such schema fails a record. On any other trouble the record waits."""

    def __init__(self, url: str | None, wake: Callable[[], None]) -> None:
        self.formats = Formats()
        self._url = url or os.environ.get(VARIABLE)
        self._wake = wake
        self._fetching: threading.Thread | None = None
        self._refused_until: dict[int, float] = {}
        self._closed = threading.Event()
        self._client: httpx.Client | None = None

    def serve(self) -> None:
        """Start to fetch the schema that is wanted, if any. Call it between batches."""
        formats = self.formats
        if self._fetching and self._fetching.is_alive():
            return
        for id, until in list(self._refused_until.items()):
            if time.monotonic() > until and id != formats.wanted:
                del self._refused_until[id], formats.schemas[id]
        if not formats.waiting:
            formats.wanted = None
            return
        self._fetching = threading.Thread(
            target=self._fetch, args=[formats.wanted], name="chronograph-registry", daemon=True
        )
        self._fetching.start()

    def _fetch(self, id: int) -> None:
        pause = _PAUSE_SECONDS[0]
        while id not in self.formats.schemas and not self._closed.is_set():
            try:
                self.formats.schemas[id] = self._schema(id)
            except InvalidValue as refusal:
                self._refused_until[id] = time.monotonic() + _REFUSAL_SECONDS
                self.formats.schemas[id] = str(refusal)
            except Exception as error:
                _logger.warning("Records wait for the schema %d, which the registry did not give: %s", id, error)
                self._closed.wait(pause)
                pause = min(2 * pause, _PAUSE_SECONDS[1])
        self._wake()

    def _schema(self, id: int) -> RegisteredSchema:
        if not self._url:
            raise InvalidValue(f"no registry is set; set {VARIABLE}, or the graph's schema_registry, to its URL")
        entry = self._get(f"schemas/ids/{id}")
        if entry.get("schemaType", "AVRO") != "AVRO":
            raise InvalidValue(f"that is a schema of {entry['schemaType']!s:.20}, and only Avro is read")
        references: dict[str, Any] = {}
        self._gather(entry, references)
        return RegisteredSchema(json.loads(entry["schema"]), list(references.values()))

    def _gather(self, entry: dict[str, Any], found: dict[str, Any]) -> None:
        for reference in entry.get("references") or ():
            path = f"subjects/{quote(reference['subject'], safe='')}/versions/{int(reference['version'])}"
            if path not in found:
                referred = self._get(f"{path}?deleted=true")
                self._gather(referred, found)
                found[path] = json.loads(referred["schema"])

    def _get(self, path: str) -> dict[str, Any]:
        import httpx

        if self._client is None:
            url = httpx.URL(self._url or "")
            # Credentials leave the URL, so that no error or log line can show them.
            auth = (url.username, url.password) if url.userinfo else None
            self._client = httpx.Client(base_url=url.copy_with(userinfo=b""), auth=auth, timeout=_REQUEST_SECONDS)
        response = self._client.get(path, headers={"Accept": "application/vnd.schemaregistry.v1+json"})
        if response.status_code == 404 and response.json().get("error_code") == _SCHEMA_NOT_FOUND:
            raise InvalidValue(f"the registry at {self._client.base_url} has none with that id")
        if not response.is_success:
            raise ConnectionError(f"{response.url} answered {response.status_code} {response.reason_phrase}")
        entry: dict[str, Any] = response.json()
        return entry

    def close(self) -> None:
        self._closed.set()
        if self._client is not None:
            self._client.close()
