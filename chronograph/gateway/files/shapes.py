"""What a graph's types say about the rows that are loaded into it."""

from collections.abc import Callable, Mapping
from typing import Any

import msgspec

from chronograph.gateway.files.options import Options, option
from chronograph.gateway.files.rows import Shape
from chronograph.gateway.files.times import MOMENTS
from chronograph.model import values
from chronograph.model.definition import Definition
from chronograph.model.errors import InvalidValue
from chronograph.model.kinds import schema_of
from chronograph.model.types import Message


def shape_of(options: Options, definition: Definition | None, schemas: Mapping[str, Any]) -> Shape:
    """`schemas` are those of the kinds' states, which the log has even where the code is not at hand."""
    behavior = definition.behaviors.get(options.kind) if definition else None
    message = options.message
    if options.key is None or message is True:
        return Shape()
    if not message:
        if behavior is not None and behavior.typed:
            return _typed(behavior.state_type, None)
        return Shape(None, _types(schemas[options.kind])) if schemas.get(options.kind) else Shape()
    if isinstance(message, str):
        accepted = behavior.accepts if behavior else ()
        known = {str(each.__struct_config__.tag): each for each in accepted if issubclass(each, Message)}
        return _typed(known[message], message) if message in known else Shape(message)
    if not (isinstance(message, type) and issubclass(message, Message)):
        raise InvalidValue(f"message= takes a subclass of cg.Message, its type as text, or True; not {message!r}")
    return _typed(message, str(message.__struct_config__.tag))


def _typed(struct: type, tag: str | None) -> Shape:
    types = _types(schema_of(struct))
    return Shape(tag, {name: sort for name, sort in types.items() if not (tag and name == "type")}, _checker(struct))


def _types(schema: dict[str, Any]) -> dict[str, str | None]:
    definitions = schema["$defs"]

    def resolved(part: dict[str, Any]) -> dict[str, Any]:
        found: dict[str, Any] = definitions[part["$ref"].rpartition("/")[2]] if "$ref" in part else part
        return found

    def sort(field: dict[str, Any]) -> str | None:
        sorts = {_sort(resolved(part)) for part in field.get("anyOf", [field])}
        return sorts.pop() if len(sorts := sorts - {"null"}) == 1 else None

    return {name: sort(field) for name, field in resolved(schema)["properties"].items()}


def _sort(part: dict[str, Any]) -> str | None:
    if part.get("format") in ("decimal", *MOMENTS):
        return str(part["format"])
    return "string" if isinstance(part.get("enum", [0])[0], str) else part.get("type")


def _checker(struct: type) -> Callable[[bytes], object]:
    def check(body: bytes) -> None:
        try:
            values.decoder(struct)(body)
        except msgspec.ValidationError as error:
            way_out = f"; choose the columns to load with {option('columns')}" if "unknown" in str(error) else ""
            raise ValueError(f"the row does not fit {struct.__name__}: {error}{way_out}") from None

    return check
