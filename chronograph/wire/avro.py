"""Avro records by the schemas in `schemas/`. Each starts with the format version."""

import io
import json
from typing import Any, cast

import fastavro

from chronograph.model.errors import LogDamaged
from chronograph.wire.resources import read_resource

FORMAT = 1


def check_format(found: int, what: str) -> None:
    if found != FORMAT:
        raise LogDamaged(
            f"{what} is in format {found}, and this release reads format {FORMAT}; "
            "upgrade Chronograph, or find out what else writes to this topic"
        )


class Schema:
    def __init__(self, name: str) -> None:
        self._name = name
        self._schema = fastavro.parse_schema(json.loads(read_resource(f"schemas/{name}.avsc")))

    def encode(self, fields: dict[str, Any]) -> bytes:
        buffer = io.BytesIO()
        fastavro.schemaless_writer(buffer, self._schema, {"format": FORMAT, **fields}, strict=True)
        return buffer.getvalue()

    def decode(self, data: bytes | None) -> dict[str, Any]:
        if not data:
            raise LogDamaged(f"a record that should hold {self._name} is empty")
        check_format(data[0] >> 1, f"a record of {self._name}")  # An Avro int below 64 is one byte, doubled.
        try:
            fields = cast(dict[str, Any], fastavro.schemaless_reader(io.BytesIO(data), self._schema))
        except (EOFError, ValueError, IndexError, OverflowError) as error:
            raise LogDamaged(f"a record that should hold {self._name} cannot be read: {error!r}") from error
        del fields["format"]
        return fields
