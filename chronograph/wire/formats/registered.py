"""Avro by a schema from a registry."""

from collections.abc import Callable, Sequence
from io import BytesIO
from typing import Any

import fastavro
from fastavro import _read_py

from chronograph.model.errors import InvalidValue
from chronograph.wire.formats import logical
from chronograph.wire.formats.logical import Convert


class RegisteredSchema:
    def __init__(self, schema: Any, references: Sequence[Any] = ()) -> None:
        """`references` are the schemas that it names, each after those that it names itself."""
        named: dict[str, Any] = {}
        try:
            for part in (*references, schema):
                self._schema = fastavro.parse_schema(part, named)
            survey = _Survey(named)
            self._convert = survey.converter(self._schema)
        except InvalidValue:
            raise
        except Exception as error:  # fastavro raises all sorts.
            raise InvalidValue(f"that is not a valid Avro schema: {error!r}") from None
        # The compiled reader overflows the stack on deep data. Only a schema that contains itself allows any.
        self._read: Callable[..., Any] = (_read_py if survey.recursive else fastavro).schemaless_reader

    def read(self, data: bytes) -> Any:
        stream = BytesIO(data)
        try:
            value = self._read(stream, self._schema)
            if stream.tell() != len(data):
                raise ValueError("bytes are left over")
            return value if self._convert is None or value is None else self._convert(value)
        except Exception as error:
            raise InvalidValue(f"the record does not fit its Avro schema: {error!r}") from None


class _Survey:
    """Walks a parsed schema, for Debezium's logical types and for what could make a few bytes cost without bound."""

    def __init__(self, named: dict[str, Any]) -> None:
        self.recursive = False
        self._named = named
        self._open: set[str] = set()
        self._done: dict[str, Convert | None] = {}
        self._weightless = {"null"}
        """The types whose values take no bytes."""

    def converter(self, schema: Any) -> Convert | None:
        if isinstance(schema, list):
            converters = [self.converter(branch) for branch in schema if branch != "null"]
            return converters[0] if len(converters) == 1 else None
        if isinstance(schema, str):
            self.recursive |= schema in self._open
            if schema in self._named and schema not in self._open and schema not in self._done:
                return self.converter(self._named[schema])
            return self._done.get(schema)
        convert = self._contents(schema)
        if "logicalType" not in schema:  # Those fastavro decodes.
            convert = logical.named(schema.get("connect.name"), schema.get("connect.parameters", {}), convert)
        if "name" in schema:
            self._done[schema["name"]] = convert
        return convert

    def _contents(self, schema: dict[str, Any]) -> Convert | None:
        if schema["type"] in ("record", "error"):
            self._open.add(schema["name"])
            convert = logical.of_fields({field["name"]: self.converter(field["type"]) for field in schema["fields"]})
            self._open.remove(schema["name"])
            if all(self._is_weightless(field["type"]) for field in schema["fields"]):
                self._weightless.add(schema["name"])
            return convert
        if schema["type"] == "array":
            convert = self.converter(schema["items"])
            if self._is_weightless(schema["items"]):
                raise InvalidValue(
                    "it has an array of items that take no bytes, of which a record could claim any number"
                )
            return logical.of_items(convert)
        if schema["type"] == "fixed" and not schema["size"]:
            self._weightless.add(schema["name"])
        return logical.of_entries(None, self.converter(schema["values"])) if schema["type"] == "map" else None

    def _is_weightless(self, schema: Any) -> bool:
        name = schema.get("name", schema["type"]) if isinstance(schema, dict) else schema
        return isinstance(name, str) and name in self._weightless
