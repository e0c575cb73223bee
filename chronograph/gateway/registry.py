"""Fetches the Avro schemas that records wait for from a Schema Registry, through its REST interface."""

import json
import logging
import os
import re
import threading
import time
from collections.abc import Callable
from typing import TYPE_CHECKING, Any
from urllib.parse import quote, unquote

from chronograph.model.errors import InvalidValue
from chronograph.wire.formats import Formats
from chronograph.wire.formats.registered import RegisteredSchema

if TYPE_CHECKING:
    from ssl import SSLContext

    import httpx

VARIABLE = "CHRONOGRAPH_SCHEMA_REGISTRY"
_NOT_FOUND = {40401, 40402, 40403}
"""The registry's codes for a subject, a version and a schema that it does not have."""
_ACCEPT = {"Accept": "application/vnd.schemaregistry.v1+json, application/json"}
_REQUEST_SECONDS = 10.0
_PAUSE_SECONDS = 0.25, 5.0
_TURN_SECONDS = 0.02
_REFUSAL_SECONDS = 5.0
"""How long a schema counts as not to be had. Its dead letters may be sent again once it is."""
_logger = logging.getLogger("chronograph")


class Registry:
    """Only the registry's own word that it has no such schema fails a record. On any other trouble the record waits."""

    def __init__(self, url: str | None, wake: Callable[[], None]) -> None:
        self.formats = Formats()
        self._url, self._credentials = _split(url or os.environ.get(VARIABLE) or "")
        self._wake = wake
        self._fetching: threading.Thread | None = None
        self._refused_until: dict[int, float] = {}
        self._closed = threading.Event()
        self._tls: SSLContext | None = None

    def serve(self) -> None:
        """Start to fetch the schemas that are wanted, if any. Call it between batches."""
        if self._fetching is None:
            for id, until in list(self._refused_until.items()):
                if time.monotonic() > until:
                    del self._refused_until[id], self.formats.schemas[id]
            if not self.formats.wanted:
                return
            self._fetching = threading.Thread(
                target=self._fetch, args=[sorted(self.formats.wanted)], name="chronograph-registry", daemon=True
            )
            self._fetching.start()
        # Records pile up in the readers behind the one that waits, so the loop's own wait for records ends at once.
        self._fetching.join(_TURN_SECONDS)
        if not self._fetching.is_alive():
            self._fetching = None

    def _fetch(self, ids: list[int]) -> None:
        formats, pause = self.formats, _PAUSE_SECONDS[0]
        while ids and not self._closed.is_set():
            id = ids[-1]
            try:
                formats.schemas[id] = self._schema(id)
            except InvalidValue as refusal:
                self._refused_until[id] = time.monotonic() + _REFUSAL_SECONDS
                formats.schemas[id] = str(refusal)
            except Exception as error:
                why = f"{type(error).__name__}: {error!s:.200}"
                formats.trouble = f"records wait for the schema {id} from the registry at {self._url} ({why})"
                _logger.warning("Trying again in %g s: %s", pause, formats.trouble)
                self._closed.wait(pause)
                pause = min(2 * pause, _PAUSE_SECONDS[1])
                continue
            formats.trouble = ""
            formats.wanted.discard(ids.pop())
            self._wake()

    def _schema(self, id: int) -> RegisteredSchema:
        if not self._url:
            raise InvalidValue(f"no registry is set; set {VARIABLE}, or the graph's schema_registry, to its URL")
        import httpx

        self._tls = self._tls or httpx.create_ssl_context()  # Slow to make.
        with httpx.Client(
            base_url=self._url, auth=self._credentials, headers=_ACCEPT, timeout=_REQUEST_SECONDS, verify=self._tls
        ) as http:
            entry = self._get(http, f"schemas/ids/{id}", "none with that id")
            if entry.get("schemaType", "AVRO") != "AVRO":
                raise InvalidValue(f"that is a schema of {entry['schemaType']!s:.20}, and only Avro is read")
            texts: list[str] = []
            self._gather(http, entry, set(), texts)
        try:
            *references, schema = map(json.loads, texts)
        except (ValueError, RecursionError) as error:
            raise InvalidValue(f"that is not a valid Avro schema: {error}") from None
        return RegisteredSchema(schema, references)

    def _gather(self, http: "httpx.Client", entry: dict[str, Any], seen: set[str], texts: list[str]) -> None:
        """Add the entry's schema to `texts`, after all that it refers to."""
        for reference in entry.get("references") or ():
            subject, version = reference["subject"], int(reference["version"])
            path = f"subjects/{quote(subject, safe='')}/versions/{version}?deleted=true"
            if path not in seen:
                seen.add(path)
                missing = f"no version {version} of {subject!r:.200}, to which that refers"
                self._gather(http, self._get(http, path, missing), seen, texts)
        texts.append(entry["schema"])

    def _get(self, http: "httpx.Client", path: str, missing: str) -> dict[str, Any]:
        response = http.get(path)
        is_json = "json" in response.headers.get("content-type", "")
        if response.status_code == 404 and is_json and response.json().get("error_code") in _NOT_FOUND:
            raise InvalidValue(f"the registry at {self._url} has {missing}")
        if not response.is_success:
            way_out = "; give user:password@ in its URL" if response.status_code in (401, 403) else ""
            raise ConnectionError(f"it answered {response.status_code} {response.reason_phrase}{way_out}")
        entry: dict[str, Any] = response.json()
        return entry

    def close(self) -> None:
        self._closed.set()


def _split(url: str) -> tuple[str, tuple[str, str] | None]:
    """Take the credentials out before any parser sees the URL: its errors would quote a password that has a `/`."""
    found = re.fullmatch(r"(https?://)?([^:]*):?(.*)@(.*)", url.strip(), re.DOTALL | re.IGNORECASE)
    return (f"{found[1] or ''}{found[4]}", (unquote(found[2]), unquote(found[3]))) if found else (url.strip(), None)
