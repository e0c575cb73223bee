"""The DuckDB types that a kind's JSON Schema declares."""

import re
from typing import Any, NamedTuple

import msgspec

from chronograph.history.database import identifier

_SCALARS = {"boolean": "BOOLEAN", "integer": "BIGINT", "number": "DOUBLE", "string": "VARCHAR"}
_CONSTANTS = {bool: "BOOLEAN", int: "BIGINT", float: "DOUBLE", str: "VARCHAR"}
FORMATS = {"date-time": "TIMESTAMPTZ", "date": "DATE", "uuid": "UUID"}
"""Types whose values rest as text."""
_DEPTH_MAX = 6


class Declared(NamedTuple):
    type: str
    default: str | None
    """As JSON."""


def declared_fields(schema: dict[str, Any] | None) -> dict[str, Declared]:
    if schema is None:
        return {}
    definitions = schema.get("$defs", {})
    return {
        name: Declared(
            _type(field, definitions, 0), msgspec.json.encode(field["default"]).decode() if "default" in field else None
        )
        for name, field in _resolve(schema, definitions).get("properties", {}).items()
    }


def _resolve(schema: dict[str, Any], definitions: dict[str, Any]) -> dict[str, Any]:
    resolved: dict[str, Any] = definitions.get(schema["$ref"].rpartition("/")[2], {}) if "$ref" in schema else schema
    return resolved


def _type(schema: Any, definitions: dict[str, Any], depth: int) -> str:
    """JSON, wherever no one type fits: a union, a tuple, a type that contains itself."""
    if not isinstance(schema, dict) or depth > _DEPTH_MAX:
        return "JSON"
    if "$ref" in schema:  # Its own definition is hidden from its parts, which ends a cycle.
        others = {name: other for name, other in definitions.items() if name != schema["$ref"].rpartition("/")[2]}
        return _type(_resolve(schema, definitions), others, depth)
    if "anyOf" in schema:
        return _only({_type(one, definitions, depth) for one in schema["anyOf"] if one.get("type") != "null"})
    if "enum" in schema:
        return _only({_CONSTANTS.get(type(value), "JSON") for value in schema["enum"] if value is not None})
    match schema:
        case {"type": "string", "format": str(format)} if format in FORMATS and depth == 0:
            return FORMATS[format]
        case {"type": str(name)} if name in _SCALARS:
            return _SCALARS[name]
        case {"type": "array", "items": dict(item)}:
            return f"{_type(item, definitions, depth + 1)}[]"
        case {"type": "object", "properties": dict(fields)} if _can_name_a_struct(fields):
            members = (f"{identifier(name)} {_type(field, definitions, depth + 1)}" for name, field in fields.items())
            return f"STRUCT({', '.join(members)})"
        case {"type": "object", "additionalProperties": dict(value)}:
            return f"MAP(VARCHAR, {_type(value, definitions, depth + 1)})"
    return "JSON"


def _only(types: set[str]) -> str:
    return types.pop() if len(types) == 1 else "JSON"


def _can_name_a_struct(names: dict[str, Any]) -> bool:
    return 0 < len(names) == len({name.lower() for name in names if re.fullmatch(r"\w+", name)})
