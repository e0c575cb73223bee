"""Avro records by the schemas in `schemas/`. Each starts with the format version."""

import io
import json
from functools import cached_property
from typing import Any, cast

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

    @cached_property
    def _schema(self) -> Any:
        import fastavro  # It is slow to import, and a query on a cached history reads no record.

        return fastavro.parse_schema(json.loads(read_resource(f"schemas/{self._name}.avsc")))

    def encode(self, fields: dict[str, Any]) -> bytes:
        import fastavro

        buffer = io.BytesIO()
        fastavro.schemaless_writer(buffer, self._schema, {"format": FORMAT, **fields}, strict=True)
        return buffer.getvalue()

    def decode(self, data: bytes | None) -> dict[str, Any]:
        import fastavro

        if not data:
            raise LogDamaged(f"a record that should hold {self._name} is empty")
        check_format(data[0] >> 1, f"a record of {self._name}")  # An Avro int below 64 is one byte, doubled.
        try:
            fields = cast(dict[str, Any], fastavro.schemaless_reader(io.BytesIO(data), self._schema))
        except (EOFError, ValueError, IndexError, OverflowError) as error:
            raise LogDamaged(f"a record that should hold {self._name} cannot be read: {error!r}") from error
        del fields["format"]
        return fields
