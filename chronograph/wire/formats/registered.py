"""Avro by a schema from a registry."""

from collections.abc import Callable, Sequence
from io import BytesIO
from typing import Any, NamedTuple

import fastavro
from fastavro import _read_py
from fastavro.read import LOGICAL_READERS

from chronograph.model.errors import InvalidValue
from chronograph.model.limits import DEPTH_MAX
from chronograph.wire.formats import logical

_OURS = "chronograph"
"""The logical type of the parts of a schema that we convert, and the attribute that holds the converter."""
_FREE_VALUES_MAX = 64


def _convert(value: Any, schema: Any, reader_schema: Any) -> Any:
    return schema[_OURS](value)


for _carrier in ("int", "long", "string", "bytes", "fixed", "record"):
    LOGICAL_READERS[f"{_carrier}-{_OURS}"] = _convert


class RegisteredSchema:
    def __init__(self, schema: Any, references: Sequence[Any] = ()) -> None:
        """`references` are the schemas that it names, each after those that it names itself."""
        named: dict[str, Any] = {}
        try:
            for reference in references:
                fastavro.parse_schema(reference, named)
            # Only a record keeps hold of the types that it names, and is not parsed again for each read.
            self._wrapped = not (isinstance(schema, dict) and schema.get("type") == "record")
            wrapper = {"type": "record", "name": "_Chronograph_", "fields": [{"name": "value", "type": schema}]}
            self._schema = fastavro.parse_schema(wrapper if self._wrapped else schema, named)
            survey = _Survey(named)
            for part in named.values():
                survey.cost(part)
            depth = survey.cost(self._schema).depth
        except InvalidValue:
            raise
        except Exception as error:  # fastavro raises all sorts.
            raise InvalidValue(f"that is not a valid Avro schema: {error!r:.200}") from None
        self._bare = schema in ("bytes", {"type": "bytes"})
        # The compiled reader overflows the stack on deep data.
        self._read: Callable[..., Any] = (_read_py if depth > DEPTH_MAX else fastavro).schemaless_reader

    def read(self, data: bytes) -> Any:
        if self._bare:  # Confluent's serializers write these without their length.
            return data
        stream = BytesIO(data)
        try:
            value = self._read(stream, self._schema)
        except Exception as error:
            raise InvalidValue(f"the record does not fit its Avro schema: {error!r:.200}") from None
        if stream.tell() != len(data):
            raise InvalidValue("the record does not fit its Avro schema: bytes are left over")
        return value["value"] if self._wrapped else value


class _Cost(NamedTuple):
    depth: int = 0
    free: int = 0
    """Values that are made without reading a byte."""
    weightless: bool = False
    """Whether all of them are."""


class _Survey:
    """Walks a parsed schema. It marks logical types, and refuses what could make a few bytes cost without bound."""

    def __init__(self, named: dict[str, Any]) -> None:
        self._named = named
        self._costs: dict[str, _Cost] = {}

    def cost(self, schema: Any) -> _Cost:
        if isinstance(schema, list):
            return _Cost(1 + max((self.cost(branch).depth for branch in schema), default=0))
        if isinstance(schema, str):
            return self.cost(self._named[schema]) if schema in self._named else self._contents({"type": schema})
        _mark(schema)
        if schema["type"] not in ("record", "error"):
            return self._contents(schema)
        name = schema["name"]
        if name not in self._costs:
            self._costs[name] = _Cost(DEPTH_MAX)  # For the fields by which it contains itself.
            fields = [self.cost(field["type"]) for field in schema["fields"]]
            weightless = all(field.weightless for field in fields)
            free = weightless + sum(field.free for field in fields)
            if free > _FREE_VALUES_MAX:
                raise InvalidValue(f"its record {name:.80} has over {_FREE_VALUES_MAX} values that take no bytes")
            self._costs[name] = _Cost(1 + max((field.depth for field in fields), default=0), free, weightless)
        return self._costs[name]

    def _contents(self, schema: dict[str, Any]) -> _Cost:
        if schema["type"] == "null" or (schema["type"] == "fixed" and schema["size"] <= 0):
            return _Cost(0, 1, True)
        if schema["type"] not in ("array", "map"):
            return _Cost()
        inner = self.cost(schema["items" if schema["type"] == "array" else "values"])
        if inner.weightless and schema["type"] == "array":
            raise InvalidValue("it has an array of items that take no bytes, of which a record could claim any number")
        return _Cost(inner.depth + 1)


def _mark(schema: dict[str, Any]) -> None:
    """fastavro's own reader of decimals takes minutes for a long one, and it knows none of Debezium's types."""
    if schema.get("logicalType") == "decimal" and schema["type"] in ("bytes", "fixed"):
        convert = logical.named(logical.DECIMAL, schema, None)
    else:
        convert = logical.named(schema.get("connect.name"), schema.get("connect.parameters", {}), None)
    if convert is not None:
        schema.update({"logicalType": _OURS, _OURS: convert})
